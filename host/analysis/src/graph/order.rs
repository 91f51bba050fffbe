//! Places operators whose names say nothing, such as `Gelu_token_220`, by when they ran.
//!
//! A node runs after the operators upstream of it and before those downstream. An operator is placed if just one node
//! of its type has room for it there, or if several operators share as many such nodes that can only run in one order.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::matches::{Matches, OperatorId};
use super::topology::{NodeId, Topology};
use crate::report::Match;

/// A match narrows its neighbours' room, which may settle them in the next round.
const MAX_ROUNDS: usize = 8;
/// An operator with more nodes to choose from has told too little.
const MAX_CANDIDATES: usize = 8;

pub fn place(matches: &mut Matches) {
    if !follows_the_graph(matches) {
        return;
    }
    for _ in 0..MAX_ROUNDS {
        let found = unambiguous(matches);
        if found.is_empty() {
            break;
        }
        found.into_iter().for_each(|(node, operator)| matches.add(operator, node, Match::Order));
    }
}

/// A report sorted by cost, or one that lists each device apart, has lost the order of execution.
fn follows_the_graph(matches: &Matches) -> bool {
    let edges =
        (0..matches.topology.nodes.len()).flat_map(|to| matches.topology.predecessors(to).map(move |from| (from, to)));
    let steps =
        edges.filter_map(|(from, to)| ran_at(matches, from).zip(ran_at(matches, to))).filter(|(from, to)| from != to);
    let (all, backwards) = steps.fold((0, 0), |(all, back), (from, to)| (all + 1, back + usize::from(from > to)));
    backwards * 20 <= all
}

fn ran_at(matches: &Matches, node: NodeId) -> Option<i64> {
    matches.owner[node].map(|operator| matches.operators[operator].order.into())
}

fn unambiguous(matches: &Matches) -> Vec<(NodeId, OperatorId)> {
    let (topology, count) = (matches.topology, matches.topology.nodes.len());
    let (mut after, mut before) = (vec![-1; count], vec![i64::MAX; count]);
    for node in 0..count {
        after[node] =
            topology.predecessors(node).map(|up| ran_at(matches, up).unwrap_or(after[up])).max().unwrap_or(-1);
    }
    for node in (0..count).rev() {
        before[node] = topology
            .successors(node)
            .map(|down| ran_at(matches, down).unwrap_or(before[down]))
            .min()
            .unwrap_or(i64::MAX);
    }
    let mut by_type: FxHashMap<&str, Vec<NodeId>> = FxHashMap::default();
    for (id, node) in topology.nodes.iter().enumerate().filter(|(_, node)| !node.is_foldable) {
        by_type.entry(node.op_type()).or_default().push(id);
    }

    let mut by_candidates: BTreeMap<Vec<NodeId>, Vec<OperatorId>> = BTreeMap::new();
    for id in matches.to_place().filter(|&id| matches.listed[id].is_empty() && matches.operators[id].has_cost()) {
        let operator = &matches.operators[id];
        // Runtimes add, move and merge transposes and casts too freely for their order to tell anything.
        if operator.role.is_some() {
            continue;
        }
        let types: BTreeSet<&String> = operator.origin.onnx_types.iter().chain([&operator.op_type]).collect();
        let nodes = types.into_iter().filter_map(|op_type| by_type.get(&**op_type)).flatten().copied();
        let has_room = |&node: &NodeId| (after[node] + 1..before[node]).contains(&operator.order.into());
        // A runtime may split a node in two, and leave its name on the part that is of another type.
        let is_open = |&node: &NodeId| matches.owner[node].is_none_or(|owner| !matches.fits(owner, node));
        let mut candidates: Vec<NodeId> = nodes.filter(has_room).filter(is_open).take(MAX_CANDIDATES + 1).collect();
        candidates.sort_unstable();
        if candidates.len() <= MAX_CANDIDATES {
            by_candidates.entry(candidates).or_default().push(id);
        }
    }
    let mut found = Vec::new();
    for (nodes, mut operators) in by_candidates {
        let parts = nodes.iter().flat_map(|&node| std::iter::repeat_n(node, topology.nodes[node].parts())).collect();
        let places: Vec<NodeId> = if nodes.len() == operators.len() { nodes.clone() } else { parts };
        if places.len() == operators.len() && nodes.windows(2).all(|pair| leads_to(topology, pair[0], pair[1])) {
            operators.sort_by_key(|&id| matches.operators[id].order);
            found.extend(places.into_iter().zip(operators));
        }
    }
    found
}

fn leads_to(topology: &Topology, from: NodeId, to: NodeId) -> bool {
    let mut pending = BTreeSet::from([from]);
    while let Some(node) = pending.pop_first().filter(|&node| node <= to) {
        if node == to {
            return true;
        }
        pending.extend(topology.successors(node).filter(|&next| next > node));
    }
    false
}
