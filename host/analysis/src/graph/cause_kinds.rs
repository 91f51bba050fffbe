//! The kinds of root cause, and what the user is told of each.

use wmk_plugin_api::{DeviceLimits, Fallback};

use super::causes::{dynamic_quantization, unsupported};
use super::topology::{NodeId, Topology};
use crate::prose::{clipped, list};
use crate::report::Cause;

/// Where several explain a refusal, the first is named.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    NeedsQuantization,
    CpuForm,
    /// The outermost If, Loop or Scan.
    ControlFlow(NodeId),
    DynamicQuantization,
    ValueDependentShapes,
    DynamicInputs,
    UnresolvedShapes,
    Rank(usize),
    /// One that the accelerator takes in no operator.
    ElementType(String),
    /// In a quantised model, on a chip that takes no floats.
    LeftInFloat,
    WeightsAsInputs,
    SignedActivations,
    /// An operator, and the element type that it alone is refused for.
    RefusedType(String, String),
    /// An operator, and the step that its plugin names.
    Unsupported(String, Option<String>),
}

/// What the words of a cause draw on.
pub(super) struct Case<'a> {
    pub topology: &'a Topology<'a>,
    pub limits: &'a DeviceLimits,
    pub roots: &'a [String],
    pub fallbacks: &'a [&'a Fallback],
    /// The element types of the first node, such as `bool, int64 → bool`.
    pub signature: Option<String>,
}

impl Kind {
    pub fn code(&self) -> &'static str {
        match self {
            Self::NeedsQuantization | Self::LeftInFloat => "needs_quantization",
            Self::CpuForm => "cpu_form",
            Self::ControlFlow(_) => "control_flow",
            Self::DynamicQuantization => "dynamic_quantization",
            Self::ValueDependentShapes => "value_dependent_shapes",
            Self::DynamicInputs => "dynamic_inputs",
            Self::UnresolvedShapes => "unresolved_shapes",
            Self::Rank(_) => "tensor_rank",
            Self::ElementType(_) | Self::RefusedType(..) => "element_type",
            Self::WeightsAsInputs => "weights_as_inputs",
            Self::SignedActivations => "signed_activations",
            Self::Unsupported(..) => "unsupported_operator",
        }
    }

    /// What was seen, and the step to take.
    pub fn words(&self, case: &Case) -> (String, String) {
        let names = list(case.roots);
        let (message, advice) = match self {
            Self::ControlFlow(outer) => return control_flow(case.topology, *outer),
            Self::DynamicQuantization => return dynamic_quantization(),
            Self::ValueDependentShapes => return value_dependent_shapes(case),
            Self::RefusedType(op_type, element) => return refused_type(op_type, element, case),
            Self::Unsupported(..) => return unsupported(case.fallbacks, case.signature.as_deref()),
            Self::NeedsQuantization => (
                "The model is in floating point, and this chip's NPU has no fp16: it takes quantised models only."
                    .into(),
                "Quantise it statically: add `--precision int8`, with `--input-data` to calibrate on.",
            ),
            Self::LeftInFloat => (
                format!("The quantiser left {names} in floating point, and this chip's NPU has no fp16."),
                "Quantise those nodes too, unless they need their precision, as those that `--precision` leaves do. Else \
                 run them before or after the model, or choose a chip that has fp16.",
            ),
            Self::CpuForm => (
                format!(
                    "The model is in a form that is made for the CPU: it was quantised as QOperator, or saved after a \
                     runtime's optimisations. That shows at {names}."
                ),
                "Start from the model as it was exported. To quantise that, add `--precision int8`, or give ONNX \
                 Runtime's quantiser QuantFormat.QDQ.",
            ),
            Self::DynamicInputs => (
                "The model's inputs have dynamic dimensions, so its shapes were unknown when it was compiled.".into(),
                "Fix every dimension before compiling: export with static shapes, or run `wmk perf` with --dim NAME=N.",
            ),
            Self::UnresolvedShapes => (
                format!("No shape depends on values, but the runtime could not work out those of {names}."),
                "Export the model with fixed shapes, or fold its shape arithmetic with ONNX Runtime's symbolic_shape_infer.",
            ),
            Self::Rank(rank) => (
                format!(
                    "The tensors of {names} have rank {rank}, and the NPU takes at most {}.",
                    case.limits.max_rank.unwrap_or(0)
                ),
                "Merge axes that stay next to each other, or drop an axis of size 1 such as the batch, and reshape back after.",
            ),
            Self::ElementType(element) => (
                format!("The tensors of {names} are {element}, which the NPU doesn't take."),
                if element.starts_with("float") { "Export them as float32." } else { "Export them as int32." },
            ),
            Self::WeightsAsInputs => (
                format!(
                    "The weights of {names} are also listed among the graph's inputs. A caller could replace them, so \
                     they are no constants to the compiler."
                ),
                "Take them out of the inputs: `python -m onnxruntime.tools.remove_initializer_from_input --input IN.onnx \
                 --output OUT.onnx`. In PyTorch, export with keep_initializers_as_inputs=False.",
            ),
            Self::SignedActivations => (
                format!(
                    "The activations of {names} are quantised to signed integers, and this NPU wants them unsigned."
                ),
                "Quantise the float model again with uint8 or uint16 activations: `--precision int8` and `--precision \
                 w8a16` do, as does activation_type=QuantType.QUInt8 in ONNX Runtime's quantiser.",
            ),
        };
        (message, advice.to_owned())
    }
}

