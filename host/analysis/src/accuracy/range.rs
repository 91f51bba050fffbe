//! Finds the tensors that a chip's number formats can't hold, from one run on the CPU that gives each one's extremes.

use serde::{Deserialize, Serialize};
use wmk_onnx::{ElementType as Onnx, Node};
use wmk_plugin_api::ElementType;

use super::causes::explained;
use super::{number, patterns};
use crate::graph::{Topology, ValueId};
use crate::report::{Culprit, LossCause, Remedy};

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
/// A probe's name is this, its tensor's place among those watched, and what it gives.
const PROBE: &str = "wmk-extreme-";
const WIDENED: &str = "-widened";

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

    /// The nodes that give the extremes. Those for which [`is_probe`] holds have an output for [`add`](Self::add).
    pub fn nodes(&self) -> Vec<Node> {
        let may_be_integer = patterns::may_be_int64(self.topology);
        let mut nodes = Vec::new();
        for (index, watched) in self.watched.iter().enumerate() {
            let tensor = self.topology.values[watched.value].name;
            let probes = |source: &str, way: &str| {
                EXTREMES.map(|op_type| node(op_type, format!("{PROBE}{index}-{op_type}{way}"), source))
            };
            nodes.extend(probes(tensor, ""));
            // ONNX Runtime's ReduceMin and ReduceMax misorder int64 values past 2^31, which are the ones looked for.
            if may_be_integer[watched.value] {
                let mut cast = node("Cast", format!("wmk-widened-{index}"), tensor);
                cast.attributes.push(("to".to_owned(), Onnx::F64.0.into()));
                nodes.extend(probes(&cast.name, WIDENED));
                nodes.push(cast);
            }
        }
        nodes
    }

    /// Takes one value of an output. One that is no probe's is ignored.
    pub fn add(&mut self, output: &str, element: ElementType, seen: f64) {
        let index = output.strip_prefix(PROBE).and_then(|rest| rest.split('-').next()?.parse::<usize>().ok());
        let Some(watched) = index.and_then(|index| self.watched.get_mut(index)) else { return };
        if !output.ends_with(WIDENED) {
            watched.element = element;
        }
        // An empty tensor's least value is the greatest that its type holds, and the other way round.
        let [least, greatest] = &mut watched.extremes;
        match output.contains(EXTREMES[0]) {
            true => *least = least.min(seen),
            false => *greatest = greatest.max(seen),
        }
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

/// Whether a node of this name, and its output, give an extreme.
pub fn is_probe(name: &str) -> bool {
    name.starts_with(PROBE)
}

/// A node whose output has its name.
fn node(op_type: &str, name: String, input: &str) -> Node {
    let mut node = Node::default();
    node.op_type = op_type.to_owned();
    node.inputs = vec![input.to_owned()];
    node.outputs = vec![name.clone()];
    node.name = name;
    node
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
        let shown = value.map(number).unwrap_or_default();
        let message = match self {
            Self::Fp16Overflow if value.is_none() => "Its values pass 65504, where float16 ends.".to_owned(),
            Self::Fp16Overflow => format!("Its values reach {shown}, and float16 ends at 65504."),
            Self::Fp16Underflow => {
                format!("Its floor, {shown}, is 0 in float16, and a later node divides by it or takes its logarithm.")
            }
            Self::IntegerOverflow => {
                format!("Its values reach {shown}, past 2^31, and the NPU's integers have 32 bits.")
            }
        };
        match self {
            Self::Fp16Overflow => explained(Some(LossCause::Fp16Overflow), message, Remedy::ScaleDown),
            Self::Fp16Underflow => explained(Some(LossCause::Fp16Underflow), message, Remedy::RaiseFloor),
            Self::IntegerOverflow => explained(Some(LossCause::IntegerOverflow), message, Remedy::KeepUnder32Bits),
        }
    }
}

impl Escape {
    pub fn to_culprit(&self) -> Culprit {
        let Self { tensor, node, op_type, .. } = self.clone();
        Culprit { tensor, node, op_type, added_noise: 1.0, ..self.hazard.explain(self.value) }
    }
}
