//! Why nodes are off the accelerator, worked out from the graph. A provider gives each node's symptom, such as "Cannot
//! get shape" a thousand times; the user needs the few nodes that those follow from.

use std::collections::BTreeMap;

use wmk_onnx::ElementType;
use wmk_plugin_api::{DeviceLimits, Fallback, FallbackCause};

use super::cause_kinds::{self, Case, Kind, compiler_error};
use super::causes::with_nodes;
use super::topology::{NodeId, Topology, ValueId};
use super::value_flow::ValueFlow;
use super::{Provenance, Shapes, cut, efficiency, forms};
use crate::error::Error;
use crate::onnx_ops::{DYNAMIC_QUANTIZATION, QDQ, computes_scales};
use crate::prose::word;
use crate::report::{Cause, CauseCode, Fit, Profile};
use crate::stats;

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
    has_cpu_form: bool,
}

/// Replaces a profile's causes with those that its model shows, and finds where to cut a split model.
///
/// For a refused model, `fallbacks` holds the nodes at fault, if any are known. One that has its cause already keeps it.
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
        has_cpu_form: (0..topology.nodes.len()).any(|id| forms::is_cpu_form(topology, id)),
        has_open_inputs: provenance == Provenance::User && dims.any(|dim| !matches!(dim, wmk_onnx::Dim::Fixed(_))),
    };
    let known = std::mem::take(&mut placement.causes).into_iter().next().filter(|_| fallbacks.is_empty());
    let groups = diagnosis.group(&fallbacks);
    let blocked = groups.iter().filter(|(kind, _)| **kind != Kind::ValueDependentShapes).flat_map(|(_, nodes)| nodes);
    let blocked: Vec<NodeId> =
        blocked.filter_map(|(_, node)| *node).chain(diagnosis.flow.roots.iter().copied()).collect();
    placement.causes = groups.iter().map(|(kind, nodes)| diagnosis.describe(kind, nodes)).collect();
    let size = |cause: &Cause| (cause.macs_share.unwrap_or(0.0), cause.nodes);
    placement.causes.sort_by(|a, b| size(b).partial_cmp(&size(a)).unwrap_or(std::cmp::Ordering::Equal));
    let Some(reason) = refusal else {
        // Saving the whole file in another form mends these, and any part of it would have them too.
        let forms = [Kind::CpuForm, Kind::WeightsAsInputs, Kind::SignedActivations];
        let is_of_form = forms.iter().any(|kind| groups.contains_key(kind));
        placement.cut = cut::find(topology, shapes, &blocked).filter(|_| !is_of_form);
        return;
    };
    placement.causes.truncate(1);
    // A compiler that fails on the whole graph names no node, but a form that is made for the CPU explains it.
    let known = known.filter(|cause| !diagnosis.has_cpu_form || cause.code != CauseCode::CompilerError);
    let first = placement.causes.pop().or(known).unwrap_or_else(|| diagnosis.of_whole_model(&reason));
    // The compiler stopped at its first obstacle. Quantising takes long, so the user hears now of what it leaves.
    let later = if first.code == CauseCode::NeedsQuantization { diagnosis.after_quantizing() } else { Vec::new() };
    placement.cut = (!later.is_empty()).then(|| cut::find(topology, shapes, &diagnosis.flow.roots)).flatten();
    placement.causes = [of_all_nodes(first, topology)].into_iter().chain(later).collect();
}

/// Where `failure` shows that the model doesn't run on the CPU at these shapes either, that is its only cause.
pub fn blame_shapes(profile: &mut Profile, topology: &Topology, failure: &Error) {
    let said = failure.message.to_lowercase();
    let is_of_shapes = ["shape", "dimension", "broadcast"].iter().any(|word| said.contains(word));
    // An operator that the CPU lacks may be called Reshape, and an index past a table is a fault of the values.
    let is_of_other = ["implementation", "not a registered", "bounds"].iter().any(|words| said.contains(words));
    let Some(placement) = profile.placement.as_mut().filter(|it| !it.causes.is_empty()) else { return };
    if is_of_shapes && !is_of_other {
        let members = placement.causes.iter().flat_map(|cause| cause.members.clone()).collect();
        placement.causes = vec![of_all_nodes(Cause { members, ..cause_kinds::invalid_shapes(failure) }, topology)];
        placement.cut = None;
    }
}

fn of_all_nodes(cause: Cause, topology: &Topology) -> Cause {
    let nodes = topology.nodes.iter().filter(|node| node.op_type() != "Constant").count() as u64;
    Cause { nodes, macs_share: Some(1.0), ..cause }
}

