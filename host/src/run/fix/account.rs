//! What the report says of a search for a way to quantise.

use std::collections::BTreeSet;

use wmk_analysis::report::{FixStep, StepCode, Trial};
use wmk_analysis::units::percent;

use crate::run::quantise::Score;
use crate::run::quantise::goal::Search;
use crate::store::model::Model;

pub fn trials(search: &Search, kept: &Score) -> Vec<Trial> {
    let describe = |score: &Score| Trial { kept: score.plan == kept.plan, ..search.describe(score) };
    let mut trials = Vec::from_iter(search.scores.iter().map(describe));
    trials.sort_by(|a, b| {
        (a.raised_macs_share, a.sqnr_db)
            .partial_cmp(&(b.raised_macs_share, b.sqnr_db))
            .unwrap_or(std::cmp::Ordering::Equal)
    });
    trials
}

/// The saved model's nodes that have more bits than its precision gives, in its order.
pub fn raised(search: &Search, Score { plan, raised_products, .. }: &Score, saved: &Model) -> Vec<String> {
    let sources = search.sources.iter();
    let widened = sources.filter(|source| source.tensors.iter().any(|tensor| plan.wide_tensors.contains(tensor)));
    let mut names = BTreeSet::from_iter(widened.flat_map(|source| &source.nodes).chain(raised_products));
    names.extend(plan.float_nodes.iter().chain(&plan.wide_nodes));
    saved.onnx.graph.nodes.iter().map(|node| node.name.clone()).filter(|name| names.contains(name)).collect()
}

pub fn steps(search: &Search, free: &Score, kept: &Score, raised: &[String]) -> Vec<FixStep> {
    let step = |code: StepCode, sqnr_db: Option<f64>, message: String| FixStep {
        kept: code == StepCode::Quantize || kept.plan.steps.contains(&code),
        code,
        component: search.quantiser.derivation.source.component.clone(),
        sqnr_db,
        message,
        ..FixStep::default()
    };
    let sqnr_with = |steps: &[StepCode]| {
        let score = search.scores.iter().find(|score| score.plan.steps == steps)?;
        search.describe(score).sqnr_db
    };
    let precision = search.quantiser.derivation.recipe.precision;
    let mut steps = vec![step(StepCode::Quantize, sqnr_with(&[]), format!("to {precision}"))];
    // Each free step is shown on top of the earlier ones that were kept.
    let mut so_far = Vec::new();
    for code in [StepCode::CorrectBiases, StepCode::TrimRanges, StepCode::EvenChannels] {
        let tried = [&so_far[..], std::slice::from_ref(&code)].concat();
        let is_kept = kept.plan.steps.contains(&code);
        // Where the plain one won, a step has to beat that.
        let before = sqnr_with(if kept.plan.steps.is_empty() { &[] } else { &so_far });
        let after = sqnr_with(&tried);
        let gain = after.zip(before).map(|(after, before)| format!("{:+.1} dB", after - before));
        if is_kept || after.is_some() {
            steps.push(step(code.clone(), after, gain.unwrap_or_default()));
        }
        if is_kept || code == StepCode::CorrectBiases {
            so_far = tried;
        }
    }
    if kept.plan.steps == free.plan.steps && kept.plan != free.plan {
        let Trial { raised_macs_share, sqnr_db, .. } = search.describe(kept);
        let share = percent(raised_macs_share);
        let message = format!("{:+.1} dB, with {share} of the work at more bits", kept.sqnr_db() - free.sqnr_db());
        steps.push(FixStep { kept: true, nodes: raised.to_vec(), ..step(StepCode::RaiseLayers, sqnr_db, message) });
    }
    steps
}
