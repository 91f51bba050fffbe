//! One sensor's watts and joules, or why it has none.

use super::{Readings, Recording, Tally};
use crate::report::{Energy, EnergyScope, Nanos};
use crate::stats::{self, ratio};
use crate::units::{percent, plural, significant};

/// With fewer steps or readings, the first and the last would decide the figure.
const FEWEST_STEPS: u64 = 5;
const SHORTEST_PASS_S: f64 = 1.0;
/// A counter has stalled once it stands still for this long, and for this many of its usual steps.
const STALL_S: f64 = 0.5;
const STALL_STEPS: f64 = 3.0;
/// Into how many parts a pass is cut, to see how its joules vary.
const PARTS: usize = 8;

pub fn of(sensor: &Readings, recording: &Recording, tokens_per_run: Option<u64>) -> Energy {
    let channel = &sensor.channel;
    let described = Energy {
        channel: channel.name.clone(),
        covers: channel.covers.clone(),
        scope: channel.scope,
        device: channel.device.filter(|_| channel.scope == EnergyScope::Device),
        stand_in: recording.stand_in,
        ..Energy::default()
    };
    let watts = match watts(sensor, recording.seconds()) {
        Ok(watts) => watts,
        Err(problem) => return Energy { problem: Some(problem), ..described },
    };
    let [idle_before_watts, idle_after_watts] = sensor.idle.each_ref().map(|idle| idle_watts(idle, sensor));
    let known: Vec<f64> = idle_before_watts.into_iter().chain(idle_after_watts).collect();
    let idle_watts = ratio(known.iter().sum(), known.len() as f64);
    let per_run = |watts: f64| ratio(watts * recording.seconds(), recording.runs() as f64);
    let per_token = |joules: Option<f64>| ratio(joules?, tokens_per_run? as f64);
    let joules_per_run = per_run(watts);
    let net_joules_per_run = idle_watts.and_then(|idle| per_run((watts - idle).max(0.0)));
    let is_constant = sensor.run.changes == 0 && known.iter().all(|&idle| (idle - watts).abs() <= watts * 1e-9);
    Energy {
        watts: Some(watts),
        idle_watts,
        idle_before_watts,
        idle_after_watts,
        joules_per_run,
        net_joules_per_run,
        joules_per_token: per_token(joules_per_run),
        net_joules_per_token: per_token(net_joules_per_run),
        noise: noise(sensor, recording),
        problem: is_constant.then(|| "its reading never changed, so it may be stuck, or not see this run".to_owned()),
        ..described
    }
}

/// The mean during runs that took `seconds`.
pub fn watts(Readings { channel, run, .. }: &Readings, seconds: f64) -> Result<f64, String> {
    channel.problem.clone().map_or(Ok(()), Err)?;
    let shortest = SHORTEST_PASS_S.max((FEWEST_STEPS + 1) as f64 * channel.interval_s);
    if seconds < shortest {
        return Err(format!("the run is too short for it: it needs --duration {} or more", shortest.ceil()));
    }
    if run.has_vanished() {
        let share = run.misses as f64 / (run.misses + run.readings) as f64;
        return Err(format!("it gave no answer to {} of the readings", percent(share)));
    }
    if channel.is_total() && run.changes == 0 {
        return Err("its counter did not move".to_owned());
    }
    if run.steps < FEWEST_STEPS {
        let times = plural(if channel.is_total() { run.changes } else { run.steps }, "time");
        return Err(format!("it was updated only {times}: the run is too short for it, or it has stopped"));
    }
    if has_stalled(run) {
        return Err(format!("its counter stood still for {} s", significant(run.longest_still_s)));
    }
    run.mean().filter(|&watts| watts > 0.0).ok_or_else(|| "it read no power".to_owned())
}

fn has_stalled(tally: &Tally) -> bool {
    let usual_step = (tally.weight - tally.longest_still_s) / tally.steps.max(1) as f64;
    tally.longest_still_s > STALL_S.max(STALL_STEPS * usual_step)
}

fn idle_watts(idle: &Tally, Readings { channel, run, .. }: &Readings) -> Option<f64> {
    if idle.has_vanished() {
        return None;
    }
    let step_s = run.weight / run.steps as f64;
    if channel.is_total() && idle.changes == 0 {
        // An idle accelerator may be switched off. A processor never is, so there the counter has stalled.
        return (channel.scope == EnergyScope::Device && idle.longest_still_s > 2.0 * step_s).then_some(0.0);
    }
    let has_stalled = idle.longest_still_s > STALL_S.max(STALL_STEPS * step_s);
    idle.mean().filter(|_| !has_stalled)
}

fn noise(sensor: &Readings, recording: &Recording) -> Option<f64> {
    let size = recording.windows.len().div_ceil(PARTS).max(1);
    let joules_per_run = |(windows, tallies): (&[crate::report::Window], &[Tally])| {
        let time: Nanos = windows.iter().map(|window| window.duration_ns).sum();
        ratio(Tally::sum(tallies).mean()? * time.as_f64(), stats::sum(windows.iter().map(|window| window.runs)) as f64)
    };
    let parts: Vec<f64> =
        recording.windows.chunks(size).zip(sensor.windows.chunks(size)).filter_map(joules_per_run).collect();
    let mean = ratio(parts.iter().sum(), parts.len() as f64).filter(|_| parts.len() > 2)?;
    let variance = parts.iter().map(|part| (part - mean).powi(2)).sum::<f64>() / (parts.len() - 1) as f64;
    ratio(variance.sqrt(), mean)
}
