//! `wmk plugin`: lists, installs, removes and starts plugins.

mod install;
mod list;
mod new;

pub use list::{Format, origin};
use wmk_analysis::error::Result;

use crate::run::Environment;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Show the plugins that are here, and the first-party ones that aren't
    List(list::Arguments),
    /// Install plugins by name, from a folder, library or archive, or for this machine's hardware
    Install(install::Arguments),
    /// Remove installed plugins
    #[command(alias = "uninstall")]
    Remove {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// Start a plugin of your own
    New(new::Arguments),
}

pub fn run(command: &Command, plugin_dirs: &[std::path::PathBuf]) -> Result<()> {
    let environment = || Environment::new(plugin_dirs);
    match command {
        Command::List(arguments) => list::run(arguments, &environment()?),
        Command::Install(arguments) => install::run(arguments, &environment().inspect(Environment::clear_leftovers)?),
        Command::Remove { names } => install::remove(names, &environment()?),
        Command::New(arguments) => new::run(arguments),
    }
}
