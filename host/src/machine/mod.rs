//! Where plugins run. A machine starts their workers, holds their runtimes, and states its own facts.
//!
//! Nothing above this folder knows which kind it has. [`Local`] is the one that wmk runs on, and [`Remote`] one behind
//! ssh or under Wine.

mod facts;
mod local;
mod memory_speed;
pub mod remote;
#[cfg(test)]
pub mod scripted;

use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wmk_analysis::error::{Result, Status};
use wmk_analysis::report;
use wmk_plugin_api::{Manifest, Request, Runtime};

pub use self::facts::Facts;
pub use self::local::Local;
pub use self::remote::Remote;
use crate::store::fetch::Limits;
use crate::store::plugins::Plugin;
use crate::store::runtime::State;
use crate::system::cleanup;
use crate::worker::{Running, Task};

pub trait Machine: Sync {
    fn facts(&self) -> &Facts;

    /// What a report records of it. Its power source may change, so this is asked anew for each report.
    fn describe(&self) -> report::Machine;

    /// How fast its CPU reads main memory. It takes a few tenths of a second to find out.
    fn memory_gb_per_s(&self) -> Option<f64>;

    /// Where a runtime stands there. This fetches nothing.
    fn state_of(&self, runtime: &Runtime) -> State;

    /// Stands for the plugin's library and its runtimes there, which are fetched if need be.
    fn fingerprint(&self, plugin: &Plugin, limits: Limits) -> Result<String>;

    /// Deletes each of the plugin's runtimes that is damaged, so that it is fetched again. Says whether there was one.
    fn discard_damaged(&self, plugin: &Plugin) -> bool;

    /// Starts a worker that loads the plugin with its runtimes.
    ///
    /// The task names the caller's files and folders, and the machine sees to it that the worker reaches them. The
    /// machine also fills in what only it knows: the runtimes, the hardware and the worker's own folder.
    fn start(&self, plugin: &Plugin, task: Task, limits: Limits) -> Result<Box<dyn Running + '_>>;

    /// Runs the conformance suite. `plugin` is given where the user named one, and not a file.
    fn examine(&self, plugin: Option<&Plugin>, examination: Examination) -> Result<wmk_conformance::Report>;
}

/// What `wmk conformance` is to check.
#[derive(Clone, Serialize, Deserialize)]
pub struct Examination {
    pub library: PathBuf,
    /// Where the library's `plugin.json` would be.
    pub manifest: Option<PathBuf>,
    pub captures: Vec<PathBuf>,
    pub models: Vec<PathBuf>,
    pub live: bool,
    /// For one call.
    pub timeout: Duration,
    /// For fetching runtimes.
    pub limits: Limits,
}

impl dyn Machine + '_ {
    /// Asks a plugin one question, in a worker of its own.
    pub fn ask<T: DeserializeOwned>(&self, plugin: &Plugin, request: &Request, limits: Limits) -> Result<T> {
        self.with_repair(plugin, || self.start(plugin, Task::Call(request.clone()), limits)?.reply())
    }

    /// Does `step`, which starts a worker. If it fails and a runtime is damaged, it is done once more on a fresh one.
    pub fn with_repair<T>(&self, plugin: &Plugin, mut step: impl FnMut() -> Result<T>) -> Result<T> {
        match step() {
            Err(error) if error.status == Status::Usage || cleanup::is_interrupted() => Err(error),
            Err(_) if self.discard_damaged(plugin) => step(),
            outcome => outcome,
        }
    }

    /// Whether every runtime of a plugin is there, so that nothing would be downloaded.
    pub fn has_runtimes(&self, manifest: &Manifest) -> bool {
        manifest.runtimes.iter().all(|it| matches!(self.state_of(it), State::Given { .. } | State::Cached(_)))
    }

    /// Why each of a plugin's runtimes that can't be had there can't.
    pub fn missing_runtimes(&self, manifest: &Manifest) -> Vec<String> {
        let why_missing = |runtime| match self.state_of(runtime) {
            State::Missing(why) => Some(why),
            _ => None,
        };
        manifest.runtimes.iter().filter_map(why_missing).collect()
    }
}
