//! Operands that QNN reads while compiling, and that must therefore be constants.

use super::subject::Subject;

/// An operator's inputs in order, by ONNX's names. Those that may vary are empty.
fn fixed_operands(op_type: &str) -> &'static [&'static str] {
    match op_type {
        "BatchNormalization" => &["", "scale", "B", "input_mean", "input_var"],
        "BlackmanWindow" | "HammingWindow" | "HannWindow" => &["size"],
        "CenterCropPad" | "Expand" | "Reshape" => &["", "shape"],
        "Clip" => &["", "min", "max"],
        "ConstantOfShape" => &["input"],
        "CumSum" => &["", "axis"],
        "DequantizeLinear" | "QuantizeLinear" => &["", "scale", "zero_point"],
        "MaxRoiPool" => &["", "rois"],
        "MelWeightMatrix" => &["num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz"],
        "OneHot" => &["", "depth", "values"],
        "Pad" => &["", "pads", "constant_value"],
        "QLinearConv" => {
            &["", "x_scale", "x_zero_point", "w", "w_scale", "w_zero_point", "y_scale", "y_zero_point", "B"]
        }
        "QLinearMatMul" => &["", "a_scale", "a_zero_point", "", "b_scale", "b_zero_point", "y_scale", "y_zero_point"],
        "Range" => &["start", "limit", "delta"],
        "Resize" => &["", "", "scales", "sizes"],
        "Slice" => &["", "starts", "ends", "axes", "steps"],
        "Split" => &["", "split"],
        "Squeeze" | "Unsqueeze" => &["", "axes"],
        "Tile" => &["", "repeats"],
        "TopK" => &["", "K"],
        reduction if reduction.starts_with("Reduce") => &["", "axes"],
        _ => &[],
    }
}

/// What does the same with operands that do vary.
fn alternative(op_type: &str) -> Option<&'static str> {
    match op_type {
        "BatchNormalization" => Some("write it as (x - mean) / Sqrt(var + epsilon) * scale + B"),
        "Clip" => Some("write it as Min(Max(x, min), max)"),
        "Slice" => Some("take a window of fixed length with Gather, from the start plus a constant range"),
        _ => None,
    }
}

/// Whether the reason can be that an operand varies. The provider has a dozen wordings for that.
pub fn is_the_reason(subject: &Subject) -> bool {
    let reason = subject.reason.to_ascii_lowercase();
    // An operator that QNN lacks is folded away if all of its operands are constants.
    let would_fold = subject.is_missing() && fixed_operands(subject.op_type).iter().all(|role| !role.is_empty());
    would_fold || ["constant", "dynamic", "initializer", "cannot get shape"].iter().any(|word| reason.contains(word))
}

pub fn step(subject: &Subject) -> Option<String> {
    let roles = fixed_operands(subject.op_type).iter().enumerate().filter(|(_, role)| !role.is_empty());
    let operands = roles.filter_map(|(position, role)| Some((role, subject.operand(position)?)));
    let varying = operands.filter(|(_, operand)| operand.varies);
    let names: Vec<String> = varying
        .map(|(role, operand)| match operand.name == *role {
            true => format!("`{role}`"),
            false => format!("`{role}` ({})", operand.name),
        })
        .collect();
    let (last, others) = names.split_last()?;
    let op_type = subject.op_type;
    let (step, condition) = match others {
        [] => (format!("Make the {op_type}'s input {last} a constant."), "If it must vary"),
        _ => {
            let others = others.join(", ");
            (format!("Make the {op_type}'s inputs {others} and {last} constants."), "If they must vary")
        }
    };
    Some(match alternative(op_type) {
        Some(alternative) => format!("{step} {condition}, {alternative}."),
        None => step,
    })
}
