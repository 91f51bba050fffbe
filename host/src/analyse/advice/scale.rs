//! The one measure that all rules weigh a profile's operators in.

use wmk_plugin_api::{Finding, Severity, TimeBasis};

use crate::analyse::prose::list;
use crate::report::{Advice, BudgetKind, Measure, Operator, Profile};
use crate::stats::ratio;
use crate::units::{self, percent};

/// A part of the operators' cost that is worth a word...
pub const NOTABLE: f64 = 0.10;
/// ...and one that is worth a warning.
const GRAVE: f64 = 0.25;

/// Costs are those of one run.
pub struct Scale<'a> {
    pub profile: &'a Profile,
    /// Time, unless some operator has only cycles.
    pub measure: Measure,
    /// All operators together, listed or not.
    operators: f64,
    /// The whole run, where its time is known and is in the same measure.
    run: Option<f64>,
}

/// Operators that a rule is about, the costliest first.
pub struct Suspects<'a> {
    pub rows: Vec<&'a Operator>,
    pub cost: f64,
    /// Of all operators' cost.
    pub share: f64,
}

impl<'a> Scale<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let lacks_time = profile.operators.iter().any(|row| row.cycles.is_some() && row.time_ns.is_none());
        let measure = if lacks_time { Measure::Cycles } else { Measure::TimeNs };
        let mut scale = Self { profile, measure, operators: 0.0, run: None };
        scale.operators = scale.suspects(|_| true).cost / (1.0 - profile.unlisted_share.unwrap_or(0.0));
        scale.run = profile.budget.as_ref().filter(|_| !lacks_time).map(|budget| scale.per_run(budget.total_ns as f64));
        scale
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

    /// The time of a run that the budget gives to `kinds`, or 0 if that can't be added to operators' costs.
    pub fn budgeted(&self, kinds: &[BudgetKind]) -> f64 {
        let parts = self.profile.budget.iter().filter(|_| self.run.is_some()).flat_map(|budget| &budget.parts);
        self.per_run(parts.filter(|part| kinds.contains(&part.kind)).map(|part| part.time_ns as f64).sum())
    }

    /// Their order doesn't depend on what ranks the profile.
    pub fn suspects(&self, is_suspect: impl Fn(&Operator) -> bool) -> Suspects<'a> {
        let mut rows: Vec<_> = self.profile.operators.iter().filter(|row| is_suspect(row)).collect();
        rows.sort_by(|a, b| self.cost(b).total_cmp(&self.cost(a)).then(a.id.cmp(&b.id)));
        let cost = rows.iter().map(|row| self.cost(row)).sum();
        Suspects { rows, cost, share: self.share(cost) }
    }

    /// Advice in the words of `finding`, which could recover `bound` at most.
    pub fn advice(&self, finding: Finding, rows: &[&Operator], bound: Option<f64>) -> Advice {
        let bound = bound.filter(|&bound| bound > 0.0 && !self.profile.device.emulated);
        let bound = bound.map(|bound| bound.min(self.run.unwrap_or(f64::MAX)));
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
                if self.run.is_some() { "the run" } else { "the operators' cost" },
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
        list(&self.rows.iter().map(|row| name(row)).collect::<Vec<_>>())
    }

    pub fn severity(&self) -> Severity {
        if self.share >= GRAVE { Severity::Warning } else { Severity::Info }
    }
}

/// The vendor's name, and a node of the model where that name shows none.
pub fn name(row: &Operator) -> String {
    match row.source_nodes.first() {
        Some(node) if !row.source_nodes.iter().any(|node| row.name.contains(node)) => {
            format!("{} (node {node})", row.name)
        }
        _ => row.name.clone(),
    }
}
