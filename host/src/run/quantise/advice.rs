//! Tries more bits for the culprits of a variant, so that only what helps is advised.

use wmk_analysis::error::Result;
use wmk_analysis::graph::{NodeId, Topology};
use wmk_analysis::onnx_ops::VIEWS;
use wmk_analysis::report::{Accuracy, Culprit, Remedy};

use super::{Quantiser, keep};
use crate::run::{Environment, Workload};
use crate::store::model::Precision;
use crate::store::model::derivation::Plan;
use crate::store::model::precision::Keep;
use crate::system::shell;

/// Each is another file to make and measure.
const MOST_TRIED: usize = 3;
const WORTHWHILE_DB: f64 = 1.0;

/// Does nothing unless `--precision` has quantised the `workload`'s model.
pub fn try_advice(environment: &Environment, workload: &Workload, accuracy: &mut Option<Accuracy>) {
    let is_own = workload.model.recipe.as_ref().is_some_and(|recipe| recipe.precision.is_quantized());
    let Some(accuracy) = accuracy.as_mut().filter(|_| is_own) else { return };
    let of_bits = |culprit: &&mut Culprit| {
        matches!(
            culprit.remedy,
            Remedy::SearchForBits | Remedy::NarrowRange | Remedy::SplitOutput | Remedy::QuantizeByChannel
        )
    };
    let mut culprits: Vec<&mut Culprit> = accuracy.culprits.iter_mut().filter(of_bits).collect();
    culprits.iter_mut().for_each(|culprit| culprit.remedy = Remedy::NotAlone { was_tried: false });
    culprits.truncate(MOST_TRIED);
    if !culprits.is_empty() {
        try_each(environment, workload, culprits)
            .unwrap_or_else(|error| tracing::info!("advice was not tried: {error}"));
    }
}

fn try_each(environment: &Environment, workload: &Workload, mut culprits: Vec<&mut Culprit>) -> Result<()> {
    let (Some(recipe), Some(source)) = (&workload.model.recipe, &workload.model.derived_from) else { return Ok(()) };
    let quantiser = Quantiser::new(environment, source, recipe, &workload.options)?;
    let base = quantiser.best_free_plan()?;
    let precision = if recipe.can_widen() { Precision::W8a16 } else { Precision::Original };
    let topology = Topology::new(&source.onnx);
    // For each culprit, its node alone, and then with the nodes whose rounding it may only magnify.
    let mut options = Vec::new();
    let mut plans = Vec::new();
    for (index, culprit) in culprits.iter().enumerate() {
        let alone = vec![culprit.node.clone()];
        for nodes in [alone.clone(), [feeders(&topology, &culprit.node), alone].concat()] {
            let added = Vec::from_iter(nodes.into_iter().map(|glob| Keep { glob, precision }));
            if let Ok(plan) = keep::plan(&quantiser.derivation, &[&recipe.keep[..], &added].concat()) {
                plans.push(Plan { steps: base.steps.clone(), ..plan });
                options.push((index, added));
            }
        }
    }
    let scorer = quantiser.quick_scorer()?;
    let Some(before) = quantiser.score(&scorer, &base, plans.first())? else { return Ok(()) };
    for (position, (index, added)) in options.into_iter().enumerate() {
        let Some(after) = quantiser.score(&scorer, &plans[position], plans.get(position + 1))? else { continue };
        let gain_db = after.sqnr_db() - before.sqnr_db();
        let remedy = &mut culprits[index].remedy;
        *remedy = match &*remedy {
            Remedy::Keep(_, simpler_db) if gain_db < simpler_db + WORTHWHILE_DB => continue,
            _ if gain_db < WORTHWHILE_DB => Remedy::NotAlone { was_tried: true },
            _ => Remedy::Keep(flags(&added), gain_db),
        };
    }
    Ok(())
}

/// The nodes that compute what the node with this label reads, past any that only pass it on.
fn feeders(topology: &Topology, label: &str) -> Vec<String> {
    let passes_on = |id: NodeId| VIEWS.iter().chain(&["Relu", "Clip"]).any(|&it| it == topology.nodes[id].op_type());
    let chain = |id| std::iter::successors(Some(id), |&id| topology.predecessors(id).next().filter(|_| passes_on(id)));
    let nodes = topology.labelled(label).iter().flat_map(|&id| topology.predecessors(id)).flat_map(chain);
    nodes.map(|id| topology.nodes[id].label.clone()).collect()
}

fn flags(all: &[Keep]) -> String {
    let words = |Keep { glob, precision }: &Keep| {
        let precision = if *precision == Precision::Original { "fp32".to_owned() } else { precision.to_string() };
        ["--keep".to_owned(), format!("{glob}={precision}")]
    };
    shell::quoted(&Vec::from_iter(all.iter().flat_map(words)))
}
