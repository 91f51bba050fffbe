//! What a profile's figures stand for: whether its times are real, and where its nodes ran.

use wmk_plugin_api::Finding;

use super::live;
use crate::codes;
use crate::graph::causes_by_reason;
use crate::prose::{self, describe_fallbacks};
use crate::reduce::is_accelerator;
use crate::report::{Fit, Profile};
use crate::units::plural;

/// Where no model has explained the fallbacks, the provider's own words do.
pub fn fill_causes(profile: &mut Profile) {
    let by_reason = profile.causes().is_empty().then(|| causes_by_reason(profile));
    if let (Some(placement), Some(causes)) = (&mut profile.placement, by_reason) {
        placement.causes = causes;
    }
}

pub fn findings(profile: &Profile) -> Vec<Finding> {
    let busy = profile.live.as_ref().and_then(|it| live::busy_machine(it.disturbance.as_ref()?));
    let all = [busy, emulated(profile), simulated(profile), refused(profile), cpu_fallback(profile)];
    let all = all.into_iter().flatten().chain(crate::sustain::findings(profile));
    all.filter(|finding| !profile.findings.has_measured(&finding.code)).collect()
}

/// How much of the model the accelerator took. None without one, or where nothing says what ran on it.
pub fn fit(profile: &Profile) -> Option<Fit> {
    let of_run = || {
        profile.placement.as_ref().filter(|_| profile.device.kind.is_some_and(is_accelerator))?;
        Some(if profile.unplanned_fallbacks().is_empty() { Fit::Whole } else { Fit::Split })
    };
    profile.compiled.as_ref().map(|compiled| compiled.fit).or_else(of_run)
}

fn emulated(profile: &Profile) -> Option<Finding> {
    let message = "The device was emulated, so its times and cycles say nothing about hardware.";
    let advice = "Use this profile to check placement and operator types. Measure speed on the real device.";
    profile.device.emulated.then(|| codes::EMULATED.raise(message, advice))
}

fn simulated(profile: &Profile) -> Option<Finding> {
    let message =
        "The times are estimates by the vendor's cost model, and leave out the driver and the host. Nothing ran.";
    let advice = "Use them to rank layers and to compare two versions of a model. The real latency is usually higher.";
    profile.device.simulated.then(|| codes::SIMULATED.raise(message, advice))
}

fn refused(profile: &Profile) -> Option<Finding> {
    let compiled = profile.compiled.as_ref().filter(|compiled| compiled.fit == Fit::Refused)?;
    // The plugin has said that the model folds to a constant, so nothing was refused.
    if profile.findings.has_measured("nothing_to_run") {
        return None;
    }
    let device = prose::accelerator(&profile.device);
    let reason = compiled.refusal.as_ref().map(|reason| format!(" Its compiler says: {}", reason.trim()));
    let advice = first_step(profile).unwrap_or("Run again with -vv for the compiler's log.".to_owned());
    Some(
        codes::MODEL_REFUSED
            .raise(format!("The {device} takes no part of the model.{}", reason.unwrap_or_default()), advice),
    )
}

fn cpu_fallback(profile: &Profile) -> Option<Finding> {
    let nodes = Some(profile.unplanned_fallbacks()).filter(|nodes| !nodes.is_empty())?;
    let verb = if profile.compiled.is_some() { "would run" } else { "ran" };
    let message = format!("{} {verb} on the CPU: {}.", plural(nodes.len() as u64, "node"), describe_fallbacks(&nodes));
    Some(codes::CPU_FALLBACK.raise(message, first_step(profile).unwrap_or_default()))
}

fn first_step(profile: &Profile) -> Option<String> {
    profile.causes().first().map(|cause| cause.remedy.to_string())
}
