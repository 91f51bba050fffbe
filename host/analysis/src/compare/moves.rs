//! Nodes that moved between the accelerator and the CPU. This needs no times, and so holds on an emulator too.

use std::collections::{BTreeMap, BTreeSet};

use wmk_plugin_api::{Fallback, Finding, Severity};

use crate::codes;
use crate::prose::{self, describe_fallbacks};
use crate::report::{Comparison, Fit, Profile};
use crate::units::plural;

pub fn fallbacks_by_type(profile: &Profile) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    profile.unplanned_fallbacks().into_iter().for_each(|node| *counts.entry(node.op_type.clone()).or_default() += 1);
    counts
}

pub fn findings(comparison: &Comparison, [before, after]: [&Profile; 2]) -> Vec<Finding> {
    let Some(fits) = comparison.before.fit.zip(comparison.after.fit) else { return Vec::new() };
    let device = prose::accelerator(&after.device);
    let step = after.causes().first().map(|cause| cause.remedy.to_string()).unwrap_or_default();
    match fits {
        (Fit::Refused, Fit::Refused) => {
            return vec![codes::MODEL_REFUSED.raise(format!("The {device} refuses both models."), step)];
        }
        (_, Fit::Refused) => {
            return vec![codes::MOVED_DEVICE.raise(format!("The {device} now refuses the whole model."), step)];
        }
        (Fit::Refused, _) => {
            return vec![codes::MOVED_DEVICE.raise(format!("The {device} no longer refuses the model."), "")];
        }
        _ => {}
    }
    let mut findings = Vec::new();
    if let left @ [_, ..] = &only_in(after, before)[..] {
        let message = format!(
            "{} left the {device} for the CPU: {}.",
            plural(left.len() as u64, "node"),
            describe_fallbacks(left)
        );
        findings.push(codes::MOVED_DEVICE.raise(message, step));
    }
    if let joined @ [_, ..] = &only_in(before, after)[..] {
        let count = plural(joined.len() as u64, "node");
        let message =
            format!("{count} left the CPU, for the {device} or for good. Before: {}.", describe_fallbacks(joined));
        findings.push(codes::MOVED_DEVICE.raise(message, ""));
    }
    if let Some((from, to)) =
        comparison.before.partitions.zip(comparison.after.partitions).filter(|(from, to)| from != to)
    {
        let severity = if to > from { Severity::Warning } else { Severity::Info };
        let message = format!("The {device} went from {} to {to}.", plural(from.into(), "partition"));
        findings.push(codes::PARTITIONS_CHANGED.raise_as(
            severity,
            message,
            "Each partition has its own call and copies.",
        ));
    }
    findings
}

/// The fallbacks of `side` that `other` lacks. Types whose count didn't grow are left out, since exports rename nodes.
fn only_in<'a>(side: &'a Profile, other: &Profile) -> Vec<&'a Fallback> {
    let names: BTreeSet<&str> = other.unplanned_fallbacks().into_iter().map(|node| &*node.name).collect();
    let [ours, theirs] = [side, other].map(fallbacks_by_type);
    let is_new = |node: &&Fallback| !names.contains(&*node.name) && ours.get(&node.op_type) > theirs.get(&node.op_type);
    let grown = |node: &&Fallback| ours.get(&node.op_type) > theirs.get(&node.op_type);
    let new: Vec<_> = side.unplanned_fallbacks().into_iter().filter(is_new).collect();
    // A node may keep its name and change its type.
    if new.is_empty() { side.unplanned_fallbacks().into_iter().filter(grown).collect() } else { new }
}
