//! For `check`: whether a model that a chip takes would give the right results there.

use std::sync::Arc;
use std::time::Duration;

use wmk_analysis::accuracy::range::{Escape, Hazard};
use wmk_analysis::accuracy::{findings, judge};
use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::{Dimension, InputOptions, Step};
use wmk_analysis::report::{Accuracy, Fit, Precision, Profile};

use super::{Scrutiny, assess, on_timed_sample, ranges, reference_for};
use crate::run::{Environment, Variant, Workload};
use crate::store::named::NamedModel;
use crate::system::console;

/// Someone who asked only whether a model fits waits no longer than this for each step of the emulator.
const PATIENCE: Duration = Duration::from_secs(300);
/// The emulator's time grows with a sequence's length, and an overflow usually shows in the first few tokens.
const SHORT_SEQUENCE: u64 = 8;

/// `escapes` are those of the variant's model, or why it didn't run on the CPU.
pub fn judge(
    environment: &Environment,
    variant: &Variant,
    escapes: Result<Vec<Escape>>,
    scrutiny: Scrutiny,
    profile: &mut Profile,
) {
    if wmk_analysis::judge::fit(profile) == Some(Fit::Refused) {
        return;
    }
    if scrutiny != Scrutiny::Usual {
        compare(environment, variant, scrutiny, profile);
    }
    match escapes {
        Ok(escapes) => {
            if let Some(escape) = escapes.iter().find(|escape| applies(escape, profile)) {
                follow_up(environment, variant, escape, profile);
            }
        }
        Err(error) => profile.findings.push(codes::RANGE_UNCHECKED.raise(
            format!("Whether its values fit this chip's number formats is unknown: {}", error.message),
            "`wmk perf --ep cpu` shows whether the model runs at all.",
        )),
    }
}

fn compare(environment: &Environment, variant: &Variant, scrutiny: Scrutiny, profile: &mut Profile) {
    let sides = on_emulator(variant).and_then(|emulated| Ok((reference(environment, &emulated)?, emulated)));
    let (accuracy, found) = match sides {
        Ok(((name, reference), emulated)) => assess(environment, [&reference, &emulated], name, scrutiny, profile),
        Err(error) => (None, vec![findings::failed("outputs", &error)]),
    };
    profile.accuracy = accuracy;
    profile.findings.extend(found);
}

/// Whether the chip has the number format that can't hold the tensor.
pub fn applies(escape: &Escape, profile: &Profile) -> bool {
    let precision = profile.compiled.as_ref().and_then(|compiled| compiled.precision.as_ref());
    let limits = profile.placement.as_ref().and_then(|placement| placement.limits.as_ref());
    let is_on_cpu = profile.unplanned_fallbacks().iter().any(|fallback| fallback.name == escape.node);
    !is_on_cpu
        && match escape.hazard {
            Hazard::IntegerOverflow => limits.and_then(|limits| limits.integer_bits) == Some(32),
            Hazard::Fp16Overflow | Hazard::Fp16Underflow => precision == Some(&Precision::Fp(16)),
        }
}

/// Says nothing if the emulator shows that the outputs are sound all the same.
fn follow_up(environment: &Environment, variant: &Variant, escape: &Escape, profile: &mut Profile) {
    let emulated = profile.accuracy.clone().map_or_else(|| emulate(environment, variant, escape), Ok);
    let evidence = match &emulated {
        Ok(accuracy) => match judge::harm_of_overflow(accuracy) {
            Some(breakage) => Ok(breakage),
            None if judge::standing(accuracy) == judge::Standing::Unknown => {
                Err("the outputs showed nothing on these inputs".to_owned())
            }
            None => return,
        },
        Err(error) => Err(error.message.clone()),
    };
    if let Some(mut accuracy) = emulated.ok().filter(|_| evidence.is_ok()) {
        if accuracy.culprits.is_empty() {
            accuracy.culprits.push(escape.to_culprit());
        }
        profile.accuracy = Some(accuracy);
    }
    let (caveat, finding) = findings::escape(escape, evidence);
    profile.caveats.insert(0, caveat);
    profile.findings.push(finding);
}

/// Tries short sequences first. Only the full ones can show that the model is sound.
fn emulate(environment: &Environment, variant: &Variant, escape: &Escape) -> Result<Accuracy> {
    let emulated = on_emulator(variant)?;
    console::note(&format!("{}: values at {} may be out of range; trying the emulator", variant.label, escape.node));
    let run = |workload: &Arc<Workload>| {
        let emulated = Variant::new(workload, &emulated.place);
        let (name, reference) = reference(environment, &emulated)?;
        let accuracy = on_timed_sample(environment, [&reference, &emulated], PATIENCE.min(environment.limits.timeout))?;
        Ok(Accuracy { reference: name, ..accuracy })
    };
    let has_the_hazard = |workload: &Arc<Workload>| {
        ranges::of_float_model(environment, workload).is_ok_and(|all| all.iter().any(|it| it.hazard == escape.hazard))
    };
    let short = shortened(&variant.workload).filter(has_the_hazard).and_then(|workload| run(&workload).ok());
    short.filter(|accuracy| judge::harm_of_overflow(accuracy).is_some()).map_or_else(|| run(&variant.workload), Ok)
}

/// The workload with its sequences of tokens cut short. None if it has none, or if they are the user's data.
fn shortened(workload: &Workload) -> Option<Arc<Workload>> {
    let short = |length: u64| length.min(SHORT_SEQUENCE);
    let mut options = InputOptions { data: None, ..workload.options.clone() };
    let lengths = workload.inputs.dimensions.iter().filter(|it| it.is_sequence() && options.step.is_none());
    for Dimension { name, value, .. } in lengths {
        options.dims.retain(|(given, _)| given != name);
        options.dims.push((name.clone(), short(*value)));
    }
    let shorter =
        |step: Step| Step { new_tokens: short(step.new_tokens), past_tokens: short(step.past_tokens), ..step };
    options.step = options.step.map(shorter);
    let mut shortened = Workload::of(NamedModel::unchanged(&workload.model), &options).ok()?;
    shortened.shared_buffers.clone_from(&workload.shared_buffers);
    let is_shorter = super::samples::shapes(&shortened.inputs) != super::samples::shapes(&workload.inputs);
    (is_shorter && workload.options.data.is_none()).then(|| Arc::new(shortened))
}

fn on_emulator<'a>(variant: &Variant<'a>) -> Result<Variant<'a>> {
    let missing = || Error::unavailable(format!("{} has no emulator", variant.place.label));
    let emulator = variant.place.emulator();
    let emulator = emulator.ok_or_else(|| missing().advise("On the device itself, `wmk perf --accuracy` shows it."))?;
    Ok(Variant::new(&variant.workload, &emulator))
}

fn reference<'a>(environment: &'a Environment, emulated: &Variant<'a>) -> Result<(String, Variant<'a>)> {
    reference_for(environment, emulated)?.ok_or_else(|| Error::failed("the emulator has nothing to be held against"))
}
