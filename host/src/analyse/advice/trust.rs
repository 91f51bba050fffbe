//! Rules about whether the measurement can be trusted. They recover no time.

use wmk_plugin_api::Finding;

use super::scale::Scale;
use crate::report::Advice;
use crate::stats;
use crate::units::{percent, time};

/// With fewer runs, quartiles say nothing.
const FEWEST_RUNS: usize = 5;
/// The range of the middle half of the runs, over the median.
const NOISY: f64 = 0.25;
/// How much longer a profiled run may take than an unprofiled one.
const DISTORTED: f64 = 0.25;

pub fn noisy_measurement(scale: &Scale) -> Option<Advice> {
    let samples = &scale.profile.latency_ns.as_ref().filter(|latency| latency.samples.len() >= FEWEST_RUNS)?.samples;
    let [low, median, high] = stats::percentiles(&mut samples.clone(), [0.25, 0.5, 0.75])?;
    let spread = stats::ratio(high - low, median).filter(|&spread| spread > NOISY)?;
    let message = format!(
        "The measurement is noisy: the middle half of {} runs took from {} to {}, a range of {} of the median.",
        samples.len(),
        time(low),
        time(high),
        percent(spread)
    );
    let advice = "Close other programs, use mains power and a fixed performance mode, and give more warm-up runs. \
                  Until then, don't trust differences smaller than that range.";
    Some(scale.advice(Finding::warning("noisy_measurement", message, advice), &[], None))
}

pub fn profiling_distortion(scale: &Scale) -> Option<Advice> {
    let live = scale.profile.live.as_ref()?;
    let overhead = live.profiling_overhead.filter(|&overhead| overhead > DISTORTED)?;
    let medians = live.profiled_p50_ns.zip(scale.profile.latency_ns.as_ref().and_then(|latency| latency.p50));
    let message = format!(
        "Profiling makes a run {} slower{}, so operators' times are too high, and small ones most of all.",
        percent(overhead),
        medians.map_or(String::new(), |(with, without)| format!(" ({} against {})", time(with), time(without)))
    );
    let advice = "Trust the latency, which is unprofiled, and the largest operators. Confirm a change by its latency.";
    Some(scale.advice(Finding::warning("profiling_distortion", message, advice), &[], None))
}
