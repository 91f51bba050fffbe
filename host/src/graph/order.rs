//! Places operators whose names say nothing, such as `Gelu_token_220`, by when they ran.
//!
//! A node runs after the operators upstream of it and before those downstream. An operator is placed if just one node
//! of its type has room for it there, or if several operators share as many such nodes that can only run in one order.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::claims::{Claims, OperatorId};
use super::index::{Index, NodeId};
use crate::report::Match;

/// A match narrows its neighbours' room, which may settle them in the next round.
const MAX_ROUNDS: usize = 8;
/// An operator with more nodes to choose from has told too little.
const MAX_CANDIDATES: usize = 8;

pub fn place(claims: &mut Claims) {
    if !follows_the_graph(claims) {
        return;
    }
    for _ in 0..MAX_ROUNDS {
        let found = unambiguous(claims);
        if found.is_empty() {
            break;
        }
        found.into_iter().for_each(|(node, operator)| claims.add(operator, node, Match::Order));
    }
}

/// A report sorted by cost, or one that lists each device apart, has lost the order of execution.
fn follows_the_graph(claims: &Claims) -> bool {
    let edges = (0..claims.index.nodes.len()).flat_map(|to| claims.index.predecessors(to).map(move |from| (from, to)));
    let steps =
        edges.filter_map(|(from, to)| ran_at(claims, from).zip(ran_at(claims, to))).filter(|(from, to)| from != to);
    let (all, backwards) = steps.fold((0, 0), |(all, back), (from, to)| (all + 1, back + usize::from(from > to)));
    backwards * 20 <= all
}

fn ran_at(claims: &Claims, node: NodeId) -> Option<i64> {
    claims.owner[node].map(|operator| claims.operators[operator].order.into())
}

fn unambiguous(claims: &Claims) -> Vec<(NodeId, OperatorId)> {
    let (index, count) = (claims.index, claims.index.nodes.len());
    let (mut after, mut before) = (vec![-1; count], vec![i64::MAX; count]);
    for node in 0..count {
        after[node] = index.predecessors(node).map(|up| ran_at(claims, up).unwrap_or(after[up])).max().unwrap_or(-1);
    }
    for node in (0..count).rev() {
        before[node] =
            index.successors(node).map(|down| ran_at(claims, down).unwrap_or(before[down])).min().unwrap_or(i64::MAX);
    }
    let mut by_type: FxHashMap<&str, Vec<NodeId>> = FxHashMap::default();
    for (id, node) in index.nodes.iter().enumerate().filter(|(_, node)| !node.is_foldable) {
        by_type.entry(node.op_type()).or_default().push(id);
    }

    let mut suitors: BTreeMap<Vec<NodeId>, Vec<OperatorId>> = BTreeMap::new();
    for id in claims.to_place().filter(|&id| claims.listed[id].is_empty() && claims.operators[id].has_cost()) {
        let operator = &claims.operators[id];
        // Runtimes add, move and merge transposes and casts too freely for their order to tell anything.
        if operator.role.is_some() {
            continue;
        }
        let types: BTreeSet<&String> = operator.origin.onnx_types.iter().chain([&operator.op_type]).collect();
        let nodes = types.into_iter().filter_map(|op_type| by_type.get(&**op_type)).flatten().copied();
        let has_room = |&node: &NodeId| (after[node] + 1..before[node]).contains(&operator.order.into());
        // A runtime may split a node in two, and leave its name on the part that is of another type.
        let is_open = |&node: &NodeId| claims.owner[node].is_none_or(|owner| !claims.fits(owner, node));
        let mut candidates: Vec<NodeId> = nodes.filter(has_room).filter(is_open).take(MAX_CANDIDATES + 1).collect();
        candidates.sort_unstable();
        if candidates.len() <= MAX_CANDIDATES {
            suitors.entry(candidates).or_default().push(id);
        }
    }
    let mut found = Vec::new();
    for (nodes, mut operators) in suitors {
        let parts = nodes.iter().flat_map(|&node| std::iter::repeat_n(node, index.nodes[node].parts())).collect();
        let places: Vec<NodeId> = if nodes.len() == operators.len() { nodes.clone() } else { parts };
        if places.len() == operators.len() && nodes.windows(2).all(|pair| leads_to(index, pair[0], pair[1])) {
            operators.sort_by_key(|&id| claims.operators[id].order);
            found.extend(places.into_iter().zip(operators));
        }
    }
    found
}

fn leads_to(index: &Index, from: NodeId, to: NodeId) -> bool {
    let mut pending = BTreeSet::from([from]);
    while let Some(node) = pending.pop_first().filter(|&node| node <= to) {
        if node == to {
            return true;
        }
        pending.extend(index.successors(node).filter(|&next| next > node));
    }
    false
}
