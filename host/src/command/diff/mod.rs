//! `wmk diff`.

mod sides;

use std::path::{Path, PathBuf};

use self::sides::Sides;
use super::Context;
use super::perf::RunArguments;
use crate::error::{Error, Result};
use crate::measure::artifacts::{DEFAULT_REPORT, previous};
use crate::render::{html, markdown, sections, text};
use crate::report::{Diff, write_json};
use crate::{console, diff, staged};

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
    /// The model behind sides that are captures, to align their operators through its nodes
    #[arg(short, long)]
    model: Option<PathBuf>,
    /// How many interleaved rounds to run two models for [default: 8 to 30, until the answer is clear]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=10_000))]
    rounds: Option<u32>,
    #[command(flatten)]
    run: RunArguments,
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

impl Arguments {
    fn check_paths(&self, inputs: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        super::output::check_outputs(None, [&self.output, &self.html], inputs)
    }
}

fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.trim_end_matches('%').parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    percent.ok_or_else(|| "give a percentage of 0 or more, such as 10".to_owned())
}

pub fn run(arguments: &Arguments, context: &Context) -> Result<()> {
    let paths = match arguments.before.clone().zip(arguments.after.clone()) {
        Some(given) => given.into(),
        None => last_two_runs()?,
    };
    arguments.check_paths(paths.iter().chain(&arguments.model).chain(&arguments.run.input_data).cloned())?;
    let (comparisons, findings) = Sides::new(arguments, context).compare(&paths)?;
    let diff = diff::conclude(comparisons, findings, arguments.fail_over);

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
    diff.gate
        .filter(|gate| gate.failed)
        .map_or(Ok(()), |gate| Err(Error::gate(format!("--fail-over: {}", gate.message))))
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
        Some(missing) => Err(Error::usage(format!(
            "there are not two runs to compare here: {} is missing\nrun `wmk perf` twice in this folder, or give BEFORE and AFTER",
            missing.display()
        ))),
        None => Ok(paths),
    }
}
