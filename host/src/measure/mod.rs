//! Live runs: a latency pass with no profiling, then a profiled pass whose raw files are imported like any capture.

pub mod artifacts;
pub mod machine;
pub mod target;

use std::path::{Path, PathBuf};
use std::time::Duration;

use wmk_plugin_api::{DeviceKind, Finding, Open, Opened, Tensor};

use self::target::Target;
use crate::cleanup::Scratch;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::import::{Importer, RunNote};
use crate::model::Model;
use crate::model::inputs::Inputs;
use crate::report::{self, Live, Placement, Profile, Runs, stored_path};
use crate::worker::{MeasureTask, Measured, Plan, Task, Update, Worker};
use crate::{analyse, console, runtime, staged, stats, units};

/// With no count given, a profiled run stops at about this many calls of operators, which keeps raw files small.
const PROFILED_CALLS: usize = 60_000;
const MOST_ITERATIONS: usize = 1000;

/// A model and its inputs, ready to be run on any provider.
pub struct Bench<'a> {
    pub model: &'a Model,
    pub inputs: &'a Inputs,
    pub home: &'a Home,
    pub hardware: &'a [String],
    pub offline: bool,
    pub timeout: Duration,
}

/// What one session, in one worker, is for.
#[derive(Default)]
pub struct Purpose {
    /// Profiles into this folder.
    pub raw_dir: Option<PathBuf>,
    pub outputs_dir: Option<PathBuf>,
    pub unoptimized: bool,
}

/// What one session gave.
pub struct Pass {
    pub opened: Opened,
    pub measured: Measured,
}

/// What one provider gave.
pub struct Measurement {
    pub profile: Profile,
    /// Those of the last unprofiled run, if they were asked for.
    pub outputs: Vec<Tensor>,
}

impl Bench<'_> {
    pub fn plan(&self, warmup: Option<u32>, iterations: Option<u32>, will_profile: bool) -> Plan {
        let fitting = PROFILED_CALLS / self.model.onnx.graph.nodes.len().max(1);
        let most = if will_profile { fitting.clamp(20, MOST_ITERATIONS) } else { MOST_ITERATIONS };
        Plan { warmup, iterations, most_iterations: most as u32 }
    }

    /// Measures latency, then profiles with the same counts if `purpose` has a raw folder.
    pub fn measure(
        &self,
        target: &Target,
        plan: Plan,
        purpose: Purpose,
        importer: &mut Importer,
    ) -> Result<Measurement> {
        let Purpose { raw_dir, outputs_dir, .. } = purpose;
        let plain = self.pass(target, plan, Purpose { outputs_dir, ..Purpose::default() })?;
        let Some(raw_dir) = raw_dir else { return Ok(self.combine(target, plain, None)) };

        let (warmup, iterations) = (plain.measured.warmup_ns.len() as u32, plain.measured.samples_ns.len() as u32);
        let plan = Plan { warmup: Some(warmup), iterations: Some(iterations), ..plan };
        let profiled = self.pass(target, plan, Purpose { raw_dir: Some(raw_dir.clone()), ..Purpose::default() })?;
        let profile = importer.read_run(target.plugin, &raw_dir)?;
        check_profile(&profile, target)?;
        Ok(self.combine(target, plain, Some((profile, profiled, &raw_dir))))
    }

    /// Opens a session in a fresh worker, and runs it.
    pub fn pass(&self, target: &Target, plan: Plan, purpose: Purpose) -> Result<Pass> {
        let is_profiled = purpose.raw_dir.is_some();
        let _span =
            if is_profiled { tracing::info_span!("profiled pass") } else { tracing::info_span!("latency pass") }
                .entered();
        let unused = Scratch::new()?;
        let mut open = Open::default();
        open.runtimes = runtime::ensure_all(&target.plugin.manifest, self.home, self.offline)?;
        open.model = self.model.path.clone();
        open.device = target.device;
        open.hardware = self.hardware.to_vec();
        open.inputs = self.inputs.tensors.clone();
        open.dims = self.inputs.named_dims();
        open.options = target.options.clone();
        open.profile = is_profiled;
        open.unoptimized = purpose.unoptimized;
        open.raw_dir = purpose.raw_dir.clone().unwrap_or_else(|| unused.path().to_owned());
        let mut worker = Worker::start(&target.plugin.library, self.timeout, |work_dir| {
            open.work_dir = work_dir.to_owned();
            Task::Measure(MeasureTask { open, plan, outputs_dir: purpose.outputs_dir })
        })?;
        let pass = follow(&mut worker, target, if is_profiled { "profiling" } else { "measuring latency" })?;

        if let Some(raw_dir) = &purpose.raw_dir {
            worker.wait();
            RunNote {
                provider: target.label.clone(),
                warmup: pass.measured.warmup_ns.len() as u32,
                dims: self.describe_model().dims,
            }
            .write(raw_dir)?;
            if let output @ [_, ..] = worker.vendor_output().as_bytes() {
                staged::write(&raw_dir.join(RunNote::LOG_FILE), |out| out.write_all(output))?;
            }
        }
        Ok(pass)
    }

    fn combine(&self, target: &Target, plain: Pass, profiled: Option<(Profile, Pass, &Path)>) -> Measurement {
        let Pass { opened, measured } = plain;
        let latency = stats::latency(measured.samples_ns.clone());
        let mut live = Live {
            provider: target.label.clone(),
            load_ns: opened.load_ns,
            compile_ns: opened.compile_ns,
            first_run_ns: measured.warmup_ns.first().or(measured.samples_ns.first()).copied().unwrap_or_default(),
            warmup: measured.warmup_ns.len() as u32,
            throughput_per_s: latency
                .as_ref()
                .and_then(|latency| latency.mean)
                .filter(|&mean| mean > 0.0)
                .map(|mean| 1e9 / mean),
            peak_memory_bytes: measured.peak_memory_bytes,
            precision: opened.precision.clone(),
            options: opened.options.clone(),
            ..Live::default()
        };
        let mut findings = opened.findings.clone();
        let mut profile = match profiled {
            Some((profile, pass, raw_dir)) => {
                live.profiled_p50_ns = stats::latency(pass.measured.samples_ns).and_then(|latency| latency.p50);
                let medians = live.profiled_p50_ns.zip(latency.as_ref().and_then(|latency| latency.p50));
                live.profiling_overhead =
                    medians.filter(|&(_, plain)| plain > 0.0).map(|(with, plain)| with / plain - 1.0);
                live.raw_dir = Some(stored_path(raw_dir));
                live.profiling_options = pass.opened.options;
                live.profiling_options.retain(|key, value| opened.options.get(key) != Some(value));
                findings.extend(pass.opened.findings);
                profile
            }
            None => latency_only(&opened, &measured),
        };
        for finding in findings {
            if !profile.findings.iter().any(|known| known.code == finding.code) {
                profile.findings.push(finding);
            }
        }
        profile.label = target.label.clone();
        profile.plugin = target.plugin.manifest.name.clone();
        profile.plugin_version = target.plugin.manifest.version.to_string();
        profile.device = opened.device;
        profile.versions.extend(opened.versions);
        profile.latency_ns = latency;
        profile.live = Some(live);
        Measurement { profile, outputs: measured.outputs }
    }

    /// The model as the report records it.
    pub fn describe_model(&self) -> report::Model {
        let input = |tensor: &Tensor| report::Input {
            name: tensor.name.clone(),
            element_type: tensor.element_type,
            shape: tensor.shape.clone(),
        };
        report::Model {
            inputs: self.inputs.tensors.iter().map(input).collect(),
            dims: self.inputs.dimensions.iter().map(|dimension| (dimension.name.clone(), dimension.value)).collect(),
            ..self.model.describe()
        }
    }
}

