//! The form of quantised model that a provider runs best.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How ONNX Runtime's static quantiser should write a model for a provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Quantization {
    /// A module of `onnxruntime.quantization.execution_providers` that builds the settings, such as `qnn`.
    pub recipe: Option<String>,
    /// Whether each output channel of a weight gets a scale of its own.
    pub per_channel: bool,
    /// Whether every operator of a transformer is quantised, and not its products alone. A recipe implies it.
    pub every_operator: bool,
    /// The ONNX operator set to write, 17 or later. Without it, the model's own is raised as far as it must be.
    pub opset: Option<u32>,
    /// Whether it multiplies by uint8 weights in integers, and exactly, on an x86 CPU without VNNI. If not, weights
    /// for such a CPU have 7 bits.
    pub exact_uint8_products: bool,
    /// The integer types of activations and weights.
    pub types: QuantizedTypes,
    /// Replaces `types` for a model with attention.
    pub transformer_types: Option<QuantizedTypes>,
    /// What its compiler asks of each operator's operands. Without it, a recipe implies every rule.
    pub operands: Option<Operands>,
}

/// How a form departs from asymmetric unsigned activations and symmetric int8 weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct QuantizedTypes {
    /// Whether activations have 16 bits even when 8 are asked for.
    pub wide_activations: bool,
    /// Whether an activation's zero lies in the middle of its type's range.
    pub symmetric_activations: bool,
    /// Whether weights are uint8, with a zero point.
    pub unsigned_weights: bool,
}

/// The rules that a provider's compiler has for operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Operands {
    /// Whether a MatMul's constant must be its second operand.
    pub constants_second: bool,
    /// Whether a LayerNormalization's weights must be uint8.
    pub unsigned_norm_weights: bool,
    /// Whether an 8-bit model may have 16-bit activations where it needs them. It takes a recipe to convert them.
    pub mixed_widths: bool,
    /// Whether a constant that meets such an activation must have 16 bits too, unless it is a weight.
    pub wide_constants: bool,
}
