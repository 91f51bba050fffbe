//! The expected answer of a sample capture, which `wmk conformance` holds the plugin to.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Capture, Subject, Timebase};

/// The answer to [`Samples`](crate::Samples).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct SamplesWritten {
    /// What each capture holds, by the name of its file or folder. A capture that isn't listed is shown as unchecked.
    pub answers: BTreeMap<String, SampleAnswer>,
}

/// What a sample capture holds, worked out apart from the plugin: from the numbers that it was generated with, the
/// vendor's own summary, or a separate script. A field that is null is not checked.
///
/// Each figure covers all of the capture's profiles and all of their runs, warm-up included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct SampleAnswer {
    /// The sum of [`Runs::count`](crate::Runs::count).
    pub runs: Option<u64>,
    /// The calls of all operators: spans that aren't echoes, samples, and the calls in totals.
    pub calls: Option<u64>,
    /// The time of all operators, each less that of the operators nested in it. It must be met to within 0.1%.
    pub time_ns: Option<u64>,
    /// The cycles of all operators, counted like `time_ns`.
    pub cycles: Option<u64>,
    /// The name of the operator with the most cycles or, if none has cycles, the most time.
    pub top_operator: Option<String>,
}

/// The calls and self cost of one operator, or of several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SelfCost {
    /// How often it was called.
    pub calls: u64,
    /// Its time, less that of the operators nested in it.
    pub time_ns: u64,
    /// Its cycles, less those of the operators nested in it.
    pub cycles: u64,
}

impl SelfCost {
    fn add(&mut self, calls: u64, time_ns: u64, cycles: u64) {
        self.calls = self.calls.saturating_add(calls);
        self.time_ns = self.time_ns.saturating_add(time_ns);
        self.cycles = self.cycles.saturating_add(cycles);
    }
}

impl Capture {
    /// What each of the profile's operators cost over all runs, in the order of `profile.operators`.
    pub fn self_costs(&self) -> Vec<SelfCost> {
        let (profile, spans) = (&self.profile, &self.events.spans);
        let mut costs = vec![SelfCost::default(); profile.operators.len()];
        let mut add = |subject: Subject, calls, time_ns, cycles| {
            if let Some(cost) = subject.as_operator().and_then(|index| costs.get_mut(index)) {
                cost.add(calls, time_ns, cycles);
            }
        };
        for (index, operator) in (0..).zip(&profile.operators) {
            if let Some(totals) = &operator.totals {
                add(Subject::operator(index), totals.calls, totals.time_ns.unwrap_or(0), totals.cycles.unwrap_or(0));
            }
        }
        let known = |value: i64| u64::try_from(value).unwrap_or(0);
        for sample in &self.events.samples {
            add(sample.subject, 1, known(sample.time_ns), known(sample.cycles));
        }
        let mut durations: Vec<u64> = spans.iter().map(|span| known(span.duration)).collect();
        for child in spans.iter().filter(|span| span.subject.as_operator().is_some() && !span.is_echo()) {
            if let Some(parent) = self.events.position(child.parent) {
                durations[parent] = durations[parent].saturating_sub(known(child.duration));
            }
        }
        for (span, duration) in spans.iter().zip(durations).filter(|(span, _)| !span.is_echo()) {
            match profile.tracks.get(span.track.0 as usize).map(|track| track.timebase) {
                Some(Timebase::Cycles) => add(span.subject, 1, 0, duration),
                _ => add(span.subject, 1, duration, 0),
            }
        }
        costs
    }
}

impl SampleAnswer {
    /// Holds what a plugin read against this answer. `operators` has the name and cost of every operator of every
    /// profile, and `runs` the sum of the profiles' counts.
    ///
    /// # Errors
    /// The first figure that differs.
    pub fn check<'a>(&self, runs: u64, operators: impl IntoIterator<Item = (&'a str, SelfCost)>) -> Result<(), String> {
        let mut total = SelfCost::default();
        let mut by_name: BTreeMap<&str, SelfCost> = BTreeMap::new();
        for (name, cost) in operators {
            total.add(cost.calls, cost.time_ns, cost.cycles);
            by_name.entry(name).or_default().add(cost.calls, cost.time_ns, cost.cycles);
        }
        // Vendors round each row, so a sum may be slightly off. Counts are exact.
        let slack = |expected: Option<u64>| expected.unwrap_or(0) / 1000;
        for (field, expected, read, slack) in [
            ("runs", self.runs, runs, 0),
            ("calls", self.calls, total.calls, 0),
            ("time_ns", self.time_ns, total.time_ns, slack(self.time_ns)),
            ("cycles", self.cycles, total.cycles, slack(self.cycles)),
        ] {
            if let Some(expected) = expected.filter(|expected| expected.abs_diff(read) > slack) {
                return Err(format!("`{field}` should be {expected}, and the plugin read {read}"));
            }
        }
        let Some(expected) = &self.top_operator else { return Ok(()) };
        let size = |cost: &SelfCost| if total.cycles > 0 { cost.cycles } else { cost.time_ns };
        match by_name.iter().max_by_key(|(name, cost)| (size(cost), **name == expected)) {
            Some((name, _)) if name == expected => Ok(()),
            Some((name, _)) => Err(format!("`top_operator` should be {expected}, and the plugin read {name}")),
            None => Err(format!("`top_operator` should be {expected}, and the plugin read no operator")),
        }
    }
}
