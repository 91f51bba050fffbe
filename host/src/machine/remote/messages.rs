//! What two wmk of one version say to each other. Neither side stores any of it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wmk_analysis::error::Result;
use wmk_plugin_api::{Manifest, Runtime};

use crate::machine::{Examination, Facts};
use crate::store::fetch::Limits;
use crate::system::logging::Verbosity;
use crate::worker::{Ending, Task, Update};

/// The only argument of the wmk that serves another.
pub const ARGUMENT: &str = "__serve";
/// Its first line, which ends whatever a login has printed.
pub const GREETING: &str = concat!("wmk-link ", env!("CARGO_PKG_VERSION"));

/// A path on the far machine, whose separators may not be this one's.
pub type FarPath = String;

/// Each is answered with a [`Result`] of what it names.
#[derive(Serialize, Deserialize)]
pub enum Question {
    /// [`Welcome`]
    Hello(Verbosity),
    /// What a report records of the machine.
    Describe,
    MemorySpeed,
    State(Runtime),
    Fingerprint(FarPlugin),
    DiscardDamaged(FarPlugin),
    /// The folder of the files with this key. If that is none, the files follow, and then the answer comes again.
    Keep {
        key: String,
        title: String,
    },
    /// As `Keep`, for the unpacked wheel of a runtime.
    KeepRuntime(Runtime),
    /// Answered with [`News`] instead.
    Start(Box<Job>),
    /// The conformance suite's report.
    Examine(Examination),
    /// The cache's entries.
    ListCache,
    /// The entries that were deleted.
    ClearCache,
}

#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub facts: Facts,
    /// The plugins that are installed there, by name.
    pub plugins: BTreeMap<String, FarPlugin>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FarPlugin {
    pub manifest: Manifest,
    pub library: FarPath,
}

/// A task whose relative paths lead into a folder that is made for it.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub plugin: FarPlugin,
    pub task: Task,
    pub limits: Limits,
    /// The kept files to put into that folder, by their paths in it.
    pub links: BTreeMap<String, FarPath>,
    /// How many [`output_folder`]s the task writes to.
    pub outputs: usize,
    /// The key under which the far machine keeps what the plugin compiles, and the model's name.
    pub compile_cache: Option<(String, String)>,
}

pub fn output_folder(index: usize) -> PathBuf {
    index.to_string().into()
}

#[derive(Serialize, Deserialize)]
pub enum News {
    /// The files of this output folder follow.
    Files(usize),
    /// Any tensors that it names lie in the folder that came last.
    Update(Box<Update>),
    End(Result<()>, Ending),
}
