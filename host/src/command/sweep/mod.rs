//! `wmk sweep`.

mod grid;

use std::collections::BTreeMap;
use std::path::PathBuf;

use wmk_analysis::accuracy::Goal;
use wmk_analysis::compare;
use wmk_analysis::error::{Error, Result, Status};
use wmk_analysis::inputs::InputOptions;
use wmk_analysis::render::{self, Format, html};
use wmk_analysis::report::{Phase, Report, Setting, Sweep, write_json};

use self::grid::{Axis, Grid};
use super::arguments::{GoalArguments, InputArguments, LimitArguments, ModelArguments, RunArguments, TagArguments};
use super::destinations;
use super::output::{self, FormatName};
use crate::run::models::ModelOptions;
use crate::run::sweep::{self, Candidate};
use crate::run::{Environment, Request, Resolver, Variant, sustain};
use crate::store::model::inputs;
use crate::store::reports;
use crate::system::{cleanup, shell, staged};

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
    /// A key and its values: batch, ep, on, precision, context, a dimension, or a provider option; may be repeated
    #[arg(long, value_name = "KEY=A,B,...", value_parser = grid::parse_axis, required = true)]
    vary: Vec<Axis>,
    /// Sweep a compiler's estimates for this chip, in place of measuring; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with_all = ["providers", "device", "iterations", "warmup", "rounds", "duration"])]
    target: Vec<String>,
    /// How many interleaved rounds to run [default: 6 to 30, until the ranking is clear]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=10_000))]
    rounds: Option<u32>,
    /// Order the settings by this; sustained and energy need --duration [default: as they were given]
    #[arg(long, value_enum, value_name = "FIGURE", ignore_case = true)]
    rank_by: Option<Figure>,
    #[command(flatten)]
    goals: GoalArguments,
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

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Figure {
    Latency,
    Throughput,
    /// The latency at the end of --duration
    Sustained,
    /// The joules of a sample
    Energy,
}

impl Figure {
    /// Less is better.
    fn of_setting(self) -> fn(&Setting) -> Option<f64> {
        match self {
            Self::Latency => |it| Some(it.latency_ns.as_ref()?.p50),
            Self::Throughput => |it| Some(-it.samples_per_s?),
            Self::Sustained => |it| it.sustained.as_ref()?.sustained_ns,
            Self::Energy => |it| it.joules_per_sample,
        }
    }
}

pub fn run(arguments: &Arguments, environment: Environment) -> Result<()> {
    if matches!(arguments.rank_by, Some(Figure::Sustained | Figure::Energy)) && arguments.run.duration.is_none() {
        return Err(Error::usage("--rank-by names a figure that only a long pass gives")
            .advise("add --duration SECONDS, such as --duration 10"));
    }
    let varied_hosts = arguments.vary.iter().filter(|axis| axis.key == "on").flat_map(|axis| &axis.values);
    let hosts = &arguments.run.on.hosts;
    let environment = &arguments.limits.apply(environment).with_hosts(varied_hosts.chain(hosts));
    let several_hosts = (hosts.len() > 1).then(|| Axis { key: "on".to_owned(), values: hosts.clone() });
    let targets =
        (!arguments.target.is_empty()).then(|| Axis { key: "target".to_owned(), values: arguments.target.clone() });
    let mut grid = Grid::new(targets.into_iter().chain(several_hosts).chain(arguments.vary.clone()).collect())?;
    let shared = Request {
        model: arguments.model.clone(),
        source: ModelOptions { is_judged: true, ..arguments.source.options() },
        inputs: arguments.inputs.options(),
        places: arguments.run.places(),
    };
    let guard = |files| destinations::check(None, [&Some(arguments.output.clone()), &arguments.html], files);
    let mut resolver = Resolver::new(environment, &guard);
    let models = resolver.open(&shared.model, &shared.source, &shared.inputs)?;
    grid.dimensions = models
        .iter()
        .flat_map(|it| inputs::dimensions(it, &InputOptions::default()))
        .flatten()
        .map(|it| it.name)
        .collect();

    let goals = arguments.goals.all();
    let mut sweep = new_sweep(arguments, &grid);
    sweep.model = models.first().map(|model| model.describe());
    let candidates = candidates(&mut resolver, &grid, &shared, &goals, &mut sweep)?;
    sweep.machine = candidates.first().filter(|_| !grid.varies("on")).map(|it| it.variant.place.machine.describe());
    cleanup::wind_down_on_interrupt();
    match grid.varies("target") {
        true => sweep::estimate(environment, &candidates, &mut sweep)?,
        false => sweep::measure(environment, &candidates, arguments.run.counts(arguments.rounds), &mut sweep)?,
    }
    if let Some(duration) = arguments.run.duration {
        sustain::add_to_sweep(environment, &candidates, duration, &mut sweep);
    }
    sweep.interrupted = cleanup::is_interrupted();
    compare::sweep::conclude(&mut sweep);
    if let Some(figure) = arguments.rank_by {
        compare::sweep::rank(&mut sweep, figure.of_setting());
    }
    sweep.gates.extend(compare::sweep::gate(&sweep.settings, &goals));
    reports::home_folder().scrub(&mut sweep);
    deliver(arguments, &sweep)?;
    cleanup::exit_if_interrupted();
    if has_only_failures(&sweep) {
        Err(Error::failed("every setting failed"))
    } else {
        output::exit_by(&[], &sweep.gates)
    }
}

