//! Picks the figure that decides a comparison, and judges it.

use std::cmp::Ordering;

use super::interval::Estimate;
use super::operators::common_measure;
use crate::report::{Change, Measure, Outcome, Profile, Quantity};
use crate::stats;

/// A side's figure, and the runs or steps behind it.
type Figure = (f64, Vec<u64>);

pub fn judge(sides: [&Profile; 2], rounds_ns: &[[f64; 2]]) -> (Option<Change>, Outcome) {
    if sides.iter().all(|side| side.compiled.is_some()) && sides.iter().any(|side| side.latency_ns.is_none()) {
        return (None, by_fit(sides));
    }
    // Emulated time decides nothing, and an estimate can't be held against a measurement.
    if sides.iter().any(|side| side.device.emulated) || sides[0].device.simulated != sides[1].device.simulated {
        return (None, Outcome::Inconclusive);
    }
    let interleaved = Estimate::interleaved(rounds_ns).map(|estimate| (Quantity::Latency, Measure::TimeNs, estimate));
    let drift_measured = interleaved.is_some();
    let Some((of, measure, estimate)) = interleaved.or_else(|| stored(sides)) else {
        return (None, Outcome::Inconclusive);
    };
    let [percent, low_percent, high_percent] = estimate.changes().map(|change| change * 100.0);
    let Estimate { before, after, .. } = estimate;
    let change = Change { of, measure, before, after, percent, low_percent, high_percent, drift_measured };
    // Interleaved rounds share a disturbance, and their interval holds it. A stored side bore its own alone.
    let is_spoiled = !drift_measured && sides.iter().any(|side| side.is_disturbed());
    (Some(change), if is_spoiled { Outcome::Inconclusive } else { estimate.outcome() })
}

/// Worse in any respect is worse.
fn by_fit(sides: [&Profile; 2]) -> Outcome {
    let fits = sides.map(crate::judge::fit);
    let [before, after] = sides.map(|side| {
        let partitions = side.placement.as_ref().and_then(|placement| placement.partitions).unwrap_or(0);
        [side.caveats.len(), partitions as usize, side.unplanned_fallbacks().len()]
    });
    match fits[1].cmp(&fits[0]) {
        Ordering::Greater => Outcome::WorseFit,
        Ordering::Less => Outcome::BetterFit,
        Ordering::Equal if after == before => Outcome::SameFit,
        Ordering::Equal if after.iter().zip(before).any(|(&now, then)| now > then) => Outcome::WorseFit,
        Ordering::Equal => Outcome::BetterFit,
    }
}

fn stored(sides: [&Profile; 2]) -> Option<(Quantity, Measure, Estimate)> {
    let both = |of, measure, figure: &dyn Fn(&Profile) -> Option<Figure>| {
        let [before, after] = sides.map(|side| figure(side).filter(|(value, _)| value.is_finite() && *value > 0.0));
        let (before, after) = before.zip(after)?;
        let estimate = match sides[0].device.simulated {
            true => Estimate::exact(before.0, after.0),
            false => Estimate::stored([(before.0, &before.1), (after.0, &after.1)]),
        };
        Some((of, measure, estimate))
    };
    // A capture's latency holds the profiler's cost, so it is held against a live run's profiled session.
    let latencies = match sides.map(|side| side.live.is_some()) {
        [true, false] | [false, true] => both(Quantity::ProfiledLatency, Measure::TimeNs, &profiled_latency),
        _ => None,
    };
    latencies
        .or_else(|| both(Quantity::Latency, Measure::TimeNs, &latency))
        .or_else(|| both(Quantity::Step, Measure::TimeNs, &step))
        .or_else(|| both(Quantity::Operators, common_measure(sides)?, &all_operators))
}

fn latency(profile: &Profile) -> Option<Figure> {
    let latency = profile.latency_ns.as_ref()?;
    Some((latency.p50.or(latency.mean)?, latency.samples.clone()))
}

fn profiled_latency(profile: &Profile) -> Option<Figure> {
    let (figure, runs) = latency(profile)?;
    Some((profile.live.as_ref().map_or(Some(figure), |live| live.profiled_p50_ns)?, runs))
}

fn step(profile: &Profile) -> Option<Figure> {
    let steps = profile.steps.iter().map(|step| stats::sum([step.computing_ns, step.communication_ns, step.free_ns]));
    let steps: Vec<u64> = steps.collect();
    Some((stats::median(&mut steps.clone())?, steps))
}

fn all_operators(profile: &Profile) -> Option<Figure> {
    // Cycles and times have no sum.
    let main = super::align::main_measure(profile);
    if profile.operators.iter().any(|operator| operator.measure.is_some() && operator.measure != main) {
        return None;
    }
    let listed: f64 = profile.operators.iter().map(super::align::cost).sum();
    Some((listed / (1.0 - profile.unlisted_share.unwrap_or(0.0)), Vec::new()))
}
