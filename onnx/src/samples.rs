//! Small ready-made models with seeded weights.

use crate::{Builder, ElementType, dims};

/// The node that does most of the work in [`conv_net`].
pub const HEAVY_NODE: &str = "/body/heavy/Conv";
/// The multiply-accumulates of one run of [`conv_net`].
pub const CONV_NET_MACS: u64 = 32 * 32 * 32 * (3 * 9 + 32 * 49) + 16 * 16 * 16 * 32 + 16 * 32 + 32 * 10;
/// The node in the middle of [`split_net`] that Qualcomm's provider leaves to the CPU.
pub const UNSUPPORTED_NODE: &str = "/middle/Hardmax";
/// The rows of the embedding table in [`token_net`]. A larger token id makes a run fail.
pub const VOCABULARY: u64 = 100;

/// A classifier from `image` (1x3x32x32) to `logits`, in which [`HEAVY_NODE`] has 98% of the arithmetic.
pub fn conv_net() -> Builder {
    let mut net = Builder::new("conv_net");
    let x = net.input("image", ElementType::F32, dims![1, 3, 32, 32]);
    let x = conv(&mut net, "/stem/Conv", &x, [32, 3, 3]);
    let x = net.node("Relu", "/stem/Relu", &[&x]);
    let x = conv(&mut net, HEAVY_NODE, &x, [32, 32, 7]);
    let x =
        net.node_with("MaxPool", "/body/MaxPool", &[&x], [("kernel_shape", [2, 2].into()), ("strides", [2, 2].into())]);
    let x = conv(&mut net, "/body/light/Conv", &x, [16, 32, 1]);
    let x = net.node("Relu", "/body/light/Relu", &[&x]);
    let x = net.node("GlobalAveragePool", "/head/GlobalAveragePool", &[&x]);
    let x = net.node("Flatten", "/head/Flatten", &[&x]);
    let hidden = net.weights("head.hidden", &[16, 32]);
    let x = net.node("MatMul", "/head/MatMul", &[&x, &hidden]);
    let x = net.node("Tanh", "/head/Tanh", &[&x]);
    let weight = net.weights("head.weight", &[10, 32]);
    let bias = net.weights("head.bias", &[10]);
    net.node_with("Gemm", "/head/Gemm", &[&x, &weight, &bias], [("transB", 1.into())]);
    finish(net, "logits", dims![1, 10])
}

/// Two convolutions from `image` (1x3x16x16) to `features`, with [`UNSUPPORTED_NODE`] between them.
pub fn split_net() -> Builder {
    let mut net = Builder::new("split_net");
    let x = net.input("image", ElementType::F32, dims![1, 3, 16, 16]);
    let x = conv(&mut net, "/first/Conv", &x, [8, 3, 3]);
    let x = net.node("Relu", "/first/Relu", &[&x]);
    let x = net.node_with("Hardmax", UNSUPPORTED_NODE, &[&x], [("axis", 1.into())]);
    let x = conv(&mut net, "/second/Conv", &x, [8, 8, 3]);
    net.node("Relu", "/second/Relu", &[&x]);
    finish(net, "features", dims![1, 8, 16, 16])
}

/// Two feed-forward layers, 32 wide and 64 inside, over `input_ids` and `attention_mask`.
///
/// Both inputs have the dynamic shape `batch_size` x `sequence_length`.
pub fn token_net() -> Builder {
    let mut net = Builder::new("token_net");
    let ids = net.input("input_ids", ElementType::I64, dims!["batch_size", "sequence_length"]);
    let mask = net.input("attention_mask", ElementType::I64, dims!["batch_size", "sequence_length"]);
    let table = net.weights("embeddings.weight", &[VOCABULARY, 32]);
    let mut x = net.node("Gather", "/embeddings/Gather", &[&table, &ids]);
    for layer in ["/encoder/layer.0", "/encoder/layer.1"] {
        let wide = linear(&mut net, &format!("{layer}/up"), &x, [32, 64]);
        let wide = net.node("Relu", &format!("{layer}/Relu"), &[&wide]);
        let narrow = linear(&mut net, &format!("{layer}/down"), &wide, [64, 32]);
        x = net.node("Add", &format!("{layer}/Add"), &[&x, &narrow]);
    }
    let mask = net.node_with("Cast", "/mask/Cast", &[&mask], [("to", ElementType::F32.0.into())]);
    let last_axis = net.ints("mask.axes", &[1], &[2]);
    let mask = net.node("Unsqueeze", "/mask/Unsqueeze", &[&mask, &last_axis]);
    net.node("Mul", "/mask/Mul", &[&x, &mask]);
    finish(net, "hidden", dims!["batch_size", "sequence_length", 32])
}

/// A padded convolution with a bias.
fn conv(net: &mut Builder, name: &str, x: &str, [outputs, inputs, side]: [u64; 3]) -> String {
    let weight = net.weights(&format!("{name}.weight"), &[outputs, inputs, side, side]);
    let bias = net.weights(&format!("{name}.bias"), &[outputs]);
    let side = side.cast_signed();
    net.node_with(
        "Conv",
        name,
        &[x, &weight, &bias],
        [("kernel_shape", [side; 2].into()), ("pads", [side / 2; 4].into())],
    )
}

fn linear(net: &mut Builder, module: &str, x: &str, [inputs, outputs]: [u64; 2]) -> String {
    let weight = net.weights(&format!("{module}.weight"), &[inputs, outputs]);
    let bias = net.weights(&format!("{module}.bias"), &[outputs]);
    let product = net.node("MatMul", &format!("{module}/MatMul"), &[x, &weight]);
    net.node("Add", &format!("{module}/Add"), &[&product, &bias])
}

/// Makes the last node's result the model's output.
fn finish(mut net: Builder, output: &str, shape: Vec<crate::Dim>) -> Builder {
    if let Some(last) = net.graph_mut().nodes.last_mut() {
        last.outputs = vec![output.to_owned()];
    }
    net.output(output, ElementType::F32, shape);
    net
}
