//! A model's nodes, those of its subgraphs included, linked through their values.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use wmk_onnx::{Attribute, Graph, Model, Tensor};

use super::products;
use crate::onnx_ops::SHAPE_READERS;

pub type NodeId = usize;
pub type ValueId = usize;

pub struct Topology<'m> {
    /// In the file's order, which ONNX requires to be topological. A subgraph follows the graph around it.
    pub nodes: Vec<Node<'m>>,
    pub values: Vec<Value<'m>>,
    by_label: FxHashMap<String, Vec<NodeId>>,
    by_output: FxHashMap<&'m str, Vec<NodeId>>,
}

pub struct Node<'m> {
    pub onnx: &'m wmk_onnx::Node,
    /// Its name, else its type and its place among the operators of its graph: `Relu_3`.
    pub label: String,
    /// By position; `None` for an optional input that was left out.
    pub inputs: Vec<Option<ValueId>>,
    pub outputs: Vec<ValueId>,
    /// It convolves or multiplies matrices.
    pub is_product: bool,
    /// Its second input is a constant.
    pub has_weights: bool,
    /// A compiler can do without it: it is constant at fixed shapes, repeats another node, or leads to no output.
    pub is_foldable: bool,
    /// It is in the body of an If, Loop or Scan.
    pub is_nested: bool,
    /// The nodes of its own subgraphs, at every depth.
    pub body: Range<NodeId>,
}

#[derive(Default)]
pub struct Value<'m> {
    pub name: &'m str,
    pub producer: Option<NodeId>,
    pub consumers: Vec<NodeId>,
    pub is_constant: bool,
    pub is_output: bool,
    /// It belongs to the body of an If, Loop or Scan.
    pub is_nested: bool,
    /// It is a weight that the graph also lists as an input, so that a caller may replace it.
    pub is_replaceable: bool,
    pub tensor: Option<&'m Tensor>,
    pub declared: Option<&'m wmk_onnx::Value>,
}

impl Node<'_> {
    pub fn op_type(&self) -> &str {
        &self.onnx.op_type
    }

    /// How many operators of its own type a runtime may make of it: one for each direction of a recurrence.
    pub fn parts(&self) -> usize {
        if self.onnx.text("direction") == Some("bidirectional") { 2 } else { 1 }
    }

    /// Whether both compute the same.
    pub fn is_twin_of(&self, other: &Self) -> bool {
        (self.op_type(), &self.inputs, &self.onnx.attributes)
            == (other.op_type(), &other.inputs, &other.onnx.attributes)
    }

    pub fn input(&self, position: usize) -> Option<ValueId> {
        *self.inputs.get(position)?
    }
}

/// A name without what a runtime may have added to it, the longest first.
pub fn stems(name: &str) -> impl Iterator<Item = &str> {
    name.rmatch_indices(['_', '/']).map(|(end, _)| &name[..end]).take(4)
}

type Scope<'m> = FxHashMap<&'m str, ValueId>;

impl<'m> Topology<'m> {
    pub fn new(model: &'m Model) -> Self {
        let (by_label, by_output) = Default::default();
        let mut topology = Self { nodes: Vec::new(), values: Vec::new(), by_label, by_output };
        topology.add_graph(model, &model.graph, &mut Vec::new());
        topology.mark_foldable();
        topology
    }

    /// Names may repeat, in the two branches of an If above all.
    pub fn labelled(&self, label: &str) -> &[NodeId] {
        self.by_label.get(label).map_or(&[], Vec::as_slice)
    }

    pub fn producing(&self, tensor: &str) -> &[NodeId] {
        self.by_output.get(tensor).map_or(&[], Vec::as_slice)
    }

    /// The node that a runtime means by `name`, to which it may have added, as in `NAME_token_7` or `NAME/Fusion`.
    pub fn called(&self, name: &str) -> Option<NodeId> {
        let named = |name: &str| self.labelled(name).first().or(self.producing(name).first()).copied();
        named(name).or_else(|| stems(name).filter_map(named).next())
    }

    /// A node's inputs, and the values of the main graph that its bodies read.
    pub fn all_read_by(&self, node: NodeId) -> impl Iterator<Item = ValueId> {
        let readers = [node].into_iter().chain(self.nodes[node].body.clone());
        readers.flat_map(|id| self.nodes[id].inputs.iter().flatten().copied()).filter(|&it| !self.values[it].is_nested)
    }

    /// The inputs that change from run to run.
    pub fn live_inputs(&self, node: NodeId) -> impl Iterator<Item = ValueId> {
        self.nodes[node].inputs.iter().flatten().copied().filter(|&value| !self.values[value].is_constant)
    }

    /// The nodes that make those inputs.
    pub fn predecessors(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.live_inputs(node).filter_map(|value| self.values[value].producer)
    }

    /// The nodes that need a value at run time, which one that only asks for its shape does not.
    pub fn readers(&self, value: ValueId) -> impl Iterator<Item = NodeId> {
        self.values[value].consumers.iter().copied().filter(|&node| !self.nodes[node].is_foldable)
    }

