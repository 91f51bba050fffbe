//! The ways of writing a model that keep sound operators off an accelerator.

use wmk_onnx::ElementType;

use super::topology::{NodeId, Topology, ValueId};

/// What ONNX Runtime fuses nodes into for its CPU and CUDA kernels.
const FUSED_FOR_CPU: [&str; 16] = [
    "Attention",
    "BiasGelu",
    "BiasSoftmax",
    "EmbedLayerNormalization",
    "FastGelu",
    "FusedConv",
    "FusedGemm",
    "FusedMatMul",
    "NhwcConv",
    "NhwcFusedConv",
    "NhwcMaxPool",
    "QEmbedLayerNormalization",
    "QGemm",
    "QuickGelu",
    "SkipLayerNormalization",
    "TransposeMatMul",
];
/// A weight reaches its reader through no more nodes than this, such as a DequantizeLinear and a Transpose.
const STEPS_FROM_WEIGHTS: usize = 3;

/// Whether it is a QOperator node, or one that a runtime's optimiser wrote.
pub(super) fn is_cpu_form(topology: &Topology, id: NodeId) -> bool {
    let node = topology.nodes[id].onnx;
    node.op_type.starts_with("QLinear")
        || node.domain.starts_with("com.microsoft.nchwc")
        || (node.domain == "com.microsoft" && FUSED_FOR_CPU.contains(&&*node.op_type))
}

/// Whether it reads a weight that a caller may replace.
pub(super) fn reads_replaceable_weights(topology: &Topology, id: NodeId) -> bool {
    fn is_replaceable(topology: &Topology, value: ValueId, steps: usize) -> bool {
        let value = &topology.values[value];
        let producer = value.producer.filter(|_| value.is_constant && steps > 0);
        let sources = producer.into_iter().flat_map(|node| topology.nodes[node].inputs.iter().flatten());
        value.is_replaceable || sources.copied().any(|source| is_replaceable(topology, source, steps - 1))
    }
    topology.nodes[id].inputs.iter().flatten().any(|&value| is_replaceable(topology, value, STEPS_FROM_WEIGHTS))
}

/// Whether a tensor that it reads or makes at run time is quantised to signed integers.
pub(super) fn has_signed_activations(topology: &Topology, id: NodeId) -> bool {
    let is_signed = |node: NodeId| {
        let zero_point = topology.nodes[node].input(2).and_then(|value| topology.values[value].tensor);
        zero_point.is_some_and(|tensor| [ElementType::I8, ElementType::I16].contains(&tensor.element))
    };
    let before = topology.predecessors(id).filter(|&node| topology.nodes[node].op_type() == "DequantizeLinear");
    let after = topology.successors(id).filter(|&node| topology.nodes[node].op_type() == "QuantizeLinear");
    before.chain(after).any(is_signed)
}
