//! The messages of `wmk check`: compiling a model for a chip that need not be in the machine.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Device, FallbackCause, Finding, Placement, Runtimes, Tensor};

/// Asks which of the manifest's [`Target`](crate::Target)s the runtimes have a compiler for. It compiles nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Targets {
    /// Every runtime of the manifest.
    pub runtimes: Runtimes,
}

/// The answer to [`Targets`]. Each target of the manifest is in exactly one of its fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct TargetsFound {
    /// The names of the targets that can be compiled for now.
    pub available: Vec<String>,
    /// For each other target: why not, and how to get its compiler.
    pub missing: BTreeMap<String, String>,
}

/// Asks the plugin to compile a model for a target, and to run nothing. The host sends one such request to a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Compile {
    /// An ONNX file with any external data beside it, or a file in one of the manifest's `model_formats`.
    pub model: PathBuf,
    /// A [`Target::name`](crate::Target::name) of the manifest, never an alias.
    pub target: String,
    /// Every runtime of the manifest.
    pub runtimes: Runtimes,
    /// The type and fixed shape of every input. Their files need not exist, since nothing runs.
    pub inputs: Vec<Tensor>,
    /// The value of each named dynamic dimension.
    pub dims: BTreeMap<String, u64>,
    /// The user's `--ep-options`, which override the plugin's defaults.
    pub options: BTreeMap<String, String>,
    /// An empty folder for the vendor's files that are worth keeping, such as a simulated schedule or an op trace.
    pub raw_dir: PathBuf,
    /// Keep the compiled model in `raw_dir`, in files whose names begin with this.
    pub keep_as: Option<String>,
    /// The process's working directory, for anything else. It is deleted afterwards.
    pub work_dir: PathBuf,
    /// The file that receives the process's standard output and error, for a compiler that explains itself only there.
    pub output_log: Option<PathBuf>,
}

impl Compile {
    /// The request to compile `model` for `target`.
    pub fn new(model: PathBuf, target: impl Into<String>, runtimes: Runtimes, work_dir: PathBuf) -> Self {
        Self { model, target: target.into(), runtimes, work_dir, ..Self::default() }
    }
}

/// The answer to [`Compile`]. A model that doesn't fit is an answer too, and not an error.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Compiled {
    /// The chip compiled for.
    pub device: Device,
    /// Set if the compiler gave up on the model as a whole.
    pub refusal: Option<Refusal>,
    /// What the chip took and what it left to the CPU. With a refusal, only its `limits` are read, and the `fallbacks`
    /// that say more about the nodes at fault.
    pub placement: Option<Placement>,
    /// Whether `raw_dir` holds a simulated schedule, which the host then imports like any other capture.
    pub has_schedule: bool,
    /// Time to compile the model.
    pub compile_ns: Option<u64>,
    /// The size of the compiled model, over all its partitions.
    pub binary_bytes: Option<u64>,
    /// With `keep_as`, the names of its files in `raw_dir`. The one that an application opens is first.
    pub kept_files: Vec<String>,
    /// The main memory that the compiled model sets aside for tensors that don't fit in the chip's own.
    pub spill_bytes: Option<u64>,
    /// As the loaded libraries report them.
    pub versions: BTreeMap<String, String>,
    /// The options in effect. No local paths.
    pub options: BTreeMap<String, String>,
    /// The precision that floating-point operators would run at, such as `fp16`.
    pub precision: Option<String>,
    /// Anything else that the user should know.
    pub findings: Vec<Finding>,
}

/// Why a compiler gave up on a whole model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Refusal {
    /// The cause in the compiler's words, taken from its log where its error says nothing. No local paths.
    pub reason: String,
    /// The cause, in terms that advice can use.
    pub cause: FallbackCause,
    /// The nodes at fault, if the compiler names them. If it doesn't, the host searches by compiling parts of the graph.
    pub nodes: Vec<String>,
    /// The compiler accepted every node, and then failed on the graph that they form, as for want of memory. The host
    /// then blames no node, and doesn't search for one.
    pub is_of_whole_graph: bool,
}

impl Refusal {
    /// A refusal that names no node.
    pub fn new(reason: impl Into<String>, cause: FallbackCause) -> Self {
        Self { reason: reason.into(), cause, nodes: Vec::new(), is_of_whole_graph: false }
    }
}
