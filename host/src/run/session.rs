//! One session: a fresh worker opens a variant, and runs it.

use std::path::PathBuf;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::judge::live;
use wmk_analysis::report::{Disturbance, Nanos};
use wmk_analysis::{stats, units};
use wmk_plugin_api::{Capability, DeviceKind, Open, Opened};

use super::key::cache_entry;
use super::{Environment, Variant};
use crate::store::cache::Entry;
use crate::store::run_note::RunNote;
use crate::system::cleanup::Scratch;
use crate::system::{console, staged};
use crate::worker::{MeasureTask, Measured, Plan, Running, Sustain, Task, Update};

/// What a session is to do.
#[derive(Clone, Debug)]
pub struct Pass {
    pub plan: Plan,
    /// Profiles into this folder, which it empties first.
    pub raw_dir: Option<PathBuf>,
    /// Writes the last run's outputs here.
    pub outputs_dir: Option<PathBuf>,
    /// Runs the graph node for node as written.
    pub unoptimized: bool,
    /// Goes on for a time, with the sensors read.
    pub sustain: Option<Sustain>,
}

impl Pass {
    /// A pass whose times count, so that it watches for other work on the machine.
    pub fn timed(warmup: Option<u32>, iterations: Option<u32>) -> Self {
        const MOST_ITERATIONS: u32 = 1000;
        let plan = Plan {
            warmup,
            iterations,
            most_iterations: MOST_ITERATIONS,
            passes: 1,
            watches_load: true,
            on_device: false,
        };
        Self { plan, raw_dir: None, outputs_dir: None, unoptimized: false, sustain: None }
    }

    /// A try that shows how long a run takes, once the first has warmed the caches.
    pub fn trial() -> Self {
        let mut pass = Self::once();
        pass.plan.warmup = Some(1);
        pass
    }

    /// One run, for its outputs or its shapes.
    pub fn once() -> Self {
        let pass = Self::timed(Some(0), Some(1));
        Self { plan: Plan { watches_load: false, ..pass.plan }, ..pass }
    }
}

/// What a session gave.
pub struct Session {
    pub opened: Opened,
    pub measured: Measured,
    /// None where nothing was watched, or the times mean nothing anyway.
    pub disturbance: Option<Disturbance>,
}

impl Session {
    pub fn median_ns(&self) -> f64 {
        stats::median(&mut self.measured.samples_ns.clone()).unwrap_or_default()
    }

    /// The mean time from one run's end to the next. With several requests in flight, that is less than their latency.
    pub fn interval_ns(&self) -> f64 {
        let is_pipelined = self.opened.requests_in_flight.is_some_and(|count| count > 1);
        let total = if is_pipelined {
            self.measured.wall_ns
        } else {
            self.measured.samples_ns.iter().copied().map(Nanos).sum()
        };
        total.as_f64() / self.measured.samples_ns.len().max(1) as f64
    }

    pub fn is_disturbed(&self) -> bool {
        self.disturbance.as_ref().is_some_and(|it| it.is_disturbed)
    }
}

pub fn run(environment: &Environment, variant: &Variant, pass: &Pass) -> Result<Session> {
    let _span =
        if pass.raw_dir.is_some() { tracing::info_span!("profiled pass") } else { tracing::info_span!("latency pass") }
            .entered();
    let session = variant.place.machine.with_repair(variant.place.plugin, || attempt(environment, variant, pass));
    session.map_err(|error| variant.workload.explain(error))
}

/// The request that opens a variant. The caller fills in the folders.
pub fn open_request(Variant { workload, place, .. }: &Variant) -> Open {
    let mut open = Open::default();
    open.model.clone_from(&workload.model.path);
    open.device = place.device;
    open.other_provider = place.other.as_ref().map(|other| other.provider.clone());
    open.options.clone_from(&place.options);
    open.inputs.clone_from(&workload.inputs.tensors);
    open.dims = workload.inputs.named_dims();
    open.shared_buffers.clone_from(&workload.shared_buffers);
    open
}

