//! The commands. Only this layer decides what is printed.

mod analyze;
mod arguments;
mod cache;
mod check;
pub mod cli;
mod conformance;
mod destinations;
mod diff;
mod doctor;
mod fix;
mod output;
mod perf;
mod plugin;
mod schema;
pub mod self_profile;
mod self_test;
mod sweep;

use std::time::Duration;

use clap::CommandFactory;
use wmk_analysis::error::{Error, Result};

use self::cli::{Cli, Command};
use crate::run::Environment;
use crate::system::console;

pub fn run(cli: Cli) -> Result<()> {
    let environment = || Environment::new(&cli.plugin_dir).inspect(Environment::clear_leftovers);
    match &cli.command {
        Command::Check(arguments) => check::run(arguments, environment()?),
        Command::Fix(arguments) => fix::run(arguments, environment()?),
        Command::Perf(arguments) => perf::run(arguments, environment()?),
        Command::Analyze(arguments) => analyze::run(arguments, environment()?),
        Command::Diff(arguments) => diff::run(arguments, environment()?),
        Command::Sweep(arguments) => sweep::run(arguments, environment()?),
        Command::Plugin(command) => plugin::run(command, &cli.plugin_dir),
        Command::Doctor(arguments) => doctor::run(arguments, environment),
        Command::Cache(command) => cache::run(command),
        Command::Conformance(arguments) => conformance::run(arguments, environment),
        Command::Schema { document } => schema::run(*document),
        Command::Completions { shell } => {
            // The generator panics on a failed write.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "wmk", &mut script);
            console::print_plain(|out| out.write_all(&script))
        }
    }
}

/// One item's failure doesn't stop the others. The last failure gives the exit status.
fn each<T>(items: &[T], action: impl Fn(&T) -> Result<()>) -> Result<()> {
    let mut failure: Option<Error> = None;
    for error in items.iter().filter_map(|item| action(item).err()) {
        if let Some(earlier) = failure.replace(error) {
            console::error(&earlier.to_string());
        }
    }
    failure.map_or(Ok(()), Err)
}

pub fn parse_positive(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number > 0.0)
        .ok_or_else(|| "give a number above 0".to_owned())
}

pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    const YEAR: f64 = 3.2e7;
    parse_positive(text).map(|seconds| Duration::from_secs_f64(seconds.min(YEAR)))
}
