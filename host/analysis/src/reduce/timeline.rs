//! A bounded stretch of events that stands for the capture.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use wmk_plugin_api::{NONE, ScopeKind, SpanId};

use super::activity::Activity;
use super::costs::run_number;
use super::view::{Placed, View};
use crate::report::{Counter, Timeline, TimelineEvent};

/// At most `limit` consecutive spans, and as many counter samples.
pub fn window(view: &View, activity: &Activity, limit: usize) -> Option<Timeline> {
    let total_events = view.order.len() + view.events.counters.len();
    if limit == 0 || total_events == 0 {
        return None;
    }
    let range = choose(view, limit);
    let mut timeline =
        Timeline { total_events: total_events as u64, total_duration: activity.duration(view), ..Timeline::default() };
    let (mut names, mut ids) = (FxHashMap::default(), FxHashMap::default());
    for Placed { id, span, .. } in range.clone().map(|id| view.span(id)) {
        ids.insert(span.id, id as u64);
        let name = *names.entry(view.numbering.key(span.subject)).or_insert_with(|| {
            timeline.names.push(view.name(span.subject).to_owned());
            timeline.names.len() as u32 - 1
        });
        timeline.events.push(TimelineEvent {
            id: id as u64,
            track: view.numbering.track_of[span.track.0 as usize],
            name,
            start: view.since_origin(span.track, span.start),
            duration: span.duration.unsigned_abs(),
            operator: view.numbering.row(span.subject),
            run: run_number(span.run),
        });
    }
    let flows = view.events.flows.iter();
    timeline.flows = flows.filter_map(|flow| Some([*ids.get(&flow.from)?, *ids.get(&flow.to)?])).collect();
    timeline.flows.sort_unstable();
    timeline.counters = counters(view, range, limit);
    Some(timeline)
}

/// All that follows loading and warm-up if it fits; else the middle of it, in whole runs where they fit.
fn choose(view: &View, limit: usize) -> Range<usize> {
    let (first, count) = (first_steady(view), view.order.len());
    if count - first <= limit {
        return first..count;
    }
    let starts_anew = |id: &usize| {
        let (previous, span) = (view.span(id - 1).span, view.span(*id).span);
        if view.runs.are_marked() { span.run != NONE && span.run != previous.run } else { span.parent == SpanId::NONE }
    };
    let middle = first + (count - first - limit) / 2;
    let start = (middle.saturating_sub(limit).max(first).max(1)..=middle).rev().find(starts_anew).unwrap_or(middle);
    let end = (start + limit / 2 + 1..=start + limit).rev().find(starts_anew).unwrap_or(start + limit);
    start..end
}

fn first_steady(view: &View) -> usize {
    let of_measured_run = |placed: &Placed| placed.span.run != NONE && view.runs.is_measured(placed.span.run);
    if let Some(first) = view.runs.are_marked().then(|| view.spans().find(of_measured_run)).flatten() {
        return first.id;
    }
    let Some(operator) = view.spans().find(|placed| placed.span.subject.as_operator().is_some()) else { return 0 };
    let before = || view.spans().take(operator.id);
    let loads = before().filter(|placed| view.scope_kind(placed.span.subject) == Some(ScopeKind::Load));
    let loaded = loads.map(|placed| placed.span.end()).max().unwrap_or(i64::MIN);
    before().find(|placed| placed.span.start >= loaded).unwrap_or(operator).id
}

/// The samples between the spans on either side of `range`, evenly thinned to `limit`.
fn counters(view: &View, range: Range<usize>, limit: usize) -> Vec<Counter> {
    let start_of = |id: usize| view.span(id).span.start;
    let from = if range.start == 0 { i64::MIN } else { start_of(range.start) };
    let until = if range.end == view.order.len() { i64::MAX } else { start_of(range.end) };
    let mut points = BTreeMap::<u32, Vec<_>>::new();
    for sample in view.events.counters.iter().filter(|sample| (from..=until).contains(&sample.time)) {
        let track = view.numbering.track_of[sample.track.0 as usize];
        points.entry(track).or_default().push((view.since_origin(sample.track, sample.time), sample.value));
    }
    let stride = points.values().map(Vec::len).sum::<usize>().div_ceil(limit).max(1);
    let thinned = |(track, mut points): (u32, Vec<(u64, f64)>)| {
        points.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        Counter { track, points: points.into_iter().step_by(stride).collect() }
    };
    points.into_iter().map(thinned).collect()
}
