//! What the names and types of the optimised graph say about the model's own nodes.

use wmk_plugin_api::{Origin, Role};

/// What optimisers and the quantiser append to the name of a node that they replace.
const NODE_SUFFIXES: &[&str] =
    &["/", "/duplicated", "_new_reshape", "_quant", "_bn", "_mul", "_fused", "_transformed", "_FusedMatMulAndScale"];
/// What they put before it.
const NODE_PREFIXES: &[&str] = &["fused ", "fused_"];
/// What the blocked-layout optimiser appends to the name of a node's output, to name the node that replaces it.
const TENSOR_SUFFIXES: &[&str] = &["_bn_nchwc", "_mul_nchwc", "_nchwc"];
const CAST_PREFIX: &str = "InsertedPrecisionFreeCast_";

const MATRIX_PRODUCTS: &[&str] = &["MatMul", "Gemm", "MatMulInteger", "QLinearMatMul"];
const CONVOLUTIONS: &[&str] = &["Conv", "QLinearConv", "ConvInteger"];

/// Clues to the model's nodes behind a node of ONNX Runtime's optimised graph. `op_type` may be empty.
pub fn origin(name: &str, op_type: &str) -> Origin {
    let mut origin = Origin::default();
    origin.names = std::iter::successors(Some(name), |name| undecorated(name)).take(16).map(str::to_owned).collect();
    let tensor = |name: &String| TENSOR_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).map(str::to_owned);
    let tensors = origin.names.iter().find_map(tensor);
    origin.tensors = std::iter::successors(tensors, |name| without_token(name).map(str::to_owned)).take(4).collect();
    // Where the CPU has no fp16 kernel, the runtime casts around the node and renames its output.
    let uncast = origin.tensors.iter().filter_map(|tensor| tensor.strip_prefix(CAST_PREFIX)).map(str::to_owned);
    origin.tensors.extend(uncast.collect::<Vec<_>>());
    let inlined = origin.names.last().map(|name| names_in_function(name)).unwrap_or_default();
    origin.names.extend(inlined);
    origin.inserted = is_inserted(name, op_type);
    origin.onnx_types = onnx_types(op_type);
    origin
}

/// What an inlined node may be called in its function: `_inlfunc_Block_mm` is `mm` at the first call of `Block`, and
/// `_inlfunc_Block_token_0_mm` at the next. Either name may hold `_`, so each split is a candidate.
fn names_in_function(name: &str) -> Vec<String> {
    let Some(rest) = name.strip_prefix("_inlfunc_") else { return Vec::new() };
    let numbered = rest.split_once("_token_").and_then(|(_, rest)| rest.split_once('_'));
    match numbered.filter(|(number, _)| number.parse::<u64>().is_ok()) {
        Some((_, node)) => vec![node.to_owned()],
        None => rest.match_indices('_').take(8).map(|(at, _)| rest[at + 1..].to_owned()).collect(),
    }
}

/// The name with its outermost decoration taken off.
fn undecorated(name: &str) -> Option<&str> {
    let without_pass = || name.rsplit_once('/').filter(|(_, pass)| is_optimiser(pass)).map(|(node, _)| node);
    without_token(name)
        .or_else(|| NODE_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)))
        .or_else(without_pass)
        .or_else(|| NODE_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)))
        .filter(|name| !name.is_empty())
}

fn is_optimiser(pass: &str) -> bool {
    pass.starts_with(char::is_uppercase) && ["Fusion", "Transformer"].iter().any(|ending| pass.ends_with(ending))
}

/// The runtime makes a name unique with `_token_N`.
fn without_token(name: &str) -> Option<&str> {
    let (base, number) = name.rsplit_once("_token_")?;
    (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())).then_some(base)
}

fn is_inserted(name: &str, op_type: &str) -> bool {
    let base = without_token(name).unwrap_or(name);
    match op_type {
        "ReorderInput" | "ReorderOutput" | "MemcpyFromHost" | "MemcpyToHost" => true,
        // Exporters number or qualify their names; the layout optimiser uses the bare type.
        "Transpose" => base == op_type,
        "Reshape" => matches!(base, "gemm_input_reshape" | "gemm_output_reshape"),
        "Cast" => name.starts_with("Inserted"),
        _ => false,
    }
}

fn onnx_types(op_type: &str) -> Vec<String> {
    let plain = ["QLinear", "Nhwc", "Fused"].iter().fold(op_type, |name, prefix| name.trim_start_matches(prefix));
    let others = match plain {
        "Conv" => CONVOLUTIONS,
        "MatMul" | "Gemm" | "QGemm" | "MatMulIntegerToFloat" | "DynamicQuantizeMatMul" | "MatMulNBits" => {
            MATRIX_PRODUCTS
        }
        "Attention" | "QAttention" | "MultiHeadAttention" => &["Softmax"],
        "Gelu" | "BiasGelu" | "FastGelu" => &["Gelu", "Erf", "Tanh"],
        "QuickGelu" => &["Sigmoid"],
        "BiasSoftmax" => &["Softmax"],
        "LayerNormalization" | "SkipLayerNormalization" | "EmbedLayerNormalization" => &["LayerNormalization", "Sqrt"],
        "SimplifiedLayerNormalization" | "SkipSimplifiedLayerNormalization" => &["RMSNormalization", "Sqrt"],
        _ => &[plain],
    };
    let others = others.iter().copied().filter(|&other| other != op_type);
    std::iter::once(op_type).chain(others).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// How a node of this type moves or converts data, if that is all it does.
pub(crate) fn role(op_type: &str) -> Option<Role> {
    Some(match op_type {
        "Transpose" | "ReorderInput" | "ReorderOutput" => Role::Layout,
        "QuantizeLinear" | "DynamicQuantizeLinear" => Role::Quantize,
        "DequantizeLinear" => Role::Dequantize,
        "Cast" => Role::Cast,
        "MemcpyFromHost" => Role::Input,
        "MemcpyToHost" => Role::Output,
        _ => return None,
    })
}
