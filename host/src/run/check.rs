//! Compiles workloads for chips, and runs nothing on them.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wmk_analysis::error::{Error, Result};
use wmk_analysis::reduce::stated_placement;
use wmk_analysis::report::{Compilation, Fit, Profile, Report};
use wmk_onnx::{Edit, Node};
use wmk_plugin_api::{Compile, Compiled, Device, DeviceKind, Fallback, FallbackCause, Refusal, Request};

use super::import::Importer;
use super::targets::Chip;
use super::{Environment, Workload, measure, session};
use crate::store::derived::DerivedModel;
use crate::store::run_note::RunNote;
use crate::system::cleanup::Scratch;
use crate::system::{console, machine, staged};
use crate::worker;

/// The search for a refused node stops starting compiles after this long.
const SEARCH_TIME: Duration = Duration::from_secs(90);
/// In a cache entry: the plugin's answer, and its raw folder.
const ANSWER: &str = "compiled.json";
const RAW: &str = "raw";

/// A workload on one chip.
pub struct Job<'a> {
    pub workload: Arc<Workload>,
    pub chip: Chip<'a>,
}

impl Job<'_> {
    pub fn label(&self) -> String {
        self.workload.label(&self.chip.target.name)
    }
}

/// Adds a profile or a failure to `report` for each job, then what the models tell of them.
pub fn check(environment: &Environment, jobs: &[Job], run_folder: &Path, importer: &mut Importer, report: &mut Report) {
    let mut workloads = Vec::new();
    for job in jobs {
        let raw_dir =
            run_folder.join(job.label().replace(|letter: char| !letter.is_alphanumeric() && letter != '_', "-"));
        match profile(environment, job, &raw_dir, importer) {
            Ok(profile) => {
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
        let at_fault = |name: &String| as_fallback(workload, name, refusal);
        (placement.fallbacks, placement.partitions, placement.accelerator_nodes) =
            (refusal.nodes.iter().map(at_fault).collect(), Some(0), None);
    }
    profile.placement = stated_placement(&answer.device, &placement);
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

/// Fills `raw_dir`, and says whether the answer came from the cache.
fn cached_or_compiled(environment: &Environment, job: &Job, raw_dir: &Path) -> Result<(Compiled, bool)> {
    let Job { workload, chip } = job;
    let (_, machine) = environment.prepare(chip.plugin)?;
    let entry =
        session::cache_entry(environment, workload, chip.plugin, &chip.target.name, &chip.options, &machine.runtimes);
    let stored = entry.as_ref().filter(|entry| entry.was_complete).and_then(|entry| {
        let answer = serde_json::from_slice(&std::fs::read(entry.path().join(ANSWER)).ok()?).ok()?;
        copy_folder(&entry.path().join(RAW), raw_dir).ok().map(|()| answer)
    });
    let (answer, cached) = match stored {
        Some(answer) => (answer, true),
        None => (compile_and_diagnose(environment, job, raw_dir)?, false),
    };
    tracing::info!("{}: {}", job.label(), if cached { "answered from the cache" } else { "compiled" });
    // A crash may have been for want of memory, so it is tried again next time.
    let is_lasting = answer.refusal.as_ref().is_none_or(|refusal| !refusal.reason.starts_with(CRASHED));
    if let Some(entry) = entry.filter(|_| is_lasting) {
        let write = || staged::write(&entry.path().join(ANSWER), |out| Ok(serde_json::to_writer(out, &answer)?));
        if cached || copy_folder(raw_dir, &entry.path().join(RAW)).is_ok() && write().is_ok() {
            entry.commit(&environment.home);
        }
    }
    Ok((answer, cached))
}

fn copy_folder(from: &Path, to: &Path) -> std::io::Result<()> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from).map_err(std::io::Error::other)?);
        if entry.file_type().is_dir() {
            std::fs::create_dir_all(copy)?
        } else {
            std::fs::copy(entry.path(), copy).map(drop)?
        }
    }
    Ok(())
}

fn compile_and_diagnose(environment: &Environment, job: &Job, raw_dir: &Path) -> Result<Compiled> {
    let _progress = console::progress(format!("{}: compiling", job.label()));
    let mut answer = compile(environment, job, &job.workload.model.path, raw_dir, environment.timeout)?;
    if let Some(refusal) = answer.refusal.as_mut().filter(|refusal| refusal.nodes.is_empty()) {
        console::note(&format!(
            "{}: the compiler refused the model; compiling parts of it to find the node",
            job.label()
        ));
        let node = first_refused_node(environment, job, &refusal.reason);
        refusal.nodes.extend(
            node.and_then(|node| Some(&node.name).filter(|name| !name.is_empty()).or(node.outputs.first())).cloned(),
        );
    }
    Ok(answer)
}

const CRASHED: &str = "the compiler crashed";

