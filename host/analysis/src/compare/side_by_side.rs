//! Which provider of a `perf` run is the fastest, and which wins which layer.

use std::collections::{BTreeMap, BTreeSet};

use wmk_plugin_api::TimeBasis;

use super::align::{AlignedGroup, QuantizedSuffixes, align};
use super::interval::Estimate;
use crate::report::{Contender, Layer, Measure, Outcome, Part, Profile, Report, SideBySide};
use crate::units::significant;

/// A winner leads the next by at least this factor; less is within what two sessions differ by.
const CLEAR_LEAD: f64 = 1.1;

/// Lines up the layers of the providers that `earlier` lists. Only their outputs, which were measured, are kept from it.
pub fn rebuild(all: &[Profile], earlier: SideBySide) -> Option<SideBySide> {
    let found = earlier
        .providers
        .into_iter()
        .filter_map(|it| Some((all.iter().find(|profile| profile.label == it.label)?, it.outputs)));
    let (profiles, outputs): (Vec<&Profile>, Vec<_>) = found.unzip();
    let competes: Vec<bool> = profiles.iter().map(|profile| can_compete(profile)).collect();
    let overheads: Vec<f64> = profiles.iter().map(|profile| overhead_ns(profile).unwrap_or(0.0)).collect();
    let suffixes = QuantizedSuffixes::default();
    let groups = align(&profiles, &suffixes);
    let winners: Vec<_> = groups.iter().map(|group| winner(&group.parts, &competes, &overheads)).collect();
    let agreed = where_twins_agree(&groups, &winners);
    let layer = |(AlignedGroup { name, parts, .. }, winner): (_, Option<usize>)| Layer {
        name,
        parts,
        winner: winner.map(|index| profiles[index].label.clone()),
    };
    let mut layers: Vec<Layer> = groups.into_iter().zip(agreed).map(layer).collect();
    let weight = |layer: &Layer| layer.parts.iter().flatten().filter_map(|part| part.share).sum::<f64>();
    layers.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    let contender = |((profile, competes), outputs): ((&&Profile, bool), _)| {
        let wins = layers.iter().filter(|layer| layer.winner.as_ref() == Some(&profile.label)).count() as u64;
        let is_first = profile.label == profiles[0].label;
        let energy = if is_first { Vec::new() } else { super::energy::changes([profiles[0], profile]) };
        Contender { label: profile.label.clone(), wins: competes.then_some(wins), outputs, energy }
    };
    let providers: Vec<_> = profiles.iter().zip(competes).zip(outputs).map(contender).collect();
    (providers.len() > 1).then_some(SideBySide { providers, reference: earlier.reference, layers })
}

/// For each model, phase or part that several providers really ran, a sentence on which of them is the fastest.
pub fn fastest(report: &Report) -> Vec<String> {
    let work_of = |profile| {
        let model = report.model_of(profile).filter(|_| report.llm.is_none());
        (profile.phase, &profile.component, model.map(|model| (&model.sha256, &model.inputs)))
    };
    let ran = report.profiles.iter().filter(|it| it.live.is_some() && !it.device.emulated);
    let mut rest: Vec<(&Profile, f64)> = ran.filter_map(|it| Some((it, it.typical_latency_ns()?))).collect();
    let mut sentences = Vec::new();
    while let Some(&(first, _)) = rest.first() {
        let mut rivals: Vec<_> = rest.extract_if(.., |(it, _)| work_of(it) == work_of(first)).collect();
        rivals.sort_by(|a, b| a.1.total_cmp(&b.1));
        if let [best, next, ..] = rivals[..] {
            sentences.push(lead([best, next]));
        }
    }
    sentences
}

/// From the two lowest latencies.
fn lead(rivals: [(&Profile, f64); 2]) -> String {
    let [(best, best_ns), (next, next_ns)] = rivals;
    let figures = rivals.map(|(it, ns)| (ns, it.latency_ns.as_ref().map_or(&[][..], |latency| &latency.samples)));
    let (first, second) = (&best.label, &next.label);
    match Estimate::stored(figures).outcome() {
        _ if best.is_disturbed() || next.is_disturbed() => {
            format!("{first} and {second} can't be ranked on a busy machine.")
        }
        Outcome::Slower => {
            format!("{first} is the fastest: {second} takes {} times as long.", significant(next_ns / best_ns))
        }
        _ => format!("{first} and {second} are the fastest, and too close to tell apart in one session."),
    }
}

/// Layers of one type and shape that have different winners were decided by noise, so none of them keeps its winner.
fn where_twins_agree(groups: &[AlignedGroup], winners: &[Option<usize>]) -> Vec<Option<usize>> {
    let signatures: Vec<_> =
        groups.iter().map(|group| group.leaders.iter().flatten().find_map(|it| it.signature())).collect();
    let mut by_signature = BTreeMap::<_, BTreeSet<usize>>::new();
    for (signature, winner) in signatures.iter().zip(winners) {
        by_signature.entry(signature).or_default().extend(winner);
    }
    let agreed = |(signature, winner): (&Option<_>, &Option<usize>)| {
        winner.filter(|_| signature.is_none() || by_signature[signature].len() == 1)
    };
    signatures.iter().zip(winners).map(agreed).collect()
}

fn can_compete(profile: &Profile) -> bool {
    let is_timed =
        |it: &crate::report::Operator| it.measure == Some(Measure::TimeNs) && it.time_basis != Some(TimeBasis::Host);
    !profile.device.emulated && !profile.is_disturbed() && !profile.runs.cold && profile.operators.iter().any(is_timed)
}

/// What profiling adds to each operator. Runtimes differ in that by more than a small layer takes.
fn overhead_ns(profile: &Profile) -> Option<f64> {
    let added = profile.live.as_ref()?.profiled_p50_ns? - profile.latency_ns.as_ref()?.p50?;
    crate::stats::ratio(added.max(0.0), profile.operators.len() as f64)
}

fn winner(parts: &[Option<Part>], competes: &[bool], overheads: &[f64]) -> Option<usize> {
    let entrants = parts.iter().enumerate().filter(|&(index, _)| competes[index]);
    let mut times: Vec<(f64, usize)> =
        entrants.filter_map(|(index, part)| Some((part.as_ref()?.time_ns()?, index))).collect();
    times.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (&(best, index), others) = times.split_first()?;
    let operators = |index: usize| parts[index].as_ref().map_or(0.0, |part| part.operators.len() as f64);
    let spread = |index: usize| parts[index].as_ref().and_then(|part| part.spread).unwrap_or(0.0);
    let next = others
        .iter()
        .map(|&(time, other)| time - overheads[other] * operators(other) - spread(other))
        .reduce(f64::min)?;
    (best * CLEAR_LEAD <= next).then_some(index)
}
