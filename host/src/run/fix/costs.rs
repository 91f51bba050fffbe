//! What each node of a prepared model costs, so that the cheapest get more bits first.

use std::collections::HashMap;
use std::sync::Arc;

use wmk_analysis::error::Result;
use wmk_analysis::graph::{self, Lineage, Topology};
use wmk_analysis::report::{CostSource, Operator, Profile, Report};
use wmk_plugin_api::DeviceKind;

use super::Fixer;
use super::standing::Checked;
use crate::run::import::{self, Importer};
use crate::run::quantise::Quantiser;
use crate::run::quantise::goal::Weights;
use crate::run::rounds::Counts;
use crate::run::runner::{self, Orders};
use crate::run::{Place, Variant, Workload, reveal};
use crate::store::cache::Kind;
use crate::store::model::Model;
use crate::store::named::NamedModel;
use crate::system::cleanup::Scratch;

pub fn by_work(fixer: &Fixer, quantiser: &Quantiser, prepared: &Arc<Model>) -> Result<Weights> {
    let topology = Topology::new(&prepared.onnx);
    let workload = Arc::new(quantiser.original.with_model(NamedModel::unchanged(prepared))?);
    let (shapes, _) = reveal::shapes(fixer.environment, &workload, &topology);
    let mut weights = Weights { costs: HashMap::new(), macs: HashMap::new() };
    for (id, node) in topology.nodes.iter().enumerate() {
        let macs = graph::macs(&topology, &shapes, [id]).unwrap_or(0);
        let bytes: f64 = node.outputs.iter().filter_map(|&value| shapes.bytes(value)).map(|it| it as f64).sum();
        weights.macs.insert(node.label.clone(), macs);
        // A node without products still costs what it moves.
        weights.costs.insert(node.label.clone(), macs as f64 + bytes);
    }
    Ok(weights)
}

/// Gives `weights` the costs from a profile or an estimate, where there is one. Returns what they are from.
pub fn refine(
    weights: &mut Weights,
    fixer: &Fixer,
    quantiser: &Quantiser,
    prepared: &Model,
    checked: &Checked,
) -> Result<CostSource> {
    let is_live = |place: &&Place| place.chip.is_none() && place.device != DeviceKind::Emulator;
    let (shares, source) = match fixer.places.iter().find(is_live) {
        // The same answer each time lets a search resume.
        Some(place) => {
            let key = quantiser.derivation.key(Kind::Costs, &(&place.label, place.hardware(), &place.options));
            let profiled = || profile(fixer, quantiser, place, checked);
            (fixer.environment.cache.answer(&key, profiled)?, CostSource::Profile)
        }
        None => {
            let estimate = checked.profiles.iter().find(|profile| profile.device.simulated);
            (estimate.map(shares_of).unwrap_or_default(), CostSource::Estimate)
        }
    };
    let lineage = Lineage { source: &Topology::new(&checked.draft.onnx), copy: &Topology::new(&prepared.onnx) };
    let measured = spread(&shares, &lineage, &weights.costs);
    if measured.is_empty() {
        return Ok(CostSource::Macs);
    }
    weights.costs = measured;
    Ok(source)
}

/// Each operator's nodes, and its cost in proportion to the others.
type Shares = Vec<(Vec<String>, f64)>;

/// Other work only ever adds to a time, so an operator's quickest call says most.
fn shares_of(profile: &Profile) -> Shares {
    let with_cost = || profile.operators.iter().filter(|operator| operator.has_cost());
    let least_ns = |operator: &Operator| Some(operator.time_ns.as_ref()?.min? as f64 * operator.calls as f64);
    let has_calls = with_cost().all(|operator| least_ns(operator).is_some());
    let cost = |operator: &Operator| least_ns(operator).filter(|_| has_calls).unwrap_or(operator.share);
    with_cost().map(|operator| (operator.source_nodes.clone(), cost(operator))).collect()
}

/// Empty if the provider gives no profile.
fn profile(fixer: &Fixer, quantiser: &Quantiser, place: &Place, checked: &Checked) -> Result<Shares> {
    let workload = Arc::new(Workload::of(NamedModel::of(&checked.shipped)?, &quantiser.original.options)?);
    let scratch = Scratch::new()?;
    let counts = Counts { warmup: Some(1), iterations: Some(9), rounds: None };
    let orders = Orders { counts, run_folder: Some(scratch.path()), ..Orders::default() };
    let mut importer = Importer::new(fixer.environment, import::Options::default())?;
    let mut report = Report::new();
    runner::run(fixer.environment, &[Variant::new(&workload, place)], orders, &mut importer, &mut report)?;
    wmk_analysis::rebuild(&mut report);
    Ok(report.profiles.first().map(shares_of).unwrap_or_default())
}

/// An operator's share goes to its nodes in proportion to their `work`.
fn spread(shares: &Shares, lineage: &Lineage, work: &HashMap<String, f64>) -> HashMap<String, f64> {
    let mut costs = HashMap::new();
    for (nodes, share) in shares {
        let heirs = nodes.iter().flat_map(|node| lineage.heirs_of(node)).map(|id| &lineage.copy.nodes[id].label);
        let heirs = Vec::from_iter(heirs.map(|label| (label, work[label] + 1.0)));
        let total: f64 = heirs.iter().map(|(_, work)| work).sum();
        heirs.into_iter().for_each(|(label, work)| *costs.entry(label.clone()).or_default() += share * work / total);
    }
    costs
}
