//! Ties operators to the ONNX nodes that they stand for, and works out their efficiency.
//!
//! Plugins turn their vendor's naming into clues. Here the clues are checked against the graph (`claims`), operators
//! without a telling name are placed by when they ran (`order`), and the nodes left over go to the operators that they
//! were fused into (`fusion`).

mod capture;
mod claims;
mod efficiency;
mod fusion;
mod index;
mod order;
mod products;
mod reveal;
mod shapes;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use wmk_plugin_api::{Finding, Severity};

pub use self::capture::Captured;
use self::claims::Claims;
use self::index::{Index, NodeId};
use self::shapes::Shapes;
use crate::error::Error;
use crate::measure::Bench;
use crate::plugins::Plugins;
use crate::report::{self, Measure, Operator, Profile, SourceCoverage};
use crate::units;

/// Below this share of cost placed, the user is told.
const EXPECTED_COVERAGE: f64 = 0.95;
const UNPLACED: &str = "unplaced_operators";
const NO_SHAPES: &str = "unknown_shapes";

/// Who says that the model is the one that was profiled.
#[derive(Clone, Copy, PartialEq)]
enum Provenance {
    OwnRun,
    User,
}

/// Annotates the profiles of a live run, and describes its model.
pub fn annotate(profiles: &mut [Profile], bench: &Bench, plugins: &Plugins) -> report::Model {
    let description = bench.describe_model();
    if profiles.iter().all(|profile| profile.operators.is_empty()) {
        return description;
    }
    let _span = tracing::info_span!("source nodes").entered();
    let index = Index::new(&bench.model.onnx);
    let (shapes, fault) = shapes_at(&index, bench, &description, plugins);
    for profile in profiles {
        annotate_profile(profile, &index, &shapes, Provenance::OwnRun);
        profile.findings.extend(fault.as_ref().map(no_shapes));
    }
    report::Model { macs: model_macs(&index, &shapes), ..description }
}

/// Gives a profile that was read again what the model had told of the `old` one. Rates follow the new times.
pub fn carry_over(old: &Profile, new: &mut Profile) {
    let known: HashMap<_, _> = old.operators.iter().map(|row| ((&row.name, &row.op_type), row)).collect();
    for operator in &mut new.operators {
        let Some(&known) = known.get(&(&operator.name, &operator.op_type)) else { continue };
        operator.source_nodes.clone_from(&known.source_nodes);
        operator.matched_by.clone_from(&known.matched_by);
        operator.owned_products.clone_from(&known.owned_products);
        operator.macs = known.macs;
        let bytes = known.efficiency.as_ref().and_then(|efficiency| efficiency.bytes);
        let has_rate = known.efficiency.as_ref().is_some_and(|efficiency| efficiency.gflops.is_some());
        operator.efficiency = efficiency::of(operator, bytes, has_rate);
    }
    efficiency::compare_with_best(&mut new.operators);
    new.source_coverage.clone_from(&old.source_coverage);
}

/// As [`annotate`], given the operators that a run on the CPU would have shown.
#[cfg(any(fuzzing, test))]
pub fn annotate_as_if_run(profile: &mut Profile, model: &wmk_onnx::Model, on_cpu: &[Operator]) {
    let index = Index::new(model);
    let run = shapes::Observed::of(&index, on_cpu, |_| true);
    annotate_profile(profile, &index, &Shapes::new(&index, &[], &Default::default(), Some(&run)), Provenance::User);
}

/// The shapes that can be had, and why no run could show the rest.
fn shapes_at(index: &Index, bench: &Bench, model: &report::Model, plugins: &Plugins) -> (Shapes, Option<Error>) {
    let run = (!is_precompiled(index)).then(|| reveal::observe(index, bench, plugins)).transpose();
    (Shapes::new(index, &model.inputs, &model.dims, run.as_ref().ok().and_then(Option::as_ref)), run.err())
}

/// Its nodes are gone, and only the provider that compiled it can run it.
fn is_precompiled(index: &Index) -> bool {
    index.nodes.iter().any(|node| node.op_type() == "EPContext")
}

fn model_macs(index: &Index, shapes: &Shapes) -> Option<u64> {
    efficiency::macs(index, shapes, 0..index.nodes.len())
}

fn no_shapes(cause: &Error) -> Finding {
    let usual = "They come from one run with `--ep cpu`; `wmk doctor` shows whether that can run.";
    let (what, next) = cause.message.split_once('\n').unwrap_or((&cause.message, usual));
    let message = format!("Efficiency figures are missing, since the model's inner shapes are unknown: {what}");
    Finding::new(Severity::Info, NO_SHAPES, message, next.lines().next().unwrap_or(usual))
}

