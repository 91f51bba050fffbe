//! A bounded stretch of events that stands for the capture, and the events around its longest gaps.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use wmk_plugin_api::{NONE, ScopeKind, SpanId};

use super::activity::{Activity, Hole};
use super::costs::run_number;
use super::view::{Placed, View};
use crate::report::{Counter, Timeline, TimelineEvent};

/// The surroundings of the gaps take at most one part in this many of the timeline.
const GAPS_PART: usize = 4;
/// A host call, the call that it lies in, and the one around that.
const CALLS_OVER_A_GAP: usize = 3;
/// How many spans before a gap are searched for calls that reach into it. The bound keeps this cheap on any capture.
const LOOK_BACK: usize = 10_000;

/// At most `limit` spans, and as many counter samples.
pub fn window(view: &View, activity: &Activity, limit: usize) -> Option<Timeline> {
    let total_events = view.order.len() + view.events.counters.len();
    if limit == 0 || total_events == 0 {
        return None;
    }
    let ranges = with_gaps(view, &activity.holes, limit);
    let mut timeline =
        Timeline { total_events: total_events as u64, total_duration: activity.duration(view), ..Timeline::default() };
    let (mut names, mut ids) = (FxHashMap::default(), FxHashMap::default());
    for Placed { id, span, .. } in ranges.iter().cloned().flatten().map(|id| view.span(id)) {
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
    timeline.counters = counters(view, &ranges, limit);
    Some(timeline)
}

/// The ids to keep, in order: one long stretch, and short ones at the gaps that lie outside it.
fn with_gaps(view: &View, holes: &[Hole], limit: usize) -> Vec<Range<usize>> {
    let stretch = choose(view, limit);
    let is_inside = |hole: &Hole| stretch.contains(&hole.before) && stretch.contains(&hole.after);
    let spans_an_edge = (limit / GAPS_PART / holes.len().max(1)).saturating_sub(CALLS_OVER_A_GAP) / 2;
    if spans_an_edge == 0 || holes.iter().all(is_inside) {
        return vec![stretch];
    }
    let around = |id: usize| {
        let first = id.saturating_sub(spans_an_edge / 2);
        first..view.order.len().min(first + spans_an_edge)
    };
    let mut ranges = vec![choose(view, limit - limit / GAPS_PART)];
    for hole in holes {
        ranges.extend([around(hole.before), around(hole.after)]);
        ranges.extend(calls_over(view, hole).map(|id| id..id + 1));
    }
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let do_touch = later.start <= earlier.end;
        earlier.end = if do_touch { earlier.end.max(later.end) } else { earlier.end };
        do_touch
    });
    ranges
}

/// The ids of the scopes that cover most of a gap, the innermost first among equals. They may begin long before it.
fn calls_over(view: &View, hole: &Hole) -> impl Iterator<Item = usize> {
    let (start, end) = (view.span(hole.before).span.end(), view.span(hole.after).span.start);
    let overlap = |Placed { id, span, .. }| {
        let (from, until) = (span.start.max(start), span.end().min(end));
        (from < until && span.subject.as_operator().is_none()).then(|| Reverse((until.abs_diff(from), id)))
    };
    let mut calls: Vec<_> =
        view.spans_in(hole.before.saturating_sub(LOOK_BACK)..hole.after).filter_map(overlap).collect();
    calls.sort_unstable();
    calls.into_iter().take(CALLS_OVER_A_GAP).map(|Reverse((_, id))| id)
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

/// The samples from the start of each range to the span that follows it, evenly thinned to `limit`.
fn counters(view: &View, ranges: &[Range<usize>], limit: usize) -> Vec<Counter> {
    let start_of = |id: usize| view.span(id).span.start;
    let period = |range: &Range<usize>| {
        let from = if range.start == 0 { i64::MIN } else { start_of(range.start) };
        from..=if range.end == view.order.len() { i64::MAX } else { start_of(range.end) }
    };
    let periods: Vec<_> = ranges.iter().map(period).collect();
    let mut points = BTreeMap::<u32, Vec<_>>::new();
    for sample in
        view.events.counters.iter().filter(|sample| periods.iter().any(|period| period.contains(&sample.time)))
    {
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
