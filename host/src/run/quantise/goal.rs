//! Finds the cheapest plan that meets the goals: first the free steps, then more bits for the fewest layers.
//!
//! The layers are ranked once, in one session and on a few samples. Halving then finds how many of them it takes, so
//! the trials are few whatever the model's size.

use std::collections::{BTreeSet, HashMap};

use wmk_analysis::accuracy::Goal;
use wmk_analysis::accuracy::goal::Agreement;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::mend::ladder::{self, NoiseSource, Rung};
use wmk_analysis::prose::word;
use wmk_analysis::report::Trial;
use wmk_analysis::units::{percent, plural};

use super::{Quantiser, Score, best_free};
use crate::run::accuracy::Scorer;
use crate::store::model::derivation::Plan;
use crate::system::console;

/// Other samples give another figure. The search aims this many decibels higher, over the root of its samples.
const MARGIN_DB: f64 = 3.0;
/// And this many standard deviations under the changed answers that the goal allows.
const MARGIN_OF_ANSWERS: f64 = 1.3;
/// This far above its goal, a result on a few samples will most likely hold on others.
const AMPLE_DB: f64 = 3.0;
/// Halving ends once it could save less than this share of the cost, and of the rungs.
const FINE_ENOUGH: (f64, f64) = (0.015, 0.07);
/// Beyond this share of its cost in float, a model isn't quantised.
const MOST_IN_FLOAT: f64 = 0.95;

#[derive(Clone, Copy, PartialEq)]
enum Width {
    Bits16,
    Float,
}

/// By the names of the prepared model's nodes.
pub struct Weights {
    pub costs: HashMap<String, f64>,
    pub macs: HashMap<String, u64>,
}

pub struct Search<'a> {
    pub quantiser: &'a Quantiser<'a>,
    pub scorer: Scorer<'a>,
    pub goals: &'a [Goal],
    pub weights: Weights,
    /// Whether every place computes in float too.
    pub has_float: bool,
    /// What a compiler has named as being at fault. The layers that these names begin with keep their bits.
    pub refused: BTreeSet<String>,
    /// What a result must have besides, once one has missed on held-out samples.
    pub least_db: f64,
    /// Those of the best free plan, once it has proved too little.
    pub sources: Vec<NoiseSource>,
    /// Every plan that was measured.
    pub scores: Vec<Score>,
}

impl<'a> Search<'a> {
    /// Tries all the free steps at once, on a `few` samples. If that meets the goals amply, the search is over.
    pub fn best_free_after_glance(&mut self, few: Scorer<'a>) -> Result<Score> {
        let fullest = self.quantiser.fullest_free_score(&few)?;
        let Some(ample) = fullest.filter(|score| is_ample(self.goals, score)) else { return self.best_free() };
        self.scorer = few;
        self.scores = vec![ample.clone()];
        Ok(ample)
    }

    pub fn best_free(&mut self) -> Result<Score> {
        let count = plural(self.scorer.samples.len() as u64, "sample");
        console::note(&format!("Measuring ways to quantise {}, on {count}", self.quantiser.derivation.source.name));
        self.scores = self.quantiser.free_scores(&self.scorer, |score| self.announce(score))?;
        best_free(&self.scores).cloned().ok_or_else(|| Error::failed("the quantiser made nothing"))
    }

    /// The cheapest that suffices, or else the one that comes nearest.
    pub fn raise(&mut self, free: &Score) -> Result<Score> {
        let mut best = free.clone();
        if self.sources.is_empty() && !self.suffices(free) {
            self.sources = self.quantiser.derivation.sources(&free.plan)?;
        }
        let can_widen = self.quantiser.derivation.recipe.can_widen();
        for width in [can_widen.then_some(Width::Bits16), self.has_float.then_some(Width::Float)].into_iter().flatten()
        {
            if !self.suffices(&best) {
                let top = self.climb(&best, width)?;
                best = top
                    .filter(|top| self.suffices(top) || is_nearer(self.goals, self.least_db, top, &best))
                    .unwrap_or(best);
            }
        }
        Ok(best)
    }

    pub fn suffices(&self, score: &Score) -> bool {
        self.goals.iter().all(|goal| has_margin(goal, score)) && score.sqnr_db() >= self.least_db
    }

    /// The lowest rung that suffices, or else the top one. None if there is none.
    fn climb(&mut self, from: &Score, width: Width) -> Result<Option<Score>> {
        let is_left =
            |source: &&NoiseSource| source.tensors.first().is_none_or(|it| !from.plan.wide_tensors.contains(it));
        let left = self.sources.iter().filter(is_left).filter(|source| self.may_raise(source, width));
        let sources: Vec<NoiseSource> = left.cloned().collect();
        let mut rungs = ladder::build(&sources, &self.weights.costs);
        rungs.retain(|rung| width == Width::Bits16 || rung.cost_share <= MOST_IN_FLOAT);
        let cost = |count: usize| rungs[..count].last().map_or(0.0, |rung| rung.cost_share);
        let is_fine = |low: usize, high: usize| {
            cost(high) - cost(low) < FINE_ENOUGH.0 && ((high - low) as f64) < FINE_ENOUGH.1 * rungs.len() as f64
        };
        let mut too_few = 0;
        let mut enough = rungs.len();
        let mut found = None;
        while enough - too_few > 1 && !is_fine(too_few, enough) {
            let middle = too_few.midpoint(enough);
            match self.measure(&raised(&from.plan, &rungs[..middle], width))?.filter(|score| self.suffices(score)) {
                Some(score) => (enough, found) = (middle, Some(score)),
                None => too_few = middle,
            }
        }
        match found.is_none() && !rungs.is_empty() {
            true => self.measure(&raised(&from.plan, &rungs, width)),
            false => Ok(found),
        }
    }

