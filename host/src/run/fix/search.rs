//! Tries remedies on one model, and keeps those that help.
//!
//! Some help only together, as when a compiler gives up at one node after another. So a remedy that has moved the
//! obstacle is built on, and is taken back if nothing comes of that.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use wmk_analysis::error::{Error, Result, Status};
use wmk_analysis::inputs::InputOptions;
use wmk_analysis::mend::{self, Mend, constants, parts};
use wmk_analysis::prose::word;
use wmk_analysis::report::{FixStep, StepCode};

use super::drafts::Drafts;
use super::standing::{Change, Checked};
use super::wishes::{self, Wish};
use super::{File, Fixed, Fixer, cut};
use crate::store::model::Model;
use crate::system::console;

/// Each costs a compile for every place.
const MOST_STEPS: usize = 64;
const NO_GAIN: &str = "it gains nothing by itself";

pub struct Search<'a> {
    fixer: &'a Fixer<'a>,
    drafts: Drafts<'a>,
    stem: &'a str,
    /// The best draft so far, then each that is built on it and hasn't helped yet.
    path: Vec<State>,
    steps: Vec<FixStep>,
    tried: BTreeSet<String>,
}

struct State {
    checked: Checked,
    /// The last draft on the way here whose results were changed on purpose, or else the original.
    reference: Arc<Model>,
    needs_emulator: bool,
    /// The index of the step that made it.
    step: usize,
    /// What is still to be tried on it. None until that has been worked out.
    wishes: Option<VecDeque<Wish>>,
}

impl<'a> Search<'a> {
    /// No NPU takes open dimensions, so they are written in before the first check.
    pub fn begin(fixer: &'a Fixer<'a>, model: &Arc<Model>, inputs: &InputOptions, stem: &'a str) -> Result<Self> {
        let drafts = Drafts::new(fixer.environment, model, inputs, stem)?;
        let original = drafts.original.clone();
        let workload = drafts.workload(&original)?;
        let mut first = original.clone();
        let mut steps = Vec::new();
        if !workload.inputs.dimensions.is_empty() || original.onnx.graph.inputs.iter().any(|it| it.shape.is_none()) {
            let mend =
                drafts.study(&original, |subject, _| Ok(constants::fix_shapes(subject, &workload.inputs.tensors)))?;
            first = drafts.edited(&original, &mend.edit)?;
            let sizes = Vec::from_iter(workload.dims().iter().map(|(name, size)| format!("{name}={size}"))).join(", ");
            let cannot = |error: Error| {
                error.during(format!("cannot fix the shapes at {sizes}")).advise("Give other sizes, with --dim NAME=N.")
            };
            let proof = drafts.prove(&mend, &original, &first).map_err(cannot)?;
            proof.objection.map_or(Ok(()), |why| Err(cannot(Error::failed(why))))?;
            let message = format!("the file needs no overrides, at {sizes}");
            steps.push(announced(FixStep { kept: true, sqnr_db: proof.sqnr_db, message, ..step_of(&mend, model) }));
        }
        let checked = Checked::of(fixer, &first, &drafts.inputs)?;
        let path = vec![State { checked, reference: original, needs_emulator: false, step: 0, wishes: None }];
        Ok(Self { fixer, drafts, stem, path, steps, tried: BTreeSet::new() })
    }

    pub fn without_cutting(mut self) -> Self {
        self.tried.insert(Wish::Cut.identity());
        self
    }

    pub fn run(mut self) -> Result<Fixed> {
        while let Some(wish) = self.next_wish()? {
            let base = self.current().checked.draft.clone();
            match wish {
                Wish::Mend(mend) => self.attempt(&mend, self.drafts.edited(&base, &mend.edit))?,
                Wish::Fold => self.fold(&base)?,
                Wish::Cut => {
                    if let Some(parts) = self.cut(&base)? {
                        return Ok(parts);
                    }
                }
            }
        }
        self.finish()
    }

    fn current(&self) -> &State {
        &self.path[self.path.len() - 1]
    }

    /// None once the model is whole and in range, or no remedy is left.
    fn next_wish(&mut self) -> Result<Option<Wish>> {
        let best = &self.path[0].checked;
        if (best.is_whole() && best.escapes.is_empty()) || self.steps.len() >= MOST_STEPS {
            return Ok(None);
        }
        while let Some(state) = self.path.last_mut() {
            let wishes = match &mut state.wishes {
                Some(wishes) => wishes,
                none => none.insert(wishes::of(self.fixer, &self.drafts, &state.checked)?),
            };
            let next = std::iter::from_fn(|| wishes.pop_front()).find(|wish| self.tried.insert(wish.identity()));
            if next.is_some() || self.path.len() == 1 {
                return Ok(next);
            }
            self.path.pop();
        }
        Ok(None)
    }

    fn fold(&mut self, base: &Arc<Model>) -> Result<()> {
        let folded = self.drafts.study(base, |subject, workload| {
            self.drafts.evaluate(workload, constants::to_fold(subject), |results| {
                let with_draft = |mend: Mend| self.drafts.edited(base, &mend.edit).map(|draft| (mend, draft));
                constants::fold(subject, results).map(with_draft).transpose()
            })
        });
        match folded {
            Ok(Some((mend, draft))) => self.attempt(&mend, Ok(draft)),
            Ok(None) => Ok(()),
            Err(error) => self.attempt(&Mend { code: StepCode::FoldConstants, ..Mend::default() }, Err(error)),
        }
    }

