//! The messages of a live run: `devices`, then `open`, any number of `run`s and `finish`, all in one process.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Device, DeviceKind, Finding, Placement};

/// The folder of each [`Runtime`](crate::Runtime), by name: an unpacked wheel, or whatever the user's variable names.
pub type Runtimes = BTreeMap<String, PathBuf>;

/// Asks which devices the runtime really finds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Devices {
    /// Every runtime of the manifest.
    pub runtimes: Runtimes,
    /// This machine's ids, in the form of [`Hardware::ids`](crate::Hardware::ids).
    pub hardware: Vec<String>,
    /// The provider to answer for, in place of the plugin's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_provider: Option<OtherProvider>,
}

/// A provider of the plugin's runtime that has no plugin of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OtherProvider {
    /// It is built into the runtime. This is its name as the user typed it.
    BuiltIn(String),
    /// Its library, or a folder that holds it, such as an unpacked wheel.
    Library(PathBuf),
}

/// The answer to [`Devices`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct DevicesFound {
    /// The devices that can run a model now.
    pub devices: Vec<Device>,
    /// For each other kind that the provider declares: why not, and what gets it.
    pub missing: BTreeMap<DeviceKind, String>,
    /// For [`Devices::other_provider`]: its short name for `--ep`, and then its other spellings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub provider_names: Vec<String>,
}

/// Asks the plugin to load and compile a model. It uses the device asked for, or fails: never another one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Open {
    /// An ONNX file with any external data beside it, or a file in one of the manifest's `model_formats`.
    pub model: PathBuf,
    /// Where to run.
    pub device: DeviceKind,
    /// Every runtime of the manifest.
    pub runtimes: Runtimes,
    /// As in [`Devices::hardware`].
    pub hardware: Vec<String>,
    /// Fed to every run. Their shapes are fixed before compiling.
    pub inputs: Vec<Tensor>,
    /// The value of each named dynamic dimension.
    pub dims: BTreeMap<String, u64>,
    /// The user's `--ep-options`, which override the plugin's defaults.
    pub options: BTreeMap<String, String>,
    /// Whether to profile operators. If not, the session carries no profiling cost at all.
    pub profile: bool,
    /// Run the graph node for node as written, so that the profile shows every tensor's shape.
    pub unoptimized: bool,
    /// Leave the model's dynamic dimensions open, since later runs give inputs of other shapes. No such run is timed.
    pub varying_shapes: bool,
    /// An empty folder for the vendor's files. The host probes and imports it after the process ends.
    pub raw_dir: PathBuf,
    /// The process's working directory, for anything else. It is deleted afterwards.
    pub work_dir: PathBuf,
    /// A folder that outlives the session, for whatever saves a compile. The host keeps one for each model, shapes,
    /// device, options and runtime, with and without `profile` alike. It holds only what earlier `open` calls that
    /// succeeded left there, and no other process uses it during this call.
    pub cache_dir: Option<PathBuf>,
    /// Outputs to write in place, each with the input whose buffer it shares, as a KV cache's `present` and `past`
    /// do. Such an output has its input's shape.
    pub shared_buffers: BTreeMap<String, String>,
    /// The provider to run on, in place of the plugin's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_provider: Option<OtherProvider>,
}

impl Open {
    /// The request to open `model` with the runtimes and hardware of `machine`.
    pub fn new(model: PathBuf, machine: Devices, work_dir: PathBuf) -> Self {
        Self { model, runtimes: machine.runtimes, hardware: machine.hardware, work_dir, ..Self::default() }
    }
}

