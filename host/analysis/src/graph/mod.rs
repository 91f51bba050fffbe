//! Ties operators to the ONNX nodes that they stand for, and works out their efficiency.
//!
//! Plugins turn their vendor's naming into clues. Here the clues are checked against the graph (`matches`), operators
//! without a telling name are placed by when they ran (`order`), and the nodes left over go to the operators that they
//! were fused into (`fusion`).

mod attention;
mod cause_kinds;
mod causes;
mod cut;
mod efficiency;
mod exporter;
mod forms;
mod fusion;
mod lineage;
mod matches;
mod order;
mod outline;
mod products;
mod root_causes;
mod shapes;
#[cfg(test)]
mod tests;
mod topology;
mod value_flow;
mod weights;

use std::collections::{BTreeMap, HashMap};

use wmk_onnx::Dim;
use wmk_plugin_api::{Finding, Severity, Shape};

pub use self::cause_kinds::compiler_error;
pub use self::causes::by_reason as causes_by_reason;
pub use self::efficiency::macs;
pub use self::lineage::Lineage;
use self::matches::Matches;
pub use self::outline::outline;
pub use self::root_causes::{blame_shapes, explain_placement};
pub use self::shapes::{Observed, Shapes};
pub use self::topology::{Node, NodeId, Topology, ValueId, stems};
pub use self::value_flow::{ValueFlow, work_deciders};
pub use self::weights::{denormal_share, describe_weights, float_weights, multiplied_weight_bytes, products_above};
use crate::error::Error;
use crate::report::{Match, Measure, Operator, Profile, SourceCoverage};
use crate::{codes, rank, units};

/// Below this share of cost placed, the user is told.
const EXPECTED_COVERAGE: f64 = 0.95;

/// Who says that the model is the one that was profiled.
#[derive(Clone, Copy, PartialEq)]
pub enum Provenance {
    OwnRun,
    User,
}

/// Gives a profile that was read again what the model had told of the `old` one. Rates follow the new times.
pub fn carry_over(old: &Profile, new: &mut Profile) {
    let known: HashMap<_, _> = old.operators.iter().map(|row| ((&row.name, &row.op_type), row)).collect();
    for operator in &mut new.operators {
        let Some(&known) = known.get(&(&operator.name, &operator.op_type)) else { continue };
        operator.source_nodes.clone_from(&known.source_nodes);
        operator.matched_by.clone_from(&known.matched_by);
        operator.owned_products.clone_from(&known.owned_products);
        operator.node_paths.clone_from(&known.node_paths);
        operator.label = known.label.clone();
        operator.module = known.module.clone();
        operator.code = known.code.clone();
        operator.inputs = known.inputs.clone();
        operator.outputs = known.outputs.clone();
        operator.macs = known.macs;
        operator.denormal_share = known.denormal_share;
        let bytes = known.efficiency.as_ref().and_then(|efficiency| efficiency.bytes);
        let has_rate = known.efficiency.as_ref().is_some_and(|efficiency| efficiency.gflops.is_some());
        let channels = known.efficiency.as_ref().and_then(|efficiency| efficiency.channels);
        operator.efficiency = efficiency::of(operator, bytes, channels, has_rate);
    }
    efficiency::compare_with_best(&mut new.operators);
    new.source_coverage.clone_from(&old.source_coverage);
    if let (Some(new), Some(old)) = (&mut new.placement, &old.placement) {
        new.causes = old.causes.clone();
        new.cut = old.cut.clone();
    }
    group_by_shape(new);
}

/// Like [`annotate`], given the operators that a run on the CPU would have shown. It is for tests and fuzzing.
pub fn annotate_as_if_run(profile: &mut Profile, model: &wmk_onnx::Model, on_cpu: &[Operator]) {
    let topology = Topology::new(model);
    let run = shapes::Observed::of(&topology, on_cpu, |_| true);
    annotate(profile, &topology, &Shapes::new(&topology, &[], &Default::default(), Some(&run)), Provenance::User);
}

/// Its nodes are gone, and only the provider that compiled it can run it.
pub fn is_precompiled(topology: &Topology) -> bool {
    topology.nodes.iter().any(|node| node.op_type() == "EPContext")
}

pub fn model_macs(topology: &Topology, shapes: &Shapes) -> Option<u64> {
    efficiency::macs(topology, shapes, 0..topology.nodes.len())
}

