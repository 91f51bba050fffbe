//! Matches generated operator lists, shaped as each vendor's are, against generated graphs.

use std::collections::BTreeMap;

use wmk_onnx::{Attribute, Builder, ElementType, dims};
use wmk_plugin_api::Shape;

use super::shapes::Observed;
use super::*;
use crate::report::{Cost, Match};

/// `name`, of `op_type`, whose main work is one of `onnx_types`.
fn operator(name: &str, op_type: &str, onnx_types: &[&str]) -> Operator {
    let time_ns = Some(Cost { total: 20_000, mean: 20_000.0, per_run: 20_000.0, ..Cost::default() });
    let mut operator =
        Operator { name: name.into(), op_type: op_type.into(), time_ns, calls: 1, ..Operator::default() };
    operator.origin.names = vec![name.into()];
    operator.origin.tensors = vec![name.into()];
    operator.origin.onnx_types = onnx_types.iter().map(|&name| name.into()).collect();
    operator
}

fn read(net: &Builder) -> wmk_onnx::Model {
    wmk_onnx::read_from(std::io::Cursor::new(net.to_bytes())).unwrap()
}

/// The operators in order of execution.
fn profile(operators: impl IntoIterator<Item = Operator>) -> Profile {
    let operators = (0..).zip(operators).map(|(order, operator)| Operator { order, ..operator }).collect();
    Profile { operators, ..Profile::default() }
}

/// Annotates a profile of a graph in which every inner value is a float tensor of 8 x 8.
fn annotated(net: &Builder, mut profile: Profile) -> Profile {
    let model = read(net);
    let topology = Topology::new(&model);
    let outputs = vec![Shape::new(vec![8, 8], Some("float".into()))];
    let plain =
        |node: &topology::Node| Operator { outputs: outputs.clone(), ..operator(&node.label, node.op_type(), &[]) };
    let run = Observed::of(&topology, &topology.nodes.iter().map(plain).collect::<Vec<_>>(), |_| true);
    annotate(&mut profile, &topology, &Shapes::new(&topology, &[], &BTreeMap::new(), Some(&run)), Provenance::User);
    profile
}

fn sources(net: &Builder, operators: impl IntoIterator<Item = Operator>) -> Vec<String> {
    let sorted = |mut operator: Operator| {
        operator.source_nodes.sort();
        operator.source_nodes.join(" ")
    };
    annotated(net, profile(operators)).operators.into_iter().map(sorted).collect()
}

/// A graph from lines of `TYPE NAME INPUT...`, where an input is a node, the input `x`, or the weights `w`.
fn graph(lines: &[&str]) -> Builder {
    let mut net = Builder::new("net");
    net.input("x", ElementType::F32, dims![8, 8]);
    net.weights("w", &[8, 8]);
    let mut last = String::new();
    for line in lines {
        let words: Vec<&str> = line.split(' ').collect();
        let value =
            |word: &&str| if matches!(*word, "x" | "w") { word.to_string() } else { format!("{word}_output_0") };
        let inputs: Vec<String> = words[2..].iter().map(value).collect();
        last = net.node(words[0], words[1], &inputs.iter().map(String::as_str).collect::<Vec<_>>());
    }
    net.output(&last, ElementType::F32, dims![8, 8]);
    net
}

#[test]
fn a_dense_layer_named_after_its_add_owns_the_product() {
    let net = graph(&["MatMul product x w", "Add bias product w", "Relu act bias"]);
    let profile =
        annotated(&net, profile([operator("bias", "FullyConnected", &["MatMul"]), operator("act", "Relu", &[])]));
    let dense = &profile.operators[0];
    assert_eq!(dense.source_nodes, ["product", "bias"]);
    assert_eq!(dense.matched_by, [Match::Structure, Match::Name]);
    assert_eq!((dense.macs, profile.operators[1].macs), (Some(512), None));
    // The input, the weights and the output, at 256 bytes each; the product's own result stays inside.
    let efficiency = dense.efficiency.clone().unwrap();
    assert_eq!((efficiency.bytes, efficiency.intensity), (Some(768), Some(1024.0 / 768.0)));
    assert_eq!((efficiency.gflops, efficiency.share_of_best), (Some(1024.0 / 20_000.0), Some(1.0)));
}

