//! What limits a comparison.

use wmk_plugin_api::Finding;

use crate::codes::{self, Code};
use crate::report::{Comparison, Measure, Outcome, Profile, Quantity};
use crate::units;

/// Two captures of one model align by name for at least this share of their cost.
const WELL_ALIGNED: f64 = 0.9;
/// The operators explain the headline's change if they add up to between half of it and twice it.
const EXPLAINED: std::ops::RangeInclusive<f64> = 0.5..=2.0;
/// A side's own findings that put its figures in doubt.
const LOSSES: [Code; 7] = [
    codes::BUSY_MACHINE,
    codes::TRUNCATED,
    codes::DROPPED_RECORDS,
    codes::SKIPPED_ROWS,
    codes::GRAPH_LEVEL_ONLY,
    codes::OUTLIER_CALLS,
    codes::IMPLAUSIBLE_TIMES,
];

pub fn of(comparison: &Comparison, sides: [&Profile; 2], mismatched: &[String]) -> Vec<Finding> {
    let general =
        [unreal_times(sides), different_batch(comparison), partly_explained(comparison), renumbered(mismatched)];
    let mut findings: Vec<_> = general.into_iter().flatten().collect();
    findings.extend(headline(comparison, sides));
    findings.extend(operators(comparison, sides));
    if comparison.rounds_ns.is_empty() {
        findings.extend(losses(sides, &LOSSES));
    } else {
        findings.extend(busy_rounds(sides));
        findings.extend(losses(sides, &LOSSES[1..]));
    }
    findings
}

fn losses(sides: [&Profile; 2], codes: &[Code]) -> Vec<Finding> {
    let of_side = |(which, side): (&str, &Profile)| {
        let losses = side.findings.iter().filter(|finding| codes::is_any(codes, &finding.code));
        losses.map(|it| Finding::warning(&it.code, format!("{which}: {}", it.message), &it.advice)).collect::<Vec<_>>()
    };
    ["Before", "After"].into_iter().zip(sides).flat_map(of_side).collect()
}

fn busy_rounds(sides: [&Profile; 2]) -> Option<Finding> {
    let message = "The machine was busy during the rounds. That fell on both sides alike, so the change and its interval \
                   stand, but the times themselves are too high.";
    sides
        .iter()
        .any(|side| side.is_disturbed())
        .then(|| codes::BUSY_MACHINE.raise(message, "Close other programs for a narrower interval."))
}

fn unreal_times(sides: [&Profile; 2]) -> Option<Finding> {
    let measure = "Measure on the device itself. Placement can be judged here, with `--fail-on fallback`.";
    Some(match (sides.map(|side| side.device.emulated), sides.map(|side| side.device.simulated)) {
        ([true, true], _) => {
            codes::EMULATED.raise("Both sides are emulated, so their times say nothing and are not compared.", measure)
        }
        ([true, false] | [false, true], _) => codes::EMULATED
            .raise("One side is emulated and the other is not, so neither can be called faster.", measure),
        (_, [true, true]) => {
            codes::SIMULATED.raise("Both sides are estimates by the vendor's cost model. They repeat exactly.", "")
        }
        (_, [false, false]) => return None,
        _ => codes::SIMULATED.raise(
            "One side is an estimate by the vendor's cost model and the other is not, so their times are not compared.",
            "Compare two `wmk check` reports, or two measurements.",
        ),
    })
}

fn different_batch(comparison: &Comparison) -> Option<Finding> {
    let (before, after) = comparison.before.batch_size.zip(comparison.after.batch_size).filter(|(a, b)| a != b)?;
    let message = format!("The batch size went from {before} to {after}, so the sides did different amounts of work.");
    Some(
        codes::DIFFERENT_BATCH
            .raise(message, "Run both at one size. To choose a size, use `wmk sweep --vary batch=…`."),
    )
}

fn partly_explained(comparison: &Comparison) -> Option<Finding> {
    let is_change = matches!(comparison.verdict, Outcome::Slower | Outcome::Faster);
    let change = comparison.change.as_ref().filter(|it| is_change && Some(it.measure) == comparison.operators_in)?;
    let (whole, listed) =
        (change.after - change.before, comparison.operators.iter().filter_map(|row| row.change).sum::<f64>());
    let signed =
        |value: f64| format!("{}{}", if value < 0.0 { "-" } else { "+" }, units::cost(value.abs(), change.measure));
    let message =
        format!("The operators' changes add up to {}, and the headline changed by {}.", signed(listed), signed(whole));
    let advice = "The difference lies between operators, or in the cost of profiling them. Compare the sides' budgets.";
    (!EXPLAINED.contains(&(listed / whole))).then(|| codes::PARTLY_EXPLAINED.raise(message, advice))
}

