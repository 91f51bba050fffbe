use std::io::Cursor;

use proptest::prelude::*;
use serde_json::{Value, json};
use wmk_onnx::{Attribute, Builder, ElementType, dims};

use super::*;
use crate::graph::{Topology, outline};

/// Each node reads the one before it, and is of the type that its name ends in.
fn chain(names: &[String]) -> Value {
    let node = |(index, name): (usize, &String)| {
        let op_type = name.rsplit('/').next().unwrap().split('_').next();
        json!({"name": name, "op_type": op_type, "reads": Vec::from_iter(index.checked_sub(1))})
    };
    names.iter().enumerate().map(node).collect()
}

fn layers(count: usize) -> Value {
    let names = (0..count).flat_map(|layer| ["fc/MatMul", "Tanh"].map(|end| format!("/body/layer.{layer}/{end}")));
    chain(&Vec::from_iter(names))
}

fn report(nodes: Value, on_cpu: &[&str]) -> Report {
    let placement = json!({"fallbacks": Value::from_iter(on_cpu.iter().map(|name| json!({"name": name})))});
    let profile = json!({"device": {"kind": "npu"}, "placement": placement});
    serde_json::from_value(json!({"model": {}, "graphs": [{"nodes": nodes}], "profiles": [profile]})).unwrap()
}

fn drawn(report: &Report) -> Drawing<'_> {
    draw(report, &report.profiles[0], &mut Layouts::default()).unwrap()
}

/// The titles inside the first box that has several, with how often each repeats.
fn outermost(report: &Report) -> Vec<(String, usize)> {
    let Drawing { parts, .. } = drawn(report);
    let mut children = &parts[parts.len() - 1].children;
    while let [only] = children[..]
        && parts[only].kind == Kind::Module
    {
        children = &parts[only].children;
    }
    children.iter().map(|&child| (parts[child].title.clone(), parts[child].times)).collect()
}

#[test]
fn blocks_fold_unless_their_devices_differ() {
    assert_eq!(outermost(&report(layers(6), &[])), [("layer.0 … layer.5".to_owned(), 6)]);
    let expected = [("layer.0 … layer.1", 2), ("layer.2", 0), ("layer.3", 0), ("layer.4 … layer.5", 2)];
    let split = report(layers(6), &["/body/layer.2/Tanh"]);
    assert_eq!(outermost(&split), expected.map(|(title, times)| (title.to_owned(), times)));
}

#[test]
fn a_block_that_fix_changed_is_not_folded_and_a_rewrite_is_found_by_its_name() {
    let mut nodes = layers(3);
    nodes[5]["name"] = json!("/body/layer.2/Tanh_Tanh1");
    let steps = json!([{"code": "rewrite_operator", "kept": true, "nodes": ["/body/layer.2/Tanh"]}]);
    let report = Report { fix: serde_json::from_value(json!({"steps": steps})).ok(), ..report(nodes, &[]) };
    assert_eq!(outermost(&report), [("layer.0 … layer.1".to_owned(), 2), ("layer.2".to_owned(), 0)]);
    assert_eq!(drawn(&report).marks[0].parts, [5]);
}

#[test]
fn a_node_that_an_optimiser_may_have_removed_makes_no_partition() {
    let nodes = chain(&["Relu", "MatMul", "Add", "Reshape", "Erf", "Conv"].map(String::from));
    let report = report(nodes, &["MatMul/MatMulAddFusion", "Erf"]);
    let drawing = drawn(&report);
    let devices = Value::from_iter(drawing.parts[..6].iter().map(|leaf| json!(leaf.facts.device)));
    assert_eq!(devices, json!(["npu", "cpu", null, null, "cpu", "npu"]));
    assert_eq!(Vec::from_iter(drawing.marks.iter().map(|mark| &mark.parts[..])), [[1], [5]]);
}

