//! Quantises a fixed model on all its samples, to the goals if there are any, and judges it on held-out ones.

use std::collections::BTreeSet;
use std::sync::Arc;

use wmk_analysis::accuracy::goal::{Agreement, NO_ANSWERS};
use wmk_analysis::accuracy::{Goal, worst};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::{InputOptions, Variety};
use wmk_analysis::report::{Accuracy, CostSource, FixStep, Profile, Quantized};

use super::standing::{Change, Checked};
use super::{File, Fixer, account, costs};
use crate::run::Workload;
use crate::run::accuracy::Scorer;
use crate::run::quantise::goal::Search;
use crate::run::quantise::{Folds, Quantiser, Score};
use crate::run::variants::{self, Demands};
use crate::store::model::Model;
use crate::store::model::derivation::{Plan, Recipe};
use crate::store::model::inputs::{self, preprocess, samples};
use crate::store::named::NamedModel;
use crate::system::cleanup::Scratch;
use crate::system::console;

/// How often a result that a compiler refuses is searched for again, without the layers at fault.
const MOST_RETRIES: usize = 3;
/// A result that misses on held-out samples is followed by one that is this much better, beyond what it lacked.
const SECOND_TRY_DB: f64 = 2.0;
/// A first look takes one in this many of the search's samples.
const GLANCE_AT_ONE_IN: usize = 4;

/// Refuses goals that the samples can't show.
pub fn folds(fixer: &Fixer, model: &Arc<Model>, inputs: &InputOptions) -> Result<Folds> {
    let count = inputs::count_samples(model, inputs)?;
    let counts_answers = fixer.goals.iter().any(|goal| matches!(goal, Goal::Agreement(_)));
    let answers = if counts_answers { answers_in_a_sample(fixer, model, inputs)? } else { 1.0 };
    Folds::for_goals(count, fixer.goals, answers)
}

fn answers_in_a_sample(fixer: &Fixer, model: &Arc<Model>, inputs: &InputOptions) -> Result<f64> {
    let few = InputOptions { selection: Some((0..4).collect()), ..inputs.clone() };
    let scratch = Scratch::new()?;
    let samples = samples::prepare(model, &few, Variety::JUDGED, scratch.path())?;
    let workload = Arc::new(Workload::of(NamedModel::unchanged(model), &few)?);
    let accuracy = Scorer::new(fixer.environment, &workload, samples, true)?.score(&model.path)?;
    Agreement::answers_in_a_sample(&accuracy).ok_or_else(|| Error::usage(format!("--min-agreement: {NO_ANSWERS}")))
}

/// How a file was quantised.
pub struct Tuned {
    pub report: Quantized,
    pub steps: Vec<FixStep>,
    /// The nodes that kept more bits.
    pub raised: Vec<String>,
    /// Those that were not held out before. The first judges this result.
    folds: Folds,
    plan: Plan,
}

/// A result that fell short on held-out samples.
pub struct Miss {
    plan: Plan,
    lack_db: f64,
}

impl Tuned {
    /// The positions of the samples to judge it on.
    pub fn held_out(&self) -> Option<&Vec<usize>> {
        self.folds.held_out.first()
    }
}

/// Quantises `file` more finely if it has missed a goal in one of the `judgements`, and unseen samples are left to
/// judge that on. Returns whether it did.
pub fn try_again(fixer: &Fixer, file: &mut File, judgements: &[&Accuracy]) -> Result<bool> {
    let Some(Tuned { folds, plan, .. }) = file.tuned.as_ref().filter(|it| it.folds.held_out.len() > 1) else {
        return Ok(false);
    };
    let pairs = || judgements.iter().flat_map(|accuracy| fixer.goals.iter().map(move |goal| (goal, accuracy)));
    let Some(how) = pairs().find_map(|(goal, accuracy)| goal.judge(accuracy).err()) else { return Ok(false) };
    console::note(&format!("On held-out samples, {how}. A finer result will be judged on others."));
    let lack = |(goal, accuracy): (&Goal, &&Accuracy)| match (goal, worst(&accuracy.outputs).and_then(|it| it.sqnr_db))
    {
        (Goal::Sqnr(least), Some(db)) => least - db,
        _ => 0.0,
    };
    let miss = Miss { plan: plan.clone(), lack_db: pairs().map(lack).fold(0.0, f64::max) };
    let folds = Folds { held_out: folds.held_out[1..].to_vec(), ..folds.clone() };
    let finer = tune(fixer, folds, Some(&miss), file)?;
    Ok(finer.map(|(model, tuned)| file.replace(model, tuned)).is_some())
}

