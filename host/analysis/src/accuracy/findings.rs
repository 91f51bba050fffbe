//! What the user is told of a comparison of accuracy.

use wmk_plugin_api::{Finding, Severity};

use super::FAULTY_NOISE;
use super::judge::{self, ROUNDING_DB, Standing};
use super::range::Escape;
use crate::codes::Code;
use crate::error::Error;
use crate::report::{Accuracy, Caveat, Culprit, TensorError};
use crate::{codes, prose, units};

pub fn of(accuracy: &Accuracy) -> Vec<Finding> {
    let mut findings: Vec<Finding> = at_fault(accuracy).map(loss).collect();
    findings.extend(uncompared(accuracy));
    findings.extend(outputs_differ(accuracy));
    findings.extend(exposure(accuracy));
    if accuracy.seeded && needs_caveats(accuracy) {
        findings.push(codes::SEEDED_INPUTS.raise(
            "Accuracy was measured on seeded inputs, which may lie outside the ranges that real data has.",
            "Give real samples with `--input-data`: images, sound, lines of text or arrays.",
        ));
    }
    if accuracy.on_calibration_samples {
        findings.push(codes::SCORED_ON_CALIBRATION.raise(
            "Accuracy was measured on the one sample that the model was calibrated on, so other inputs will do worse.",
            "Give `--input-data` a folder of samples. Every fourth is then kept out of calibration, to score on.",
        ));
    }
    findings
}

/// Some node always adds the most noise. These add more than a sound one does.
pub fn at_fault(accuracy: &Accuracy) -> impl Iterator<Item = &Culprit> {
    accuracy.culprits.iter().filter(|culprit| culprit.added_noise >= FAULTY_NOISE)
}

/// What to say of a sound model's noisiest node. One that is at fault has a finding, and so have broken outputs.
pub fn acquittal(accuracy: &Accuracy) -> Option<String> {
    let is_sound = at_fault(accuracy).next().is_none() && judge::standing(accuracy) != Standing::Broken;
    let Culprit { node, message, remedy, .. } = accuracy.culprits.first().filter(|_| is_sound)?;
    Some(format!("No node adds enough to be at fault. For more accuracy, start at {node}. {message} {remedy}"))
}

/// Has each finding of a culprit give the advice that the culprit has now.
pub fn renew_advice(accuracy: Option<&Accuracy>, findings: &mut [Finding]) {
    for new in accuracy.iter().flat_map(|accuracy| &accuracy.culprits).map(loss) {
        findings.iter_mut().filter(|old| old.message == new.message).for_each(|old| old.advice.clone_from(&new.advice));
    }
}

pub fn emulated() -> Finding {
    codes::EMULATED_ACCURACY.raise(
        "These results come from an emulator that computes in the device's own number formats. Its agreement with a real chip hasn't been checked.",
        "Confirm them on the device.",
    )
}

/// Identical results need none.
pub fn needs_caveats(accuracy: &Accuracy) -> bool {
    judge::gravest(accuracy).is_some_and(|(_, standing)| standing != Standing::Same) || !accuracy.tensors.is_empty()
}

/// For one of several providers, whose `label` this is.
pub fn of_provider(label: &str, accuracy: &Accuracy) -> Vec<Finding> {
    let differs = judge::gravest(accuracy).and_then(|(output, standing)| {
        let (severity, advice) = match standing {
            Standing::Same => return None,
            Standing::Broken => {
                (Severity::Warning, "Add `--accuracy` to find where, with real inputs in `--input-data`.")
            }
            _ => (
                Severity::Info,
                "It runs at a lower precision, so its speed is not like for like. Check your task's accuracy there.",
            ),
        };
        let message = format!("On {label}, against {}, {}.", accuracy.reference, judge::difference(output));
        Some(codes::OUTPUTS_DIFFER.raise_as(severity, message, advice))
    });
    let unpaired = uncompared(accuracy).into_iter().filter(|finding| codes::OUTPUTS_UNPAIRED.is(finding));
    differs.into_iter().chain(unpaired).collect()
}

