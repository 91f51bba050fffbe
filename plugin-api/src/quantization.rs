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
}
