//! Ranks nodes by the noise that they add. The level alone would mislead, since everything after a bad layer is bad
//! too, and so would the drop in decibels, which is largest where a nearly exact tensor is first rounded.

use super::causes::{self, Evidence};
use super::inner::Probe;
use super::sqnr_db;
use crate::report::Culprit;

/// A sound node may pass on this many times the noise of its worst input: a Softmax sharpens differences, and a
/// normalisation takes away a mean that hid them.
const AMPLIFICATION: f64 = 4.0;
/// Less than this, 60 dB, is the rounding of float16.
const NEGLIGIBLE: f64 = 1e-6;
/// If every reader of a tensor has less than this share of its noise, the two models only store it differently.
const UNDONE: f64 = 1e-4;
/// Where the reference is all 0, an error below this is a sum that didn't quite cancel.
const RESIDUE: f64 = 1e-4;
/// Outliers hide noise if the other channels have this many times that of the whole tensor: they then hold half its power.
const HIDDEN: f64 = 2.0;
/// The error of their result is no larger than the errors of their inputs together.
const SUMS: [&str; 5] = ["Add", "AveragePool", "GlobalAveragePool", "ReduceMean", "Sub"];
const CLAMPS: [&str; 2] = ["Clip", "Relu"];
const MOST_CULPRITS: usize = 10;

pub(super) fn rank(probes: &[Probe]) -> Vec<Culprit> {
    let inputs: Vec<Vec<usize>> = (0..probes.len()).map(|index| measured_inputs(probes, index)).collect();
    let inputs_of = |index: usize| inputs[index].iter().map(|&input| &probes[input]);
    let mut evidence: Vec<Evidence> = (0..probes.len()).map(|index| weigh(&probes[index], inputs_of(index))).collect();
    forgive_what_is_undone(&mut evidence, probes, &inputs);
    forgive_what_is_clamped(&mut evidence, probes, &inputs);
    blame_outliers(&mut evidence, probes, &inputs);
    forgive_cancellation(&mut evidence, probes, &inputs);
    forgive_near_ties(&mut evidence, probes, &inputs);
    blame_underflow(&mut evidence, probes, &inputs);

    let mut ranked: Vec<usize> = (0..probes.len()).filter(|&index| evidence[index].added() >= NEGLIGIBLE).collect();
    let gravity = |index: usize| evidence[index].added() + f64::from(evidence[index].is_first_non_finite);
    ranked.sort_by(|&a, &b| gravity(b).total_cmp(&gravity(a)));
    let culprit = |index: usize| {
        let (probe, evidence) = (&probes[index], &evidence[index]);
        let worst_input = inputs_of(index).map(|input| input.tally.noise()).fold(0.0, f64::max);
        let explanation = causes::explain(probe, evidence);
        Culprit {
            tensor: probe.pair.name.clone(),
            node: probe.pair.node.clone(),
            op_type: probe.pair.op_type.clone(),
            drop_db: sqnr_db(worst_input) - sqnr_db(probe.tally.noise()),
            added_noise: evidence.added(),
            ..explanation
        }
    };
    ranked.into_iter().take(MOST_CULPRITS).map(culprit).collect()
}

/// The nearest pairs before this one that have figures.
fn measured_inputs(probes: &[Probe], index: usize) -> Vec<usize> {
    let (mut found, mut next) = (probes[index].pair.inputs.clone(), 0);
    while let Some(&input) = found.get(next) {
        next += 1;
        for &earlier in probes[input].pair.inputs.iter().filter(|_| probes[input].tally.problem.is_some()) {
            if !found.contains(&earlier) {
                found.push(earlier);
            }
        }
    }
    found.retain(|&input| probes[input].tally.problem.is_none());
    found
}

/// From 0 to 1: an error as large as the signal leaves nothing more to lose.
fn noise(Probe { tally, .. }: &Probe) -> f64 {
    let is_residue = tally.signal == 0.0 && tally.non_finite == 0 && tally.largest_error < RESIDUE;
    if tally.problem.is_some() || is_residue { 0.0 } else { tally.noise().min(1.0) }
}

/// What its quantiser does to exact values. A runtime that skips the quantiser has less, so what was seen bounds it.
fn quantizer_noise(probe: &Probe) -> f64 {
    crate::stats::ratio(probe.quantizer_error.total, probe.tally.signal).unwrap_or(0.0).min(noise(probe))
}

fn weigh<'a>(probe: &Probe, inputs: impl Iterator<Item = &'a Probe> + Clone) -> Evidence {
    let incoming = inputs.clone().map(noise).fold(0.0, f64::max);
    // A MaxPool or a Reshape shares its input's quantiser, whose harm is done by then.
    let sharing = inputs.clone().filter(|input| input.pair.quantizer == probe.pair.quantizer);
    let inherited = sharing.map(quantizer_noise).fold(0.0, f64::max);
    let is_first_non_finite = probe.tally.problem.is_none()
        && probe.tally.non_finite > 0
        && inputs.clone().all(|input| input.tally.non_finite == 0);
    Evidence {
        by_quantizer: (quantizer_noise(probe) - AMPLIFICATION * inherited).max(0.0),
        rise: (noise(probe) - AMPLIFICATION * incoming).max(0.0),
        by_outliers: 0.0,
        by_underflow: 0.0,
        is_first_non_finite: is_first_non_finite && incoming < super::FAULTY_NOISE,
        incoming,
    }
}

