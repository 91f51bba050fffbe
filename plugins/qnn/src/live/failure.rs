//! Gives a failed compile its true cause, where ONNX Runtime's error has none or a misleading one.

use std::collections::BTreeMap;

use wmk_plugin_api::{Error, Open};

use super::options::SOC_MODEL;
use super::targets;
use crate::op_trace::OpTrace;
use crate::placement;

/// How many of the provider's reasons an error quotes.
const QUOTED_REASONS: usize = 5;

/// A node that QNN took at first and rejected later, which fails the whole model.
///
/// QNN validates a convolution or a pooling only after ONNX Runtime has rewritten it to channels last. The CPU can't
/// run that form, and the runtime's error blames its own layout transformer.
pub struct Rejection {
    /// As the model names it.
    pub node: String,
    pub cause: String,
    step: &'static str,
}

impl Rejection {
    /// `logged` are the runtime's warnings, which alone hold QNN's error code.
    pub fn find(error: &Error, request: &Open, logged: &[String]) -> Option<Self> {
        let (before, _) = error.message.split_once("was inserted using the NHWC format")?;
        let (rewritten, rest) = before.split_once("Node '")?.1.rsplit_once("' OpType:")?;
        let node = rewritten.rsplit_once("_token_").map_or(rewritten, |(node, _)| node);
        let op_type = rest.split(' ').next()?;
        let named = if node.is_empty() { format!("an unnamed {op_type}") } else { format!("{op_type} `{node}`") };
        let validation = logged.iter().find(|line| line.contains(&format!("node `{rewritten}")));
        let code = validation.and_then(|line| line.rsplit_once("error code ")).map(|(_, code)| code);
        let code = code.map(|code| format!(" (validation error {code})")).unwrap_or_default();

        let (cause, step) = if targets::limits(request.options.get(SOC_MODEL)).quantized_only && is_float(request, node)
        {
            let cause = format!("this chip's NPU has no floating-point arithmetic, so QNN rejects {named}{code}");
            (cause, "Quantise the model, for example with `--precision int8`.")
        } else {
            let cause = format!("QNN rejects {named}{code} only once it is channels last, too late for a fallback");
            (cause, "Check its attributes and types against the NPU's. A chip without fp16 needs a quantised model.")
        };
        Some(Self { node: node.to_owned(), cause, step })
    }
}

/// Whether the node is not one that reads a dequantised tensor.
fn is_float(request: &Open, name: &str) -> bool {
    let nodes = wmk_onnx::read(&request.model).map(|model| model.graph.nodes).unwrap_or_default();
    let input = nodes.iter().find(|node| node.name == name).and_then(|node| node.inputs.first());
    !nodes.iter().any(|node| node.op_type == "DequantizeLinear" && node.outputs.first() == input)
}

/// The error of a session that didn't open, with what the provider's log and op trace add to it.
pub fn explain(error: Error, request: &Open, logged: &[String], trace: Option<&OpTrace>) -> Error {
    if let Some(Rejection { cause, step, .. }) = Rejection::find(&error, request, logged) {
        return Error::failed(format!("cannot compile {}: {cause}\n{step}", request.model.display()));
    }
    let Some(trace) = trace.filter(|trace| trace.supported_nodes == Some(0)) else { return error };
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    for fallback in placement::refused(trace) {
        reasons.entry(fallback.reason.unwrap_or_else(|| "no reason given".to_owned())).or_default().push(fallback.name);
    }
    let mut reasons: Vec<_> = reasons.into_iter().collect();
    reasons.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
    let describe = |(reason, nodes): &(String, Vec<String>)| match nodes.len() {
        1 => format!("{}: {reason}", nodes[0]),
        count => format!("{} and {} more: {reason}", nodes[0], count - 1),
    };
    let reasons: Vec<_> = reasons.iter().take(QUOTED_REASONS).map(describe).collect();
    let cause = error.message.lines().next().unwrap_or_default();
    let step = "`wmk check` gives the root causes, and `--ep cpu` runs the model as it is.";
    Error::new(error.kind, format!("{cause} ({})\n{step}", reasons.join("; ")))
}
