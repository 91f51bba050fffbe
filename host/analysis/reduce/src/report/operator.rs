//! Operators, and rows that group them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::{Class, DeviceKind, MatMul, Origin, Role, Shape, TimeBasis, Timebase};

use super::{Precision, is_default};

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
    /// What people are shown in place of `name`, where that is a tensor's name or a generated one: its source node.
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// The element type that it computed in, such as `fp16` or `int8`, where the runtime says.
    pub precision: Option<Precision>,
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
    /// The convolutions and matrix products among `source_nodes` whose work it does. No other operator lists them here.
    #[serde(skip_serializing_if = "is_default")]
    pub owned_products: Vec<String>,
    /// Multiply-accumulates of its convolutions and matrix products in one run.
    pub macs: Option<u64>,
    /// The most memory that the runtime had in use on its device during one of its calls, where the runtime says.
    pub memory_bytes: Option<u64>,
    /// The most that one of its calls added to the memory in use.
    #[serde(skip_serializing_if = "is_default")]
    pub allocated_bytes: Option<u64>,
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
    /// The row of `--by module` that holds it, at the default depth.
    #[serde(skip_serializing_if = "is_default")]
    pub module_group: Option<String>,
    /// Its cost in each module, where it runs in several. `module` is then the part that those share.
    #[serde(skip_serializing_if = "is_default")]
    pub module_costs: Vec<ModuleCost>,
    /// For each of `source_nodes`, a name made of its module and type, which an export doesn't renumber. Empty unless
    /// the exporter recorded modules.
    #[serde(skip_serializing_if = "is_default")]
    pub node_paths: Vec<String>,
    /// Where the exporter says that its main node came from.
    #[serde(skip_serializing_if = "is_default")]
    pub code: Option<SourceCode>,
    /// The share of its weights that are denormal numbers, from 0 to 1. Only the weights of slow layers are read.
    #[serde(skip_serializing_if = "is_default")]
    pub denormal_share: Option<f64>,
    /// The shapes of its inputs. Where calls differ, they are those of the costliest.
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
    /// Equal for layers that do the same work in the same way. None where shapes are unknown.
    pub fn signature(&self) -> Option<impl Ord + use<'_>> {
        fn dims(shapes: &[Shape]) -> Vec<&[i64]> {
            shapes.iter().map(|shape| &shape.dims[..]).collect()
        }
        // A runtime lists only the weights that it didn't pack in advance, and the MACs stand for them all.
        let inputs = if self.macs.is_some_and(|macs| macs > 0) { self.inputs.get(..1)? } else { &self.inputs };
        let shapes = [dims(inputs), dims(&self.outputs)];
        let is_known = !self.inputs.is_empty() && !self.lacks_kernel_size();
        is_known.then_some((&self.op_type, self.device, self.macs, &self.precision, shapes))
    }

    /// A convolution's input and output don't tell a 1x1 from a 3x3. Only its weights do, or its MACs.
    fn lacks_kernel_size(&self) -> bool {
        use crate::onnx_ops::{Product, product};
        let mut types = [&self.op_type].into_iter().chain(&self.origin.onnx_types);
        let convolves =
            types.any(|op_type| matches!(product(op_type), Some(Product::Conv(_) | Product::ConvTranspose)));
        let Some((data, others)) = self.inputs.split_first() else { return convolves };
        // A fused sum has the output's shape.
        let is_weight =
            |it: &Shape| it.dims.len() == data.dims.len() && self.outputs.iter().all(|out| out.dims != it.dims);
        convolves && self.macs.is_none() && !others.iter().any(is_weight)
    }

    /// What tables and advice call it.
    pub fn shown_name(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.name)
    }

    /// Whether it convolves or multiplies matrices, by its nodes or else by its type.
    pub fn is_product(&self) -> bool {
        let mut types = [&self.op_type].into_iter().chain(&self.origin.onnx_types);
        let by_type = self.role.is_none() && types.any(|op_type| crate::onnx_ops::product(op_type).is_some());
        !self.owned_products.is_empty() || self.source_nodes.is_empty() && by_type
    }

    pub fn has_cost(&self) -> bool {
        self.time_ns.is_some() || self.cycles.is_some()
    }

    pub fn cost_in(&self, measure: Measure) -> Option<&Cost> {
        match measure {
            Measure::TimeNs => self.time_ns.as_ref(),
            Measure::Cycles => self.cycles.as_ref(),
            Measure::Other => None,
        }
    }
}

/// The calls of an operator within one module.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ModuleCost {
    pub module: String,
    /// The row of `--by module` that holds them, at the default depth.
    pub module_group: String,
    pub calls: u64,
    pub time_ns: Option<Cost>,
    pub cycles: Option<Cost>,
}

/// A place in the source framework's code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SourceCode {
    /// The class of the innermost module, such as `torch.nn.modules.linear.Linear`.
    pub class: Option<String>,
    /// The file's name, without its folders.
    pub file: Option<String>,
    pub line: Option<u32>,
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
    /// Nanoseconds.
    TimeNs,
    /// The device's clock cycles.
    Cycles,
    /// A unit of a later version.
    #[serde(other)]
    Other,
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
            Self::Other => "other",
        }
    }
}

/// An operator's own cost, without that of operators nested in it. Percentiles are of single calls, and are given only
/// where the capture has each call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cost {
    /// The sum over all measured runs.
    pub total: u64,
    /// The mean of one call.
    pub mean: f64,
    /// The mean of one run. Where runs aren't marked, it is the total.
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
    /// The input and output channels of its convolution, or the K and N of its matrix product.
    #[serde(skip_serializing_if = "is_default")]
    pub channels: Option<[u64; 2]>,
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
    /// The `id`s of its operators. One that is called with several shapes, or in several modules, is in several groups.
    #[serde(skip_serializing_if = "is_default")]
    pub members: Vec<u32>,
    pub calls: u64,
    /// Its part of all operators' cost in the same `measure`, or of the metric that ranks them, from 0 to 1.
    pub share: f64,
    /// The unit of the cost that ranks it. Operators counted in time and in cycles make separate groups.
    pub measure: Option<Measure>,
    pub time_ns: Option<Cost>,
    pub cycles: Option<Cost>,
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: Vec<Shape>,
    /// The vendor's metrics, each the mean of a call.
    #[serde(skip_serializing_if = "is_default")]
    pub metrics: BTreeMap<String, f64>,
    /// The highest of its operators'.
    #[serde(skip_serializing_if = "is_default")]
    pub memory_bytes: Option<u64>,
    /// The highest of its operators'.
    #[serde(skip_serializing_if = "is_default")]
    pub allocated_bytes: Option<u64>,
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