/// None for a part that is meant for the CPU, and if nothing is finer than the `miss`.
pub fn tune(fixer: &Fixer, folds: Folds, miss: Option<&Miss>, file: &File) -> Result<Option<(Arc<Model>, Tuned)>> {
    let (Some(inputs), Some(checked)) = (&file.inputs, &file.checked) else { return Ok(None) };
    let draft = &checked.draft;
    let demands = Demands::of(&fixer.places[0], fixer.source.precision);
    let recipe = variants::recipe(draft, fixer.source, inputs, &demands)?;
    let recipe = Recipe { calibration: Some(folds.calibration.clone()), ..recipe };
    let quantiser = &Quantiser::new(fixer.environment, draft, &recipe, inputs)?;
    let judge = folds.held_out.first().map(|fold| quantiser.scorer(fold)).transpose()?;
    let prepared = quantiser.derivation.prepared_while(|| judge.iter().for_each(Scorer::run_reference_aside))?;
    let prepared = Arc::new(prepared);
    let weights = costs::by_work(fixer, quantiser, &prepared)?;
    let scorer = match (&folds.search[..], fixer.goals) {
        ([], []) => quantiser.quick_scorer()?,
        ([], _) => quantiser.scorer_of(quantiser.derivation.samples.clone())?,
        (positions, _) => quantiser.scorer(positions)?,
    };
    let has_float = !checked.profiles.iter().any(is_quantized_only);
    let search = Search {
        quantiser,
        scorer,
        goals: fixer.goals,
        weights,
        has_float,
        refused: BTreeSet::new(),
        least_db: f64::MIN,
        sources: Vec::new(),
        scores: Vec::new(),
    };
    let mut tuner = Tuner { fixer, search, checked, inputs };
    let free = match glance_at(fixer, &folds).filter(|_| miss.is_none()) {
        Some(few) => tuner.search.best_free_after_glance(quantiser.scorer(&few)?)?,
        None => tuner.search.best_free()?,
    };
    let missed = miss.map(|miss| tuner.search.measure(&miss.plan)).transpose()?.flatten();
    if let Some((miss, missed)) = miss.zip(missed.as_ref()) {
        tuner.search.least_db = missed.sqnr_db() + miss.lack_db + SECOND_TRY_DB;
    }
    let costs = match tuner.search.suffices(&free) {
        true => CostSource::Macs,
        false => costs::refine(&mut tuner.search.weights, fixer, quantiser, &prepared, checked)?,
    };
    let (score, model) = tuner.whole_result(&free)?;
    // The same result on other samples would be a second throw of the dice.
    if missed.is_some_and(|missed| score.sqnr_db() <= missed.sqnr_db()) {
        return Ok(None);
    }
    let judged = judge.as_ref().map(|judge| quantiser.score(judge, &score.plan, None)).transpose()?;
    let files = judge.iter().flat_map(|judge| &judge.samples).flat_map(|sample| &sample.file);
    let report = Quantized {
        component: draft.component.clone(),
        calibration_samples: folds.calibration.len() as u32,
        search_samples: tuner.search.scorer.samples.len() as u32,
        costs,
        trials: account::trials(&tuner.search, &score),
        held_out: judged.flatten().map(|judged| judged.accuracy),
        held_out_samples: files.map(|file| preprocess::name_of(file)).collect(),
    };
    let raised = account::raised(&tuner.search, &score, &model);
    let steps = account::steps(&tuner.search, &free, &score, &raised);
    Ok(Some((model, Tuned { report, steps, raised, folds, plan: score.plan })))
}

/// The few samples that may show a goal to be easy. None unless a CPU has the last word, since other places lose more,
/// and unless samples are left for a second try. Nor do answers that agree show how near they came to changing.
fn glance_at(fixer: &Fixer, folds: &Folds) -> Option<Vec<usize>> {
    let wants_sqnr_alone = !fixer.goals.is_empty() && fixer.goals.iter().all(|goal| matches!(goal, Goal::Sqnr(_)));
    let can_glance = wants_sqnr_alone && fixer.has_only_cpus() && folds.held_out.len() > 1;
    can_glance.then(|| folds.search.iter().copied().step_by(GLANCE_AT_ONE_IN).collect())
}

fn is_quantized_only(profile: &Profile) -> bool {
    profile.placement.iter().flat_map(|placement| &placement.limits).any(|limits| limits.quantized_only)
}

struct Tuner<'a> {
    fixer: &'a Fixer<'a>,
    search: Search<'a>,
    /// How the draft stood when it was quantised plainly.
    checked: &'a Checked,
    inputs: &'a InputOptions,
}

impl Tuner<'_> {
    /// The best result that fits as well as the plain one did.
    fn whole_result(&mut self, free: &Score) -> Result<(Score, Arc<Model>)> {
        for _ in 0..MOST_RETRIES {
            let score = self.search.raise(free)?;
            let model = self.saved_form(&score)?;
            let Some(at_fault) = self.objection(&model)? else { return Ok((score, model)) };
            let known = self.search.refused.len();
            self.search.refused.extend(at_fault);
            self.search.has_float &= score.plan.float_nodes == free.plan.float_nodes;
            if score.plan == free.plan
                || (self.search.refused.len() == known && score.plan.float_nodes == free.plan.float_nodes)
            {
                break;
            }
        }
        let model = self.saved_form(free)?;
        if self.objection(&model)?.is_none() {
            return Ok((free.clone(), model));
        }
        let plain = self.search.measure(&self.search.quantiser.kept)?;
        let plain = plain.ok_or_else(|| Error::failed("the quantiser made nothing"))?;
        self.saved_form(&plain).map(|model| (plain, model))
    }

    /// It is judged against the user's own model.
    fn saved_form(&self, score: &Score) -> Result<Arc<Model>> {
        let draft = &self.checked.draft;
        let (mut model, _) = self.search.quantiser.derivation.variant(&score.plan)?;
        model.name.clone_from(&draft.name);
        model.derived_from = draft.derived_from.clone().or(model.derived_from);
        Ok(Arc::new(model))
    }

    /// The nodes at fault, if it fits some place less well than the plain one.
    fn objection(&self, model: &Arc<Model>) -> Result<Option<Vec<String>>> {
        let checked = Checked::of_variant(self.fixer, &self.checked.draft, model.clone(), self.inputs)?;
        let Change::Worse(loss) = checked.change_from(self.checked) else { return Ok(None) };
        console::note(&format!("  That does harm: {loss}"));
        Ok(Some(checked.causes().flat_map(|(_, cause)| cause.roots.clone()).collect()))
    }
}
