//! A bounded stretch of events that stands for the capture, and those around its longest gaps and slowest calls.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;
use wmk_plugin_api::{NONE, ScopeKind, Span, SpanId};

use super::activity::{Activity, Hole};
use super::costs::{Costs, run_number};
use super::counters;
use super::view::{Placed, View};
use crate::report::{Timeline, TimelineEvent};

/// The surroundings of the gaps take at most one part in this many of the timeline.
const GAPS_PART: usize = 4;
/// The same for the surroundings of the slowest calls, and for the spans that are under way as a stretch begins.
const CALLS_PART: usize = 16;
const UNDER_WAY_PART: usize = 8;
const SPANS_AT_A_CALL: usize = 9;
/// A host call, the call that it lies in, and the one around that.
const CALLS_OVER_A_GAP: usize = 3;
/// How many spans are searched for the calls that reach into a gap, or for a launch among those that start with it.
/// The bound keeps this cheap on any capture.
const MOST_SEARCHED: usize = 10_000;

/// At most `limit` spans, and as many counter samples.
pub fn window(view: &View, activity: &Activity, costs: &Costs, limit: usize) -> Option<Timeline> {
    let total_events = view.span_count + view.events.counters.len();
    if limit == 0 || total_events == 0 {
        return None;
    }
    let (main, others) = stretches(view, &activity.holes, costs, limit);
    let (kept, main) = with_context(view, main, &others, limit);
    let mut timeline =
        Timeline { total_events: total_events as u64, total_duration: activity.duration(view), ..Timeline::default() };
    let (mut names, mut ids) = (FxHashMap::default(), FxHashMap::default());
    for Placed { id, span, .. } in kept.into_iter().map(|id| view.span(id)) {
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
    timeline.counters = counters::within(view, &[others, vec![main]].concat(), limit);
    Some(timeline)
}

/// The ids of one long stretch, and of short ones at the gaps and the slowest calls if any lies outside it.
fn stretches(view: &View, holes: &[Hole], costs: &Costs, limit: usize) -> (Range<usize>, Vec<Range<usize>>) {
    let around = |id: usize, length: usize| {
        let first = id.saturating_sub(length / 2);
        first..view.span_count.min(first + length)
    };
    let spans_an_edge = (limit / GAPS_PART / holes.len().max(1)).saturating_sub(CALLS_OVER_A_GAP) / 2;
    let holes = if spans_an_edge == 0 { &[] } else { holes };
    let mut slowest: Vec<(u64, usize)> = costs.slowest_spans.iter().flatten().copied().collect();
    slowest.sort_unstable_by_key(|&(cost, id)| (Reverse(cost), id));
    slowest.truncate(limit / CALLS_PART / SPANS_AT_A_CALL);

    let whole = choose(view, limit);
    let edges = || holes.iter().flat_map(|hole| [hole.before, hole.after]);
    if edges().chain(slowest.iter().map(|&(_, id)| id)).all(|id| whole.contains(&id)) {
        return (whole, Vec::new());
    }
    let mut others: Vec<_> = edges().map(|id| around(id, spans_an_edge)).collect();
    others.extend(holes.iter().flat_map(|hole| calls_over(view, hole)).map(|id| id..id + 1));
    others.extend(slowest.iter().map(|&(_, id)| around(id, SPANS_AT_A_CALL)));
    let taken: usize = others.iter().map(Range::len).sum();
    (choose(view, limit - taken), others)
}

/// Adds what the stretches can't be read without: the spans under way as each begins, and each dispatch's launch. The
/// main stretch gives up its end for them, and is returned as it is left.
fn with_context(
    view: &View,
    main: Range<usize>,
    others: &[Range<usize>],
    limit: usize,
) -> (BTreeSet<usize>, Range<usize>) {
    let firsts: BTreeSet<usize> = others.iter().chain([&main]).filter(|it| !it.is_empty()).map(|it| it.start).collect();
    let mut before = under_way(view, &firsts);
    before.sort_unstable_by_key(|&id| (view.span(id).span.subject.as_operator().is_none(), Reverse(id)));
    before.truncate(limit / UNDER_WAY_PART);
    let aside: Vec<usize> = others.iter().cloned().flatten().chain(before).collect();
    let launches = launches_of(view, aside.iter().copied().chain(main.clone()));

    let mut kept: BTreeSet<usize> =
        aside.iter().flat_map(|id| [Some(id), launches.get(id)]).flatten().copied().collect();
    for id in main.clone() {
        let wanted = [Some(id), launches.get(&id).copied().filter(|_| limit > 1)];
        if kept.len() + wanted.iter().flatten().filter(|id| !kept.contains(id)).count() > limit {
            return (kept, main.start..id);
        }
        kept.extend(wanted.into_iter().flatten());
    }
    (kept, main)
}

/// The spans that began before one of `firsts`, and last beyond its start. Without them a busy lane would be blank.
fn under_way(view: &View, firsts: &BTreeSet<usize>) -> Vec<usize> {
    let mut found = Vec::new();
    let mut from = 0;
    for &first in firsts {
        let opening = view.span(first).span;
        let reaches =
            |span: &Span| span.end() > opening.start && view.measure(span.track) == view.measure(opening.track);
        found.extend(view.spans_in(from..first).filter(|placed| reaches(&placed.span)).map(|placed| placed.id));
        from = first;
    }
    found
}

/// By the id of each of these spans that has a launch, the id of that.
fn launches_of(view: &View, ids: impl Iterator<Item = usize>) -> FxHashMap<usize, usize> {
    let id_of = |span: &Span| {
        let mut starting = view.leaders_from(span.start).take(MOST_SEARCHED);
        starting.find(|placed| placed.span.id == span.id).map(|placed| placed.id)
    };
    let dispatches: FxHashMap<SpanId, usize> = ids.map(|id| (view.span(id).span.id, id)).collect();
    let mut launches = FxHashMap::<usize, usize>::default();
    for flow in &view.events.flows {
        if let Some(&dispatch) = dispatches.get(&flow.to)
            && let Some(launch) = view.events.span(flow.from).and_then(id_of)
        {
            launches.entry(dispatch).and_modify(|known| *known = launch.max(*known)).or_insert(launch);
        }
    }
    launches
}

/// The ids of the scopes that cover most of a gap, the innermost first among equals. They may begin long before it.
fn calls_over(view: &View, hole: &Hole) -> impl Iterator<Item = usize> {
    let (start, end) = (view.span(hole.before).span.end(), view.span(hole.after).span.start);
    let overlap = |Placed { id, span, .. }| {
        let (from, until) = (span.start.max(start), span.end().min(end));
        (from < until && span.subject.as_operator().is_none()).then(|| Reverse((until.abs_diff(from), id)))
    };
    let mut calls: Vec<_> =
        view.spans_in(hole.before.saturating_sub(MOST_SEARCHED)..hole.after).filter_map(overlap).collect();
    calls.sort_unstable();
    calls.into_iter().take(CALLS_OVER_A_GAP).map(|Reverse((_, id))| id)
}

/// All that follows loading and warm-up if it fits; else the middle of it, in whole runs where they fit.
fn choose(view: &View, limit: usize) -> Range<usize> {
    let (first, count) = (first_steady(view), view.span_count);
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
