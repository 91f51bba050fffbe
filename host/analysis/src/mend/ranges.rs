//! Keeps values inside the range of fp16.

use super::site::{Results, rewrite_each};
use super::{Mend, Site, Subject};
use crate::accuracy::range::{Escape, Hazard};
use crate::graph::{Node, NodeId, Topology, ValueId};
use crate::report::StepCode;

/// A normalisation's input is scaled to this at most. Its square, 256, leaves room for a sum in fp16.
const LARGEST_SCALED: f64 = 16.0;
/// float16 holds this with all its digits.
const FLOOR: f64 = 1e-4;

pub fn for_escape(subject: &Subject, escape: &Escape) -> Option<Mend> {
    let at = *subject.topology.producing(&escape.tensor).first()?;
    let mend = match escape.hazard {
        Hazard::Fp16Overflow => rescale_norms(subject, at),
        Hazard::Fp16Underflow => rewrite_each(subject, &[at], StepCode::RaiseFloor, with_higher_floor),
        Hazard::IntegerOverflow => None,
    };
    mend.map(|mend| Mend { needs_emulator: true, ..mend })
}

/// `Sqrt(ReduceMean(x * x) + epsilon)`, or the same with a sum or without an epsilon.
struct Norm<'t> {
    x: ValueId,
    squares: &'t Node<'t>,
    reduction: &'t Node<'t>,
    epsilon: Option<ValueId>,
}

impl<'t> Norm<'t> {
    fn ending_at(topology: &'t Topology<'t>, root: &'t Node<'t>) -> Option<Self> {
        let maker = |value: Option<ValueId>| Some(&topology.nodes[topology.values[value?].producer?]);
        let under = maker(root.input(0)).filter(|_| root.op_type() == "Sqrt")?;
        let (reduction, epsilon) = match under.op_type() {
            "Add" => {
                let constant = (0..2).find(|&it| under.input(it).is_some_and(|it| topology.values[it].is_constant))?;
                (maker(under.input(1 - constant))?, under.input(constant))
            }
            _ => (under, None),
        };
        let squares =
            maker(reduction.input(0)).filter(|_| matches!(reduction.op_type(), "ReduceMean" | "ReduceSum"))?;
        let is_square = match squares.op_type() {
            "Pow" => squares.input(1).and_then(|power| scalar(topology, power)) == Some(2.0),
            op_type => op_type == "Mul" && squares.input(0) == squares.input(1),
        };
        is_square.then_some(Self { x: squares.input(0)?, squares, reduction, epsilon })
    }

    fn holds(&self, topology: &Topology, id: NodeId) -> bool {
        let node = &topology.nodes[id];
        std::ptr::eq(node, self.squares) || std::ptr::eq(node, self.reduction)
    }
}

fn scalar(topology: &Topology, value: ValueId) -> Option<f64> {
    let tensor = topology.values[value].tensor.filter(|tensor| tensor.dims.iter().all(|&dim| dim == 1))?;
    let element = crate::inputs::element_of(tensor.element)?;
    Some(crate::inputs::values::Number::from_le_bytes(tensor.inline_bytes()?, element).real())
}

/// Where one normalisation overflows on the samples, another may on other inputs, so all like it are rescaled.
fn rescale_norms(subject: &Subject, at: NodeId) -> Option<Mend> {
    let topology = subject.topology;
    let norm = |id: NodeId| Norm::ending_at(topology, &topology.nodes[id]);
    let is_centred =
        |norm: &Norm| topology.values[norm.x].producer.is_some_and(|it| topology.nodes[it].op_type() == "Sub");
    let culprit = subject.nodes().filter_map(norm).find(|norm| norm.holds(topology, at))?;
    let alike = subject.nodes().filter(|&id| norm(id).is_some_and(|it| is_centred(&it) == is_centred(&culprit)));
    rewrite_each(subject, &Vec::from_iter(alike), StepCode::RescaleNorms, rescaled)
}

/// Each row is divided by a factor of its own, so that this holds for any input, and not only for the samples.
fn rescaled<'s>(site: &'s Site<'s>) -> Results<'s> {
    let norm = Norm::ending_at(site.subject.topology, site.node)?;
    let axes = site.at(norm.reduction).reduced_axes()?;
    let x = site.value(norm.x);
    let factor = (x.apply("Abs").reduce("ReduceMax", &axes) / LARGEST_SCALED).with("Max", site.number(1.0));
    let scaled = x / factor;
    let mean = (scaled * scaled).reduce(norm.reduction.op_type(), &axes);
    let mean = norm.epsilon.map_or(mean, |epsilon| mean + site.value(epsilon) / factor / factor);
    let root = mean.apply("Sqrt") * factor;
    Some(vec![if norm.reduction.onnx.int("keepdims") == Some(0) { root.reshape(site.result_dims(0)?) } else { root }])
}

fn with_higher_floor<'s>(site: &'s Site<'s>) -> Results<'s> {
    let topology = site.subject.topology;
    let is_low = |&position: &usize| {
        site.node.input(position).and_then(|it| scalar(topology, it)).is_some_and(|it| it > 0.0 && it < FLOOR)
    };
    let position = match site.node.op_type() {
        "Add" | "Max" => (0..site.node.inputs.len()).find(is_low),
        "Clip" => Some(1).filter(is_low),
        _ => None,
    };
    site.changes_results
        .set(Some("Its floor is now 0.0001, which changes results wherever values are near that or lower."));
    let Some(position) = position else {
        let is_in_attribute = site.node.op_type() == "Clip" && site.float("min", 0.0) > 0.0;
        return site.same(&site.inputs(), &[("min", (FLOOR as f32).into())]).filter(|_| is_in_attribute);
    };
    let mut inputs = site.inputs();
    inputs[position] = site.numbers(site.dims(position)?, [FLOOR]);
    site.same(&inputs, &[])
}