/// Says that no run could show the model's inner shapes.
pub fn no_shapes(cause: &Error) -> Finding {
    let message =
        format!("Efficiency figures are missing, since the model's inner shapes are unknown: {}", cause.message);
    let advice = cause.advice_or("They come from one run on the CPU; `wmk doctor` shows whether that can run.");
    codes::UNKNOWN_SHAPES.raise(message, advice.lines().next().unwrap_or_default())
}

/// Fills in the source nodes and efficiency of each operator, and the profile's coverage.
pub fn annotate(profile: &mut Profile, topology: &Topology, shapes: &Shapes, provenance: Provenance) {
    let mut matches = Matches::from_clues(topology, &profile.operators);
    // Structure says little where most names are strangers to the graph, or most operators are missing from the list.
    let named = matches.to_place().filter(|&id| !matches.listed[id].is_empty()).count();
    let is_this_model =
        placed_share(&matches).is_some_and(|share| share >= 0.25 || named * 2 >= matches.to_place().count());
    if (provenance == Provenance::OwnRun || is_this_model) && profile.unlisted_share.is_none() {
        order::place(&mut matches);
        fusion::absorb(&mut matches);
    }
    let coverage = coverage(&matches, shapes);
    let places = exporter::places(topology);
    let mut operators = profile.operators.clone();
    for (id, operator) in operators.iter_mut().enumerate() {
        let label = |node: NodeId| topology.nodes[node].label.clone();
        (operator.source_nodes, operator.matched_by) =
            matches.listed[id].iter().map(|&(node, how)| (label(node), how)).unzip();
        let owned = matches.listed[id].iter().map(|&(node, _)| node).filter(|&node| matches.owner[node] == Some(id));
        let owned: Vec<NodeId> = owned.collect();
        operator.owned_products =
            owned.iter().filter(|&&node| topology.nodes[node].is_product).map(|&node| label(node)).collect();
        operator.macs =
            efficiency::macs(topology, shapes, owned.iter().copied()).filter(|_| !operator.owned_products.is_empty());
        let bytes = efficiency::bytes(&matches, shapes, id, &owned);
        let is_split = owned.iter().any(|&node| matches.is_split(id, node));
        let product = owned.iter().map(|&node| &topology.nodes[node]).find(|node| node.is_product);
        let channels = product.and_then(|node| products::channels(node, shapes));
        operator.efficiency = efficiency::of(operator, bytes, channels, !profile.device.emulated && !is_split);
        if let Some(&(main, how)) = matches.listed[id].first() {
            describe(operator, &topology.nodes[main], how, matches.owner[main] == Some(id), shapes);
            if let Some(place) = places.get(main) {
                operator.label = (matches.owner[main] == Some(id)).then(|| place.path.clone());
                operator.module = place.module.clone();
                operator.code = exporter::source_code(topology.nodes[main].onnx);
            }
        }
        let paths = matches.listed[id].iter().filter_map(|&(node, _)| Some(places.get(node)?.path.clone()));
        operator.node_paths = paths.collect();
    }
    exporter::label_unplaced(&mut operators);
    efficiency::compare_with_best(&mut operators);
    profile.operators = operators;
    let is_stale = |finding: &Finding| codes::UNPLACED_OPERATORS.is(finding) || codes::UNKNOWN_SHAPES.is(finding);
    profile.findings.edit(|findings| findings.retain(|finding| !is_stale(finding)));
    profile.findings.extend(shortfall(topology, &coverage, provenance));
    profile.source_coverage = Some(coverage);
    group_by_shape(profile);
}

/// Gives an operator the name, module and shapes of its main node, where the vendor's own tell less.
fn describe(operator: &mut Operator, main: &topology::Node, how: Match, does_its_work: bool, shapes: &Shapes) {
    let is_named_after_it = how != Match::Tensor && operator.name.starts_with(&main.label);
    operator.label = (does_its_work && !is_named_after_it && operator.name != main.label).then(|| main.label.clone());
    operator.module = rank::module_in_name(&main.label);
    if does_its_work && operator.inputs.is_empty() && operator.outputs.is_empty() {
        let known = |values: &mut dyn Iterator<Item = &usize>| {
            values.map(|&value| shapes.shape(value)).collect::<Option<Vec<Shape>>>()
        };
        operator.inputs = known(&mut main.inputs.iter().flatten()).unwrap_or_default();
        operator.outputs = known(&mut main.outputs.iter()).unwrap_or_default();
    }
}

fn group_by_shape(profile: &mut Profile) {
    if profile.shapes.is_empty() && profile.operators.iter().any(|row| !row.inputs.is_empty()) {
        profile.shapes = rank::by_shape(profile);
    }
}

