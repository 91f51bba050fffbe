//! What to change, ranked by the most time that each change could recover.
//!
//! Every rule keeps to three things. Its evidence would repeat, so a disturbed or cold run and a single slow call give
//! none. Its gain is bounded by real time (see [`Scale::advice`]). And it checks its premise before naming a step.

mod arithmetic;
mod movement;
mod near_shapes;
mod number_formats;
mod offload;
mod rates;
mod scale;
mod trust;

use self::scale::Scale;
use crate::codes::{self, Code};
use crate::report::{Advice, Fix, Model, Profile};

/// `wmk diff` calls a smaller change none, so a smaller gain isn't worth advice.
const LEAST_GAIN: f64 = 0.02;

type Rule = fn(&Scale) -> Option<Advice>;

/// Findings on whether the figures can be trusted, which are shown before any other advice.
pub const TRUST_CODES: [Code; 5] = [
    codes::OUTSIDE_OPERATORS,
    codes::PROFILING_DISTORTION,
    codes::NOISY_MEASUREMENT,
    codes::OUTLIER_CALLS,
    codes::COLD_RUN,
];
/// Findings that a table of causes says better.
pub const PLACEMENT_CODES: [Code; 4] =
    [codes::CPU_FALLBACK, codes::SPLIT_GRAPH, codes::DYNAMIC_SHAPES, codes::MODEL_REFUSED];

/// They need no times, so they hold on the emulator and on a busy machine too.
const OF_STRUCTURE: [Rule; 5] = [
    offload::dynamic_shapes,
    offload::split_graph,
    number_formats::float_in_quantized_model,
    number_formats::fp16_ran_as_fp32,
    number_formats::denormal_weights,
];
const OF_TRUST: [Rule; 5] = [
    trust::outside_operators,
    trust::profiling_distortion,
    trust::noisy_measurement,
    trust::outlier_calls,
    trust::cold_run,
];
const OF_TIMING: [Rule; 10] = [
    offload::fallback_time,
    offload::call_overhead,
    movement::layout_changes,
    movement::quantize_pairs,
    movement::casts,
    movement::io_transfer,
    movement::dram_spill,
    rates::low_rate,
    arithmetic::memory_bound,
    arithmetic::tiny_operators,
];

pub fn of(profile: &Profile, model: Option<&Model>, fix: Option<&Fix>) -> Vec<Advice> {
    let mut scale = Scale::new(profile, model);
    scale.raised.extend(fix.iter().flat_map(|fix| &fix.raised));
    scale.is_of_fix = fix.is_some();
    let of_trust = OF_TRUST.iter().filter(|_| !profile.device.emulated && !profile.is_disturbed());
    let mut advice: Vec<_> = of_trust.chain(&OF_STRUCTURE).filter_map(|rule| rule(&scale)).collect();
    let of_timing = OF_TIMING.iter().filter(|_| scale.has_evidence).filter_map(|rule| rule(&scale));
    advice.extend(of_timing.filter(|advice| advice.recoverable_share.is_none_or(|share| share >= LEAST_GAIN)));
    advice.retain(|advice| !profile.findings.has_measured(&advice.code));
    advice.sort_by(|a, b| b.recoverable_share.unwrap_or(-1.0).total_cmp(&a.recoverable_share.unwrap_or(-1.0)));
    advice
}

/// The most that a run could gain from moving nodes to the accelerator. Each piece of advice is of other nodes.
pub fn placement_gain_ns(profile: &Profile) -> Option<f64> {
    let of_placement = profile.advice.iter().filter(|advice| codes::is_any(&PLACEMENT_CODES, &advice.code));
    of_placement.filter_map(|advice| advice.recoverable_ns).reduce(|a, b| a + b)
}