impl Diagnosis<'_> {
    fn group<'f>(&self, fallbacks: &'f [Fallback]) -> BTreeMap<Kind, Vec<Member<'f>>> {
        let (in_model, inserted): (Vec<Member>, _) = fallbacks
            .iter()
            .map(|fallback| (fallback, self.topology.called(&fallback.name)))
            .partition(|(_, node)| node.is_some());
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
            if let Some(reason) = fallback.reason.as_deref() {
                *kinds_by_reason.entry(reason).or_default().entry(kind.clone()).or_default() += 1;
            }
            groups.entry(kind).or_default().push((fallback, node));
        }
        // The user can't change a node that the runtime made, such as a Reshape around a Gemm. It goes with the
        // model's own nodes that were left for the same reason, unless its type speaks for itself.
        for (fallback, node) in inserted {
            let own = self.classify(fallback, node);
            let kinds = fallback.reason.as_deref().and_then(|reason| kinds_by_reason.get(reason));
            let is_conversion = QDQ.contains(&&*fallback.op_type);
            let may_join = |kind: &Kind| is_conversion || !matches!(kind, Kind::Unsupported(..));
            let kinds = kinds.into_iter().flatten().filter(|(kind, _)| may_join(kind));
            let commonest = kinds.max_by_key(|(_, count)| **count);
            let shared = commonest.filter(|_| own != Kind::DynamicQuantization).map(|(kind, _)| kind.clone());
            groups.entry(shared.unwrap_or(own)).or_default().push((fallback, node));
        }
        groups
    }

    fn classify(&self, fallback: &Fallback, node: Option<NodeId>) -> Kind {
        // A dynamic quantiser also turns embedding tables into integers, and dequantises what is looked up.
        let mut readers = node.into_iter().flat_map(|node| self.topology.successors(node));
        let is_on_integers = QDQ.contains(&&*fallback.op_type)
            || readers.any(|id| self.topology.nodes[id].op_type() == "DequantizeLinear");
        let by_shapes = || match fallback.cause {
            _ if DYNAMIC_QUANTIZATION.contains(&&*fallback.op_type) => Some(Kind::DynamicQuantization),
            FallbackCause::DynamicShape if self.has_open_inputs => Some(Kind::DynamicInputs),
            FallbackCause::DynamicShape if !self.flow.roots.is_empty() => Some(Kind::ValueDependentShapes),
            // Nothing can infer the shapes that follow one of the runtime's own operators.
            FallbackCause::DynamicShape if self.has_cpu_form => Some(Kind::CpuForm),
            FallbackCause::DynamicShape => Some(Kind::UnresolvedShapes),
            _ => (self.has_dynamic_quantization && is_on_integers).then_some(Kind::DynamicQuantization),
        };
        let by_reason = || match fallback.refused_type {
            Some(element) => Kind::RefusedType(fallback.op_type.clone(), spelled_out(element)),
            None => Kind::Unsupported(fallback.op_type.clone(), fallback.step.clone()),
        };
        let by_graph = node.and_then(|node| self.by_graph(node));
        by_graph.or_else(by_shapes).or_else(|| self.by_form(fallback, node?)).unwrap_or_else(by_reason)
    }

    /// What compilers are known to refuse, whatever they say.
    fn by_graph(&self, id: NodeId) -> Option<Kind> {
        let needs_quantization = self.limits.quantized_only && self.is_float_model();
        self.by_structure(id).or(needs_quantization.then_some(Kind::NeedsQuantization))
    }

    fn by_structure(&self, id: NodeId) -> Option<Kind> {
        let (nodes, node) = (&self.topology.nodes, &self.topology.nodes[id]);
        let outer = node.is_nested.then(|| (0..id).find(|&outer| nodes[outer].body.contains(&id))).flatten();
        let tensors = || self.topology.live_inputs(id).chain(node.outputs.iter().copied());
        let rank = tensors().filter_map(|value| Some(self.shapes.dims(value)?.len())).max();
        let is_refused = |element: &ElementType| {
            self.limits.unsupported_types.iter().any(|it| spelled_out(*it) == element.to_string())
        };
        match outer.or((!node.body.is_empty()).then_some(id)) {
            Some(outer) => Some(Kind::ControlFlow(outer)),
            _ if forms::is_cpu_form(self.topology, id) => Some(Kind::CpuForm),
            _ if self.quantizes_dynamically(id, 3) => Some(Kind::DynamicQuantization),
            _ if self.flow.is_affected[id] && !self.flow.roots.is_empty() => Some(Kind::ValueDependentShapes),
            _ if self.limits.max_rank.is_some_and(|most| rank > Some(most as usize)) => rank.map(Kind::Rank),
            _ => tensors()
                .filter_map(|value| self.shapes.element(value))
                .find(is_refused)
                .map(|it| Kind::ElementType(it.to_string())),
        }
    }

    /// What the way that the model is written explains, of a node that the compiler did refuse.
    fn by_form(&self, fallback: &Fallback, id: NodeId) -> Option<Kind> {
        let topology = self.topology;
        let said = fallback.reason.as_deref().unwrap_or_default();
        let lacks_operator = said.contains(&format!("`{}` are not supported", fallback.op_type));
        let mut neighbours = topology.predecessors(id).chain(topology.successors(id));
        if lacks_operator {
            None
        } else if neighbours.any(|node| forms::is_cpu_form(topology, node)) && self.is_on_quantized_values(id) {
            Some(Kind::CpuForm)
        } else if self.limits.quantized_only && self.is_left_in_float(id) {
            Some(Kind::LeftInFloat)
        } else if forms::reads_replaceable_weights(topology, id) {
            Some(Kind::WeightsAsInputs)
        } else {
            let is_signed = self.limits.unsigned_activations && forms::has_signed_activations(topology, id);
            is_signed.then_some(Kind::SignedActivations)
        }
    }

    /// Whether it reads or makes floats that no conversion stands beside.
    fn is_left_in_float(&self, id: NodeId) -> bool {
        let topology = self.topology;
        let is_float = |value: &ValueId| self.shapes.element(*value) == Some(ElementType::F32);
        let is_conversion = |node: NodeId| QDQ.contains(&topology.nodes[node].op_type());
        let mut read = topology.live_inputs(id).filter(is_float);
        let mut made = topology.nodes[id].outputs.iter().copied().filter(is_float);
        !is_conversion(id)
            && (read.any(|value| !topology.values[value].producer.is_some_and(is_conversion))
                || made.any(|value| !topology.readers(value).any(is_conversion)))
    }

    /// Between QOperator nodes, even a Flatten or a MaxPool works on bare integers.
    fn is_on_quantized_values(&self, id: NodeId) -> bool {
        let tensors = self.topology.live_inputs(id).chain(self.topology.nodes[id].outputs.iter().copied());
        tensors
            .filter_map(|value| self.shapes.element(value))
            .any(|it| [ElementType::U8, ElementType::I8].contains(&it))
    }

    /// The causes that the graph shows, and that quantising doesn't mend. A chip may take a simple If.
    fn after_quantizing(&self) -> Vec<Cause> {
        let mut groups = BTreeMap::<Kind, Vec<(Fallback, NodeId)>>::new();
        for (id, node) in self.topology.nodes.iter().enumerate().filter(|(_, node)| node.op_type() != "Constant") {
            if let Some(kind) = self.by_structure(id).filter(|kind| !matches!(kind, Kind::ControlFlow(_))) {
                let fallback = Fallback::new(&node.label, node.op_type());
                groups.entry(kind).or_default().push((fallback, id));
            }
        }
        let describe = |(kind, nodes): (&Kind, &Vec<(Fallback, NodeId)>)| {
            let members: Vec<Member> = nodes.iter().map(|(fallback, id)| (fallback, Some(*id))).collect();
            Cause { members: Vec::new(), ..self.describe(kind, &members) }
        };
        groups.iter().map(describe).collect()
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
        kinds.min().map_or_else(|| compiler_error(reason), |kind| self.describe(&kind, &[]))
    }

    fn describe(&self, kind: &Kind, found: &[Member]) -> Cause {
        let fallbacks: Vec<&Fallback> = found.iter().map(|(fallback, _)| *fallback).collect();
        let mut nodes: Vec<NodeId> = found.iter().filter_map(|(_, node)| *node).collect();
        let label = |node: &NodeId| self.topology.nodes[*node].label.clone();
        let matching = |is_root: &dyn Fn(NodeId) -> bool| {
            (0..self.topology.nodes.len()).filter(|&id| is_root(id)).map(|id| label(&id)).collect()
        };
        let roots: Vec<String> = match kind {
            Kind::ValueDependentShapes => self.roots_by_reach().iter().map(label).collect(),
            Kind::DynamicQuantization => matching(&|id| computes_scales(self.topology.nodes[id].op_type())),
            Kind::CpuForm => matching(&|id| forms::is_cpu_form(self.topology, id)),
            Kind::ControlFlow(outer) => {
                nodes.extend(self.topology.nodes[*outer].body.clone());
                vec![label(outer)]
            }
            _ => fallbacks.iter().map(|fallback| fallback.name.clone()).collect(),
        };
        let own = nodes.iter().copied().min_by_key(|&id| QDQ.contains(&self.topology.nodes[id].op_type()));
        let signature = own.and_then(|id| self.signature(id));
        nodes.sort_unstable();
        nodes.dedup();
        let macs = |nodes: &mut dyn Iterator<Item = NodeId>| {
            stats::sum(nodes.filter_map(|node| efficiency::macs(self.topology, self.shapes, [node]))) as f64
        };
        let macs_share = stats::ratio(macs(&mut nodes.into_iter()), macs(&mut (0..self.topology.nodes.len())));
        let case =
            Case { topology: self.topology, limits: &self.limits, roots: &roots, fallbacks: &fallbacks, signature };
        let cause = with_nodes(kind.explain(&case), &fallbacks);
        Cause { roots, macs_share, ..cause }
    }

    /// The element types that a node reads and makes, with those that a quantised tensor is stored in.
    fn signature(&self, id: NodeId) -> Option<String> {
        let topology = self.topology;
        let conversion = |node: NodeId, op_type: &str| Some(&topology.nodes[node]).filter(|it| it.op_type() == op_type);
        let read = |&value: &ValueId| {
            let stored =
                topology.values[value].producer.and_then(|node| conversion(node, "DequantizeLinear")?.input(0));
            stored.unwrap_or(value)
        };
        let made = |&value: &ValueId| {
            let stored = topology.readers(value).find_map(|node| conversion(node, "QuantizeLinear")?.outputs.first());
            stored.copied().unwrap_or(value)
        };
        let types = |values: Vec<ValueId>| {
            let element =
                |value: ValueId| self.shapes.element(value).or(topology.values[value].declared.map(|it| it.element));
            let names = values.into_iter().map(|value| Some(element(value)?.to_string()));
            Some(names.collect::<Option<Vec<_>>>()?.join(", "))
        };
        let node = &topology.nodes[id];
        let inputs = types(node.inputs.iter().flatten().map(read).collect())?;
        Some(format!("{inputs} → {}", types(node.outputs.iter().map(made).collect())?))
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
}

