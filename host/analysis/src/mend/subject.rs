//! A model at the shapes that it is to be shipped with, and what is known of its values before it runs.

use std::collections::HashSet;

use wmk_onnx::{ElementType, Model};

use crate::graph::{NodeId, Shapes, Topology, ValueFlow, ValueId};
use crate::onnx_ops::{QDQ, SHAPE_READERS, is_random, settings};

/// A constant isn't worth storing if it is larger than this, and than what it is made of.
const MOST_GROWN_BYTES: u64 = 16 << 20;

pub struct Subject<'a> {
    pub model: &'a Model,
    pub topology: &'a Topology<'a>,
    pub shapes: &'a Shapes,
    pub(super) flow: ValueFlow,
    /// For each value, whether its shape is the same in every run.
    pub(super) is_steady: Vec<bool>,
    /// For each value, whether it is the same in every run.
    pub(super) is_fixed: Vec<bool>,
    is_foldable: Vec<bool>,
    /// Of every node and value.
    pub(super) names: HashSet<&'a str>,
}

impl<'a> Subject<'a> {
    pub fn new(model: &'a Model, topology: &'a Topology<'a>, shapes: &'a Shapes) -> Self {
        let labels = topology.nodes.iter().map(|node| node.label.as_str());
        let is_weight = topology.values.iter().map(|value| value.producer.is_none() && value.tensor.is_some());
        let mut subject = Self {
            model,
            topology,
            shapes,
            flow: ValueFlow::new(topology),
            is_steady: vec![true; topology.values.len()],
            is_fixed: is_weight.collect(),
            is_foldable: vec![false; topology.nodes.len()],
            names: labels.chain(topology.values.iter().map(|value| value.name)).collect(),
        };
        subject.nodes().for_each(|id| subject.learn(id));
        subject
    }

    /// Those of the main graph.
    pub fn nodes(&self) -> std::ops::Range<NodeId> {
        0..self.model.graph.nodes.len()
    }

    fn learn(&mut self, id: NodeId) {
        let topology = self.topology;
        let node = &topology.nodes[id];
        let op_type = node.op_type();
        let reads_steady = topology.all_read_by(id).all(|value| self.is_steady[value]);
        let deciding = if node.body.is_empty() { settings(op_type) } else { &[0] };
        let is_decided = deciding.iter().filter_map(|&position| node.input(position)).all(|it| self.is_fixed[it]);
        let keeps_shape = crate::onnx_ops::SHAPED_LIKE_FIRST_INPUT.contains(&op_type);
        let reads_shape = SHAPE_READERS.contains(&op_type);
        let is_steady = match node.input(0) {
            _ if reads_shape => true,
            Some(first) if keeps_shape => self.is_steady[first],
            _ => reads_steady && is_decided && op_type != "Loop",
        };
        let is_pure = node.body.is_empty() && !is_random(op_type) && op_type != "Dropout";
        let is_fixed = match reads_shape || op_type == "EyeLike" {
            true => reads_steady,
            false => is_pure && topology.all_read_by(id).all(|value| self.is_fixed[value]),
        };
        for &value in &node.outputs {
            self.is_steady[value] = is_fixed || (is_steady && !self.flow.is_dynamic[value]);
            self.is_fixed[value] = is_fixed;
        }
        self.is_foldable[id] = is_fixed && (reads_shape || self.is_worth_folding(id));
    }

    /// A quantised weight must stay so, and only a tensor can be a constant.
    fn is_worth_folding(&self, id: NodeId) -> bool {
        let node = &self.topology.nodes[id];
        let is_stored = |value: ValueId| {
            !self.is_fixed[value] || self.topology.values[value].producer.is_none_or(|maker| self.is_foldable[maker])
        };
        let bytes = |values: &mut dyn Iterator<Item = ValueId>| {
            crate::stats::sum(values.filter_map(|it| self.shapes.bytes(it)))
        };
        let read = bytes(&mut self.topology.all_read_by(id));
        !QDQ.contains(&node.op_type())
            && !["Sequence", "Optional"].iter().any(|kind| node.op_type().contains(kind))
            && self.topology.all_read_by(id).all(is_stored)
            && bytes(&mut node.outputs.iter().copied()) <= read.max(MOST_GROWN_BYTES)
    }

    /// Whether its results can be stored in its place.
    pub fn is_foldable(&self, id: NodeId) -> bool {
        self.is_foldable[id]
    }

    /// None where that is unknown, or may differ from run to run.
    pub fn dims(&self, value: ValueId) -> Option<&'a [u64]> {
        self.shapes.dims(value).filter(|_| self.is_steady[value])
    }

    pub fn element(&self, value: ValueId) -> Option<ElementType> {
        let declared = || Some(self.topology.values[value].declared?.element);
        self.shapes.element(value).or_else(declared).filter(|&element| element != ElementType::UNDEFINED)
    }

    pub(super) fn element_of_input(&self, id: NodeId, position: usize) -> Option<ElementType> {
        self.element(self.topology.nodes[id].input(position)?)
    }

    /// For each value, the nodes of the main graph that read it, themselves or in their bodies.
    pub(super) fn readers(&self) -> Vec<Vec<NodeId>> {
        let mut readers = vec![Vec::new(); self.topology.values.len()];
        for id in self.nodes() {
            self.topology.all_read_by(id).for_each(|value| readers[value].push(id));
        }
        readers
    }
}
