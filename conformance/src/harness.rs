//! How the suite reaches a plugin.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wmk_plugin_api::{Collector, Devices, Error, Manifest, Transport, WorkerEnvironment};

use crate::seen::Seen;

/// More than this in one call is taken for endless output.
const MAX_PROFILES: usize = 10_000;

/// Runs one plugin in processes of its own.
pub trait Harness {
    /// Starts a process that loads the plugin and makes the calls.
    ///
    /// # Errors
    /// How the process crashed or hung.
    fn run(&self, process: &Process) -> Result<Transcript, String>;

    /// The runtimes and hardware for a live run. It is only asked for with [`Options::live`](crate::Options::live).
    ///
    /// # Errors
    /// Why a runtime can't be had.
    fn machine(&self, manifest: &Manifest) -> Result<Devices, String>;
}

/// What one process does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Process {
    /// Sent as they are and in order, up to the first that fails.
    pub requests: Vec<Value>,
    /// Its working directory.
    pub dir: PathBuf,
    /// Environment variables to set.
    pub env: Vec<(String, PathBuf)>,
    /// What the plugin asked for in its manifest and in its answer to `environment`. It is applied as the host does.
    #[serde(default)]
    pub environment: WorkerEnvironment,
    /// When to kill it.
    pub timeout: Duration,
}

impl Process {
    /// Makes the calls, inside the process. `call` hands one request to the plugin.
    pub fn perform(&self, mut call: impl FnMut(&[u8], &mut dyn Transport)) -> Vec<Answer> {
        let mut answers = Vec::new();
        for request in &self.requests {
            let (mut profiles, mut count) = (Vec::new(), 0);
            let mut collector = Collector::new(|capture| {
                count += 1;
                profiles.extend((count <= MAX_PROFILES).then(|| Seen::new(capture)));
            });
            let json = request.to_string();
            let started = Instant::now();
            call(json.as_bytes(), &mut collector);
            let run_time = (request["verb"] == "run").then(|| started.elapsed());
            let mut outcome = collector.finish();
            if count > MAX_PROFILES {
                outcome = Err(format!("one call sent {count} profiles"));
                profiles = Vec::new();
            }
            let succeeded = matches!(outcome, Ok(Ok(_)));
            answers.push(Answer { outcome, profiles, run_time });
            if !succeeded {
                break;
            }
        }
        answers
    }
}

/// What came of one process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Transcript {
    /// The library didn't load, or has no table of this ABI; the text says why.
    Refused(String),
    /// The library has a table.
    Loaded {
        /// What its layout turned out to be.
        layout: Layout,
        /// The result of [`Process::perform`]; empty if the layout differs.
        answers: Vec<Answer>,
    },
}

/// The result of comparing a plugin's abi_stable layout with the host's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Layout {
    /// The plugin exports none, as C plugins don't.
    Absent,
    /// They are the same.
    Matches,
    /// The text says how.
    Differs(String),
}

/// Everything that a plugin sent during one call, with its events reduced to a digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// The outer error is a breach of the protocol.
    pub(crate) outcome: Result<Result<Value, Error>, String>,
    pub(crate) profiles: Vec<Seen>,
    /// How long a `run` took by the host's clock. Other verbs have none, so that their answers can be compared.
    pub(crate) run_time: Option<Duration>,
}
