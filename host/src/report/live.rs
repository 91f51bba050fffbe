//! What only a live run, or the model itself, can tell.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::ElementType;

/// The model that was run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Model {
    /// As the user gave it.
    pub name: String,
    /// Of the ONNX file.
    pub sha256: String,
    pub nodes: u64,
    /// At the shapes that ran.
    pub inputs: Vec<Input>,
    /// The value given to each dynamic dimension.
    pub dims: BTreeMap<String, u64>,
    /// Multiply-accumulates of its convolutions and matrix products in one run.
    pub macs: Option<u64>,
}

/// One input of the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Input {
    pub name: String,
    pub element_type: ElementType,
    pub shape: Vec<u64>,
}

/// The machine of a live run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Machine {
    pub os: String,
    pub os_version: Option<String>,
    pub arch: String,
    pub cpu: Option<String>,
    pub logical_cores: Option<u64>,
    /// `mains` or `battery`.
    pub power_source: Option<String>,
    /// The system's power plan or frequency governor.
    pub power_profile: Option<String>,
}

/// How a provider was set up, and what running on it cost. All but the profiled figures are from the unprofiled session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Live {
    /// As `--ep` names it.
    pub provider: String,
    pub load_ns: Option<u64>,
    pub compile_ns: Option<u64>,
    pub first_run_ns: u64,
    /// Runs before those in `latency_ns`.
    pub warmup: u32,
    /// Inferences a second, one after another.
    pub throughput_per_s: Option<f64>,
    /// The median latency with profiling on.
    pub profiled_p50_ns: Option<f64>,
    /// That median over the unprofiled one, less 1.
    pub profiling_overhead: Option<f64>,
    /// The worker's peak resident memory.
    pub peak_memory_bytes: Option<u64>,
    pub precision: Option<String>,
    /// The options in effect.
    pub options: BTreeMap<String, String>,
    /// The options that the profiled session added or changed.
    pub profiling_options: BTreeMap<String, String>,
    /// The vendor's own files. A leading `~` is the home folder.
    pub raw_dir: Option<PathBuf>,
}
