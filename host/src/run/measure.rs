//! Measures variants for a report: their latencies, interleaved, and then a profile of each.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::judge::live;
use wmk_analysis::report::{Failure, Profile, Report};
use wmk_analysis::{codes, graph, onnx_ops};

use super::import::Importer;
use super::rounds::{self, Counts, Series};
use super::session::Pass;
use super::{Environment, Variant, Workload, accuracy, profile, reveal};
use crate::system::cleanup::Scratch;
use crate::system::machine;

/// With no count given, a profiled run stops at about this many calls of operators, which keeps raw files near 30 MB.
const PROFILED_CALLS: u64 = 60_000;
/// Several variants share their runs out over this many rounds.
const ROUNDS: u32 = 4;
/// A variant that takes longer than this to compile is opened only once.
const SLOW_COMPILE_NS: u64 = 10_000_000_000;

/// What to measure of each variant.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub counts: Counts,
    /// Profiles each variant, into a folder of its own in this one.
    pub run_folder: Option<&'a Path>,
    /// `--accuracy`
    pub accuracy: bool,
}

/// Adds a profile or a failure to `report` for each variant, then what the models tell of them.
pub fn measure(
    environment: &Environment,
    variants: &[Variant],
    request: Request,
    importer: &mut Importer,
    report: &mut Report,
) -> Result<()> {
    let scratch = Scratch::new()?;
    let first_passes = variants.iter().enumerate().map(|(index, variant)| {
        let mut pass = Pass::timed(request.counts.warmup, request.counts.iterations);
        pass.outputs_dir = (variants.len() > 1).then(|| scratch.folder(&index.to_string())).transpose()?;
        if request.run_folder.is_some() {
            pass.plan.most_iterations =
                most_profiled_runs(environment, &variant.workload).min(pass.plan.most_iterations);
        }
        Ok(pass)
    });
    let first_passes: Vec<Pass> = first_passes.collect::<Result<_>>()?;
    let all = rounds::interleave(environment, variants, |all| {
        let next = |((series, first), variant)| next_pass(series, first, variant, variants.len());
        all.iter().zip(&first_passes).zip(variants).map(next).collect()
    });

    let mut measured = Vec::new();
    for (variant, series) in variants.iter().zip(all) {
        let raw_dir = request.run_folder.map(|folder| raw_dir(folder, variant));
        match finish(environment, variant, series, raw_dir.as_deref(), importer) {
            Ok((profile, outputs)) => {
                report.profiles.push(profile);
                measured.push(accuracy::Measured { variant, outputs });
            }
            Err(error) => {
                let _ = raw_dir.map(std::fs::remove_dir_all);
                fail(report, variant.label.clone(), error);
            }
        }
    }
    let workloads: Vec<_> = measured.iter().map(|it| &it.variant.workload).collect();
    describe_models(environment, &workloads, report);
    accuracy::compare_providers(environment, &measured, request.accuracy, report);
    report.machine = Some(machine::describe());
    Ok(())
}

/// Records that a provider, target or model gave no result.
pub fn fail(report: &mut Report, subject: String, error: Error) {
    let advice = error.advice_or("`wmk doctor` shows what this machine can run.");
    report
        .overall
        .findings
        .push(codes::PROVIDER_FAILED.raise(format!("{subject} gave no result: {}", error.message), advice));
    report.failures.push(Failure::new(subject, error));
}

/// Ties each profile to its workload's graph. The report gets the first model, and profiles their own if they differ.
pub fn describe_models(environment: &Environment, workloads: &[&Arc<Workload>], report: &mut Report) {
    let mut models = vec![None; workloads.len()];
    for (first, workload) in workloads.iter().enumerate() {
        if models[first].is_none() {
            let is_its = |index: usize| Arc::ptr_eq(workloads[index], workload);
            let profiles =
                report.profiles.iter_mut().enumerate().filter(|(index, _)| is_its(*index)).map(|(_, profile)| profile);
            let model = reveal::annotate(environment, workload, profiles.collect());
            (0..workloads.len()).filter(|&index| is_its(index)).for_each(|index| models[index] = Some(model.clone()));
        }
    }
    super::llm::describe(workloads, report);
    report.model = models.first().cloned().flatten();
    if models.iter().any(|model| *model != report.model) {
        report.profiles.iter_mut().zip(models).for_each(|(profile, model)| profile.model = model);
    }
}

