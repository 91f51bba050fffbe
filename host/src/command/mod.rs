//! The commands. Only this layer decides what is printed.

pub mod analyze;
pub mod conformance;
pub mod diff;
pub mod doctor;
mod output;
pub mod perf;
pub mod plugin;
pub mod schema;
pub mod self_profile;
mod side_by_side;

use std::time::Duration;

use clap::CommandFactory;

use crate::cli::{Cli, Command};
use crate::console;
use crate::error::Result;
use crate::home::Home;
use crate::plugins::Plugins;

pub fn run(cli: Cli) -> Result<()> {
    let context = || Context::new(&cli.plugin_dir);
    match &cli.command {
        Command::Perf(arguments) => perf::run(arguments, &context()?),
        Command::Analyze(arguments) => analyze::run(arguments, &context()?),
        Command::Diff(arguments) => diff::run(arguments, &context()?),
        Command::Plugin(command) => plugin::run(command, context),
        Command::Doctor(arguments) => doctor::run(arguments, &context()?),
        Command::Conformance(arguments) => conformance::run(arguments, context),
        Command::Schema { document } => schema::run(*document),
        Command::Completions { shell } => {
            // The generator panics on a failed write.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "wmk", &mut script);
            console::print_plain(|out| out.write_all(&script))
        }
    }
}

/// What most commands need of this machine.
pub struct Context {
    pub home: Home,
    pub plugins: Plugins,
}

impl Context {
    fn new(plugin_dirs: &[std::path::PathBuf]) -> Result<Self> {
        let home = Home::locate()?;
        let plugins = Plugins::discover(plugin_dirs, &home)?;
        plugins.broken.iter().for_each(|broken| tracing::info!("{}", broken.reason));
        Ok(Self { home, plugins })
    }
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
