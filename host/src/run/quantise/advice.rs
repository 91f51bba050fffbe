//! Tries more bits for the culprits of a variant, so that only what helps is advised.

use wmk_analysis::error::Result;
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

fn try_each(environment: &Environment, workload: &Workload, culprits: Vec<&mut Culprit>) -> Result<()> {
    let (Some(recipe), Some(source)) = (&workload.model.recipe, &workload.model.derived_from) else { return Ok(()) };
    let quantiser = Quantiser::new(environment, source, recipe, &workload.options)?;
    let base = quantiser.best_free_plan()?;
    let has_wider = recipe.can_widen();
    let precision = if has_wider { Precision::W8a16 } else { Precision::Original };
    let mut tried = Vec::new();
    let mut plans = Vec::new();
    for culprit in culprits {
        let all = [&recipe.keep[..], &[Keep { glob: culprit.node.clone(), precision }]].concat();
        if let Ok(plan) = keep::plan(&quantiser.derivation, &all) {
            plans.push(Plan { steps: base.steps.clone(), ..plan });
            tried.push(culprit);
        }
    }
    let scorer = quantiser.quick_scorer()?;
    let Some(before) = quantiser.score(&scorer, &base, &plans)? else { return Ok(()) };
    for (index, culprit) in tried.into_iter().enumerate() {
        let after = quantiser.score(&scorer, &plans[index], &plans[index + 1..])?;
        let gain_db = after.map(|after| after.sqnr_db() - before.sqnr_db()).filter(|&gain| gain >= WORTHWHILE_DB);
        let value = format!("{}={}", culprit.node, if has_wider { "w8a16" } else { "fp32" });
        let helps = |gain_db| Remedy::Keep(shell::quoted(&[value]), gain_db);
        culprit.remedy = gain_db.map_or(Remedy::NotAlone { was_tried: true }, helps);
    }
    Ok(())
}
