//! The kinds of root cause, and what the user is told of each.

use wmk_plugin_api::{DeviceLimits, Fallback};

use super::causes::{dynamic_quantization, unsupported};
use super::topology::{NodeId, Topology};
use crate::prose::{clipped, list};
use crate::report::{Cause, CauseCode, Remedy};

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
    /// Its code, what was seen, and the step to take.
    pub fn explain(&self, case: &Case) -> Cause {
        let names = list(case.roots);
        match self {
            Self::ControlFlow(outer) => control_flow(case.topology, *outer),
            Self::DynamicQuantization => dynamic_quantization(),
            Self::ValueDependentShapes => value_dependent_shapes(case),
            Self::RefusedType(op_type, element) => refused_type(op_type, element, case),
            Self::Unsupported(..) => unsupported(case.fallbacks, case.signature.as_deref()),
            Self::NeedsQuantization => CauseCode::NeedsQuantization.cause(
                "The model is in floating point, and this chip's NPU has no fp16: it takes quantised models only.",
                if has_attention(case.topology) { Remedy::QuantizeTransformer } else { Remedy::Quantize },
            ),
            Self::LeftInFloat => CauseCode::NeedsQuantization.cause(
                format!("The quantiser left {names} in floating point, and this chip's NPU has no fp16."),
                Remedy::QuantizeTheRest,
            ),
            Self::CpuForm => CauseCode::CpuForm.cause(
                format!(
                    "The model is in a form that is made for the CPU: it was quantised as QOperator, or saved after a \
                     runtime's optimisations. That shows at {names}."
                ),
                Remedy::StartFromExport,
            ),
            Self::DynamicInputs => CauseCode::DynamicInputs.cause(
                "The model's inputs have dynamic dimensions, so its shapes were unknown when it was compiled.",
                Remedy::FixInputShapes,
            ),
            Self::UnresolvedShapes => CauseCode::UnresolvedShapes.cause(
                format!("No shape depends on values, but the runtime could not work out those of {names}."),
                Remedy::FoldShapes,
            ),
            Self::Rank(rank) => {
                let most = case.limits.max_rank.unwrap_or(0);
                let message = format!("The tensors of {names} have rank {rank}, and the NPU takes at most {most}.");
                CauseCode::TensorRank.cause(message, Remedy::LowerRank)
            }
            Self::ElementType(element) => CauseCode::ElementType.cause(
                format!("The tensors of {names} are {element}, which the NPU doesn't take."),
                if element.starts_with("float") { Remedy::ExportAsFloat32 } else { Remedy::ExportAsInt32 },
            ),
            Self::WeightsAsInputs => CauseCode::WeightsAsInputs.cause(
                format!(
                    "The weights of {names} are also listed among the graph's inputs. A caller could replace them, so \
                     they are no constants to the compiler."
                ),
                Remedy::RemoveWeightsFromInputs,
            ),
            Self::SignedActivations => CauseCode::SignedActivations.cause(
                format!(
                    "The activations of {names} are quantised to signed integers, and this NPU wants them unsigned."
                ),
                Remedy::QuantizeUnsigned,
            ),
        }
    }
}

/// For a model that fails on the CPU too, with `failure`. Its advice names the sizes that wmk guessed.
pub(super) fn invalid_shapes(failure: &crate::error::Error) -> Cause {
    let said = failure.message.rsplit("failed: ").next().unwrap_or_default();
    let message = format!("At these shapes the model runs on no device, not even the CPU, which says: {said:.400}.");
    let guesses = failure.advice_or("").lines().find(|line| line.starts_with("wmk guessed"));
    CauseCode::InvalidShapes.cause(message, guesses.map_or(Remedy::GiveSizes, |words| Remedy::Said(words.to_owned())))
}

/// For a refusal that no node and nothing in the graph explains.
pub fn compiler_error(reason: &str) -> Cause {
    let message = format!("The compiler gave up, and no single node was found at fault. It says: {}", reason.trim());
    CauseCode::CompilerError.cause(message, Remedy::ReadCompilerLog)
}

fn value_dependent_shapes(case: &Case) -> Cause {
    let names = list(case.roots);
    let message =
        format!("The inputs' shapes are fixed, but shapes inside come to depend on values, starting at {names}.");
    // A step for one node mends the cause only if that is its only root.
    let only_root = case.fallbacks.iter().find(|fallback| case.roots.len() == 1 && is_named(fallback, &case.roots[0]));
    let step = only_root.and_then(|fallback| fallback.step.clone());
    CauseCode::ValueDependentShapes.cause(message, Remedy::PadOrCut(step))
}

/// A node without a name is called after its type, by the runtime and by wmk, each with a number of its own.
fn is_named(fallback: &Fallback, label: &str) -> bool {
    fallback.name == label || label.starts_with(&format!("{}_", fallback.op_type))
}

fn refused_type(op_type: &str, element: &str, case: &Case) -> Cause {
    let signature = case.signature.as_ref().map(|types| format!(" ({types})")).unwrap_or_default();
    let names = list(case.roots);
    let message = format!("The accelerator takes {op_type}, but not on {element}, which it has at {names}{signature}.");
    let step = case.fallbacks.iter().find_map(|fallback| fallback.step.clone());
    CauseCode::ElementType.cause(message, step.map_or_else(|| Remedy::CastAround(element.to_owned()), Remedy::Said))
}

fn control_flow(topology: &Topology, id: NodeId) -> Cause {
    let node = &topology.nodes[id];
    let condition = node.input(0).map(|value| &topology.values[value]).filter(|value| value.producer.is_none());
    let message = format!(
        "The {} node {} holds {} nodes, and the compiler doesn't take this control flow.",
        node.op_type(),
        clipped(&node.label),
        node.body.len()
    );
    let remedy = match (node.op_type(), condition) {
        ("If", Some(input)) if input.name.contains("cache") => Remedy::UseDecoderHalves(input.name.to_owned()),
        ("If", _) => Remedy::ExportBranch,
        _ => Remedy::Unroll,
    };
    CauseCode::ControlFlow.cause(message, remedy)
}

/// A classifier's Softmax leads to no product.
fn has_attention(topology: &Topology) -> bool {
    let is_product = |id: NodeId| topology.nodes[id].is_product;
    let weighs =
        |id: NodeId| topology.successors(id).any(|next| is_product(next) || topology.successors(next).any(is_product));
    (0..topology.nodes.len()).any(|id| topology.nodes[id].op_type() == "Softmax" && weighs(id))
}