/// One such row may be the very layer that the user changed.
fn renumbered(mismatched: &[String]) -> Option<Finding> {
    let message = format!(
        "These have the same name on both sides, but another type or width: {}. An export probably renumbered the nodes, \
         so rows may pair different layers.",
        crate::prose::list(mismatched)
    );
    let advice = "Keep the exporter's metadata in both models, which wmk aligns by. The headline is not affected.";
    (mismatched.len() > 1).then(|| codes::DOUBTFUL_ALIGNMENT.raise(message, advice))
}

fn headline(comparison: &Comparison, [before, after]: [&Profile; 2]) -> Vec<Finding> {
    let Some(change) = &comparison.change else {
        let message = "The sides have no latency, step time or operator cost in a common unit.";
        let finding = codes::NO_COMMON_FIGURE.raise(message, "Capture both sides in the same way.");
        // Two `check` reports for a chip without a simulator are compared by placement alone.
        let is_expected =
            unreal_times([before, after]).is_some() || before.compiled.is_some() && after.compiled.is_some();
        return Vec::from_iter((!is_expected).then_some(finding));
    };
    let mut findings = Vec::new();
    if !change.drift_measured && change.low_percent < change.high_percent {
        let message = "The sides were measured at different times. The machine's drift was not measured, so the \
                       interval holds an assumed allowance for it.";
        let advice = match before.live.is_some() || after.live.is_some() {
            true => "Give `wmk diff` both models, to run them interleaved.",
            false => "Capture each side again, in turn, to see whether the change repeats.",
        };
        findings.push(codes::DRIFT_NOT_MEASURED.raise(message, advice));
    } else if comparison.verdict == Outcome::Inconclusive {
        let rounds = units::plural(comparison.rounds_ns.len() as u64, "round");
        let message = format!("After {rounds}, the noise could still hide a change of 5% or more.");
        findings.push(codes::NOISY_ROUNDS.raise(message, "Stop other work on this machine, or raise `--rounds`."));
    }
    if change.of == Quantity::Operators && before.runs.measured.is_none() {
        let message = "Neither capture marks its runs, so whole captures are compared.";
        findings.push(codes::UNMARKED_RUNS.raise(message, "Make sure that both hold the same amount of work."));
    }
    if change.of == Quantity::Latency && before.live.is_some() != after.live.is_some() {
        let message = "The capture's latency holds the cost of profiling, and the live run's does not.";
        findings.push(codes::UNLIKE_LATENCIES.raise(message, "Run `wmk perf` with `--profile`."));
    }
    findings
}

fn operators(comparison: &Comparison, sides: [&Profile; 2]) -> Vec<Finding> {
    if comparison.operators.is_empty() && sides.iter().all(|side| side.compiled.is_some()) {
        return Vec::new();
    }
    if comparison.operators.is_empty() {
        let message = "A side has no operators, so the change can't be traced to any.";
        let advice = match sides.iter().any(|side| side.live.is_some() && side.operators.is_empty()) {
            true => "Run `wmk perf` with `--profile` for both sides.",
            false => "Give the capture's table of operators too.",
        };
        return vec![codes::NO_OPERATORS.raise(message, advice)];
    }
    let mut findings = Vec::new();
    if comparison.operators_in.is_none() {
        let [before, after] = sides.map(counting);
        let message = format!(
            "Operators are compared by their shares, since costs that are counted differently can't be subtracted: \
             {before} before, {after} after."
        );
        findings.push(codes::SHARES_ONLY.raise(message, "A share can grow because other operators got faster."));
    } else if sides.iter().any(|side| side.estimate_basis.is_some() && !side.device.simulated) {
        let parts = comparison.operators.iter().flat_map(|row| row.before.iter().chain(&row.after));
        let finding = codes::ESTIMATED.raise("Times marked ≈ are estimated from cycles.", "");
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
        findings.push(codes::POORLY_ALIGNED.raise(message, advice));
    }
    findings
}

/// How a side counts its operators, such as `emulated cycles a run`.
fn counting(profile: &Profile) -> String {
    let unit = match super::align::main_measure(profile) {
        Some(Measure::Cycles) => "cycles",
        _ if profile.device.simulated => "simulated time",
        _ if profile.estimate_basis.is_some() => "time estimated from cycles",
        _ => "time",
    };
    let emulated = if profile.device.emulated { "emulated " } else { "" };
    format!("{emulated}{unit} {}", if profile.runs.measured.is_some() { "a run" } else { "in all" })
}
