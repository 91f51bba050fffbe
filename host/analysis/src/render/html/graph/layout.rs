//! Places the children of each box in ranks, with dugong, a port of dagre. Boxes of one structure share a layout.

use std::collections::BTreeMap;

use dugong::graphlib::{Graph, GraphOptions};
use dugong::{EdgeLabel, GraphLabel, NodeLabel};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Part;
use super::tree::holders;

/// Of a closed box, in pixels. The script has the same figure.
const BOX_WIDTH: f64 = 204.0;
const BOX_GAP: f64 = 22.0;
const EDGE_GAP: f64 = 12.0;
/// Only the ranks are kept of the heights, so any will do.
const RANK_HEIGHT: f64 = 20.0;
/// More would be a blur, as in a DenseNet. The longest are left out.
const MOST_EDGES: usize = 120;

/// Between places: the children, then the port where data comes into the box, then the one where it leaves.
type Edge = (usize, usize);

#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Layouts {
    all: Vec<Layout>,
    #[serde(skip)]
    known: FxHashMap<(usize, Vec<Edge>), usize>,
}

#[derive(Serialize)]
struct Layout {
    /// The middle and the rank of each place. Null for a port that isn't used.
    places: Vec<Option<(i32, usize)>>,
    /// For each edge: its two places, and where it passes each rank between them.
    routes: Vec<(usize, usize, Vec<i32>)>,
}

impl Layouts {
    pub(super) fn arrange(&mut self, parts: &mut [Part]) {
        let mut readers = vec![Vec::new(); parts.len()];
        for (id, part) in parts.iter().enumerate() {
            part.sources.iter().for_each(|&source| readers[source].push(id));
        }
        for id in 0..parts.len() {
            let count = parts[id].children.len();
            if count == 0 {
                continue;
            }
            let mut edges: Vec<(Edge, bool)> = edges_in(parts, id, &readers).into_iter().collect();
            let left_out = edges.len().saturating_sub(MOST_EDGES);
            if left_out > 0 {
                edges.sort_by_key(|&((from, to), is_border)| (!is_border, from.abs_diff(to)));
                edges.truncate(MOST_EDGES);
            }
            let key = (count, edges.iter().map(|&(edge, _)| edge).collect::<Vec<_>>());
            let layout = self.known.entry(key).or_insert_with_key(|(count, edges)| {
                self.all.push(lay_out(*count, edges).unwrap_or_else(|| in_a_column(*count, edges)));
                self.all.len() - 1
            });
            parts[id].layout = Some(*layout);
            parts[id].borders = (0..edges.len()).filter(|&route| edges[route].1).collect();
            parts[id].edges_left_out = left_out;
        }
    }
}

/// The edges among a box's children and ports, each with whether data changes device along it.
fn edges_in(parts: &[Part], id: usize, readers: &[Vec<usize>]) -> BTreeMap<Edge, bool> {
    let holders = holders(parts, &parts[id].children);
    let (entry, exit) = (parts[id].children.len(), parts[id].children.len() + 1);
    let mut edges = BTreeMap::<Edge, bool>::new();
    for (&leaf, &place) in &holders {
        let inward = parts[leaf].sources.iter().map(|other| (other, (*holders.get(other).unwrap_or(&entry), place)));
        let outward =
            readers[leaf].iter().filter(|other| !holders.contains_key(other)).map(|other| (other, (place, exit)));
        for (&other, edge) in inward.chain(outward).filter(|(_, (from, to))| from != to) {
            *edges.entry(edge).or_default() |= parts[leaf].is_across_from(&parts[other]);
        }
    }
    edges
}

fn lay_out(count: usize, edges: &[Edge]) -> Option<Layout> {
    let (entry, exit) = (count, count + 1);
    let is_used = |place: usize| place < count || edges.iter().any(|&(from, to)| from == place || to == place);
    let mut graph = Graph::new(GraphOptions { multigraph: true, compound: true, directed: true });
    graph.set_graph(GraphLabel { nodesep: BOX_GAP, edgesep: EDGE_GAP, ranksep: RANK_HEIGHT, ..GraphLabel::default() });
    // Modules may feed each other in a circle, which is broken where a walk from the first place closes it.
    for place in [entry].into_iter().chain(0..count).chain([exit]).filter(|&place| is_used(place)) {
        let width = if place < count { BOX_WIDTH } else { 1.0 };
        graph.set_node(place.to_string(), NodeLabel { width, height: RANK_HEIGHT, ..NodeLabel::default() });
    }
    // Unseen edges keep the ports above and below all else.
    let firsts = (0..count).filter(|&place| edges.iter().all(|edge| edge.1 != place)).map(|place| (entry, place));
    let lasts = (0..count).filter(|&place| edges.iter().all(|edge| edge.0 != place)).map(|place| (place, exit));
    let unseen = firsts.chain(lasts).filter(|&(from, to)| is_used(from) && is_used(to));
    for ((from, to), weight) in edges.iter().map(|&edge| (edge, 2.0)).chain(unseen.map(|edge| (edge, 1.0))) {
        graph.set_edge_with_label(from.to_string(), to.to_string(), EdgeLabel { weight, ..EdgeLabel::default() });
    }
    dugong::layout(&mut graph).ok()?;

    let place = |place: usize| {
        let node: &NodeLabel = graph.node(&place.to_string())?;
        Some((node.x?.round() as i32, (node.y? / (2.0 * RANK_HEIGHT)) as usize))
    };
    // An edge has a point at each end, in each gap between ranks, and in each rank that it passes.
    let route = |&(from, to): &Edge| {
        let points = &graph.edge(&from.to_string(), &to.to_string(), None)?.points;
        let passes = points.get(2..points.len().saturating_sub(1))?.iter().step_by(2);
        Some((from, to, passes.map(|point| point.x.round() as i32).collect()))
    };
    Some(Layout { places: (0..=exit).map(place).collect(), routes: edges.iter().map(route).collect::<Option<_>>()? })
}

/// For a graph that dugong refuses: one box a rank, with the longer edges beside them.
fn in_a_column(count: usize, edges: &[Edge]) -> Layout {
    let rank = |place: usize| if place == count { 0 } else { place.min(count) + 1 };
    let route = |&(from, to): &Edge| (from, to, vec![BOX_WIDTH as i32; rank(from).abs_diff(rank(to)) - 1]);
    Layout { places: (0..count + 2).map(|it| Some((0, rank(it)))).collect(), routes: edges.iter().map(route).collect() }
}
