//! What a QNN node's name and type say about it, and about the ONNX nodes behind it.
//!
//! ```text
//! conv1_token_7           ONNX Runtime rewrote `conv1`, usually for another layout
//! conv1_token_7_2         the provider's counter, which looks like an exporter's `Add_2`
//! act/Div_2               a fused node is named after one member: this is a whole Gelu
//! Relu3                   the model's fourth node, which has no name; the op trace calls every such Relu `Relu0`
//! Transpose_token_12      inserted by ONNX Runtime
//! input_ids_cast_int32    inserted by the provider, and named after a tensor
//! OpId_60                 has no name: the backend added it, and the op trace doesn't know it
//! _layer_0_MatMul         Qualcomm's converter writes `_` for `/` and `.`
//! ```

use wmk_plugin_api::{Class, Operator, Role};

use crate::log::Node;
use crate::op_trace::Traced;

/// A QNN type, and the ONNX types whose work it does.
type Equivalence = (&'static str, &'static [&'static str]);

/// Types that no fused node is named after, so that a name ending in one can be trusted.
const PLAIN_TYPES: &[Equivalence] = &[
    ("Conv2d", &["Conv"]),
    ("Conv1d", &["Conv"]),
    ("Conv3d", &["Conv"]),
    ("DepthWiseConv2d", &["Conv"]),
    ("TransposeConv2d", &["ConvTranspose"]),
    ("TransposeConv3d", &["ConvTranspose"]),
    ("MatMul", &["MatMul", "Einsum"]),
    ("FullyConnected", &["Gemm", "MatMul"]),
    ("PoolMax2d", &["MaxPool", "GlobalMaxPool"]),
    ("PoolAvg2d", &["AveragePool", "GlobalAveragePool"]),
    ("Softmax", &["Softmax"]),
    ("Relu", &["Relu"]),
    ("Tanh", &["Tanh"]),
    ("Concat", &["Concat"]),
    ("Gather", &["Gather"]),
    ("Cast", &["Cast"]),
    ("Transpose", &["Transpose"]),
    ("Quantize", &["QuantizeLinear"]),
    ("Dequantize", &["DequantizeLinear"]),
    ("ElementWiseAdd", &["Add", "Sum"]),
    ("ElementWiseSubtract", &["Sub"]),
];
const OTHER_TYPES: &[Equivalence] = &[
    ("ElementWiseMultiply", &["Mul"]),
    ("ElementWiseDivide", &["Div"]),
    ("Reshape", &["Reshape", "Flatten", "Squeeze", "Unsqueeze"]),
    ("StridedSlice", &["Slice"]),
];

/// Endings of the nodes that the provider and the converter put around another, and their types.
const HELPERS: [(&str, &str); 6] = [
    ("_cast_int32", "Cast"),
    ("_cast_int64", "Cast"),
    ("_pre_reshape", "Reshape"),
    ("_post_reshape", "Reshape"),
    ("_nchw", "Transpose"),
    ("_nhwc", "Transpose"),
];

/// The operator for `node`, and whether its type was only read off its name.
pub fn operator(node: &Node, stated_type: Option<&str>, traced: Option<&Traced>) -> (Operator, bool) {
    let name = &*node.name;
    if node.is_boundary {
        let mut operator = Operator::new(name, name);
        operator.class = Class::Transfer;
        operator.role = Some(if name == "Input" { Role::Input } else { Role::Output });
        operator.origin.inserted = true;
        return (operator, false);
    }
    if node.is_unnamed() {
        let mut operator = Operator::new(name, stated_type.unwrap_or("Unnamed"));
        operator.origin.inserted = true;
        return (operator, false);
    }
    let stated_type = traced.map(|traced| &*traced.op_type).or(stated_type).filter(|stated| !stated.is_empty());
    let sources = traced.map_or(&node.sources, |traced| &traced.sources);
    let op_type = stated_type.or_else(|| type_from_name(name)).unwrap_or_default();
    let mut operator = Operator::new(name, op_type);
    operator.role = role(op_type);
    operator.precision = traced.and_then(|traced| traced.precision).map(str::to_owned);

    let unnamed = label_of_unnamed(without_counter(name), sources);
    let is_named_after = |source: &String| source == name || source == without_counter(name) || unnamed.is_some();
    let serves_another = traced.is_some_and(|traced| traced.shares_sources)
        && !sources.iter().any(is_named_after)
        && (operator.role.is_some() || op_type == "Reshape");
    if op_type.starts_with("SystemService") {
        operator.class = Class::Other;
        operator.origin.inserted = true;
    } else if serves_another || helper_type(name).is_some() || is_inserted(name) {
        operator.origin.inserted = true;
    } else {
        let origin = &mut operator.origin;
        origin.nodes =
            sources.iter().filter(|source| !is_inserted(source)).flat_map(|name| certain_spellings(name)).collect();
        origin.names = spellings(name);
        if origin.names.len() == 1 && without_counter(name) != name {
            origin.names.extend(spellings(without_counter(name)));
        }
        match unnamed {
            Some(label) => origin.names.push(label),
            None => origin.tensors = traced.map(|traced| traced.outputs.clone()).unwrap_or_default(),
        }
        let mut types = PLAIN_TYPES.iter().chain(OTHER_TYPES);
        let onnx_types = types.find(|(known, _)| Some(*known) == stated_type).map(|(_, types)| *types);
        origin.onnx_types = onnx_types.unwrap_or_default().iter().map(|&name| name.to_owned()).collect();
    }
    (operator, stated_type.is_none() && !op_type.is_empty())
}

/// `Relu_3`, as ONNX Runtime and the host know the node, for a `Relu3` that the op trace derives from `Relu0`.
fn label_of_unnamed(name: &str, sources: &[String]) -> Option<String> {
    let (op_type, index) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let is_unnamed = !index.is_empty()
        && op_type.bytes().all(|byte| byte.is_ascii_alphabetic())
        && sources.iter().any(|source| source.strip_prefix(op_type) == Some("0"));
    is_unnamed.then(|| format!("{op_type}_{index}"))
}

fn role(op_type: &str) -> Option<Role> {
    match op_type {
        "Transpose" => Some(Role::Layout),
        "Quantize" => Some(Role::Quantize),
        "Dequantize" => Some(Role::Dequantize),
        "Cast" | "Convert" => Some(Role::Cast),
        _ => None,
    }
}

/// The type that an exporter's name ends in, unless a fused node could carry that name too.
fn type_from_name(name: &str) -> Option<&'static str> {
    if let Some(op_type) = helper_type(name) {
        return Some(op_type);
    }
    let is_decoration = |word: &&str| *word == "token" || word.bytes().all(|byte| byte.is_ascii_digit());
    let word = name.rsplit(['/', '_']).find(|word| !is_decoration(word))?;
    PLAIN_TYPES.iter().find(|(_, onnx_types)| onnx_types.contains(&word)).map(|(op_type, _)| *op_type)
}

fn helper_type(name: &str) -> Option<&'static str> {
    HELPERS.iter().find(|(ending, _)| without_counter(name).ends_with(ending)).map(|(_, op_type)| *op_type)
}

/// Whether ONNX Runtime's optimiser made the node up. It names such nodes after their type alone.
fn is_inserted(name: &str) -> bool {
    let stem = name.split("_token_").next().unwrap_or(name);
    matches!(stem, "Transpose" | "Squeeze" | "Unsqueeze" | "QuantizeLinear" | "DequantizeLinear")
        || name.starts_with("gemm_input_reshape")
        || name.starts_with("gemm_output_reshape")
}

/// `name`, then the names that it may have had before ONNX Runtime rewrote the node.
fn spellings(name: &str) -> Vec<String> {
    wmk_ort_trace::origin(name, "").names
}

/// As [`spellings`], without those that could be another node's name: `fc_bn` need not have been `fc`.
fn certain_spellings(name: &str) -> impl Iterator<Item = String> {
    let is_decoration = |tail: &str| ["_token_", "/", "_new_reshape"].iter().any(|start| tail.starts_with(start));
    let is_certain =
        move |spelling: &String| spelling == name || name.strip_prefix(spelling).is_some_and(is_decoration);
    spellings(name).into_iter().filter(is_certain)
}

fn without_counter(name: &str) -> &str {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    stem.strip_suffix('_').filter(|_| stem.len() < name.len()).unwrap_or(name)
}
