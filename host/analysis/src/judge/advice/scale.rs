//! The one measure that all rules weigh a profile's operators in.

use std::collections::HashSet;

use wmk_plugin_api::{Finding, Severity, TimeBasis};

use crate::prose::list;
use crate::report::{Advice, BudgetKind, Measure, Model, Operator, Profile};
use crate::stats::ratio;
use crate::units::{self, percent};

/// A share of the operators' cost that is worth advice: two runs often differ by half of it, so less is hard to confirm.
pub const NOTABLE: f64 = 0.10;
/// A share that is worth a warning.
const GRAVE: f64 = 0.25;
/// A call is an outlier at this many times the mean of the others, which no cache miss or clock change explains.
const OUTLIER_FACTOR: f64 = 10.0;

/// Costs are those of one run.
pub struct Scale<'a> {
    pub profile: &'a Profile,
    pub model: Option<&'a Model>,
    /// The nodes that `wmk fix` gave more bits on purpose.
    pub raised: HashSet<&'a String>,
    /// `wmk fix` made the runs, and has no options for them.
    pub is_of_fix: bool,
    /// Whether its times would repeat, and its operators explain most of a run.
    pub has_evidence: bool,
    /// Time, unless some operator has only cycles.
    pub measure: Measure,
    /// All operators together, listed or not.
    operators: f64,
    /// The same in a typical run.
    typical_operators: f64,
    /// The whole run, without profiling if that is known. None if it isn't in the same measure.
    pub run: Option<f64>,
}

/// Operators that a rule is about, the costliest first.
pub struct Suspects<'a> {
    pub rows: Vec<&'a Operator>,
    /// As the table shows it.
    pub cost: f64,
    /// In a typical run. This decides whether a rule fires, and bounds its gain.
    pub typical_cost: f64,
    /// Those two, as shares of all operators' cost.
    pub share: f64,
    typical_share: f64,
}

impl<'a> Scale<'a> {
    pub fn new(profile: &'a Profile, model: Option<&'a Model>) -> Self {
        let lacks_time = profile.operators.iter().any(|row| row.cycles.is_some() && row.time_ns.is_none());
        let measure = if lacks_time { Measure::Cycles } else { Measure::TimeNs };
        let mut scale = Self {
            profile,
            model,
            raised: HashSet::new(),
            is_of_fix: false,
            has_evidence: false,
            measure,
            operators: 0.0,
            typical_operators: 0.0,
            run: None,
        };
        let listed: f64 = profile.operators.iter().map(|row| scale.cost(row)).sum();
        scale.operators = listed / (1.0 - profile.unlisted_share.unwrap_or(0.0));
        let untypical: f64 = profile.operators.iter().map(|row| scale.cost(row) - scale.typical_cost(row)).sum();
        scale.typical_operators = scale.operators - untypical;
        let profiled = profile.budget.as_ref().map(|budget| scale.per_run(budget.total_ns.as_f64()));
        let latency = profile.typical_latency_ns().filter(|&ns| ns > 0.0);
        // A capture's budget holds means, which one slow run can lift far above the median.
        let of_capture = || profiled.into_iter().chain(latency).reduce(f64::min);
        scale.run = if profile.live.is_some() { latency.or(profiled) } else { of_capture() }.filter(|_| !lacks_time);
        let is_real = !profile.device.emulated && !profile.is_disturbed() && !scale.is_cold();
        scale.has_evidence = is_real && scale.unexplained_share().is_none();
        scale
    }

    /// A simulator's one run is as good as any number of them.
    pub fn is_cold(&self) -> bool {
        self.profile.runs.cold && !self.profile.device.simulated
    }

    /// The `[unaccounted]` share of a run, if that is most of it. The cost of profiling is left out of the whole.
    pub fn unexplained_share(&self) -> Option<f64> {
        let share = |kind| {
            self.profile.budget.iter().flat_map(|it| &it.parts).find(|it| it.kind == kind).map_or(0.0, |it| it.share)
        };
        let unexplained = share(BudgetKind::Unaccounted);
        (unexplained > 0.5 * (1.0 - share(BudgetKind::Profiling)) && unexplained > 0.0).then_some(unexplained)
    }

    /// Its slowest call and the mean of the others, if that one call is most of its total.
    pub fn outlier(&self, row: &Operator) -> Option<(f64, f64)> {
        let cost = row.cost_in(self.measure).filter(|_| row.calls >= 3)?;
        let slowest = cost.max? as f64;
        let others = (cost.total as f64 - slowest).max(0.0) / (row.calls - 1) as f64;
        (slowest > OUTLIER_FACTOR * others && slowest > 0.5 * cost.total as f64).then_some((slowest, others))
    }

