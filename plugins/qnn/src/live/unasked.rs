//! Why ONNX Runtime never offered the provider a node. Its compiler is sound then, though it writes no op trace.

use std::path::Path;

use wmk_onnx::Model;
use wmk_plugin_api::{Fallback, FallbackCause, Finding, Opened};

use crate::codes;

/// Part of the warning that the runtime logs when it passes a provider over.
const OPSET_WARNING: &str = "ONNX opset not being supported by the layout transformer";
const LEAST_OPSET: i64 = 7;

/// Adds the cause to `opened`, and returns whether the model holds one.
pub fn explain(opened: &mut Opened, model: &Path, logged: &[String]) -> bool {
    let Some(placement) = &mut opened.placement else { return false };
    if placement.fallbacks.is_empty() {
        opened.findings.push(Finding::warning(
            codes::NOTHING_TO_RUN,
            "With its shapes fixed, the model's outputs are constants or its own inputs, so no node is left to \
             compile.",
            "Check that this is the file and the outputs that you meant.",
        ));
        return true;
    }
    let is_passed_over = logged.iter().any(|line| line.contains(OPSET_WARNING));
    let Some(model) = wmk_onnx::read(model).ok().filter(|_| is_passed_over) else { return false };
    blame_opset(&mut placement.fallbacks, &model);
    true
}

fn blame_opset(fallbacks: &mut [Fallback], model: &Model) {
    let opset = model.opset().unwrap_or_default();
    let step = match opset < LEAST_OPSET {
        true => format!("Convert the model to opset {LEAST_OPSET} or later, as with onnx.version_converter."),
        false => "Export the model at an earlier opset, such as 21.".to_owned(),
    };
    let mut unnamed: Vec<_> = model.graph.nodes.iter().filter(|node| node.name.is_empty()).collect();
    for fallback in fallbacks {
        let position = unnamed.iter().position(|node| fallback.name.is_empty() && node.op_type == fallback.op_type);
        if let Some(output) = position.and_then(|position| unnamed.remove(position).outputs.first()) {
            fallback.name.clone_from(output);
        }
        fallback.cause = FallbackCause::Unsupported;
        fallback.reason = Some(format!("ONNX Runtime offers QNN no node of a model at opset {opset}"));
        fallback.step = Some(step.clone());
    }
}
