//! Finds the tensors that a chip's number formats can't hold, from one run on the CPU that gives each one's extremes.

use serde::{Deserialize, Serialize};
use wmk_onnx::{ElementType as Onnx, Node};
use wmk_plugin_api::ElementType;

use super::{number, patterns};
use crate::graph::{Topology, ValueId};
use crate::report::Culprit;

pub(super) const FLOAT16_MAX: f64 = 65504.0;
/// Half of float16's least number above 0, so anything smaller rounds to 0.
const FLOAT16_ZERO: f64 = 3e-8;
/// No computed value is this low without being as high too. A mask is.
const MASKED_BELOW: f64 = -1e8;

/// Beside products, the operators whose result can be far larger than their inputs.
const GROWING: [&str; 20] = [
    "Add",
    "BatchNormalization",
    "Cosh",
    "CumSum",
    "Div",
    "Exp",
    "InstanceNormalization",
    "LayerNormalization",
    "Mul",
    "Pow",
    "Reciprocal",
    "ReduceL1",
    "ReduceMean",
    "ReduceProd",
    "ReduceSum",
    "ReduceSumSquare",
    "SimplifiedLayerNormalization",
    "Sinh",
    "Sub",
    "Sum",
];
const EXTREMES: [&str; 2] = ["ReduceMin", "ReduceMax"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hazard {
    Fp16Overflow,
    Fp16Underflow,
    IntegerOverflow,
}

/// A tensor that a narrower format can't hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Escape {
    pub hazard: Hazard,
    pub tensor: String,
    pub node: String,
    pub op_type: String,
    /// The value that lies furthest outside. None where the tensor is fp16 already, and so shows only an infinity.
    pub value: Option<f64>,
    /// The model itself declares the tensor as fp16.
    pub is_stored_narrow: bool,
}

/// Watches the extremes of a model's tensors, over any number of runs.
pub struct Watch<'a> {
    topology: &'a Topology<'a>,
    watched: Vec<Watched>,
}

struct Watched {
    value: ValueId,
    element: ElementType,
    /// The least, then the greatest.
    extremes: [f64; 2],
}

impl<'a> Watch<'a> {
    pub fn new(topology: &'a Topology<'a>) -> Self {
        let is_wanted = |&id: &ValueId| {
            let value = &topology.values[id];
            let Some(node) = value.producer.map(|node| &topology.nodes[node]) else {
                let is_main_input = value.consumers.iter().any(|&reader| !topology.nodes[reader].is_nested);
                return is_main_input && value.declared.is_some_and(|it| [Onnx::F32, Onnx::I64].contains(&it.element));
            };
            let to_float = node.onnx.int("to").is_some_and(|to| [Onnx::F16.0, Onnx::F32.0].contains(&(to as i32)));
            let may_grow = node.is_product || GROWING.contains(&node.op_type()) || to_float;
            let is_result = !node.is_nested && node.outputs.first() == Some(&id);
            is_result && (may_grow || patterns::must_not_be_zero(topology, id))
        };
        let changing = (0..topology.values.len()).filter(|&value| !topology.values[value].is_constant);
        let unseen = |value| Watched { value, element: ElementType::Unknown, extremes: [f64::MAX, f64::MIN] };
        Self { topology, watched: changing.filter(is_wanted).map(unseen).collect() }
    }

    /// The nodes that give the extremes. Their outputs go to [`add`](Self::add), by position.
    pub fn probes(&self) -> Vec<Node> {
        let probe = |index: usize| {
            let mut node = Node::default();
            node.op_type = EXTREMES[index % 2].to_owned();
            node.name = format!("wmk-extreme-{index}");
            node.inputs = vec![self.topology.values[self.watched[index / 2].value].name.to_owned()];
            node.outputs = vec![node.name.clone()];
            node
        };
        (0..2 * self.watched.len()).map(probe).collect()
    }

    pub fn add(&mut self, probe: usize, element: ElementType, seen: f64) {
        let watched = &mut self.watched[probe / 2];
        watched.element = element;
        let extreme = &mut watched.extremes[probe % 2];
        *extreme = if probe.is_multiple_of(2) { extreme.min(seen) } else { extreme.max(seen) };
    }

