//! Operators: the rows that `wmk` ranks.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DeviceKind, Subject, Totals};

/// A kernel, layer, copy or collective. Host API calls are [`Scope`](crate::Scope)s instead.
///
/// Operators with the same name, type, class and device are one row of the report. Add one for each set of shapes
/// or each parent, and the views by shape and by scope keep them apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Operator {
    /// The vendor's name without its decoration, and never shortened.
    pub name: String,
    /// The vendor's type; empty where the capture doesn't say.
    pub op_type: String,
    /// What kind of work it is.
    pub class: Class,
    /// Set for operators that only move or convert data.
    #[serde(skip_serializing_if = "is_default")]
    pub role: Option<Role>,
    /// Where it ran, as the capture shows.
    pub device: Option<DeviceKind>,
    /// What its times are worth, if it has any.
    pub time_basis: TimeBasis,
    /// The kernel or engine that the vendor chose.
    #[serde(skip_serializing_if = "is_default")]
    pub implementation: Option<String>,
    /// What it computed in, where the runtime says: `fp64`, `fp32`, `fp16`, `bf16`, `int4`, `int8`, `int16`, `int32`,
    /// `int64` or `bool`. Signed and unsigned integers are not told apart.
    #[serde(skip_serializing_if = "is_default")]
    pub precision: Option<String>,
    /// Its place in the source framework's hierarchy, outermost first with `/` between levels, where the capture says.
    /// Otherwise the host works it out from its name or its source nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub module: Option<String>,
    /// Self cost that no event carries. With no totals and no events, it is listed as untimed.
    #[serde(skip_serializing_if = "is_default")]
    pub totals: Option<Totals>,
    /// How many runs its cost covers, where that is not the profile's count.
    #[serde(skip_serializing_if = "is_default")]
    pub runs: Option<f64>,
    /// The scope that holds its samples and totals. A span names its own parent.
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<Subject>,
    /// Its cost is the self time of scopes, so the scope tree doesn't list it again.
    #[serde(skip_serializing_if = "is_default")]
    pub restates_scopes: bool,
    /// It is a whole graph or fused partition, not a layer. The host reports `graph_level_only`.
    #[serde(skip_serializing_if = "is_default")]
    pub graph_level: bool,
    /// Its inputs, as far as the capture shows them.
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: Vec<Shape>,
    /// Its outputs, as far as the capture shows them.
    #[serde(skip_serializing_if = "is_default")]
    pub outputs: Vec<Shape>,
    /// Its dimensions, if it is a matrix product and they are certain.
    #[serde(skip_serializing_if = "is_default")]
    pub matmul: Option<MatMul>,
    /// Values of the profile's [`Metric`](crate::Metric)s, each the mean of a call.
    #[serde(skip_serializing_if = "is_default")]
    pub metrics: BTreeMap<String, f64>,
    /// The most memory that the runtime had in use on its device during one of its calls, where the runtime says.
    #[serde(skip_serializing_if = "is_default")]
    pub memory_bytes: Option<u64>,
    /// The most that one of its calls added to the memory in use.
    #[serde(skip_serializing_if = "is_default")]
    pub allocated_bytes: Option<u64>,
    /// Clues to the ONNX nodes that it stands for.
    #[serde(skip_serializing_if = "is_default")]
    pub origin: Origin,
}

/// A profile may have thousands of operators, and most leave most fields unset.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Operator {
    /// A compute operator with measured times.
    pub fn new(name: impl Into<String>, op_type: impl Into<String>) -> Self {
        Self { name: name.into(), op_type: op_type.into(), ..Self::default() }
    }
}

/// What kind of work an operator is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Class {
    /// The model's own arithmetic, and layout changes within it.
    #[default]
    Compute,
    /// Copies, uploads, and quantising at the model's boundary.
    Transfer,
    /// Collectives and point-to-point traffic between ranks.
    Communication,
    /// Anything else.
    #[serde(other)]
    Other,
}

/// How an operator moves or converts data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// A transpose or reorder.
    Layout,
    /// From floating point to integers.
    Quantize,
    /// From integers to floating point.
    Dequantize,
    /// Any other change of element type.
    Cast,
    /// Brings inputs to the device.
    Input,
    /// Takes outputs from the device.
    Output,
    /// Any other copy or fill.
    #[default]
    #[serde(other)]
    Copy,
}

/// What a time is worth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TimeBasis {
    /// Timed where it ran.
    #[default]
    Measured,
    /// The vendor's mean over several runs.
    Averaged,
    /// Timed by the host around work on another device, so it may be the launch alone.
    Host,
    /// Derived from cycles, or from a vendor's cost model.
    #[serde(other)]
    Estimated,
}

/// The shape of a tensor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Shape {
    /// Empty for a scalar or an absent input. A negative one is unknown.
    pub dims: Vec<i64>,
    /// As the vendor spells it.
    pub element_type: Option<String>,
}

impl Shape {
    /// A shape with these dimensions.
    pub fn new(dims: Vec<i64>, element_type: Option<String>) -> Self {
        Self { dims, element_type }
    }
}

/// A call multiplies `batch` pairs of an `m` x `k` and a `k` x `n` matrix, after any transposing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct MatMul {
    pub batch: u64,
    pub m: u64,
    pub n: u64,
    pub k: u64,
}

impl MatMul {
    /// The product with these dimensions.
    pub fn new(batch: u64, m: u64, n: u64, k: u64) -> Self {
        Self { batch, m, n, k }
    }
}

/// What a vendor's naming says about an operator's ONNX nodes. The host checks each clue against the graph.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Origin {
    /// Node names from the vendor's own map. Each may be in several spellings; all that exist count.
    pub nodes: Vec<String>,
    /// Spellings of the one node that it may be named after, the most literal first.
    pub names: Vec<String>,
    /// Spellings of the tensor that it may be named after, the most literal first.
    pub tensors: Vec<String>,
    /// ONNX types of which its main work is one, such as `MatMul` and `Gemm` for a dense layer.
    pub onnx_types: Vec<String>,
    /// The runtime added it, so it stands for no node.
    pub inserted: bool,
}
