//! Gives a failed compile its true cause, where ONNX Runtime's error has none or a misleading one.

use std::collections::BTreeMap;

use wmk_onnx::Node;
use wmk_plugin_api::{Error, Open};

use super::options::SOC_MODEL;
use super::targets;
use crate::op_trace::OpTrace;
use crate::placement;

/// How many of the provider's reasons an error quotes.
const QUOTED_REASONS: usize = 5;

/// A node that QNN took at first and failed on later, which fails the whole model.
pub struct Rejection {
    /// As the model names it, or else its output. `None` where several unnamed nodes could be the one.
    pub node: Option<String>,
    pub op_type: String,
    pub cause: String,
    step: &'static str,
}

impl Rejection {
    /// `logged` are the runtime's warnings, which alone hold QNN's error code.
    pub fn find(error: &Error, request: &Open, logged: &[String]) -> Option<Self> {
        Self::once_channels_last(error, request, logged).or_else(|| Self::of_unread_input(error, request))
    }

    /// The provider counts a CastLike's second input among its partition's, and leaves it out of QNN's graph.
    fn of_unread_input(error: &Error, request: &Open) -> Option<Self> {
        let (_, rest) = error.message.split_once("Model input or output name not exist: ")?;
        let (unread, _) = rest.split_once(". Could cause")?;
        let nodes = wmk_onnx::read(&request.model).ok()?.graph.nodes;
        let reads_its_type =
            |node: &Node| node.op_type == "CastLike" && node.inputs.get(1).is_some_and(|it| it == unread);
        let node = nodes.into_iter().find(reads_its_type)?;
        let name = Some(node.name).filter(|name| !name.is_empty()).or(node.outputs.into_iter().next());
        let cause = format!("QNN can't set up a partition in which a CastLike reads `{unread}` only for its type");
        Some(Self { node: name, op_type: node.op_type, cause, step: "Replace the CastLike with a Cast to that type." })
    }

    /// QNN validates a convolution or a pooling only after ONNX Runtime has rewritten it to channels last. The CPU
    /// can't run that form, and the runtime's error blames its own layout transformer.
    fn once_channels_last(error: &Error, request: &Open, logged: &[String]) -> Option<Self> {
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
        let node = if node.is_empty() { only_unnamed(request, op_type) } else { Some(node.to_owned()) };
        Some(Self { node, op_type: op_type.to_owned(), cause, step })
    }
}

/// The output of the model's unnamed node of this type, if it has just one.
fn only_unnamed(request: &Open, op_type: &str) -> Option<String> {
    let nodes = wmk_onnx::read(&request.model).ok()?.graph.nodes;
    let mut unnamed = nodes.into_iter().filter(|node| node.name.is_empty() && node.op_type == op_type);
    let first = unnamed.next()?;
    first.outputs.into_iter().next().filter(|_| unnamed.next().is_none())
}

/// Whether QNN validated every node, and then failed to build or to schedule the graph that they form.
pub fn is_of_whole_graph(error: &Error) -> bool {
    let message = error.message.to_ascii_lowercase();
    ["failed to finalize qnn graph", "failed to compose qnn graph"].iter().any(|sign| message.contains(sign))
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
    let step = "`wmk check` gives the root causes, and `wmk perf --ep cpu` runs the model as it is.";
    Error::new(error.kind, format!("{cause} ({})\n{step}", reasons.join("; ")))
}
