//! Finds the tensors that two models share.
//!
//! Quantisers keep a tensor's name, and put a QuantizeLinear and a DequantizeLinear behind it. Later nodes read the
//! DequantizeLinear's output, so that is the one to compare:
//!
//! ```text
//! reference:  Conv ─ t ─ Add
//! candidate:  Conv ─ t ─ QuantizeLinear ─ t_quantized ─ DequantizeLinear ─ t_dequantized ─ Add
//! ```
//!
//! At a model's output it is the other way round: the DequantizeLinear's output keeps the name.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::quantizer::Quantizer;
use crate::graph::{NodeId, Topology, ValueId};

/// Nodes that change a tensor's format. They are never what a user calls the layer.
const CONVERSIONS: [&str; 4] = ["Cast", "DequantizeLinear", "DynamicQuantizeLinear", "QuantizeLinear"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Reference,
    Candidate,
}

/// A tensor that both models have. All but its names describes the candidate.
#[derive(Debug)]
pub(super) struct Pair {
    /// The name that both know it by.
    pub name: String,
    /// The tensor that holds its final values, on each [`Side`].
    pub exposed: [String; 2],
    /// The reference's tensor of that name.
    pub value: ValueId,
    pub node: String,
    pub op_type: String,
    /// The convolutions and matrix products since the last pairs, other than `node`.
    pub unseen_products: usize,
    pub weights: Weights,
    pub quantizer: Option<Quantizer>,
    /// The nearest pairs before it.
    pub inputs: Vec<usize>,
}

/// How a convolution's or a matrix product's weights are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Weights {
    /// Or in no form that shows a scale.
    Absent,
    OneScale,
    ScaleByChannel,
}

/// A tensor as a node makes it, and as later nodes read it.
struct Path {
    made: ValueId,
    read: ValueId,
    quantize: Option<NodeId>,
}

/// In the reference's order. `is_wanted` picks among the reference's tensors.
pub(super) fn find(reference: &Topology, candidate: &Topology, is_wanted: impl Fn(ValueId) -> bool) -> Vec<Pair> {
    let theirs = paths(candidate);
    let ends = theirs.iter().flat_map(|path| [path.made, path.read].map(|end| (candidate.values[end].name, path)));
    let by_name: FxHashMap<&str, &Path> = ends.collect();
    let mut index_of = FxHashMap::<ValueId, usize>::default();
    let mut matched = Vec::new();
    for ours in paths(reference).into_iter().filter(|path| is_wanted(path.made)) {
        let shared = |end: ValueId| Some((end, *by_name.get(reference.values[end].name)?));
        let Some((value, theirs)) = shared(ours.made).or_else(|| shared(ours.read)) else { continue };
        // Both sides are fed the same values.
        let is_plain_input = candidate.values[theirs.read].producer.is_none();
        if !is_plain_input && !index_of.contains_key(&theirs.made) {
            index_of.extend([(theirs.made, matched.len()), (theirs.read, matched.len())]);
            matched.push((value, ours.read, theirs));
        }
    }
    let pair = |(value, read, path): (ValueId, ValueId, &Path)| {
        let (nodes, inputs) = since_last_pairs(candidate, path.made, &index_of);
        let is_layer = |node: &NodeId| !CONVERSIONS.contains(&candidate.nodes[*node].op_type());
        let product = nodes.iter().copied().find(|&node| candidate.nodes[node].is_product);
        let node = product.or(nodes.iter().copied().find(is_layer)).or(nodes.first().copied()).or(path.quantize);
        Pair {
            name: reference.values[value].name.to_owned(),
            exposed: [reference.values[read].name, candidate.values[path.read].name].map(str::to_owned),
            value,
            node: node.map(|node| candidate.nodes[node].label.clone()).unwrap_or_default(),
            op_type: node.map(|node| candidate.nodes[node].op_type().to_owned()).unwrap_or_default(),
            unseen_products: nodes.iter().filter(|&&node| candidate.nodes[node].is_product).skip(1).count(),
            weights: product.map_or(Weights::Absent, |node| weights(candidate, node)),
            quantizer: path.quantize.and_then(|node| quantizer(candidate, node)),
            inputs,
        }
    };
    matched.into_iter().map(pair).collect()
}