/// Fills in the source nodes and efficiency of each operator, and the profile's coverage.
fn annotate_profile(profile: &mut Profile, index: &Index, shapes: &Shapes, provenance: Provenance) {
    let mut claims = Claims::from_clues(index, &profile.operators);
    // Structure says little where most names are strangers to the graph, or most operators are missing from the list.
    let named = claims.to_place().filter(|&id| !claims.listed[id].is_empty()).count();
    let is_this_model =
        placed_share(&claims).is_some_and(|share| share >= 0.25 || named * 2 >= claims.to_place().count());
    if (provenance == Provenance::OwnRun || is_this_model) && profile.unlisted_share.is_none() {
        order::place(&mut claims);
        fusion::absorb(&mut claims);
    }
    let coverage = coverage(&claims, shapes);
    let mut operators = profile.operators.clone();
    for (id, operator) in operators.iter_mut().enumerate() {
        let label = |node: NodeId| index.nodes[node].label.clone();
        (operator.source_nodes, operator.matched_by) =
            claims.listed[id].iter().map(|&(node, how)| (label(node), how)).unzip();
        let owned = claims.listed[id].iter().map(|&(node, _)| node).filter(|&node| claims.owner[node] == Some(id));
        let owned: Vec<NodeId> = owned.collect();
        operator.owned_products =
            owned.iter().filter(|&&node| index.nodes[node].is_product).map(|&node| label(node)).collect();
        operator.macs =
            efficiency::macs(index, shapes, owned.iter().copied()).filter(|_| !operator.owned_products.is_empty());
        let bytes = efficiency::bytes(&claims, shapes, id, &owned);
        let is_split = owned.iter().any(|&node| claims.is_split(id, node));
        operator.efficiency = efficiency::of(operator, bytes, !profile.device.emulated && !is_split);
    }
    efficiency::compare_with_best(&mut operators);
    profile.operators = operators;
    profile.findings.retain(|finding| ![UNPLACED, NO_SHAPES].contains(&&*finding.code));
    profile.findings.extend(shortfall(index, &coverage, provenance));
    profile.source_coverage = Some(coverage);
}

/// Of the cost of the operators that should have a node: in cycles where some have no time. None if there are none.
fn placed_share(claims: &Claims) -> Option<f64> {
    let has_only_cycles = |id| matches!(&claims.operators[id], Operator { time_ns: None, cycles: Some(_), .. });
    let measure = if claims.to_place().any(has_only_cycles) { Measure::Cycles } else { Measure::TimeNs };
    let cost = |operator: &Operator| operator.cost_in(measure).map_or(0.0, |cost| cost.per_run);
    let (placed, all) = claims.to_place().fold((0.0, 0.0), |(placed, all), id| {
        let cost = cost(&claims.operators[id]);
        (if claims.listed[id].is_empty() { placed } else { placed + cost }, all + cost)
    });
    (all > 0.0).then(|| placed / all)
}

fn coverage(claims: &Claims, shapes: &Shapes) -> SourceCoverage {
    let index = claims.index;
    let ownerless = (0..index.nodes.len()).filter(|&node| index.nodes[node].is_product && claims.owner[node].is_none());
    let ran = ownerless.filter(|&node| shapes.calls(node) != Some(0));
    // Of two equal nodes, a runtime may keep either.
    let twin_ran = |node: NodeId| {
        let readers = index.nodes[node].input(0).map_or(&[][..], |value| &index.values[value].consumers);
        readers.iter().any(|&other| claims.owner[other].is_some() && index.nodes[other].is_twin_of(&index.nodes[node]))
    };
    let (folded, unowned): (Vec<NodeId>, Vec<NodeId>) =
        ran.partition(|&node| index.nodes[node].is_foldable || twin_ran(node));
    let labels = |nodes: &[NodeId]| nodes.iter().map(|&node| index.nodes[node].label.clone()).collect();
    SourceCoverage {
        placed_share: placed_share(claims),
        unplaced_operators: claims.to_place().filter(|&id| claims.listed[id].is_empty()).count() as u64,
        folded_products: labels(&folded),
        unowned_products: labels(&unowned),
        folded_macs: efficiency::macs(index, shapes, folded),
        unowned_macs: efficiency::macs(index, shapes, unowned),
    }
}

fn shortfall(index: &Index, coverage: &SourceCoverage, provenance: Provenance) -> Option<Finding> {
    let share = coverage.placed_share.filter(|&share| share < EXPECTED_COVERAGE)?;
    let message = format!(
        "{} of the cost, in {}, could not be tied to nodes of the model.",
        units::percent(1.0 - share),
        units::plural(coverage.unplaced_operators, "operator"),
    );
    let (severity, advice) = match share {
        _ if is_precompiled(index) => {
            (Severity::Info, "Give `wmk analyze --model` the model that this one was compiled from.")
        }
        ..0.5 if provenance == Provenance::User => {
            (Severity::Warning, "Check that this is the model that was profiled, and that the capture has whole names.")
        }
        _ => (Severity::Info, "Those operators have no source nodes or efficiency figures; their costs stand."),
    };
    Some(Finding::new(severity, UNPLACED, message, advice))
}