/// For a tensor that leaves a chip's range. `evidence` is how that breaks the outputs, or else why that isn't known.
pub fn escape(escape: &Escape, evidence: Result<String, String>) -> (Caveat, Finding) {
    let Culprit { node, message, remedy, .. } = escape.to_culprit();
    let place = format!("{} at {}", escape.hazard.summary(), prose::clipped(&node));
    let (code, summary, effect) = match evidence {
        Ok(breakage) => {
            (codes::OUT_OF_RANGE, format!("wrong results: {place}"), format!("On the emulator, {breakage}."))
        }
        Err(why) => {
            (codes::RANGE_RISK, format!("a risk that {place}"), format!("That is a risk, and not confirmed: {why}."))
        }
    };
    let finding = code.raise(format!("On this chip, {place}. {message} {effect}"), remedy);
    (Caveat { code: code.name.to_owned(), summary }, finding)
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
    let Culprit { node, op_type, message, remedy, .. } = culprit;
    let cost = cost(culprit).map(|cost| format!(" The node takes {cost}.")).unwrap_or_default();
    let place = format!("{} ({op_type}), in `{}`", prose::clipped(node), prose::clipped(&culprit.tensor));
    codes::ACCURACY_LOSS.raise(format!("Accuracy is lost at {place}. {message}"), format!("{remedy}{cost}"))
}

fn uncompared(accuracy: &Accuracy) -> Vec<Finding> {
    let finding = |code: Code, is_listed: fn(&&TensorError) -> bool, advice: &str| {
        let outputs = accuracy.outputs.iter().filter(is_listed);
        let with_problem = |it: &TensorError| Some(format!("`{}` ({})", it.name, it.problem.as_ref()?));
        let named: Vec<String> = outputs.filter_map(with_problem).collect();
        let count = units::plural(named.len() as u64, "output");
        (!named.is_empty())
            .then(|| code.raise(format!("{count} could not be compared: {}.", prose::list(&named)), advice))
    };
    let unpaired = "Outputs are paired by name. Export both models with the same output names and shapes.";
    let blank = "Give inputs on which the model finds something, with `--input-data`.";
    [finding(codes::OUTPUTS_UNPAIRED, |it| !it.blank, unpaired), finding(codes::OUTPUTS_BLANK, |it| it.blank, blank)]
        .into_iter()
        .flatten()
        .collect()
}

fn outputs_differ(accuracy: &Accuracy) -> Option<Finding> {
    let (output, standing) = judge::gravest(accuracy).filter(|(_, standing)| *standing != Standing::Same)?;
    let message = format!("Against {}, {}.", accuracy.reference, judge::difference(output));
    Some(match standing {
        Standing::Broken => codes::OUTPUTS_DIFFER.raise(message, where_to_start(accuracy)),
        _ => {
            codes::OUTPUTS_DIFFER.raise_as(Severity::Info, message, "Check your task's own metric before you ship it.")
        }
    })
}

fn where_to_start(accuracy: &Accuracy) -> String {
    let left_out = accuracy.tensors.iter().filter(|tensor| tensor.sqnr_db.is_none()).count();
    let nodes = prose::list(&Vec::from_iter(accuracy.culprits.iter().take(3).map(|culprit| &culprit.node)));
    match accuracy.culprits.first() {
        Some(first) if first.added_noise >= FAULTY_NOISE => "Mend the first culprit, then compare again.".to_owned(),
        _ if accuracy.tensors.is_empty() => "Add `--accuracy` to find the node at which it is lost.".to_owned(),
        Some(_) if left_out * 2 < accuracy.tensors.len() => {
            format!(
                "Many nodes each add some noise, and these the most: {nodes}. Give them more bits, then compare again."
            )
        }
        _ => "wmk doesn't know where it is lost: no inner tensor that could be compared shows it.".to_owned(),
    }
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
