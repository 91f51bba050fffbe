//! Finds the inputs whose values decide which nodes run.

use std::collections::HashSet;

use wmk_onnx::Graph;

use crate::onnx_ops::SHAPE_READERS;

/// The names of the values that the condition of an If, or the count or condition of a Loop, is computed from.
pub fn steering_values(graph: &Graph) -> HashSet<&str> {
    let mut steering = HashSet::new();
    // Backwards, every reader of a value comes before the node that makes it.
    for node in graph.with_subgraphs().into_iter().rev().flat_map(|graph| graph.nodes.iter().rev()) {
        let steers = node.outputs.iter().any(|output| steering.contains(output.as_str()));
        let deciding = match &*node.op_type {
            op_type if steers && !SHAPE_READERS.contains(&op_type) => node.inputs.len(),
            "If" => 1,
            "Loop" => 2,
            _ => 0,
        };
        steering.extend(node.inputs.iter().take(deciding).map(String::as_str).filter(|name| !name.is_empty()));
    }
    steering
}
