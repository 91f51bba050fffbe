//! The ONNX reader, the making of inputs, and the matching of operators to a graph.

use std::io::Cursor;

use fastrand::Rng;
use wmk_analysis::graph;
use wmk_analysis::inputs::InputOptions;
use wmk_analysis::report::{Cost, Operator, Profile};
use wmk_onnx::{Builder, Dim, ElementType, Node, dims, samples};
use wmk_plugin_api::Shape;

use crate::store::model::{Model, inputs};

/// Inputs of up to 4 GiB are fine, but too slow to make here.
const MOST_ELEMENTS: u64 = 4096;

/// Small models.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut body = Builder::new("body");
    let inner = body.node("MatMul", "inner", &["x", "w"]);
    body.output(&inner, ElementType::F32, dims![2, 2]);
    let mut net = Builder::new("net");
    let (x, w) = (net.input("x", ElementType::F32, dims!["batch", 2]), net.weights("w", &[2, 2]));
    let ids = net.input("input_ids", ElementType::I64, dims!["batch", "sequence"]);
    let rows = net.node("Gather", "", &[&w, &ids]);
    let sum = net.node_with("Einsum", "sum", &[&rows, &w], [("equation", "...ij,jk->...ik".into())]);
    let state = net.node("LSTM", "state", &[&sum, &w, &w]);
    let chosen = net.node_with("If", "choice", &[&x], [("then_branch", body.into())]);
    let y = net.node("Add", "y", &[&state, &chosen]);
    net.output(&y, ElementType::F32, dims!["batch", 2]);
    vec![net.to_bytes(), samples::split_net().to_bytes()]
}

/// Reads `input` as a model, and uses it as `wmk perf` would.
pub fn check(input: &[u8]) {
    let Some(model) = model(input) else { return };
    model.onnx.external_files();
    make_inputs(&model);
    let choices = &mut super::choices(input);
    let nodes = model.onnx.graph.with_subgraphs().into_iter().flat_map(|graph| &graph.nodes);
    let operators: Vec<Operator> = (0..).zip(nodes).map(|(order, node)| operator(node, order, choices)).collect();
    let timed = operators.iter().filter(|_| choices.u8(..3) > 0).cloned().collect();
    graph::annotate_as_if_run(&mut Profile { operators: timed, ..Profile::default() }, &model.onnx, &operators);
}

pub(super) fn model(bytes: &[u8]) -> Option<Model> {
    let mut model = Model::default();
    model.onnx = wmk_onnx::read_from(Cursor::new(bytes)).ok()?;
    Some(model)
}

fn make_inputs(model: &Model) {
    let Ok(dynamic) = inputs::dimensions(model, &InputOptions::default()) else { return };
    let dims = dynamic.into_iter().map(|dimension| (dimension.name, 2)).collect();
    let size = |dim: &Dim| if let Dim::Fixed(size) = dim { *size } else { 2 };
    let elements = |shape: &Vec<Dim>| shape.iter().map(size).fold(1, u64::saturating_mul);
    if model.onnx.graph.inputs.iter().flat_map(|input| &input.shape).all(|shape| elements(shape) <= MOST_ELEMENTS) {
        let folder = tempfile::tempdir().expect("there should be a temporary folder");
        drop(inputs::prepare(model, &InputOptions { dims, ..InputOptions::default() }, folder.path()));
    }
}

/// An operator that gives one of the clues that vendors give, or none.
fn operator(node: &Node, order: u32, choices: &mut Rng) -> Operator {
    let time_ns = Some(Cost { total: 20_000, mean: 20_000.0, per_run: 20_000.0, ..Cost::default() });
    let dims = (0..choices.u8(..5)).map(|_| [0, 2, 8, -1, i64::MAX][choices.usize(..5)]).collect();
    let outputs = vec![Shape::new(dims, Some("float".into()))];
    let (name, op_type, calls) = (node.name.clone(), node.op_type.clone(), [1, 1, u64::MAX][choices.usize(..3)]);
    let mut operator = Operator { name, op_type, order, calls, time_ns, outputs, ..Operator::default() };
    match choices.u8(..8) {
        0 => operator.origin.tensors.clone_from(&node.outputs),
        1 => operator.origin.nodes = vec![node.name.clone()],
        2 => operator.name.clear(),
        3 => (operator.op_type, operator.origin.names) = ("Fused".into(), vec![node.name.clone()]),
        4 => (operator.origin.onnx_types, operator.origin.tensors) = (vec!["Conv".into()], node.outputs.clone()),
        _ => {}
    }
    operator
}
