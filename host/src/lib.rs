//! The `wmk` command. Its interfaces are the command line and the report; plugins use `wmk-plugin-api`.

mod analyse;
mod cleanup;
mod cli;
mod command;
mod console;
mod diff;
mod error;
mod fetch;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod graph;
mod hardware;
mod home;
mod import;
mod logging;
mod measure;
mod model;
mod os;
mod plugins;
mod reduce;
mod render;
mod report;
mod runtime;
mod staged;
mod stats;
mod trace;
mod units;
mod worker;

use std::process::ExitCode;

use clap::Parser;
use wmk_plugin_api::LogLevel;

/// Runs the command that the process's arguments give.
pub fn run() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    if let [_, first, job_file] = &arguments[..]
        && first == worker::ARGUMENT
    {
        return worker::serve(job_file.as_ref());
    }

    let cli = cli::Cli::parse_from(arguments);
    let level = [LogLevel::Warn, LogLevel::Info].get(usize::from(cli.verbose)).copied().unwrap_or(LogLevel::Debug);
    let self_profile = cli.self_profile;
    logging::start(logging::Verbosity { level, self_profile }, logging::to_console);
    cleanup::on_interrupt();
    let outcome = tracing::info_span!("wmk").in_scope(|| command::run(cli));
    if self_profile {
        command::self_profile::print();
    }
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::error(&error.message);
            ExitCode::from(error.status as u8)
        }
    }
}
