//! Rewrites generated models, and reads the copies back.

use std::io::Cursor;

use wmk_onnx::{Builder, Data, Edit, ElementType, Error, Model, dims, samples};

use crate::read;

pub fn rewritten(net: &Builder, edit: &Edit) -> Result<Vec<u8>, Error> {
    let mut copy = Vec::new();
    wmk_onnx::rewrite_from(Cursor::new(net.to_bytes()), edit, &mut copy).map(|()| copy)
}

pub fn edited(net: &Builder, edit: &Edit) -> Model {
    read(&rewritten(net, edit).unwrap()).unwrap()
}

fn named() -> Edit {
    Edit { name_nodes: true, ..Edit::default() }
}

fn call(net: &mut Builder, function: &str, name: &str, input: &str) -> String {
    let output = net.node(function, name, &[input]);
    net.graph_mut().nodes.last_mut().unwrap().domain = "local".into();
    output
}

#[test]
fn no_edit_copies_every_byte() {
    let mut net = samples::conv_net();
    net.node_with("TreeEnsemble", "forest", &[], [("nodes_featureids", [300; 1000].into())]);
    assert!(rewritten(&net, &Edit::default()).unwrap() == net.to_bytes());
}

#[test]
fn an_input_is_declared_anew_and_nothing_else_changes() {
    let before = samples::token_net();
    let mut after = before.clone();
    after.graph_mut().inputs[0].shape = Some(dims![2, 300]);
    let edit = Edit { inputs: after.graph_mut().inputs[..1].to_vec(), ..Edit::default() };
    assert!(rewritten(&before, &edit).unwrap() == after.to_bytes());
}

#[test]
fn external_data_moves_in_subgraphs_too() {
    let with_data_in = |location: &str| {
        let mut body = Builder::new("body");
        body.weights("weights", &[4]);
        body.graph_mut().initializers[0].data = Data::External { location: location.into(), offset: 0, length: None };
        let mut net = Builder::new("net");
        net.node_with("Loop", "loop", &[], [("body", body.into())]);
        net
    };
    let edit = Edit { moved_files: [("old".into(), "blobs/new".into())].into(), ..Edit::default() };
    assert!(rewritten(&with_data_in("old"), &edit).unwrap() == with_data_in("blobs/new").to_bytes());
    assert!(rewritten(&with_data_in("other"), &edit).unwrap() == with_data_in("other").to_bytes());
}

#[test]
fn outputs_are_added_once_or_replaced_with_the_first_nodes() {
    let net = samples::split_net();
    let inner = "/first/Relu_output_0".to_owned();
    let more = edited(&net, &Edit { extra_outputs: vec![inner.clone(), "features".into()], ..Edit::default() });
    let outputs: Vec<_> = more.graph.outputs.iter().map(|value| (value.name.as_str(), value.element)).collect();
    assert_eq!(outputs, [("features", ElementType::F32), (&inner, ElementType::UNDEFINED)]);

    let cut = edited(&net, &Edit { first_nodes: Some(2), outputs: Some(vec![inner.clone()]), ..Edit::default() });
    assert_eq!((cut.graph.nodes.len(), cut.graph.outputs.len(), &cut.graph.outputs[0].name), (2, 1, &inner));
}

#[test]
fn weights_become_references_to_their_bytes_in_the_source() {
    let mut net = samples::conv_net();
    let source = net.to_bytes();
    let copy = rewritten(&net, &Edit { weights_in: Some("source.onnx".into()), ..Edit::default() }).unwrap();
    assert!(copy.len() < source.len() / 10);
    let before = read(&source).unwrap().graph.initializers;
    let after = read(&copy).unwrap().graph.initializers;
    for ((built, before), after) in net.graph_mut().initializers.iter().zip(before).zip(after) {
        let span = before.span.unwrap();
        assert_eq!(built.data, Data::Inline(source[span.start as usize..span.end as usize].to_vec()));
        let length = span.end - span.start;
        let external = Data::External { location: "source.onnx".into(), offset: span.start, length: Some(length) };
        assert_eq!(&after.data, if length >= 1024 { &external } else { &built.data });
    }
}

#[test]
fn nested_nodes_get_names_of_their_own() {
    let mut body = Builder::new("body");
    body.node("Relu", "", &["x"]);
    body.node("Tanh", "act", &["x"]);
    body.node("Abs", "unique", &["x"]);
    let mut net = Builder::new("net");
    net.node_with("Loop", "", &[], [("body", body.into())]);
    net.node("Relu", "act", &["x"]);
    assert!(read(&net.to_bytes()).unwrap().has_ambiguous_nodes());

    let model = edited(&net, &named());
    let names: Vec<_> = model.graph.with_subgraphs().iter().flat_map(|g| &g.nodes).map(|n| n.name.as_str()).collect();
    assert_eq!(names, ["Loop_0", "act", "Loop_0/body/Relu_0", "act.body", "unique"]);
    assert!(!model.has_ambiguous_nodes());
}

#[test]
fn each_call_of_a_function_becomes_its_nodes() {
    let mut block = Builder::new("block");
    let x = block.input("in", ElementType::F32, dims![]);
    let x = block.node("Relu", "", &[&x]);
    let x = block.node("Tanh", "squash", &[&x]);
    block.output(&x, ElementType::F32, dims![]);
    let mut net = Builder::new("net");
    net.function("local", "Block", block);
    let x = call(&mut net, "Block", "first", "x");
    let y = call(&mut net, "Block", "second", &x);

    let model = edited(&net, &named());
    let nodes = &model.graph.nodes;
    let names: Vec<_> = nodes.iter().map(|node| node.name.as_str()).collect();
    assert_eq!(names, ["first/Relu_0", "first/squash", "second/Relu_0", "second/squash"]);
    assert!(model.functions.is_empty() && nodes[0].inputs == ["x"] && nodes[3].outputs == [y]);
    assert!(nodes.windows(2).all(|pair| pair[0].outputs == pair[1].inputs) && nodes[0].outputs != nodes[2].outputs);
}

#[test]
fn a_function_that_calls_itself_is_refused() {
    let mut endless = Builder::new("endless");
    let mut net = Builder::new("net");
    call(&mut endless, "Endless", "again", "x");
    net.function("local", "Endless", endless);
    call(&mut net, "Endless", "start", "x");
    assert!(matches!(rewritten(&net, &named()), Err(Error::Limit(_))));
}

#[test]
fn a_fallback_for_a_runtimes_own_operator_stays_a_function() {
    let mut net = samples::split_net();
    net.function("com.microsoft", "FastGelu", Builder::new("fallback"));
    net.node("FastGelu", "gelu", &["features"]);
    net.graph_mut().nodes.last_mut().unwrap().domain = "com.microsoft".into();
    let model = edited(&net, &named());
    assert_eq!((model.functions.len(), &*model.graph.nodes.last().unwrap().op_type), (1, "FastGelu"));
    assert!(!model.has_ambiguous_nodes());
}
