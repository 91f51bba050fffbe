//! The profile of a variant whose place is a chip: what its compiler says, and whether the results would be right.

use std::path::Path;

use wmk_analysis::error::Result;
use wmk_analysis::graph;
use wmk_analysis::reduce::stated_placement;
use wmk_analysis::report::{Compilation, Fit, Nanos, Profile};
use wmk_plugin_api::{Compiled, Fallback, Placement, Refusal};

use super::accuracy::{self, Scrutiny};
use super::import::ReadRun;
use super::{Environment, Variant, Workload, compile};
use crate::system::threads;

pub fn judged_profile(
    environment: &Environment,
    variant: &Variant,
    scrutiny: Scrutiny,
    raw_dir: &Path,
    read: ReadRun,
) -> Result<Profile> {
    if scrutiny == Scrutiny::Placement {
        return profile(environment, variant, raw_dir, read);
    }
    // A compiler keeps about one core busy, which leaves another for the run on the CPU.
    let (compiled, escapes) = std::thread::scope(|scope| {
        let escapes = scope.spawn(|| accuracy::ranges::of_float_model(environment, &variant.workload));
        (profile(environment, variant, raw_dir, read), threads::join(escapes))
    });
    let mut profile = compiled?;
    accuracy::of_chip::judge(environment, variant, escapes, scrutiny, &mut profile);
    Ok(profile)
}

/// The compiler's answer as a profile, with its simulated schedule if it wrote one.
pub fn profile(environment: &Environment, variant: &Variant, raw_dir: &Path, read: ReadRun) -> Result<Profile> {
    let _span = tracing::info_span!("check").entered();
    let Variant { workload, place, .. } = variant;
    let (answer, cached) =
        compile::cached_or_compiled(environment, variant, raw_dir).map_err(|error| workload.explain(error))?;
    variant.note().write(raw_dir)?;
    let mut profile = match answer.has_schedule && answer.refusal.is_none() {
        true => read(place.plugin, raw_dir)?,
        false => Profile::default(),
    };
    let Compiled { compile_ns, binary_bytes, spill_bytes, precision, options, .. } = answer;
    let compile_ns = compile_ns.map(Nanos);
    let mut placement = answer.placement.unwrap_or_default();
    answer.refusal.iter().for_each(|refusal| keep_nodes_at_fault(&mut placement, workload, refusal));
    profile.placement = stated_placement(&answer.device, &placement);
    if let (Some(placement), Some(refusal)) = (&mut profile.placement, &answer.refusal) {
        placement.causes.extend(refusal.is_of_whole_graph.then(|| graph::compiler_error(&refusal.reason)));
    }
    let fit = match placement.partitions {
        Some(0) => Fit::Refused,
        _ if profile.unplanned_fallbacks().is_empty() => Fit::Whole,
        _ => Fit::Split,
    };
    let precision = precision.map(Into::into);
    let refusal = answer.refusal.map(|refusal| refusal.reason);
    let raw_dir = Some(raw_dir.to_owned());
    profile.compiled =
        Some(Compilation { fit, refusal, compile_ns, cached, binary_bytes, spill_bytes, precision, options, raw_dir });
    profile.target = Some(place.label.clone());
    variant.sign(&mut profile);
    let simulated = profile.device.simulated;
    profile.device = answer.device;
    profile.device.simulated = simulated;
    profile.versions.extend(answer.versions);
    let findings = [answer.findings, workload.findings.clone(), place.findings.clone()].concat();
    let new: Vec<_> = findings.into_iter().filter(|finding| !profile.findings.contains(finding)).collect();
    profile.findings.extend(new);
    workload.note_fixed_shapes(&mut profile);
    Ok(profile)
}

/// The nodes at fault served to find a refusal's cause. A refused model has no placement, so they are no fallbacks.
pub fn forget_nodes_at_fault(profile: &mut Profile) {
    let is_refused = profile.compiled.as_ref().is_some_and(|compiled| compiled.refusal.is_some());
    if let Some(placement) = profile.placement.as_mut().filter(|_| is_refused) {
        placement.fallbacks.clear();
        placement.devices.clear();
    }
}

fn keep_nodes_at_fault(placement: &mut Placement, workload: &Workload, refusal: &Refusal) {
    let described = |name: &String| placement.fallbacks.iter().find(|fallback| fallback.name == *name).cloned();
    let at_fault = |name| described(name).unwrap_or_else(|| as_fallback(workload, name, refusal));
    placement.fallbacks = refusal.nodes.iter().map(at_fault).collect();
    placement.partitions = Some(0);
    placement.accelerator_nodes = None;
}

fn as_fallback(workload: &Workload, name: &str, refusal: &Refusal) -> Fallback {
    let mut nodes = workload.model.onnx.graph.nodes.iter();
    let node = nodes.find(|node| node.name == name || node.outputs.iter().any(|output| output == name));
    let mut fallback = Fallback::new(name, node.map_or("", |node| &node.op_type));
    fallback.cause = refusal.cause;
    fallback.reason = Some(refusal.reason.clone());
    fallback
}
