//! The form of variant that each plugin gets, made by the real scripts with ONNX Runtime's real tools.
//!
//! The scripts are called as wmk calls them. So a test can ask for a place that this machine is not: a Ryzen AI NPU,
//! or a CPU without VNNI.

mod evening;
mod models;
mod workshop;

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use wmk_onnx::{Builder, Data, ElementType, Model, Node, dims};

use self::models::*;
use self::workshop::Workshop;

const PLUGINS: [&str; 4] = ["onnxruntime", "openvino", "qnn", "ryzenai"];

fn products(model: &Model) -> Vec<&Node> {
    let nodes = model.graph.nodes.iter();
    let products: Vec<_> = nodes.filter(|node| ["MatMul", "Gemm", "Conv"].contains(&&*node.op_type)).collect();
    assert!(!products.is_empty());
    products
}

fn producer<'a>(model: &'a Model, tensor: &str) -> Option<&'a Node> {
    model.graph.nodes.iter().find(|node| node.outputs.iter().any(|output| output == tensor))
}

fn constant<'a>(model: &'a Model, name: &str) -> Option<&'a wmk_onnx::Tensor> {
    model.graph.initializers.iter().find(|tensor| tensor.name == name)
}

/// The integers of the products' weights.
fn weights(model: &Model) -> Vec<&wmk_onnx::Tensor> {
    let dequantizers = products(model).into_iter().map(|product| producer(model, &product.inputs[1]).unwrap());
    dequantizers.filter_map(|node| constant(model, &node.inputs[0])).collect()
}

fn activation_zero_points(model: &Model) -> Vec<&wmk_onnx::Tensor> {
    let quantizers = model.graph.nodes.iter().filter(|node| node.op_type == "QuantizeLinear");
    quantizers.map(|node| constant(model, &node.inputs[2]).unwrap()).collect()
}

fn type_names(tensors: &[&wmk_onnx::Tensor]) -> Vec<String> {
    let names: BTreeSet<_> = tensors.iter().map(|tensor| tensor.element.to_string()).collect();
    names.into_iter().collect()
}

fn bytes(tensor: &wmk_onnx::Tensor) -> &[u8] {
    match &tensor.data {
        Data::Inline(bytes) => bytes,
        other => panic!("{}: {other:?}", tensor.name),
    }
}

#[test]
fn a_transformer_is_whole_on_old_and_new_qualcomm_chips() {
    let workshop = transformer();
    for precision in ["int8", "w8a16"] {
        workshop.make_with("qnn", precision, fixed_dims());
        workshop.assert_whole("");
        assert!(workshop.sqnr_db() > 30.0, "{precision}");
        workshop.make("qnn", precision);
        workshop.assert_whole(&format!("--dim tokens={TOKENS}"));
        assert!(workshop.sqnr_db() > 30.0, "{precision}");
    }
}

#[test]
fn a_recipe_that_states_no_rules_for_operands_gets_them_all() {
    let workshop = transformer();
    let file = |more| {
        workshop.make_with("qnn", "int8", more);
        fs::read(workshop.sandbox.path("variant.onnx")).unwrap()
    };
    assert!(file(json!({"form": {"recipe": "qnn", "per_channel": true}})) == file(json!({})));
}

#[test]
fn each_rule_for_operands_changes_the_file_by_itself() {
    let workshop = transformer();
    let with_all = workshop.make("qnn", "int8");
    let rules = ["constants_second", "unsigned_norm_weights", "mixed_widths", "wide_constants"];
    for rule in rules {
        let all_but_one = Value::from_iter(rules.map(|other| (other, other != rule)));
        let form = json!({"recipe": "qnn", "per_channel": true, "operands": all_but_one});
        assert!(workshop.make_with("qnn", "int8", json!({"form": form})) != with_all, "{rule}");
        assert!(workshop.sqnr_db() > 20.0, "{rule}");
    }
}

