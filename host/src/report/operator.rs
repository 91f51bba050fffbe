//! Operators, and rows that group them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::{Class, DeviceKind, MatMul, Origin, Role, Shape, TimeBasis, Timebase};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A kernel, layer, copy or collective.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Operator {
    /// Names it within the profile, whatever the ranking.
    pub id: u32,
    /// The vendor's name without its decoration.
    pub name: String,
    /// Empty where the capture doesn't say.
    pub op_type: String,
    pub class: Class,
    pub device: Option<DeviceKind>,
    /// Over measured runs.
    pub calls: u64,
    /// From 0 to 1, among the operators with the same `measure`, or of the metric that ranks them.
    pub share: f64,
    /// The cost that ranks it, unless a metric does. Null if it has none.
    pub measure: Option<Measure>,
    pub time_ns: Option<Cost>,
    pub cycles: Option<Cost>,
    /// Null without a time.
    pub time_basis: Option<TimeBasis>,
    /// The ONNX nodes that it stands for. The main one is first. Empty without the model, or where none is certain.
    pub source_nodes: Vec<String>,
    /// How each of `source_nodes` was matched.
    #[serde(skip_serializing_if = "is_default")]
    pub matched_by: Vec<Match>,
    /// The convolutions and matrix products among `source_nodes` whose work it does. No other operator owns them.
    #[serde(skip_serializing_if = "is_default")]
    pub owned_products: Vec<String>,
    /// Multiply-accumulates of its convolutions and matrix products in one run.
    pub macs: Option<u64>,
    /// Its place in the order of first execution.
    pub order: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub role: Option<Role>,
    /// The runtime added it, so it stands for no node.
    #[serde(skip_serializing_if = "is_default")]
    pub inserted: bool,
    /// It is a whole graph or partition, not a layer.
    #[serde(skip_serializing_if = "is_default")]
    pub graph_level: bool,
    /// The kernel or engine that the vendor chose.
    #[serde(skip_serializing_if = "is_default")]
    pub implementation: Option<String>,
    /// Its place in the model's hierarchy, such as `encoder/layer.3/attention`.
    #[serde(skip_serializing_if = "is_default")]
    pub module: Option<String>,
    /// Of its costliest calls, where they differ.
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: Vec<Shape>,
    #[serde(skip_serializing_if = "is_default")]
    pub outputs: Vec<Shape>,
    /// The vendor's metrics, each the mean of a call.
    #[serde(skip_serializing_if = "is_default")]
    pub metrics: BTreeMap<String, f64>,
    /// The plugin's clues to its source nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub origin: Origin,
    #[serde(skip_serializing_if = "is_default")]
    pub efficiency: Option<Efficiency>,
}

impl Operator {
    pub fn has_cost(&self) -> bool {
        self.time_ns.is_some() || self.cycles.is_some()
    }

    pub fn cost_in(&self, measure: Measure) -> Option<&Cost> {
        match measure {
            Measure::TimeNs => self.time_ns.as_ref(),
            Measure::Cycles => self.cycles.as_ref(),
        }
    }
}

/// How an operator was matched to a node, from the surest way to the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Match {
    /// The vendor's own map lists the node.
    VendorMap,
    /// It is named after the node.
    Name,
    /// It is named after the node's output.
    Tensor,
    /// No other node of its type could have run when it did.
    Order,
    /// No operator named the node, and the graph shows that it was fused into this one.
    #[serde(other)]
    Structure,
}

/// How well a profile's operators and the model's nodes account for each other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SourceCoverage {
    /// The share of cost, inserted operators apart, that has source nodes. Null if only whole graphs were timed.
    pub placed_share: Option<f64>,
    pub unplaced_operators: u64,
    /// Convolutions and matrix products folded away at compile time: constant, repeated or unused.
    pub folded_products: Vec<String>,
    /// Those that must have run, in an operator that could not be told.
    pub unowned_products: Vec<String>,
    /// With `unowned_macs` and the operators' `macs`, it adds up to the model's.
    pub folded_macs: Option<u64>,
    pub unowned_macs: Option<u64>,
}

/// A unit of cost. The two are never added or subtracted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    #[default]
    TimeNs,
    Cycles,
}

impl Measure {
    /// The unit of a track's durations.
    pub fn of(timebase: Timebase) -> Self {
        if timebase == Timebase::Cycles { Self::Cycles } else { Self::TimeNs }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::TimeNs => "time_ns",
            Self::Cycles => "cycles",
        }
    }
}

/// A self cost. The spread is given only where there are true samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cost {
    /// Over measured runs.
    pub total: u64,
    /// Of a call.
    pub mean: f64,
    /// Of a run; the total where runs aren't marked.
    pub per_run: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p50: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p90: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p99: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub std: Option<f64>,
}

/// An operator's work, from the source model at the shapes that ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Efficiency {
    /// The inputs, weights and outputs of its nodes in one run, less what passes between them.
    pub bytes: Option<u64>,
    /// Floating-point operations a byte, at two for a multiply-accumulate.
    pub intensity: Option<f64>,
    /// The rate achieved, in GFLOP/s. Null on the emulator.
    pub gflops: Option<f64>,
    /// That rate over the best that the same device reached in this run.
    pub share_of_best: Option<f64>,
}

/// Operators of one type, module or shape.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Group {
    /// The type, the module's path, or the type and its input shapes.
    pub name: String,
    /// Empty for a module.
    pub op_type: String,
    /// That of its costliest operator.
    pub class: Class,
    /// How many it holds.
    pub operators: u64,
    pub calls: u64,
    /// As an operator's.
    pub share: f64,
    /// As an operator's. A group never mixes the two.
    pub measure: Option<Measure>,
    pub time_ns: Option<Cost>,
    pub cycles: Option<Cost>,
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: Vec<Shape>,
    /// The vendor's metrics, each the mean of a call.
    #[serde(skip_serializing_if = "is_default")]
    pub metrics: BTreeMap<String, f64>,
    /// The name of the metric with the highest pipe ratio.
    #[serde(skip_serializing_if = "is_default")]
    pub busiest_pipe: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub matmul: Option<MatMul>,
    /// The rate achieved, in GFLOP/s.
    #[serde(skip_serializing_if = "is_default")]
    pub gflops: Option<f64>,
}

/// The first N operators that pass the filter, and all the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Top {
    pub names: Vec<String>,
    pub remainder: Remainder,
}

/// What a top N leaves out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Remainder {
    pub count: u64,
    /// 1 less the top's shares. Where time and cycles are ranked apart, both are those of `ranked_by`.
    pub share: f64,
}
