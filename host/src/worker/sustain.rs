//! The loop of `--duration`: rest, run for so long, and rest again, with the sensors read throughout.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use wmk_analysis::error::Result;
use wmk_analysis::report::{Latency, Window};
use wmk_analysis::stats;
use wmk_analysis::sustain::{Readings, Recording, Tally};
use wmk_plugin_api::{DeviceKind, Ran, Request, Run, Sensor};

use super::child::send;
use super::loader::Loaded;
use super::{Update, sampler};
use crate::store::sensors::{self, Found, Probe};
use crate::system::load;

const MOST_WINDOWS: u32 = 120;
const SHORTEST_WINDOW: Duration = Duration::from_millis(250);
const MOST_SAMPLES: usize = 4096;
/// Runtimes' threads spin for a while after a run, and sensors lag.
const SETTLING: Duration = Duration::from_millis(500);
/// The idle draw is read for a fifth of the pass, within these.
const REST: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sustain {
    pub duration: Duration,
    /// Those that manifests declare.
    pub sensors: Vec<Sensor>,
}

/// The model is open on `device`, and warm.
pub(super) fn run(plugin: &Loaded, task: &Sustain, device: DeviceKind) -> Result<Recording> {
    let Found { probes, stand_in } = sensors::find(&task.sensors, device);
    let (mut probes, unreadable): (Vec<_>, Vec<_>) = probes.into_iter().partition(|it| it.channel.problem.is_none());
    let has_energy = probes.iter().any(|probe| probe.channel.is_of_energy());
    let resting_time = has_energy.then(|| (task.duration / 5).clamp(REST[0], REST[1]));
    let mut progress = Progress::new(task.duration + resting_time.map_or(Duration::ZERO, |it| 2 * (it + SETTLING)));

    let before = rest(&mut probes, resting_time, &mut progress);
    let run = |index: &AtomicUsize| run_for(plugin, task.duration, index, &mut progress);
    let (ran, sampled) = sampler::during(&mut Vec::from_iter(&mut probes), run);
    let (windows, cores) = ran?;
    let after = rest(&mut probes, resting_time, &mut progress);

    let idle = before.into_iter().zip(after);
    let read = probes.into_iter().zip(sampled.tallies).zip(idle).map(|((probe, windows), idle)| Readings {
        channel: probe.channel,
        idle: idle.into(),
        run: Tally::sum(&windows),
        windows,
    });
    let unread = unreadable.into_iter().map(|probe| Readings { channel: probe.channel, ..Readings::default() });
    let sampling_ns = sampled.reading_time.into();
    Ok(Recording { windows, sensors: read.chain(unread).collect(), cores, sampling_ns, stand_in })
}

/// Each probe's tally while nothing runs.
fn rest(probes: &mut [Probe], time: Option<Duration>, progress: &mut Progress) -> Vec<Tally> {
    let Some(time) = time else { return vec![Tally::default(); probes.len()] };
    progress.sleep(SETTLING);
    let ((), sampled) = sampler::during(&mut Vec::from_iter(probes), |_| progress.sleep(time));
    sampled.tallies.iter().map(|windows| Tally::sum(windows)).collect()
}

/// The windows, and the cores that the process may use.
fn run_for(
    plugin: &Loaded,
    duration: Duration,
    index: &AtomicUsize,
    progress: &mut Progress,
) -> Result<(Vec<Window>, u32)> {
    let length = (duration / MOST_WINDOWS).max(SHORTEST_WINDOW);
    let started = Instant::now();
    let mut windows = Vec::new();
    let mut start = Duration::ZERO;
    loop {
        index.store(windows.len(), Ordering::Relaxed);
        // The last window takes what would be too little for another.
        let due = if start + length * 3 / 2 > duration { duration } else { start + length };
        let others = load::Window::open();
        let mut runs = Runs::default();
        while runs.count == 0 || started.elapsed() < due {
            runs.add(plugin.ask::<Ran>(Request::Run(Run::default()))?.elapsed_ns);
            progress.tick();
        }
        let end = started.elapsed();
        let load = others.load();
        windows.push(Window {
            start_ns: start.into(),
            duration_ns: (end - start).into(),
            runs: runs.count,
            latency_ns: runs.latency(),
            other_cores: load.other_cores.filter(|_| !load::is_assumed_quiet()).map(|_| load.taken_cores()),
        });
        if end >= duration {
            return Ok((windows, load.cores));
        }
        start = end;
    }
}

/// The times of any number of runs, in bounded memory.
#[derive(Default)]
struct Runs {
    count: u64,
    total_ns: f64,
    extremes_ns: Option<(u64, u64)>,
    /// An even draw from all of them.
    samples_ns: Vec<u64>,
}

impl Runs {
    fn add(&mut self, ns: u64) {
        self.count += 1;
        self.total_ns += ns as f64;
        self.extremes_ns = Some(self.extremes_ns.map_or((ns, ns), |(min, max)| (min.min(ns), max.max(ns))));
        if self.samples_ns.len() < MOST_SAMPLES {
            self.samples_ns.push(ns);
        } else if let Some(sample) = self.samples_ns.get_mut(fastrand::u64(..self.count) as usize) {
            *sample = ns;
        }
    }

    fn latency(self) -> Latency {
        Latency {
            mean: stats::ratio(self.total_ns, self.count as f64),
            min: self.extremes_ns.map(|(min, _)| min as f64),
            max: self.extremes_ns.map(|(_, max)| max as f64),
            samples: Vec::new(),
            ..stats::latency(self.samples_ns).unwrap_or_default()
        }
    }
}

/// Counts seconds. Its updates also keep `--timeout` from ending the worker.
struct Progress {
    started: Instant,
    reported: Instant,
    expected: u32,
}

impl Progress {
    fn new(whole: Duration) -> Self {
        Self { started: Instant::now(), reported: Instant::now(), expected: whole.as_secs_f64().ceil() as u32 }
    }

    fn tick(&mut self) {
        if self.reported.elapsed() >= PROGRESS_INTERVAL {
            let done = (self.started.elapsed().as_secs() as u32).min(self.expected);
            send(Update::Progress { done, expected: self.expected });
            self.reported = Instant::now();
        }
    }

    fn sleep(&mut self, time: Duration) {
        let started = Instant::now();
        while let Some(left) = time.checked_sub(started.elapsed()) {
            std::thread::sleep(left.min(PROGRESS_INTERVAL));
            self.tick();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_runs_keep_their_figures_in_bounded_memory() {
        let mut runs = Runs::default();
        (1..=1_000_000).for_each(|ns| runs.add(ns));
        assert_eq!((runs.count, runs.samples_ns.len()), (1_000_000, MOST_SAMPLES));
        let latency = runs.latency();
        assert_eq!([latency.min, latency.mean, latency.max], [1.0, 500_000.5, 1e6].map(Some));
        assert!((450_000.0..550_000.0).contains(&latency.p50.unwrap()) && latency.samples.is_empty());
    }
}
