//! What the suite keeps of a profile. Its events may be millions, so they are judged in the worker and left there.

mod nesting;
mod repeats;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};

use serde::{Deserialize, Serialize};
use wmk_plugin_api::{Capture, NONE, Profile, SelfCost, Span, Timebase, Violation, validate};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub profile: Profile,
    pub violations: Vec<Violation>,
    pub events_digest: u64,
    /// The cost of each operator over all runs.
    pub costs: Vec<SelfCost>,
    /// None where the profile is too broken to look for them.
    pub record_faults: Option<RecordFaults>,
    /// The time of all operators in the run where it is least.
    pub quickest_run_ns: u64,
}

/// Faults that break no invariant, and still make the report wrong. Each text gives an example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordFaults {
    pub zero_costs: Option<String>,
    pub repeated_calls: Option<String>,
    pub missing_parents: Option<String>,
}

impl Seen {
    pub fn new(capture: Capture) -> Self {
        let violations = validate(&capture);
        let costs = capture.self_costs();
        let record_faults = violations.iter().all(|violation| !violation.rule.is_fatal()).then(|| RecordFaults {
            zero_costs: zero_costs(&capture, &costs),
            repeated_calls: repeats::find(&capture),
            missing_parents: nesting::find_missing_parents(&capture),
        });
        let quickest_run_ns = quickest_run_ns(&capture);
        let Capture { profile, events, .. } = capture;
        let mut digest = DefaultHasher::new();
        digest.write(bytemuck::cast_slice(&events.spans));
        digest.write(bytemuck::cast_slice(&events.samples));
        digest.write(bytemuck::cast_slice(&events.flows));
        digest.write(bytemuck::cast_slice(&events.attributes));
        digest.write(bytemuck::cast_slice(&events.counters));
        Self { profile, violations, events_digest: digest.finish(), costs, record_faults, quickest_run_ns }
    }
}

/// The spans that add to an operator's cost.
fn operator_spans(capture: &Capture) -> impl Iterator<Item = &Span> {
    capture.events.spans.iter().filter(|span| span.subject.as_operator().is_some() && !span.is_echo())
}

/// A profile that gives no costs at all, such as a report of placement, is not at fault.
fn zero_costs(capture: &Capture, costs: &[SelfCost]) -> Option<String> {
    let mut totals = capture.profile.operators.iter().flat_map(|operator| &operator.totals);
    let mut samples = capture.events.samples.iter().filter(|sample| sample.subject.as_operator().is_some());
    let gives_costs = operator_spans(capture).next().is_some()
        || samples.any(|sample| sample.time_ns >= 0 || sample.cycles >= 0)
        || totals.any(|totals| totals.time_ns.or(totals.cycles).is_some());
    (gives_costs && costs.iter().all(|cost| cost.time_ns == 0 && cost.cycles == 0)).then(|| {
        "every operator's cost is 0; check the unit, and send a cost that the source lacks as unknown".to_owned()
    })
}

/// Totals, and events with no run, are shared evenly among the runs.
fn quickest_run_ns(capture: &Capture) -> u64 {
    let (profile, events) = (&capture.profile, &capture.events);
    let is_time = |span: &&Span| {
        profile.tracks.get(span.track.0 as usize).is_some_and(|track| track.timebase != Timebase::Cycles)
    };
    let is_outermost = |span: &&Span| events.span(span.parent).is_none_or(|parent| parent.subject.as_scope().is_some());
    let spans = operator_spans(capture).filter(is_time).filter(is_outermost).map(|span| (span.run, span.duration));
    let samples = events.samples.iter().filter(|sample| sample.subject.as_operator().is_some());
    let totals = profile.operators.iter().filter_map(|operator| operator.totals.as_ref()?.time_ns);

    let mut by_run = BTreeMap::from([(NONE, totals.fold(0, u64::saturating_add))]);
    for (run, time_ns) in spans.chain(samples.map(|sample| (sample.run, sample.time_ns))) {
        let sum = by_run.entry(run).or_default();
        *sum = sum.saturating_add(time_ns.max(0).cast_unsigned());
    }
    let shared = by_run.remove(&NONE).unwrap_or(0) / u64::from(profile.runs.count.unwrap_or(1).max(1));
    by_run.into_values().min().unwrap_or(0).saturating_add(shared)
}
