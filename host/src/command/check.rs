//! `wmk check`.

use std::path::{Path, PathBuf};

use wmk_analysis::accuracy::judge;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::judge::gates::require_accelerator;
use wmk_analysis::prose::sentences;
use wmk_analysis::render::document::{Column, Document, Table};
use wmk_analysis::render::{Format, markdown, text};
use wmk_analysis::report::{GateResult, GateStatus, Profile, write_json};
use wmk_plugin_api::{DeviceKind, Finding, Severity};

use super::arguments::{InputArguments, LimitArguments, ModelArguments, TagArguments};
use super::output::{Output, exit_by, print_as};
use super::{destinations, parse_decibels};
use crate::run::check::{self, Job, Scrutiny};
use crate::run::import::Importer;
use crate::run::models::ModelOptions;
use crate::run::targets::{self, Chip, Listed};
use crate::run::workload::Workloads;
use crate::run::{Environment, models};
use crate::store::artifacts::{Artifacts, DEFAULT_CHECK_REPORT};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// A model's file or folder, or a Hugging Face id: REPO[@REV][:FILE]
    #[arg(short, long, required_unless_present = "list_targets")]
    model: Option<PathBuf>,
    /// A chip to compile for; may be repeated [default: each vendor's current laptop chip]
    #[arg(long, value_name = "NAME")]
    target: Vec<String>,
    /// Show the chips, and which can be checked on this machine
    #[arg(long, conflicts_with = "model")]
    list_targets: bool,
    /// Exit with 1 unless every target takes the whole model, at shapes that you or the file give, and can hold its values
    #[arg(long)]
    require_accelerator: bool,
    /// Also find where accuracy is lost, on each chip's emulator against the original model on the CPU
    #[arg(long)]
    accuracy: bool,
    /// Exit with 1 if an output has a lower SQNR there, or can't be compared
    #[arg(long, value_name = "DB", value_parser = parse_decibels, allow_negative_numbers = true)]
    min_sqnr: Option<f64>,
    /// An option for every compiler, or for that of one target or provider; may be repeated
    #[arg(long = "ep-options", value_name = "[NAME:]KEY=VALUE")]
    options: Vec<String>,
    #[command(flatten)]
    source: ModelArguments,
    #[command(flatten)]
    inputs: InputArguments,
    #[command(flatten)]
    limits: LimitArguments,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    tags: TagArguments,
}

impl Arguments {
    fn scrutiny(&self) -> Scrutiny {
        match (self.accuracy, self.min_sqnr) {
            (true, _) => Scrutiny::InnerTensors,
            (false, Some(_)) => Scrutiny::Outputs,
            (false, None) => Scrutiny::Ranges,
        }
    }
}

pub fn run(arguments: &Arguments, environment: Environment) -> Result<()> {
    let (environment, output) = (&arguments.limits.apply(environment), &arguments.output);
    if arguments.list_targets {
        return print_targets(&targets::list(environment), output.format());
    }
    let mut report = arguments.tags.new_report();
    let jobs = jobs(arguments, environment, &mut report.overall.findings)?;

    let report_path = output.output.as_deref().unwrap_or(Path::new(DEFAULT_CHECK_REPORT));
    let artifacts = Artifacts::begin(report_path, report.created.unwrap_or_default(), true)?;
    let mut importer = Importer::new(environment, output.import_options())?;
    let run_folder = artifacts.run_folder().unwrap_or(Path::new("."));
    check::check(environment, &jobs, arguments.scrutiny(), run_folder, &mut importer, &mut report);

    report.gates.extend(arguments.require_accelerator.then(|| require_accelerator(&report.profiles)));
    report.gates.extend(arguments.min_sqnr.map(|least_db| min_sqnr(&report.profiles, &jobs, least_db)));
    output.publish(&mut report, artifacts, true, &importer)?;
    exit_by(&report.failures, &report.gates)
}

/// A chip without an emulator can't be judged, beside those that can.
fn min_sqnr(profiles: &[Profile], jobs: &[Job], least_db: f64) -> GateResult {
    let has_emulator = |label: &str| jobs.iter().any(|job| job.label() == label && job.on_emulator().is_some());
    let judged = |Profile { label, accuracy, .. }: &Profile| match has_emulator(label) {
        true => judge::gate(label, accuracy.as_ref(), least_db),
        false => (GateStatus::NotJudged, format!("{label} has no emulator")),
    };
    GateResult::of_all("--min-sqnr", profiles.iter().map(judged))
}

/// Each compile to do. A default target that can't be checked here is noted in `left_out`.
pub fn jobs<'a>(
    arguments: &Arguments,
    environment: &'a Environment,
    left_out: &mut Vec<Finding>,
) -> Result<Vec<Job<'a>>> {
    let model = arguments.model.as_ref().ok_or_else(|| Error::usage("name a model with -m"))?;
    let chips = targets::choose(environment, &arguments.target, &arguments.options, left_out)?;
    let is_judged = arguments.scrutiny() != Scrutiny::Ranges;
    if is_judged && chips.iter().all(|chip| chip.target.emulator_options.is_none()) {
        return Err(Error::unavailable("--accuracy and --min-sqnr need an emulator, and none of these chips has one")
            .advise("On the device itself, use `wmk perf --accuracy` or `wmk diff --min-sqnr`."));
    }
    arguments.output.check_paths([model].into_iter().chain(&arguments.inputs.input_data).cloned())?;
    let models = models::open(environment, model, &arguments.source.options())?;
    arguments.output.check_paths(destinations::inputs_of(&models, &arguments.inputs.options()))?;
    let source = ModelOptions { is_judged, ..arguments.source.options() };
    let mut workloads = Workloads::new(environment, &models, source, arguments.inputs.options());
    let refusal = |chip: &Chip| models::check_format(environment, &models, &chip.plugin.manifest).err();
    let may_skip = arguments.target.is_empty() && chips.iter().any(|chip| refusal(chip).is_none());
    let mut jobs = Vec::new();
    for chip in &chips {
        if let Some(refusal) = refusal(chip).filter(|_| may_skip) {
            crate::system::console::note(&format!("Left out {}: {}", chip.target.name, refusal.message));
            continue;
        }
        jobs.extend(
            workloads
                .for_place(&chip.plugin.manifest, DeviceKind::Npu)?
                .into_iter()
                .map(|workload| Job { workload, chip: chip.clone() }),
        );
    }
    Ok(jobs)
}

fn print_targets(targets: &[Listed], format: Format) -> Result<()> {
    let mut table =
        Table::new([Column::text("Target"), Column::text("Here"), Column::name("Chip"), Column::name("Also called")]);
    table.has_equal_names = true;
    for it in targets {
        let name = format!("{}{}", it.name, if it.default { " (default)" } else { "" });
        table.row([name, if it.available { "yes" } else { "no" }.to_owned(), it.title.clone(), it.aliases.join(", ")]);
    }
    let mut document = Document::default();
    document.table(table);
    for alike in targets.chunk_by(|a, b| a.missing == b.missing) {
        let names: Vec<_> = alike.iter().map(|it| &*it.name).collect();
        if let Some(missing) = &alike[0].missing {
            document.finding(Severity::Info, format!("Not here: {}.", names.join(", ")), sentences(missing));
        }
    }
    print_as(format, |out| match format {
        Format::Text => text::write(&document, out),
        Format::Markdown => markdown::write(&document, out),
        _ => write_json(&serde_json::json!({ "targets": targets }), out),
    })
}
