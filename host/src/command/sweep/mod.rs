//! `wmk sweep`.

mod grid;

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Parser;
use wmk_analysis::compare;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::InputOptions;
use wmk_analysis::render::{self, Format, html};
use wmk_analysis::report::{Phase, Report, Setting, Sweep, write_json};

use self::grid::{Axis, Grid};
use super::arguments::{InputArguments, LimitArguments, ModelArguments, RunArguments, TagArguments};
use super::cli::{Cli, Command};
use super::destinations;
use super::output::{self, FormatName};
use crate::run::sweep::{self, Candidate};
use crate::run::{Environment, Workload, models};
use crate::store::model::inputs;
use crate::store::reports;
use crate::system::{cleanup, machine, staged};

const EXAMPLES: &str = "\
Examples:
  wmk sweep -m model.onnx --vary batch=1,2,4 --vary threads=1,2
  wmk sweep -m model.onnx --vary ep=cpu,openvino --vary precision=fp32,int8
  wmk sweep -m model.onnx --target lunar-lake --vary sequence_length=64,128,256";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A model's file or folder, or a Hugging Face id: REPO[@REV][:FILE]
    #[arg(short, long)]
    model: PathBuf,
    /// A key and its values: batch, ep, precision, context, a dimension, or a provider option; may be repeated
    #[arg(long, value_name = "KEY=A,B,...", value_parser = grid::parse_axis, required = true)]
    vary: Vec<Axis>,
    /// Sweep a compiler's estimates for this chip, in place of measuring; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with_all = ["providers", "device", "iterations", "warmup", "rounds"])]
    target: Vec<String>,
    /// How many interleaved rounds to run [default: 6 to 30, until the ranking is clear]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=10_000))]
    rounds: Option<u32>,
    #[command(flatten)]
    source: ModelArguments,
    #[command(flatten)]
    inputs: InputArguments,
    #[command(flatten)]
    run: RunArguments,
    #[command(flatten)]
    limits: LimitArguments,
    /// What goes to standard output
    #[arg(long, value_enum, default_value_t, ignore_case = true, help_heading = "Output")]
    format: FormatName,
    /// Write the sweep here, as JSON
    #[arg(short, long, value_name = "FILE", default_value = "artifacts/sweep.json", help_heading = "Output")]
    output: PathBuf,
    /// Write the sweep as one web page here
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
    #[command(flatten)]
    tags: TagArguments,
}

pub fn run(arguments: &Arguments, environment: Environment) -> Result<()> {
    let environment = &arguments.limits.apply(environment);
    let targets =
        (!arguments.target.is_empty()).then(|| Axis { key: "target".to_owned(), values: arguments.target.clone() });
    let mut grid = Grid::new(targets.into_iter().chain(arguments.vary.clone()).collect())?;
    let models = models::open(environment, &arguments.model, &arguments.source.options())?;
    let files = destinations::inputs_of(&models, &arguments.inputs.options());
    destinations::check(None, [&Some(arguments.output.clone()), &arguments.html], files)?;
    grid.dimensions = models
        .iter()
        .flat_map(|it| inputs::dimensions(it, &InputOptions::default()))
        .flatten()
        .map(|it| it.name)
        .collect();

    let mut sweep = new_sweep(arguments, &grid);
    sweep.model = models.first().map(|model| model.describe());
    match grid.varies("target") {
        true => estimate(environment, &grid, &mut sweep)?,
        false => measure(arguments, environment, &grid, &mut sweep)?,
    }
    sweep.interrupted = cleanup::is_interrupted();
    compare::sweep::conclude(&mut sweep);
    reports::home_folder().scrub(&mut sweep);
    deliver(arguments, &sweep)?;
    cleanup::exit_if_interrupted();
    if has_only_failures(&sweep) { Err(Error::failed("every setting failed")) } else { Ok(()) }
}

fn has_only_failures(sweep: &Sweep) -> bool {
    sweep.settings.iter().all(|setting| setting.failure.is_some())
}

