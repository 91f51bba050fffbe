//! Cuts a model whose shapes depend on values into parts, of which the large ones can go on an accelerator.
//!
//! A node is *blocked* if it must stay on the CPU. The products with the same number of blocked nodes behind them have
//! none between them, so they can form one part. What no such part takes runs on the CPU, as late as it can.

use std::collections::{BTreeMap, BTreeSet};

use super::Subject;
use crate::graph::{self, NodeId, ValueId};
use crate::onnx_ops::{SHAPE_READERS, is_random};

/// A part with less of the arithmetic than this doesn't pay for the trip to the accelerator.
const WORTH_A_PART: f64 = 0.01;

#[derive(Debug)]
pub struct Part {
    pub is_for_accelerator: bool,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// Those of its inputs whose shapes depend on values.
    pub varying_inputs: Vec<String>,
    /// Its share of the model's multiply-accumulates, from 0 to 1.
    pub macs_share: f64,
}

impl Part {
    pub fn needs_padding(&self) -> bool {
        self.is_for_accelerator && !self.varying_inputs.is_empty()
    }
}

struct Planner<'a> {
    subject: &'a Subject<'a>,
    readers: Vec<Vec<NodeId>>,
    is_blocked: Vec<bool>,
    /// Each part has its own copy of these: constants, and arithmetic on shapes.
    is_copied: Vec<bool>,
    /// For each node, the most blocked nodes on any path to it.
    generation: Vec<usize>,
    macs: Vec<u64>,
}

/// The parts in the order that they run. A part that would have any of `unpaddable` as an input stays on the CPU.
/// None if no part is worth it.
pub fn plan(subject: &Subject, unpaddable: &[String]) -> Option<Vec<Part>> {
    let planner = Planner::new(subject)?;
    let mut products = BTreeMap::<usize, Vec<NodeId>>::new();
    for id in subject.nodes().filter(|&id| subject.topology.nodes[id].has_weights && planner.macs[id] > 0) {
        products.entry(planner.generation[id]).or_default().push(id);
    }
    let groups = products.values().map(|products| planner.grown(products));
    let groups: Vec<_> = groups.filter(|group| planner.suits_accelerator(group, unpaddable)).collect();
    (!groups.is_empty()).then(|| planner.with_the_rest(groups))
}

/// The names of the nodes at which a value becomes a shape.
pub fn roots(subject: &Subject) -> Vec<String> {
    subject.flow.roots.iter().map(|&id| subject.topology.nodes[id].label.clone()).collect()
}

impl<'a> Planner<'a> {
    fn new(subject: &'a Subject<'a>) -> Option<Self> {
        let topology = subject.topology;
        let count = Some(subject.nodes().len()).filter(|_| !subject.flow.roots.is_empty())?;
        let macs = |id: NodeId| graph::macs(topology, subject.shapes, [id]).unwrap_or(0);
        let mut planner = Self {
            subject,
            readers: subject.readers(),
            is_blocked: vec![false; count],
            is_copied: vec![false; count],
            generation: vec![0; count],
            macs: subject.nodes().map(macs).collect(),
        };
        for id in subject.nodes() {
            let node = &topology.nodes[id];
            planner.is_blocked[id] =
                subject.flow.roots.contains(&id) || is_random(node.op_type()) || !node.body.is_empty();
            let is_copied =
                SHAPE_READERS.contains(&node.op_type()) || topology.all_read_by(id).all(|it| planner.is_shared(it));
            planner.is_copied[id] = is_copied && !planner.is_blocked[id];
            let behind = planner.makers(id).map(|maker| planner.generation[maker]).max().unwrap_or(0);
            planner.generation[id] = behind + usize::from(planner.is_blocked[id]);
        }
        Some(planner)
    }

    /// Whether any part that needs it can work it out for itself.
    fn is_shared(&self, value: ValueId) -> bool {
        let value = &self.subject.topology.values[value];
        value.producer.map_or(value.tensor.is_some(), |maker| self.is_copied[maker])
    }

    fn makers(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.subject.topology.all_read_by(id).filter_map(|value| self.subject.topology.values[value].producer)
    }

    fn followers(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.subject.topology.nodes[id].outputs.iter().flat_map(|&value| &self.readers[value]).copied()
    }

    /// The products of one generation with the nodes between them, and those around them that don't widen the cut.
    fn grown(&self, products: &[NodeId]) -> BTreeSet<NodeId> {
        let generation = self.generation[products[0]];
        let may_join = |id: NodeId| self.generation[id] == generation && !self.is_blocked[id];
        let after = reachable(products, |id| self.followers(id).collect());
        let before = reachable(products, |id| self.makers(id).collect());
        let is_first = generation == 0;
        let is_last = after.iter().all(|&id| may_join(id));
        let is_between = |id: &NodeId| (is_first || after.contains(id)) && (is_last || before.contains(id));
        let mut group: BTreeSet<NodeId> = after.union(&before).copied().filter(is_between).collect();
        for id in self.subject.nodes().rev().filter(|&id| may_join(id) && !self.is_copied[id]) {
            if self.joins_in_front(id, &group) {
                group.insert(id);
            }
        }
        for id in self.subject.nodes().filter(|&id| may_join(id) && !self.is_copied[id]) {
            if self.joins_behind(id, &group) {
                group.insert(id);
            }
        }
        group.retain(|&id| !self.is_copied[id]);
        group
    }