    /// The first of each hazard, in graph order. Later ones may only follow from it.
    pub fn escapes(&self) -> Vec<Escape> {
        let may_be_masked = patterns::leads_to_softmax(self.topology);
        let fused: Vec<ValueId> = patterns::layer_norms(self.topology).map(|norm| norm.squares).collect();
        let mut escapes = Vec::<Escape>::new();
        for watched in self.watched.iter().filter(|it| it.element != ElementType::F32 || !fused.contains(&it.value)) {
            if let Some((hazard, value)) = self.hazard(watched, may_be_masked[watched.value])
                && !escapes
                    .iter()
                    .any(|it| it.hazard == hazard && it.is_stored_narrow == (watched.element == ElementType::F16))
            {
                escapes.push(self.escape(watched, hazard, value));
            }
        }
        escapes
    }

    fn hazard(&self, watched: &Watched, may_be_masked: bool) -> Option<(Hazard, f64)> {
        let [least, greatest] = Some(watched.extremes).filter(|[least, greatest]| least <= greatest)?;
        let is_mask = may_be_masked || least <= MASKED_BELOW;
        let furthest = if -least > greatest { least } else { greatest };
        let unmasked = if is_mask { greatest.max(0.0) } else { furthest };
        match watched.element {
            ElementType::I64 => (furthest.abs() > i32::MAX.into()).then_some((Hazard::IntegerOverflow, furthest)),
            ElementType::F16 => (unmasked == f64::INFINITY).then_some((Hazard::Fp16Overflow, unmasked)),
            ElementType::F32 if unmasked.is_finite() && unmasked.abs() > FLOAT16_MAX => {
                Some((Hazard::Fp16Overflow, unmasked))
            }
            ElementType::F32 if least > 0.0 && least < FLOAT16_ZERO => {
                patterns::must_not_be_zero(self.topology, watched.value).then_some((Hazard::Fp16Underflow, least))
            }
            _ => None,
        }
    }

    fn escape(&self, watched: &Watched, hazard: Hazard, seen: f64) -> Escape {
        let value = &self.topology.values[watched.value];
        let node = value.producer.map(|node| &self.topology.nodes[node]);
        Escape {
            hazard,
            tensor: value.name.to_owned(),
            node: node.map_or(value.name, |node| &node.label).to_owned(),
            op_type: node.map_or("input", |node| node.op_type()).to_owned(),
            value: Some(seen).filter(|seen| seen.is_finite()),
            is_stored_narrow: watched.element == ElementType::F16,
        }
    }
}

impl Hazard {
    /// For a headline.
    pub fn summary(self) -> &'static str {
        match self {
            Self::Fp16Overflow => "fp16 overflows",
            Self::Fp16Underflow => "fp16 underflows",
            Self::IntegerOverflow => "32-bit integers overflow",
        }
    }

    /// What is wrong with a tensor whose furthest value is this, and the step to take.
    pub(super) fn explain(self, value: Option<f64>) -> Culprit {
        let value = value.map(number);
        let (message, advice) = match (self, value) {
            (Self::Fp16Overflow, value) => (
                value.map_or("Its values pass 65504, where float16 ends.".to_owned(), |value| {
                    format!("Its values reach {value}, and float16 ends at 65504.")
                }),
                "Scale its values down in the model, or keep this node and those that read it in float32. In a \
                 normalisation, divide the input by a power of two and epsilon by its square, which changes no result.",
            ),
            (Self::Fp16Underflow, value) => (
                format!(
                    "Its floor, {}, is 0 in float16, and a later node divides by it or takes its logarithm.",
                    value.unwrap_or_default()
                ),
                "Raise the floor or the epsilon to 1e-4, which float16 holds in full, or scale the values up.",
            ),
            (Self::IntegerOverflow, value) => (
                format!(
                    "Its values reach {}, past 2^31, and the NPU's integers have 32 bits.",
                    value.unwrap_or_default()
                ),
                "Keep the values under 2^31, as by dividing before multiplying, or compute this before the model.",
            ),
        };
        Culprit { cause: Some(crate::prose::word(&self)), message, advice: advice.to_owned(), ..Culprit::default() }
    }
}

impl Escape {
    pub fn to_culprit(&self) -> Culprit {
        let Self { tensor, node, op_type, .. } = self.clone();
        Culprit { tensor, node, op_type, added_noise: 1.0, ..self.hazard.explain(self.value) }
    }
}
