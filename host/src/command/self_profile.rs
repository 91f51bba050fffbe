//! `--self-profile`: wmk's own spans, as the same tree that `--by scope` prints.

use wmk_analysis::rank::Filter;
use wmk_analysis::render::document::Document;
use wmk_analysis::render::{sections, text};
use wmk_analysis::report::ScopeNode;

use crate::system::logging::{self, Timing};

pub fn print() {
    let nodes = tree(&logging::take_timings().iter().collect::<Vec<_>>(), 0, None);
    let mut document = Document::default();
    document.heading("wmk's own time");
    document.table(sections::scope_table(&nodes.iter().collect::<Vec<_>>(), usize::MAX, &Filter::new(None)));
    let _ = text::write(&document, &mut anstream::stderr().lock());
}

/// The nodes at `depth` and below, of timings that share their path above it. Siblings come in order of first end.
fn tree(timings: &[&Timing], depth: usize, parent_total: Option<u64>) -> Vec<ScopeNode> {
    let mut names: Vec<&String> = Vec::new();
    for name in timings.iter().filter_map(|timing| timing.path.get(depth)) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let mut nodes = Vec::new();
    for name in names {
        let under = timings.iter().copied().filter(|timing| timing.path.get(depth) == Some(name));
        let (own, below): (Vec<&Timing>, Vec<&Timing>) = under.partition(|timing| timing.path.len() == depth + 1);
        let total = own.iter().map(|timing| timing.duration_ns).sum();
        let descendants = tree(&below, depth + 1, Some(total));
        let children: u64 =
            descendants.iter().filter(|node| node.depth as usize == depth + 1).map(|node| node.total).sum();
        nodes.push(ScopeNode {
            name: name.clone(),
            depth: depth as u32,
            calls: own.len() as u64,
            total,
            share_of_parent: parent_total.map(|whole| total as f64 / whole.max(1) as f64),
            unaccounted: (!descendants.is_empty()).then(|| total.saturating_sub(children)),
            overlap: children.saturating_sub(total),
            ..ScopeNode::default()
        });
        nodes.extend(descendants);
    }
    nodes
}
