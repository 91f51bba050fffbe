//! Evening out a transformer's channels.

use serde_json::json;
use wmk_onnx::{Builder, ElementType, dims};

use super::workshop::{self, Workshop};
use super::{TOKENS, WIDTH, noise};

/// Attention, and then a dense layer whose input also goes round it. One channel of that input is fifty times the rest.
fn outlier_channel() -> Workshop {
    let mut net = Builder::new("outlier");
    net.opset("", 18);
    let x = net.input("x", ElementType::F32, dims![1, TOKENS, WIDTH]);
    let turned = net.node_with("Transpose", "/attention/Transpose", &[&x], [("perm", [0, 2, 1].into())]);
    let scores = net.node("MatMul", "/attention/MatMul", &[&x, &turned]);
    let shares = net.node("Softmax", "/attention/Softmax", &[&scores]);
    let mut gains = [1.0; WIDTH as usize];
    gains[0] = 50.0;
    let gains = net.floats("gains", &[WIDTH], &gains);
    let uneven = net.node("Mul", "/gain/Mul", &[&x, &gains]);
    let mut values = noise(WIDTH * WIDTH, 2);
    values[..WIDTH as usize].iter_mut().for_each(|weight| *weight /= 50.0);
    let weights = net.floats("dense.weight", &[WIDTH, WIDTH], &values);
    let y = net.node("MatMul", "/dense/MatMul", &[&uneven, &weights]);
    let residual = net.node("Add", "/output/Add", &[&y, &uneven]);
    net.output(&y, ElementType::F32, dims![1, TOKENS, WIDTH]);
    net.output(&residual, ElementType::F32, dims![1, TOKENS, WIDTH]);
    net.output(&shares, ElementType::F32, dims![1, TOKENS, TOKENS]);
    Workshop::new(&net).with_x(&[1, TOKENS, WIDTH], &noise(TOKENS * WIDTH, 1))
}

#[test]
fn a_transformers_outlier_channel_is_evened_by_a_mul_where_that_stays_in_float() {
    let workshop = outlier_channel();
    let evened = json!({"job": workshop::job(&["even_channels"])});
    workshop.make("onnxruntime", "int8");
    let plain_db = workshop.sqnr_db();
    let model = workshop.make_with("onnxruntime", "int8", evened.clone());
    assert!(model.graph.nodes.iter().any(|node| node.name == "/dense/MatMul_evening"));
    assert!(workshop.sqnr_db() > plain_db + 10.0, "{plain_db} dB without it, {} with it", workshop.sqnr_db());
    // On an NPU the Mul would get its input rounded already.
    assert_eq!(workshop.ask("qnn", "int8", evened), json!({"done": null}));
}