fn has_only_failures(sweep: &Sweep) -> bool {
    sweep.settings.iter().all(|setting| setting.failure.is_some())
}

fn new_sweep(arguments: &Arguments, grid: &Grid) -> Sweep {
    let Report { schema_version, wmk_version, created, run_id, tags, .. } = arguments.tags.new_report();
    let command = |values: &BTreeMap<String, String>| {
        let mut words = grid.command(values);
        reports::home_folder().scrub(&mut words);
        shell::quoted(&words)
    };
    let setting = |values| Setting { command: command(&values), values, ..Setting::default() };
    let settings = grid.combinations().into_iter().map(grid::without_user).map(setting).collect();
    let varied = grid.axes.iter().map(|axis| axis.key.clone()).collect();
    Sweep { schema_version, wmk_version, varied, created, run_id, tags, settings, ..Sweep::default() }
}

/// The settings that can run. The others get their failure.
fn candidates<'a>(
    resolver: &mut Resolver<'a>,
    grid: &Grid,
    shared: &Request,
    goals: &[Goal],
    sweep: &mut Sweep,
) -> Result<Vec<Candidate<'a>>> {
    let mut candidates = Vec::new();
    for (index, (setting, values)) in sweep.settings.iter_mut().zip(grid.combinations()).enumerate() {
        let variants = grid.request(shared, &values).and_then(|request| resolver.resolve_all(&request));
        match variants.and_then(|variants| with_main_last(variants, grid)) {
            Ok(variants) => {
                let last = variants.len() - 1;
                let candidate =
                    |(at, variant)| Candidate { index, variant, goals: goals.to_vec(), is_main: at == last };
                candidates.extend(variants.into_iter().enumerate().map(candidate));
            }
            // As for `check`, a chip that was named and can't be checked fails the command.
            Err(error) if error.status == Status::Unavailable && grid.varies("target") => return Err(error),
            Err(error) => setting.failure = Some(error.to_string()),
        }
    }
    Ok(candidates)
}

/// A setting is ranked by one thing. Of a language model's phases that is decode, unless the prompt's length varies.
fn with_main_last<'a>(mut all: Vec<Variant<'a>>, grid: &Grid) -> Result<Vec<Variant<'a>>> {
    let phase = if grid.varies("prompt-tokens") { Phase::Prefill } else { Phase::Decode };
    let is_main = |it: &Variant| it.workload.part.as_ref().is_none_or(|part| part.phase == phase && part.leads());
    if all.iter().filter(|variant| is_main(variant)).count() != 1 {
        return Err(Error::usage("a setting must be one model on one provider")
            .advise("name one model's file, and give several providers as --vary ep=A,B"));
    }
    all.sort_by_key(is_main);
    Ok(all)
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
