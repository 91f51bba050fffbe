//! Holds variants' results against a reference's, in sessions apart from any timed one.

mod inner;
pub mod of_chip;
mod outputs;
pub mod ranges;
mod samples;
mod saturation;
mod scorer;
mod sessions;
mod text;

use std::sync::Arc;
use std::time::Duration;

use wmk_analysis::accuracy::{self, findings};
use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::report::{Accuracy, Contender, Profile, Report, SideBySide};
use wmk_plugin_api::{DeviceKind, Finding, Tensor};

pub use self::outputs::add_sample;
pub use self::samples::usable_samples;
pub use self::scorer::Scorer;
use self::sessions::{Patience, Sides};
pub use self::sessions::{Sampler, next_tensors, takes_any_shape};
use super::key::key_of_run;
use super::session::{self, Pass};
use super::{Environment, Place, Variant, Workload, llm, providers, reveal};
use crate::store::cache::Kind;
use crate::system::cleanup::Scratch;

/// An emulator takes seconds for each sample, and a goal may have hundreds.
const EMULATOR_PATIENCE: Duration = Duration::from_secs(300);

/// How much of a model's results to hold against the CPU's.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Scrutiny {
    /// The outputs of providers that run side by side, and a chip's where a tensor leaves its number formats' range.
    #[default]
    Usual,
    /// None of them: only where its nodes run is asked.
    Placement,
    Outputs,
    /// The same, but an emulator stops after [`EMULATOR_PATIENCE`] once it has done the `fewest` samples.
    OutputsInTime {
        fewest: usize,
    },
    InnerTensors,
}

/// A variant that has a profile in the report, at the same index.
pub struct Measured<'a> {
    pub variant: &'a Variant<'a>,
    /// Those of an unprofiled run. Empty if it was the only variant.
    pub outputs: Vec<Tensor>,
}

/// For `perf`: sets the providers side by side. With more scrutiny, it holds each profile's tensors against the CPU's.
pub fn compare_providers(environment: &Environment, all: &[Measured], scrutiny: Scrutiny, report: &mut Report) {
    if scrutiny == Scrutiny::Placement {
        return;
    }
    let differences = side_by_side(environment, all, report);
    if scrutiny == Scrutiny::Usual {
        report.overall.findings.extend(differences);
        return;
    }
    let mut was_compared = all.is_empty();
    for (Measured { variant, .. }, profile) in all.iter().zip(&mut report.profiles) {
        let Some(reference) = reference_for(environment, variant).transpose() else { continue };
        let (accuracy, findings) = match reference {
            Ok((name, reference)) => assess(environment, [&reference, variant], name, scrutiny, profile),
            Err(error) => (None, vec![findings::failed("outputs", &error)]),
        };
        was_compared = true;
        profile.accuracy = accuracy;
        profile.findings.extend(findings);
    }
    if !was_compared {
        report.overall.findings.push(codes::ACCURACY_FAILED.raise(
            "--accuracy holds a provider against the CPU, and only the CPU ran.",
            "Add another --ep, or --precision. To hold one model against another, use `wmk diff A B --accuracy`.",
        ));
    }
}

/// The outputs alone, on every sample.
pub fn compare_outputs(environment: &Environment, reference: &Variant, candidate: &Variant) -> Result<Accuracy> {
    let of_text = llm::compare_text(environment, [reference, candidate]);
    of_text.unwrap_or_else(|| Ok(outputs::compare(&Sides::new(environment, [reference, candidate])?)?.0))
}

/// As [`compare_outputs`], node for node, so that no difference comes from what a runtime fuses on one side.
pub fn compare_as_written(environment: &Environment, sides: [&Arc<Workload>; 2]) -> Result<Accuracy> {
    let [reference, candidate] = sides.map(|workload| reveal::as_written(environment, workload));
    let (reference, candidate) = (reference?, candidate?);
    let mut sides = Sides::new(environment, [&reference, &candidate])?;
    sides.unoptimized = true;
    Ok(outputs::compare(&sides)?.0)
}

/// The outputs alone, on the sample that is timed. The answer is cached.
pub fn on_timed_sample(environment: &Environment, variants: [&Variant; 2], timeout: Duration) -> Result<Accuracy> {
    environment.cache.answer(&key_of_run(environment, Kind::Accuracy, &variants)?, || {
        Ok(outputs::compare(&Sides::on_timed_sample(environment, variants, timeout)?)?.0)
    })
}

