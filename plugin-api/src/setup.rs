//! The messages that come before a run or a compile: the worker's environment, and the inputs of a vendor's own model.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Devices, ElementType, Runtimes};

/// Asks what a process needs in its environment to load the runtimes. The plugin loads none of them to answer.
///
/// The host asks in a process of its own, and applies the answer to each process that then gets `devices`, `open`,
/// `targets`, `compile` or `inspect`. Setting variables from inside is too late for the dynamic loader, and on Windows
/// it misses the C runtime's copy of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Environment {
    /// Every runtime of the manifest.
    pub runtimes: Runtimes,
    /// As in [`Devices::hardware`].
    pub hardware: Vec<String>,
}

impl From<Devices> for Environment {
    fn from(Devices { runtimes, hardware, .. }: Devices) -> Self {
        Self { runtimes, hardware }
    }
}

/// The answer to [`Environment`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct WorkerEnvironment {
    /// Variables to set, over any value that the user has. Null removes one.
    pub variables: BTreeMap<String, Option<String>>,
    /// Folders to search for libraries first. They go in front of `PATH` on Windows, and of `LD_LIBRARY_PATH` elsewhere.
    pub library_paths: Vec<PathBuf>,
}

/// Asks for the inputs of a model in one of the manifest's [`ModelFormat`](crate::ModelFormat)s.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Inspect {
    /// The model's main file.
    pub model: PathBuf,
    /// Every runtime of the manifest.
    pub runtimes: Runtimes,
}

impl Inspect {
    /// The request for the inputs of `model`.
    pub fn new(model: PathBuf, runtimes: Runtimes) -> Self {
        Self { model, runtimes }
    }
}

/// The answer to [`Inspect`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Inspected {
    /// What a run must be fed, in the model's order.
    pub inputs: Vec<ModelInput>,
}

/// One input of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelInput {
    /// The name that `open` and `compile` take for it.
    pub name: String,
    /// The type of its elements.
    pub element_type: ElementType,
    /// Its dimensions, with null for a dynamic one. Null as a whole if even the rank is dynamic.
    pub shape: Option<Vec<Option<u64>>>,
}