/// Plugins spell `float64` as `f64`, and `uint8` as `u8`.
fn spelled_out(element: wmk_plugin_api::ElementType) -> String {
    let short = word(&element);
    let long = [("f", "float"), ("bf", "bfloat"), ("i", "int"), ("u", "uint")];
    let spelled = long.into_iter().find_map(|(letters, name)| Some(format!("{name}{}", short.strip_prefix(letters)?)));
    spelled.unwrap_or(short)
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
            node.name = (*name).into();
            node.op_type = (*op_type).into();
            node.reason = Some((*reason).into());
            node.cause = FallbackCause::Unsupported;
            node
        };
        let placement = Placement { fallbacks: fallbacks.iter().map(fallback).collect(), ..Placement::default() };
        let mut profile = Profile { placement: Some(placement), ..Profile::default() };
        let model = wmk_onnx::read_from(std::io::Cursor::new(net.to_bytes())).unwrap();
        let topology = Topology::new(&model);
        let shapes = Shapes::new(&topology, &[], &BTreeMap::new(), None);
        explain_placement(&mut profile, &topology, &shapes, Provenance::OwnRun);
        profile.placement.unwrap().causes.into_iter().map(|cause| (word(&cause.code), cause.members)).collect()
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
    fn a_form_for_the_cpu_explains_a_failure_of_the_whole_graph() {
        let cause_with = |op_type: &str| {
            let mut net = Builder::new("net");
            let x = net.input("x", ElementType::F32, dims![4]);
            let y = net.node(op_type, "only", &[&x]);
            net.output(&y, ElementType::F32, dims![4]);
            let model = wmk_onnx::read_from(std::io::Cursor::new(net.to_bytes())).unwrap();
            let topology = Topology::new(&model);
            let shapes = Shapes::new(&topology, &[], &BTreeMap::new(), None);
            let refusal = Some("MEM_ALLOC".to_owned());
            let mut profile = Profile {
                placement: Some(Placement { causes: vec![compiler_error("MEM_ALLOC")], ..Placement::default() }),
                compiled: Some(crate::report::Compilation { fit: Fit::Refused, refusal, ..Default::default() }),
                ..Profile::default()
            };
            explain_placement(&mut profile, &topology, &shapes, Provenance::OwnRun);
            word(&profile.placement.unwrap().causes[0].code)
        };
        assert_eq!(["Sigmoid", "QLinearSigmoid"].map(cause_with), ["compiler_error", "cpu_form"]);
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