    fn may_raise(&self, source: &NoiseSource, width: Width) -> bool {
        let kept = &self.quantiser.kept;
        let is_kept =
            |node| kept.narrow_nodes.contains(node) || (width == Width::Float && kept.wide_nodes.contains(node));
        let is_refused = |name: &String| self.refused.iter().any(|refused| refused.starts_with(name));
        (width == Width::Float || !source.tensors.is_empty())
            && !source.nodes.iter().any(is_kept)
            && !source.nodes.iter().chain(&source.tensors).any(is_refused)
    }

    pub fn measure(&mut self, plan: &Plan) -> Result<Option<Score>> {
        if let Some(known) = self.scores.iter().find(|score| score.plan == *plan) {
            return Ok(Some(known.clone()));
        }
        let score = self.quantiser.score(&self.scorer, plan, None)?.inspect(|score| self.announce(score));
        self.scores.extend(score.clone());
        Ok(score)
    }

    fn announce(&self, score: &Score) {
        let Trial { title, raised_macs_share, agreement, .. } = self.describe(score);
        let answers = agreement.map(|share| format!(", {} of answers kept", percent(share))).unwrap_or_default();
        let share = percent(raised_macs_share);
        console::note(&format!(
            "  {title}: {:.1} dB{answers}, {share} of the work at more bits",
            score.sqnr_db().max(-200.0)
        ));
    }

    pub fn describe(&self, score: &Score) -> Trial {
        let Score { plan, accuracy, raised_products, .. } = score;
        let macs = &self.weights.macs;
        let raised: f64 = raised_products.iter().filter_map(|name| macs.get(name)).map(|&it| it as f64).sum();
        let in_float = plan.float_nodes.difference(&self.quantiser.kept.float_nodes).count() as u64;
        let more_bits = [(plan.wide_tensors.len() as u64, "tensor", "at 16 bits"), (in_float, "node", "in float")];
        let more_bits = more_bits.into_iter().filter(|it| it.0 > 0);
        let mut phrases = Vec::from_iter(more_bits.map(|(count, what, how)| format!("{} {how}", plural(count, what))));
        if phrases.is_empty() {
            phrases.extend(plan.steps.iter().map(|step| word(step).replace('_', " ")));
        }
        Trial {
            title: if phrases.is_empty() { "plain".to_owned() } else { phrases.join(", ") },
            raised_macs_share: raised / macs.values().map(|&it| it as f64).sum::<f64>().max(1.0),
            sqnr_db: Some(score.sqnr_db()).filter(|&db| db > f64::MIN),
            agreement: Agreement::of(accuracy).map(|agreement| agreement.share),
            kept: false,
        }
    }
}

/// Whether the bits that `raised` adds to `base` gain anything, by the measure of a goal that `base` misses.
fn is_nearer(goals: &[Goal], least_db: f64, raised: &Score, base: &Score) -> bool {
    let share = |score: &Score| Agreement::of(&score.accuracy).map(|agreement| agreement.share);
    let lacks_sqnr = |goal: &Goal| matches!(*goal, Goal::Sqnr(_)) && !has_margin(goal, base);
    match base.sqnr_db() < least_db || goals.iter().any(lacks_sqnr) {
        true => raised.sqnr_db() > base.sqnr_db(),
        false => share(raised) > share(base),
    }
}

fn is_ample(goals: &[Goal], score: &Score) -> bool {
    goals.iter().all(|goal| matches!(*goal, Goal::Sqnr(db) if score.sqnr_db() >= db + AMPLE_DB))
}

fn has_margin(goal: &Goal, score: &Score) -> bool {
    let accuracy = &score.accuracy;
    match (*goal, Agreement::of(accuracy)) {
        (Goal::Sqnr(db), _) => score.sqnr_db() >= db + MARGIN_DB / f64::from(accuracy.samples).sqrt(),
        (Goal::Agreement(least), Some(Agreement { share, answers, .. })) => {
            let allowed = (1.0 - least) * answers as f64;
            ((1.0 - share) * answers as f64).round() <= (allowed - MARGIN_OF_ANSWERS * allowed.sqrt()).max(0.0)
        }
        (Goal::Agreement(_), None) => false,
    }
}

fn raised(plan: &Plan, rungs: &[Rung], width: Width) -> Plan {
    let mut plan = plan.clone();
    for Rung { source, .. } in rungs {
        match width {
            Width::Bits16 => plan.wide_tensors.extend(source.tensors.clone()),
            Width::Float => plan.float_nodes.extend(source.nodes.clone()),
        }
    }
    plan
}

#[cfg(test)]
mod tests {
    use wmk_analysis::report::{Accuracy, TensorError};

    use super::*;

    fn score(sqnr_db: f64, agreement: f64) -> Score {
        let output = TensorError { sqnr_db: Some(sqnr_db), top1_agreement: Some(agreement), ..TensorError::default() };
        let accuracy = Accuracy { samples: 100, outputs: vec![output], ..Accuracy::default() };
        Score { plan: Plan::default(), accuracy, raised_products: Vec::new() }
    }

    #[test]
    fn more_bits_are_kept_only_for_a_gain_in_what_the_goal_asks() {
        let base = score(28.0, 0.98);
        let agreement = [Goal::Agreement(0.99)];
        assert!(!is_nearer(&agreement, f64::MIN, &score(34.0, 0.97), &base));
        assert!(is_nearer(&agreement, f64::MIN, &score(27.0, 0.99), &base));
        assert!(is_nearer(&[Goal::Sqnr(40.0)], f64::MIN, &score(34.0, 0.97), &base));
        // After a miss on held-out samples, a finer result is wanted.
        assert!(is_nearer(&agreement, 30.0, &score(34.0, 0.97), &base));
    }
}
