//! Outputs that are not tensors of numbers, which ONNX Runtime makes on the CPU beside the emulator's partition.

use tempfile::TempDir;
use wmk_onnx::{Builder, dims};
use wmk_plugin_api::{DeviceKind, ElementType, Plugin, Run, Tensor};
use wmk_plugin_qnn::Qnn;

use crate::protobuf::{field, with_untyped_output};
use crate::requests::{self, floats, read_floats};
use crate::take_turn;

/// A model whose emulated part negates `[-1, -20]`, and the name of that result.
fn negation() -> (Builder, String) {
    let mut net = Builder::new("outputs");
    let x = net.input("x", wmk_onnx::ElementType::F32, dims![1, 2]);
    let y = net.node("Neg", "negate", &[&x]);
    (net, y)
}

fn written(folder: &TempDir, model: Vec<u8>, output: &str) -> Vec<Tensor> {
    let _turn = take_turn();
    let request = requests::open::<Qnn>(folder, DeviceKind::Emulator, vec![floats(folder, "x", &[1, 2], &[-1., -20.])]);
    std::fs::write(&request.model, with_untyped_output(model, output)).unwrap();
    let (mut session, _) = Qnn.open(&request).unwrap();
    session.run(&Run::default()).unwrap();
    session.write_outputs(&request.work_dir).unwrap()
}

fn forms(tensors: &[Tensor]) -> Vec<(&str, ElementType, &[u64])> {
    tensors.iter().map(|tensor| (&*tensor.name, tensor.element_type, &*tensor.shape)).collect()
}

fn bytes(tensor: &Tensor) -> Vec<u8> {
    std::fs::read(&tensor.path).unwrap()
}

fn rounded(tensor: &Tensor) -> Vec<f32> {
    read_floats(tensor).into_iter().map(f32::round).collect()
}

#[test]
fn each_string_follows_its_length() {
    let folder = TempDir::new().unwrap();
    let (mut net, y) = negation();
    let whole = net.node_with("Cast", "whole", &[&y], [("to", wmk_onnx::ElementType::I32.0.into())]);
    let text = net.node_with("Cast", "text", &[&whole], [("to", wmk_onnx::ElementType::STRING.0.into())]);
    let tensors = written(&folder, net.to_bytes(), &text);
    assert_eq!(forms(&tensors), [("text_output_0", ElementType::String, &[1, 2][..])]);
    assert_eq!(bytes(&tensors[0]), [&1_u64.to_le_bytes()[..], b"1", &2_u64.to_le_bytes(), b"20"].concat());
}

#[test]
fn a_sequence_is_its_length_and_then_its_items() {
    let folder = TempDir::new().unwrap();
    let (mut net, y) = negation();
    let list = net.node("SequenceConstruct", "list", &["x", &y]);
    let tensors = written(&folder, net.to_bytes(), &list);
    let expected = [
        ("list_output_0", ElementType::I64, &[][..]),
        ("list_output_0[0]", ElementType::F32, &[1, 2]),
        ("list_output_0[1]", ElementType::F32, &[1, 2]),
    ];
    assert_eq!(forms(&tensors), expected);
    assert_eq!(bytes(&tensors[0]), 2_i64.to_le_bytes());
    assert_eq!(rounded(&tensors[1]), [-1.0, -20.0]);
    assert_eq!(rounded(&tensors[2]), [1.0, 20.0]);
}

#[test]
fn a_map_in_a_sequence_is_its_keys_and_its_values() {
    let folder = TempDir::new().unwrap();
    let (mut net, y) = negation();
    let scores = net.node_with("ZipMap", "scores", &[&y], [("classlabels_int64s", [3, 7].into())]);
    net.graph_mut().nodes[1].domain = "ai.onnx.ml".to_owned();
    net.opset("ai.onnx.ml", 1);
    let tensors = written(&folder, net.to_bytes(), &scores);
    let expected = [
        ("scores_output_0", ElementType::I64, &[][..]),
        ("scores_output_0[0].keys", ElementType::I64, &[2]),
        ("scores_output_0[0].values", ElementType::F32, &[2]),
    ];
    assert_eq!(forms(&tensors), expected);
    assert_eq!(bytes(&tensors[1]), [3_i64.to_le_bytes(), 7_i64.to_le_bytes()].concat());
    assert_eq!(rounded(&tensors[2]), [1.0, 20.0]);
}

#[test]
fn an_absent_optional_is_an_empty_tensor() {
    let folder = TempDir::new().unwrap();
    let (mut net, y) = negation();
    net.output(&y, wmk_onnx::ElementType::F32, dims![1, 2]);
    // The builder has no attribute that holds a type. This one's kind (field 20) is 13, and it holds a float tensor's.
    let float_tensor = field(1, &[1 << 3, 1]);
    let attribute = [field(1, b"type"), field(14, &float_tensor), vec![0xA0, 0x01, 13]].concat();
    let node = [field(2, b"none"), field(4, b"Optional"), field(5, &attribute)].concat();
    let model = [field(7, &field(1, &node)), net.to_bytes()].concat();
    let tensors = written(&folder, model, "none");
    assert_eq!(forms(&tensors)[0], ("none", ElementType::F32, &[0][..]));
    assert!(bytes(&tensors[0]).is_empty());
}
