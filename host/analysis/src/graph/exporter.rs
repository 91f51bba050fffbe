//! Where each node came from, by the metadata that PyTorch's default exporter writes:
//!
//! ```text
//! pkg.torch.onnx.name_scopes       ['', 'blocks', 'blocks.0', 'blocks.0.attn', 'linear_2']    the last is the operation
//! pkg.torch.onnx.class_hierarchy   ['timm.VisionTransformer', ..., 'timm.Attention', 'aten.linear.default']
//! pkg.torch.onnx.stack_trace       File "/home/me/vit.py", line 81, in forward ...            outermost frame first
//! ```
//!
//! That exporter numbers its nodes through the whole model, so any edit renames them. Module paths stay.

use rustc_hash::FxHashMap;

use super::topology::{NodeId, Topology};
use crate::report::{Operator, SourceCode};

const SCOPES: &str = "pkg.torch.onnx.name_scopes";
const CLASSES: &str = "pkg.torch.onnx.class_hierarchy";
const STACK: &str = "pkg.torch.onnx.stack_trace";

/// A node's place in the source model.
pub struct Place {
    /// Such as `blocks.0/attn`. None at the top level.
    pub module: Option<String>,
    /// The module, the type and a count of that type within the module: `blocks.0/attn/MatMul_1`.
    pub path: String,
}

/// One for each node, or none at all if the exporter recorded no modules.
pub fn places(topology: &Topology) -> Vec<Place> {
    let mut modules: Vec<Option<String>> = topology.nodes.iter().map(|node| recorded_module(node.onnx)).collect();
    if modules.iter().all(Option::is_none) {
        return Vec::new();
    }
    borrow_from_neighbours(topology, &mut modules);
    let mut counts = FxHashMap::<String, usize>::default();
    let place = |(node, module): (&super::topology::Node, Option<String>)| {
        let module = module.filter(|module| !module.is_empty());
        let stem = module.as_ref().map_or_else(|| node.op_type().to_owned(), |it| format!("{it}/{}", node.op_type()));
        let count = counts.entry(stem.clone()).and_modify(|count| *count += 1).or_default();
        Place { module, path: if *count == 0 { stem } else { format!("{stem}_{count}") } }
    };
    topology.nodes.iter().zip(modules).map(place).collect()
}

/// A runtime numbers the operators that it inserts or renames through the whole model too. Each that stands for no node
/// is labelled by the next one that does, as in `Reshape before blocks.0/mlp/fc1/MatMul`.
pub fn label_unplaced(operators: &mut [Operator]) {
    let mut last_first: Vec<&mut Operator> = operators.iter_mut().collect();
    last_first.sort_by_key(|operator| std::cmp::Reverse(operator.order));
    let (mut next, mut counts) = (None, FxHashMap::<String, usize>::default());
    for operator in last_first {
        if let Some(path) = operator.node_paths.first() {
            next = Some(path.clone());
        } else if let Some(next) = next.as_ref().filter(|_| !operator.graph_level) {
            let stem = format!("{} before {next}", operator.op_type);
            let count = *counts.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
            operator.label = Some(if count == 1 { stem } else { format!("{stem} #{count}") });
        }
    }
}

/// The class of the node's module, and the innermost line outside PyTorch itself. Folders are the exporting machine's.
pub fn source_code(node: &wmk_onnx::Node) -> Option<SourceCode> {
    let class = node.metadata(CLASSES).and_then(innermost).filter(|_| folded_convolution(node).is_none());
    let frames = node.metadata(STACK).unwrap_or_default().lines().filter_map(|line| {
        let (path, rest) = line.trim_start().strip_prefix("File \"")?.split_once("\", line ")?;
        Some((path.replace('\\', "/"), rest.split(',').next()?.trim().parse::<u32>().ok()?))
    });
    let frame = frames.max_by_key(|(path, _)| !path.contains("-packages/torch/"));
    let (file, line) = frame.and_then(|(path, line)| Some((path.rsplit('/').next()?.to_owned(), line))).unzip();
    (class.is_some() || file.is_some()).then(|| SourceCode { class: class.map(str::to_owned), file, line })
}

fn recorded_module(node: &wmk_onnx::Node) -> Option<String> {
    let dotted = innermost(node.metadata(SCOPES)?)?;
    Some(levels(folded_convolution(node).unwrap_or(dotted)))
}

/// A convolution with a batch norm folded in carries the norm's scope. Its weights still name its own module.
fn folded_convolution(node: &wmk_onnx::Node) -> Option<&str> {
    let is_folded = node.op_type.starts_with("Conv") && innermost(node.metadata(CLASSES)?)?.contains("BatchNorm");
    let weights = node.inputs.get(1).filter(|_| is_folded)?;
    // A quantiser appends to the name.
    weights.rsplit_once(".weight").map(|(module, _)| module)
}

/// The last entry but one of a Python list of strings.
fn innermost(list: &str) -> Option<&str> {
    let (mut rest, mut entries) = (list, Vec::new());
    while let Some(start) = rest.find(['\'', '"']) {
        let (entry, after) = rest[start + 1..].split_once(&rest[start..=start])?;
        entries.push(entry);
        rest = after;
    }
    entries.into_iter().nth_back(1)
}

/// `encoder.layer.3.attention` as `encoder/layer.3/attention`, the form that the older exporter gives in names.
fn levels(dotted: &str) -> String {
    let mut path = String::new();
    // `layers[:12]` appears as a level `slice(None, 12, None)`, and a module's second call as `relu@1`.
    let pieces =
        dotted.split('.').filter(|piece| !piece.is_empty() && !piece.starts_with("slice(") && *piece != "_modules");
    for piece in pieces.filter_map(|piece| piece.split('@').next()) {
        if !path.is_empty() {
            path.push(if piece.bytes().all(|byte| byte.is_ascii_digit()) { '.' } else { '/' });
        }
        path.push_str(piece);
    }
    path
}

/// Optimisers and quantisers add nodes without metadata. One that dequantises, or prepares a constant, serves the node
/// that reads it. Any other goes with the node before it.
fn borrow_from_neighbours(topology: &Topology, modules: &mut [Option<String>]) {
    let before = |id: NodeId| topology.predecessors(id).collect::<Vec<_>>();
    let after =
        |id: NodeId| topology.nodes[id].outputs.iter().flat_map(|&it| topology.values[it].consumers.clone()).collect();
    let mut borrow = |id: NodeId, neighbours: &dyn Fn(NodeId) -> Vec<NodeId>| {
        if modules[id].is_none() {
            modules[id] = neighbours(id).into_iter().find_map(|other| modules[other].clone());
        }
    };
    let all = 0..topology.nodes.len();
    all.clone().filter(|&id| topology.nodes[id].op_type() != "DequantizeLinear").for_each(|id| borrow(id, &before));
    all.clone().rev().for_each(|id| borrow(id, &after));
    all.for_each(|id| borrow(id, &before));
}
