//! Rules about operators that get little done in their time.

use std::collections::BTreeMap;

use wmk_plugin_api::{Class, DeviceKind, Finding, TimeBasis};

use super::scale::{NOTABLE, Scale, name};
use crate::analyse::list;
use crate::report::{Advice, BudgetKind, Measure, Operator};
use crate::stats::ratio;
use crate::units::{exact, percent, significant, time};

/// Far below its peers: under this part of their median rate.
const FAR_BELOW: f64 = 1.0 / 3.0;
/// The fewest operators, itself included, that make a median.
const FEWEST_PEERS: usize = 4;
/// The part of the operators' cost that slow ones must stand to gain.
const WORTHWHILE: f64 = 0.05;
/// Under this many operations a byte, memory sets the pace on any device.
const LOW_INTENSITY: f64 = 2.0;
/// An operator with no product is memory-bound if it moves bytes at this part of the best pace in the run.
const NEAR_BEST_PACE: f64 = 0.25;
/// The part of the operators' cost that memory-bound ones must take. Every model has some.
const MUCH: f64 = 0.2;
/// About what it costs to launch an operator.
const TINY_NS: f64 = 10_000.0;
/// Calls in a run.
const MANY: f64 = 50.0;

/// An operator, or all calls of one shape, with the rate that it reached.
struct Rated<'a> {
    name: String,
    peers: (Option<DeviceKind>, &'a str),
    gflops: f64,
    time: f64,
    row: Option<&'a Operator>,
}

pub fn low_rate(scale: &Scale) -> Option<Advice> {
    let rated = rated(scale);
    let mut rates = BTreeMap::<_, Vec<f64>>::new();
    for item in &rated {
        rates.entry((item.peers.0, Some(item.peers.1))).or_default().push(item.gflops);
        rates.entry((item.peers.0, None)).or_default().push(item.gflops);
    }
    rates.retain(|_, rates| rates.len() >= FEWEST_PEERS);
    rates.values_mut().for_each(|rates| rates.sort_by(f64::total_cmp));

    let mut slow: Vec<_> = (rated.iter())
        .filter_map(|item| {
            let (device, op_type) = item.peers;
            let peers = rates.get(&(device, Some(op_type))).or_else(|| rates.get(&(device, None)))?;
            let (median, best) = (peers[peers.len() / 2], *peers.last()?);
            (item.gflops < FAR_BELOW * median).then(|| (item, median, item.time * (1.0 - item.gflops / best)))
        })
        .collect();
    slow.sort_by(|a, b| b.2.total_cmp(&a.2).then_with(|| a.0.name.cmp(&b.0.name)));
    let gain: f64 = slow.iter().map(|(_, _, gain)| gain).sum();
    let &(worst, median, _) = slow.first().filter(|_| scale.share(gain) >= WORTHWHILE)?;

    let others: Vec<_> = slow[1..].iter().map(|(item, ..)| &item.name).collect();
    let message = format!(
        "{} reaches {} GFLOP/s, where its peers on this device reach a median of {}.{}",
        worst.name,
        significant(worst.gflops),
        significant(median),
        if others.is_empty() { String::new() } else { format!(" Also far below: {}.", list(&others)) }
    );
    let advice = "See what sets it apart from them. Pad channels and matrix sides to a multiple of 32, use their \
                  element type, and avoid unusual strides, dilations and groups.";
    let rows: Vec<_> = slow.iter().filter_map(|(item, ..)| item.row).collect();
    Some(scale.advice(Finding::info("low_rate", message, advice), &rows, Some(gain)))
}