#[test]
fn a_spelt_out_rms_norm_keeps_16_bits() {
    let mut net = Builder::new("rms");
    let x = net.input("x", ElementType::F32, dims![1, TOKENS, WIDTH]);
    let two = net.floats("two", &[], &[2.0]);
    let epsilon = net.floats("epsilon", &[], &[1e-6]);
    let squares = net.node("Pow", "/norm/Pow", &[&x, &two]);
    let mean = net.node_with("ReduceMean", "/norm/ReduceMean", &[&squares], [("axes", [-1].into())]);
    let mean = net.node("Add", "/norm/Add", &[&mean, &epsilon]);
    let root = net.node("Sqrt", "/norm/Sqrt", &[&mean]);
    let normed = net.node("Div", "/norm/Div", &[&x, &root]);
    let query = dense(&mut net, "query", &normed);
    let key = net.node_with("Transpose", "/Transpose", &[&normed], [("perm", [0, 2, 1].into())]);
    let scores = net.node("MatMul", "/MatMul", &[&query, &key]);
    let weights = net.node("Softmax", "/Softmax", &[&scores]);
    net.output(&normed, ElementType::F32, dims![1, TOKENS, WIDTH]);
    net.output(&weights, ElementType::F32, dims![1, TOKENS, TOKENS]);
    let mut with_outlier = noise(TOKENS * WIDTH, 1);
    with_outlier[0] = 20.0;
    let workshop = Workshop::new(&net).with_x(&[1, TOKENS, WIDTH], &with_outlier);
    workshop.make("qnn", "int8");
    assert!(workshop.sqnr_db() > 30.0);
    workshop.assert_whole("");
}

#[test]
fn without_vnni_onnx_runtime_gets_unsigned_weights_and_loses_nothing() {
    let workshop = transformer();
    assert_eq!(type_names(&weights(&workshop.make("onnxruntime", "int8"))), ["int8"]);
    let signed_db = workshop.sqnr_db();
    let model = workshop.make_with("onnxruntime", "int8", json!({"saturates_int8": true}));
    assert_eq!(type_names(&weights(&model)), ["uint8"]);
    assert!((workshop.sqnr_db() - signed_db).abs() < 0.5);
}

#[test]
fn without_vnni_openvino_gets_weights_too_small_to_saturate() {
    for workshop in [transformer(), convolution()] {
        let largest_pair_of_products = |place| {
            let model = workshop.make_with("openvino", "int8", place);
            let values = weights(&model).into_iter().flat_map(bytes).map(|&byte| i32::from(byte as i8).abs());
            2 * i32::from(u8::MAX) * values.max().unwrap()
        };
        assert!(largest_pair_of_products(json!({})) > i16::MAX.into());
        let full_db = workshop.sqnr_db();
        assert!(largest_pair_of_products(json!({"saturates_int8": true})) <= i16::MAX.into());
        // Rounding each weight by itself costs the convolution about 4 dB.
        let loss_db = full_db - workshop.sqnr_db();
        assert!(loss_db < 2.0, "{loss_db}");
    }
}

#[test]
fn a_transformer_for_ryzen_ai_is_a16w8_throughout_at_opset_17() {
    let workshop = transformer();
    for precision in ["int8", "w8a16"] {
        let model = workshop.make_with("ryzenai", precision, fixed_dims());
        assert_eq!(workshop.notes().contains("16 bits"), precision == "int8");
        assert_eq!(model.opset(), Some(17));
        assert_eq!(type_names(&activation_zero_points(&model)), ["uint16"]);
        assert_eq!(type_names(&weights(&model)), ["uint8"]);
        let nodes = &model.graph.nodes;
        for node in nodes.iter().filter(|node| !node.op_type.ends_with("uantizeLinear")) {
            let readers = nodes.iter().filter(|reader| reader.inputs.contains(&node.outputs[0]));
            let types: Vec<_> = readers.map(|reader| &reader.op_type).collect();
            assert_eq!(types, ["QuantizeLinear"], "after {}", node.name);
            assert_ne!(node.op_type, "Erf");
        }
        assert!(workshop.sqnr_db() > 30.0);
    }
}

