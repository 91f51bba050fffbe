//! Why nodes are off the accelerator, worked out from the graph. A provider gives each node's symptom, such as "Cannot
//! get shape" a thousand times; the user needs the few nodes that those follow from.

use std::collections::BTreeMap;

use wmk_onnx::ElementType;
use wmk_plugin_api::{DeviceLimits, Fallback, FallbackCause};

use super::causes::{dynamic_quantization, of_nodes, unsupported};
use super::topology::{NodeId, Topology};
use super::value_flow::ValueFlow;
use super::{Provenance, Shapes, cut, efficiency};
use crate::onnx_ops::DYNAMIC_QUANTIZATION;
use crate::prose::{list, word};
use crate::report::{Cause, Fit, Profile};
use crate::stats;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    NeedsQuantization,
    /// The outermost If, Loop or Scan.
    ControlFlow(NodeId),
    DynamicQuantization,
    ValueDependentShapes,
    DynamicInputs,
    UnresolvedShapes,
    Rank(usize),
    ElementType(String),
    Unsupported(String),
}

struct Diagnosis<'a> {
    topology: &'a Topology<'a>,
    shapes: &'a Shapes,
    limits: DeviceLimits,
    flow: ValueFlow,
    /// The model declares a dimension that may not have been fixed when it was compiled.
    has_open_inputs: bool,
}

/// Replaces a profile's causes with those that its model shows, and finds where to cut a split model.
///
/// For a refused model, `fallbacks` holds the nodes at fault, if any are known.
pub fn explain_placement(profile: &mut Profile, topology: &Topology, shapes: &Shapes, provenance: Provenance) {
    let fallbacks: Vec<Fallback> = profile.unplanned_fallbacks().into_iter().cloned().collect();
    let refusal = profile.compiled.as_ref().filter(|it| it.fit == Fit::Refused).and_then(|it| it.refusal.clone());
    let Some(placement) = profile.placement.as_mut().filter(|_| !fallbacks.is_empty() || refusal.is_some()) else {
        return;
    };
    let inputs = topology.values.iter().filter(|value| value.producer.is_none() && !value.is_constant);
    let mut dims = inputs.filter_map(|value| value.declared?.shape.as_ref()).flatten();
    let diagnosis = Diagnosis {
        topology,
        shapes,
        limits: placement.limits.clone().unwrap_or_default(),
        flow: ValueFlow::new(topology),
        has_open_inputs: provenance == Provenance::User && dims.any(|dim| !matches!(dim, wmk_onnx::Dim::Fixed(_))),
    };
    let mut groups = BTreeMap::<Kind, Vec<(&Fallback, Option<NodeId>)>>::new();
    for fallback in &fallbacks {
        let node = diagnosis.find(fallback);
        groups.entry(diagnosis.classify(fallback, node)).or_default().push((fallback, node));
    }
    let blocked = groups.iter().filter(|(kind, _)| **kind != Kind::ValueDependentShapes).flat_map(|(_, nodes)| nodes);
    let blocked: Vec<NodeId> =
        blocked.filter_map(|(_, node)| *node).chain(diagnosis.flow.roots.iter().copied()).collect();
    placement.causes = groups.iter().map(|(kind, nodes)| diagnosis.describe(kind, nodes)).collect();
    let size = |cause: &Cause| (cause.macs_share.unwrap_or(0.0), cause.nodes);
    placement.causes.sort_by(|a, b| size(b).partial_cmp(&size(a)).unwrap_or(std::cmp::Ordering::Equal));
    match refusal {
        Some(reason) => {
            placement.causes.truncate(1);
            let whole = placement.causes.pop().unwrap_or_else(|| diagnosis.of_whole_model(&reason));
            let nodes = topology.nodes.iter().filter(|node| node.op_type() != "Constant").count() as u64;
            placement.causes.push(Cause { nodes, macs_share: Some(1.0), ..whole });
        }
        None => placement.cut = cut::find(topology, shapes, &blocked),
    }
}

