//! Scales a transformer's residual stream down, so that fp16 holds it.
//!
//! Only normalisations read the stream, and they undo any scale. So the results stay the same.

use std::collections::BTreeSet;

use super::site::{Results, rewrite_each};
use super::{Mend, Site, Subject};
use crate::graph::{Node, NodeId, Topology, ValueId};
use crate::report::StepCode;

/// A power of two, so that no value is rounded.
pub const FACTOR: f64 = 16.0;

fn is_norm(node: &Node) -> bool {
    matches!(node.op_type(), "LayerNormalization" | "RMSNormalization" | "SimplifiedLayerNormalization")
}

/// The node that makes `value`, if it adds two activations.
fn sum_behind(topology: &Topology, value: ValueId) -> Option<NodeId> {
    let is_sum = |&id: &NodeId| topology.nodes[id].op_type() == "Add" && topology.live_inputs(id).count() == 2;
    topology.values[value].producer.filter(is_sum)
}

/// None if the model has no such stream, or if anything else reads it.
pub fn rescale(subject: &Subject) -> Option<Mend> {
    let topology = subject.topology;
    let normalised = topology.nodes.iter().filter(|node| is_norm(node)).filter_map(|node| node.input(0));
    let mut pending: Vec<ValueId> = normalised.filter(|&value| sum_behind(topology, value).is_some()).collect();
    let (mut stream, mut sums) = (BTreeSet::new(), BTreeSet::new());
    while let Some(value) = pending.pop() {
        if let Some(sum) = sum_behind(topology, value).filter(|&sum| sums.insert(sum)) {
            pending.extend(topology.live_inputs(sum));
        }
        stream.insert(value);
    }
    let mut changed = BTreeSet::new();
    for &value in &stream {
        let undoes = |id: NodeId| is_norm(&topology.nodes[id]) && topology.nodes[id].input(0) == Some(value);
        if topology.values[value].is_output || !topology.readers(value).all(|id| sums.contains(&id) || undoes(id)) {
            return None;
        }
        changed
            .extend(topology.readers(value).chain([topology.values[value].producer?]).filter(|id| !sums.contains(id)));
    }
    let changed = Vec::from_iter(changed);
    let mend = rewrite_each(subject, &changed, StepCode::RescaleResiduals, |site| scaled(site, &stream))?;
    (mend.nodes.len() == changed.len()).then_some(Mend { needs_emulator: true, ..mend })
}

/// A node that adds to the stream is scaled at an operand where it can be, so that its own result is small too.
fn scaled<'s>(site: &'s Site<'s>, stream: &BTreeSet<ValueId>) -> Results<'s> {
    let node = site.node;
    let reads = node.input(0).is_some_and(|value| stream.contains(&value));
    let epsilon = [("epsilon", ((site.float("epsilon", 1e-5) / FACTOR / FACTOR) as f32).into())];
    let changed = if reads { &epsilon[..] } else { &[] };
    let mut inputs = site.inputs();
    let [result] = node.outputs[..] else { return None };
    site.element.set(site.subject.element(result).unwrap_or(wmk_onnx::ElementType::F32));
    let linear_in = match node.op_type() {
        _ if !stream.contains(&result) => return site.same(&inputs, changed),
        "MatMul" | "MatMulNBits" if node.input(5).is_none() => 0,
        _ if is_norm(node) && node.input(2).is_none() => 1,
        _ => return Some(vec![site.same(&inputs, changed)?[0] * FACTOR.recip()]),
    };
    inputs[linear_in] = *inputs.get(linear_in)? * FACTOR.recip();
    site.same(&inputs, changed)
}
