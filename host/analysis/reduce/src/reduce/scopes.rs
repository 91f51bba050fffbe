//! The lines of the scope trees.

use std::cmp::Reverse;

use super::tree::{Node, Tree};
use super::view::{MEASURES, View};
use crate::report::{Measure, ScopeNode};
use crate::stats;

/// Each node followed by its descendants, the costliest first, and loading before inference.
pub fn lines(view: &View, tree: &Tree) -> Vec<ScopeNode> {
    let nodes = &tree.nodes;
    let mut measures: Vec<Option<Measure>> = Vec::with_capacity(nodes.len());
    let mut children = vec![Vec::new(); nodes.len()];
    let mut roots = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let is_restated = view.operator(node.subject).is_some_and(|operator| operator.restates_scopes);
        let measure = measure_of(node, node.parent.and_then(|parent| measures[parent])).filter(|_| !is_restated);
        measures.push(measure);
        if let Some(measure) = measure {
            node.parent.map_or(&mut roots, |parent| &mut children[parent]).push((index, measure));
        }
    }
    let total = |(index, measure): (usize, Measure)| nodes[index].totals[measure as usize].unwrap_or(0);
    for siblings in children.iter_mut().chain([&mut roots]) {
        siblings.sort_by_key(|&(index, measure)| {
            let node = &nodes[index];
            (!node.is_load, measure, Reverse(total((index, measure))), view.numbering.key(node.subject))
        });
    }

    let mut lines = Vec::new();
    let mut pending: Vec<_> = roots.into_iter().rev().map(|root| (root, 0)).collect();
    while let Some(((index, measure), depth)) = pending.pop() {
        let node = &nodes[index];
        let whole = total((index, measure));
        let parts = stats::sum_known(children[index].iter().map(|&child| (child.1 == measure).then(|| total(child))));
        let unaccounted = parts.map(|parts| whole.saturating_sub(node.covered[measure as usize].min(parts)));
        let parent = node.parent.filter(|&parent| measures[parent] == Some(measure));
        lines.push(ScopeNode {
            name: view.name(node.subject).to_owned(),
            depth,
            is_load: node.is_load,
            kind: view.scope_kind(node.subject),
            operator: view.numbering.row(node.subject),
            calls: node.calls,
            measure,
            total: whole,
            share_of_parent: parent.and_then(|parent| stats::ratio(whole as f64, total((parent, measure)) as f64)),
            unaccounted,
            overlap: parts.zip(unaccounted).map_or(0, |(parts, left)| parts.saturating_sub(whole - left)),
        });
        pending.extend(children[index].iter().rev().map(|&child| (child, depth + 1)));
    }
    lines
}

/// Its parent's where it can be, so that they add up; else the one that the capture gives. None if it has no cost.
fn measure_of(node: &Node, parent: Option<Measure>) -> Option<Measure> {
    let given = MEASURES.into_iter().filter(|&measure| node.is_given[measure as usize]);
    parent.into_iter().chain(given).chain(MEASURES).find(|&measure| node.totals[measure as usize].is_some())
}