fn attempt(environment: &Environment, variant: &Variant, pass: &Pass) -> Result<Session> {
    let Variant { place, label, .. } = variant;
    let mut open = open_request(variant);
    let unused = Scratch::new()?;
    open.profile = pass.raw_dir.is_some();
    open.unoptimized = pass.unoptimized;
    open.raw_dir = pass.raw_dir.clone().unwrap_or_else(|| unused.path().to_owned());
    if let Some(folder) = &pass.raw_dir {
        let _ = std::fs::remove_dir_all(folder);
        std::fs::create_dir_all(folder).map_err(|error| Error::unwritable(folder, error))?;
    }
    let may_cache = place.plugin.manifest.can(Capability::CompileCache) && place.device != DeviceKind::Cpu;
    let cache = if may_cache { cache_entry(environment, variant)? } else { None };
    // The plugin may add to the folder, and fail half-way.
    cache.iter().for_each(Entry::withdraw);
    open.cache_dir = cache.as_ref().map(|entry| entry.path().to_owned());

    let activity = match pass.sustain {
        Some(_) => "running for --duration",
        None if open.profile => "profiling",
        None => "measuring latency",
    };
    tracing::info!("{label}: {activity}");
    let Pass { plan, outputs_dir, sustain, .. } = pass.clone();
    let task = Task::Measure(MeasureTask { open, plan, outputs_dir, sustain });
    let mut worker = place.machine.start(place.plugin, task, environment.limits)?;
    let (opened, measured) = follow(&mut *worker, variant, activity, cache)?;
    if let Some(raw_dir) = &pass.raw_dir {
        let vendor_output = worker.ending().output;
        RunNote { warmup: measured.warmup_ns.len() as u32, ..variant.note() }.write(raw_dir)?;
        if let output @ [_, ..] = vendor_output.as_bytes() {
            staged::write(&raw_dir.join(RunNote::LOG_FILE), |out| out.write_all(output))?;
        }
    }
    let load = measured.load.filter(|_| !opened.device.emulated);
    let disturbance =
        load.map(|load| live::assess(load.cores, load.other_cores, load.stolen_cores, &measured.samples_ns));
    let session = Session { opened, measured, disturbance };
    if let runs @ 1.. = session.measured.samples_ns.len() {
        tracing::info!("{label}: {runs} runs, median {}", units::time(session.median_ns()));
    }
    tracing::debug!("{label}: {:?}", session.disturbance);
    Ok(session)
}

/// Keeps `cache` as soon as the model is open, since runs may take long or be interrupted.
fn follow(
    worker: &mut dyn Running,
    variant: &Variant,
    activity: &str,
    mut cache: Option<Entry>,
) -> Result<(Opened, Measured)> {
    let label = &variant.label;
    let device = variant.place.device;
    let bar = console::progress(format!("{label}: compiling"));
    let mut opened = None;
    let mut measured = None;
    loop {
        let stage = if opened.is_none() { "loading the model" } else { activity };
        match worker.next().map_err(|error| error.during(stage))? {
            Some(Update::Opened(answer)) if answer.device.kind != Some(device) => {
                let other = answer.device.kind.map_or_else(|| "an unnamed device".to_owned(), |kind| kind.to_string());
                return Err(Error::failed(format!("the plugin opened the model on {other}, not on {device}")));
            }
            Some(Update::Opened(answer)) => {
                bar.set_message(format!("{label}: {activity}"));
                cache.take().into_iter().for_each(Entry::keep_if_filled);
                opened = Some(answer);
            }
            Some(Update::Progress { done, expected }) => console::advance(&bar, done.into(), expected.into()),
            Some(Update::Measured(answer)) => measured = Some(answer),
            Some(_) => {}
            None => return opened.zip(measured).ok_or_else(|| Error::failed("the worker ended without results")),
        }
    }
}
