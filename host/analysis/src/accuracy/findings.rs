//! What the user is told of a comparison of accuracy.

use wmk_plugin_api::{Finding, Severity};

use super::{FAULTY_NOISE, describe, sqnr_db, worst};
use crate::error::Error;
use crate::report::{Accuracy, Culprit, TensorError};
use crate::{codes, prose, units};

/// Reordering sums in 32 bits stays above this SQNR, and 16-bit arithmetic does not.
const ROUNDING_DB: f64 = 80.0;
/// An error of 5%, which is beyond what 16-bit arithmetic explains.
const FLOAT_LIMIT_DB: f64 = 26.0;

/// How the figures came about.
#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstances {
    /// Either model computes in integers, which costs far more than rounding even when all is well.
    pub is_quantized: bool,
    /// Either side ran on an emulator.
    pub is_emulated: bool,
}

pub fn of(accuracy: &Accuracy, circumstances: Circumstances) -> Vec<Finding> {
    let faulty = accuracy.culprits.iter().filter(|culprit| culprit.added_noise >= FAULTY_NOISE);
    let mut findings: Vec<Finding> = faulty.map(loss).collect();
    findings.extend(unpaired(&accuracy.outputs));
    findings.extend(outputs_differ(accuracy, circumstances));
    findings.extend(exposure(accuracy));
    if accuracy.seeded && needs_caveats(accuracy) {
        findings.push(codes::SEEDED_INPUTS.raise(
            "Accuracy was measured on seeded inputs, which may lie outside the ranges that real data has.",
            "Give real samples with `--input-data`: an .npz file, or a folder of them.",
        ));
    }
    if circumstances.is_emulated {
        findings.push(codes::EMULATED_ACCURACY.raise(
            "These results come from an emulator that computes in the NPU's own number formats. Its agreement with a real chip hasn't been checked.",
            "Confirm them on the device.",
        ));
    }
    findings
}

/// Identical results need none.
pub fn needs_caveats(accuracy: &Accuracy) -> bool {
    let differs = |tensor: &TensorError| tensor.sqnr_db.is_some_and(|db| db < ROUNDING_DB);
    accuracy.outputs.iter().any(differs) || !accuracy.tensors.is_empty()
}

/// `remedy` is the value of `--ep-options` that gives exact products on `provider`, if there is one.
pub fn saturation(provider: &str, remedy: Option<String>) -> Finding {
    let message = format!(
        "This CPU has no VNNI instructions, so int8 products on {provider} may saturate. Some of the difference may \
         come from that, and not from the model."
    );
    let advice = match remedy {
        Some(option) => format!("Compare again with `--ep-options {option}`, which is slower but exact."),
        None => "Compare again on the device that will run it. For a CPU like this one, quantise weights to 7 bits."
            .to_owned(),
    };
    codes::INT8_SATURATION.raise(message, advice)
}

/// `what` is `outputs` or `inner tensors`.
pub fn failed(what: &str, error: &Error) -> Finding {
    let message = format!("The {what} could not be compared: {}.", error.message.trim_end_matches('.'));
    codes::ACCURACY_FAILED.raise(message, error.advice_or("Run again with -v to see the runtime's messages."))
}

/// The time that a culprit's node takes, such as `1.20 ms (4.0% of the operators' cost)`.
pub fn cost(culprit: &Culprit) -> Option<String> {
    let share = format!("{} of the operators' cost", units::percent(culprit.cost_share?));
    Some(culprit.time_ns.map_or_else(|| share.clone(), |ns| format!("{} ({share})", units::time(ns))))
}

fn loss(culprit: &Culprit) -> Finding {
    let Culprit { node, op_type, message, advice, .. } = culprit;
    let cost = cost(culprit).map(|cost| format!(" The node takes {cost}.")).unwrap_or_default();
    let place = format!("{} ({op_type}), in `{}`", prose::clipped(node), prose::clipped(&culprit.tensor));
    codes::ACCURACY_LOSS.raise(format!("Accuracy is lost at {place}. {message}"), format!("{advice}{cost}"))
}

fn unpaired(outputs: &[TensorError]) -> Option<Finding> {
    let unpaired = outputs.iter().filter_map(|it| Some(format!("`{}` ({})", it.name, it.problem.as_ref()?)));
    let unpaired: Vec<String> = unpaired.collect();
    let message = format!(
        "{} could not be compared: {}.",
        units::plural(unpaired.len() as u64, "output"),
        prose::list(&unpaired)
    );
    let advice = "Outputs are paired by name. Export both models with the same output names and shapes.";
    (!unpaired.is_empty()).then(|| codes::OUTPUTS_UNPAIRED.raise(message, advice))
}

fn outputs_differ(accuracy: &Accuracy, circumstances: Circumstances) -> Option<Finding> {
    let output = worst(accuracy.outputs.iter().filter(|output| output.sqnr_db.is_some()))?;
    let sqnr = output.sqnr_db.filter(|&db| db < ROUNDING_DB)?;
    let agreement = accuracy.outputs.iter().filter_map(|output| output.top1_agreement).fold(1.0, f64::min);
    let top_class = match agreement {
        1.0 => String::new(),
        0.0 => " The top class is never the same.".to_owned(),
        share => format!(" The top class is the same in {} of cases.", units::percent(share)),
    };
    let message = format!(
        "Against {}, the output `{}` differs: {}.{top_class}",
        accuracy.reference,
        output.name,
        describe(output)
    );
    let limit_db = if circumstances.is_quantized { sqnr_db(FAULTY_NOISE) } else { FLOAT_LIMIT_DB };
    // On noise, a classifier's best scores are nearly level, so any rounding changes their order.
    let is_grave = sqnr < limit_db || (agreement < 0.5 && !accuracy.seeded);
    let advice = match accuracy.culprits.first() {
        _ if !is_grave => "Check your task's own metric before you ship it.",
        _ if accuracy.tensors.is_empty() => "Add `--accuracy` to find the node at which it is lost.",
        Some(first) if first.added_noise >= FAULTY_NOISE => "Mend the first culprit, then compare again.",
        _ => "No single node is at fault: the noise builds up. Give the first culprits more bits, then compare again.",
    };
    Some(codes::OUTPUTS_DIFFER.raise_as(if is_grave { Severity::Warning } else { Severity::Info }, message, advice))
}

fn exposure(accuracy: &Accuracy) -> Option<Finding> {
    let sqnr = accuracy.exposed_sqnr_db.filter(|&db| db < ROUNDING_DB)?;
    let change = match sqnr > -crate::report::IDENTICAL_DB {
        true => format!("they have an SQNR of {sqnr:.1} dB against a plain run's"),
        false => "only one of the two runs has NaN or infinities".to_owned(),
    };
    Some(codes::EXPOSURE_CHANGED_OUTPUTS.raise(
        format!("Exposing the inner tensors changed the outputs, as a runtime then fuses less: {change}."),
        "The outputs' figures are a plain run's. Take the inner tensors' figures as a guide to where noise starts.",
    ))
}
