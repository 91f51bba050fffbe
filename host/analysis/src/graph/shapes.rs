//! The shape of every value at the inputs that ran, as far as it can be had.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wmk_onnx::{Dim, ElementType};
use wmk_plugin_api::Shape;

use super::matches::Matches;
use super::products::elements;
use super::topology::{NodeId, Topology, ValueId};
use crate::onnx_ops::DROPPABLE;
use crate::report::{Input, Match, Operator};

/// What one unoptimised run showed of each node.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Observed(BTreeMap<NodeId, Seen>);

#[derive(Debug, Serialize, Deserialize)]
struct Seen {
    calls: u64,
    /// Empty where they changed from call to call.
    outputs: Vec<Shape>,
}

impl Observed {
    /// From the operators of a single run in which each node was an operator of its own.
    pub fn of(topology: &Topology, operators: &[Operator], is_steady: impl Fn(&Operator) -> bool) -> Self {
        let matches = Matches::from_clues(topology, operators);
        let seen = operators.iter().zip(&matches.listed).filter_map(|(operator, nodes)| {
            let &(node, Match::Name) = nodes.first()? else { return None };
            let outputs = if is_steady(operator) { operator.outputs.clone() } else { Vec::new() };
            (topology.nodes[node].op_type() == operator.op_type)
                .then_some((node, Seen { calls: operator.calls, outputs }))
        });
        Self(seen.collect())
    }
}

pub struct Shapes {
    values: Vec<Option<(Vec<u64>, ElementType)>>,
    calls: Vec<Option<u64>>,
}

impl Shapes {
    /// From the model's own declarations at these inputs and dimensions, and from a run where there was one.
    pub fn new(topology: &Topology, inputs: &[Input], dims: &BTreeMap<String, u64>, run: Option<&Observed>) -> Self {
        let size = |dim: &Dim| match dim {
            Dim::Fixed(size) => Some(*size),
            Dim::Named(name) => dims.get(name).copied(),
            Dim::Unknown => None,
        };
        let declared = |value: &super::topology::Value| {
            if let Some(tensor) = value.tensor {
                return Some((tensor.dims.clone(), tensor.element));
            }
            let declared = value.declared?;
            let fed = inputs.iter().find(|input| value.producer.is_none() && input.name == value.name);
            let shape =
                fed.map(|input| input.shape.clone()).or_else(|| declared.shape.as_ref()?.iter().map(size).collect());
            Some((shape?, declared.element))
        };
        let mut values: Vec<_> = topology.values.iter().map(declared).collect();
        // A nested node that a run did not show was in a branch not taken, unless its name is not its own.
        let unseen = |node: &super::topology::Node| match node.is_nested {
            true => run.filter(|_| topology.labelled(&node.label).len() == 1).map(|_| 0),
            false => Some(1),
        };
        let mut calls: Vec<_> = topology.nodes.iter().map(unseen).collect();
        for (&id, seen) in run.iter().flat_map(|run| run.0.range(..topology.nodes.len())) {
            let outputs = &topology.nodes[id].outputs;
            calls[id] = Some(seen.calls);
            for (&value, shape) in outputs.iter().zip(&seen.outputs).filter(|_| outputs.len() == seen.outputs.len()) {
                let element = shape.element_type.as_deref().and_then(ElementType::from_name).unwrap_or_default();
                let dims: Option<Vec<u64>> = shape.dims.iter().map(|&dim| dim.try_into().ok()).collect();
                values[value] = dims.map(|dims| (dims, element));
            }
        }
        // Even an unoptimised run drops casts that change nothing.
        for node in topology.nodes.iter().filter(|node| DROPPABLE.contains(&node.op_type())) {
            if let (Some(input), Some(&output)) = (node.input(0), node.outputs.first())
                && values[output].is_none()
            {
                let cast = node.onnx.int("to").map(|code| ElementType(code as i32));
                values[output] = values[input].clone().map(|(dims, element)| (dims, cast.unwrap_or(element)));
            }
        }
        Self { values, calls }
    }

    pub fn dims(&self, value: ValueId) -> Option<&[u64]> {
        self.values[value].as_ref().map(|(dims, _)| &dims[..])
    }

    pub fn element(&self, value: ValueId) -> Option<ElementType> {
        self.values[value].as_ref().map(|(_, element)| *element)
    }

    /// As a report states it.
    pub fn shape(&self, value: ValueId) -> Option<Shape> {
        let (dims, element) = self.values[value].as_ref()?;
        Some(Shape::new(dims.iter().map(|&dim| dim as i64).collect(), Some(element.to_string())))
    }

    /// How many nodes one inference executes, with each turn of a loop.
    pub fn executed_nodes(&self) -> u64 {
        crate::stats::sum(self.calls.iter().map(|calls| calls.unwrap_or(1)))
    }

    pub fn bytes(&self, value: ValueId) -> Option<u64> {
        let (dims, element) = self.values[value].as_ref()?;
        Some(elements(dims)?.checked_mul(element.bits()?.into())?.div_ceil(8))
    }

    /// How often the node runs in one inference.
    pub fn calls(&self, node: NodeId) -> Option<u64> {
        self.calls[node]
    }
}
