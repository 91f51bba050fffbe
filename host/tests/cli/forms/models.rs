//! Small models with what makes real ones hard to quantise.

use serde_json::{Value, json};
use wmk_onnx::{Builder, Dim, ElementType, dims};

use super::workshop::Workshop;

pub const TOKENS: u64 = 16;
pub const WIDTH: u64 = 32;
pub const CELLS: u64 = 64;

pub fn noise(count: u64, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.f32() * 2.0 - 1.0).collect()
}

pub fn dense(net: &mut Builder, layer: &str, x: &str) -> String {
    let weights = net.weights(&format!("{layer}.weight"), &[WIDTH, WIDTH]);
    let bias = net.weights(&format!("{layer}.bias"), &[WIDTH]);
    let product = net.node("MatMul", &format!("/{layer}/MatMul"), &[x, &weights]);
    net.node("Add", &format!("/{layer}/Add"), &[&bias, &product])
}

pub fn norm(net: &mut Builder, layer: &str, x: &str) -> String {
    let scale = net.floats(&format!("{layer}.weight"), &[WIDTH], &[1.5; WIDTH as usize]);
    let bias = net.weights(&format!("{layer}.bias"), &[WIDTH]);
    net.node("LayerNormalization", &format!("/{layer}/LayerNormalization"), &[x, &scale, &bias])
}

/// Gelu, spelt out as exporters do before opset 20.
fn gelu(net: &mut Builder, x: &str) -> String {
    let root = net.floats("root", &[], &[std::f32::consts::SQRT_2]);
    let one = net.floats("one", &[], &[1.0]);
    let half = net.floats("half", &[], &[0.5]);
    let scaled = net.node("Div", "/ffn/activation/Div", &[x, &root]);
    let erf = net.node("Erf", "/ffn/activation/Erf", &[&scaled]);
    let gate = net.node("Add", "/ffn/activation/Add", &[&erf, &one]);
    let gated = net.node("Mul", "/ffn/activation/Mul", &[x, &gate]);
    net.node("Mul", "/ffn/activation/Mul_1", &[&gated, &half])
}

/// An encoder layer at opset 18, with a table, biases, constant queries, and positions worked out from a shape.
pub fn transformer() -> Workshop {
    let mut net = Builder::new("transformer");
    net.opset("", 18);
    let ids = net.input("ids", ElementType::I64, vec![Dim::Unknown, "tokens".into()]);
    let table = net.weights("table", &[WIDTH, WIDTH]);
    let words = net.node("Gather", "/embeddings/Gather", &[&table, &ids]);
    let shape = net.node("Shape", "/positions/Shape", &[&words]);
    let axis = net.ints("axis", &[], &[1]);
    let zeros = net.node("ConstantOfShape", "/positions/ConstantOfShape", &[&shape]);
    let steps = net.weights("steps", &[WIDTH]);
    let steps = net.node("Add", "/positions/Add", &[&zeros, &steps]);
    let angles = net.node("CumSum", "/positions/CumSum", &[&steps, &axis]);
    let positions = net.node("Sin", "/positions/Sin", &[&angles]);
    let x = net.node("Add", "/embeddings/Add", &[&words, &positions]);
    let x = norm(&mut net, "embeddings", &x);
    let [query, key, value] = ["query", "key", "value"].map(|layer| dense(&mut net, layer, &x));
    let key = net.node_with("Transpose", "/attention/Transpose", &[&key], [("perm", [0, 2, 1].into())]);
    let scores = net.node("MatMul", "/attention/MatMul", &[&query, &key]);
    let learned = net.weights("learned", &[1, TOKENS, WIDTH]);
    let prior = net.node("MatMul", "/prior/MatMul", &[&learned, &key]);
    let scores = net.node("Add", "/attention/Add", &[&scores, &prior]);
    let weights = net.node("Softmax", "/attention/Softmax", &[&scores]);
    let context = net.node("MatMul", "/attention/MatMul_1", &[&weights, &value]);
    let hidden = dense(&mut net, "ffn/up", &context);
    let hidden = gelu(&mut net, &hidden);
    let hidden = dense(&mut net, "ffn/down", &hidden);
    let sum = net.node("Add", "/output/Add", &[&hidden, &x]);
    let y = norm(&mut net, "output", &sum);
    let axes = net.ints("axes", &[1], &[0]);
    let y = net.node("ReduceMean", "/output/ReduceMean", &[&y, &axes]);
    net.output(&y, ElementType::F32, dims![1, "tokens", WIDTH]);
    let mut workshop = Workshop::new(&net);
    let ids = (0..TOKENS as i64).flat_map(|index| (index * 7 % WIDTH as i64).to_le_bytes()).collect();
    workshop.samples.push(json!([workshop.tensor("ids", "i64", &[1, TOKENS], ids)]));
    workshop
}

pub fn fixed_dims() -> Value {
    json!({"fixed_dims": {"ids.0": 1, "tokens": TOKENS}})
}

/// A head whose output is four rows of boxes up to `size`, then four of scores. A convolution reads them too.
pub fn detector(size: f32) -> Workshop {
    let mut net = Builder::new("detector");
    let x = net.input("x", ElementType::F32, dims![1, 8, 8, 8]);
    let [boxes, scores] = ["boxes", "scores"].map(|part| {
        let weights = net.weights(&format!("{part}.weight"), &[4, 8, 1, 1]);
        let logits = net.node("Conv", &format!("/{part}/Conv"), &[&x, &weights]);
        net.node("Sigmoid", &format!("/{part}/Sigmoid"), &[&logits])
    });
    let size = net.floats("size", &[], &[size]);
    let boxes = net.node("Mul", "/boxes/Mul", &[&boxes, &size]);
    let joined = net.node_with("Concat", "/head/Concat", &[&boxes, &scores], [("axis", 1.into())]);
    let turned = net.node_with("Transpose", "/head/Transpose", &[&joined], [("perm", [0, 1, 3, 2].into())]);
    let shape = net.ints("shape", &[3], &[1, 8, CELLS as i64]);
    let y = net.node("Reshape", "/head/Reshape", &[&turned, &shape]);
    net.output(&y, ElementType::F32, dims![1, 8, CELLS]);
    let weights = net.weights("mask.weight", &[1, 8, 1, 1]);
    let mask = net.node("Conv", "/mask/Conv", &[&joined, &weights]);
    net.output(&mask, ElementType::F32, dims![1, 1, 8, 8]);
    Workshop::new(&net).with_x(&[1, 8, 8, 8], &noise(8 * CELLS, 1))
}

/// One convolution, on channels that each vary little from pixel to pixel.
pub fn convolution() -> Workshop {
    let mut net = Builder::new("convolution");
    let x = net.input("x", ElementType::F32, dims![1, 8, 8, 8]);
    let weights = net.weights("weights", &[8, 8, 3, 3]);
    let y = net.node("Conv", "/Conv", &[&x, &weights]);
    net.output(&y, ElementType::F32, dims![1, 8, 6, 6]);
    let levels = noise(8, 1).into_iter().flat_map(|level| [level; CELLS as usize]);
    let pixels: Vec<_> = levels.zip(noise(8 * CELLS, 2)).map(|(level, grain)| level + grain / 10.0).collect();
    Workshop::new(&net).with_x(&[1, 8, 8, 8], &pixels)
}

pub const FIRST_SCORE: usize = 4 * CELLS as usize;
