//! Which operator stands for which nodes. Each step adds to what the surer steps before it found.

use super::topology::{NodeId, Topology};
use crate::report::{Match, Operator};

pub type OperatorId = usize;

pub struct Matches<'a> {
    pub topology: &'a Topology<'a>,
    pub operators: &'a [Operator],
    /// For each operator, its nodes. The one that does its main work comes first.
    pub listed: Vec<Vec<(NodeId, Match)>>,
    /// For each node, the one operator that does its work, of all that list it.
    pub owner: Vec<Option<OperatorId>>,
}

impl<'a> Matches<'a> {
    /// Matches from the plugin's clues alone.
    pub fn from_clues(topology: &'a Topology<'a>, operators: &'a [Operator]) -> Self {
        let (listed, owner) = (vec![Vec::new(); operators.len()], vec![None; topology.nodes.len()]);
        let mut matches = Self { topology, operators, listed, owner };
        for operator in matches.to_place() {
            for (node, how) in matches.named_by(operator) {
                matches.add(operator, node, how);
            }
        }
        matches.find_main_nodes();
        matches
    }

    /// The operators that should stand for some node.
    pub fn to_place(&self) -> impl Iterator<Item = OperatorId> + use<'a> {
        let operators = self.operators;
        (0..operators.len()).filter(move |&id| !operators[id].inserted && !operators[id].graph_level)
    }

    pub fn main_node(&self, operator: OperatorId) -> Option<NodeId> {
        self.listed[operator].first().map(|&(node, _)| node)
    }

    /// Whether the node is of the type that the operator's main work has.
    pub fn fits(&self, operator: OperatorId, node: NodeId) -> bool {
        let (operator, op_type) = (&self.operators[operator], self.topology.nodes[node].op_type());
        // Runtimes merge the slices of one tensor into a Split.
        let is_slice = operator.op_type == "Split" && matches!(op_type, "Slice" | "Gather");
        is_slice || operator.op_type == op_type || operator.origin.onnx_types.iter().any(|known| known == op_type)
    }

    /// Whether another operator does a part of this one's work on the node.
    pub fn is_split(&self, operator: OperatorId, node: NodeId) -> bool {
        let is_partner = |other: OperatorId| other != operator && self.main_node(other) == Some(node);
        self.topology.nodes[node].parts() > 1
            && (0..self.operators.len()).any(|it| is_partner(it) && self.fits(it, node))
    }

    pub fn add(&mut self, operator: OperatorId, node: NodeId, how: Match) {
        if self.listed[operator].iter().any(|&(known, _)| known == node) {
            return;
        }
        let leads =
            self.fits(operator, node) && self.main_node(operator).is_some_and(|main| !self.fits(operator, main));
        let position = if leads { 0 } else { self.listed[operator].len() };
        self.listed[operator].insert(position, (node, how));
        let merit = |id: OperatorId| {
            let row = &self.operators[id];
            let cost = row.cycles.as_ref().or(row.time_ns.as_ref()).map(|cost| cost.total);
            (cost.is_some(), self.fits(id, node), row.role.is_none(), cost)
        };
        // A transpose may carry the name of the product before it, and does none of its work.
        let may_own = !self.topology.nodes[node].is_product || self.operators[operator].role.is_none();
        if may_own && self.owner[node].is_none_or(|owner| merit(operator) > merit(owner)) {
            self.owner[node] = Some(operator);
        }
    }

    fn named_by(&self, operator: OperatorId) -> Vec<(NodeId, Match)> {
        let Operator { name, origin, .. } = &self.operators[operator];
        let only = |nodes: &[NodeId]| match nodes {
            [node] => Some(*node),
            _ => sole(nodes.iter().copied().filter(|&node| self.fits(operator, node))),
        };
        // A plugin that gives no clues may still use the model's names.
        let names = if *origin == Default::default() { std::slice::from_ref(name) } else { &origin.names };
        let by_name = names.iter().find_map(|name| only(self.topology.labelled(name))).map(|node| (node, Match::Name));
        let by_tensor = || origin.tensors.iter().find_map(|name| only(self.topology.producing(name)));
        let named = by_name.or_else(|| Some((by_tensor()?, Match::Tensor)));
        let mapped =
            origin.nodes.iter().filter_map(|name| Some((only(self.topology.labelled(name))?, Match::VendorMap)));
        mapped.chain(named).collect()
    }

    /// A fused operator is often named after its last node. Looks upstream of it for the node of its main work.
    fn find_main_nodes(&mut self) {
        let lacks_main = |matches: &Self, id: OperatorId| {
            let has_types = !matches.operators[id].origin.onnx_types.is_empty();
            has_types && matches.main_node(id).is_some_and(|node| !matches.fits(id, node))
        };
        let mut waiting: Vec<OperatorId> = self.to_place().filter(|&id| lacks_main(self, id)).collect();
        // One operator's find can settle another's choice between two.
        let mut before = usize::MAX;
        while waiting.len() < std::mem::replace(&mut before, waiting.len()) {
            waiting.retain(|&id| self.main_upstream(id).map(|node| self.add(id, node, Match::Structure)).is_none());
        }
        // Its name alone, against its type, is more likely chance than a match. The vendor's own map is believed.
        for id in waiting {
            if self.listed[id].iter().all(|&(_, how)| how != Match::VendorMap) {
                self.release(id);
            }
        }
    }

    fn release(&mut self, operator: OperatorId) {
        for (node, _) in std::mem::take(&mut self.listed[operator]) {
            if self.owner[node] == Some(operator) {
                self.owner[node] = self.listed.iter().position(|nodes| nodes.iter().any(|&(other, _)| other == node));
            }
        }
    }

    /// The nearest such node that is reached through free nodes, if only one is that near.
    fn main_upstream(&self, operator: OperatorId) -> Option<NodeId> {
        const MAX_STEPS: usize = 8;
        let mut level: Vec<NodeId> = self.listed[operator].iter().map(|&(node, _)| node).collect();
        for _ in 0..MAX_STEPS {
            level = level.iter().flat_map(|&node| self.topology.predecessors(node)).collect();
            level.sort_unstable();
            level.dedup();
            let is_available = |node: NodeId| self.owner[node].is_none_or(|owner| !self.fits(owner, node));
            let mut found =
                level.iter().copied().filter(|&node| self.fits(operator, node) && is_available(node)).peekable();
            if found.peek().is_some() {
                return sole(found);
            }
            level.retain(|&node| self.owner[node].is_none() && !self.topology.nodes[node].is_product);
        }
        None
    }
}

/// The item, if there is at least one and all are the same.
pub fn sole<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.all(|item| item == first).then_some(first)
}