#[test]
fn a_residual_sum_goes_to_the_later_of_two_convolutions() {
    let net = graph(&["Conv a x w", "Relu act a", "Conv b act w", "Conv skip x w w", "Add sum b skip", "Relu end sum"]);
    let convolutions = ["act_output_0", "skip_output_0", "b_output_0"].map(|name| operator(name, "Conv", &["Conv"]));
    assert_eq!(sources(&net, convolutions), ["a act", "skip", "b end sum"]);
}

#[test]
fn a_generated_kernel_takes_the_attention_before_its_last_node() {
    let net =
        graph(&["Relu q x", "Tanh k x", "MatMul qk q k", "Softmax soft qk", "MatMul av soft x", "Transpose t av"]);
    let operators = [operator("q", "Relu", &[]), operator("k", "Tanh", &[]), operator("t", "Subgraph", &[])];
    assert_eq!(sources(&net, operators), ["q", "k", "av qk soft t"]);
}

#[test]
fn nameless_fusions_are_placed_by_when_they_ran() {
    let net = graph(&[
        "MatMul m1 x w",
        "Add b1 m1 w",
        "Div d1 b1 w",
        "Erf e1 d1",
        "Mul g1 b1 e1",
        "MatMul m2 g1 w",
        "Div d2 m2 w",
        "Erf e2 d2",
        "Mul g2 m2 e2",
        "Relu end g2",
    ]);
    let (gemm, gelu) = (|name| operator(name, "Gemm", &["MatMul"]), |name| operator(name, "Gelu", &["Erf"]));
    let operators = [gemm("m1"), gelu("Gelu_9"), gemm("m2"), gelu("Gelu"), operator("end", "Relu", &[])];
    assert_eq!(sources(&net, operators), ["b1 m1", "d1 e1 g1", "m2", "d2 e2 g2", "end"]);
}

#[test]
fn an_operator_that_could_be_either_of_two_nodes_stays_unplaced() {
    let net = graph(&["Relu a x", "Erf left a", "Erf right x", "Add sum left right"]);
    let gelu = |name| operator(name, "Gelu", &["Erf"]);
    let profile =
        annotated(&net, profile([operator("a", "Relu", &[]), gelu("G1"), gelu("G2"), operator("sum", "Add", &[])]));
    let coverage = profile.source_coverage.unwrap();
    assert_eq!((coverage.placed_share, coverage.unplaced_operators), (Some(0.5), 2));
    assert_eq!(profile.findings[0].code, "unplaced_operators");
}

#[test]
fn a_generated_kernel_leaves_a_product_that_an_unplaced_operator_may_have_done() {
    let net = graph(&["Relu a x", "MatMul left a w", "MatMul right x w", "Add sum left right"]);
    let dense = |name| operator(name, "FullyConnected", &["MatMul"]);
    let operators = [operator("a", "Relu", &[]), dense("FC_1"), dense("FC_2"), operator("sum", "Subgraph", &[])];
    assert_eq!(sources(&net, operators), ["a", "", "", "sum"]);
}

#[test]
fn nameless_operators_in_a_row_are_paired_with_a_chain_of_nodes() {
    let net = graph(&["Relu a x", "Conv first a w", "Conv second first w", "Tanh end second"]);
    let conv = |name| operator(name, "Convolution", &["Conv"]);
    let operators = [operator("a", "Relu", &[]), conv("Multiply_9"), conv("Multiply_2"), operator("end", "Tanh", &[])];
    assert_eq!(sources(&net, operators), ["a", "first", "second", "end"]);
}

#[test]
fn a_name_that_contradicts_the_type_is_no_match() {
    let net = graph(&["Relu a x", "Tanh b a"]);
    assert_eq!(sources(&net, [operator("b", "Convolution", &["Conv"]), operator("a", "Relu", &[])]), ["", "a"]);
}

#[test]
fn a_node_under_several_rows_has_one_owner() {
    let net = graph(&["MatMul product x w"]);
    let mut rows = [operator("before", "Reshape", &[]), operator("dense", "FullyConnected", &["MatMul"])];
    rows.iter_mut().for_each(|row| row.origin.nodes = vec!["product".into()]);
    let operators = annotated(&net, profile(rows)).operators;
    assert_eq!(operators[0].source_nodes, operators[1].source_nodes);
    assert_eq!((operators[0].macs, operators[1].macs), (None, Some(512)));
}

