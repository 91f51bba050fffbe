//! Workers: wmk re-executed to load one plugin and do one task, so that a crash or hang in vendor code is an
//! ordinary error.
//!
//! The job is a file in the worker's scratch folder. Updates come back as JSON lines on a pipe that the worker holds
//! as its *standard input*, which leaves standard output and error to vendor libraries, and is inherited alike on
//! every platform.

mod child;
mod client;
mod conformance;
mod import;
mod launch;
mod line;
mod loader;
mod measure;
mod tensors;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use child::serve;
pub use client::Worker;
pub use conformance::Workers;
pub use import::{ImportTask, Reading};
pub use launch::Launch;
pub use measure::{MeasureTask, Measured, Plan};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use tensors::{Sample, TensorsTask};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::reduce::Reduced;
use wmk_plugin_api::{Imported, Opened, Request};

use self::line::Line;
use crate::system::logging::Verbosity;

/// The first argument of a worker's command line. The second is its job file.
pub const ARGUMENT: &str = "__worker";

/// How long a step may take unless the user says: large models compile for minutes.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(900);

#[derive(Serialize, Deserialize)]
struct Job {
    library: PathBuf,
    verbosity: Verbosity,
    task: Task,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    /// Answered with [`Update::Reply`].
    Call(Request),
    /// Answered with one [`Update::Reply`]: a list of the answers of the worker's own plugin and of these others.
    CallEach(Request, Vec<PathBuf>),
    /// Answered, for each reading, with its [`Update::Profile`]s and then [`Update::Imported`].
    Import(ImportTask),
    /// Answered with [`Update::Opened`], [`Update::Progress`] and [`Update::Measured`].
    Measure(MeasureTask),
    /// Answered with one [`Update::Tensors`] for each sample.
    Tensors(TensorsTask),
    /// Answered with [`Update::Transcript`].
    Conformance(wmk_conformance::Process),
}

#[derive(Serialize, Deserialize)]
pub enum Update {
    Reply(serde_json::Value),
    /// Encoded apart: see `Line`.
    #[serde(skip)]
    Profile(Box<Reduced>),
    Imported(Result<Imported>),
    Opened(Opened),
    Progress {
        done: u32,
        expected: u32,
    },
    Measured(Measured),
    Tensors(Vec<wmk_plugin_api::Tensor>),
    Transcript(wmk_conformance::Transcript),
}

/// Asks a plugin one question in a worker of its own.
pub fn call<T: DeserializeOwned>(launch: &Launch, request: Request, timeout: Duration) -> Result<T> {
    Worker::start(launch, timeout, |_| Task::Call(request))?.reply()
}

/// Asks several plugins one question in the same worker. If any fails, all do.
pub fn call_each<T: DeserializeOwned>(
    launch: &Launch,
    others: Vec<PathBuf>,
    request: Request,
    timeout: Duration,
) -> Result<Vec<T>> {
    Worker::start(launch, timeout, |_| Task::CallEach(request, others))?.reply()
}

/// A library's manifest, as it wrote it.
pub fn describe(library: &Path) -> Result<serde_json::Value> {
    call(&Launch::of_library(library), Request::Describe, Duration::from_secs(10))
}

fn decode<T: DeserializeOwned>(reply: serde_json::Value) -> Result<T> {
    serde_json::from_value(reply).map_err(|error| breach(format!("its reply is malformed: {error}")))
}

fn breach(how: String) -> Error {
    Error::failed(format!("the plugin broke the protocol: {how}"))
        .advise("`wmk conformance` shows its author what to mend")
}
