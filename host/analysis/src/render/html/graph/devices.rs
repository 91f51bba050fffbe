//! Where each node runs. A provider lists only those that it left on the CPU, and only once its optimiser has run.

use rustc_hash::FxHashMap;
use wmk_plugin_api::{DeviceKind, FallbackCause};

use super::facts::{Facts, Names};
use crate::judge::fit;
use crate::onnx_ops::{DROPPABLE, QDQ, VIEWS, product};
use crate::report::{Fit, GraphNode, Profile};

/// An optimiser drops these where they change nothing or cancel out, as it does views.
const OFTEN_IDLE: [&str; 3] = ["Expand", "Slice", "Transpose"];
/// With a constant operand, it merges these into the product before them.
const MERGED: [&str; 3] = ["Add", "BatchNormalization", "Mul"];

pub fn place(facts: &mut [Facts], profile: &Profile, names: &Names) {
    let fallbacks = profile.placement.iter().flat_map(|placement| &placement.fallbacks);
    for (index, fallback) in fallbacks.enumerate().filter(|(_, it)| it.cause != FallbackCause::Boundary) {
        if let Some(node) = names.find(&fallback.name) {
            facts[node].fallback.get_or_insert(index);
            facts[node].device = Some(DeviceKind::Cpu);
        }
    }
    let rest = match fit(profile) {
        Some(Fit::Refused) => Some(DeviceKind::Cpu),
        Some(_) => profile.device.kind,
        None => profile.device.kind.filter(|&kind| kind == DeviceKind::Cpu),
    };
    if fit(profile) == Some(Fit::Split) {
        doubt_the_unlisted(facts, names.nodes);
    }
    for facts in facts.iter_mut().filter(|facts| !facts.may_be_gone) {
        facts.device = facts.device.or(rest);
    }
}

/// A node that the optimiser removed is in no list. Drawn on the accelerator, it would make a partition that isn't there.
fn doubt_the_unlisted(facts: &mut [Facts], nodes: &[GraphNode]) {
    // By node, the first that has its type and its inputs. Of such twins one is kept.
    let mut firsts: Vec<usize> = Vec::new();
    let mut by_work = FxHashMap::default();
    for (index, node) in nodes.iter().enumerate() {
        let reads = node.reads.iter().filter_map(|&read| firsts.get(read as usize).copied());
        firsts.push(*by_work.entry((&node.op_type, Vec::from_iter(reads), &node.model_inputs)).or_insert(index));
    }
    let mut twin_is_on_cpu = vec![false; nodes.len()];
    (0..nodes.len()).for_each(|index| twin_is_on_cpu[firsts[index]] |= facts[index].fallback.is_some());

    for (index, node) in nodes.iter().enumerate() {
        let earlier = node.reads.iter().map(|&read| read as usize).filter(|&read| read < index);
        let sources: Vec<usize> = earlier.filter(|&read| !nodes[read].shapes_only).collect();
        let follows_cpu = !sources.is_empty() && sources.iter().all(|&it| facts[it].side() == Some(DeviceKind::Cpu));
        let is_among = |types: &[&str]| types.contains(&&*node.op_type);
        let is_merged = is_among(&MERGED) && matches!(sources[..], [only] if product(&nodes[only].op_type).is_some());
        let may_vanish = is_merged || [DROPPABLE, VIEWS, QDQ, &OFTEN_IDLE].into_iter().any(is_among);
        // Products with the same input have other weights.
        let is_twin = twin_is_on_cpu[firsts[index]] && product(&node.op_type).is_none();
        facts[index].may_be_gone = facts[index].device.is_none() && (is_twin || follows_cpu && may_vanish);
    }
}
