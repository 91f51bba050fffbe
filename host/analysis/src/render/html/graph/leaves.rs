//! The nodes that are drawn, with the model's inputs and outputs.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::Facts;
use super::marks::Mark;
use super::{Kind, Part};
use crate::onnx_ops::QDQ;
use crate::rank::module_in_name;
use crate::report::GraphNode;

/// With more inputs and outputs, as a KV cache has, each is drawn in the module that uses it.
const MOST_AT_THE_TOP: usize = 8;
/// Deeper levels of a name are no modules to speak of.
const MOST_LEVELS: usize = 16;

/// Each after those that it reads. Quantising and arithmetic on shapes would be most of the boxes, so such a node is
/// drawn only if it has a cost or a mark.
pub fn of<'a>(nodes: &[GraphNode], facts: Vec<Facts<'a>>, marks: &[Mark]) -> Vec<Part<'a>> {
    let marked: BTreeSet<usize> = marks.iter().flat_map(|mark| mark.parts.iter().copied()).collect();
    let mut parts: Vec<Part> = Vec::new();
    let mut inputs = BTreeMap::<&str, usize>::new();
    // By node, the leaves that stand for its results.
    let mut results: Vec<Vec<usize>> = Vec::new();
    for (index, ((node, facts), levels)) in nodes.iter().zip(facts).zip(modules(nodes)).enumerate() {
        let is_notable =
            !facts.operators.is_empty() || marked.contains(&index) || node.shapes_only && facts.fallback.is_some();
        if node.shapes_only && !is_notable && node.model_outputs.is_empty() {
            results.push(Vec::new());
            continue;
        }
        let mut sources: Vec<usize> =
            node.reads.iter().filter_map(|&read| results.get(read as usize)).flatten().copied().collect();
        for name in &node.model_inputs {
            sources.push(*inputs.entry(name).or_insert_with(|| add(&mut parts, end(Kind::Input, name, Vec::new()))));
        }
        sources.sort_unstable();
        sources.dedup();
        if is_notable || !QDQ.contains(&&*node.op_type) {
            let title = node.op_type.clone();
            let name = node.name.rsplit('/').next().unwrap_or_default().to_owned();
            let leaf = Part { title, name, node: Some(index), facts, levels, sources, ..Part::default() };
            sources = vec![add(&mut parts, leaf)];
        }
        for name in &node.model_outputs {
            add(&mut parts, end(Kind::Output, name, sources.clone()));
        }
        results.push(sources);
    }
    if parts.iter().filter(|part| part.kind != Kind::Node).count() > MOST_AT_THE_TOP {
        move_ends_inward(&mut parts);
    }
    parts
}

fn add<'a>(parts: &mut Vec<Part<'a>>, leaf: Part<'a>) -> usize {
    let id = parts.len();
    parts.push(Part { leaves: vec![id], ..leaf });
    id
}

fn end<'a>(kind: Kind, name: &str, sources: Vec<usize>) -> Part<'a> {
    Part { kind, title: name.to_owned(), name: name.to_owned(), sources, ..Part::default() }
}

/// The levels of each node's module. An optimiser or a scripted function leaves nodes with no path in their names, and
/// those go in the module that their neighbours in the file share.
fn modules(nodes: &[GraphNode]) -> Vec<Vec<String>> {
    let own = |node: &GraphNode| {
        let module = node.module.clone().or_else(|| module_in_name(&node.name));
        let module = module.or_else(|| node.name.contains('/').then(String::new))?;
        Some(module.split('/').filter(|level| !level.is_empty()).take(MOST_LEVELS).map(str::to_owned).collect())
    };
    let own: Vec<Option<Vec<String>>> = nodes.iter().map(own).collect();
    let mut modules: Vec<Vec<String>> = Vec::new();
    for run in own.chunk_by(|a, _| a.is_none()) {
        let after = run[run.len() - 1].as_deref().unwrap_or_default();
        let between = shared(modules.last().map_or(&[], Vec::as_slice), after);
        modules.extend(run.iter().map(|levels| levels.as_ref().unwrap_or(&between).clone()));
    }
    modules
}

fn shared(first: &[String], second: &[String]) -> Vec<String> {
    first.iter().zip(second).take_while(|(a, b)| a == b).map(|(level, _)| level.clone()).collect()
}

/// Puts each input and output in the innermost module that holds all its neighbours.
fn move_ends_inward(parts: &mut [Part]) {
    let mut homes = BTreeMap::<usize, Vec<String>>::new();
    for (reader, part) in parts.iter().enumerate() {
        let links = part.sources.iter().flat_map(|&source| [(source, reader), (reader, source)]);
        for (end, neighbour) in links.filter(|&(end, _)| parts[end].kind != Kind::Node) {
            let levels = &parts[neighbour].levels;
            homes.entry(end).and_modify(|home| *home = shared(home, levels)).or_insert_with(|| levels.clone());
        }
    }
    for (end, home) in homes {
        parts[end].levels = home;
    }
}
