//! Chooses how to quantise one model, by trying plans and measuring them against the float model on the CPU.

mod advice;
mod folds;
pub mod goal;
mod keep;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wmk_analysis::accuracy::worst;
use wmk_analysis::error::Result;
use wmk_analysis::graph::{self, Topology};
use wmk_analysis::inputs::{InputOptions, Variety};
use wmk_analysis::report::Accuracy;
use wmk_analysis::report::StepCode::{self, CorrectBiases, EvenChannels, TrimRanges};

pub use self::advice::try_advice;
pub use self::folds::Folds;
use super::accuracy::{self, Scorer};
use super::{Environment, Workload, models, providers, reveal};
use crate::store::cache::Kind;
use crate::store::model::derivation::{Derivation, Plan, Recipe, Tools};
use crate::store::model::inputs::{Inputs, samples};
use crate::store::model::{Model, Precision};
use crate::store::named::NamedModel;
use crate::system::cleanup::Scratch;

/// Two steps may help only together, as in ResNet-50, or one may undo some of the other's gain.
const FREE_STEPS: [&[StepCode]; 5] = [
    &[],
    &[CorrectBiases],
    &[CorrectBiases, TrimRanges],
    &[CorrectBiases, EvenChannels],
    &[CorrectBiases, TrimRanges, EvenChannels],
];
/// A smaller gain may be chance, and isn't worth a step.
const LEAST_GAIN_DB: f64 = 0.2;
/// Without a goal, each plan is measured on as many samples as make this many multiply-accumulates, within these bounds.
const MACS_OF_A_TRIAL: u64 = 100_000_000_000;
const TRIAL_SAMPLES: (usize, usize) = (2, 32);

pub struct Quantiser<'a> {
    environment: &'a Environment,
    /// The float model.
    pub original: Arc<Workload>,
    pub derivation: Derivation<'a>,
    /// What `--keep` says. Every plan starts from it.
    pub kept: Plan,
    /// Holds the samples' files.
    scratch: Scratch,
}

/// A plan, measured.
#[derive(Clone, Serialize, Deserialize)]
pub struct Score {
    pub plan: Plan,
    pub accuracy: Accuracy,
    /// The products that have more bits than the precision gives.
    pub raised_products: Vec<String>,
}

impl Score {
    /// The worst output's. One that can't be compared is the worst of all.
    pub fn sqnr_db(&self) -> f64 {
        let outputs = self.accuracy.outputs.iter().filter(|output| !output.blank);
        worst(outputs).and_then(|output| output.sqnr_db).unwrap_or(f64::MIN)
    }
}

impl<'a> Quantiser<'a> {
    pub fn new(
        environment: &'a Environment,
        model: &Arc<Model>,
        recipe: &'a Recipe,
        options: &InputOptions,
    ) -> Result<Self> {
        let scratch = Scratch::new()?;
        let selected = InputOptions { selection: recipe.calibration.clone(), ..options.clone() };
        let calibration = samples::prepare(model, &selected, Variety::CALIBRATED, &scratch.folder("calibration")?)?;
        if recipe.precision.is_quantized() {
            calibration.iter().try_for_each(samples::check_finite)?;
        }
        let original = Arc::new(Workload::of(NamedModel::of(model)?, options)?);
        let workload = original.clone();
        let tools = Tools {
            usable: Box::new(move |all: &[Inputs]| accuracy::usable_samples(environment, &workload, all)),
            python: models::python(environment, recipe.python.as_deref()),
            cache: &environment.cache,
        };
        let derivation = Derivation::new(model, recipe.clone(), calibration, tools)?;
        let kept = keep::plan(&derivation, &recipe.keep)?;
        Ok(Self { environment, original, derivation, kept, scratch })
    }

