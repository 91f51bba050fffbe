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
pub mod intake;
mod launch;
mod line;
mod loader;
mod measure;
mod sampler;
mod sustain;
mod task;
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
pub use sustain::Sustain;
pub use task::{Role, Task};
pub use tensors::{Sample, TensorsTask};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::reduce::Reduced;
use wmk_plugin_api::{Imported, Opened, Request, Tensor};

use self::line::Line;
use crate::system::logging::Verbosity;

/// The first argument of a worker's command line. The second is its job file.
pub const ARGUMENT: &str = "__worker";

#[derive(Serialize, Deserialize)]
struct JobFile {
    library: PathBuf,
    verbosity: Verbosity,
    task: Task,
}

/// A worker, on whatever machine. Dropping it ends the worker.
pub trait Running {
    /// The next update, or none once the task is done.
    fn next(&mut self) -> Result<Option<Update>>;

    /// Call it after the last update. It lets the process exit by itself, since some drivers write their files then.
    fn ending(&self) -> Ending;
}

/// What is known of a worker once its task is over.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ending {
    /// Whether the last error was the process's death, and not the plugin's answer or a timeout.
    pub has_crashed: bool,
    /// What shows that the machine was at fault: a full disk, or a signal from the system.
    pub trouble: Option<Error>,
    /// The end of what the plugin and its libraries have printed.
    pub output: String,
}

impl dyn Running + '_ {
    /// Waits for the end of a [`Task::Call`].
    pub fn reply<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut reply = serde_json::Value::Null;
        while let Some(update) = self.next()? {
            if let Update::Reply(value) = update {
                reply = value;
            }
        }
        decode(reply)
    }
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
    Tensors(Vec<Tensor>),
    Transcript(wmk_conformance::Transcript),
}

impl Update {
    /// The outputs that it names.
    pub fn tensors_mut(&mut self) -> &mut [Tensor] {
        match self {
            Self::Tensors(outputs) | Self::Measured(Measured { outputs, .. }) => outputs,
            _ => &mut [],
        }
    }
}

/// Asks a plugin one question in a worker of its own.
pub fn call<T: DeserializeOwned>(launch: &Launch, request: Request, timeout: Duration) -> Result<T> {
    <dyn Running>::reply(&mut Worker::start(launch, timeout, |_| Task::Call(request))?)
}

/// Asks several plugins one question in the same worker. If any fails, all do.
pub fn call_each<T: DeserializeOwned>(
    launch: &Launch,
    others: Vec<PathBuf>,
    request: Request,
    timeout: Duration,
) -> Result<Vec<T>> {
    let mut worker = Worker::start(launch, timeout, |_| Task::CallEach(request, others))?;
    let answers = <dyn Running>::reply(&mut worker);
    worker.dismiss();
    answers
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
