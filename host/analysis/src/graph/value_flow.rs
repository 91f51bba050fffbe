//! Which shapes depend on values, although every input's shape is fixed, and where that begins.

use super::topology::{NodeId, Topology};
use crate::onnx_ops::{DATA_DEPENDENT_SIZE, SHAPE_READERS, SHAPED_LIKE_FIRST_INPUT, shape_operands};

/// When a value becomes known.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Known {
    WhenCompiling,
    /// It follows from a shape that depends on values.
    FromShapes,
    FromData,
}

pub struct ValueFlow {
    /// The nodes that turn a value into a shape, in graph order.
    pub roots: Vec<NodeId>,
    /// For each node, whether it reads or makes a tensor whose shape depends on values.
    pub is_affected: Vec<bool>,
    /// For each value, whether its shape does.
    pub is_dynamic: Vec<bool>,
}

impl ValueFlow {
    pub fn new(topology: &Topology) -> Self {
        let given = |value: &super::topology::Value| {
            if value.tensor.is_some() { Known::WhenCompiling } else { Known::FromData }
        };
        let mut known: Vec<Known> = topology.values.iter().map(given).collect();
        let mut is_dynamic = vec![false; known.len()];
        let mut flow = Self { roots: Vec::new(), is_affected: Vec::new(), is_dynamic: Vec::new() };
        for (id, node) in topology.nodes.iter().enumerate() {
            let (op_type, inputs) = (node.op_type(), || node.inputs.iter().flatten().copied());
            let reads_dynamic = inputs().any(|value| is_dynamic[value]);
            let of_data = inputs().map(|value| known[value]).max().unwrap_or(Known::WhenCompiling);
            let operands =
                shape_operands(op_type).iter().filter_map(|&position| node.input(position)).map(|value| known[value]);
            let of_size = if DATA_DEPENDENT_SIZE.contains(&op_type) { Some(of_data) } else { operands.max() };
            let (makes_dynamic, output) = match op_type {
                _ if SHAPE_READERS.contains(&op_type) => {
                    (false, if reads_dynamic { Known::FromShapes } else { Known::WhenCompiling })
                }
                _ if SHAPED_LIKE_FIRST_INPUT.contains(&op_type) => {
                    (node.input(0).is_some_and(|value| is_dynamic[value]), of_data)
                }
                _ if op_type.starts_with("Random") || node.onnx.subgraphs().next().is_some() => {
                    (reads_dynamic, Known::FromData)
                }
                _ => (reads_dynamic || of_size > Some(Known::WhenCompiling), of_data),
            };
            if of_size == Some(Known::FromData) && makes_dynamic && !node.is_nested {
                flow.roots.push(id);
            }
            // Arithmetic on such a shape can't be folded away either.
            flow.is_affected.push(reads_dynamic || makes_dynamic || output == Known::FromShapes);
            node.outputs.iter().for_each(|&value| (is_dynamic[value], known[value]) = (makes_dynamic, output));
        }
        Self { is_dynamic, ..flow }
    }
}

/// The nodes at which the values of some inputs decide a size, or how often a loop turns.
pub fn work_deciders(topology: &Topology, is_such_input: impl Fn(&str) -> bool) -> Vec<NodeId> {
    let is_source = |value: &super::topology::Value| value.producer.is_none() && is_such_input(value.name);
    let mut follows: Vec<bool> = topology.values.iter().map(is_source).collect();
    for node in topology.nodes.iter().filter(|node| !SHAPE_READERS.contains(&node.op_type())) {
        let reads_one = node.inputs.iter().flatten().any(|&value| follows[value]);
        node.outputs.iter().for_each(|&value| follows[value] = reads_one);
    }
    let decides = |&id: &NodeId| {
        let node = &topology.nodes[id];
        let operands = match node.op_type() {
            // Its count and its condition.
            "Loop" => vec![0, 1],
            op_type if DATA_DEPENDENT_SIZE.contains(&op_type) => (0..node.inputs.len()).collect(),
            op_type => shape_operands(op_type).to_vec(),
        };
        operands.into_iter().filter_map(|position| node.input(position)).any(|value| follows[value])
    };
    ValueFlow::new(topology).roots.into_iter().filter(decides).collect()
}