    fn joins_in_front(&self, id: NodeId, group: &BTreeSet<NodeId>) -> bool {
        let read = self.subject.topology.all_read_by(id).filter(|&value| !self.is_shared(value)).count();
        let made = self.subject.topology.nodes[id].outputs.len();
        self.followers(id).all(|it| group.contains(&it) || self.is_copied[it])
            && self.followers(id).any(|it| group.contains(&it))
            && read <= made
    }

    fn joins_behind(&self, id: NodeId, group: &BTreeSet<NodeId>) -> bool {
        let topology = self.subject.topology;
        let is_inside = |value: ValueId| topology.values[value].producer.is_some_and(|maker| group.contains(&maker));
        let is_only_reader = |value: &ValueId| {
            is_inside(*value) && self.readers[*value].iter().all(|it| *it == id || group.contains(it))
        };
        let is_at_hand = |value: ValueId| is_inside(value) || self.subject.is_fixed[value];
        topology.all_read_by(id).all(is_at_hand) && topology.all_read_by(id).any(|value| is_only_reader(&value))
    }

    /// The tensors that `nodes` need from outside, once they have their own copies of what is shared.
    fn inputs_of(&self, nodes: &BTreeSet<NodeId>) -> BTreeSet<ValueId> {
        let topology = self.subject.topology;
        let with_copies =
            reachable(&Vec::from_iter(nodes.clone()), |id| self.makers(id).filter(|&it| self.is_copied[it]).collect());
        let is_outside = |&value: &ValueId| {
            !self.is_shared(value) && topology.values[value].producer.is_none_or(|maker| !nodes.contains(&maker))
        };
        with_copies.iter().flat_map(|&id| topology.all_read_by(id)).filter(is_outside).collect()
    }

    fn share_of(&self, nodes: &BTreeSet<NodeId>) -> f64 {
        let sum = |macs: &mut dyn Iterator<Item = u64>| crate::stats::sum(macs) as f64;
        crate::stats::ratio(sum(&mut nodes.iter().map(|&id| self.macs[id])), sum(&mut self.macs.iter().copied()))
            .unwrap_or(0.0)
    }

    /// Padded results can be cut to length by an application, and not by a later part.
    fn suits_accelerator(&self, group: &BTreeSet<NodeId>, unpaddable: &[String]) -> bool {
        let values = &self.subject.topology.values;
        let mut varying = self.inputs_of(group).into_iter().filter(|&value| !self.subject.is_steady[value]).peekable();
        let is_last =
            || group.iter().flat_map(|&id| self.followers(id)).all(|it| group.contains(&it) || self.is_copied[it]);
        self.share_of(group) >= WORTH_A_PART
            && (varying.peek().is_none() || is_last())
            && varying.all(|value| unpaddable.iter().all(|name| name != values[value].name))
    }

    /// Each group, with a part for the CPU before it and after the last, where those have nodes.
    fn with_the_rest(&self, groups: Vec<BTreeSet<NodeId>>) -> Vec<Part> {
        let topology = self.subject.topology;
        let last = 2 * groups.len();
        let mut places = vec![last; self.macs.len()];
        let mut members = vec![BTreeSet::new(); last + 1];
        for id in self.subject.nodes().rev() {
            let own = groups.iter().position(|group| group.contains(&id)).map(|group| 2 * group + 1);
            let first_need = self.followers(id).map(|follower| places[follower]).min().unwrap_or(last);
            // A node that a group needs runs on the CPU just before it, unless the group has its own copy.
            places[id] = own.unwrap_or(if self.is_copied[id] { first_need } else { first_need / 2 * 2 });
            let is_output = topology.nodes[id].outputs.iter().any(|&value| topology.values[value].is_output);
            if !self.is_copied[id] || is_output {
                members[places[id]].insert(id);
            }
        }
        let inputs: Vec<BTreeSet<ValueId>> = members.iter().map(|nodes| self.inputs_of(nodes)).collect();
        let is_wanted =
            |value: &ValueId| topology.values[*value].is_output || inputs.iter().any(|it| it.contains(value));
        let names =
            |values: &mut dyn Iterator<Item = ValueId>| values.map(|it| topology.values[it].name.to_owned()).collect();
        let part = |(place, nodes): (usize, &BTreeSet<NodeId>)| Part {
            is_for_accelerator: place % 2 == 1,
            inputs: names(&mut inputs[place].iter().copied()),
            outputs: names(&mut nodes.iter().flat_map(|&id| topology.nodes[id].outputs.clone()).filter(is_wanted)),
            varying_inputs: names(&mut inputs[place].iter().copied().filter(|&value| !self.subject.is_steady[value])),
            macs_share: self.share_of(nodes),
        };
        members.iter().enumerate().map(part).filter(|part| !part.outputs.is_empty()).collect()
    }
}

/// `starts`, and every node that `next` leads to from them.
fn reachable(starts: &[NodeId], next: impl Fn(NodeId) -> Vec<NodeId>) -> BTreeSet<NodeId> {
    let mut found = BTreeSet::new();
    let mut pending = starts.to_vec();
    while let Some(id) = pending.pop() {
        if found.insert(id) {
            pending.extend(next(id));
        }
    }
    found
}