#[test]
fn a_report_keeps_branches_and_shapes_but_no_constants_and_the_page_skips_quantisers() {
    let mut net = Builder::new("net");
    let x = net.input("x", ElementType::F32, dims![4]);
    let flag = net.input("flag", ElementType::BOOL, dims![]);
    let scale = net.floats("scale", &[], &[0.1]);
    let folded = net.node("Neg", "/Neg", &[&scale]);
    let y = net.node("Mul", "/a/Mul", &[&x, &folded]);
    net.node("Shape", "/a/Shape", &[&y]);
    let y = net.node("QuantizeLinear", "/a/q", &[&y, &scale]);
    let y = net.node("DequantizeLinear", "/a/dq", &[&y, &scale]);
    let branch = |role: &'static str, op_type: &str| {
        let mut body = Builder::new(role);
        let result = body.node(op_type, op_type, &[&y]);
        body.output(&result, ElementType::F32, dims![4]);
        (role, Attribute::Graph(Box::new(body.graph_mut().clone())))
    };
    let z = net.node_with("If", "/If", &[&flag], [branch("then_branch", "Relu"), branch("else_branch", "Tanh")]);
    net.output(&z, ElementType::F32, dims![4]);
    let model = wmk_onnx::read_from(Cursor::new(net.to_bytes())).unwrap();
    let nodes = json!(outline(&Topology::new(&model), "").nodes);
    let expected = json!([
        {"name": "/a/Mul", "op_type": "Mul", "model_inputs": ["x"]},
        {"name": "/a/Shape", "op_type": "Shape", "reads": [0], "shapes_only": true},
        {"name": "/a/q", "op_type": "QuantizeLinear", "reads": [0]},
        {"name": "/a/dq", "op_type": "DequantizeLinear", "reads": [2]},
        {"name": "Relu", "op_type": "Relu", "reads": [3], "module": "If then_branch"},
        {"name": "Tanh", "op_type": "Tanh", "reads": [3], "module": "If else_branch"},
        {"name": "/If", "op_type": "If", "reads": [4, 5], "model_inputs": ["flag"], "model_outputs": [z]},
    ]);
    assert_eq!(nodes, expected);
    let report = report(nodes, &[]);
    let drawing = drawn(&report);
    let leaves = Vec::from_iter(drawing.parts[..4].iter().map(|leaf| (&*leaf.title, &leaf.sources[..])));
    assert_eq!(leaves, [("x", &[][..]), ("Mul", &[0]), ("Relu", &[1]), ("Tanh", &[1])]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(12))]

    /// Modules may interleave, and a damaged report may read any node.
    #[test]
    fn any_graph_has_each_node_in_one_small_box_and_a_route_through_each_rank(
        nodes in prop::collection::vec((0..9_usize, 0..3_usize, prop::collection::vec(0..130_usize, 0..3)), 1..120)
    ) {
        let node = |(module, kind, reads): &(usize, usize, Vec<usize>)| {
            let name = if *module < 4 { format!("/block.{module}/n") } else { "/n".to_owned() };
            json!({"name": name, "op_type": kind.to_string(), "reads": reads})
        };
        let (report, mut layouts) = (report(nodes.iter().map(node).collect(), &[]), Layouts::default());
        let Drawing { parts, .. } = draw(&report, &report.profiles[0], &mut layouts).unwrap();
        let mut held = Vec::from_iter(parts.iter().flat_map(|part| part.children.iter().copied()));
        held.sort_unstable();
        prop_assert_eq!(held, Vec::from_iter(0..parts.len() - 1));
        prop_assert!(parts.iter().all(|part| part.children.len() <= 40));
        for layout in json!(layouts).as_array().unwrap() {
            for route in layout["routes"].as_array().unwrap() {
                let rank = |end: usize| layout["places"][route[end].as_u64().unwrap() as usize][1].as_u64().unwrap();
                prop_assert_eq!(route[2].as_array().unwrap().len() as u64 + 1, rank(0).abs_diff(rank(1)));
            }
        }
    }
}
