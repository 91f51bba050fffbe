//! `wmk perf`.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use wmk_plugin_api::{Class, DeviceKind, Finding, Severity};

use super::output::{Output, failure_of};
use super::{Context, parse_positive, parse_seconds};
use crate::cleanup::Scratch;
use crate::error::{Error, Result};
use crate::import::{self, Importer};
use crate::measure::artifacts::{Artifacts, DEFAULT_REPORT};
use crate::measure::target::{Chooser, Wishes};
use crate::measure::{Bench, Purpose, machine};
use crate::model::Model;
use crate::model::inputs::{self, InputOptions};
use crate::report::{Failure, Profile, Report};
use crate::{analyse, console, hardware, staged, worker};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// An ONNX file, or a Hugging Face id: REPO[:FILE]
    #[arg(short, long)]
    model: PathBuf,
    /// Also profile each operator, in a second session
    #[arg(long)]
    profile: bool,
    /// Exit with 1 if any compute node ran on the CPU
    #[arg(long)]
    require_accelerator: bool,
    /// The device's clock, for estimating times from cycles
    #[arg(long, value_name = "MHZ", value_parser = parse_positive)]
    clock_mhz: Option<f64>,
    #[command(flatten)]
    run: RunArguments,
    #[command(flatten)]
    output: Output,
}

/// How a model is run.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Running")]
pub struct RunArguments {
    #[command(flatten)]
    pub wishes: Wishes,
    /// How many runs to measure [default: as many as fit in a few seconds]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    pub iterations: Option<u32>,
    /// How many runs to make first and leave out [default: 1 to 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=10_000_000))]
    pub warmup: Option<u32>,
    /// The value of the dynamic batch dimension [default: 1]
    #[arg(long, value_name = "N")]
    batch_size: Option<u64>,
    /// The value of a dynamic dimension; may be repeated [default: sequence 128, image 224]
    #[arg(long, value_name = "NAME=N", value_parser = parse_dim)]
    dim: Vec<(String, u64)>,
    /// Inputs by name, in place of seeded ones
    #[arg(long, value_name = "FILE.npz")]
    pub input_data: Option<PathBuf>,
    /// Stop a plugin that spends longer than this on one step, such as compiling or one run [default: 900]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    /// Download nothing: fail, and say what is missing
    #[arg(long)]
    pub offline: bool,
}

impl RunArguments {
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(worker::DEFAULT_TIMEOUT)
    }

    pub fn input_options(&self) -> InputOptions {
        InputOptions { batch_size: self.batch_size, dims: self.dim.clone(), data: self.input_data.clone() }
    }
}

pub fn parse_dim(text: &str) -> Result<(String, u64), String> {
    let pair = text.rsplit_once('=').and_then(|(name, value)| Some((name.to_owned(), value.parse().ok()?)));
    pair.ok_or_else(|| "give a name and a whole number, such as sequence_length=64".to_owned())
}

