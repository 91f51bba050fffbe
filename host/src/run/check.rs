//! Compiles workloads for chips that need not be here, and sees whether their results would be right there.

use std::path::Path;
use std::sync::Arc;

use wmk_analysis::error::Result;
use wmk_analysis::graph;
use wmk_analysis::reduce::stated_placement;
use wmk_analysis::report::{Compilation, Fit, Profile, Report};
use wmk_plugin_api::{Compiled, DeviceKind, Fallback, Refusal};

use super::compile::cached_or_compiled;
use super::import::Importer;
use super::targets::Chip;
use super::{Environment, ExecutionProvider, Variant, Workload, accuracy, measure};
use crate::store::run_note::RunNote;
use crate::system::{machine, threads};

/// How much of a model's results to hold against the CPU's, on the chip's emulator.
#[derive(Clone, Copy, PartialEq)]
pub enum Scrutiny {
    /// Only where a tensor leaves the range of the chip's number formats.
    Ranges,
    Outputs,
    InnerTensors,
}

/// A workload on one chip.
pub struct Job<'a> {
    pub workload: Arc<Workload>,
    pub chip: Chip<'a>,
}

impl<'a> Job<'a> {
    pub fn label(&self) -> String {
        self.workload.label(&self.chip.target.name)
    }

    /// The same on an emulator that plays the chip, if its plugin has one.
    pub fn on_emulator(&self) -> Option<Variant<'a>> {
        let mut emulator = ExecutionProvider::new(self.chip.plugin, DeviceKind::Emulator);
        emulator.options = self.chip.target.emulator_options.clone()?;
        emulator.options.extend(self.chip.options.clone());
        Some(Variant::new(&self.workload, &emulator))
    }
}

/// Adds a profile or a failure to `report` for each job, then what the models tell of them.
pub fn check(
    environment: &Environment,
    jobs: &[Job],
    scrutiny: Scrutiny,
    run_folder: &Path,
    importer: &mut Importer,
    report: &mut Report,
) {
    let mut workloads = Vec::new();
    for job in jobs {
        let raw_dir =
            run_folder.join(job.label().replace(|letter: char| !letter.is_alphanumeric() && letter != '_', "-"));
        // A compiler keeps about one core busy, which leaves another for the run on the CPU.
        let (compiled, escapes) = std::thread::scope(|scope| {
            let escapes = scope.spawn(|| accuracy::ranges::of_float_model(environment, &job.workload));
            (profile(environment, job, &raw_dir, importer), threads::join(escapes))
        });
        match compiled {
            Ok(mut profile) => {
                accuracy::of_chip::judge(environment, job, escapes, scrutiny, &mut profile);
                report.profiles.push(profile);
                workloads.push(&job.workload);
            }
            Err(error) => measure::fail(report, job.label(), error),
        }
    }
    measure::describe_models(environment, &workloads, report);
    // The node at fault served to find the cause. A refused model has no placement, so it is no fallback.
    for profile in report.profiles.iter_mut().filter(|it| it.compiled.as_ref().is_some_and(|it| it.refusal.is_some())) {
        profile
            .placement
            .iter_mut()
            .for_each(|placement| (placement.fallbacks, placement.devices) = (Vec::new(), Vec::new()));
    }
    report.machine = Some(machine::describe());
}

/// The compiler's answer as a profile, with its simulated schedule if it wrote one.
pub fn profile(environment: &Environment, job: &Job, raw_dir: &Path, importer: &mut Importer) -> Result<Profile> {
    let _span = tracing::info_span!("check").entered();
    let Job { workload, chip } = job;
    let (answer, cached) = cached_or_compiled(environment, job, raw_dir).map_err(|error| workload.explain(error))?;
    RunNote { provider: job.label(), warmup: 0, dims: workload.dims(), values: workload.inputs.values.clone() }
        .write(raw_dir)?;
    let mut profile = match answer.has_schedule && answer.refusal.is_none() {
        true => importer.read_run(chip.plugin, raw_dir)?,
        false => Profile::default(),
    };
    let mut placement = answer.placement.unwrap_or_default();
    if let Some(refusal) = &answer.refusal {
        let described = |name: &String| placement.fallbacks.iter().find(|fallback| fallback.name == *name).cloned();
        let at_fault = |name| described(name).unwrap_or_else(|| as_fallback(workload, name, refusal));
        placement.fallbacks = refusal.nodes.iter().map(at_fault).collect();
        placement.partitions = Some(0);
        placement.accelerator_nodes = None;
    }
    profile.placement = stated_placement(&answer.device, &placement);
    if let (Some(placement), Some(refusal)) = (&mut profile.placement, &answer.refusal) {
        placement.causes.extend(refusal.is_of_whole_graph.then(|| graph::compiler_error(&refusal.reason)));
    }
    let fit = match placement.partitions {
        Some(0) => Fit::Refused,
        _ if profile.unplanned_fallbacks().is_empty() => Fit::Whole,
        _ => Fit::Split,
    };
    let Compiled { compile_ns, binary_bytes, spill_bytes, precision, options, .. } = answer;
    let (refusal, raw_dir) = (answer.refusal.map(|refusal| refusal.reason), Some(raw_dir.to_owned()));
    profile.compiled =
        Some(Compilation { fit, refusal, compile_ns, cached, binary_bytes, spill_bytes, precision, options, raw_dir });
    (profile.label, profile.target) = (job.label(), Some(chip.target.name.clone()));
    (profile.phase, profile.component) = (workload.phase, workload.model.component.clone());
    (profile.plugin, profile.plugin_version) =
        (chip.plugin.manifest.name.clone(), chip.plugin.manifest.version.to_string());
    let simulated = profile.device.simulated;
    profile.device = answer.device;
    profile.device.simulated = simulated;
    profile.versions.extend(answer.versions);
    let findings = [answer.findings, workload.findings.clone(), chip.findings.clone()].concat();
    let new: Vec<_> = findings.into_iter().filter(|finding| !profile.findings.contains(finding)).collect();
    profile.findings.extend(new);
    workload.note_fixed_shapes(&mut profile);
    Ok(profile)
}

fn as_fallback(workload: &Workload, name: &str, refusal: &Refusal) -> Fallback {
    let mut nodes = workload.model.onnx.graph.nodes.iter();
    let node = nodes.find(|node| node.name == name || node.outputs.iter().any(|output| output == name));
    let mut fallback = Fallback::default();
    (fallback.name, fallback.op_type) = (name.to_owned(), node.map(|node| node.op_type.clone()).unwrap_or_default());
    (fallback.cause, fallback.reason) = (refusal.cause, Some(refusal.reason.clone()));
    fallback
}