/// The answer to [`Open`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Opened {
    /// The device in use.
    pub device: Device,
    /// Time to load the runtime and, where that is a step of its own, to read the model.
    pub load_ns: Option<u64>,
    /// Time to make the model ready to run.
    pub compile_ns: Option<u64>,
    /// Whether the compiled model came from [`Open::cache_dir`], so that `compile_ns` is the time to load it.
    pub compile_cached: bool,
    /// How many inferences the session keeps in flight, if more than one. Each `run` then waits for the oldest, starts
    /// another in its place, and answers with the time from that oldest one's start to its end.
    pub requests_in_flight: Option<u32>,
    /// As the loaded libraries report them.
    pub versions: BTreeMap<String, String>,
    /// The options in effect, the performance mode among them. No local paths.
    pub options: BTreeMap<String, String>,
    /// The precision that floating-point operators run at, such as `fp16`.
    pub precision: Option<String>,
    /// What the accelerator took, where that is known before running.
    pub placement: Option<Placement>,
    /// Anything else that the user should know.
    pub findings: Vec<Finding>,
}

/// Asks for one inference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Run {
    /// Whether the run is left out of the results. Warm-up runs come first.
    pub warmup: bool,
    /// New values for every input, from this run on. Their names and types are those given to `open`, and so are their
    /// shapes, unless it had `varying_shapes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Vec<Tensor>>,
    /// Where to write this run's outputs, if they are wanted. That is not part of its time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs_dir: Option<PathBuf>,
    /// Read the inputs from the device's memory, and leave the outputs there. The time lasts until the device is done.
    /// The outputs that the session writes stay those of the last run without this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub on_device: bool,
}

/// The answer to [`Run`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Ran {
    /// Wall time of the runtime's inference call alone.
    pub elapsed_ns: u64,
    /// The outputs written into [`Run::outputs_dir`], in the form of [`Finished::outputs`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<Tensor>,
}

/// Ends the session. Every raw file is complete when the plugin answers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Finish {
    /// Where to write the last run's outputs, if they are wanted.
    pub outputs_dir: Option<PathBuf>,
}

/// The answer to [`Finish`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Finished {
    /// The outputs written. A sequence `NAME` is its length, as an `i64` scalar `NAME`, and then `NAME[0]`, `NAME[1]`
    /// and so on. A map is `NAME.keys` and `NAME.values`. An optional output that is absent has the shape `[0]`.
    pub outputs: Vec<Tensor>,
}

/// A dense tensor in a file: row-major, little-endian, with no header.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Tensor {
    /// Its name in the model.
    pub name: String,
    /// The type of its elements.
    pub element_type: ElementType,
    /// Empty for a scalar.
    pub shape: Vec<u64>,
    /// The file.
    pub path: PathBuf,
}

impl Tensor {
    /// A tensor whose data is in the file at `path`.
    pub fn new(name: impl Into<String>, element_type: ElementType, shape: Vec<u64>, path: PathBuf) -> Self {
        Self { name: name.into(), element_type, shape, path }
    }
}

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ElementType {
    #[default]
    F32,
    F16,
    Bf16,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Bool,
    /// In a file, each element is its length in bytes, as a little-endian `u64`, and then those bytes.
    String,
    /// A type of a later protocol.
    #[serde(other)]
    Unknown,
}

impl ElementType {
    /// Bytes an element, where that is fixed.
    pub fn size(self) -> Option<usize> {
        match self {
            Self::I8 | Self::U8 | Self::Bool => Some(1),
            Self::F16 | Self::Bf16 | Self::I16 | Self::U16 => Some(2),
            Self::F32 | Self::I32 | Self::U32 => Some(4),
            Self::F64 | Self::I64 | Self::U64 => Some(8),
            Self::String | Self::Unknown => None,
        }
    }
}

/// Whether a plugin's [`Ran::elapsed_ns`], summed over `runs`, fits the time that the host saw those calls take.
///
/// It can't be much longer. It may be shorter by what a call does around the inference, for which 5 ms is ample.
pub fn is_plausible_elapsed(stated_ns: f64, wall_ns: f64, runs: usize) -> bool {
    stated_ns <= 2.0 * wall_ns && 20.0 * stated_ns + 5e6 * runs as f64 >= wall_ns
}