#[test]
fn a_convolutional_model_for_ryzen_ai_is_symmetric() {
    let workshop = detector(1.0);
    let model = workshop.make("ryzenai", "int8");
    let zero_points: BTreeSet<_> = activation_zero_points(&model).into_iter().map(bytes).collect();
    assert_eq!(zero_points, BTreeSet::from([[128].as_slice()]));
    assert_eq!(type_names(&weights(&model)), ["int8"]);
    assert!(workshop.sqnr_db() > 30.0);
}

#[test]
fn a_model_that_needs_its_newer_opset_keeps_it_and_says_so() {
    let mut net = Builder::new("padded");
    net.opset("", 18);
    let x = net.input("x", ElementType::F32, dims![1, 4, WIDTH]);
    let y = dense(&mut net, "dense", &x);
    let pads = net.ints("pads", &[2], &[1, 1]);
    let axes = net.ints("axes", &[1], &[1]);
    let y = net.node("Pad", "/Pad", &[&y, &pads, "", &axes]);
    net.output(&y, ElementType::F32, dims![1, 6, WIDTH]);
    let workshop = Workshop::new(&net).with_x(&[1, 4, WIDTH], &noise(4 * WIDTH, 1));
    assert_eq!(workshop.make("ryzenai", "int8").opset(), Some(18));
    assert!(workshop.notes().contains("opset 18"));
}

#[test]
fn scores_beside_large_boxes_survive_in_every_form() {
    let workshop = detector(640.0);
    for plugin in PLUGINS {
        workshop.make(plugin, "int8");
        let sqnr_db = workshop.sqnr_db_from(FIRST_SCORE);
        assert!(sqnr_db > 30.0, "{plugin}: {sqnr_db}");
        if plugin == "qnn" {
            workshop.assert_whole("");
        }
    }
}

#[test]
fn a_part_too_small_for_16_bits_stays_in_float() {
    let workshop = detector(1e6);
    for (plugin, precision) in [("qnn", "int8"), ("qnn", "w8a16"), ("ryzenai", "w8a16"), ("onnxruntime", "w8a16")] {
        workshop.make(plugin, precision);
        let sqnr_db = workshop.sqnr_db_from(FIRST_SCORE);
        assert!(sqnr_db > 30.0, "{plugin} {precision}: {sqnr_db}");
        assert_eq!(workshop.notes().contains("/head/Concat stays in float"), plugin != "onnxruntime");
    }
}

#[test]
fn parts_of_like_size_keep_8_bits() {
    let model = detector(2.0).make("qnn", "int8");
    assert_eq!(type_names(&activation_zero_points(&model)), ["uint8"]);
}

/// As in speech synthesis: a predicted length is counted off in floats, and also sizes a Reshape.
#[test]
fn sizes_that_a_model_works_out_in_floats_still_agree() {
    let mut net = Builder::new("durations");
    let x = net.input("x", ElementType::F32, dims![1, WIDTH]);
    let durations = dense(&mut net, "durations", &x);
    let durations = net.node("Exp", "/Exp", &[&durations]);
    let durations = net.node("Ceil", "/Ceil", &[&durations]);
    let total = net.node_with("ReduceSum", "/ReduceSum", &[&durations], [("keepdims", 0.into())]);
    let zero = net.floats("zero", &[], &[0.0]);
    let one = net.floats("one", &[], &[1.0]);
    let frames = net.node("Range", "/Range", &[&zero, &total, &one]);
    let length = net.node_with("Cast", "/Cast", &[&total], [("to", 7.into())]);
    let axes = net.ints("axes", &[1], &[0]);
    let shape = net.node("Unsqueeze", "/Unsqueeze", &[&length, &axes]);
    let y = net.node("Reshape", "/Reshape", &[&frames, &shape]);
    net.output(&y, ElementType::F32, dims!["frames"]);
    let workshop = Workshop::new(&net).with_x(&[1, WIDTH], &noise(WIDTH, 1));
    for plugin in ["onnxruntime", "qnn"] {
        workshop.make(plugin, "int8");
        for seed in 1..4 {
            let sample = json!([workshop.floats("x", &[1, WIDTH], &noise(WIDTH, seed))]);
            let expected = workshop.output("net.onnx", &sample).len();
            let actual = workshop.output("variant.onnx", &sample).len();
            // A duration next to a whole number may be rounded the other way.
            assert!(expected.abs_diff(actual) <= 2, "{plugin}: {actual} frames, not {expected}");
        }
    }
}