/// Operators where the model gave them rates, else the matrix products of each shape.
fn rated<'a>(scale: &Scale<'a>) -> Vec<Rated<'a>> {
    if scale.measure != Measure::TimeNs {
        return Vec::new();
    }
    let of_operator = |row: &'a Operator| {
        let efficiency = row.efficiency.as_ref().filter(|it| it.intensity.is_none_or(|it| it >= LOW_INTENSITY))?;
        let (gflops, peers) = (efficiency.gflops.filter(|&rate| rate > 0.0)?, (row.device, &*row.op_type));
        // The mean of an operator that was interrupted once says nothing of its kernel.
        let is_once_a_run = scale.per_run(row.calls as f64) == 1.0;
        let median = row.time_ns.as_ref().filter(|_| is_once_a_run).and_then(|time| time.p50);
        let time = median.filter(|&median| median > 0.0).unwrap_or(scale.cost(row));
        Some(Rated { name: name(row), peers, gflops: gflops * scale.cost(row) / time, time, row: Some(row) })
    };
    let profile = scale.profile;
    if profile.operators.iter().any(|row| row.efficiency.is_some()) {
        return profile.operators.iter().filter_map(of_operator).collect();
    }
    let shapes = profile.shapes.iter().filter_map(|group| {
        let (gflops, time) = (group.gflops?, group.time_ns.as_ref()?.per_run);
        Some(Rated { name: group.name.clone(), peers: (None, &group.op_type), gflops, time, row: None })
    });
    shapes.collect()
}

pub fn memory_bound(scale: &Scale) -> Option<Advice> {
    let bytes = |row: &Operator| row.efficiency.as_ref()?.bytes.map(|bytes| bytes as f64);
    // Bytes a nanosecond are GB/s. The time of a tiny operator is too coarse to give a pace.
    let pace = |row: &Operator| ratio(bytes(row)?, row.time_ns.as_ref().filter(|time| time.mean >= TINY_NS)?.per_run);
    let mut best = BTreeMap::new();
    for (device, pace) in scale.profile.operators.iter().filter_map(|row| Some((row.device, pace(row)?))) {
        best.entry(device).and_modify(|best: &mut f64| *best = best.max(pace)).or_insert(pace);
    }
    let suspects = scale.suspects(|row| {
        let Some(pace) = pace(row).filter(|_| row.class == Class::Compute && row.role.is_none()) else { return false };
        match row.efficiency.as_ref().and_then(|it| it.intensity).filter(|&intensity| intensity > 0.0) {
            Some(intensity) => intensity < LOW_INTENSITY,
            None => pace >= NEAR_BEST_PACE * best[&row.device],
        }
    });
    let moved: f64 = suspects.rows.iter().filter_map(|row| bytes(row)).sum();
    let pace = ratio(moved, suspects.cost).filter(|_| scale.measure == Measure::TimeNs && suspects.share >= MUCH)?;
    let message = format!(
        "Operators that mostly move memory take {} of the operators' time, for {} at {} GB/s: {}.",
        percent(suspects.share),
        crate::units::bytes(moved),
        significant(pace),
        suspects.names()
    );
    let advice = "Move fewer bytes: use narrower types for weights and activations, fuse element-wise steps into \
                  their neighbours, or use a larger batch so that weights are read once for more work.";
    Some(scale.advice(Finding::info("memory_bound", message, advice), &suspects.rows, Some(suspects.cost)))
}

pub fn tiny_operators(scale: &Scale) -> Option<Advice> {
    // An estimate shares out the time of a compiled graph, whose layers are not launched one by one.
    let is_timed = |row: &Operator| row.time_basis != Some(TimeBasis::Estimated);
    let is_tiny = |row: &Operator| row.time_ns.as_ref().is_some_and(|time| time.mean < TINY_NS);
    let suspects = scale.suspects(|row| row.class == Class::Compute && is_timed(row) && is_tiny(row));
    let calls: f64 = suspects.rows.iter().map(|row| row.calls as f64).sum();
    let part = ratio(calls, scale.profile.operators.iter().map(|row| row.calls as f64).sum())?;
    // Time between operators is spent on each call alike, however short.
    let gain = suspects.cost + part * scale.budgeted(&[BudgetKind::Unaccounted]);
    let message = format!(
        "{} calls, or {} of all, are of operators that average under {}, and together take {} of the operators' time: {}.",
        exact(scale.per_run(calls).round() as u64),
        percent(part),
        time(TINY_NS),
        percent(suspects.share),
        suspects.names()
    );
    let advice = "Make them fewer and larger: fix shapes so that shape arithmetic folds away, turn on the runtime's \
                  fusions, or use a larger batch.";
    let fires = scale.measure == Measure::TimeNs && scale.per_run(calls) >= MANY && suspects.share >= NOTABLE;
    fires.then(|| scale.advice(Finding::info("tiny_operators", message, advice), &suspects.rows, Some(gain)))
}