fn follow(worker: &mut Worker, target: &Target, activity: &str) -> Result<Pass> {
    let bar = console::progress(format!("{}: compiling", target.label));
    let (mut opened, mut measured) = (None, None);
    loop {
        let stage = if opened.is_none() { "loading the model" } else { activity };
        match worker.next().map_err(|error| error.during(stage))? {
            Some(Update::Opened(answer)) if answer.device.kind != Some(target.device) => {
                let other = answer.device.kind.map_or_else(|| "an unnamed device".to_owned(), |kind| kind.to_string());
                return Err(Error::failed(format!("the plugin opened the model on {other}, not on {}", target.device)));
            }
            Some(Update::Opened(answer)) => {
                bar.set_message(format!("{}: {activity}", target.label));
                opened = Some(answer);
            }
            Some(Update::Progress { done, expected }) => console::advance(&bar, done.into(), expected.into()),
            Some(Update::Measured(answer)) => measured = Some(answer),
            Some(_) => {}
            None => break,
        }
    }
    let (opened, measured) = opened.zip(measured).ok_or_else(|| Error::failed("the worker ended without results"))?;
    Ok(Pass { opened, measured })
}

/// What ran where is read from the trace, whatever the plugin said when it opened the model.
fn check_profile(profile: &Profile, target: &Target) -> Result<()> {
    let has_cost = |operator: &report::Operator| {
        [&operator.time_ns, &operator.cycles].into_iter().flatten().any(|cost| cost.total > 0)
    };
    if !profile.operators.iter().any(has_cost) {
        return Err(Error::failed(
            "reading the profiled run: every operator's counter is zero\nprofiling was off in the runtime, or the model is too small for its timer; check --ep-options",
        ));
    }
    if target.device != DeviceKind::Cpu
        && profile.operators.iter().all(|operator| operator.device == Some(DeviceKind::Cpu))
    {
        return Err(Error::failed(format!(
            "the {} took no node: the profile shows every operator on the CPU",
            target.device
        )));
    }
    Ok(())
}

fn latency_only(opened: &Opened, measured: &Measured) -> Profile {
    let runs = Runs { measured: Some(measured.samples_ns.len() as u32), warmup: Some(measured.warmup_ns.len() as u32) };
    let mut profile = Profile { runs, ..Profile::default() };
    if opened.device.emulated {
        let message = "This ran on an emulator: its times say nothing about the hardware.";
        profile.findings.push(Finding::warning("emulated", message, "Measure on the device itself."));
    }
    let Some(placement) = &opened.placement else { return profile };
    let fallbacks = placement.fallbacks.clone();
    profile.placement = Some(Placement { partitions: placement.partitions, fallbacks, ..Placement::default() });
    let fallen = analyse::unplanned_fallbacks(&profile);
    if !fallen.is_empty() {
        let count = units::plural(fallen.len() as u64, "node");
        let message = format!("{count} fell back to the CPU: {}.", analyse::describe_fallbacks(&fallen));
        profile.findings.push(Finding::warning("cpu_fallback", message, "Add --profile to see what that costs."));
    }
    profile
}
