//! Which provider of a `perf` run wins which layer.

use wmk_plugin_api::TimeBasis;

use super::align::{Row, align};
use crate::report::{Contender, Layer, Measure, Part, Profile, SideBySide};

/// A winner leads the next by at least this factor; less is within what two sessions differ by.
const CLEAR_LEAD: f64 = 1.1;

/// The providers' layers, without their outputs.
pub fn layers(profiles: &[Profile]) -> SideBySide {
    let competes: Vec<bool> = profiles.iter().map(can_compete).collect();
    let overheads: Vec<f64> = profiles.iter().map(|profile| overhead_ns(profile).unwrap_or(0.0)).collect();
    let layer = |Row { name, parts }| {
        let winner = winner(&parts, &competes, &overheads).map(|index| profiles[index].label.clone());
        Layer { name, parts, winner }
    };
    let mut layers: Vec<Layer> = align(&Vec::from_iter(profiles)).into_iter().map(layer).collect();
    let weight = |layer: &Layer| layer.parts.iter().flatten().filter_map(|part| part.share).sum::<f64>();
    layers.sort_by(|a, b| weight(b).total_cmp(&weight(a)));

    let contender = |(profile, &competes): (&Profile, &bool)| {
        let wins = layers.iter().filter(|layer| layer.winner.as_ref() == Some(&profile.label)).count() as u64;
        Contender { label: profile.label.clone(), wins: competes.then_some(wins), outputs: Vec::new() }
    };
    SideBySide { providers: profiles.iter().zip(&competes).map(contender).collect(), reference: None, layers }
}

fn can_compete(profile: &Profile) -> bool {
    let is_timed =
        |it: &crate::report::Operator| it.measure == Some(Measure::TimeNs) && it.time_basis != Some(TimeBasis::Host);
    !profile.device.emulated && profile.operators.iter().any(is_timed)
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
    let next = others.iter().map(|&(time, other)| time - overheads[other] * operators(other)).reduce(f64::min)?;
    (best * CLEAR_LEAD <= next).then_some(index)
}
