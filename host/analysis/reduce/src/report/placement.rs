//! Which nodes an accelerator took, why it left the others, and what its compiler said.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::{DeviceKind, DeviceLimits, Fallback};

use super::{Nanos, Precision, Remedy};

/// What ran where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Placement {
    /// The separate pieces on the accelerator.
    pub partitions: Option<u32>,
    pub devices: Vec<DeviceUse>,
    /// The nodes on the CPU, with the provider's reasons.
    pub fallbacks: Vec<Fallback>,
    /// Why those nodes are on the CPU, by root cause, the largest first.
    pub causes: Vec<Cause>,
    /// A large part of a split model that the accelerator should take whole.
    pub cut: Option<Cut>,
    /// The tensors that the accelerator can't take, as its plugin states them.
    pub limits: Option<DeviceLimits>,
}

/// What ran on one kind of device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DeviceUse {
    pub device: DeviceKind,
    /// Graph nodes, as the provider counts them.
    pub nodes: Option<u64>,
    pub operators: u64,
    /// Over measured runs.
    pub time_ns: Option<Nanos>,
    /// Over measured runs.
    pub cycles: Option<u64>,
}

/// One reason why nodes are off the accelerator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cause {
    pub code: CauseCode,
    /// What was seen.
    pub message: String,
    /// The step to take.
    #[serde(rename = "advice")]
    pub remedy: Remedy,
    /// The nodes where the trouble starts.
    pub roots: Vec<String>,
    /// How many nodes it keeps off the accelerator.
    pub nodes: u64,
    /// Their part of the model's multiply-accumulates, from 0 to 1. Null where those are unknown.
    pub macs_share: Option<f64>,
    /// Their types, the commonest first.
    pub op_types: Vec<String>,
    /// The parts of the model that hold them, the commonest first.
    pub modules: Vec<String>,
    /// The `name` of each of `fallbacks` that it explains.
    pub members: Vec<String>,
}

/// A kind of root cause.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CauseCode {
    InvalidShapes,
    DynamicQuantization,
    ValueDependentShapes,
    DynamicInputs,
    UnresolvedShapes,
    ControlFlow,
    TensorRank,
    ElementType,
    NeedsQuantization,
    WeightsAsInputs,
    SignedActivations,
    CpuForm,
    NeedsOption,
    #[default]
    UnsupportedOperator,
    CompilerError,
    /// A cause of a later version.
    #[serde(untagged)]
    Other(String),
}

impl CauseCode {
    /// A cause of this kind, with no nodes yet.
    pub fn cause(self, message: impl Into<String>, remedy: Remedy) -> Cause {
        Cause { code: self, message: message.into(), remedy, ..Cause::default() }
    }
}

/// Where to cut a model in two.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cut {
    pub tensors: Vec<String>,
    /// Whether the part for the accelerator is the one after the cut. If not, it is the one before.
    pub is_after: bool,
    /// That part's first or last convolution or matrix product, at the cut.
    pub node: String,
    /// That part's share of the model's multiply-accumulates, from 0 to 1.
    pub macs_share: f64,
}

/// The result of compiling a model for a chip.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Compilation {
    pub fit: Fit,
    /// Why the compiler refused the model, in its own words.
    pub refusal: Option<String>,
    /// The time that the compiler took when it ran.
    pub compile_ns: Option<Nanos>,
    /// Whether the answer came from wmk's cache, so that no compiler ran this time.
    pub cached: bool,
    /// The size of the compiled model.
    pub binary_bytes: Option<u64>,
    /// The main memory set aside for tensors that don't fit in the chip's own.
    pub spill_bytes: Option<u64>,
    /// The precision that floating-point operators would run at.
    pub precision: Option<Precision>,
    /// The options in effect.
    pub options: BTreeMap<String, String>,
    /// The vendor's own files. A leading `~` is the home folder.
    pub raw_dir: Option<PathBuf>,
}

/// What must be said beside a fit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Caveat {
    /// That of its finding: `needs_fixed_shapes`, `growing_cache`, `out_of_range` or `range_risk`.
    pub code: String,
    /// A few words for a headline.
    pub summary: String,
}

/// How much of a model a chip takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fit {
    /// Every node runs on it.
    Whole,
    /// Some nodes stay on the CPU, or the cache of a decode step outgrows the shapes that were compiled.
    Split,
    /// It takes no node.
    #[default]
    #[serde(other)]
    Refused,
}
