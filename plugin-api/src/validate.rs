//! The invariants of a profile, in one place, for the host and the conformance suite alike.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Capture, Events, MAX_DURATION, NONE, Profile, Sample, SpanId, Subject, TimeBasis, Timebase, Value};

/// Vendors print totals to three or four digits, so children may exceed their parent by this much.
const ROUNDING: f64 = 1.02;

/// An invariant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rule {
    /// Every id refers to something, span ids are unique, and nothing is its own ancestor.
    #[default]
    IdsResolve,
    /// Durations are from 0 to [`MAX_DURATION`], and numbers are finite.
    ValuesInRange,
    /// Every metric is declared, and estimated times name their basis.
    UnitsDeclared,
    /// A span lies within its parent, give or take the track's resolution.
    ChildrenWithinParents,
    /// A scope's children, and a profile's operators, cost no more than the whole.
    TotalsAddUp,
    /// There is an operator, a step or a scope.
    NotEmpty,
}

impl Rule {
    /// Whether a profile that breaks the rule can't be analysed at all.
    pub fn is_fatal(self) -> bool {
        matches!(self, Self::IdsResolve | Self::ValuesInRange | Self::NotEmpty)
    }
}

/// A broken invariant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Violation {
    /// Which one.
    pub rule: Rule,
    /// The first offending value.
    pub detail: String,
    /// How many there are.
    pub count: u64,
}

#[derive(Default)]
struct Violations(BTreeMap<Rule, Violation>);

impl Violations {
    #[inline]
    fn require(&mut self, rule: Rule, holds: bool, detail: impl FnOnce() -> String) {
        if !holds {
            self.add(rule, detail);
        }
    }

    #[cold]
    #[inline(never)]
    fn add(&mut self, rule: Rule, detail: impl FnOnce() -> String) {
        self.0.entry(rule).or_insert_with(|| Violation { rule, detail: detail(), count: 0 }).count += 1;
    }
}

/// Checks every invariant, and returns one violation for each that is broken.
pub fn validate(capture: &Capture) -> Vec<Violation> {
    let mut found = Violations::default();
    let Capture { profile, events } = capture;
    check_profile(profile, &mut found);
    let may_loop = check_spans(profile, events, &mut found);
    check_other_events(profile, events, &mut found);
    if !found.0.contains_key(&Rule::IdsResolve) {
        if may_loop {
            check_ancestry(events, &mut found);
        }
        check_totals(profile, events, &mut found);
    }
    found.0.into_values().collect()
}

fn check_profile(profile: &Profile, found: &mut Violations) {
    let is_empty = profile.operators.is_empty() && profile.steps.is_empty() && profile.scopes.is_empty();
    found.require(Rule::NotEmpty, !is_empty, || "the profile has no operators, step totals or scopes".to_owned());

    let declared: BTreeSet<&str> = profile.metrics.iter().map(|metric| &*metric.name).collect();
    for name in profile.operators.iter().flat_map(|operator| operator.metrics.keys()).chain(profile.figures.keys()) {
        found.require(Rule::UnitsDeclared, declared.contains(&**name), || format!("metric `{name}` is not declared"));
    }
    let estimates = profile.cycle_clock_mhz.is_some()
        || profile.operators.iter().any(|operator| operator.time_basis == TimeBasis::Estimated);
    found.require(Rule::UnitsDeclared, !estimates || profile.estimate_basis.is_some(), || {
        "times are estimated, but `estimate_basis` is null".to_owned()
    });
    for number in profile.operators.iter().filter_map(|operator| operator.runs).chain(profile.cycle_clock_mhz) {
        found.require(Rule::ValuesInRange, number > 0.0, || format!("a clock or a count of runs is {number}"));
    }

    let operators = profile.operators.iter().map(|operator| (&operator.name, operator.parent, profile.scopes.len()));
    let scopes = profile.scopes.iter().enumerate().map(|(index, scope)| (&scope.name, scope.parent, index));
    for (name, parent, earlier) in operators.chain(scopes) {
        let resolves = parent.is_none_or(|parent| parent.as_scope().is_some_and(|index| index < earlier));
        found.require(Rule::IdsResolve, resolves, || format!("the parent of `{name}` is not an earlier scope"));
    }
}

#[inline]
fn resolves(profile: &Profile, subject: Subject, run: u32) -> bool {
    profile.name_of(subject).is_some() && (run == NONE || run < profile.runs.count.unwrap_or(0))
}

/// Returns whether parents could form a loop. Ids that all fall, or all rise, towards the root can't.
fn check_spans(profile: &Profile, events: &Events, found: &mut Violations) -> bool {
    let (mut previous, mut all_fall, mut all_rise) = (None, true, true);
    for span in &events.spans {
        all_fall &= span.parent < span.id || span.parent == SpanId::NONE;
        all_rise &= span.parent > span.id || span.parent == SpanId::NONE;
        let track = profile.tracks.get(span.track.0 as usize);
        let parent = events.span(span.parent);
        let is_linked = track.is_some()
            && resolves(profile, span.subject, span.run)
            && (parent.is_some() || span.parent == SpanId::NONE);
        found.require(Rule::IdsResolve, is_linked, || format!("unknown subject, track, parent or run in {span:?}"));
        let is_unique = span.id != SpanId::NONE && previous.replace(span.id) != Some(span.id);
        found.require(Rule::IdsResolve, is_unique, || format!("span id {} is used twice", span.id.0));
        let in_range = (0..=MAX_DURATION).contains(&span.duration) && span.start.checked_add(span.duration).is_some();
        found.require(Rule::ValuesInRange, in_range, || format!("the time is out of range in {span:?}"));

        let (Some(parent), Some(track)) = (parent, track) else { continue };
        let Some(outer) = profile.tracks.get(parent.track.0 as usize) else { continue };
        let slack = i64::try_from(track.resolution.max(outer.resolution)).unwrap_or(i64::MAX);
        let is_within = (track.timebase == Timebase::Cycles) == (outer.timebase == Timebase::Cycles)
            && span.start >= parent.start.saturating_sub(slack)
            && span.end() <= parent.end().saturating_add(slack);
        found.require(Rule::ChildrenWithinParents, is_within, || format!("{span:?} is not within {parent:?}"));
    }
    !all_fall && !all_rise
}