fn new_sweep(arguments: &Arguments, grid: &Grid) -> Sweep {
    let Report { schema_version, wmk_version, created, run_id, tags, .. } = arguments.tags.new_report();
    let command = |values: &BTreeMap<String, String>| {
        let mut words = grid.command(values);
        reports::home_folder().scrub(&mut words);
        grid::quoted(&words)
    };
    let setting = |values| Setting { command: command(&values), values, ..Setting::default() };
    let (settings, varied) =
        (grid.combinations().into_iter().map(setting).collect(), grid.axes.iter().map(|it| it.key.clone()).collect());
    Sweep {
        schema_version,
        wmk_version,
        varied,
        created,
        run_id,
        tags,
        machine: Some(machine::describe()),
        settings,
        ..Sweep::default()
    }
}

fn measure(arguments: &Arguments, environment: &Environment, grid: &Grid, sweep: &mut Sweep) -> Result<()> {
    let variant = |values: &BTreeMap<String, String>| match parse(grid, values)? {
        Command::Perf(perf) => the_one(super::perf::variants(&perf, environment)?, grid, |variant| &variant.workload),
        _ => unreachable!("the grid makes `wmk perf` commands where it varies no target"),
    };
    let mut candidates = Vec::new();
    for (index, setting) in sweep.settings.iter_mut().enumerate() {
        match variant(&setting.values) {
            Ok(variant) => candidates.push(Candidate { index, variant }),
            Err(error) => setting.failure = Some(error.to_string()),
        }
    }
    cleanup::wind_down_on_interrupt();
    sweep::measure(environment, &candidates, arguments.run.counts(arguments.rounds), sweep)
}

fn estimate(environment: &Environment, grid: &Grid, sweep: &mut Sweep) -> Result<()> {
    let mut jobs = Vec::new();
    for (index, setting) in sweep.settings.iter_mut().enumerate() {
        let job = parse(grid, &setting.values).and_then(|command| match command {
            Command::Check(check) => {
                the_one(super::check::jobs(&check, environment, &mut Vec::new())?, grid, |job| &job.workload)
            }
            _ => unreachable!("the grid makes `wmk check` commands where it varies a target"),
        });
        match job {
            Ok(job) => jobs.push((index, job)),
            // As for `check`, a chip that was named and can't be checked fails the command.
            Err(error) if error.status == wmk_analysis::error::Status::Unavailable => return Err(error),
            Err(error) => setting.failure = Some(error.to_string()),
        }
    }
    cleanup::wind_down_on_interrupt();
    sweep::estimate(environment, &jobs, sweep)
}

fn parse(grid: &Grid, values: &BTreeMap<String, String>) -> Result<Command> {
    let first_line = |error: clap::Error| {
        error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
    };
    Ok(Cli::try_parse_from(grid.command(values)).map_err(|error| Error::usage(first_line(error)))?.command)
}

/// A setting is one thing to run. Of a language model's phases that is decode, unless the prompt's length varies.
fn the_one<T>(mut all: Vec<T>, grid: &Grid, workload: impl Fn(&T) -> &Workload) -> Result<T> {
    let phase = if grid.varies("prompt-tokens") { Phase::Prefill } else { Phase::Decode };
    all.retain(|it| workload(it).phase.is_none_or(|own| own == phase));
    let error = || {
        Error::usage("a setting must be one model on one provider")
            .advise("name one model's file, and give several providers as --vary ep=A,B")
    };
    all.pop().filter(|_| all.is_empty()).ok_or_else(error)
}

fn deliver(arguments: &Arguments, sweep: &Sweep) -> Result<()> {
    // An unfinished sweep goes beside an earlier one, and not over it.
    let is_unfinished = sweep.interrupted || has_only_failures(sweep);
    let place = |path: &PathBuf| match is_unfinished && destinations::has_content(path) {
        true => path.with_extension("unfinished").with_added_extension(path.extension().unwrap_or_default()),
        false => path.clone(),
    };
    let (json, page) = (place(&arguments.output), arguments.html.as_ref().map(place));
    staged::write(&json, |out| write_json(sweep, out))?;
    let mut written = vec![("JSON", json.as_path())];
    if let Some(path) = &page {
        staged::write(path, |out| html::write_sweep(sweep, out))?;
        written.push(("Page", path));
    }
    let format = Format::from(arguments.format);
    output::print_as(format, |out| render::sweep::write(sweep, format, out))?;
    output::announce(&written, format == Format::Text)
}
