//! `--by scope` and `--by track`.

use super::cell;
use crate::prose::word;
use crate::rank::Filter;
use crate::render::View;
use crate::render::document::{Column, Document, Table};
use crate::report::{Measure, Profile, ScopeNode, Settings};
use crate::units;

pub fn scopes(document: &mut Document, profile: &Profile, settings: &Settings, view: &View) {
    if profile.scopes.is_empty() {
        return document.note("No scopes: the capture has no runs, calls or nesting.");
    }
    let filter = Filter::new(settings.filter.as_deref());
    for (heading, is_load) in [("Load and compile", true), ("Inference", false)] {
        let nodes: Vec<&ScopeNode> = profile.scopes.iter().filter(|node| node.is_load == is_load).collect();
        if !nodes.is_empty() {
            document.heading(if profile.runs.measured.is_some() || is_load { heading } else { "Scopes" });
            let most_leaves = if view.explain && view.all_rows { usize::MAX } else { settings.top };
            document.table(scope_table(&nodes, most_leaves, &filter));
        }
    }
}

/// What is yet to be said under a node.
#[derive(Default)]
struct Open<'a> {
    node: Option<&'a ScopeNode>,
    operators_shown: usize,
    /// The leaves left out, and their total, in time and in cycles.
    hidden: [(u64, u64); 2],
}

/// Under each node, leaves that don't pass `filter` and operators past the first `most_operators` make one line.
pub fn scope_table(nodes: &[&ScopeNode], most_operators: usize, filter: &Filter) -> Table {
    let mut table = Table::new([
        Column::name("Scope"),
        Column::number("Total"),
        Column::number("Of parent"),
        Column::text("[count x mean]"),
    ]);
    let mut open = vec![Open::default()];
    for (index, &node) in nodes.iter().enumerate() {
        while open.len() > node.depth as usize + 1 {
            close(&mut table, &mut open);
        }
        let is_leaf = nodes.get(index + 1).is_none_or(|next| next.depth <= node.depth);
        let (depth, is_operator) = (open.len() - 1, node.operator.is_some());
        let parent = &mut open[depth];
        if is_leaf && (!filter.passes(&node.name, "") || is_operator && parent.operators_shown >= most_operators) {
            let (count, total) = &mut parent.hidden[usize::from(node.measure == Measure::Cycles)];
            *count += 1;
            *total = total.saturating_add(node.total);
            continue;
        }
        parent.operators_shown += usize::from(is_operator);
        let mean = units::cost(node.total as f64 / node.calls.max(1) as f64, node.measure);
        let calls = cell((node.calls > 0).then_some(node.calls), |calls| format!("[{} x {mean}]", units::exact(calls)));
        let total = units::cost(node.total as f64, node.measure);
        table.row([node.name.clone(), total, cell(node.share_of_parent, units::percent), calls]).depth = depth;
        open.push(Open { node: Some(node), ..Open::default() });
    }
    while !open.is_empty() {
        close(&mut table, &mut open);
    }
    table
}

fn close(table: &mut Table, open: &mut Vec<Open>) {
    let Some(Open { node, hidden, .. }) = open.pop() else { return };
    let mut line = |name: String, total: u64, measure: Measure| {
        let whole = node.filter(|node| node.measure == measure && node.total > 0);
        let share = cell(whole, |node| units::percent(total as f64 / node.total as f64));
        let row = table.row([name, units::cost(total as f64, measure), share]);
        row.depth = open.len();
        row.is_minor = true;
    };
    for ((count, total), measure) in hidden.into_iter().zip([Measure::TimeNs, Measure::Cycles]) {
        if count > 0 {
            line(format!("{} more", units::exact(count)), total, measure);
        }
    }
    let Some(node) = node else { return };
    for (name, total) in [("[unaccounted]", node.unaccounted.unwrap_or(0)), ("[less overlap]", node.overlap)] {
        if total > 0 {
            line(name.to_owned(), total, node.measure);
        }
    }
}

pub fn tracks(document: &mut Document, profile: &Profile, settings: &Settings) {
    if profile.tracks.is_empty() {
        return document.note("No tracks: the capture has no timestamps.");
    }
    let filter = Filter::new(settings.filter.as_deref());
    let texts = [Column::name("Track"), Column::text("Kind"), Column::text("Clock")];
    let mut table = Table::new(texts.into_iter().chain(["Events", "Busy"].map(Column::number)));
    for track in profile.tracks.iter().filter(|track| filter.passes(&track.name, &word(&track.kind))) {
        let busy = cell(track.busy, |busy| units::cost(busy as f64, Measure::of(track.timebase)));
        table.row([track.name.clone(), word(&track.kind), word(&track.timebase), units::exact(track.events), busy]);
    }
    document.table(table);
}
