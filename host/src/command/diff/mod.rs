//! `wmk diff`.

mod sides;

use std::path::{Path, PathBuf};

use wmk_analysis::compare::{self, FailOn, Gates};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::render::{html, markdown, sections, text};
use wmk_analysis::report::{Comparison, Diff, write_json};

use self::sides::Sides;
use super::arguments::{GoalArguments, InputArguments, LimitArguments, ModelArguments, RunArguments, TagArguments};
use super::destinations;
use super::output::exit_by;
use crate::run::{Environment, Resolver};
use crate::store::artifacts::{DEFAULT_REPORT, previous};
use crate::store::reports;
use crate::system::{console, staged};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// A report, a capture or a model [default: the last two runs of `wmk perf` in this folder]
    #[arg(requires = "after")]
    before: Option<PathBuf>,
    /// The same, after the change
    after: Option<PathBuf>,
    /// Exit with 1 for a slowdown beyond both this and the noise
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_over: Option<f64>,
    /// Exit with 1 for this too; may be repeated
    #[arg(long, value_enum, value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
    fail_on: Vec<FailOnName>,
    /// Exit with 1 if any compute node of the second side is on the CPU
    #[arg(long)]
    require_accelerator: bool,
    /// Find the layers where the second model loses accuracy against the first
    #[arg(long)]
    accuracy: bool,
    /// Hold the second model's outputs against the first one's on the CPU, as `wmk fix` does, and not on its provider
    #[arg(long)]
    against_cpu: bool,
    /// The model behind sides that are captures, to align their operators through its nodes
    #[arg(short, long)]
    model: Option<PathBuf>,
    /// How many interleaved rounds to run two models for [default: 8 to 30, until the answer is clear]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=10_000))]
    rounds: Option<u32>,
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
    #[command(flatten)]
    tags: TagArguments,
    /// How many operators to list [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Output")]
    top: Option<u32>,
    /// What goes to standard output
    #[arg(long, value_enum, default_value_t, ignore_case = true, help_heading = "Output")]
    format: Format,
    /// Write the comparison here, as JSON
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Write the comparison as one web page here
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum FailOnName {
    /// More nodes are on the CPU than before
    Fallback,
    /// The accelerator has more partitions than before
    Partitions,
    /// A provider, target or rank is on one side only
    Missing,
    /// Another gate couldn't judge or, without one, the verdict is inconclusive
    Inconclusive,
}

impl Arguments {
    fn gates(&self) -> Gates {
        let fail_on = self.fail_on.iter().map(|name| match name {
            FailOnName::Fallback => FailOn::Fallback,
            FailOnName::Partitions => FailOn::Partitions,
            FailOnName::Missing => FailOn::Missing,
            FailOnName::Inconclusive => FailOn::Inconclusive,
        });
        let Self { fail_over, require_accelerator, .. } = *self;
        Gates { fail_over, fail_on: fail_on.collect(), require_accelerator, goals: self.goals.all() }
    }

    fn check_paths(&self, inputs: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        destinations::check(None, [&self.output, &self.html], inputs)
    }
}

fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.trim_end_matches('%').parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    percent.ok_or_else(|| "give a percentage of 0 or more, such as 10".to_owned())
}

pub fn run(arguments: &Arguments, environment: Environment) -> Result<()> {
    let environment = &arguments.limits.apply(environment).with_hosts(&arguments.run.on.hosts);
    let paths = match arguments.before.clone().zip(arguments.after.clone()) {
        Some(given) => given.into(),
        None => last_two_runs()?,
    };
    arguments.check_paths(paths.iter().chain(&arguments.model).chain(&arguments.inputs.input_data).cloned())?;
    let guard = |files| arguments.check_paths(files);
    let mut sides = Sides::new(arguments, environment, Resolver::new(environment, &guard));
    let sides::Compared { comparisons, findings, after } = sides.compare(&paths)?;
    let mut diff =
        Diff { tags: arguments.tags.tags(), ..compare::conclude(comparisons, findings, &after, &arguments.gates()) };
    reports::home_folder().scrub_diff(&mut diff);

    if let Some(path) = &arguments.output {
        staged::write(path, |out| write_json(&diff, out))?;
    }
    if let Some(path) = &arguments.html {
        staged::write(path, |out| html::write_diff(&diff, out))?;
    }
    print(&diff, arguments)?;
    let written = [("JSON", &arguments.output), ("Page", &arguments.html)];
    let written: Vec<_> = written.into_iter().filter_map(|(what, path)| Some((what, path.as_deref()?))).collect();
    super::output::announce(&written, arguments.format == Format::Text)?;
    exit_by(&[], &diff.gates)?;
    let has_tensors = |it: &Comparison| it.accuracy.iter().flat_map(|it| &it.tensors).any(|it| it.sqnr_db.is_some());
    match diff.comparisons.iter().find(|it| arguments.accuracy && !has_tensors(it)) {
        Some(empty) => Err(Error::failed(format!("--accuracy compared no tensor on {}", empty.after.label))
            .advise("The findings say why. Without --accuracy, the times and the outputs alone are compared.")),
        None => Ok(()),
    }
}

fn print(diff: &Diff, arguments: &Arguments) -> Result<()> {
    let document = || sections::diff(diff, arguments.top.map_or(10, |top| top as usize));
    match arguments.format {
        Format::Text => console::print(|out| text::write(&document(), out)),
        Format::Markdown => console::print_plain(|out| markdown::write(&document(), out)),
        Format::Json => console::print_plain(|out| write_json(diff, out)),
    }
}

fn last_two_runs() -> Result<[PathBuf; 2]> {
    let paths = [previous(Path::new(DEFAULT_REPORT)), DEFAULT_REPORT.into()];
    match paths.iter().rev().find(|path| !path.exists()) {
        Some(missing) => {
            Err(Error::usage(format!("there are not two runs to compare here: {} is missing", missing.display()))
                .advise("run `wmk perf` twice in this folder, or give BEFORE and AFTER"))
        }
        None => Ok(paths),
    }
}
