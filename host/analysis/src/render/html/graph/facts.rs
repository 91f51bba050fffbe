//! What a profile says of each node of its model.

use rustc_hash::FxHashMap;
use serde::Serialize;
use wmk_plugin_api::DeviceKind;

use super::{devices, is_default};
use crate::graph::stems;
use crate::report::{GraphNode, Precision, Profile};

#[derive(Clone, Default, Serialize)]
pub struct Facts<'a> {
    /// The `id`s of those whose main node it is, and whose cost it therefore shows.
    #[serde(skip_serializing_if = "is_default")]
    pub operators: Vec<u32>,
    /// The `id` of the operator that does its work along with another node's.
    #[serde(skip_serializing_if = "is_default")]
    pub fused_into: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub device: Option<DeviceKind>,
    /// It follows nodes on the CPU, and may have been merged into them or dropped. Its device is then not known.
    #[serde(skip_serializing_if = "is_default")]
    pub may_be_gone: bool,
    /// An index into the placement's `fallbacks`.
    #[serde(skip_serializing_if = "is_default")]
    pub fallback: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub precision: Option<&'a Precision>,
    /// Of its worst result.
    #[serde(skip_serializing_if = "is_default")]
    pub sqnr_db: Option<f64>,
}

impl Facts<'_> {
    /// Where its results are.
    pub fn side(&self) -> Option<DeviceKind> {
        if self.may_be_gone { Some(DeviceKind::Cpu) } else { self.device }
    }
}

/// Finds nodes by the names that runtimes and reports give them.
pub struct Names<'a> {
    pub nodes: &'a [GraphNode],
    exact: FxHashMap<&'a str, usize>,
}

impl<'a> Names<'a> {
    pub fn new(nodes: &'a [GraphNode]) -> Self {
        Self { nodes, exact: nodes.iter().enumerate().rev().map(|(index, node)| (&*node.name, index)).collect() }
    }

    pub fn exactly(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied()
    }

    /// A runtime adds words to a name. A bare number makes it another node's, as in `Gather_1`.
    pub fn find(&self, name: &str) -> Option<usize> {
        let is_suffixed = |stem: &&str| !name[stem.len() + 1..].starts_with(|letter: char| letter.is_ascii_digit());
        self.exactly(name).or_else(|| stems(name).filter(is_suffixed).find_map(|stem| self.exactly(stem)))
    }
}

/// One for each node.
pub fn of<'a>(profile: &'a Profile, nodes: &'a [GraphNode], names: &Names) -> Vec<Facts<'a>> {
    let mut facts = vec![Facts::default(); nodes.len()];
    for operator in &profile.operators {
        let found = operator.source_nodes.iter().filter_map(|name| names.exactly(name));
        for (place, node) in found.enumerate() {
            let facts = &mut facts[node];
            if place == 0 {
                facts.operators.push(operator.id);
            } else {
                facts.fused_into.get_or_insert(operator.id);
            }
            facts.device = facts.device.or(operator.device);
            facts.precision = facts.precision.or(operator.precision.as_ref());
        }
    }
    devices::place(&mut facts, profile, names);
    let floats_run_as = profile.compiled.as_ref().and_then(|compiled| compiled.precision.as_ref());
    for (facts, node) in facts.iter_mut().zip(nodes) {
        let is_converted =
            facts.side() != Some(DeviceKind::Cpu) && node.precision.as_ref().is_some_and(Precision::is_float);
        facts.precision = facts.precision.or(floats_run_as.filter(|_| is_converted)).or(node.precision.as_ref());
    }
    for tensor in profile.accuracy.iter().flat_map(|accuracy| &accuracy.tensors) {
        if let Some((node, db)) = tensor.node.as_deref().and_then(|name| names.exactly(name)).zip(tensor.sqnr_db) {
            facts[node].sqnr_db = Some(facts[node].sqnr_db.map_or(db, |known| known.min(db)));
        }
    }
    facts
}