    /// For the samples at these positions.
    pub fn scorer(&self, positions: &[usize]) -> Result<Scorer<'a>> {
        let options = InputOptions { selection: Some(positions.to_vec()), ..self.original.options.clone() };
        let folder = self.scratch.folder(&format!("{}-from-{}", positions.len(), positions.first().unwrap_or(&0)))?;
        self.scorer_of(samples::prepare(&self.derivation.source, &options, Variety::JUDGED, &folder)?)
    }

    /// For some of the calibration's samples, spread evenly.
    pub fn quick_scorer(&self) -> Result<Scorer<'a>> {
        let topology = Topology::new(&self.original.model.onnx);
        let macs = graph::model_macs(&topology, &reveal::shapes(self.environment, &self.original, &topology).0);
        let count = ((MACS_OF_A_TRIAL / macs.unwrap_or(0).max(1)) as usize).clamp(TRIAL_SAMPLES.0, TRIAL_SAMPLES.1);
        let all = &self.derivation.samples;
        self.scorer_of(all.iter().step_by(all.len().div_ceil(count).max(1)).cloned().collect())
    }

    pub fn scorer_of(&self, samples: Vec<Inputs>) -> Result<Scorer<'a>> {
        Scorer::new(self.environment, &self.original, samples, self.derivation.recipe.form.saturates_int8)
    }

    /// The answer is cached, so that a search resumes. None if one of the plan's steps has nothing to do.
    pub fn score(&self, scorer: &Scorer, plan: &Plan, next: Option<&Plan>) -> Result<Option<Score>> {
        self.environment.cache.answer(&self.derivation.key(Kind::Accuracy, &(plan, &scorer.identity)), || {
            self.derivation.order(plan)?;
            scorer.run_reference()?;
            let Some(trial) = self.derivation.trial(plan, next)? else { return Ok(None) };
            let accuracy = scorer.score(&trial.path)?;
            let bits = if self.derivation.recipe.precision == Precision::W8a16 { 16 } else { 8 };
            let raised_products = graph::products_above(&Topology::new(&trial.graph()?), bits);
            Ok(Some(Score { plan: plan.clone(), accuracy, raised_products }))
        })
    }

    /// Measures the steps that cost next to nothing at run time, and shows each score to `seen`. The plain one is first.
    pub fn free_scores(&self, scorer: &Scorer, mut seen: impl FnMut(&Score)) -> Result<Vec<Score>> {
        let plans = self.free_plans();
        let mut scores = Vec::new();
        for (index, plan) in plans.iter().enumerate() {
            scores.extend(self.score(scorer, plan, plans.get(index + 1))?.inspect(&mut seen));
        }
        Ok(scores)
    }

    /// Measures only the plan with all the free steps that have something to do.
    pub fn fullest_free_score(&self, scorer: &Scorer) -> Result<Option<Score>> {
        let mut trimming = self.free_plans().into_iter().rev().filter(|plan| plan.steps.contains(&TrimRanges));
        trimming.find_map(|plan| self.score(scorer, &plan, None).transpose()).transpose()
    }

    fn free_plans(&self) -> [Plan; FREE_STEPS.len()] {
        FREE_STEPS.map(|steps| Plan { steps: steps.to_vec(), ..self.kept.clone() })
    }

    /// Generated inputs say nothing of which steps help, so they get none. Nor does a language model, whose one phase
    /// doesn't speak for the other.
    pub fn best_free_plan(&self) -> Result<Plan> {
        let can_measure = providers::baseline(self.environment).is_some() && self.original.options.llm.is_none();
        if !can_measure || !self.derivation.has_real_samples() {
            return Ok(self.kept.clone());
        }
        let scores = self.free_scores(&self.quick_scorer()?, |_| ())?;
        Ok(best_free(&scores).map_or_else(|| self.kept.clone(), |best| best.plan.clone()))
    }
}

pub fn best_free(scores: &[Score]) -> Option<&Score> {
    scores.iter().reduce(|best, next| if next.sqnr_db() >= best.sqnr_db() + LEAST_GAIN_DB { next } else { best })
}
