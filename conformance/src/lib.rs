//! The checks that every `wmk` plugin must pass, and that `wmk conformance` runs.
//!
//! The suite never loads a plugin. It asks a [`Harness`] for a new process each time, so a plugin that crashes or
//! hangs fails one check and the others still run.
//!
//! ```
//! use wmk_conformance::{Harness, Options, Process, Transcript, check};
//! use wmk_plugin_api::{Devices, Manifest};
//!
//! struct Crashing;
//!
//! impl Harness for Crashing {
//!     fn run(&self, _: &Process) -> Result<Transcript, String> {
//!         Err("the process was killed".to_owned())
//!     }
//!
//!     fn machine(&self, _: &Manifest) -> Result<Devices, String> {
//!         Ok(Devices::default())
//!     }
//! }
//!
//! let report = check(&Crashing, &Options::new("libwmk_plugin_acme.so"))?;
//! assert!(!report.passed);
//! assert!(report.to_junit().contains("the process was killed"));
//! # Ok::<(), std::io::Error>(())
//! ```
#![warn(missing_docs)]

mod bench;
mod check;
mod harness;
mod report;
mod seen;
mod suite;

use std::path::PathBuf;
use std::time::Duration;

pub use harness::{Answer, Harness, Layout, Process, Transcript};
pub use report::{Outcome, Report, Status};

/// A whole plugin in C, named `acme`, as path and text. It also needs [`wmk_plugin_api::abi::C_HEADER`].
pub const C_EXAMPLE: &[(&str, &str)] = &[
    ("plugin.c", include_str!("../c-example/plugin.c")),
    ("json.h", include_str!("../c-example/json.h")),
    ("plugin.json", include_str!("../c-example/plugin.json")),
    ("Makefile", include_str!("../c-example/Makefile")),
];

/// What to check.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The plugin's library, which the report names. Its file name must fit the plugin's name.
    pub library: PathBuf,
    /// The `plugin.json` that comes with the library.
    pub manifest: Option<PathBuf>,
    /// Files or folders to read besides the plugin's own samples. The suite works on copies.
    pub captures: Vec<PathBuf>,
    /// Models in the plugin's own formats, for the `inspect` check.
    pub models: Vec<PathBuf>,
    /// Whether to load the vendor's runtimes: to compile a model, and run it on each device that the plugin finds.
    pub live: bool,
    /// How long one process may take. One that runs a model gets five times as long.
    pub timeout: Duration,
    /// Where the suite makes its temporary folder.
    pub temp_dir: PathBuf,
}

impl Options {
    /// Checks a bare library on its own samples, and allows a minute a process.
    pub fn new(library: impl Into<PathBuf>) -> Self {
        Self {
            library: library.into(),
            manifest: None,
            captures: Vec::new(),
            models: Vec::new(),
            live: false,
            timeout: Duration::from_secs(60),
            temp_dir: std::env::temp_dir(),
        }
    }
}

/// Runs every check.
///
/// # Errors
/// If the suite can't copy a capture or write its own temporary files. Nothing that a plugin does is an error.
pub fn check(harness: &dyn Harness, options: &Options) -> std::io::Result<Report> {
    let mut bench = bench::Bench::new(harness, options.timeout, &options.temp_dir)?;
    let manifest = suite::run(&mut bench, options)?;
    Ok(Report::new(&options.library, manifest.as_ref(), bench.into_outcomes()))
}
