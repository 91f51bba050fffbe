//! Why the device was idle: its longest gaps, and how launches kept up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wmk_plugin_api::{ScopeKind, Subject};

use super::activity::{Activity, Hole};
use super::union::Union;
use super::view::{TIME, View};
use crate::report::{Gap, HostCall, HostDetail, Launches, Measure, Nanos};
use crate::stats;

const CALLS_IN_A_GAP: usize = 5;

pub fn detail(view: &View, activity: &Activity) -> Option<HostDetail> {
    (activity.overall[TIME].dispatches > 0)
        .then(|| HostDetail { gaps: gaps(view, &activity.holes), launches: launches(view) })
}

fn gaps(view: &View, holes: &[Hole]) -> Vec<Gap> {
    let gap = |(hole, host_calls): (&Hole, _)| {
        let (before, after) = (view.span(hole.before).span, view.span(hole.after).span);
        Gap {
            start_ns: Nanos(view.since_origin(before.track, before.end())),
            duration_ns: Nanos(hole.length),
            before: view.name(before.subject).to_owned(),
            before_event: hole.before as u64,
            after: view.name(after.subject).to_owned(),
            after_event: hole.after as u64,
            host_calls,
        }
    };
    holes.iter().zip(host_calls(view, holes)).map(gap).collect()
}

/// What the calls of one name have of a gap.
#[derive(Default)]
struct Presence {
    covered: Union,
    /// Less that of the calls inside them.
    own: i128,
}

/// For each hole, the calls that cover most of it. One that only holds others comes after them.
fn host_calls(view: &View, holes: &[Hole]) -> Vec<Vec<HostCall>> {
    let is_host_work = |kind| !matches!(kind, ScopeKind::Run | ScopeKind::Execute | ScopeKind::Task);
    let is_host_call = |subject: Subject| view.scope_kind(subject).is_some_and(is_host_work);
    let bounds = |hole: &Hole| (view.span(hole.before).span.end(), view.span(hole.after).span.start);
    let mut found: Vec<_> = holes.iter().map(|hole| (bounds(hole), BTreeMap::<&str, Presence>::new())).collect();
    if view.profile.scopes.iter().any(|scope| is_host_work(scope.kind)) {
        let last = holes.iter().map(|hole| hole.after).max().unwrap_or(0);
        let calls = view
            .leaders()
            .take_while(|placed| placed.id < last)
            .map(|placed| placed.span)
            .filter(|span| is_host_call(span.subject));
        for call in calls.filter(|call| !call.is_echo() && view.measure(call.track) == Measure::TimeNs) {
            for ((start, end), by_name) in &mut found {
                let (from, until) = (call.start.max(*start), call.end().min(*end));
                if from >= until {
                    continue;
                }
                let length = i128::from(until.abs_diff(from));
                let presence = by_name.entry(view.name(call.subject)).or_default();
                presence.covered.add(from, until);
                presence.own += length;
                if let Some(outer) = view.events.span(call.parent).filter(|outer| is_host_call(outer.subject)) {
                    by_name.entry(view.name(outer.subject)).or_default().own -= length;
                }
            }
        }
    }
    let longest = |(_, by_name): (_, BTreeMap<&str, Presence>)| {
        let mut calls: Vec<_> = by_name.into_iter().filter(|(_, it)| it.covered.length > 0).collect();
        calls.sort_by_key(|(_, it)| Reverse(it.own.min(it.covered.length.into())));
        let call =
            |(name, it): (&str, Presence)| HostCall { name: name.to_owned(), overlap_ns: Nanos(it.covered.length) };
        calls.into_iter().take(CALLS_IN_A_GAP).map(call).collect()
    };
    found.into_iter().map(longest).collect()
}

fn launches(view: &View) -> Option<Launches> {
    let (mut delays, mut has_lengths) = (Vec::new(), false);
    // The kernels of a replayed graph share one launch, which counts once, and which they cover together.
    let mut launched = vec![false; view.events.spans.len()];
    let mut uncovered = FxHashMap::default();
    for flow in &view.events.flows {
        if view.events.position(flow.from).is_some_and(|launch| std::mem::replace(&mut launched[launch], true)) {
            let covered = view.events.span(flow.to).map_or(0, |dispatch| dispatch.duration);
            uncovered.entry(flow.from).and_modify(|left: &mut i64| *left = left.saturating_sub(covered));
            continue;
        }
        let Some((launch, dispatch)) = view.events.span(flow.from).zip(view.events.span(flow.to)) else { continue };
        let is_timed = [launch, dispatch].iter().all(|span| view.measure(span.track) == Measure::TimeNs);
        if is_timed && view.counts(dispatch) && dispatch.subject.as_operator().is_some() {
            // Two clocks can disagree by enough to put a dispatch just before its launch.
            delays.push(dispatch.start.max(launch.start).abs_diff(launch.start));
            if dispatch.duration < launch.duration {
                uncovered.insert(flow.from, launch.duration - dispatch.duration);
            }
            has_lengths |= launch.duration > 0;
        }
    }
    let spread = stats::spread(&mut delays)?;
    let short = uncovered.values().filter(|&&left| left > 0).count();
    Some(Launches {
        count: delays.len() as u64,
        delay_p50_ns: spread.p50,
        delay_p90_ns: spread.p90,
        delay_max_ns: Nanos(spread.max),
        short_share: has_lengths.then(|| short as f64 / delays.len() as f64),
    })
}