/// An operator that reads one of the model's inputs shows its shape, where the vendor records shapes.
pub fn dims_in_operators(topology: &Topology, profile: &Profile) -> BTreeMap<String, u64> {
    let matches = Matches::from_clues(topology, &profile.operators);
    let mut dims = BTreeMap::new();
    for (id, operator) in profile.operators.iter().enumerate() {
        let Some(node) = matches.main_node(id).map(|node| &topology.nodes[node]) else { continue };
        if node.is_nested || node.op_type() != operator.op_type {
            continue;
        }
        // Weights that the runtime has packed are missing from the list, which only the first place survives.
        let aligned = if node.inputs.len() == operator.inputs.len() { usize::MAX } else { 1 };
        for (value, seen) in node.inputs.iter().zip(&operator.inputs).take(aligned) {
            let input = value.map(|value| &topology.values[value]).filter(|value| value.producer.is_none());
            let Some(input) = input.and_then(|value| value.declared) else { continue };
            let axes = input.shape.iter().filter(|axes| axes.len() == seen.dims.len()).flatten();
            let sizes = axes.zip(&seen.dims).enumerate().filter(|(_, (dim, _))| !matches!(dim, Dim::Fixed(_)));
            dims.extend(sizes.filter_map(|(axis, (_, &size))| {
                Some((crate::inputs::dimension_name(input, axis)?, size.try_into().ok()?))
            }));
        }
    }
    dims
}

/// Of the cost of the operators that should have a node: in cycles where some have no time. None if there are none.
fn placed_share(matches: &Matches) -> Option<f64> {
    let has_only_cycles = |id| matches!(&matches.operators[id], Operator { time_ns: None, cycles: Some(_), .. });
    let measure = if matches.to_place().any(has_only_cycles) { Measure::Cycles } else { Measure::TimeNs };
    let cost = |operator: &Operator| operator.cost_in(measure).map_or(0.0, |cost| cost.per_run);
    let (placed, all) = matches.to_place().fold((0.0, 0.0), |(placed, all), id| {
        let cost = cost(&matches.operators[id]);
        (if matches.listed[id].is_empty() { placed } else { placed + cost }, all + cost)
    });
    (all > 0.0).then(|| placed / all)
}

fn coverage(matches: &Matches, shapes: &Shapes) -> SourceCoverage {
    let topology = matches.topology;
    let ownerless =
        (0..topology.nodes.len()).filter(|&node| topology.nodes[node].is_product && matches.owner[node].is_none());
    let ran = ownerless.filter(|&node| shapes.calls(node) != Some(0));
    // Of two equal nodes, a runtime may keep either.
    let twin_ran = |node: NodeId| {
        let readers = topology.nodes[node].input(0).map_or(&[][..], |value| &topology.values[value].consumers);
        readers
            .iter()
            .any(|&other| matches.owner[other].is_some() && topology.nodes[other].is_twin_of(&topology.nodes[node]))
    };
    let (folded, unowned): (Vec<NodeId>, Vec<NodeId>) =
        ran.partition(|&node| topology.nodes[node].is_foldable || twin_ran(node));
    let labels = |nodes: &[NodeId]| nodes.iter().map(|&node| topology.nodes[node].label.clone()).collect();
    SourceCoverage {
        placed_share: placed_share(matches),
        unplaced_operators: matches.to_place().filter(|&id| matches.listed[id].is_empty()).count() as u64,
        folded_products: labels(&folded),
        unowned_products: labels(&unowned),
        folded_macs: efficiency::macs(topology, shapes, folded),
        unowned_macs: efficiency::macs(topology, shapes, unowned),
    }
}

fn shortfall(topology: &Topology, coverage: &SourceCoverage, provenance: Provenance) -> Option<Finding> {
    let share = coverage.placed_share.filter(|&share| share < EXPECTED_COVERAGE)?;
    let message = format!(
        "{} of the cost, in {}, could not be tied to nodes of the model.",
        units::percent(1.0 - share),
        units::plural(coverage.unplaced_operators, "operator"),
    );
    let (severity, advice) = match share {
        _ if is_precompiled(topology) => {
            (Severity::Info, "Give `wmk analyze --model` the model that this one was compiled from.")
        }
        ..0.5 if provenance == Provenance::User => {
            (Severity::Warning, "Check that this is the model that was profiled, and that the capture has whole names.")
        }
        _ => (Severity::Info, "Those operators have no source nodes or efficiency figures; their costs stand."),
    };
    Some(codes::UNPLACED_OPERATORS.raise_as(severity, message, advice))
}