    pub fn successors(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.nodes[node].outputs.iter().flat_map(|&value| self.readers(value))
    }

    pub fn feeds_output(&self, node: NodeId) -> bool {
        self.nodes[node].outputs.iter().any(|&value| self.values[value].is_output)
    }

    fn add_graph(&mut self, model: &Model, graph: &'m Graph, scopes: &mut Vec<Scope<'m>>) {
        let mut scope = Scope::default();
        let is_nested = !scopes.is_empty();
        let mut define = |values: &mut Vec<Value<'m>>, value: Value<'m>| {
            scope.insert(value.name, values.len());
            values.push(Value { is_nested, ..value });
            values.len() - 1
        };
        for input in &graph.inputs {
            define(&mut self.values, Value { name: &input.name, declared: Some(input), ..Value::default() });
        }
        // Until IR version 4, every weight had to be listed, and runtimes take those for constants.
        let listed: FxHashSet<&String> = graph.listed_initializers.iter().filter(|_| model.ir_version >= 4).collect();
        for tensor in &graph.initializers {
            let weight = Value { name: &tensor.name, tensor: Some(tensor), is_constant: true, ..Value::default() };
            define(&mut self.values, Value { is_replaceable: listed.contains(&tensor.name), ..weight });
        }
        let (first, mut place) = (self.nodes.len(), 0);
        for (id, onnx) in (first..).zip(&graph.nodes) {
            let tensor = match (&*onnx.op_type, onnx.attribute("value")) {
                ("Constant", Some(Attribute::Tensor(tensor))) => Some(&**tensor),
                _ => None,
            };
            let mut outputs = Vec::new();
            for name in onnx.outputs.iter().filter(|name| !name.is_empty()) {
                self.by_output.entry(name).or_default().push(id);
                outputs.push(define(&mut self.values, Value { name, tensor, producer: Some(id), ..Value::default() }));
            }
            let label = if onnx.name.is_empty() { format!("{}_{place}", onnx.op_type) } else { onnx.name.clone() };
            place += usize::from(onnx.op_type != "Constant");
            self.by_label.entry(label.clone()).or_default().push(id);
            let is_product = products::is_product(model, onnx);
            self.nodes.push(Node {
                onnx,
                label,
                inputs: Vec::new(),
                outputs,
                is_product,
                has_weights: false,
                is_foldable: false,
                is_nested,
                body: 0..0,
            });
        }
        scopes.push(scope);

        let find = |name: &str| scopes.iter().rev().find_map(|scope| scope.get(name)).copied();
        for (id, onnx) in (first..).zip(&graph.nodes) {
            self.nodes[id].inputs = onnx.inputs.iter().map(|name| find(name)).collect();
            self.nodes[id].inputs.iter().flatten().for_each(|&value| self.values[value].consumers.push(id));
        }
        for (position, declared) in graph.outputs.iter().chain(&graph.value_info).enumerate() {
            if let Some(value) = find(&declared.name).map(|value| &mut self.values[value]) {
                value.declared.get_or_insert(declared);
                value.is_output |= position < graph.outputs.len();
            }
        }
        for (id, onnx) in (first..).zip(&graph.nodes) {
            let start = self.nodes.len();
            onnx.subgraphs().for_each(|body| self.add_graph(model, body, scopes));
            self.nodes[id].body = start..self.nodes.len();
        }
        scopes.pop();
    }

    fn mark_foldable(&mut self) {
        let mut needed = vec![false; self.nodes.len()];
        let mut pending: Vec<NodeId> = self.values.iter().filter(|v| v.is_output).filter_map(|v| v.producer).collect();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut needed[id], true) {
                pending.extend(self.nodes[id].inputs.iter().flatten().filter_map(|&value| self.values[value].producer));
            }
        }
        let mut first_with: FxHashMap<(&str, Vec<Option<ValueId>>), &wmk_onnx::Node> = FxHashMap::default();
        for (node, needed) in self.nodes.iter_mut().zip(needed) {
            let onnx = node.onnx;
            let is_pure = onnx.subgraphs().next().is_none() && !onnx.op_type.starts_with("Random");
            let is_constant = SHAPE_READERS.contains(&&*onnx.op_type)
                || (is_pure && node.inputs.iter().flatten().all(|&value| self.values[value].is_constant));
            node.outputs.iter().for_each(|&value| self.values[value].is_constant = is_constant);
            node.has_weights = node.input(1).is_some_and(|value| self.values[value].is_constant);
            let first = *first_with.entry((&onnx.op_type, node.inputs.clone())).or_insert(onnx);
            let repeats =
                is_pure && !node.is_nested && !std::ptr::eq(first, onnx) && first.attributes == onnx.attributes;
            // Quantisers give each reader a DequantizeLinear of its own, so that it can be fused with that reader.
            node.is_foldable = is_constant || !needed || (repeats && onnx.op_type != "DequantizeLinear");
        }
    }
}
