//! The command line. Each command's own options are beside its code.

use std::path::PathBuf;

use clap::{ArgAction, Parser, Subcommand};

use crate::command;

const EXAMPLES: &str = "\
Examples:
  wmk check -m model.onnx                             will it run on an NPU? Needs none
  wmk fix -m model.onnx --save fixed.onnx             make it fit
  wmk perf --profile -m model.onnx                    on the best device here
  wmk perf --profile -m model.onnx --ep cpu --ep qnn  providers side by side
  wmk analyze capture/ --explain                      a vendor's own capture
  wmk diff                                            the last two runs
  wmk sweep -m model.onnx --vary batch=1,2,4          which setting is best?

Exit status: 0 done; 1 a gate failed; 2 bad usage or unreadable input; 3 a plugin, runtime or device is not \
available; 4 the run failed, the plugin crashed or timed out, or the profile came back empty.";

/// Where does my model's time go, and what do I change? An operator-level profiler for NPUs and GPUs.
#[derive(Debug, Parser)]
#[command(name = "wmk", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Look for plugins here first, then in WMK_PLUGIN_PATH; may be repeated
    #[arg(long, value_name = "DIR", global = true, help_heading = "General")]
    pub plugin_dir: Vec<PathBuf>,
    /// Log each step; twice for every detail, vendors' own output included
    #[arg(short, long, action = ArgAction::Count, global = true, help_heading = "General")]
    pub verbose: u8,
    /// Print where wmk's own time went, on standard error
    #[arg(long, global = true, help_heading = "General")]
    pub self_profile: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Compile a model for NPUs that need not be here, and say whether it fits
    Check(Box<command::check::Arguments>),
    /// Change a model until it fits those NPUs and is still right, and save it
    Fix(Box<command::fix::Arguments>),
    /// Run a model and measure it
    Perf(Box<command::perf::Arguments>),
    /// Read vendors' captures, or a saved report
    Analyze(Box<command::analyze::Arguments>),
    /// Compare two reports, captures or models
    Diff(Box<command::diff::Arguments>),
    /// Run a model under every combination of some settings, and name the best
    Sweep(Box<command::sweep::Arguments>),
    /// List, install, remove or start plugins
    #[command(subcommand)]
    Plugin(command::plugin::Command),
    /// Show which plugins, runtimes and devices are here, and how to get the others
    Doctor(command::doctor::Arguments),
    /// List or clear what wmk keeps: compiled models, variants and exports
    #[command(subcommand)]
    Cache(command::cache::Command),
    /// Check that a plugin keeps the contract
    Conformance(command::conformance::Arguments),
    /// Print the JSON Schema of the report, of a diff, or of a part of the plugin protocol
    Schema {
        #[arg(value_enum, default_value_t)]
        document: command::schema::Document,
    },
    /// Print a script that completes wmk's commands in a shell
    Completions { shell: clap_complete::Shell },
}
