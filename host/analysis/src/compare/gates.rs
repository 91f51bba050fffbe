//! The gates of `wmk diff`. "Passed" means that a gate looked and found nothing; one that couldn't look says so.

use crate::accuracy::Goal;
use crate::judge::gates::require_accelerator;
use crate::report::GateStatus::{self, Failed, NotJudged, Passed};
use crate::report::{Comparison, Diff, Fit, Gate, GateResult, Outcome, Profile};
use crate::units::{percent, plural};
use crate::{codes, prose};

/// The gates that the user set.
#[derive(Clone, Debug, Default)]
pub struct Gates {
    /// In percent.
    pub fail_over: Option<f64>,
    pub fail_on: Vec<FailOn>,
    pub require_accelerator: bool,
    pub goals: Vec<Goal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailOn {
    /// More nodes of some type are on the CPU than before.
    Fallback,
    /// The accelerator has more partitions than before.
    Partitions,
    /// A provider, target or rank is on one side only.
    Missing,
    /// Another gate couldn't judge or, without one, the verdict is inconclusive.
    Inconclusive,
}

type Judged = (GateStatus, String);

impl Gates {
    pub(super) fn apply(&self, diff: &mut Diff, after: &[Profile]) {
        let missing = diff.findings.iter().filter(|it| codes::UNPAIRED_PROFILE.is(it));
        let missing: Vec<String> =
            missing.map(|it| it.message.trim_end_matches('.').replacen("Only", "only", 1)).collect();
        let over_all = |name: &str, judge: &dyn Fn(&Comparison) -> Judged| {
            let unpaired = missing.iter().map(|message| (NotJudged, message.clone()));
            GateResult::of_all(name, diff.comparisons.iter().map(judge).chain(unpaired))
        };
        let mut results = Vec::new();
        if let Some(threshold_percent) = self.fail_over {
            let result = over_all("--fail-over", &|comparison| slowdown(comparison, threshold_percent));
            let (failed, judged) = (result.status == Failed, result.status != NotJudged);
            diff.gate = Some(Gate { threshold_percent, failed, judged, message: result.message.clone() });
            results.push(result);
        }
        let is_set = |gate| self.fail_on.contains(&gate);
        // A model that has no result is on no accelerator.
        let lost = diff.findings.iter().find(|finding| codes::LOST_COMPONENT.is(finding));
        let of_placement = |result: GateResult| match lost {
            Some(finding) => GateResult::new(&result.name, Failed, finding.message.trim_end_matches('.')),
            None => result,
        };
        results.extend(is_set(FailOn::Fallback).then(|| of_placement(over_all("--fail-on fallback", &new_fallbacks))));
        results.extend(
            is_set(FailOn::Partitions).then(|| of_placement(over_all("--fail-on partitions", &more_partitions))),
        );
        results.extend(is_set(FailOn::Missing).then(|| match missing.is_empty() {
            true => GateResult::new("--fail-on missing", Passed, "both sides have the same profiles"),
            false => GateResult::new("--fail-on missing", Failed, missing.join("; ")),
        }));
        results.extend(self.require_accelerator.then(|| of_placement(require_accelerator(after))));
        for goal in &self.goals {
            let is_stage = |label: &str| after.iter().any(|it| it.label == label && it.is_judged_elsewhere());
            let judged = diff.comparisons.iter().filter(|it| !is_stage(&it.after.label));
            let judged = judged.map(|it| goal.gate(&it.after.label, it.accuracy.as_ref()));
            let unpaired = missing.iter().map(|message| (NotJudged, message.clone()));
            results.push(GateResult::of_all(goal.flag(), judged.chain(unpaired)));
        }
        results.extend(is_set(FailOn::Inconclusive).then(|| inconclusive(&results, diff)));
        diff.gates = results;
    }
}

fn slowdown(comparison: &Comparison, threshold: f64) -> Judged {
    let (label, findings) = (&comparison.after.label, &comparison.findings);
    let by = |change: f64| percent(change / 100.0);
    let why_not = match &comparison.change {
        None if codes::EMULATED.is_in(findings) => "emulated time says nothing about hardware".to_owned(),
        None if comparison.before.device.simulated != comparison.after.device.simulated => {
            "one side is simulated, and the other is not".to_owned()
        }
        None => "the sides have no figure in common to hold to it".to_owned(),
        _ if codes::DIFFERENT_BATCH.is_in(findings) => "the sides ran different batch sizes".to_owned(),
        Some(it) if !it.drift_measured && codes::BUSY_MACHINE.is_in(findings) => {
            "a side was measured on a busy machine".to_owned()
        }
        Some(it) if it.percent > threshold && it.low_percent > 0.0 => {
            return (Failed, format!("{label} is {} slower, beyond both {threshold}% and the noise", by(it.percent)));
        }
        Some(it) if it.high_percent <= threshold => return (Passed, format!("no slowdown beyond {threshold}%")),
        Some(it) if it.percent > threshold => {
            format!("it seems {} slower, but that is within the noise", by(it.percent))
        }
        Some(it) if it.drift_measured => {
            format!("the noise could hide a slowdown of up to {}; raise --rounds", by(it.high_percent))
        }
        Some(it) => format!(
            "stored reports can't rule out a slowdown of up to {}; give both models, to run them interleaved",
            by(it.high_percent)
        ),
    };
    (NotJudged, format!("on {label}, {why_not}"))
}

/// The answer of both placement gates where a side has no placement to count in.
fn without_counts(Comparison { before, after, .. }: &Comparison) -> Option<Judged> {
    let is_cpu = |side: &crate::report::Side| side.device.kind == Some(wmk_plugin_api::DeviceKind::Cpu);
    let (status, message) = match (before.fit, after.fit) {
        (Some(Fit::Refused), Some(Fit::Refused)) => (NotJudged, "both models are refused"),
        (Some(_), Some(Fit::Refused)) => (Failed, "the model is now refused"),
        (Some(Fit::Refused), Some(_)) => (Passed, "the model is no longer refused"),
        (Some(_), Some(_)) => return None,
        (Some(_), None) if is_cpu(after) => (Failed, "the whole model is now on the CPU"),
        (None, _) if is_cpu(before) => (Passed, "no accelerator was asked for before"),
        _ => (NotJudged, "a side doesn't say where its nodes ran"),
    };
    Some((status, format!("on {}, {message}", after.label)))
}

fn new_fallbacks(comparison: &Comparison) -> Judged {
    without_counts(comparison).unwrap_or_else(|| {
        let Comparison { before, after, .. } = comparison;
        let added = |(op_type, count): (&String, &u64)| {
            let more = count.saturating_sub(before.fallbacks.get(op_type).copied().unwrap_or(0));
            (more > 0).then(|| plural(more, &format!("more {op_type} node")))
        };
        match &after.fallbacks.iter().filter_map(added).collect::<Vec<_>>()[..] {
            [] => (Passed, format!("on {}, no further node fell back to the CPU", after.label)),
            added => (Failed, format!("on {}, {} fell back to the CPU", after.label, prose::list(added))),
        }
    })
}

fn more_partitions(comparison: &Comparison) -> Judged {
    let label = &comparison.after.label;
    without_counts(comparison).unwrap_or_else(|| match (comparison.before.partitions, comparison.after.partitions) {
        (Some(before), Some(after)) => (
            if after > before { Failed } else { Passed },
            format!("on {label}, partitions went from {before} to {after}"),
        ),
        _ => (NotJudged, format!("on {label}, a side doesn't say how many partitions it has")),
    })
}

fn inconclusive(others: &[GateResult], diff: &Diff) -> GateResult {
    let unjudged: Vec<_> = others.iter().filter(|gate| gate.status == NotJudged).map(|gate| &gate.name).collect();
    let is_open = |it: &Comparison| it.verdict == Outcome::Inconclusive || codes::DIFFERENT_BATCH.is_in(&it.findings);
    let (status, message) = match others {
        _ if !unjudged.is_empty() => (Failed, format!("{} could not judge", prose::list(&unjudged))),
        [] if diff.comparisons.iter().any(is_open) => (Failed, "the comparison is inconclusive".to_owned()),
        [] => (Passed, "the comparison is conclusive".to_owned()),
        _ => (Passed, "every gate could judge".to_owned()),
    };
    GateResult::new("--fail-on inconclusive", status, message)
}
