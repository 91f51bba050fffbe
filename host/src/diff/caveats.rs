//! What limits a comparison.

use wmk_plugin_api::Finding;

use crate::report::{Comparison, Measure, Outcome, Profile, Quantity};
use crate::units;

const WELL_ALIGNED: f64 = 0.9;
/// A side's own findings that put its figures in doubt.
const LOSSES: [&str; 4] = ["truncated", "dropped_records", "skipped_rows", "graph_level_only"];

pub fn of(comparison: &Comparison, sides: [&Profile; 2]) -> Vec<Finding> {
    let mut findings = Vec::from_iter(emulation(sides));
    findings.extend(headline(comparison, sides));
    findings.extend(operators(comparison, sides));
    for (which, side) in ["Before", "After"].into_iter().zip(sides) {
        let losses = side.findings.iter().filter(|finding| LOSSES.contains(&&*finding.code));
        findings.extend(losses.map(|it| Finding::warning(&it.code, format!("{which}: {}", it.message), &it.advice)));
    }
    findings.sort_by_key(|finding| finding.severity);
    findings
}

fn emulation(sides: [&Profile; 2]) -> Option<Finding> {
    let message = match sides.map(|side| side.device.emulated) {
        [false, false] => return None,
        [true, true] => "Both sides are emulated, so the change says nothing about hardware.",
        _ => "One side is emulated and the other is not, so neither can be called faster.",
    };
    Some(Finding::warning("emulated", message, "Measure on the device itself."))
}

fn headline(comparison: &Comparison, [before, after]: [&Profile; 2]) -> Vec<Finding> {
    let Some(change) = &comparison.change else {
        let message = "The sides have no latency, step time or operator cost in a common unit.";
        let finding = Finding::warning("no_common_figure", message, "Capture both sides in the same way.");
        return Vec::from_iter((before.device.emulated == after.device.emulated).then_some(finding));
    };
    let mut findings = Vec::new();
    if !change.drift_measured && change.low_percent < change.high_percent {
        let message = "The sides were measured at different times. The machine's drift was not measured, so the \
                       interval holds an assumed allowance for it.";
        let advice = match before.live.is_some() || after.live.is_some() {
            true => "Give `wmk diff` both models, to run them interleaved.",
            false => "Capture each side again, in turn, to see whether the change repeats.",
        };
        findings.push(Finding::info("drift_not_measured", message, advice));
    } else if comparison.verdict == Outcome::Inconclusive {
        let rounds = units::plural(comparison.rounds_ns.len() as u64, "round");
        let message = format!("After {rounds}, the noise could still hide a change of 5% or more.");
        findings.push(Finding::info("noisy_rounds", message, "Stop other work on this machine, or raise `--rounds`."));
    }
    if change.of == Quantity::Operators && before.runs.measured.is_none() {
        let message = "Neither capture marks its runs, so whole captures are compared.";
        findings.push(Finding::info("unmarked_runs", message, "Make sure that both hold the same amount of work."));
    }
    if change.of == Quantity::Latency && before.live.is_some() != after.live.is_some() {
        let message = "The capture's latency holds the cost of profiling, and the live run's does not.";
        findings.push(Finding::warning("unlike_latencies", message, "Run `wmk perf` with `--profile`."));
    }
    findings
}

fn operators(comparison: &Comparison, sides: [&Profile; 2]) -> Vec<Finding> {
    if comparison.operators.is_empty() {
        let message = "A side has no operators, so the change can't be traced to any.";
        let advice = match sides.iter().any(|side| side.live.is_some() && side.operators.is_empty()) {
            true => "Run `wmk perf` with `--profile` for both sides.",
            false => "Give the capture's table of operators too.",
        };
        return vec![Finding::info("no_operators", message, advice)];
    }
    let mut findings = Vec::new();
    if comparison.operators_in.is_none() {
        let [before, after] = sides.map(counting);
        let message = format!(
            "Operators are compared by their shares, since costs that are counted differently can't be subtracted: \
             {before} before, {after} after."
        );
        findings.push(Finding::warning("shares_only", message, "A share can grow because other operators got faster."));
    } else if sides.iter().any(|side| side.estimate_basis.is_some()) {
        let parts = comparison.operators.iter().flat_map(|row| row.before.iter().chain(&row.after));
        let finding = Finding::warning("estimated", "Times marked ≈ are estimated from cycles.", "");
        findings.extend(parts.into_iter().any(|part| part.estimated).then_some(finding));
    }
    let least = [&comparison.before, &comparison.after].iter().filter_map(|side| side.aligned_share).reduce(f64::min);
    let lacks_nodes = sides.iter().any(|side| side.source_coverage.is_none());
    if let Some(share) = least.filter(|&share| share < if lacks_nodes { WELL_ALIGNED } else { 0.5 }) {
        let message = format!("Only {} of a side's cost has a counterpart on the other.", units::percent(share));
        let advice = match lacks_nodes {
            true => "Operators are aligned by name. If the captures are of an ONNX model, `--model` uses its nodes.",
            false => "Operators are aligned by the names of their nodes, which an export may have changed.",
        };
        findings.push(Finding::info("poorly_aligned", message, advice));
    }
    findings
}

/// How a side counts its operators, such as `emulated cycles a run`.
fn counting(profile: &Profile) -> String {
    let unit = match super::align::main_measure(profile) {
        Some(Measure::Cycles) => "cycles",
        _ if profile.estimate_basis.is_some() => "time estimated from cycles",
        _ => "time",
    };
    let emulated = if profile.device.emulated { "emulated " } else { "" };
    format!("{emulated}{unit} {}", if profile.runs.measured.is_some() { "a run" } else { "in all" })
}
