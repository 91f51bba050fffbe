//! Finds out which nodes are really on the NPU.
//!
//! The provider also claims single nodes that it then runs on the CPU, so ONNX Runtime's assignment isn't enough. In
//! order, the evidence is the provider's own report, the assignment without such nodes, and a profile of one run.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use wmk_ort_session::{OrtSession, PROFILE_FILE, Partition, Runtime, Setup};
use wmk_ort_trace::Trace;
use wmk_plugin_api::{Error, Fallback, FallbackCause, Finish, Open, Placement, Result, Run, Session, Subject};

use super::plan::Plan;
use crate::PROVIDER;

const RUNS_ON_CPU: &str = "the provider claims it, and runs it on the CPU";

/// The report of the session that was opened at `started`. In the user's cache, an older one may be another model's.
pub(super) fn find_report(plan: &Plan, started: SystemTime) -> Option<PathBuf> {
    let is_new = |report: &PathBuf| report.metadata().and_then(|it| it.modified()).is_ok_and(|time| time >= started);
    let mut reports = plan.reports();
    reports.retain(|report| plan.is_own_cache || is_new(report));
    reports.pop().filter(|_| reports.is_empty())
}

/// The runtime's `assigned` placement, with the provider's single nodes moved to the CPU. `None` if that leaves no
/// partition, since one of those nodes may be a whole compiled layer.
pub(super) fn from_assignment(assigned: Placement, partitions: &[Partition]) -> Option<Placement> {
    let claimed = partitions.iter().filter(|partition| partition.provider == PROVIDER);
    let nodes = claimed.map(|partition| partition.nodes.iter().map(|node| (&*node.name, &*node.op_type)).collect());
    without_single_nodes(assigned, nodes.collect())
}

/// Each of `claimed` is the names and types of one partition's nodes.
pub(super) fn without_single_nodes(mut placement: Placement, claimed: Vec<Vec<(&str, &str)>>) -> Option<Placement> {
    let is_compiled = |nodes: &Vec<(&str, &str)>| !matches!(nodes[..], [(_, op_type)] if op_type != "EPContext");
    let (compiled, single): (Vec<_>, Vec<_>) = claimed.into_iter().partition(is_compiled);
    placement.partitions = compiled.len().try_into().ok();
    placement.accelerator_nodes = Some(compiled.iter().map(|nodes| nodes.len() as u64).sum());
    // With one partition, a conversion that the provider keeps for itself has nowhere to be but at the boundary.
    let is_whole = compiled.len() == 1 && placement.fallbacks.iter().all(|it| it.cause == FallbackCause::Boundary);
    let is_whole = is_whole && single.iter().flatten().all(|(_, op_type)| converts(op_type));
    placement.fallbacks.extend(single.iter().flatten().map(|(name, op_type)| on_cpu(name, op_type, is_whole)));
    (!compiled.is_empty()).then_some(placement)
}

/// Profiles one run of a second session, which finds the compiled model in the cache.
pub(super) fn from_trial_run(runtime: &'static Runtime, request: &Open, setup: Setup) -> Result<Placement> {
    let mut trial = request.clone();
    trial.profile = true;
    trial.raw_dir = request.work_dir.join("placement");
    // The first session has already written any EPContext model that the user asked for.
    trial.options.retain(|key, _| key != "ep.context_enable");
    std::fs::create_dir_all(&trial.raw_dir).map_err(|error| Error::io(&trial.raw_dir, &error))?;
    let mut session = Box::new(OrtSession::open(runtime, &trial, setup)?.0);
    session.run(&Run::default())?;
    session.finish(&Finish::default())?;
    from_profile(&trial.raw_dir.join(PROFILE_FILE))
}

/// A node named `vitis_ai_ep_*` or of type EPContext is a partition on the NPU.
pub(super) fn from_profile(profile: &Path) -> Result<Placement> {
    let trace = Trace::read(profile)?;
    let mut placement = trace.profile.placement.clone().unwrap_or_default();
    placement.partitions = placement.partitions.or(Some(0));
    placement.accelerator_nodes = None;
    for (node, subject) in trace.profile.operators.iter().zip((0..).map(Subject::operator)) {
        if trace.provider(subject) == Some(PROVIDER) && node.device.is_none() {
            let is_boundary = node.class == wmk_plugin_api::Class::Transfer;
            placement.fallbacks.push(on_cpu(&node.name, &node.op_type, is_boundary));
        }
    }
    Ok(placement)
}

fn converts(op_type: &str) -> bool {
    matches!(op_type, "QuantizeLinear" | "DequantizeLinear")
}

fn on_cpu(name: &str, op_type: &str, is_boundary: bool) -> Fallback {
    let mut fallback = Fallback::new(name, op_type);
    fallback.reason = Some(RUNS_ON_CPU.to_owned());
    if is_boundary {
        fallback.cause = FallbackCause::Boundary;
    }
    fallback
}

/// Fails if the whole model would run on the CPU.
pub(super) fn require_npu(placement: Placement, is_quantised: bool) -> Result<Placement> {
    if placement.accelerator_nodes != Some(0) && placement.partitions != Some(0) {
        return Ok(placement);
    }
    let step = match is_quantised {
        true => "Quantise it with AMD Quark, whose XINT8 and A8W8 settings are those that the NPU takes.",
        false => {
            "A float model is compiled for BF16, which needs the SDK's conda environment to be active, and a Strix or \
             later. Otherwise quantise the model."
        }
    };
    Err(Error::failed(format!("the VitisAI provider put no node on the NPU, so the CPU would run them all\n{step}")))
}
