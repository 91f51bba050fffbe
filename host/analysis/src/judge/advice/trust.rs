//! Rules about whether the measurement can be trusted. They recover no time.

use super::scale::{NOTABLE, Scale};
use crate::judge::verdict::leaves_gaps;
use crate::prose::{list, short_name};
use crate::report::Advice;
use crate::units::{self, percent, time};
use crate::{codes, stats};

/// With fewer runs, quartiles say nothing.
const FEWEST_RUNS: usize = 5;
/// The range of the middle half of the runs, over the median. Quiet machines stay under half of this.
const NOISY: f64 = 0.25;
/// How much longer a profiled run may take. Beyond this, the cost of timing decides the order of small operators.
const DISTORTED: f64 = 0.25;

/// `step` is for a command that has options for its runs.
fn on_timing<'a>(scale: &Scale, step: &'a str) -> &'a str {
    if scale.is_of_fix { "`wmk fix` makes few runs. Time the saved file with `wmk perf --profile`." } else { step }
}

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
    Some(scale.advice(codes::NOISY_MEASUREMENT.raise(message, on_timing(scale, advice)), &[], None))
}

pub fn profiling_distortion(scale: &Scale) -> Option<Advice> {
    let live = scale.profile.live.as_ref()?;
    let overhead = live.profiling_overhead.filter(|&overhead| overhead > DISTORTED && !live.overhead_within_noise)?;
    let medians = live.profiled_p50_ns.zip(scale.profile.latency_ns.as_ref().and_then(|latency| latency.p50));
    let message = format!(
        "Profiling makes a run {} slower{}, so operators' times are too high, and small ones most of all.",
        percent(overhead),
        medians.map_or(String::new(), |(with, without)| format!(" ({} against {})", time(with), time(without)))
    );
    let advice = "Trust the latency, which is unprofiled, and the largest operators. Confirm a change by its latency.";
    Some(scale.advice(codes::PROFILING_DISTORTION.raise(message, advice), &[], None))
}

pub fn outlier_calls(scale: &Scale) -> Option<Advice> {
    let rows = scale.profile.operators.iter().filter(|row| scale.share(scale.cost(row)) >= NOTABLE / 2.0);
    let found: Vec<_> = rows.filter_map(|row| Some((row, scale.outlier(row)?))).collect();
    let &(worst, (slowest, usual)) = found.first()?;
    let others: Vec<_> = found[1..].iter().map(|(row, _)| row.shown_name()).collect();
    let message = format!(
        "One call of {} took {}, and its other {} average {}. That call is most of its total, which ranks it too high.{}",
        short_name(worst.shown_name()),
        units::cost(slowest, scale.measure),
        units::exact(worst.calls - 1),
        units::cost(usual, scale.measure),
        if others.is_empty() { String::new() } else { format!(" The same holds for {}.", list(&others)) }
    );
    let advice =
        "If it was the first call, leave more runs out with --warmup. `wmk analyze --explain` shows which call it was.";
    Some(scale.advice(
        codes::OUTLIER_CALLS.raise(message, on_timing(scale, advice)),
        &Vec::from_iter(found.iter().map(|it| it.0)),
        None,
    ))
}

pub fn cold_run(scale: &Scale) -> Option<Advice> {
    let message = "The operators' times are of the model's first runs alone, which pay for cold caches and lazy \
        set-up. No advice rests on their times.";
    let replay = scale.profile.findings.iter().find(|finding| finding.code == "graph_replay");
    let has_later_runs = scale.profile.runs.measured > Some(2);
    let advice = replay.filter(|_| has_later_runs).map_or("Capture five or more runs in one session.", |it| &it.advice);
    let finding = codes::COLD_RUN.raise(message, advice);
    (scale.is_cold() && !scale.profile.operators.is_empty()).then(|| scale.advice(finding, &[], None))
}

pub fn outside_operators(scale: &Scale) -> Option<Advice> {
    // Lost records leave time unaccounted too, and their own finding says so.
    let is_whole = !scale.profile.findings.iter().any(leaves_gaps);
    let share = scale.unexplained_share().filter(|_| !scale.profile.operators.is_empty() && is_whole)?;
    let message = format!(
        "{} of a profiled run is [unaccounted]: it lies outside every operator, so making operators faster would gain \
         little, and no advice is given on them.",
        percent(share)
    );
    let explains = |code: &str| ["graph_replay", "queued_requests"].contains(&code);
    let advice = match scale.profile.live {
        _ if let Some(reason) = scale.profile.findings.iter().find(|finding| explains(&finding.code)) => {
            &reason.message
        }
        Some(_) => "`--by scope` shows where in the run that time lies. For so little work a call, try a larger batch.",
        None => {
            "`--by scope` shows where in the run that time lies. Compare with an unprofiled run, since profiling adds to it."
        }
    };
    Some(scale.advice(codes::OUTSIDE_OPERATORS.raise(message, advice), &[], None))
}
