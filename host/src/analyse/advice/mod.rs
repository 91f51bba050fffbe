//! What to change, ranked by the most time that each change could recover.

mod arithmetic;
mod movement;
mod offload;
mod scale;
mod trust;

use self::scale::Scale;
use crate::report::{Advice, Profile};
use wmk_plugin_api::Finding;

type Rule = fn(&Scale) -> Option<Advice>;

/// These hold on the emulator too.
const OF_PLACEMENT: [Rule; 2] = [offload::dynamic_shapes, offload::split_graph];
const OF_TIMING: [Rule; 12] = [
    offload::fallback_time,
    offload::call_overhead,
    movement::layout_changes,
    movement::quantize_pairs,
    movement::casts,
    movement::io_transfer,
    movement::dram_spill,
    arithmetic::low_rate,
    arithmetic::memory_bound,
    arithmetic::tiny_operators,
    trust::noisy_measurement,
    trust::profiling_distortion,
];

/// Replaces the profile's advice, and the findings that restate it.
pub fn advise(profile: &mut Profile) {
    let earlier = std::mem::take(&mut profile.advice);
    profile.findings.retain(|finding| earlier.iter().all(|advice| advice.code != finding.code));

    let scale = Scale::new(profile);
    let rules = OF_PLACEMENT.iter().chain(OF_TIMING.iter().filter(|_| !profile.device.emulated));
    let mut advice: Vec<_> = rules.filter_map(|rule| rule(&scale)).collect();
    // A plugin that raises the same code knows more.
    advice.retain(|advice| profile.findings.iter().all(|finding| finding.code != advice.code));
    advice.sort_by(|a, b| b.recoverable_share.unwrap_or(-1.0).total_cmp(&a.recoverable_share.unwrap_or(-1.0)));

    profile.findings.extend(advice.iter().map(|it| Finding::new(it.severity, &it.code, &it.message, &it.advice)));
    profile.advice = advice;
}
