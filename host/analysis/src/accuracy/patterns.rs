//! The places in a graph where a value that looks alarming is harmless, or a harmless one is not.

use wmk_onnx::ElementType;

use crate::graph::{NodeId, Topology, ValueId};
use crate::onnx_ops::SHAPE_READERS;

/// For each value, whether it leads to a Softmax with no product between, as a mask and the scores that it hides do.
pub(super) fn leads_to_softmax(topology: &Topology) -> Vec<bool> {
    let mut leads = vec![false; topology.values.len()];
    for node in topology.nodes.iter().rev() {
        let is_softmax = matches!(node.op_type(), "Softmax" | "LogSoftmax" | "MultiHeadAttention");
        let passes_on = !node.is_product && !SHAPE_READERS.contains(&node.op_type());
        if is_softmax || (passes_on && node.outputs.iter().any(|&value| leads[value])) {
            node.inputs.iter().flatten().for_each(|&value| leads[value] = true);
        }
    }
    leads
}

/// For each value, whether it may be of int64. A few floats are taken for such, and no int64 of a usual graph is missed.
pub(super) fn may_be_int64(topology: &Topology) -> Vec<bool> {
    const MAKERS: [&str; 6] = ["ArgMax", "ArgMin", "NonZero", "Shape", "Size", "TopK"];
    let is_stated = |id: ValueId| {
        let value = &topology.values[id];
        value.tensor.map(|it| it.element).or(value.declared.map(|it| it.element)) == Some(ElementType::I64)
    };
    let mut may_be: Vec<bool> = (0..topology.values.len()).map(is_stated).collect();
    for node in &topology.nodes {
        let follows = |input: usize| node.input(input).is_some_and(|value| may_be[value]);
        let makes_int64 = match node.op_type() {
            "Cast" => node.onnx.int("to") == Some(ElementType::I64.0.into()),
            "ConstantOfShape" => false,
            "Where" => follows(1) || follows(2),
            "Add" | "Div" | "Mul" | "Sub" => follows(0) || follows(1),
            op_type => MAKERS.contains(&op_type) || follows(0),
        };
        node.outputs.iter().for_each(|&value| may_be[value] |= makes_int64);
    }
    may_be
}

/// Whether a reader of the value gives an infinity where it is 0.
pub(super) fn must_not_be_zero(topology: &Topology, value: ValueId) -> bool {
    let divides = |value: ValueId, reader: NodeId| match topology.nodes[reader].op_type() {
        "Log" | "Reciprocal" => true,
        "Div" => topology.nodes[reader].input(1) == Some(value),
        _ => false,
    };
    let is_divisor = |value: ValueId| topology.readers(value).any(|reader| divides(value, reader));
    let roots = topology.readers(value).map(|reader| &topology.nodes[reader]).filter(|node| node.op_type() == "Sqrt");
    is_divisor(value) || roots.flat_map(|root| &root.outputs).any(|&root| is_divisor(root))
}

/// The squares inside each LayerNorm that is written out node by node, and the other values that it keeps to itself.
///
/// In an fp32 model, runtimes fuse these nodes into one that computes more widely. So the squares never exist, unless
/// one of these values is made an output.
pub(super) fn layer_norms(topology: &Topology) -> impl Iterator<Item = LayerNorm> {
    (0..topology.nodes.len()).filter_map(|id| layer_norm(topology, id))
}

pub(super) struct LayerNorm {
    pub squares: ValueId,
    pub inside: Vec<ValueId>,
}

fn layer_norm(topology: &Topology, mean: NodeId) -> Option<LayerNorm> {
    const STEPS: [&str; 7] = ["Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul"];
    let output = |node: NodeId| topology.nodes[node].outputs.first().copied();
    let mut inside = vec![output(Some(mean).filter(|&node| topology.nodes[node].op_type() == "ReduceMean")?)?];
    for op_type in STEPS {
        let next = topology.readers(*inside.last()?).find(|&reader| topology.nodes[reader].op_type() == op_type)?;
        inside.push(output(next)?);
    }
    // Without a bias, the last of them is the layer's result.
    if !topology.readers(*inside.last()?).any(|reader| topology.nodes[reader].op_type() == "Add") {
        inside.pop();
    }
    Some(LayerNorm { squares: inside[2], inside })
}
