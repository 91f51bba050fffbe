//! What a model's weights say of it: their precision, their size, and whether they hold denormal numbers.

use std::collections::{BTreeMap, BTreeSet};

use wmk_onnx::{ElementType, Tensor};

use super::products::elements;
use super::topology::{Node, Topology, ValueId};
use crate::onnx_ops::{DYNAMIC_QUANTIZATION, Product, SHAPE_READERS, product};
use crate::report::{Operator, Precision};

/// The precision of most of its products' weights, and the bytes of all its constants.
pub fn describe_weights(topology: &Topology) -> (Option<Precision>, Option<u64>) {
    let mut counts = BTreeMap::<Precision, u64>::new();
    for node in topology.nodes.iter().filter(|node| node.is_product) {
        if let Some((precision, tensor)) = precision_of(topology, node) {
            let count = counts.entry(precision).or_default();
            *count = count.saturating_add(elements(&tensor.dims).unwrap_or(0));
        }
    }
    let commonest = counts.into_iter().max_by_key(|&(_, count)| count).map(|(precision, _)| precision);
    // An int8 transformer for an NPU keeps its residual stream in 16 bits, which widens the products beside it.
    let is_narrow = |node: &Node| node.is_product && activation_bits(topology, node) == Some(8);
    let is_mixed = commonest == Some(Precision::W8a16) && topology.nodes.iter().any(is_narrow);
    let precision =
        if is_mixed { Some(Precision::Mixed(vec![Precision::Int(8), Precision::W8a16])) } else { commonest };
    (precision, crate::stats::sum_known(topology.values.iter().filter_map(|value| value.tensor).map(size)))
}

/// The bytes of the weights that products read in full at each run, unlike a table that is only looked up. None where
/// a product hides what it reads, as a mixture of experts does.
pub fn multiplied_weight_bytes(topology: &Topology) -> Option<u64> {
    let mut pending = Vec::<ValueId>::new();
    for node in topology.nodes.iter().filter(|node| node.is_product) {
        match product(node.op_type()) {
            Some(Product::Opaque) | None => return None,
            // Its only constants are rotary tables, of which it reads a row.
            _ if node.op_type() == "GroupQueryAttention" => {}
            _ => pending.extend(node.inputs.iter().flatten().filter(|&&value| topology.values[value].is_constant)),
        }
    }
    // Weights may be transposed or dequantised on their way.
    let mut seen = BTreeSet::<ValueId>::new();
    while let Some(value) = pending.pop() {
        let producer = topology.values[value].producer.map(|node| &topology.nodes[node]);
        if seen.insert(value)
            && let Some(node) = producer.filter(|node| !SHAPE_READERS.contains(&node.op_type()))
        {
            pending.extend(node.inputs.iter().flatten());
        }
    }
    crate::stats::sum_known(seen.into_iter().filter_map(|value| topology.values[value].tensor).map(size))
}

fn size(tensor: &Tensor) -> Option<u64> {
    Some(elements(&tensor.dims)?.checked_mul(tensor.element.bits()?.into())?.div_ceil(8))
}

/// The width that a product's first input is quantised to, if it is.
fn activation_bits(topology: &Topology, node: &Node) -> Option<u64> {
    let source = &topology.nodes[topology.values[node.input(0)?].producer?];
    let zero_point = source.input(2).filter(|_| source.op_type() == "DequantizeLinear")?;
    topology.values[zero_point].tensor?.element.bits().map(u64::from)
}

/// The labels of the products whose activations are in float, or have more than `bits`.
pub fn products_above(topology: &Topology, bits: u64) -> Vec<String> {
    let is_above = |node: &&Node| node.is_product && activation_bits(topology, node).is_none_or(|own| own > bits);
    let has_float_weights = |node: &&Node| matches!(precision_of(topology, node), Some((Precision::Fp(_), _)));
    let above = topology.nodes.iter().filter(|node| is_above(node) || (node.is_product && has_float_weights(node)));
    above.map(|node| node.label.clone()).collect()
}

/// That of its weights, or else the width that its input and its result are quantised to.
pub fn node_precision(topology: &Topology, node: &Node) -> Option<Precision> {
    let of_weights = node.is_product.then(|| precision_of(topology, node)).flatten();
    let mut readers = node.outputs.iter().flat_map(|&value| &topology.values[value].consumers);
    let is_quantized = readers.any(|&reader| topology.nodes[reader].op_type() == "QuantizeLinear");
    let of_activations =
        activation_bits(topology, node).filter(|_| is_quantized).map(|bits| Precision::Int(bits as u8));
    of_weights.map(|(precision, _)| precision).or(of_activations)
}

fn precision_of<'m>(topology: &Topology<'m>, node: &Node) -> Option<(Precision, &'m Tensor)> {
    let weights = node.inputs.iter().skip(1).flatten().filter_map(|&value| stored(topology, value));
    let weights = weights.max_by_key(|tensor| elements(&tensor.dims))?;
    let precision = match weights.element {
        ElementType::F32 => Precision::Fp(32),
        ElementType::F16 => Precision::Fp(16),
        ElementType::BF16 => Precision::Bf16,
        _ if node.onnx.int("bits") == Some(4) || weights.element.bits() == Some(4) => Precision::Int(4),
        _ if DYNAMIC_QUANTIZATION.contains(&node.op_type()) => Precision::DynamicInt8,
        ElementType::I8 | ElementType::U8 if activation_bits(topology, node) == Some(16) => Precision::W8a16,
        ElementType::I8 | ElementType::U8 => Precision::Int(8),
        _ => return None,
    };
    Some((precision, weights))
}

/// The constant behind a value, which may be dequantised or transposed on its way.
fn stored<'m>(topology: &Topology<'m>, value: ValueId) -> Option<&'m Tensor> {
    let value = &topology.values[value];
    value.tensor.or_else(|| {
        let producer = &topology.nodes[value.producer?];
        topology.values[producer.input(0).filter(|_| value.is_constant)?].tensor
    })
}

/// The fp32 weights of the first convolution or matrix product that an operator computes.
pub fn float_weights<'m>(topology: &Topology<'m>, operator: &Operator) -> Option<&'m Tensor> {
    let node = &topology.nodes[*topology.labelled(operator.owned_products.first()?).first()?];
    stored(topology, node.input(1)?).filter(|tensor| tensor.element == ElementType::F32)
}

/// The share of denormal numbers among little-endian fp32 values, if it is a hundredth or more. Trained weights have none.
pub fn denormal_share(bytes: &[u8]) -> Option<f64> {
    let values = bytes.as_chunks().0;
    let denormals = values.iter().filter(|&&value| f32::from_le_bytes(value).is_subnormal()).count();
    crate::stats::ratio(denormals as f64, values.len() as f64).filter(|&share| share >= 0.01)
}
