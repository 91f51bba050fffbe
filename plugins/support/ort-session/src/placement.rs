//! Which provider took which node, as known before the first run.

use std::collections::BTreeSet;

use wmk_onnx::Graph;
use wmk_plugin_api::{Fallback, FallbackCause, Placement};

/// Nodes that one provider took together. The CPU provider takes each node by itself.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Partition {
    /// The provider's long name.
    pub provider: String,
    /// As they were after the basic optimisations, and before any fusion.
    pub nodes: Vec<AssignedNode>,
}

/// A node of a [`Partition`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AssignedNode {
    /// Empty if the model gives it none.
    pub name: String,
    /// Its ONNX type.
    pub op_type: String,
}

/// Sums up what `provider` took. The model's `graph` tells conversions at its boundary from those inside it.
pub(crate) fn placement(partitions: &[Partition], provider: &str, graph: Option<&Graph>) -> Placement {
    let (taken, left): (Vec<_>, Vec<_>) = partitions.iter().partition(|partition| partition.provider == provider);
    let left: Vec<&AssignedNode> = left.iter().flat_map(|partition| &partition.nodes).collect();
    let converts = |node: &AssignedNode| matches!(&*node.op_type, "QuantizeLinear" | "DequantizeLinear");
    // With nothing else on the CPU and one partition, a conversion has nowhere to be but at the boundary.
    let only_conversions = taken.len() == 1 && left.iter().all(|node| converts(node));
    let boundary = graph.map(boundary_nodes).unwrap_or_default();

    let mut placement = Placement::default();
    placement.partitions = taken.len().try_into().ok();
    placement.accelerator_nodes = Some(taken.iter().map(|partition| partition.nodes.len() as u64).sum());
    placement.fallbacks.extend(left.iter().map(|node| {
        let mut fallback = Fallback::new(&node.name, &node.op_type);
        if converts(node) && (only_conversions || boundary.contains(&*node.name)) {
            fallback.cause = FallbackCause::Boundary;
        }
        fallback
    }));
    placement
}

fn boundary_nodes(graph: &Graph) -> BTreeSet<&str> {
    let at_boundary = graph.nodes.iter().filter(|node| match &*node.op_type {
        "QuantizeLinear" => graph.inputs.iter().any(|input| node.inputs.first() == Some(&input.name)),
        "DequantizeLinear" => graph.outputs.iter().any(|output| node.outputs.first() == Some(&output.name)),
        _ => false,
    });
    at_boundary.map(|node| &*node.name).filter(|name| !name.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use wmk_onnx::{Builder, ElementType, dims};

    use super::*;

    fn partition(provider: &str, name: &str, op_type: &str) -> Partition {
        let node = AssignedNode { name: name.to_owned(), op_type: op_type.to_owned() };
        Partition { provider: provider.to_owned(), nodes: vec![node] }
    }

    #[test]
    fn only_conversions_at_the_models_edge_are_the_boundary() {
        let mut net = Builder::new("net");
        let x = net.input("x", ElementType::F32, dims![1]);
        let x = net.node("QuantizeLinear", "outer", &[&x]);
        let x = net.node("DequantizeLinear", "inner", &[&x]);
        let x = net.node("Hardmax", "odd", &[&x]);
        net.output(&x, ElementType::F32, dims![1]);
        let partitions = [
            partition("cpu", "outer", "QuantizeLinear"),
            partition("npu", "conv", "Conv"),
            partition("cpu", "inner", "DequantizeLinear"),
            partition("cpu", "odd", "Hardmax"),
        ];

        let placement = placement(&partitions, "npu", Some(net.graph_mut()));
        let causes: Vec<_> = placement.fallbacks.iter().map(|fallback| fallback.cause).collect();
        assert_eq!(causes, [FallbackCause::Boundary, FallbackCause::Unknown, FallbackCause::Unknown]);
        assert_eq!((placement.partitions, placement.accelerator_nodes), (Some(1), Some(1)));
    }
}
