//! The work of each operator, from the nodes that it owns at the shapes that ran.

use wmk_plugin_api::TimeBasis;

use super::matches::{Matches, OperatorId};
use super::shapes::Shapes;
use super::topology::{NodeId, Topology, ValueId};
use super::{attention, products};
use crate::onnx_ops::{SELECTIONS, VIEWS};
use crate::report::{Efficiency, Operator};

/// Vendors cut times to whole microseconds, which flatters a shorter operator too much for it to set the best rate.
const LEAST_TIME_FOR_BEST_NS: f64 = 10_000.0;

/// The multiply-accumulates of `nodes` in one run, if all are known.
pub fn macs(topology: &Topology, shapes: &Shapes, nodes: impl IntoIterator<Item = NodeId>) -> Option<u64> {
    let mut nodes = nodes.into_iter().filter(|&node| topology.nodes[node].is_product);
    nodes.try_fold(0_u64, |sum, node| match shapes.calls(node)? {
        0 => Some(sum),
        calls => sum.checked_add(products::macs(&topology.nodes[node], shapes)?.checked_mul(calls)?),
    })
}

/// The bytes that the operator reads and writes in one run, at the model's own element types.
pub fn bytes(matches: &Matches, shapes: &Shapes, operator: OperatorId, nodes: &[NodeId]) -> Option<u64> {
    let topology = matches.topology;
    let is_ours = |node: NodeId| matches.owner[node] == Some(operator);
    if nodes
        .iter()
        .map(|&node| &topology.nodes[node])
        .all(|n| VIEWS.contains(&n.op_type()) || n.onnx.subgraphs().count() > 0)
    {
        return None;
    }
    // Where no operator dequantises a tensor, it is read in its quantised form.
    let as_stored = |value: ValueId| {
        let producer = topology.values[value].producer.filter(|&node| matches.owner[node].is_none());
        let dequantiser =
            producer.map(|node| &topology.nodes[node]).filter(|node| node.op_type() == "DequantizeLinear");
        dequantiser.and_then(|node| node.input(0)).unwrap_or(value)
    };
    let mut moved: Vec<(ValueId, u64)> = Vec::new();
    for &id in nodes {
        let node = &topology.nodes[id];
        for value in
            node.inputs.iter().flatten().copied().filter(|&v| !topology.values[v].producer.is_some_and(is_ours))
        {
            let mut size = attention::bytes_touched(node, value, shapes).or(shapes.bytes(as_stored(value)))?;
            // A quantised table's scales are looked up as its rows are.
            let is_table = node.input(0) == Some(value) || node.op_type() == "GatherBlockQuantized";
            if SELECTIONS.contains(&node.op_type()) && is_table {
                size = size.min(shapes.bytes(*node.outputs.first()?)?);
            }
            moved.push((value, size));
        }
        for &value in
            node.outputs.iter().filter(|&&v| topology.values[v].is_output || !topology.readers(v).all(is_ours))
        {
            moved.push((value, attention::bytes_touched(node, value, shapes).or(shapes.bytes(value))?));
        }
    }
    moved.sort_unstable();
    moved.dedup_by_key(|(value, _)| *value);
    moved.iter().try_fold(0_u64, |sum, (_, size)| sum.checked_add(*size))?.checked_mul(shapes.calls(*nodes.first()?)?)
}

/// What follows from an operator's work and time. `has_rates` is false where times say nothing of the device's speed.
pub fn of(operator: &Operator, bytes: Option<u64>, channels: Option<[u64; 2]>, has_rates: bool) -> Option<Efficiency> {
    let flops = operator.macs.map(|macs| 2.0 * macs as f64);
    let is_timed = has_rates && operator.time_basis != Some(TimeBasis::Host);
    let time_ns = operator.time_ns.as_ref().map(|cost| cost.per_run).filter(|&time| is_timed && time > 0.0);
    (flops.is_some() || bytes.is_some()).then(|| Efficiency {
        bytes,
        intensity: flops.zip(bytes.filter(|&bytes| bytes > 0)).map(|(flops, bytes)| flops / bytes as f64),
        gflops: flops.zip(time_ns).map(|(flops, time_ns)| flops / time_ns),
        share_of_best: None,
        channels,
    })
}

/// Compares each rate with the best that the same device reached.
pub fn compare_with_best(operators: &mut [Operator]) {
    let rate = |operator: &Operator| operator.efficiency.as_ref()?.gflops;
    let is_long =
        |operator: &&Operator| operator.time_ns.as_ref().is_some_and(|cost| cost.mean >= LEAST_TIME_FOR_BEST_NS);
    let mut best = std::collections::BTreeMap::new();
    for (device, rate) in
        operators.iter().filter(is_long).filter_map(|operator| Some((operator.device, rate(operator)?)))
    {
        best.entry(device).and_modify(|best: &mut f64| *best = best.max(rate)).or_insert(rate);
    }
    for operator in operators {
        let share = rate(operator).zip(best.get(&operator.device).filter(|&&best| best > 0.0));
        if let Some(efficiency) = &mut operator.efficiency {
            efficiency.share_of_best = share.map(|(rate, best)| (rate / best).min(1.0));
        }
    }
}
