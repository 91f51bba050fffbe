//! The measuring loop, the same for every vendor.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use wmk_analysis::error::Result;
use wmk_analysis::judge::live::is_busy;
use wmk_analysis::report::Nanos;
use wmk_analysis::sustain::Recording;
use wmk_plugin_api::{Finish, Finished, Open, Ran, Request, Run, Tensor};

use super::child::send;
use super::loader::Loaded;
use super::{Sustain, Update, sustain};
use crate::system::load::{Load, Window, is_assumed_quiet};
use crate::system::os;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// With no count given, a phase ends at the first of these pairs of runs and seconds that it has reached both of.
const ENOUGH_WARMUP: [(u32, f64); 2] = [(10, 0.0), (1, 0.3)];
const ENOUGH_RUNS: [(u32, f64); 3] = [(20, 1.5), (3, 4.0), (1, 15.0)];

#[derive(Serialize, Deserialize)]
pub struct MeasureTask {
    pub open: Open,
    pub plan: Plan,
    pub outputs_dir: Option<PathBuf>,
    /// What to do after the planned runs.
    pub sustain: Option<Sustain>,
}

/// How many runs to make. A count that isn't given follows from how long the model takes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub warmup: Option<u32>,
    pub iterations: Option<u32>,
    /// Bounds `iterations` where that isn't given.
    pub most_iterations: u32,
    /// Into how many passes the usual measuring time is divided.
    pub passes: u32,
    /// Whether to measure what other programs take of the CPU.
    pub watches_load: bool,
    /// Whether to make as many runs again, with the inputs and outputs kept on the device.
    pub on_device: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measured {
    pub warmup_ns: Vec<u64>,
    pub samples_ns: Vec<u64>,
    /// Empty where they weren't planned, or the model can't run that way.
    pub on_device_ns: Vec<u64>,
    /// How long the measured runs took by the worker's own clock.
    pub wall_ns: Nanos,
    /// What else the machine did meanwhile, if that was watched.
    pub load: Option<Load>,
    pub peak_memory_bytes: Option<u64>,
    pub outputs: Vec<Tensor>,
    pub recording: Option<Recording>,
}

pub(super) fn run(plugin: &Loaded, task: MeasureTask) -> Result<()> {
    let MeasureTask { open, plan, outputs_dir, sustain } = task;
    let device = open.device;
    send(Update::Opened(tracing::info_span!("load and compile").in_scope(|| plugin.ask(Request::Open(open)))?));
    let warmup = Phase {
        is_warmup: true,
        count: plan.warmup,
        most: plan.most_iterations.div_ceil(2),
        enough: &ENOUGH_WARMUP,
        passes: 1,
    };
    let window = Window::open();
    let warmup_ns = tracing::info_span!("warm-up").in_scope(|| warmup.run(plugin))?;
    let measured = Phase {
        is_warmup: false,
        count: plan.iterations,
        most: plan.most_iterations,
        enough: &ENOUGH_RUNS,
        passes: plan.passes,
    };
    let started = Instant::now();
    let samples_ns = tracing::info_span!("measured runs").in_scope(|| measured.run(plugin))?;
    let wall_ns = started.elapsed().into();
    let is_busy = |it: &Load| is_busy(it.cores, it.taken_cores());
    let load = (plan.watches_load && !is_assumed_quiet()).then(|| window.close(is_busy));
    let peak_memory_bytes = os::peak_memory_bytes();

    let on_device = plan.on_device.then(|| on_device(plugin, warmup_ns.len(), samples_ns.len())).transpose();
    let on_device_ns = on_device.inspect_err(|error| tracing::warn!("{error}")).ok().flatten().unwrap_or_default();

    let recording = sustain.map(|task| sustain::run(plugin, &task, device)).transpose()?;

    let mut finish = Finish::default();
    finish.outputs_dir = outputs_dir;
    let Finished { outputs, .. } = tracing::info_span!("finish").in_scope(|| plugin.ask(Request::Finish(finish)))?;
    send(Update::Measured(Measured {
        warmup_ns,
        samples_ns,
        on_device_ns,
        wall_ns,
        load,
        peak_memory_bytes,
        outputs,
        recording,
    }));
    Ok(())
}

/// The first run sets the buffers up, so it never counts.
fn on_device(plugin: &Loaded, warmup: usize, measured: usize) -> Result<Vec<u64>> {
    let warmup = warmup.max(1);
    let mut request = Run::default();
    request.on_device = true;
    let mut times = Vec::new();
    for done in 0..warmup + measured {
        request.warmup = done < warmup;
        times.push(plugin.ask::<Ran>(Request::Run(request.clone()))?.elapsed_ns);
        send(Update::Progress { done: done as u32 + 1, expected: (warmup + measured) as u32 });
    }
    Ok(times.split_off(warmup))
}

struct Phase {
    is_warmup: bool,
    count: Option<u32>,
    most: u32,
    enough: &'static [(u32, f64)],
    passes: u32,
}

impl Phase {
    fn run(&self, plugin: &Loaded) -> Result<Vec<u64>> {
        let mut request = Run::default();
        request.warmup = self.is_warmup;
        let (started, mut reported) = (Instant::now(), Instant::now());
        let mut times = Vec::new();
        loop {
            let done = times.len() as u32;
            let expected = self.expected(done, started.elapsed().as_secs_f64());
            if done >= expected || reported.elapsed() >= PROGRESS_INTERVAL {
                send(Update::Progress { done, expected });
                reported = Instant::now();
            }
            if done >= expected {
                return Ok(times);
            }
            times.push(plugin.ask::<Ran>(Request::Run(request.clone()))?.elapsed_ns);
        }
    }

    /// How many runs the phase will have, at the pace so far.
    fn expected(&self, done: u32, seconds: f64) -> u32 {
        self.count.unwrap_or_else(|| {
            let runs_in = |limit: f64| (limit * f64::from(done) / seconds.max(1e-9)).ceil() as u32;
            self.enough
                .iter()
                .map(|&(runs, limit)| runs.div_ceil(self.passes).max(runs_in(limit / f64::from(self.passes))))
                .fold(self.most.div_ceil(self.passes), u32::min)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs_for(seconds_a_run: f64, count: Option<u32>) -> u32 {
        let phase = Phase { is_warmup: false, count, most: 1000, enough: &ENOUGH_RUNS, passes: 1 };
        (0..).find(|&done| done >= phase.expected(done, f64::from(done) * seconds_a_run)).unwrap()
    }

    #[test]
    fn slower_models_get_fewer_runs() {
        let runs = [0.0001, 0.0625, 0.125, 0.5, 3.0, 30.0].map(|seconds| runs_for(seconds, None));
        assert_eq!(runs, [1000, 24, 20, 8, 3, 1]);
    }

    #[test]
    fn a_given_count_is_kept_whatever_the_pace() {
        assert_eq!([runs_for(30.0, Some(7)), runs_for(0.0001, Some(5000)), runs_for(1.0, Some(0))], [7, 5000, 0]);
    }
}
