//! How AMD's VitisAI provider names the layers that it runs on the NPU.
//!
//! ```text
//! subgraph_(/head/Conv)_fix                  after a node
//! subgraph_(/head/Conv_output_0_vaip_31)     after a tensor, with a counter
//! subgraph_(images)_upload_0                 a step that the compiler added to one
//! ```

use wmk_plugin_api::{Class, DeviceKind, Operator, Role};

/// The operator for one of VitisAI's layers. `layer_type`, such as `conv2d-fix`, may be empty.
pub fn vitis_layer(name: &str, layer_type: &str) -> Operator {
    let (inner, tail) = split_bracket(name).unwrap_or((name, ""));
    let mut operator = Operator::new(format!("{inner}{}", if tail == "_fix" { "" } else { tail }), layer_type);
    operator.device = Some(DeviceKind::Npu);

    let kind = layer_type.strip_suffix("-fix").unwrap_or(layer_type);
    // An intermediate result can be downloaded and uploaded again, so the last step counts.
    let last_step = || tail.rsplit('_').find(|step| matches!(*step, "upload" | "download"));
    operator.role = match if kind.is_empty() { last_step().unwrap_or_default() } else { kind } {
        "upload" => Some(Role::Input),
        "download" => Some(Role::Output),
        "transpose" => Some(Role::Layout),
        _ => None,
    };
    if matches!(operator.role, Some(Role::Input | Role::Output)) {
        // It is named after the tensor that it moves, whose node may well run on the CPU.
        operator.class = Class::Transfer;
        operator.origin.inserted = true;
        return operator;
    }
    let is_counter = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let tensor = inner.rsplit_once("_vaip_").filter(|(_, counter)| is_counter(counter)).map(|(tensor, _)| tensor);
    let origin = &mut operator.origin;
    origin.names.extend(tensor.is_none().then(|| inner.to_owned()));
    let tensor = tensor.unwrap_or(inner);
    // The quantiser names its tensors after the one that they stand for.
    let unquantised = ["_DequantizeLinear_Output", "_QuantizeLinear_Output", "_QuantizeLinear_Input"];
    let unquantised = unquantised.iter().find_map(|suffix| tensor.strip_suffix(suffix));
    origin.tensors = std::iter::once(tensor).chain(unquantised).map(str::to_owned).collect();
    origin.onnx_types = onnx_types(kind).iter().map(|&name| name.to_owned()).collect();
    operator
}

/// What the first bracket holds, which may have brackets of its own, and what follows it.
fn split_bracket(name: &str) -> Option<(&str, &str)> {
    let rest = name.strip_prefix("subgraph_(")?;
    let mut depth = 1_i64;
    let end = rest.find(|character| {
        depth += i64::from(character == '(') - i64::from(character == ')');
        depth == 0
    })?;
    Some((&rest[..end], &rest[end + 1..]))
}

fn onnx_types(kind: &str) -> &'static [&'static str] {
    match kind {
        "conv2d" | "depthwise-conv2d" => &["Conv", "Gemm", "MatMul"],
        "transposed-conv2d" => &["ConvTranspose"],
        "pool" => &["MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"],
        "concat" => &["Concat"],
        "transpose" => &["Transpose"],
        "reshape" => &["Reshape", "Flatten"],
        "strided_slice" => &["Slice", "Split"],
        "upsample" => &["Resize", "Upsample"],
        _ => &[],
    }
}