#[test]
fn fused_nodes_are_named_after_their_layer() {
    let workshop = transformer();
    for (plugin, precision) in [("qnn", "int8"), ("ryzenai", "w8a16"), ("openvino", "w8a16")] {
        let model = workshop.make_with(plugin, precision, fixed_dims());
        let names: Vec<_> = model.graph.nodes.iter().map(|node| node.name.as_str()).collect();
        assert!(names.contains(&"/ffn/activation/Gelu") && names.contains(&"/ffn/up/MatMul"), "{plugin}: {names:?}");
        assert!(!names.iter().any(|name| name.contains("_token_") || name.contains("Fusion")), "{plugin}: {names:?}");
    }
}

#[test]
fn given_dimensions_are_written_into_the_file_and_others_stay_free() {
    let workshop = transformer();
    for precision in ["fp16", "int8"] {
        let graph = workshop.make_with("qnn", precision, fixed_dims()).graph;
        assert_eq!(graph.inputs[0].shape, Some(dims![1, TOKENS]));
        assert_eq!(graph.outputs[0].shape, Some(dims![1, TOKENS, WIDTH]));
        assert!(
            graph.nodes.iter().all(|node| !node.name.starts_with("/positions/") || node.op_type.contains("Linear"))
        );
        assert!(workshop.sqnr_db() > 30.0);
        let graph = workshop.make_with("qnn", precision, json!({"fixed_dims": {"ids.0": 1}})).graph;
        assert_eq!(graph.inputs[0].shape, Some(dims![1, "tokens"]));
    }
}

#[test]
fn a_models_own_metadata_is_kept() {
    let workshop = detector(1.0);
    // Field 14 of a ModelProto: the key `names`, with the value `giraffe`.
    let entry = b"\x72\x10\x0a\x05names\x12\x07giraffe";
    let model = fs::read(workshop.sandbox.path("net.onnx")).unwrap();
    workshop.sandbox.write("net.onnx", [model.as_slice(), entry].concat());
    workshop.make("qnn", "int8");
    let variant = fs::read(workshop.sandbox.path("variant.onnx")).unwrap();
    assert!(variant.windows(entry.len()).any(|window| window == entry));
}

/// A logarithm of magnitudes with a floor, then a dense layer.
fn log_spectrum() -> Builder {
    let mut net = Builder::new("spectrum");
    let x = net.input("x", ElementType::F32, dims![1, 4, WIDTH]);
    let magnitude = net.node("Abs", "/Abs", &[&x]);
    let log = net.node("Log", "/Log", &[&magnitude]);
    let floor = net.floats("floor", &[], &[-3.0]);
    let floored = net.node("Max", "/Max", &[&log, &floor]);
    let y = dense(&mut net, "dense", &floored);
    net.output(&y, ElementType::F32, dims![1, 4, WIDTH]);
    net
}

#[test]
fn an_infinity_that_the_model_itself_removes_stays_in_float() {
    let mut with_silence = noise(4 * WIDTH, 1);
    with_silence[5] = 0.0;
    let workshop = Workshop::new(&log_spectrum()).with_x(&[1, 4, WIDTH], &with_silence);
    for plugin in ["onnxruntime", "qnn"] {
        workshop.make(plugin, "int8");
        assert!(workshop.notes().contains("/Log"));
        assert!(workshop.sqnr_db() > 25.0, "{plugin}");
    }
}