/// Equalising channels, for one, rescales a tensor and the weights that read it. That changes its values and no result.
fn forgive_what_is_undone(evidence: &mut [Evidence], probes: &[Probe], inputs: &[Vec<usize>]) {
    let mut worst_reader = vec![None::<f64>; probes.len()];
    for (reader, inputs) in probes.iter().zip(inputs).filter(|(reader, _)| reader.tally.problem.is_none()) {
        for &input in inputs {
            worst_reader[input] = Some(worst_reader[input].unwrap_or(0.0).max(noise(reader)));
        }
    }
    for ((evidence, probe), worst_reader) in evidence.iter_mut().zip(probes).zip(worst_reader) {
        if worst_reader.is_some_and(|later| later < UNDONE * noise(probe)) && !causes::overflows_float16(probe) {
            evidence.rise = 0.0;
        }
    }
}

/// A quantiser before a Relu may leave out the negative values. That is no fault if little of it shows after the Relu.
fn forgive_what_is_clamped(evidence: &mut [Evidence], probes: &[Probe], inputs: &[Vec<usize>]) {
    let mut harm = vec![None::<f64>; probes.len()];
    for (reader, inputs) in probes.iter().zip(inputs) {
        let is_clamp = CLAMPS.contains(&&*reader.pair.op_type) && reader.tally.problem.is_none();
        for &input in inputs {
            harm[input] = Some(harm[input].unwrap_or(0.0).max(if is_clamp { noise(reader) } else { 1.0 }));
        }
    }
    for ((evidence, probe), harm) in evidence.iter_mut().zip(probes).zip(harm) {
        let is_slight = |harm: f64| harm < super::FAULTY_NOISE && AMPLIFICATION * harm < noise(probe);
        if probe.pair.quantizer.is_some() && harm.is_some_and(is_slight) {
            evidence.by_quantizer = 0.0;
            evidence.rise = 0.0;
        }
    }
}

/// An outlier channel hides the noise of the others until a later node scales it down. That node's rise belongs to the
/// first quantised tensor in which the other channels were already that noisy.
fn blame_outliers(evidence: &mut [Evidence], probes: &[Probe], inputs: &[Vec<usize>]) {
    let hidden = |probe: &Probe| {
        let of_rest = probe.channels.outliers().map_or(0.0, |it| it.noise_of_rest.min(1.0));
        if of_rest > HIDDEN * noise(probe) { of_rest } else { 0.0 }
    };
    let hidden: Vec<f64> = probes.iter().map(hidden).collect();
    for index in 0..probes.len() {
        let rise = evidence[index].rise;
        let source = |&reader: &usize| {
            let earlier = inputs[reader].iter().copied().filter(|&input| input < reader);
            let noisiest = earlier.max_by(|&a, &b| hidden[a].total_cmp(&hidden[b]));
            noisiest.filter(|&input| rise >= NEGLIGIBLE && AMPLIFICATION * hidden[input] >= rise)
        };
        let chain = std::iter::successors(source(&index), source);
        if let Some(first) = chain.filter(|&tensor| probes[tensor].pair.quantizer.is_some()).last() {
            evidence[first].by_outliers = evidence[first].by_outliers.max(rise);
            evidence[index].rise = 0.0;
        }
    }
}

/// Where the terms of a sum cancel, as in the mean of a LayerNorm, the signal shrinks and the error does not grow.
fn forgive_cancellation(evidence: &mut [Evidence], probes: &[Probe], inputs: &[Vec<usize>]) {
    let mean_error = |probe: &Probe| probe.tally.error / probe.tally.elements.max(1) as f64;
    for ((evidence, probe), inputs) in evidence.iter_mut().zip(probes).zip(inputs) {
        let incoming = inputs.iter().map(|&input| mean_error(&probes[input])).fold(0.0, f64::max);
        if SUMS.contains(&&*probe.pair.op_type) && mean_error(probe) <= AMPLIFICATION * incoming {
            evidence.rise = 0.0;
        }
    }
}

/// An integer that is picked by floats, as ArgMax's is, changes at the least noise wherever two are nearly level.
fn forgive_near_ties(evidence: &mut [Evidence], probes: &[Probe], inputs: &[Vec<usize>]) {
    for ((evidence, probe), inputs) in evidence.iter_mut().zip(probes).zip(inputs) {
        let has_noisy_input = inputs.iter().any(|&input| noise(&probes[input]) > 0.0);
        if probe.tally.differing.is_some() && has_noisy_input && !causes::overflows_integers(probe) {
            evidence.rise = 0.0;
        }
    }
}

/// A tiny value that becomes 0 is no error to speak of, until a later node divides by it or takes its logarithm.
fn blame_underflow(evidence: &mut [Evidence], probes: &[Probe], inputs: &[Vec<usize>]) {
    for index in 0..probes.len() {
        let source = |&reader: &usize| {
            let mut earlier = inputs[reader].iter().copied().filter(|&input| input < reader);
            earlier.find(|&input| probes[input].flushed.is_some() && probes[input].pair.quantizer.is_none())
        };
        let added = evidence[index].added();
        if let Some(first) =
            std::iter::successors(source(&index), source).last().filter(|_| added >= super::FAULTY_NOISE)
        {
            evidence[first].by_underflow = evidence[first].by_underflow.max(added);
            evidence[index].rise = 0.0;
            evidence[index].is_first_non_finite = false;
        }
    }
}
