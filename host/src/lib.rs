//! The `wmk` command. Its interfaces are the command line and the report; plugins use `wmk-plugin-api`.

mod command;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod machine;
mod run;
mod store;
mod system;
mod worker;

use std::process::ExitCode;

use clap::Parser;
use wmk_plugin_api::LogLevel;

use crate::system::{cleanup, console, logging};

/// Runs the command that the process's arguments give.
pub fn run() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    if let [_, first, job_file] = &arguments[..]
        && first == worker::ARGUMENT
    {
        return worker::serve(job_file.as_ref());
    }
    if arguments.get(1).is_some_and(|first| first == machine::remote::ARGUMENT) {
        return machine::remote::serve();
    }

    let cli = command::cli::Cli::parse_from(arguments);
    let level = [LogLevel::Warn, LogLevel::Info].get(usize::from(cli.verbose)).copied().unwrap_or(LogLevel::Debug);
    let self_profile = cli.self_profile;
    logging::start(logging::Verbosity { level, self_profile }, logging::to_console);
    cleanup::on_interrupt();
    #[cfg(unix)]
    system::os::survive_file_size_limit();
    let outcome = tracing::info_span!("wmk").in_scope(|| command::run(cli));
    if self_profile {
        command::self_profile::print();
    }
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::error(&error.to_string());
            ExitCode::from(error.status as u8)
        }
    }
}
