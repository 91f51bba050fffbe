//! What a node computed in, from its type and from the element types of its tensors.

use wmk_input::kernel::precision;
use wmk_plugin_api::{Operator, Role};

/// The node's [`Operator::precision`], where the profile shows it.
pub(crate) fn of_node(node: &Operator) -> Option<&'static str> {
    let op_type = &*node.op_type;
    let converts = matches!(node.role, Some(Role::Cast | Role::Quantize | Role::Dequantize));
    // What a block-quantised kernel computes in depends on attributes, which the profile leaves out.
    if converts || op_type.ends_with("NBits") || matches!(op_type, "GatherBlockQuantized" | "QMoE" | "Shape" | "Size") {
        return None;
    }
    let tensors = node.inputs.iter().chain(&node.outputs);
    let types = || tensors.clone().filter_map(|tensor| precision(tensor.element_type.as_deref()?));
    if is_integer_kernel(op_type) {
        // Its scales are floats, and so is the input of a kernel that quantises as it runs.
        return Some(if types().any(|precision| precision == "int16") { "int16" } else { "int8" });
    }
    // Indices, shapes and conditions are integers or booleans beside the data.
    types().find(|precision| precision.starts_with("fp") || *precision == "bf16").or_else(|| types().next())
}

fn is_integer_kernel(op_type: &str) -> bool {
    ["QLinear", "DynamicQuantize", "QOrdered"].iter().any(|prefix| op_type.starts_with(prefix))
        || op_type.contains("Integer")
        || matches!(op_type, "QGemm" | "QAttention")
}