/// Those of the main graph that change with the inputs. A subgraph's tensors can't be made outputs.
fn paths(graph: &Topology) -> Vec<Path> {
    let first_output = |node: NodeId| graph.nodes[node].outputs.first().copied();
    let reader = |value: ValueId, op_type: &str| {
        let mut readers =
            graph.values[value].consumers.iter().copied().filter(|&it| graph.nodes[it].input(0) == Some(value));
        readers.find(|&node| graph.nodes[node].op_type() == op_type && !graph.nodes[node].is_nested)
    };
    let path = |made: ValueId| {
        let quantize = reader(made, "QuantizeLinear");
        let read = quantize.and_then(|node| first_output(reader(first_output(node)?, "DequantizeLinear")?));
        Path { made, read: read.unwrap_or(made), quantize: read.and(quantize) }
    };
    let is_quantized = |value: ValueId| {
        let producer = graph.values[value].producer.map(|node| &graph.nodes[node]);
        producer.is_some_and(|node| node.op_type().ends_with("QuantizeLinear"))
    };
    let is_second_half = |value: ValueId| {
        let producer = graph.values[value].producer.map(|node| &graph.nodes[node]);
        producer.is_some_and(|node| node.op_type() == "DequantizeLinear" && node.input(0).is_some_and(is_quantized))
    };
    // The main graph's values come first, and end with the last output of its last node.
    let last = graph.nodes.iter().filter(|node| !node.is_nested).flat_map(|node| &node.outputs).max();
    let changing = (0..last.map_or(0, |last| last + 1)).filter(|&value| !graph.values[value].is_constant);
    changing.filter(|&value| !is_quantized(value) && !is_second_half(value)).map(path).collect()
}

/// Walks back from a tensor to the pairs that it is computed from. Gives the nodes on the way, the nearest first, and those pairs.
fn since_last_pairs(
    graph: &Topology,
    tensor: ValueId,
    index_of: &FxHashMap<ValueId, usize>,
) -> (Vec<NodeId>, Vec<usize>) {
    let mut nodes = Vec::from_iter(graph.values[tensor].producer);
    let (mut seen, mut inputs, mut next) = (FxHashSet::from_iter(nodes.clone()), Vec::new(), 0);
    while let Some(&node) = nodes.get(next) {
        next += 1;
        // The body of an If or a Loop reads outer tensors without their being the node's inputs.
        for value in [node].into_iter().chain(graph.nodes[node].body.clone()).flat_map(|node| graph.live_inputs(node)) {
            match (index_of.get(&value), graph.values[value].producer) {
                (Some(&pair), _) => inputs.push(pair),
                (None, Some(producer)) if !graph.nodes[producer].is_nested && seen.insert(producer) => {
                    nodes.push(producer)
                }
                _ => {}
            }
        }
    }
    inputs.sort_unstable();
    inputs.dedup();
    (nodes, inputs)
}

fn quantizer(graph: &Topology, quantize: NodeId) -> Option<Quantizer> {
    let node = &graph.nodes[quantize];
    let zero_point = match node.input(2) {
        Some(value) => Some(graph.values[value].tensor?),
        None => None,
    };
    Quantizer::new(graph.values[node.input(1)?].tensor?, zero_point, node.onnx.int("output_dtype"))
}

fn weights(graph: &Topology, product: NodeId) -> Weights {
    let scale = || {
        let weights = graph.nodes[product].input(1).map(|value| &graph.values[value]).filter(|it| it.is_constant)?;
        let dequantize = Some(&graph.nodes[weights.producer?]).filter(|node| node.op_type() == "DequantizeLinear")?;
        graph.values[dequantize.input(1)?].tensor
    };
    match scale() {
        None => Weights::Absent,
        Some(scale) if scale.dims.iter().all(|&size| size == 1) => Weights::OneScale,
        Some(_) => Weights::ScaleByChannel,
    }
}

/// By input of a model, the least and greatest value that a quantiser on it can hold.
pub fn input_bounds(topology: &Topology) -> BTreeMap<String, (f64, f64)> {
    let quantizers = (0..topology.nodes.len()).filter(|&node| topology.nodes[node].op_type() == "QuantizeLinear");
    let bounds = |node: NodeId| {
        let input = Some(&topology.values[topology.nodes[node].input(0)?]).filter(|value| value.producer.is_none())?;
        let Quantizer { low, high, .. } = quantizer(topology, node)?;
        Some((input.name.to_owned(), (low, high)))
    };
    quantizers.filter_map(bounds).collect()
}
