//! Finds a model's nodes again in a copy whose constants were folded and whose nodes were fused.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::exporter;
use super::topology::{NodeId, Topology};

pub struct Lineage<'a> {
    pub source: &'a Topology<'a>,
    pub copy: &'a Topology<'a>,
}

impl Lineage<'_> {
    /// The copy's nodes that do the work of the node with this label, in either model.
    pub fn heirs_of(&self, label: &str) -> BTreeSet<NodeId> {
        let survivors = self.copy.labelled(label);
        if !survivors.is_empty() {
            return survivors.iter().copied().collect();
        }
        // A fused node's work ends in the first tensor after it that the copy still has.
        let mut fused: Vec<NodeId> = self.source.labelled(label).to_vec();
        let mut visited = BTreeSet::new();
        let mut pending = Vec::new();
        while let Some(id) = fused.pop() {
            let node = &self.source.nodes[id];
            if node.is_foldable || !visited.insert(id) {
                continue;
            }
            for &value in &node.outputs {
                match self.copy.producing(self.source.values[value].name) {
                    [] => fused.extend(self.source.readers(value).filter(|&reader| self.is_gone(reader))),
                    makers => pending.extend(makers),
                }
            }
        }
        let mut heirs = BTreeSet::new();
        while let Some(id) = pending.pop() {
            let inputs = self.copy.live_inputs(id).map(|value| &self.copy.values[value]);
            if heirs.insert(id) {
                pending
                    .extend(inputs.filter(|it| self.source.producing(it.name).is_empty()).flat_map(|it| it.producer));
            }
        }
        heirs
    }

    fn is_gone(&self, id: NodeId) -> bool {
        self.copy.labelled(&self.source.nodes[id].label).is_empty()
    }

    /// The copy's nodes whose name or module, or that of a node that they stand for, is `glob` or lies inside it.
    pub fn matching(&self, glob: &str) -> BTreeSet<NodeId> {
        let glob = glob.trim_matches('/');
        let patterns = ["", "/*", ".*"].map(|rest| WildMatch::new(&format!("{glob}{rest}")));
        let fits = |name: &str| patterns.iter().any(|it| it.matches(name) || it.matches(name.trim_start_matches('/')));
        let mut found = BTreeSet::new();
        for topology in [self.source, self.copy] {
            let places = exporter::places(topology);
            let is_inside = |id: NodeId| places.get(id).is_some_and(|place| fits(&place.path));
            let named = topology.nodes.iter().enumerate().filter(|(id, node)| fits(&node.label) || is_inside(*id));
            found.extend(named.flat_map(|(_, node)| self.heirs_of(&node.label)));
        }
        found
    }
}