    fn cut(&mut self, base: &Arc<Model>) -> Result<Option<Fixed>> {
        let roots = self.drafts.study(base, |subject, _| Ok(parts::roots(subject)))?;
        let mut step = step_of(&Mend { code: StepCode::Cut, nodes: roots, ..Mend::default() }, base);
        let outcome = cut::cut(self.fixer, &self.drafts, base, self.stem, &mut step);
        let parts = outcome.or_else(|error| not_kept(&mut step, error).map(|()| None))?;
        self.steps.push(announced(step));
        let Some(mut parts) = parts else { return Ok(None) };
        self.keep_path();
        parts.steps.splice(..0, std::mem::take(&mut self.steps));
        Ok(Some(parts))
    }

    fn attempt(&mut self, mend: &Mend, draft: Result<Arc<Model>>) -> Result<()> {
        let mut step = step_of(mend, &self.drafts.original);
        let depth = self.path.len();
        let outcome = draft.and_then(|draft| self.judge(mend, &draft, &mut step));
        outcome.or_else(|error| not_kept(&mut step, error))?;
        // Folding is always tried, since it also declares shapes. Where it found nothing, that is no news.
        let is_idle = step.nodes.is_empty() && step.message == NO_GAIN && self.path.len() == depth;
        if !is_idle {
            self.steps.push(announced(step));
        }
        Ok(())
    }

    /// Fills in the `step`, and goes on from `draft` if that is of any use.
    fn judge(&mut self, mend: &Mend, draft: &Arc<Model>, step: &mut FixStep) -> Result<()> {
        let before = self.current();
        let proof = self.drafts.prove(mend, &before.reference, draft)?;
        step.sqnr_db = proof.sqnr_db;
        if let Some(objection) = proof.objection {
            step.message = objection;
            return Ok(());
        }
        let state = State {
            checked: Checked::of(self.fixer, draft, &self.drafts.inputs)?,
            reference: if mend.changes_results.is_some() { draft } else { &before.reference }.clone(),
            needs_emulator: before.needs_emulator || mend.needs_emulator,
            step: self.steps.len(),
            wishes: None,
        };
        let adds_constants = matches!(mend.code, StepCode::FixValues | StepCode::WeightsToConstants);
        let folds_nodes = mend.code == StepCode::FoldConstants && !mend.nodes.is_empty();
        step.message = NO_GAIN.to_owned();
        match state.checked.change_from(&before.checked) {
            Change::Better(gain) => {
                step.message = gain;
                step.kept = true;
                self.keep_path();
                self.path = vec![state];
            }
            Change::Moved => self.path.push(state),
            Change::Same if adds_constants || folds_nodes => self.path.push(state),
            Change::Same => {}
            Change::Worse(loss) => step.message = format!("it does harm: {loss}"),
        }
        if adds_constants {
            self.tried.remove(&Wish::Fold.identity());
        }
        Ok(())
    }

    fn keep_path(&mut self) {
        for state in &self.path[1..] {
            self.steps[state.step].kept = true;
            self.steps[state.step].message = "it prepares the next step that is kept".to_owned();
        }
    }

    fn finish(self) -> Result<Fixed> {
        let State { checked, needs_emulator, reference, .. } = &self.path[0];
        let mut varying_operands = Vec::new();
        if !checked.is_whole() {
            varying_operands.extend(self.drafts.study(&checked.draft, |subject, _| {
                let nodes = checked.causes().flat_map(|(profile, cause)| mend::nodes_of(subject, profile, cause));
                Ok(constants::inputs_as_operands(subject, &Vec::from_iter(nodes)))
            })?);
        }
        let mut model = (*checked.shipped).clone();
        // A goal is always held against the user's model.
        let is_changed = !Arc::ptr_eq(reference, &self.drafts.original) && self.fixer.goals.is_empty();
        model.is_own_reference = is_changed && model.recipe.is_none();
        let file = File {
            model: model.into(),
            inputs: Some(self.drafts.inputs.clone()),
            needs_emulator: *needs_emulator || !checked.escapes.is_empty(),
            checked: Some(checked.clone()),
            tuned: None,
            varying_operands,
        };
        Ok(Fixed { files: vec![file], steps: self.steps, ..Fixed::default() })
    }
}

fn step_of(mend: &Mend, model: &Model) -> FixStep {
    FixStep {
        code: mend.code.clone(),
        component: model.component.clone(),
        nodes: mend.nodes.clone(),
        changes_results: mend.changes_results.clone(),
        ..FixStep::default()
    }
}

/// A draft that doesn't run is a remedy that failed. Trouble with the machine ends the search.
fn not_kept(step: &mut FixStep, error: Error) -> Result<()> {
    if error.status == Status::Unavailable || crate::system::resources::trouble_in(&error.message).is_some() {
        return Err(error);
    }
    step.message = format!("the result doesn't run: {:.300}", error.message);
    Ok(())
}

fn announced(step: FixStep) -> FixStep {
    let part = step.component.as_ref().map(|component| format!(" in {component}")).unwrap_or_default();
    console::note(&format!("{}{part}: {}", word(&step.code), step.message));
    step
}