#[test]
fn a_product_without_an_operator_is_folded_only_if_it_could_be() {
    let net = graph(&["MatMul constant w w", "MatMul lost x constant", "Relu end lost"]);
    let coverage = annotated(&net, profile([operator("end", "Relu", &[])])).source_coverage.unwrap();
    assert_eq!((coverage.folded_products, coverage.folded_macs), (vec!["constant".into()], Some(512)));
    assert_eq!(coverage.unowned_products, ["lost"]);
}

#[test]
fn the_emulator_gets_work_but_no_rates() {
    let mut emulated = profile([operator("product", "MatMul", &[])]);
    emulated.device.emulated = true;
    let efficiency = annotated(&graph(&["MatMul product x w"]), emulated).operators.remove(0).efficiency.unwrap();
    assert_eq!((efficiency.bytes, efficiency.gflops, efficiency.share_of_best), (Some(768), None, None));
}

#[test]
fn figures_are_null_without_inner_shapes() {
    let model = read(&graph(&["MatMul product x w", "Relu end product"]));
    let (topology, mut profile) = (Topology::new(&model), profile([operator("product", "MatMul", &[])]));
    annotate(&mut profile, &topology, &Shapes::new(&topology, &[], &BTreeMap::new(), None), Provenance::User);
    let product = &profile.operators[0];
    assert_eq!((product.owned_products.len(), product.macs, &product.efficiency), (1, None, &None));
}

#[test]
fn counts_the_work_of_each_kind_of_product() {
    let macs = |op_type: &str, attributes: Vec<(&str, Attribute)>, inputs: &[&[u64]], output: &[u64]| {
        let mut net = Builder::new("net");
        let names: Vec<String> =
            inputs.iter().enumerate().map(|(at, dims)| net.weights(&at.to_string(), dims)).collect();
        let result = net.node_with(op_type, "node", &names.iter().map(String::as_str).collect::<Vec<_>>(), attributes);
        net.output(&result, ElementType::F32, output.iter().map(|&size| size.into()).collect());
        let model = read(&net);
        let topology = Topology::new(&model);
        efficiency::macs(&topology, &Shapes::new(&topology, &[], &BTreeMap::new(), None), [0])
    };
    assert_eq!(macs("Conv", vec![("group", 4.into())], &[&[1, 4, 5, 5], &[4, 1, 3, 3]], &[1, 4, 3, 3]), Some(36 * 9));
    assert_eq!(macs("ConvTranspose", vec![], &[&[1, 4, 5, 5], &[4, 2, 3, 3]], &[1, 2, 7, 7]), Some(100 * 18));
    assert_eq!(macs("Gemm", vec![("transA", 1.into())], &[&[7, 2], &[7, 3]], &[2, 3]), Some(42));
    assert_eq!(macs("MatMul", vec![], &[&[5, 2, 7], &[7, 3]], &[5, 2, 3]), Some(210));
    let equation = vec![("equation", "...qd,...kd->...qk".into())];
    assert_eq!(macs("Einsum", equation, &[&[5, 2, 7], &[5, 3, 7]], &[5, 2, 3]), Some(210));
    assert_eq!(macs("LSTM", vec![], &[&[6, 1, 3], &[1, 8, 3], &[1, 8, 2]], &[6, 1, 1, 2]), Some(6 * 40));
    assert_eq!(macs("MatMulNBits", vec![], &[&[1, 5, 64], &[3, 2, 16]], &[1, 5, 3]), Some(5 * 64 * 3));
    // Four queries of width 8 against six keys, and values of width 2.
    assert_eq!(macs("MultiHeadAttention", vec![], &[&[1, 4, 8], &[1, 6, 8], &[1, 6, 2]], &[1, 4, 2]), Some(4 * 6 * 10));
    assert_eq!(macs("MultiHeadAttention", vec![], &[&[1, 4, 2, 3, 4]], &[1, 4, 8]), Some(4 * 4 * 16));
    let with_past: [&[u64]; 5] = [&[1, 2, 4, 8], &[1, 1, 4, 8], &[1, 1, 4, 8], &[4, 9], &[1, 1, 5, 8]];
    assert_eq!(macs("Attention", vec![], &with_past, &[1, 2, 4, 8]), Some(2 * 4 * 9 * 16));
    assert_eq!(macs("QAttention", vec![], &[&[1, 4, 6], &[6, 24]], &[1, 4, 8]), Some(4 * 6 * 24 + 4 * 4 * 16));
    assert_eq!(macs("MoE", vec![], &[&[1, 4, 8]], &[1, 4, 8]), None);
}