impl Diagnosis<'_> {
    /// A runtime may have added to the node's name while optimising, as in `NAME_token_7` or `NAME/Fusion`.
    fn find(&self, fallback: &Fallback) -> Option<NodeId> {
        let name = &fallback.name;
        let stems = name.rmatch_indices(['_', '/']).map(|(end, _)| &name[..end]).take(4);
        let named =
            |name: &str| self.topology.labelled(name).first().or(self.topology.producing(name).first()).copied();
        named(name).or_else(|| stems.filter_map(named).next())
    }

    fn classify(&self, fallback: &Fallback, node: Option<NodeId>) -> Kind {
        let by_reason = || match fallback.cause {
            _ if DYNAMIC_QUANTIZATION.contains(&&*fallback.op_type) => Kind::DynamicQuantization,
            FallbackCause::DynamicShape if self.has_open_inputs => Kind::DynamicInputs,
            FallbackCause::DynamicShape if !self.flow.roots.is_empty() => Kind::ValueDependentShapes,
            FallbackCause::DynamicShape => Kind::UnresolvedShapes,
            _ => Kind::Unsupported(fallback.op_type.clone()),
        };
        node.and_then(|node| self.by_graph(node)).unwrap_or_else(by_reason)
    }

    fn by_graph(&self, id: NodeId) -> Option<Kind> {
        let (nodes, node) = (&self.topology.nodes, &self.topology.nodes[id]);
        let outer = node.is_nested.then(|| (0..id).find(|&outer| nodes[outer].body.contains(&id))).flatten();
        let tensors = || self.topology.live_inputs(id).chain(node.outputs.iter().copied());
        let rank = tensors().filter_map(|value| Some(self.shapes.dims(value)?.len())).max();
        let is_refused =
            |element: &ElementType| self.limits.unsupported_types.iter().any(|it| is_same_type(*it, *element));
        match outer.or((!node.body.is_empty()).then_some(id)) {
            _ if self.limits.quantized_only && self.is_float_model() => Some(Kind::NeedsQuantization),
            Some(outer) => Some(Kind::ControlFlow(outer)),
            _ if self.quantizes_dynamically(id, 3) => Some(Kind::DynamicQuantization),
            _ if self.flow.is_affected[id] && !self.flow.roots.is_empty() => Some(Kind::ValueDependentShapes),
            _ if self.limits.max_rank.is_some_and(|most| rank > Some(most as usize)) => rank.map(Kind::Rank),
            _ => tensors()
                .filter_map(|value| self.shapes.element(value))
                .find(is_refused)
                .map(|it| Kind::ElementType(it.to_string())),
        }
    }

    fn is_float_model(&self) -> bool {
        !self.topology.nodes.iter().any(|node| node.op_type() == "QuantizeLinear")
    }

    /// An integer product's result is cast, scaled and biased in the few nodes after it.
    fn quantizes_dynamically(&self, id: NodeId, steps: usize) -> bool {
        let op_type = self.topology.nodes[id].op_type();
        let is_epilogue = steps > 0 && matches!(op_type, "Add" | "Cast" | "Mul");
        DYNAMIC_QUANTIZATION.contains(&op_type)
            || is_epilogue && self.topology.predecessors(id).any(|up| self.quantizes_dynamically(up, steps - 1))
    }

    /// For a refusal at no known node: what in the graph compilers are known to refuse, else their own words.
    fn of_whole_model(&self, reason: &str) -> Cause {
        let kinds = (0..self.topology.nodes.len()).filter_map(|id| self.by_graph(id));
        match kinds.min() {
            Some(kind) => self.describe(&kind, &[]),
            None => Cause {
                code: "compiler_error".to_owned(),
                message: format!(
                    "The compiler gave up, and no single node was found at fault. It says: {}",
                    reason.trim()
                ),
                advice: "Run again with -vv for its log, and try a smaller batch or the model at another precision."
                    .to_owned(),
                ..Cause::default()
            },
        }
    }

    fn describe(&self, kind: &Kind, found: &[(&Fallback, Option<NodeId>)]) -> Cause {
        let fallbacks: Vec<&Fallback> = found.iter().map(|(fallback, _)| *fallback).collect();
        let mut nodes: Vec<NodeId> = found.iter().filter_map(|(_, node)| *node).collect();
        let label = |node: &NodeId| self.topology.nodes[*node].label.clone();
        let mut cause = of_nodes(&fallbacks);
        match kind {
            Kind::ValueDependentShapes => cause.roots = self.roots_by_reach().iter().map(label).collect(),
            Kind::DynamicQuantization => {
                let all = (0..self.topology.nodes.len())
                    .filter(|&id| self.topology.nodes[id].op_type().starts_with("DynamicQuantize"));
                cause.roots = all.map(|id| label(&id)).collect();
            }
            Kind::ControlFlow(outer) => {
                cause.roots = vec![label(outer)];
                nodes.extend(self.topology.nodes[*outer].body.clone());
            }
            _ => {}
        }
        nodes.sort_unstable();
        nodes.dedup();
        let macs = |nodes: &mut dyn Iterator<Item = NodeId>| {
            stats::sum(nodes.filter_map(|node| efficiency::macs(self.topology, self.shapes, [node]))) as f64
        };
        cause.macs_share = stats::ratio(macs(&mut nodes.into_iter()), macs(&mut (0..self.topology.nodes.len())));
        let (code, (message, advice)) = self.words(kind, &cause.roots, &fallbacks);
        Cause { code: code.to_owned(), message, advice, ..cause }
    }

    /// The roots, those that spoil the most shapes first.
    fn roots_by_reach(&self) -> Vec<NodeId> {
        let reach = |root: NodeId| {
            let mut reached = vec![false; self.topology.nodes.len()];
            reached[root] = true;
            for id in (root + 1..reached.len()).filter(|&id| self.flow.is_affected[id]) {
                let inputs = self.topology.nodes[id].inputs.iter().flatten();
                reached[id] = inputs.filter_map(|&value| self.topology.values[value].producer).any(|up| reached[up]);
            }
            reached.into_iter().filter(|&is_reached| is_reached).count()
        };
        let mut roots = self.flow.roots.clone();
        roots.sort_by_cached_key(|&root| std::cmp::Reverse(reach(root)));
        roots
    }

    fn words(&self, kind: &Kind, roots: &[String], fallbacks: &[&Fallback]) -> (&'static str, (String, String)) {
        let (names, say) = (list(roots), |message: String, advice: &str| (message, advice.to_owned()));
        match kind {
            Kind::NeedsQuantization => (
                "needs_quantization",
                say(
                    "The model is in floating point, and this chip's NPU has no fp16: it takes quantised models only."
                        .to_owned(),
                    "Quantise it statically: add `--precision int8`, with `--input-data` to calibrate on.",
                ),
            ),
            Kind::ControlFlow(outer) => ("control_flow", self.control_flow(*outer)),
            Kind::DynamicQuantization => ("dynamic_quantization", dynamic_quantization()),
            Kind::ValueDependentShapes => (
                "value_dependent_shapes",
                say(
                    format!(
                        "The inputs' shapes are fixed, but shapes inside come to depend on values, starting at {names}."
                    ),
                    "An NPU needs every shape when compiling. Give those nodes a fixed size, with padding and a mask; or cut \
                     the model after them, and fix the shapes of the second part.",
                ),
            ),
            Kind::DynamicInputs => (
                "dynamic_inputs",
                say(
                    "The model's inputs have dynamic dimensions, so its shapes were unknown when it was compiled."
                        .to_owned(),
                    "Fix every dimension before compiling: export with static shapes, or run `wmk perf` with --dim NAME=N.",
                ),
            ),
            Kind::UnresolvedShapes => (
                "unresolved_shapes",
                say(
                    format!("No shape depends on values, but the runtime could not work out those of {names}."),
                    "Export the model with fixed shapes, or fold its shape arithmetic with ONNX Runtime's symbolic_shape_infer.",
                ),
            ),
            Kind::Rank(rank) => (
                "tensor_rank",
                say(
                    format!(
                        "The tensors of {names} have rank {rank}, and the NPU takes at most {}.",
                        self.limits.max_rank.unwrap_or(0)
                    ),
                    "Merge axes that stay next to each other, or drop an axis of size 1 such as the batch, and reshape back after.",
                ),
            ),
            Kind::ElementType(element) => (
                "element_type",
                say(
                    format!("The tensors of {names} are {element}, which the NPU doesn't take."),
                    &format!("Export them as {}.", if element.starts_with("float") { "float32" } else { "int32" }),
                ),
            ),
            Kind::Unsupported(_) => ("unsupported_operator", unsupported(fallbacks)),
        }
    }

    fn control_flow(&self, id: NodeId) -> (String, String) {
        let node = &self.topology.nodes[id];
        let condition =
            node.input(0).map(|value| &self.topology.values[value]).filter(|value| value.producer.is_none());
        let message = format!(
            "The {} node {} holds {} nodes, and an NPU compiles no control flow.",
            node.op_type(),
            node.label,
            node.body.len()
        );
        let advice = match (node.op_type(), condition) {
            ("If", Some(input)) if input.name.contains("cache") => format!(
                "This is a merged decoder, whose branch `{}` picks. Use its two halves, which Optimum writes beside it: \
                 decoder_model.onnx and decoder_with_past_model.onnx.",
                input.name
            ),
            ("If", _) => {
                "Export the branch that you need as a model of its own, or compute both and choose with Where."
                    .to_owned()
            }
            _ => "Unroll it for a fixed count, or export its body as a model and loop in your own code.".to_owned(),
        };
        (message, advice)
    }
}

/// Plugins spell `float64` as `f64`, and `uint8` as `u8`.
fn is_same_type(stated: wmk_plugin_api::ElementType, element: ElementType) -> bool {
    word(&stated) == element.to_string().replace("float", "f").replace("uint", "u").replace("int", "i")
}
