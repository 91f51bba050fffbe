//! `wmk analyze`.

use std::path::PathBuf;
use std::time::Duration;

use super::output::{Output, failure_of};
use super::{Context, parse_positive, parse_seconds};
use crate::error::Result;
use crate::graph::Captured;
use crate::import::{self, Importer};
use crate::model::Model;
use crate::model::inputs::InputOptions;
use crate::report::{Failure, stored_path, write_json};
use crate::{analyse, staged, worker};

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
    #[arg(long, value_name = "NAME=N", value_parser = super::perf::parse_dim, requires = "model")]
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
    /// Stop a plugin that spends longer than this on one step [default: 900]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    /// Download nothing
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(arguments: &Arguments, context: &Context) -> Result<()> {
    let Arguments { paths, output, .. } = arguments;
    output.check_paths(paths.iter().chain(&arguments.model).cloned())?;
    let options = import::Options {
        plugin: arguments.plugin.clone(),
        warmup: arguments.warmup,
        clock_mhz: arguments.clock_mhz,
        event: output.event,
        wants_trace: output.trace.is_some(),
        timeout: arguments.timeout.unwrap_or(worker::DEFAULT_TIMEOUT),
    };
    let (Context { plugins, home }, offline, timeout) = (context, arguments.offline, options.timeout);
    let model = arguments.model.as_ref().map(|spec| Model::open(spec, home, offline)).transpose()?;
    let mut importer = Importer::new(&context.plugins, options)?;
    let mut report = importer.read(paths)?;
    output.check_paths(report.source_files().chain(model.iter().flat_map(Model::files)))?;
    if let Some(model) = &model {
        let options = InputOptions { batch_size: arguments.batch_size, dims: arguments.dim.clone(), data: None };
        Captured { model, options, plugins, home, offline, timeout }.annotate(&mut report)?;
    }
    report.settings = output.settings(&report.settings);
    tracing::info_span!("analyse").in_scope(|| analyse::complete(&mut report))?;

    let mut written = Vec::new();
    if let Some(path) = &output.output {
        staged::Staged::write(path, |out| write_json(&report, out))?.sync()?.commit()?;
        written.push(("Report", path.as_path()));
    }
    written.extend(output.write_extras(output.html.as_deref(), &report, &importer)?);
    output.print(&report, &importer)?;
    output.announce(&written)?;

    // A saved report's own failures are history, and no failure of this command.
    let given: Vec<String> =
        paths.iter().flat_map(dunce::canonicalize).map(|path| stored_path(&path).display().to_string()).collect();
    let failures: Vec<Failure> =
        report.failures.into_iter().filter(|failure| given.contains(&failure.subject)).collect();
    failure_of(&failures).map_or(Ok(()), Err)
}
