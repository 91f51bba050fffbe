//! Rules about operators that do little arithmetic in their time.

use std::collections::BTreeMap;

use wmk_plugin_api::{Class, TimeBasis};

use super::scale::{NOTABLE, Scale};
use crate::codes;
use crate::judge::precision::is_quantized;
use crate::report::{Advice, Measure, Operator};
use crate::stats::ratio;
use crate::units::{exact, percent, significant, time};

/// Under this many operations a byte, memory sets the pace on any device.
pub const LOW_INTENSITY: f64 = 2.0;
/// An operator with no product is memory-bound if it moves bytes at this part of the best pace in the run.
const NEAR_BEST_PACE: f64 = 0.25;
/// The part of the operators' cost that memory-bound ones must take. Every model has some.
const MUCH: f64 = 0.2;
/// About what it costs to launch an operator.
const TINY_NS: f64 = 10_000.0;
/// Fewer calls than this in a run cost under half a millisecond to launch.
const MANY: f64 = 50.0;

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
    let pace =
        ratio(moved, suspects.cost).filter(|_| scale.measure == Measure::TimeNs && suspects.take_at_least(MUCH))?;
    let message = format!(
        "Operators that mostly move memory take {} of the operators' time, for {} at {} GB/s: {}.",
        percent(suspects.share),
        crate::units::bytes(moved),
        significant(pace),
        suspects.names()
    );
    // What a narrower type saves is at most the bytes that it drops; fusing an element-wise step saves one of two passes.
    let are_products = suspects.rows[0].is_product();
    let (advice, saved) = match (are_products, is_quantized(scale.model)) {
        (true, false) => (
            "They read each weight once for little work. Use narrower weights (`--precision int8`), or a larger batch.",
            0.75,
        ),
        (true, true) => (
            "They read each weight once for little work. Use 4-bit weights if they aren't yet, or a larger batch.",
            0.5,
        ),
        (false, _) => (
            "Each makes a pass over its tensors. Export them as fused operators (LayerNormalization, Gelu and Attention \
             need a recent opset), and drop copies that nothing needs.",
            0.5,
        ),
    };
    Some(scale.advice(codes::MEMORY_BOUND.raise(message, advice), &suspects.rows, Some(saved * suspects.typical_cost)))
}

pub fn tiny_operators(scale: &Scale) -> Option<Advice> {
    // An estimate shares out the time of a compiled graph, whose layers are not launched one by one.
    let is_timed = |row: &Operator| row.time_basis != Some(TimeBasis::Estimated);
    let is_tiny = |row: &Operator| row.time_ns.as_ref().is_some_and(|time| time.mean < TINY_NS);
    let suspects = scale.suspects(|row| row.class == Class::Compute && is_timed(row) && is_tiny(row));
    let calls: f64 = suspects.rows.iter().map(|row| row.calls as f64).sum();
    let part = ratio(calls, scale.profile.operators.iter().map(|row| row.calls as f64).sum())?;
    let message = format!(
        "{} calls, or {} of all, are of operators that average under {}, and together take {} of the operators' time: {}.",
        exact(scale.per_run(calls).round() as u64),
        percent(part),
        time(TINY_NS),
        percent(suspects.share),
        suspects.names()
    );
    let advice = match scale.profile.live {
        // wmk has fixed every dimension and left the runtime's fusions on.
        Some(_) => "Make them larger with a larger batch, or fewer by exporting fused operators.",
        None => "Make them fewer and larger: use a larger batch, fuse neighbours, or replay the launches as one graph.",
    };
    // Where profiling slows the run, it is small operators' times that hold its cost.
    let is_distorted = super::trust::profiling_distortion(scale).is_some();
    let fires = scale.measure == Measure::TimeNs
        && scale.per_run(calls) >= MANY
        && suspects.take_at_least(NOTABLE)
        && !is_distorted;
    fires.then(|| {
        scale.advice(codes::TINY_OPERATORS.raise(message, advice), &suspects.rows, Some(suspects.typical_cost))
    })
}
