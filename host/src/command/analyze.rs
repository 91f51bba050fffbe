//! `wmk analyze`.

use std::path::PathBuf;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::InputOptions;
use wmk_analysis::reduce::Unwanted;
use wmk_analysis::report::{Failure, Report, write_json};

use super::arguments::{LimitArguments, ModelArguments, TagArguments, parse_dim};
use super::output::{Output, exit_by};
use super::parse_positive;
use crate::run::captured::Captured;
use crate::run::import::{self, Importer};
use crate::run::{Environment, models};
use crate::store::model::Precision;
use crate::system::staged::Staged;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Captures, folders of them, or wmk's own reports
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The ONNX file or Hugging Face id that was profiled, to name each operator's nodes and work
    #[arg(short, long)]
    model: Option<PathBuf>,
    /// The batch size that was profiled, where the capture doesn't show it
    #[arg(long, value_name = "N", requires = "model")]
    batch_size: Option<u64>,
    /// The value that a dynamic dimension had, where the capture doesn't show it; may be repeated
    #[arg(long, value_name = "NAME=N", value_parser = parse_dim, requires = "model")]
    dim: Vec<(String, u64)>,
    /// Read the files with this plugin, whatever they look like
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,
    /// How many first runs to leave out; 0 keeps all [default: the first of three or more]
    #[arg(long, value_name = "N")]
    warmup: Option<u32>,
    /// The device's clock, for estimating times from cycles
    #[arg(long, value_name = "MHZ", value_parser = parse_positive)]
    clock_mhz: Option<f64>,
    #[command(flatten)]
    source: ModelArguments,
    #[command(flatten)]
    limits: LimitArguments,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    tags: TagArguments,
}

pub fn run(arguments: &Arguments, environment: Environment) -> Result<()> {
    let (environment, Arguments { paths, output, .. }) = (&arguments.limits.apply(environment), arguments);
    output.check_paths(paths.iter().chain(&arguments.model).cloned())?;
    if arguments.source.options().precision != Precision::Original {
        return Err(Error::usage("--precision makes a model to run, and `analyze` runs none")
            .advise("Give --model the file that was profiled. The run that made it printed its path."));
    }
    let model = arguments
        .model
        .as_ref()
        .map(|spec| models::open_one(environment, spec, &arguments.source.options()))
        .transpose()?;

    let options = import::Options {
        plugin: arguments.plugin.clone(),
        warmup: arguments.warmup,
        clock_mhz: arguments.clock_mhz,
        unwanted: Unwanted { timeline: !output.has_timeline(), scopes: !output.has_scopes() },
        ..output.import_options()
    };
    let mut importer = Importer::new(environment, options)?;
    let mut report = importer.read(paths)?;
    output.check_paths(report.source_files().chain(model.iter().flat_map(|model| model.files())))?;
    if let Some(model) = &model {
        let options =
            InputOptions { batch_size: arguments.batch_size, dims: arguments.dim.clone(), ..InputOptions::default() };
        Captured { model, options, environment }.annotate(&mut report)?;
    }
    add_tags(&mut report, &arguments.tags);
    let failures = own_failures(&report, paths);
    output.finish(&mut report)?;

    let mut written = Vec::new();
    if let Some(path) = &output.output {
        Staged::write(path, |out| write_json(&report, out))?.sync()?.commit()?;
        written.push(("Report", path.as_path()));
    }
    written.extend(output.write_extras(output.html.as_deref(), &report, &importer)?);
    output.print(&report, &importer)?;
    output.announce(&written)?;
    // The process ends next, and freeing a large report piece by piece takes longer than printing it.
    std::mem::forget(report);
    exit_by(&failures, &[])
}

/// A capture that is tagged is meant for a history, and gets an id and a time too. An untagged one reads the same each time.
fn add_tags(report: &mut Report, tags: &TagArguments) {
    let now = tags.new_report();
    if !now.tags.is_empty() {
        report.run_id = report.run_id.take().or(now.run_id);
        report.created = report.created.or(now.created);
        report.tags.extend(now.tags);
    }
}

/// A saved report's own failures are history, and no failure of this command.
fn own_failures(report: &Report, paths: &[PathBuf]) -> Vec<Failure> {
    let given: Vec<String> =
        paths.iter().flat_map(dunce::canonicalize).map(|path| path.display().to_string()).collect();
    report.failures.iter().filter(|failure| given.contains(&failure.subject)).cloned().collect()
}
