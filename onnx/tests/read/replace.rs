//! Replaces nodes of generated models.

use std::io::Cursor;

use wmk_onnx::{Builder, Data, Edit, ElementType, Model, dims};

use crate::rewrite::{edited, rewritten};
use crate::{Counted, read};

/// `x` goes through `project`, `scale` and `act`.
fn layer(width: u64) -> Builder {
    let mut net = Builder::new("layer");
    let x = net.input("x", ElementType::F32, dims![1, width]);
    let weights = net.constant("weights", ElementType::F32, &[width, width], vec![0; (4 * width * width) as usize]);
    let two = net.floats("two", &[], &[2.0]);
    let x = net.node("MatMul", "project", &[&x, &weights]);
    let x = net.node("Div", "scale", &[&x, &two]);
    let x = net.node("Relu", "act", &[&x]);
    net.output(&x, ElementType::F32, dims![1, width]);
    net
}

/// Puts what `build` makes in the place of the nodes `removed`.
fn replacing(removed: &[&str], build: impl Fn(&mut Builder) -> String) -> Edit {
    let mut new = Builder::new("new");
    build(&mut new);
    Edit {
        removed_nodes: removed.iter().map(|&name| name.to_owned()).collect(),
        extra_nodes: new.graph_mut().nodes.clone(),
        extra_constants: new.graph_mut().initializers.clone(),
        ..Edit::default()
    }
}

fn multiply_by_half(new: &mut Builder) -> String {
    let half = new.floats("half", &[], &[0.5]);
    let product = new.node("Mul", "halve", &["project_output_0", &half]);
    new.node("Identity", "scale", &[&product])
}

fn node_names(model: &Model) -> Vec<&str> {
    model.graph.nodes.iter().map(|node| node.name.as_str()).collect()
}

#[test]
fn nodes_are_replaced_in_order_without_reading_the_weights() {
    let mut source = Counted(Cursor::new(layer(2048).to_bytes()), 0);
    let edit = Edit { weights_in: Some("source.onnx".into()), ..replacing(&["scale"], multiply_by_half) };
    let mut copy = Vec::new();
    wmk_onnx::rewrite_from(&mut source, &edit, &mut copy).unwrap();
    assert!(source.1 < 64 << 10, "{} bytes of 16 MiB were read", source.1);

    let model = read(&copy).unwrap();
    assert_eq!(node_names(&model), ["project", "halve", "scale", "act"]);
    let [weights, half] = &model.graph.initializers[..] else { panic!("{:?}", model.graph.initializers) };
    assert!(matches!(weights.data, Data::External { length: Some(0x100_0000), .. }));
    assert_eq!(half, &edit.extra_constants[0]);
}

#[test]
fn a_new_constant_keeps_its_own_data_and_replaces_its_namesake() {
    let edit = replacing(&[], |new| new.weights("two", &[256]));
    let model = edited(&layer(4), &Edit { weights_in: Some("source.onnx".into()), ..edit.clone() });
    assert_eq!(model.graph.initializers[1..], edit.extra_constants);
}

#[test]
fn what_a_subgraph_reads_is_kept_and_is_made_before_it() {
    let mut body = Builder::new("body");
    body.node("Add", "inner", &["scale_output_0", "two"]);
    let mut net = layer(4);
    net.node_with("Loop", "loop", &[], [("body", body.into())]);
    net.graph_mut().nodes.swap(2, 3);
    let model = edited(&net, &replacing(&["scale"], multiply_by_half));
    assert_eq!(node_names(&model), ["project", "halve", "scale", "loop", "act"]);
    assert!(model.graph.initializers.iter().any(|constant| constant.name == "two"));
}

#[test]
fn an_edit_that_would_break_the_graph_is_refused() {
    let mut net = layer(4);
    net.node("Abs", "", &["x"]);
    net.node("Neg", "", &["x"]);
    for (edit, reason) in [
        (replacing(&["absent"], multiply_by_half), "no node is named `absent`"),
        (replacing(&[""], multiply_by_half), "several nodes are named"),
        (replacing(&["scale", "act"], multiply_by_half), "`act_output_0` is needed"),
        (replacing(&["scale"], |new| new.node("Abs", "scale", &["act_output_0"])), "depends on itself"),
        (replacing(&["scale"], |new| new.node("Abs", "act", &["x"])), "`scale_output_0` is needed"),
        (replacing(&["act"], |new| [new.node("Abs", "act", &["x"]), multiply_by_half(new)].concat()), "two nodes make"),
    ] {
        let message = rewritten(&net, &edit).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}
