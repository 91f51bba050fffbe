//! How large an integer input's values may be, where the model uses them as indices.

use std::collections::{HashMap, HashSet};

use wmk_onnx::{Attribute, Dim, Graph, Node};

use super::dims::axes;
use crate::onnx_ops::KEEP_VALUES;

/// The size of each axis, where it is known.
type Sizes = Vec<Option<u64>>;

/// The length of each axis that `input` is used to index, which for token ids is the vocabulary. `None` stands for an
/// axis whose length only a run would tell. `shapes` are those of the graph's inputs.
pub fn indexed_lengths(graph: &Graph, input: &str, shapes: &[Vec<u64>]) -> Sizes {
    let graphs = graph.with_subgraphs();
    let known = |dims: &[u64]| dims.iter().copied().map(Some).collect::<Sizes>();
    let fixed = |dim: &Dim| if let Dim::Fixed(size) = dim { Some(*size) } else { None };
    let declared = graphs.iter().flat_map(|graph| &graph.value_info);
    let mut tables: HashMap<&str, Sizes> =
        declared.map(|it| (&*it.name, axes(it).iter().map(fixed).collect())).collect();
    tables.extend(graphs.iter().flat_map(|graph| &graph.initializers).map(|it| (&*it.name, known(&it.dims))));
    tables.extend(graph.inputs.iter().zip(shapes).map(|(input, shape)| (&*input.name, known(shape))));

    let mut indices = HashSet::from([input]);
    let mut lengths = Vec::new();
    for node in graphs.iter().flat_map(|graph| &graph.nodes) {
        let holds_indices = |position: usize| node.inputs.get(position).is_some_and(|name| indices.contains(&**name));
        let table = |position: usize| node.inputs.get(position).and_then(|name| tables.get(&**name));
        let rows = |position: usize| *table(position)?.first()?;
        let Some(output) = node.outputs.first() else { continue };
        match (&*node.op_type, node.attribute("value")) {
            ("Gather" | "GatherBlockQuantized" | "GatherElements" | "ScatterElements", _) if holds_indices(1) => {
                lengths.push(table(0).and_then(|sizes| along_axis(node, sizes)));
            }
            // Each index names a place on several axes.
            ("GatherND" | "ScatterND", _) if holds_indices(1) => {
                lengths.push(table(0).and_then(|sizes| *sizes.iter().min()?))
            }
            ("RoiAlign", _) if holds_indices(2) => lengths.push(rows(0)),
            ("EmbedLayerNormalization", _) if holds_indices(0) => lengths.push(rows(2)),
            ("Constant", Some(Attribute::Tensor(tensor))) => tables.extend([(&**output, known(&tensor.dims))]),
            (op_type, _) if KEEP_VALUES.contains(&op_type) && holds_indices(0) => indices.extend([&**output]),
            ("Concat" | "Gather" | "Tile", _) if (0..node.inputs.len()).any(holds_indices) => {
                indices.extend([&**output])
            }
            ("Cast" | "DequantizeLinear" | "Identity", _) => tables.extend(table(0).cloned().map(|it| (&**output, it))),
            _ => {}
        }
    }
    lengths
}

fn along_axis(node: &Node, sizes: &Sizes) -> Option<u64> {
    let axis = node.int("axis").or(node.int("gather_axis")).unwrap_or(0);
    *sizes.get(usize::try_from(if axis < 0 { axis + sizes.len() as i64 } else { axis }).ok()?)?
}