fn check_other_events(profile: &Profile, events: &Events, found: &mut Violations) {
    for sample in &events.samples {
        let is_linked = resolves(profile, sample.subject, sample.run);
        found.require(Rule::IdsResolve, is_linked, || format!("unknown subject or run in {sample:?}"));
        let in_range =
            [sample.time_ns, sample.cycles].iter().all(|cost| (Sample::UNKNOWN..=MAX_DURATION).contains(cost));
        found.require(Rule::ValuesInRange, in_range, || format!("the cost is out of range in {sample:?}"));
    }
    for flow in &events.flows {
        let is_linked = events.span(flow.from).is_some() && events.span(flow.to).is_some();
        found.require(Rule::IdsResolve, is_linked, || format!("unknown span in {flow:?}"));
    }
    let strings = profile.strings.len();
    for attribute in &events.attributes {
        let is_linked = events.span(attribute.span).is_some()
            && (attribute.key.0 as usize) < strings
            && !matches!(attribute.value(), Some(Value::Text(text)) if text.0 as usize >= strings);
        found.require(Rule::IdsResolve, is_linked, || format!("unknown span or string in {attribute:?}"));
    }
    for sample in &events.counters {
        let is_linked = (sample.track.0 as usize) < profile.tracks.len();
        found.require(Rule::IdsResolve, is_linked, || format!("unknown track in {sample:?}"));
        found.require(Rule::ValuesInRange, sample.value.is_finite(), || format!("{sample:?} is not finite"));
    }
}

/// Walks up from each span, and never through one that is already known to reach a root.
fn check_ancestry(events: &Events, found: &mut Violations) {
    let mut reached_from = vec![NONE; events.spans.len()];
    for first in 0..events.spans.len() {
        let mut next = Some(first);
        while let Some(position) = next.filter(|&position| reached_from[position] == NONE) {
            reached_from[position] = first as u32;
            next = events.position(events.spans[position].parent);
        }
        if let Some(position) = next {
            let id = events.spans[position].id.0;
            let is_rooted = reached_from[position] != first as u32;
            found.require(Rule::IdsResolve, is_rooted, || format!("span {id} is its own ancestor"));
        }
    }
}

/// Covers samples and totals; spans are held to [`Rule::ChildrenWithinParents`] instead.
fn check_totals(profile: &Profile, events: &Events, found: &mut Violations) {
    let pair = |totals: &Option<crate::Totals>| {
        totals.as_ref().map_or([0.0; 2], |totals| [totals.time_ns, totals.cycles].map(|cost| cost.unwrap_or(0) as f64))
    };
    let add = |sum: &mut [f64; 2], cost: [f64; 2]| *sum = [sum[0] + cost[0], sum[1] + cost[1]];
    let mut operators: Vec<_> = profile.operators.iter().map(|operator| pair(&operator.totals)).collect();
    let mut scopes: Vec<_> = profile.scopes.iter().map(|scope| pair(&scope.totals)).collect();
    for sample in &events.samples {
        let cost = [sample.time_ns, sample.cycles].map(|cost| cost.max(0) as f64);
        match (sample.subject.as_operator(), sample.subject.as_scope()) {
            (Some(index), _) => add(&mut operators[index], cost),
            (_, index) => add(&mut scopes[index.unwrap_or(0)], cost),
        }
    }
    let mut children = vec![[0.0; 2]; scopes.len()];
    let parents = profile.operators.iter().map(|operator| operator.parent);
    let parents = parents.chain(profile.scopes.iter().map(|scope| scope.parent));
    for (parent, cost) in parents.zip(operators.iter().chain(&scopes)) {
        if let Some(index) = parent.and_then(Subject::as_scope) {
            add(&mut children[index], *cost);
        }
    }
    let mut all_operators = [0.0; 2];
    operators.iter().for_each(|cost| add(&mut all_operators, *cost));

    let wholes = profile.scopes.iter().zip(scopes).zip(children).filter(|((scope, _), _)| !scope.overlapping);
    let wholes = wholes.map(|((scope, whole), parts)| (&*scope.name, whole, parts));
    for (name, whole, parts) in wholes.chain([("whole", pair(&profile.whole), all_operators)]) {
        for (whole, parts) in whole.into_iter().zip(parts) {
            let fits = whole == 0.0 || parts <= whole * ROUNDING;
            found.require(Rule::TotalsAddUp, fits, || {
                format!("the parts of `{name}` cost {parts}, and it costs {whole}")
            });
        }
    }
}
