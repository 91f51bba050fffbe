//! Ties operators to the ONNX nodes that they stand for, and works out their efficiency.
//!
//! Plugins turn their vendor's naming into clues. Here the clues are checked against the graph (`claims`), operators
//! without a telling name are placed by when they ran (`order`), and the nodes left over go to the operators that they
//! were fused into (`fusion`).

mod claims;
mod efficiency;
mod fusion;
mod index;
mod order;
mod products;
mod shapes;
#[cfg(test)]
mod tests;

use wmk_plugin_api::{Finding, Severity};

use self::claims::Claims;
use self::index::{Index, NodeId};
use self::shapes::Shapes;
use crate::report::{Operator, Profile, SourceCoverage};
use crate::units;

/// Below this share of cost placed, the user is told.
const EXPECTED_COVERAGE: f64 = 0.95;

/// Fills in the source nodes and efficiency of each operator, and the profile's coverage.
fn annotate_profile(profile: &mut Profile, index: &Index, shapes: &Shapes) {
    let mut claims = Claims::from_clues(index, &profile.operators);
    // Structure says little where most names are strangers to the graph, or most operators are missing from the list.
    if placed_share(&claims).is_some_and(|share| share >= 0.25) && profile.unlisted_share.is_none() {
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
        operator.efficiency = efficiency::of(operator, bytes, !profile.device.emulated);
    }
    efficiency::compare_with_best(&mut operators);
    profile.operators = operators;
    profile.findings.retain(|finding| finding.code != "unplaced_operators");
    profile.findings.extend(shortfall(&coverage));
    profile.source_coverage = Some(coverage);
}

/// Of the cost of the operators that should have a node, in the measure of the first. None if there are none.
fn placed_share(claims: &Claims) -> Option<f64> {
    let measure = claims.to_place().find_map(|id| claims.operators[id].measure)?;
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
    let (folded, unowned): (Vec<NodeId>, Vec<NodeId>) = ran.partition(|&node| index.nodes[node].is_foldable);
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

fn shortfall(coverage: &SourceCoverage) -> Option<Finding> {
    let share = coverage.placed_share.filter(|&share| share < EXPECTED_COVERAGE)?;
    let message = format!(
        "{} of the cost, in {}, could not be tied to nodes of the model",
        units::percent(1.0 - share),
        units::plural(coverage.unplaced_operators, "operator"),
    );
    let (severity, advice) = match share {
        ..0.5 => (
            Severity::Warning,
            "Give `wmk analyze --model` the ONNX file that was compiled, not a later or precompiled one.",
        ),
        _ => (Severity::Info, "Those operators have no source nodes or efficiency figures; their costs stand."),
    };
    Some(Finding::new(severity, "unplaced_operators", message, advice))
}