/// One compile, in a worker of its own. A compiler that crashes has refused the model.
fn compile(
    environment: &Environment,
    Job { workload, chip }: &Job,
    model: &Path,
    raw_dir: &Path,
    timeout: Duration,
) -> Result<Compiled> {
    let mut has_crashed = false;
    let answer = environment.with_sound_runtimes(chip.plugin, || {
        let (launch, machine) = environment.prepare(chip.plugin)?;
        std::fs::create_dir_all(raw_dir).map_err(|error| Error::unwritable(raw_dir, error))?;
        let mut request = Compile::default();
        (request.model, request.target, request.runtimes) =
            (model.to_owned(), chip.target.name.clone(), machine.runtimes);
        (request.inputs, request.dims) = (workload.inputs.tensors.clone(), workload.inputs.named_dims());
        (request.options, request.raw_dir) = (chip.options.clone(), raw_dir.to_owned());
        let mut worker = worker::Worker::start_logged(&launch, timeout, |work_dir, log| {
            (request.work_dir, request.output_log) = (work_dir.to_owned(), Some(log.to_owned()));
            worker::Task::Call(Request::Compile(request))
        })?;
        worker.reply().inspect_err(|_| has_crashed = worker.has_crashed())
    });
    answer.or_else(|error| {
        let mut refused = Compiled::default();
        refused.device = Device::new(DeviceKind::Npu, Some(chip.target.title.clone()));
        let last_words = error.advice_or("").lines().last().map(|line| format!(", after printing: {}", line.trim()));
        refused.refusal =
            Some(Refusal::new(format!("{CRASHED}{}", last_words.unwrap_or_default()), FallbackCause::Unknown));
        if has_crashed { Ok(refused) } else { Err(error) }
    })
}

/// Bisects the graph's order for the shortest beginning that the compiler refuses for `reason`, as it did the whole.
/// Its last node is the one at fault.
fn first_refused_node<'a>(environment: &Environment, job: &'a Job, reason: &str) -> Option<&'a Node> {
    let (started, model) = (Instant::now(), &job.workload.model);
    let topology = wmk_analysis::graph::Topology::new(&model.onnx);
    let count = model.onnx.graph.nodes.len();
    // A beginning may end only at a node that computes something, and never between a QuantizeLinear and its partner.
    let may_end =
        |&id: &usize| !topology.nodes[id].is_foldable && !topology.nodes[id].op_type().ends_with("QuantizeLinear");
    let ends: Vec<usize> = (0..count).filter(may_end).collect();
    let refusal_up_to = |last: usize| {
        let is_needed = |value: &&usize| {
            let value = &topology.values[**value];
            !value.is_constant
                && (value.is_output
                    || value.consumers.iter().any(|&reader| reader > last && !topology.nodes[reader].is_foldable))
        };
        let outputs = topology.nodes[..=last].iter().flat_map(|node| &node.outputs).filter(is_needed);
        let outputs = Some(outputs.map(|&value| topology.values[value].name.to_owned()).collect());
        let part = DerivedModel::write(model, Edit { first_nodes: Some(last + 1), outputs, ..Edit::default() }).ok()?;
        let left = SEARCH_TIME.checked_sub(started.elapsed())?;
        let answer = compile(environment, job, &part.path, Scratch::new().ok()?.path(), left.min(environment.timeout));
        let refusal = answer.inspect_err(|error| tracing::info!("{error}")).ok()?.refusal.map(|it| it.reason);
        tracing::info!("the graph up to {}: {}", topology.nodes[last].label, refusal.as_deref().unwrap_or("taken"));
        Some(refusal)
    };
    model.onnx.graph.nodes.get(ends[bisect(ends.len(), reason, |place| refusal_up_to(ends[place]))?])
}

/// The first of `count` beginnings that is refused for `reason`; the last of them is the whole model.
///
/// A beginning can be refused for its cut alone, as where that makes an output of a tensor whose rank is allowed only
/// inside a graph. So another reason counts as none. `refusal_of` gives `None` when it can't find out.
fn bisect(count: usize, reason: &str, refusal_of: impl Fn(usize) -> Option<Option<String>>) -> Option<usize> {
    let (mut low, mut high) = (0, count.checked_sub(1)?);
    let mut was_taken_before = true;
    while low < high {
        let middle = low.midpoint(high);
        match refusal_of(middle)? {
            Some(other) if gist(&other) == gist(reason) => high = middle,
            refusal => (low, was_taken_before) = (middle + 1, refusal.is_none()),
        }
    }
    // If no part gave the reason, only a clean compile of all the rest points to the last node.
    (low + 1 < count || was_taken_before).then_some(low)
}

/// A reason without what differs between two compiles that fail alike: generated numbers, and a crash's last words.
fn gist(reason: &str) -> String {
    let reason = if reason.starts_with(CRASHED) { CRASHED } else { reason };
    reason.replace(|letter: char| letter.is_ascii_digit(), "")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(reason: &str, refusals: &[&str]) -> Option<usize> {
        bisect(refusals.len(), reason, |place| Some(Some(refusals[place].to_owned()).filter(|it| !it.is_empty())))
    }

    #[test]
    fn a_part_that_is_refused_for_its_cut_does_not_mislead_the_search() {
        let refusals =
            ["", "", "", "rank 6", "", "no tiling for Add_7", "no tiling for Add_81", "no tiling for Add_90"];
        assert_eq!(search("no tiling for Add_90", &refusals), Some(5));
        let crash = format!("{CRASHED}, after printing: pass one");
        assert_eq!(search(&crash, &["", CRASHED, CRASHED, &crash]), Some(1));
    }

    #[test]
    fn the_last_node_is_blamed_only_if_the_rest_compiles() {
        assert_eq!(search("no kernel", &["", "", "no kernel"]), Some(2));
        assert_eq!(search("no kernel", &["", "rank 6", "no kernel"]), None);
        assert_eq!(bisect(3, "no kernel", |_| None), None);
    }
}
