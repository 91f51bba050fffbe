//! `wmk perf`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::judge::gates::require_accelerator;
use wmk_analysis::report::Report;

use super::arguments::{InputArguments, LimitArguments, ModelArguments, RunArguments, TagArguments};
use super::output::{Output, exit_by, failure_of};
use super::{destinations, parse_positive};
use crate::run::import::{self, Importer};
use crate::run::models::ModelOptions;
use crate::run::workload::Workloads;
use crate::run::{Environment, ExecutionProvider, Variant, measure, models, providers};
use crate::store::artifacts::{Artifacts, DEFAULT_REPORT};
use crate::store::model::Model;
use crate::system::console;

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
    let (environment, output) = (&arguments.limits.apply(environment), &arguments.output);
    if !arguments.profile && (output.trace.is_some() || output.event.is_some()) {
        return Err(Error::usage("--trace and --event need the operators' events; add --profile"));
    }
    let mut report = arguments.tags.new_report();
    let providers = usable_providers(arguments, environment, &mut report)?;
    output.check_paths([&arguments.model].into_iter().chain(&arguments.inputs.input_data).cloned())?;
    let models = models::open(environment, &arguments.model, &arguments.source.options())?;
    output.check_paths(destinations::inputs_of(&models, &arguments.inputs.options()))?;
    let providers = able_to_load(&models, providers, arguments, environment, &mut report)?;
    let source = ModelOptions { is_judged: arguments.accuracy, ..arguments.source.options() };
    let variants = Workloads::new(environment, &models, source, arguments.inputs.options()).on(&providers)?;

    let report_path = output.output.as_deref().unwrap_or(Path::new(DEFAULT_REPORT));
    let artifacts = Artifacts::begin(report_path, report.created.unwrap_or_default(), arguments.profile)?;
    let mut importer =
        Importer::new(environment, import::Options { clock_mhz: arguments.clock_mhz, ..output.import_options() })?;
    let request = measure::Request {
        counts: arguments.run.counts(None),
        run_folder: artifacts.run_folder(),
        accuracy: arguments.accuracy,
    };
    measure::measure(environment, &variants, request, &mut importer, &mut report)?;

    report.gates.extend(arguments.require_accelerator.then(|| require_accelerator(&report.profiles)));
    output.publish(&mut report, artifacts, arguments.profile, &importer)?;
    exit_by(&report.failures, &report.gates)
}

/// What this command would run, for a sweep, which takes no provider that can't.
pub fn variants<'a>(arguments: &Arguments, environment: &'a Environment) -> Result<Vec<Variant<'a>>> {
    let providers = providers::choose_all(environment, &arguments.run.providers())?;
    let models = models::open(environment, &arguments.model, &arguments.source.options())?;
    let providers = able_to_load(&models, providers, arguments, environment, &mut Report::default())?;
    let source = ModelOptions { is_judged: true, ..arguments.source.options() };
    Workloads::new(environment, &models, source, arguments.inputs.options()).on(&providers)
}

/// Those that can't run here become the report's failures, unless none can.
fn usable_providers<'a>(
    arguments: &Arguments,
    environment: &'a Environment,
    report: &mut Report,
) -> Result<Vec<ExecutionProvider<'a>>> {
    let mut usable = Vec::new();
    for choice in providers::choose(environment, &arguments.run.providers())? {
        match choice {
            Ok(provider) => usable.push(provider),
            Err((asked, error)) => measure::fail(report, asked, error),
        }
    }
    match failure_of(&report.failures) {
        Some(error) if usable.is_empty() => return Err(error),
        Some(error) => console::warn(&error.advise("going on with the other providers").to_string()),
        None => {}
    }
    Ok(usable)
}

/// A model in a plugin's own format goes to that plugin, unless `--ep` names providers. Those that can't load it fail.
fn able_to_load<'a>(
    models: &[Arc<Model>],
    chosen: Vec<ExecutionProvider<'a>>,
    arguments: &Arguments,
    environment: &'a Environment,
    report: &mut Report,
) -> Result<Vec<ExecutionProvider<'a>>> {
    let mut wanted = arguments.run.providers();
    if let Some(owner) = models::only_provider(environment, models).filter(|_| wanted.providers.is_empty()) {
        wanted.providers.push(owner.to_owned());
        return providers::choose_all(environment, &wanted);
    }
    let mut able = Vec::new();
    for provider in chosen {
        match models::check_format(environment, models, &provider.plugin.manifest) {
            Ok(()) => able.push(provider),
            Err(error) => measure::fail(report, provider.label, error),
        }
    }
    failure_of(&report.failures).filter(|_| able.is_empty()).map_or(Ok(able), Err)
}