/// For a model that fails on the CPU too, with `failure`. Its advice names the sizes that wmk guessed.
pub(super) fn invalid_shapes(failure: &crate::error::Error) -> Cause {
    let said = failure.message.rsplit("failed: ").next().unwrap_or_default();
    let guesses = failure.advice_or("").lines().find(|line| line.starts_with("wmk guessed"));
    let step = "Give the sizes that your application uses, with --dim NAME=N.";
    Cause {
        code: "invalid_shapes".to_owned(),
        message: format!("At these shapes the model runs on no device, not even the CPU, which says: {said:.400}."),
        advice: guesses.unwrap_or(step).to_owned(),
        ..Cause::default()
    }
}

/// For a refusal that no node and nothing in the graph explains.
pub fn compiler_error(reason: &str) -> Cause {
    Cause {
        code: "compiler_error".to_owned(),
        message: format!("The compiler gave up, and no single node was found at fault. It says: {}", reason.trim()),
        advice: "Run again with -vv for its log, and try a smaller batch or the model at another precision.".to_owned(),
        ..Cause::default()
    }
}

fn value_dependent_shapes(case: &Case) -> (String, String) {
    let names = list(case.roots);
    let message =
        format!("The inputs' shapes are fixed, but shapes inside come to depend on values, starting at {names}.");
    let usual = "An NPU needs every shape when compiling. Give those nodes a fixed size, with padding and a mask; or cut \
                 the model after them, and fix the shapes of the second part.";
    // A step for one node mends the cause only if that is its only root.
    let only_root = case.fallbacks.iter().find(|fallback| case.roots.len() == 1 && is_named(fallback, &case.roots[0]));
    let step = only_root.and_then(|fallback| fallback.step.as_ref());
    (message, step.map_or(usual.to_owned(), |step| format!("{step} {usual}")))
}

/// A node without a name is called after its type, by the runtime and by wmk, each with a number of its own.
fn is_named(fallback: &Fallback, label: &str) -> bool {
    fallback.name == label || label.starts_with(&format!("{}_", fallback.op_type))
}

fn refused_type(op_type: &str, element: &str, case: &Case) -> (String, String) {
    let signature = case.signature.as_ref().map(|types| format!(" ({types})")).unwrap_or_default();
    let names = list(case.roots);
    let message = format!("The accelerator takes {op_type}, but not on {element}, which it has at {names}{signature}.");
    let step = case.fallbacks.iter().find_map(|fallback| fallback.step.clone());
    let usual = || {
        format!("Cast that input to a type that it takes, such as int32 or float32, and the result back to {element}.")
    };
    (message, step.unwrap_or_else(usual))
}

fn control_flow(topology: &Topology, id: NodeId) -> (String, String) {
    let node = &topology.nodes[id];
    let condition = node.input(0).map(|value| &topology.values[value]).filter(|value| value.producer.is_none());
    let message = format!(
        "The {} node {} holds {} nodes, and the compiler doesn't take this control flow.",
        node.op_type(),
        clipped(&node.label),
        node.body.len()
    );
    let advice = match (node.op_type(), condition) {
        ("If", Some(input)) if input.name.contains("cache") => format!(
            "This is a merged decoder, whose branch `{}` picks. Use its two halves, which Optimum writes beside it: \
             decoder_model.onnx and decoder_with_past_model.onnx.",
            input.name
        ),
        ("If", _) => {
            "Export the branch that you need as a model of its own, or compute both and choose with Where.".to_owned()
        }
        _ => "Unroll it for a fixed count, or export its body as a model and loop in your own code.".to_owned(),
    };
    (message, advice)
}