/// Such as `qnn-npu`, or `onnxruntime-cpu-decode`.
fn raw_dir(run_folder: &Path, variant: &Variant) -> PathBuf {
    let label =
        variant.workload.label(&format!("{}-{}", variant.provider.plugin.manifest.name, variant.provider.device));
    run_folder.join(label.replace(|letter: char| !letter.is_alphanumeric() && letter != '_', "-"))
}

/// How many runs keep a profile near [`PROFILED_CALLS`]. Only a run shows how often a loop turns.
pub fn most_profiled_runs(environment: &Environment, workload: &Arc<Workload>) -> u32 {
    let topology = graph::Topology::new(&workload.model.onnx);
    let has_loop = topology.nodes.iter().any(|node| onnx_ops::LOOPS.contains(&node.op_type()));
    let (nodes, fewest) = match has_loop {
        true => (reveal::shapes(environment, workload, &topology).0.executed_nodes(), 3),
        false => (topology.nodes.len() as u64, 20),
    };
    (PROFILED_CALLS / nodes.max(1)).max(fewest) as u32
}

/// A variant's share of the runs in the next round. Its first round sizes the others.
fn next_pass(series: &Series, first: &Pass, variant: &Variant, variants: usize) -> Option<Pass> {
    let is_alone = variants == 1 || variant.provider.device == wmk_plugin_api::DeviceKind::Emulator;
    let rounds = if is_alone { 1 } else { ROUNDS.min(first.plan.iterations.unwrap_or(ROUNDS)) };
    let mut pass = first.clone();
    let Some(opening) = series.sessions.first() else {
        (pass.plan.passes, pass.plan.iterations) = (rounds, first.plan.iterations.map(|all| all.div_ceil(rounds)));
        return Some(pass);
    };
    let wanted = first.plan.iterations.unwrap_or(opening.measured.samples_ns.len() as u32 * rounds);
    let left = wanted.saturating_sub(profile::samples_ns(series).len() as u32);
    let is_slow_to_open =
        series.sessions.len() > 1 && series.sessions.last()?.opened.compile_ns > Some(SLOW_COMPILE_NS);
    let rounds_left = if is_slow_to_open { 1 } else { rounds.saturating_sub(series.sessions.len() as u32).max(1) };
    (pass.plan.warmup, pass.plan.iterations) =
        (Some(opening.measured.warmup_ns.len() as u32), Some(left.div_ceil(rounds_left)));
    (left > 0).then_some(Pass { outputs_dir: None, ..pass })
}

fn finish(
    environment: &Environment,
    variant: &Variant,
    mut plain: Series,
    raw_dir: Option<&Path>,
    importer: &mut Importer,
) -> Result<(Profile, Vec<wmk_plugin_api::Tensor>)> {
    plain.failure.take().map_or(Ok(()), Err)?;
    let first = &plain.sessions.first().ok_or_else(|| Error::failed("it was interrupted"))?.measured;
    let (outputs, samples) = (first.outputs.clone(), profile::samples_ns(&plain));
    let pass = Pass::timed(Some(first.warmup_ns.len() as u32), Some(samples.len() as u32));
    let profiled = raw_dir
        .map(|it| profile::run_profiled(environment, variant, &plain, pass.clone(), it, importer))
        .transpose()?;

    // A profiled pass that beats the unprofiled one shows that the latter was slowed by something unseen.
    let was_beaten =
        profiled.as_ref().is_some_and(|it| live::is_profiled_faster(&samples, &profile::samples_ns(&it.series)));
    if was_beaten && plain.disturbance().is_some_and(|it| !it.is_disturbed) {
        let mut again = Series { repeats: plain.repeats + 1, ..Series::default() };
        again.run(environment, variant, &pass, super::session::Session::is_disturbed);
        plain = if again.sessions.is_empty() { plain } else { again };
    }
    Ok((profile::combine(variant, &plain, profiled), outputs))
}
