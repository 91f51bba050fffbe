//! `wmk perf`.

use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};
use wmk_analysis::judge::gates::require_accelerator;

use super::arguments::{InputArguments, LimitArguments, ModelArguments, RunArguments, TagArguments};
use super::output::{Output, exit_by, note_failures};
use super::parse_positive;
use crate::run::accuracy::Scrutiny;
use crate::run::import::{self, Importer};
use crate::run::models::ModelOptions;
use crate::run::runner::{self, Orders};
use crate::run::{Environment, Request, Resolver, sustain};
use crate::store::artifacts::{Artifacts, DEFAULT_REPORT, RawFiles};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// A model's file or folder, or a Hugging Face id: REPO[@REV][:FILE]
    #[arg(short, long)]
    model: PathBuf,
    /// Also profile each operator, in a second session
    #[arg(long)]
    profile: bool,
    /// Also find where accuracy is lost: each provider against cpu, or with --precision against the original model
    #[arg(long)]
    accuracy: bool,
    /// Exit with 1 if any compute node ran on the CPU, or the NPU took the model only at shapes that wmk chose
    #[arg(long)]
    require_accelerator: bool,
    /// The device's clock, for estimating times from cycles
    #[arg(long, value_name = "MHZ", value_parser = parse_positive)]
    clock_mhz: Option<f64>,
    #[command(flatten)]
    source: ModelArguments,
    #[command(flatten)]
    inputs: InputArguments,
    #[command(flatten)]
    run: RunArguments,
    #[command(flatten)]
    limits: LimitArguments,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    tags: TagArguments,
}

pub fn run(arguments: &Arguments, environment: Environment) -> Result<()> {
    let environment = &arguments.limits.apply(environment).with_hosts(&arguments.run.on.hosts);
    let output = &arguments.output;
    if !arguments.profile && (output.trace.is_some() || output.event.is_some()) {
        return Err(Error::usage("--trace and --event need the operators' events; add --profile"));
    }
    let request = Request {
        model: arguments.model.clone(),
        source: ModelOptions { is_judged: arguments.accuracy, ..arguments.source.options() },
        inputs: arguments.inputs.options(),
        places: arguments.run.places(),
    };
    let mut report = arguments.tags.new_report();
    let guard = |files| output.check_paths(files);
    let (variants, chosen) = Resolver::new(environment, &guard).resolve(&request)?;
    note_failures(chosen, &variants, &mut report)?;

    let report_path = output.output.as_deref().unwrap_or(Path::new(DEFAULT_REPORT));
    let raw_files = if arguments.profile { RawFiles::Kept } else { RawFiles::None };
    let artifacts = Artifacts::begin(report_path, report.created.unwrap_or_default(), raw_files)?;
    let mut importer =
        Importer::new(environment, import::Options { clock_mhz: arguments.clock_mhz, ..output.import_options() })?;
    let orders = Orders {
        counts: arguments.run.counts(None),
        run_folder: artifacts.run_folder(),
        scrutiny: if arguments.accuracy { Scrutiny::InnerTensors } else { Scrutiny::Usual },
    };
    runner::run(environment, &variants, orders, &mut importer, &mut report)?;
    if let Some(duration) = arguments.run.duration {
        sustain::add_to_report(environment, &variants, duration, &mut report);
    }

    report.gates.extend(arguments.require_accelerator.then(|| require_accelerator(&report.profiles)));
    output.publish(&mut report, artifacts, &importer)?;
    exit_by(&report.failures, &report.gates)
}
