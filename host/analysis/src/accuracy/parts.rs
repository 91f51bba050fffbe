//! Which elements of a concatenated output come from which tensor.
//!
//! A detector joins boxes of up to 640 with scores below 1. Over the whole output, losing every score costs 44 dB.

use std::collections::BTreeMap;

use wmk_onnx::Attribute;
use wmk_plugin_api::Tensor;

use crate::graph::{NodeId, Shapes, Topology, ValueId};
use crate::onnx_ops::{QDQ, VIEWS};

/// More parts than this are steps of a loop that was unrolled, and alike in kind.
const MOST_PARTS: usize = 64;
/// Each element of such an output takes a byte here.
const MOST_ELEMENTS: u64 = 1 << 26;
const MOST_STEPS_BACK: usize = 32;

/// By the name of the output.
#[derive(Default)]
pub struct Parts(BTreeMap<String, Layout>);

pub(super) struct Layout {
    /// The last Concat.
    pub node: String,
    /// The tensor behind each part.
    pub names: Vec<String>,
    shape: Vec<u64>,
    /// For each element, its part.
    labels: Vec<u8>,
}

impl Parts {
    /// `shapes` is called only if some output is concatenated, since it may take a run.
    pub fn new(topology: &Topology, shapes: impl FnOnce() -> Shapes) -> Self {
        let outputs = (0..topology.values.len()).filter(|&value| topology.values[value].is_output);
        let joined: Vec<_> = outputs.filter_map(|value| Some((value, last_concat(topology, value)?))).collect();
        if joined.is_empty() {
            return Self::default();
        }
        let shapes = shapes();
        let layout = |(value, concat): (ValueId, NodeId)| {
            let mut tracer = Tracer { topology, shapes: &shapes, names: Vec::new() };
            let labels = tracer.labels(value, MOST_STEPS_BACK)?;
            let node = topology.nodes[concat].label.clone();
            let layout = Layout { node, names: tracer.names, shape: shapes.dims(value)?.to_vec(), labels };
            Some((topology.values[value].name.to_owned(), layout))
        };
        Self(joined.into_iter().filter_map(layout).filter(|(_, layout)| layout.names.len() > 1).collect())
    }

    /// None unless the output has parts, and its shape is the known one but for the batch.
    pub(super) fn of(&self, output: &Tensor) -> Option<&Layout> {
        let is_alike = |layout: &&Layout| {
            let is_batched = layout.shape.len() > 1 && layout.shape[0] == 1;
            layout.shape == output.shape || (is_batched && layout.shape.get(1..) == output.shape.get(1..))
        };
        self.named(&output.name).filter(is_alike)
    }

    pub(super) fn named(&self, output: &str) -> Option<&Layout> {
        self.0.get(output)
    }
}

impl Layout {
    /// The part of the element at this position.
    pub fn part(&self, position: u64) -> usize {
        self.labels[(position % self.labels.len() as u64) as usize].into()
    }
}

fn keeps_order(op_type: &str) -> bool {
    VIEWS.contains(&op_type) || QDQ.contains(&op_type) || op_type == "Cast"
}

fn last_concat(topology: &Topology, value: ValueId) -> Option<NodeId> {
    let producer = |value: ValueId| topology.values[value].producer.filter(|&node| !topology.nodes[node].is_nested);
    let only_moves = |node: NodeId| {
        let op_type = topology.nodes[node].op_type();
        keeps_order(op_type) || op_type == "Transpose"
    };
    let earlier = |&node: &NodeId| producer(topology.nodes[node].input(0).filter(|_| only_moves(node))?);
    let chain = std::iter::successors(producer(value), earlier).take(MOST_STEPS_BACK);
    chain.last().filter(|&node| topology.nodes[node].op_type() == "Concat")
}

/// Moves labels as the graph moves elements.
struct Tracer<'a> {
    topology: &'a Topology<'a>,
    shapes: &'a Shapes,
    names: Vec<String>,
}

impl Tracer<'_> {
    fn labels(&mut self, value: ValueId, steps_left: usize) -> Option<Vec<u8>> {
        let (topology, shapes) = (self.topology, self.shapes);
        let dims = shapes.dims(value)?;
        let count = dims.iter().try_fold(1_u64, |count, &size| count.checked_mul(size))?;
        let count = Some(count as usize).filter(|_| count <= MOST_ELEMENTS)?;
        if count == 0 {
            return Some(Vec::new());
        }
        let is_joined = steps_left > 0 && last_concat(topology, value).is_some();
        let Some(node) = topology.values[value].producer.filter(|_| is_joined).map(|id| &topology.nodes[id]) else {
            self.names.push(topology.values[value].name.to_owned());
            return (self.names.len() <= MOST_PARTS).then(|| vec![self.names.len() as u8 - 1; count]);
        };
        let labels = match node.op_type() {
            "Concat" => {
                let inputs = node.inputs.iter().flatten().map(|&input| self.labels(input, steps_left - 1));
                concatenated(&inputs.collect::<Option<Vec<_>>>()?, dims, node.onnx.int("axis")?)?
            }
            "Transpose" => {
                let input = node.input(0)?;
                transposed(&self.labels(input, steps_left - 1)?, shapes.dims(input)?, node.onnx.attribute("perm"))?
            }
            _ => self.labels(node.input(0)?, steps_left - 1)?,
        };
        (labels.len() == count).then_some(labels)
    }
}

/// `dims` are those of the result.
fn concatenated(inputs: &[Vec<u8>], dims: &[u64], axis: i64) -> Option<Vec<u8>> {
    let axis = usize::try_from(if axis < 0 { axis + dims.len() as i64 } else { axis }).ok()?;
    let rows = dims.get(..axis)?.iter().product::<u64>() as usize;
    let pieces =
        (0..rows).flat_map(|row| inputs.iter().map(move |it| &it[row * (it.len() / rows)..][..it.len() / rows]));
    Some(pieces.flatten().copied().collect())
}

/// `dims` are those of `labels`.
fn transposed(labels: &[u8], dims: &[u64], permutation: Option<&Attribute>) -> Option<Vec<u8>> {
    let axes: Vec<usize> = match permutation {
        Some(Attribute::Ints(axes)) => axes.iter().map(|&axis| axis.try_into().ok()).collect::<Option<_>>()?,
        _ => (0..dims.len()).rev().collect(),
    };
    let size_and_stride = |&axis: &usize| Some((*dims.get(axis)?, dims[axis + 1..].iter().product::<u64>()));
    let axes: Vec<(u64, u64)> = axes.iter().map(size_and_stride).collect::<Option<_>>()?;
    let source = |position: u64| {
        let step = |(rest, source), &(size, stride): &(u64, u64)| (rest / size, source + rest % size * stride);
        axes.iter().rev().fold((position, 0), step).1
    };
    (0..labels.len() as u64).map(|position| labels.get(source(position) as usize).copied()).collect()
}