pub fn run(arguments: &Arguments, context: &Context) -> Result<()> {
    let Arguments { run, output, .. } = arguments;
    if !arguments.profile && (output.trace.is_some() || output.event.is_some()) {
        return Err(Error::usage("--trace and --event need the operators' events; add --profile"));
    }
    let (hardware, timeout) = (hardware::scan(), run.timeout());
    let (plugins, home, offline) = (&context.plugins, &context.home, run.offline);
    let mut report = Report::new();
    let mut targets = Vec::new();
    let chooser = Chooser { plugins, home, hardware: &hardware, offline, timeout };
    for choice in chooser.choose(&run.wishes)? {
        match choice {
            Ok(target) => targets.push(target),
            Err((wish, error)) => report.failures.push(Failure::new(wish, error)),
        }
    }
    if let Some(error) = failure_of(&report.failures) {
        if targets.is_empty() {
            return Err(error);
        }
        console::warn(&format!("{error}\ngoing on with the other providers"));
    }

    let report_path = output.output.as_deref().unwrap_or(Path::new(DEFAULT_REPORT));
    let default_html =
        (arguments.profile && !staged::is_special(report_path)).then(|| report_path.with_extension("html"));
    let html = output.html.clone().or(default_html.filter(|html| html != report_path));
    output.check_paths([&arguments.model].into_iter().chain(&run.input_data).cloned())?;
    let model = tracing::info_span!("open model").in_scope(|| Model::open(&arguments.model, home, offline))?;
    output.check_paths(model.files())?;
    let scratch = Scratch::new()?;
    let inputs = tracing::info_span!("make inputs")
        .in_scope(|| inputs::prepare(&model, &run.input_options(), scratch.path()))?;
    inputs.notes.iter().for_each(|note| console::warn(note));
    report.created = SystemTime::UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs());
    let artifacts = Artifacts::begin(report_path, report.created.unwrap_or_default(), arguments.profile)?;

    let bench = Bench { model: &model, inputs: &inputs, home, hardware: &hardware, offline, timeout };
    let plan = bench.plan(run.warmup, run.iterations, arguments.profile);
    let (event, wants_trace, clock_mhz) = (output.event, output.trace.is_some(), arguments.clock_mhz);
    let mut importer =
        Importer::new(plugins, import::Options { event, wants_trace, clock_mhz, timeout, ..Default::default() })?;
    let mut outputs = Vec::new();
    for (index, target) in targets.iter().enumerate() {
        let outputs_dir = (targets.len() > 1).then(|| scratch.folder(&format!("outputs-{index}"))).transpose()?;
        let raw_dir = artifacts.raw_dir(target)?;
        let purpose = Purpose { raw_dir: raw_dir.clone(), outputs_dir, ..Purpose::default() };
        match bench.measure(target, plan, purpose, &mut importer) {
            Ok(measurement) => {
                report.profiles.push(measurement.profile);
                outputs.push(measurement.outputs);
            }
            Err(error) => {
                let _ = raw_dir.map(std::fs::remove_dir_all);
                report.failures.push(Failure::new(target.label.clone(), error));
            }
        }
    }
    let failure = failure_of(&report.failures);
    if let (Some(error), []) = (&failure, &report.profiles[..]) {
        return Err(error.clone());
    }

    report.model = Some(crate::graph::annotate(&mut report.profiles, &bench, plugins));
    super::side_by_side::add(&mut report, &outputs, &bench, chooser.baseline(), &scratch);
    report.machine = Some(machine::describe());
    report.overall.findings.extend(report.failures.iter().map(provider_failed));
    let analysed = analyse_or_keep(&mut report, output);
    artifacts.publish(&report)?;
    let mut written = vec![("Report", report_path)];
    written.extend(output.write_extras(html.as_deref(), &report, &importer)?);
    analysed?;
    output.print(&report, &importer)?;
    output.announce(&written)?;
    failure
        .or_else(|| arguments.require_accelerator.then(|| accelerator_gate(&report.profiles)).flatten())
        .map_or(Ok(()), Err)
}

/// A metric to rank by can be checked only after the run, which a mistyped one must not cost.
fn analyse_or_keep(report: &mut Report, output: &Output) -> Result<()> {
    let _span = tracing::info_span!("analyse").entered();
    report.settings = output.settings(&report.settings);
    analyse::complete(report).or_else(|error| {
        report.settings.rank_by = None;
        analyse::complete(report)?;
        Err(Error {
            message: format!("{error}\nthe report was saved: `wmk analyze` shows it with other options"),
            ..error
        })
    })
}

fn provider_failed(failure: &Failure) -> Finding {
    let (what, next) =
        failure.message.split_once('\n').unwrap_or((&failure.message, "`wmk doctor` shows what this machine can run."));
    Finding::new(Severity::Error, "provider_failed", format!("{} gave no result: {what}", failure.subject), next)
}

/// A CPU provider beside an accelerator is the baseline, and is not held to the gate.
fn accelerator_gate(profiles: &[Profile]) -> Option<Error> {
    let mut accelerated = profiles.iter().filter(|profile| profile.device.kind != Some(DeviceKind::Cpu)).peekable();
    if accelerated.peek().is_none() {
        return Some(Error::gate(
            "--require-accelerator: everything ran on the CPU; `wmk doctor` shows which accelerators are usable",
        ));
    }
    accelerated.find_map(|profile| {
        let placed = analyse::unplanned_fallbacks(profile).into_iter().map(|node| &*node.name);
        let ran =
            profile.operators.iter().filter(|it| it.class == Class::Compute && it.device == Some(DeviceKind::Cpu));
        let fallen: std::collections::BTreeSet<&str> = placed.chain(ran.map(|operator| &*operator.name)).collect();
        let names = analyse::list(&Vec::from_iter(&fallen));
        let count = crate::units::plural(fallen.len() as u64, "node");
        let message = format!("--require-accelerator: on {}, {count} fell back to the CPU: {}", profile.label, names);
        (!fallen.is_empty()).then(|| Error::gate(message))
    })
}