/// Compares a reference and a candidate, whose `profile` this is. A failure is a finding, since the times that were
/// measured still stand.
pub fn assess(
    environment: &Environment,
    variants: [&Variant; 2],
    reference: String,
    scrutiny: Scrutiny,
    profile: &Profile,
) -> (Option<Accuracy>, Vec<Finding>) {
    if variants[0].workload.part.as_ref().is_some_and(|part| part.whole.can_be_followed)
        && profile.is_judged_elsewhere()
    {
        return (None, Vec::new());
    }
    let compared = llm::compare_text(environment, variants).map_or_else(
        || by_samples(environment, variants, scrutiny),
        |accuracy| text::with_inner_tensors(environment, variants, scrutiny, accuracy?),
    );
    let (mut accuracy, sides, failure) = match compared {
        Ok(compared) => compared,
        Err(error) => return (None, vec![findings::failed("outputs", &error)]),
    };
    accuracy.reference = reference;
    let overflow = ranges::hidden_overflow(&sides);
    if let Ok(Some(overflow)) = &overflow {
        accuracy.hidden_overflow = Some(overflow.node.clone());
        if accuracy.culprits.iter().all(|culprit| culprit.node != overflow.node) {
            accuracy.culprits.insert(0, overflow.to_culprit());
        }
    }
    accuracy::add_costs(&mut accuracy, profile);
    let mut findings = findings::of(&accuracy);
    findings.extend(variants.iter().any(|it| it.place.device == DeviceKind::Emulator).then(findings::emulated));
    findings.extend(overflow.err().map(|error| findings::failed("values that fp16 must hold", &error)));
    if findings::needs_caveats(&accuracy) {
        findings.extend(saturation::finding(variants));
    }
    let has_some = accuracy.tensors.iter().any(|tensor| tensor.sqnr_db.is_some());
    let left_out = if has_some { "rest of the inner tensors" } else { "inner tensors" };
    findings.extend(failure.map(|error| findings::failed(left_out, &error)));
    (Some(accuracy), findings)
}

/// The figures, the samples behind them, and why some inner tensors are missing.
type Compared<'a> = (Accuracy, Sides<'a>, Option<Error>);

fn by_samples<'a>(
    environment: &'a Environment,
    variants: [&'a Variant; 2],
    scrutiny: Scrutiny,
) -> Result<Compared<'a>> {
    let mut sides = Sides::new(environment, variants)?;
    if let (Scrutiny::OutputsInTime { fewest }, DeviceKind::Emulator) = (scrutiny, variants[1].place.device) {
        sides.patience = Some(Patience { time: EMULATOR_PATIENCE, fewest });
    }
    let (mut accuracy, plain) = outputs::compare(&sides)?;
    let failure =
        (scrutiny == Scrutiny::InnerTensors).then(|| inner::compare(&sides, &plain, &mut accuracy).err()).flatten();
    Ok((accuracy, sides, failure))
}

/// What a variant is held against, and its name. None for the reference itself.
pub fn reference_for<'a>(environment: &'a Environment, variant: &Variant<'a>) -> Result<Option<(String, Variant<'a>)>> {
    let baseline = match variant.workload.model.format {
        // No other plugin reads it.
        Some(_) => Place::of_provider(variant.place.machine, variant.place.plugin, DeviceKind::Cpu),
        None => providers::require_baseline(environment)?,
    };
    let is_baseline = variant.place.is_same(&baseline);
    let model = &variant.workload.model;
    let (name, workload) = match model.derived_from.as_ref().filter(|_| !model.is_own_reference) {
        Some(original) => {
            (format!("the original model on {}", baseline.label), Arc::new(variant.workload.with_original(original)?))
        }
        None if is_baseline && variant.place.options.is_empty() => return Ok(None),
        None => (baseline.label.clone(), variant.workload.clone()),
    };
    Ok(Some((name, Variant::new(&workload, &baseline))))
}

/// Holds the outputs of each provider of the first workload against the CPU's. Returns the findings of those that differ.
fn side_by_side(environment: &Environment, all: &[Measured], report: &mut Report) -> Vec<Finding> {
    let Some(first) = all.first() else { return Vec::new() };
    let rivals: Vec<_> = all.iter().filter(|it| Arc::ptr_eq(&it.variant.workload, &first.variant.workload)).collect();
    let mut providers: Vec<_> =
        rivals.iter().map(|it| Contender { label: it.variant.label.clone(), ..Contender::default() }).collect();
    let (mut findings, mut compared_with) = (Vec::new(), None);
    if let (Some(baseline), Ok(scratch), 2..) = (providers::baseline(environment), Scratch::new(), rivals.len()) {
        let reference = Variant::new(&first.variant.workload, &baseline);
        let measured = rivals.iter().find(|it| it.variant.label == reference.label).map(|it| Ok(it.outputs.clone()));
        match measured.unwrap_or_else(|| outputs_of(environment, &reference, &scratch)) {
            Ok(expected) => {
                for (provider, rival) in providers.iter_mut().zip(&rivals).filter(|(it, _)| it.label != reference.label)
                {
                    let mut compared = outputs::tally_for(environment, &reference.workload);
                    outputs::add_sample(&mut compared, &expected, &rival.outputs);
                    provider.outputs = compared.distances();
                    let accuracy = outputs::described([&reference, rival.variant], &compared);
                    findings.extend(findings::of_provider(&provider.label, &accuracy));
                }
                compared_with = Some(reference.label);
            }
            Err(error) => tracing::warn!("outputs were not compared: {error}"),
        }
    }
    report.side_by_side = Some(SideBySide { providers, reference: compared_with, layers: Vec::new() });
    findings
}

fn outputs_of(environment: &Environment, variant: &Variant, scratch: &Scratch) -> Result<Vec<Tensor>> {
    let pass = Pass { outputs_dir: Some(scratch.folder("reference")?), ..Pass::once() };
    Ok(session::run(environment, variant, &pass)?.measured.outputs)
}