#[test]
fn damaged_graphs_are_matched_without_a_panic_and_no_product_has_two_owners() {
    let lines =
        ["Conv a x w", "Relu b a", "MatMul c b w", "Add d c b", "Erf e d", "Gemm f e d", "Cast g f", "Einsum h g a"];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let mut net = graph(&lines);
        // Loops, dangling inputs, and names that repeat.
        for _ in 0..3 {
            let nodes = &mut net.graph_mut().nodes;
            let (other, node) = (nodes[random.usize(..8)].clone(), &mut nodes[random.usize(..8)]);
            match random.u8(..4) {
                0 => node.inputs = other.outputs,
                1 => node.outputs = other.outputs,
                2 => node.inputs.clear(),
                _ => node.outputs.clear(),
            }
        }
        let kinds: [(&str, &[&str]); 3] = [("Subgraph", &[]), ("Dense", &["MatMul", "Gemm"]), ("Gelu", &["Erf"])];
        let operators = (0..6).map(|_| {
            let (op_type, onnx_types) = kinds[random.usize(..3)];
            operator(&random.char('a'..='j').to_string(), op_type, onnx_types)
        });
        let profile = annotated(&net, profile(operators));
        let coverage = profile.source_coverage.unwrap();
        let owned = profile.operators.into_iter().flat_map(|operator| operator.owned_products);
        let mut products: Vec<String> =
            owned.chain(coverage.folded_products).chain(coverage.unowned_products).collect();
        products.sort();
        assert_eq!(products, ["a", "c", "f", "h"]);
    }
}

#[test]
fn of_two_equal_products_the_one_that_did_not_run_is_folded() {
    let net = graph(&["MatMul first x w", "MatMul second x w", "Add sum first second"]);
    for (kept, dropped) in [("first", "second"), ("second", "first")] {
        let ran = profile([operator(kept, "MatMul", &[]), operator("sum", "Add", &[])]);
        let coverage = annotated(&net, ran).source_coverage.unwrap();
        assert_eq!((coverage.folded_products, coverage.unowned_products), (vec![dropped.to_owned()], vec![]));
    }
}

fn set_scope(net: &mut Builder, node: usize, module: &str, class: &str) {
    net.graph_mut().nodes[node].metadata = vec![
        ("pkg.torch.onnx.name_scopes".into(), format!("['', '{module}', 'operation']")),
        ("pkg.torch.onnx.class_hierarchy".into(), format!("['Net', '{class}', 'aten.operation']")),
    ];
}

#[test]
fn a_quantisers_nodes_borrow_a_module_and_a_folded_convolution_keeps_its_own() {
    let lines = ["Conv a x stem.conv.weight", "QuantizeLinear q a", "DequantizeLinear d q", "Relu b d", "Relu c b"];
    let mut net = graph(&lines);
    set_scope(&mut net, 0, "stem.bn", "torch.nn.BatchNorm2d");
    set_scope(&mut net, 3, "layers.slice(None, 2, None).0.act", "ReLU");
    set_scope(&mut net, 4, "layers.0.act@1", "ReLU");
    let paths: Vec<_> = exporter::places(&Topology::new(&read(&net))).into_iter().map(|place| place.path).collect();
    let expected = ["stem/conv/Conv", "stem/conv/QuantizeLinear", "layers.0/act/DequantizeLinear"];
    assert_eq!(paths, [&expected[..], &["layers.0/act/Relu", "layers.0/act/Relu_1"]].concat());
}

#[test]
fn merged_slices_and_inserted_operators_get_labels_that_an_edit_does_not_renumber() {
    let mut net = graph(&["Slice node_Slice_31 x", "Relu node_relu node_Slice_31"]);
    (0..2).for_each(|node| set_scope(&mut net, node, "attn", "Attention"));
    let inserted = Operator { inserted: true, ..operator("Transpose_token_93", "Transpose", &[]) };
    let ran = profile([operator("node_Slice_31", "Split", &["Split"]), inserted, operator("node_relu", "Relu", &[])]);
    let labels: Vec<_> = annotated(&net, ran).operators.into_iter().filter_map(|operator| operator.label).collect();
    assert_eq!(labels, ["attn/Slice", "Transpose before attn/Relu", "attn/Relu"]);
}
