//! Which runs are warm-up, and how long the others took.

use wmk_plugin_api::{Capture, Finding, NONE, ScopeKind, Step};

use super::view::View;
use crate::report::{Latency, Runs};
use crate::units::plural;
use crate::{codes, stats};

/// With fewer runs, the first is too large a part of the evidence to leave out unasked.
const FEWEST_RUNS_TO_DROP_ONE: u32 = 3;

pub struct RunPlan {
    /// The runs in the capture's events and totals.
    count: Option<u32>,
    /// How many of those are left out.
    dropped: u32,
    /// How many of the vendor's steps are left out. Its totals are cut only on request, and with a step for each run.
    dropped_steps: usize,
    /// Those that the plugin had left out already.
    excluded: u32,
    /// So few runs were made that the cold first one is kept.
    is_cold: bool,
    /// What the user should know about the choice.
    pub note: Option<Finding>,
}

impl RunPlan {
    pub fn new(capture: &Capture, warmup: Option<u32>) -> Self {
        let Capture { profile, events, .. } = capture;
        let (count, excluded) = (profile.runs.count, profile.runs.excluded);
        let runs = count.unwrap_or(0);
        let cuts_steps = warmup.is_some() && profile.steps.len() == runs as usize;
        let is_separable = runs > 0
            && ((cuts_steps && profile.operators.is_empty())
                || events.samples.iter().any(|sample| sample.run != NONE)
                || events.spans.iter().any(|span| span.run != NONE));
        let is_first_cold = !profile.runs.first_is_warm && excluded == 0;
        let has_runs_to_spare = runs >= FEWEST_RUNS_TO_DROP_ONE && !has_operators_in_first_run_only(capture);
        let wanted = match warmup {
            Some(warmup) => warmup.saturating_sub(excluded),
            None => u32::from(is_separable && is_first_cold && has_runs_to_spare),
        };
        let dropped = if is_separable { wanted.min(runs - 1) } else { 0 };

        let note = if wanted > 0 && !is_separable {
            let message = "No warm-up was left out, because the capture doesn't tell its runs apart.";
            Some(codes::WARMUP_KEPT.raise_as(
                wmk_plugin_api::Severity::Info,
                message,
                "Warm the model up before the capture starts.",
            ))
        } else if dropped < wanted {
            let message = format!(
                "A warm-up of {} would leave nothing of the capture's {}, so the last one is kept.",
                plural(wanted.into(), "run"),
                plural(runs.into(), "run")
            );
            Some(codes::WARMUP_KEPT.raise(message, "Give a smaller --warmup, or capture more runs."))
        } else if warmup.is_none() && dropped > 0 {
            let message = format!("The first of {runs} runs is left out as warm-up.");
            Some(codes::WARMUP_LEFT_OUT.raise(message, "--warmup 0 keeps every run."))
        } else {
            None
        };
        let is_cold = is_separable && is_first_cold && dropped == 0 && !has_runs_to_spare;
        Self { is_cold, count, dropped, dropped_steps: if cuts_steps { dropped as usize } else { 0 }, excluded, note }
    }

    /// Events of no run are measured too.
    #[inline]
    pub fn is_measured(&self, run: u32) -> bool {
        run >= self.dropped
    }

    /// The warm-up and the measured steps.
    pub fn split_steps<'a>(&self, steps: &'a [Step]) -> (&'a [Step], &'a [Step]) {
        steps.split_at(self.dropped_steps)
    }

    /// Whether the measured steps and the measured events are of the same runs.
    pub fn steps_match_events(&self) -> bool {
        self.dropped_steps == self.dropped as usize
    }

    pub fn are_marked(&self) -> bool {
        self.count.is_some_and(|count| count > 0)
    }

    pub fn reported(&self) -> Runs {
        Runs {
            cold: self.is_cold,
            measured: self.count.map(|count| count - self.dropped),
            warmup: self.count.map(|_| self.dropped.saturating_add(self.excluded)),
        }
    }

    /// The measured runs; 1 where runs aren't marked.
    pub fn measured(&self) -> f64 {
        self.count.map_or(1, |count| count - self.dropped).max(1).into()
    }

    /// The runs that totals cover, given an operator's own count. Totals include the warm-up.
    pub fn behind_totals(&self, own: Option<f64>) -> f64 {
        own.unwrap_or(self.count.unwrap_or(1).max(1).into())
    }

    /// The runs that measured events cover, given an operator's own count.
    pub fn behind_events(&self, own: Option<f64>) -> f64 {
        own.map_or(self.measured(), |own| own * self.measured() / self.behind_totals(None))
    }
}

/// A runtime that captures its first run as a graph shows no operator in the replays.
fn has_operators_in_first_run_only(Capture { events, .. }: &Capture) -> bool {
    let spans = events.spans.iter().map(|span| (span.subject, span.run));
    let calls = spans.chain(events.samples.iter().map(|sample| (sample.subject, sample.run)));
    let mut runs = calls.filter(|(subject, _)| subject.as_operator().is_some()).map(|(_, run)| run);
    runs.next() == Some(0) && runs.all(|run| run == 0)
}

/// From the times of single runs, else the vendor's summary, else the total of a run's scope.
pub fn latency(view: &View, run_times: &[u64]) -> Option<Latency> {
    let summary = || {
        let summary = view.profile.latency.as_ref()?;
        Some(Latency { mean: summary.mean, min: summary.min, p50: summary.p50, max: summary.max, ..Latency::default() })
    };
    let totals = || {
        let totals = view.profile.scopes.iter().find(|scope| scope.kind == ScopeKind::Run)?.totals.as_ref()?;
        let mean = stats::ratio(totals.time_ns? as f64, totals.calls as f64)?;
        let [min, max] = [totals.min_ns, totals.max_ns].map(|bound| bound.map(|ns| ns as f64));
        Some(Latency { mean: Some(mean), min, max, ..Latency::default() })
    };
    stats::latency(run_times.to_vec()).or_else(summary).or_else(totals)
}