    /// Its cost in a typical run: the median where it runs once a run, and never more than the mean.
    pub fn typical_cost(&self, row: &Operator) -> f64 {
        let is_once_a_run = self.profile.runs.measured.is_some() && self.per_run(row.calls as f64) == 1.0;
        let median = row.cost_in(self.measure).and_then(|cost| cost.p50).filter(|_| is_once_a_run);
        median.unwrap_or(f64::MAX).min(self.cost(row))
    }

    pub fn cost(&self, row: &Operator) -> f64 {
        row.cost_in(self.measure).map_or(0.0, |cost| cost.per_run)
    }

    /// From a figure over all measured runs.
    pub fn per_run(&self, total: f64) -> f64 {
        total / f64::from(self.profile.runs.measured.unwrap_or(1).max(1))
    }

    pub fn share(&self, cost: f64) -> f64 {
        ratio(cost, self.operators).unwrap_or(0.0)
    }

    /// The time of a profiled run that the budget gives to `kind`.
    pub fn budgeted(&self, kind: BudgetKind) -> f64 {
        let parts = self.profile.budget.iter().flat_map(|budget| &budget.parts);
        self.per_run(parts.filter(|part| part.kind == kind).map(|part| part.time_ns.as_f64()).sum())
    }

    /// The operators that a rule is about. One whose cost is mostly a single slow call is never among them.
    pub fn suspects(&self, is_suspect: impl Fn(&Operator) -> bool) -> Suspects<'a> {
        let mut rows: Vec<_> =
            self.profile.operators.iter().filter(|row| is_suspect(row) && self.outlier(row).is_none()).collect();
        rows.sort_by(|a, b| self.cost(b).total_cmp(&self.cost(a)).then(a.id.cmp(&b.id)));
        let cost = rows.iter().map(|row| self.cost(row)).sum();
        let typical_cost = rows.iter().map(|row| self.typical_cost(row)).sum();
        let typical_share = ratio(typical_cost, self.typical_operators).unwrap_or(0.0);
        Suspects { rows, cost, typical_cost, share: self.share(cost), typical_share }
    }

    /// Advice in the words of `finding`, which could recover `bound` at most.
    ///
    /// The gain never exceeds the operators' own cost, nor the run. Where profiling made the operators add up to more
    /// than an unprofiled run, it shrinks with them.
    pub fn advice(&self, finding: Finding, rows: &[&Operator], bound: Option<f64>) -> Advice {
        let finding = self.profile.explained(finding);
        let own_cost = rows.iter().map(|row| self.cost(row)).reduce(|a, b| a + b);
        let deflation =
            self.run.zip(own_cost).and_then(|(run, _)| ratio(run, self.operators)).map_or(1.0, |it| it.min(1.0));
        let bound =
            bound.filter(|_| self.has_evidence).map(|bound| bound.min(own_cost.unwrap_or(f64::MAX)) * deflation);
        let bound = bound.map(|bound| bound.min(self.run.unwrap_or(f64::MAX))).filter(|&bound| bound > 0.0);
        let recoverable_share = bound.and_then(|bound| ratio(bound, self.run.unwrap_or(self.operators)));
        let mut message = finding.message;
        if let Some((bound, share)) = bound.zip(recoverable_share) {
            let is_estimated = rows.iter().any(|row| row.time_basis == Some(TimeBasis::Estimated));
            message += &format!(
                " Upper bound on the gain: {}{}{}, or {} of {}.",
                if is_estimated && self.measure == Measure::TimeNs { "an estimated " } else { "" },
                units::cost(bound, self.measure),
                if self.profile.runs.measured.is_some() { " a run" } else { "" },
                percent(share.min(1.0)),
                match self.run {
                    Some(_) if self.profile.live.is_some() => "the latency",
                    Some(_) => "the run",
                    None => "the operators' cost",
                },
            );
        }
        Advice {
            code: finding.code,
            severity: finding.severity,
            message,
            advice: finding.advice,
            operators: rows.iter().map(|row| row.id).collect(),
            recoverable_ns: bound.filter(|_| self.measure == Measure::TimeNs),
            recoverable_share: recoverable_share.map(|share| share.min(1.0)),
        }
    }
}

impl Suspects<'_> {
    /// The costliest few.
    pub fn names(&self) -> String {
        list(&self.rows.iter().map(|row| row.shown_name()).collect::<Vec<_>>())
    }

    pub fn take_at_least(&self, share: f64) -> bool {
        self.typical_share >= share
    }

    pub fn severity(&self) -> Severity {
        if self.share >= GRAVE { Severity::Warning } else { Severity::Info }
    }
}
