//! Why nodes are off the accelerator, worked out from the graph. A provider gives each node's symptom, such as "Cannot
//! get shape" a thousand times; the user needs the few nodes that those follow from.

use std::collections::BTreeMap;

use wmk_onnx::ElementType;
use wmk_plugin_api::{DeviceLimits, Fallback, FallbackCause};

use super::causes::{dynamic_quantization, of_nodes, unsupported};
use super::topology::{NodeId, Topology};
use super::value_flow::ValueFlow;
use super::{Provenance, Shapes, cut, efficiency};
use crate::onnx_ops::{DYNAMIC_QUANTIZATION, QDQ, computes_scales};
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

/// A node that is off the accelerator, and the model's node that it stands for, if there is one.
type Member<'f> = (&'f Fallback, Option<NodeId>);

struct Diagnosis<'a> {
    topology: &'a Topology<'a>,
    shapes: &'a Shapes,
    limits: DeviceLimits,
    flow: ValueFlow,
    /// The model declares a dimension that may not have been fixed when it was compiled.
    has_open_inputs: bool,
    has_dynamic_quantization: bool,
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
        has_dynamic_quantization: topology.nodes.iter().any(|node| computes_scales(node.op_type())),
        has_open_inputs: provenance == Provenance::User && dims.any(|dim| !matches!(dim, wmk_onnx::Dim::Fixed(_))),
    };
    let groups = diagnosis.group(&fallbacks);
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
    fn group<'f>(&self, fallbacks: &'f [Fallback]) -> BTreeMap<Kind, Vec<Member<'f>>> {
        let (in_model, inserted): (Vec<Member>, _) =
            fallbacks.iter().map(|fallback| (fallback, self.find(fallback))).partition(|(_, node)| node.is_some());
        let mut groups = BTreeMap::<Kind, Vec<Member>>::new();
        let mut kinds_by_reason = BTreeMap::<&str, BTreeMap<Kind, usize>>::new();
        let by_node: BTreeMap<NodeId, &Fallback> =
            in_model.iter().filter_map(|&(it, node)| Some((node?, it))).collect();
        for (fallback, node) in in_model {
            // A quantise or dequantise node only follows the node that it serves off the accelerator.
            let served = node.filter(|_| QDQ.contains(&&*fallback.op_type)).and_then(|node| {
                let neighbours = self.topology.successors(node).chain(self.topology.predecessors(node));
                neighbours.filter_map(|id| Some((*by_node.get(&id)?, id))).find(|(it, _)| !QDQ.contains(&&*it.op_type))
            });
            let kind = served.map_or_else(|| self.classify(fallback, node), |(it, id)| self.classify(it, Some(id)));
            if let Some(reason) = fallback.reason.as_deref().filter(|_| !matches!(kind, Kind::Unsupported(_))) {
                *kinds_by_reason.entry(reason).or_default().entry(kind.clone()).or_default() += 1;
            }
            groups.entry(kind).or_default().push((fallback, node));
        }
        // The user can't change a node that the runtime made, such as a Reshape around a Gemm. It goes with the
        // model's own nodes that were left for the same reason, unless its type speaks for itself.
        for (fallback, node) in inserted {
            let own = self.classify(fallback, node);
            let kinds = fallback.reason.as_deref().and_then(|reason| kinds_by_reason.get(reason));
            let commonest = kinds.into_iter().flatten().max_by_key(|(_, count)| **count);
            let shared = commonest.filter(|_| own != Kind::DynamicQuantization).map(|(kind, _)| kind.clone());
            groups.entry(shared.unwrap_or(own)).or_default().push((fallback, node));
        }
        groups
    }

    /// A runtime may have added to the node's name while optimising, as in `NAME_token_7` or `NAME/Fusion`.
    fn find(&self, fallback: &Fallback) -> Option<NodeId> {
        let name = &fallback.name;
        let stems = name.rmatch_indices(['_', '/']).map(|(end, _)| &name[..end]).take(4);
        let named =
            |name: &str| self.topology.labelled(name).first().or(self.topology.producing(name).first()).copied();
        named(name).or_else(|| stems.filter_map(named).next())
    }

    fn classify(&self, fallback: &Fallback, node: Option<NodeId>) -> Kind {
        // A dynamic quantiser also turns embedding tables into integers, and dequantises what is looked up.
        let mut readers = node.into_iter().flat_map(|node| self.topology.successors(node));
        let is_on_integers = QDQ.contains(&&*fallback.op_type)
            || readers.any(|id| self.topology.nodes[id].op_type() == "DequantizeLinear");
        let by_reason = || match fallback.cause {
            _ if DYNAMIC_QUANTIZATION.contains(&&*fallback.op_type) => Kind::DynamicQuantization,
            FallbackCause::DynamicShape if self.has_open_inputs => Kind::DynamicInputs,
            FallbackCause::DynamicShape if !self.flow.roots.is_empty() => Kind::ValueDependentShapes,
            FallbackCause::DynamicShape => Kind::UnresolvedShapes,
            _ if self.has_dynamic_quantization && is_on_integers => Kind::DynamicQuantization,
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
        !self.topology.nodes.iter().any(|node| matches!(node.op_type(), "QuantizeLinear" | "DynamicQuantizeLinear"))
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

    fn describe(&self, kind: &Kind, found: &[Member]) -> Cause {
        let fallbacks: Vec<&Fallback> = found.iter().map(|(fallback, _)| *fallback).collect();
        let mut nodes: Vec<NodeId> = found.iter().filter_map(|(_, node)| *node).collect();
        let label = |node: &NodeId| self.topology.nodes[*node].label.clone();
        let mut cause = of_nodes(&fallbacks);
        match kind {
            Kind::ValueDependentShapes => cause.roots = self.roots_by_reach().iter().map(label).collect(),
            Kind::DynamicQuantization => {
                let all =
                    (0..self.topology.nodes.len()).filter(|&id| computes_scales(self.topology.nodes[id].op_type()));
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
            "The {} node {} holds {} nodes, and the compiler doesn't take this control flow.",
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

#[cfg(test)]
mod tests {
    use wmk_onnx::{Builder, dims};

    use super::*;
    use crate::report::Placement;

    /// The codes and members of the causes, given each fallback's name, type and reason.
    fn causes(net: &Builder, fallbacks: &[[&str; 3]]) -> Vec<(String, Vec<String>)> {
        let fallback = |[name, op_type, reason]: &[&str; 3]| {
            let mut node = Fallback::default();
            (node.name, node.op_type, node.reason) = ((*name).into(), (*op_type).into(), Some((*reason).into()));
            node.cause = FallbackCause::Unsupported;
            node
        };
        let placement = Placement { fallbacks: fallbacks.iter().map(fallback).collect(), ..Placement::default() };
        let mut profile = Profile { placement: Some(placement), ..Profile::default() };
        let model = wmk_onnx::read_from(std::io::Cursor::new(net.to_bytes())).unwrap();
        let topology = Topology::new(&model);
        let shapes = Shapes::new(&topology, &[], &BTreeMap::new(), None);
        explain_placement(&mut profile, &topology, &shapes, Provenance::OwnRun);
        profile.placement.unwrap().causes.into_iter().map(|cause| (cause.code, cause.members)).collect()
    }

    #[test]
    fn a_node_that_the_runtime_made_goes_with_those_left_for_the_same_reason() {
        let branch = |name: &str| {
            let mut net = Builder::new(name);
            let y = net.node("Relu", name, &["x"]);
            net.output(&y, ElementType::F32, dims![4]);
            net
        };
        let mut net = Builder::new("merged");
        net.input("x", ElementType::F32, dims![4]);
        let flag = net.input("flag", ElementType::BOOL, dims![1]);
        let branches = [("then_branch", branch("past").into()), ("else_branch", branch("fresh").into())];
        let y = net.node_with("If", "choose", &[&flag], branches);
        net.output(&y, ElementType::F32, dims![4]);

        let found = causes(&net, &[["made", "Reshape", "nested"], ["past", "Relu", "nested"], ["fused", "Gelu", "no"]]);
        let expected = [("control_flow", vec!["past", "made"]), ("unsupported_operator", vec!["fused"])];
        assert_eq!(format!("{found:?}"), format!("{expected:?}"));
    }

    #[test]
    fn quantise_and_dequantise_nodes_are_no_cause_of_their_own() {
        let mut net = Builder::new("quantised");
        let ids = net.input("ids", ElementType::I64, dims![4]);
        let (table, scale) = (net.constant("table", ElementType::U8, &[8], vec![1; 8]), net.weights("scale", &[1]));
        let rows = net.node("Gather", "look", &[&table, &ids]);
        let y = net.node("DequantizeLinear", "widen", &[&rows, &scale]);
        net.output(&y, ElementType::F32, dims![4]);
        let left = [["look", "Gather", "no"], ["widen", "DequantizeLinear", "no"]];
        let members = vec!["look".to_owned(), "widen".to_owned()];
        assert_eq!(causes(&net, &left), [("unsupported_operator".to_owned(), members.clone())]);

        net.node("DynamicQuantizeLinear", "narrow", &[&y]);
        assert_eq!(causes(&net, &left), [("dynamic_quantization".to_owned(), members)]);
    }
}