#[test]
fn a_sample_that_is_not_finite_is_named_and_nothing_is_saved() {
    let mut workshop = Workshop::new(&log_spectrum()).with_x(&[1, 4, WIDTH], &noise(4 * WIDTH, 1));
    for bad in [f32::INFINITY, f32::NAN] {
        let mut values = noise(4 * WIDTH, 2);
        values[9] = bad;
        workshop.samples.truncate(1);
        workshop = workshop.with_x(&[1, 4, WIDTH], &values);
        let answer = workshop.ask("onnxruntime", "int8", json!({}));
        let message = answer["refused"]["message"].as_str().unwrap_or_default();
        assert!(message.contains("the input `x`") && message.contains("on 1.npz"), "{answer}");
        assert!(!workshop.sandbox.path("variant.onnx").exists());
    }
}

#[test]
fn a_mask_input_of_minus_infinity_still_masks() {
    let mut net = Builder::new("masked");
    let x = net.input("x", ElementType::F32, dims![1, TOKENS, WIDTH]);
    let bias = net.input("bias", ElementType::F32, dims![1, 1, TOKENS]);
    let key = net.node_with("Transpose", "/Transpose", &[&x], [("perm", [0, 2, 1].into())]);
    let query = dense(&mut net, "query", &x);
    let scores = net.node("MatMul", "/MatMul", &[&query, &key]);
    let masked = net.node("Add", "/Add", &[&scores, &bias]);
    let weights = net.node("Softmax", "/Softmax", &[&masked]);
    let y = net.node("MatMul", "/MatMul_1", &[&weights, &x]);
    net.output(&y, ElementType::F32, dims![1, TOKENS, WIDTH]);
    let mut workshop = Workshop::new(&net);
    let hidden: Vec<_> = (0..TOKENS).map(|token| if token < 4 { 0.0 } else { f32::NEG_INFINITY }).collect();
    let x = workshop.floats("x", &[1, TOKENS, WIDTH], &noise(TOKENS * WIDTH, 1));
    workshop.samples.push(json!([x, workshop.floats("bias", &[1, 1, TOKENS], &hidden)]));
    workshop.make("qnn", "int8");
    assert!(workshop.sqnr_db() > 20.0);
    workshop.assert_whole("");
}

#[test]
fn a_model_that_cannot_run_is_refused() {
    let workshop = Workshop::new(&log_spectrum()).with_x(&[1, 2, WIDTH], &noise(2 * WIDTH, 1));
    let answer = workshop.ask("onnxruntime", "fp16", json!({}));
    assert!(answer["refused"]["message"].as_str().unwrap().contains("can't run the model as it is"), "{answer}");
    assert!(!workshop.sandbox.path("variant.onnx").exists());
}

#[test]
fn a_model_that_is_all_inside_an_if_is_refused() {
    let branch = |name: &str| {
        let mut body = Builder::new(name);
        let y = dense(&mut body, name, "x");
        body.output(&y, ElementType::F32, dims![1, WIDTH]);
        body.into()
    };
    let mut net = Builder::new("merged");
    net.input("x", ElementType::F32, dims![1, WIDTH]);
    let is_first = net.input("is_first", ElementType::BOOL, dims![1]);
    let y = net.node_with("If", "/If", &[&is_first], [("then_branch", branch("a")), ("else_branch", branch("b"))]);
    net.output(&y, ElementType::F32, dims![1, WIDTH]);
    let mut workshop = Workshop::new(&net);
    let x = workshop.floats("x", &[1, WIDTH], &noise(WIDTH, 1));
    workshop.samples.push(json!([x, workshop.tensor("is_first", "bool", &[1], vec![1])]));
    let answer = workshop.ask("onnxruntime", "int8", json!({}));
    assert!(answer["refused"]["message"].as_str().unwrap_or_default().contains("no fp32 operator"), "{answer}");
}
