//! Chooses the next remedy for one model, tries it, and keeps it only if it helps.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use wmk_analysis::accuracy::range::{Escape, Hazard};
use wmk_analysis::error::{Error, Result, Status};
use wmk_analysis::inputs::InputOptions;
use wmk_analysis::mend::{self, Mend, constants, parts};
use wmk_analysis::prose::{list, word};
use wmk_analysis::report::{Cause, CauseCode, FixStep, Profile, StepCode};

use super::drafts::Drafts;
use super::standing::{Change, Checked};
use super::{File, Fixed, Fixer, cut};
use crate::run::Variant;
use crate::run::accuracy::{Scrutiny, of_chip};
use crate::store::model::Model;
use crate::system::console;

/// Each costs a compile for every place.
const MOST_STEPS: usize = 64;

enum Wish {
    Fold,
    Mend(Box<Mend>),
    Cut,
}

pub struct Search<'a> {
    fixer: &'a Fixer<'a>,
    drafts: Drafts<'a>,
    stem: &'a str,
    /// The best draft so far.
    kept: Checked,
    /// That, with any steps that haven't helped yet, but may let a later one.
    current: Checked,
    /// The last draft whose results were changed on purpose, or else the original.
    reference: Arc<Model>,
    steps: Vec<FixStep>,
    /// The steps that are in `current` and not in `kept`.
    pending: Vec<usize>,
    /// What is still to be tried on `current`. None until it has been worked out.
    wishes: Option<VecDeque<Wish>>,
    tried: BTreeSet<String>,
    is_folded: bool,
    needs_emulator: bool,
}

impl<'a> Search<'a> {
    /// No NPU takes open dimensions, so they are written in before the first check.
    pub fn begin(fixer: &'a Fixer<'a>, model: &Arc<Model>, inputs: &InputOptions, stem: &'a str) -> Result<Self> {
        let drafts = Drafts::new(fixer.environment, model, inputs, stem)?;
        let original = drafts.original.clone();
        let workload = drafts.workload(&original)?;
        let mut first = original.clone();
        let mut steps = Vec::new();
        if let Some(mend) = constants::fix_shapes(&original.onnx, &workload.inputs.tensors) {
            first = drafts.edited(&original, &mend.edit)?;
            let sizes = list(&Vec::from_iter(workload.dims().iter().map(|(name, size)| format!("{name}={size}"))));
            let cannot = |error: Error| error.during(format!("cannot fix the shapes at {sizes}")).advise("Give other sizes, with --dim NAME=N.");
            let proof = drafts.prove(&mend, &original, &first).map_err(cannot)?;
            proof.objection.map_or(Ok(()), |why| Err(cannot(Error::failed(why))))?;
            let message = format!("the file needs no overrides: it has {sizes}");
            steps.push(announced(FixStep { kept: true, sqnr_db: proof.sqnr_db, message, ..step_of(&mend, model) }));
        }
        let kept = Checked::of(fixer, &first, &drafts.inputs)?;
        Ok(Self {
            fixer,
            drafts,
            stem,
            current: kept.clone(),
            kept,
            reference: original,
            steps,
            pending: Vec::new(),
            wishes: None,
            tried: BTreeSet::new(),
            is_folded: false,
            needs_emulator: false,
        })
    }

    pub fn without_cutting(mut self) -> Self {
        self.tried.insert(Wish::Cut.identity());
        self
    }

    pub fn run(mut self) -> Result<Fixed> {
        while let Some(wish) = self.next_wish()? {
            if let Some(parts) = self.grant(wish)? {
                return Ok(parts);
            }
        }
        Ok(self.finish())
    }

    /// None once the model is whole and in range, or no remedy is left.
    fn next_wish(&mut self) -> Result<Option<Wish>> {
        if (self.current.is_whole() && self.current.escapes.is_empty()) || self.steps.len() >= MOST_STEPS {
            return Ok(None);
        }
        if self.wishes.is_none() {
            self.wishes = Some(self.wishes_for(&self.current)?.into());
        }
        let is_new = |wish: &Wish| self.tried.insert(wish.identity());
        Ok(self.wishes.iter_mut().flat_map(|wishes| std::iter::from_fn(|| wishes.pop_front())).find(is_new))
    }

    /// The remedies of the largest cause come first. Folding goes before any, since the others need constant operands.
    fn wishes_for(&self, checked: &Checked) -> Result<Vec<Wish>> {
        let mut causes: Vec<(&Profile, &Cause)> =
            checked.profiles.iter().flat_map(|it| it.causes().iter().map(move |cause| (it, cause))).collect();
        causes.sort_by(|(_, a), (_, b)| b.macs_share.unwrap_or(0.0).total_cmp(&a.macs_share.unwrap_or(0.0)).then(b.nodes.cmp(&a.nodes)));
        self.drafts.study(&checked.draft, |subject, workload| {
            let typed = Vec::from_iter(workload.inputs.tensors.iter().filter(|it| workload.options.values.iter().any(|(name, _)| *name == it.name)));
            let mut wishes = Vec::from_iter(constants::unlist_weights(subject).map(Wish::from));
            wishes.extend((!self.is_folded).then_some(Wish::Fold));
            for (profile, cause) in causes {
                let nodes = mend::nodes_of(subject, profile, cause);
                wishes.extend(mend::for_cause(subject, profile, cause).into_iter().map(Wish::from));
                wishes.extend(constants::fix_values(subject, &nodes, &typed).map(Wish::from));
                wishes.extend((cause.code == CauseCode::ValueDependentShapes).then_some(Wish::Cut));
            }
            let escapes = checked.escapes.iter().filter(|escape| self.is_worth_mending(checked, escape));
            wishes.extend(escapes.filter_map(|escape| mend::for_escape(subject, escape)).map(Wish::from));
            Ok(wishes)
        })
    }

    /// A floor is raised at a cost to the results, so an emulator must first show that it does harm.
    fn is_worth_mending(&self, checked: &Checked, escape: &Escape) -> bool {
        let does_harm = |(place, profile): (_, &Profile)| {
            let Ok(workload) = self.drafts.workload(&checked.shipped) else { return true };
            let mut profile = Profile { caveats: Vec::new(), ..profile.clone() };
            let variant = Variant::new(&workload, place);
            of_chip::judge(self.fixer.environment, &variant, Ok(vec![escape.clone()]), Scrutiny::Usual, &mut profile);
            !profile.caveats.is_empty()
        };
        escape.hazard != Hazard::Fp16Underflow || self.fixer.places.iter().zip(&checked.profiles).any(does_harm)
    }

    /// Returns the model's parts, if that is what came of it.
    fn grant(&mut self, wish: Wish) -> Result<Option<Fixed>> {
        let base = self.current.draft.clone();
        match wish {
            Wish::Mend(mend) => self.attempt(&mend, self.drafts.edited(&base, &mend.edit))?,
            Wish::Fold => {
                self.is_folded = true;
                match self.folded(&base) {
                    Ok(Some((mend, draft))) => self.attempt(&mend, Ok(draft))?,
                    Ok(None) => {}
                    Err(error) => self.attempt(&Mend { code: StepCode::FoldConstants, ..Mend::default() }, Err(error))?,
                }
            }
            Wish::Cut => return self.cut(&base),
        }
        Ok(None)
    }

    fn folded(&self, base: &Arc<Model>) -> Result<Option<(Mend, Arc<Model>)>> {
        self.drafts.study(base, |subject, workload| {
            self.drafts.evaluate(workload, constants::to_fold(subject), |results| {
                let with_draft = |mend: Mend| self.drafts.edited(base, &mend.edit).map(|draft| (mend, draft));
                constants::fold(subject, results).map(with_draft).transpose()
            })
        })
    }

    fn cut(&mut self, base: &Arc<Model>) -> Result<Option<Fixed>> {
        let roots = self.drafts.study(base, |subject, _| Ok(parts::roots(subject)))?;
        let mut step = step_of(&Mend { code: StepCode::Cut, nodes: roots, ..Mend::default() }, base);
        let outcome = cut::cut(self.fixer, &self.drafts, base, self.stem, &mut step);
        let parts = outcome.or_else(|error| not_kept(&mut step, error).map(|()| None))?;
        self.steps.push(announced(step));
        let Some(mut parts) = parts else { return Ok(None) };
        self.keep_pending();
        parts.steps.splice(..0, std::mem::take(&mut self.steps));
        Ok(Some(parts))
    }

    fn attempt(&mut self, mend: &Mend, draft: Result<Arc<Model>>) -> Result<()> {
        let mut step = step_of(mend, &self.current.draft);
        let outcome = draft.and_then(|draft| self.judge(mend, &draft, &mut step));
        outcome.or_else(|error| not_kept(&mut step, error))?;
        self.steps.push(announced(step));
        Ok(())
    }

    /// Fills in the `step`, and goes on from `draft` if that is of any use.
    fn judge(&mut self, mend: &Mend, draft: &Arc<Model>, step: &mut FixStep) -> Result<()> {
        let proof = self.drafts.prove(mend, &self.reference, draft)?;
        step.sqnr_db = proof.sqnr_db;
        if let Some(objection) = proof.objection {
            step.message = objection;
            return Ok(());
        }
        let checked = Checked::of(self.fixer, draft, &self.drafts.inputs)?;
        let prepares = matches!(mend.code, StepCode::FoldConstants | StepCode::FixValues | StepCode::WeightsToConstants);
        match checked.change_from(&self.current) {
            Change::Worse(loss) => {
                step.message = format!("it does harm: {loss}");
                return Ok(());
            }
            Change::Same if !prepares => {
                step.message = NO_GAIN.to_owned();
                return Ok(());
            }
            Change::Same | Change::Moved => {
                step.message = NO_GAIN.to_owned();
                self.pending.push(self.steps.len());
            }
            Change::Better(gain) => {
                step.message = gain;
                step.kept = true;
                self.keep_pending();
                self.kept = checked.clone();
            }
        }
        if mend.changes_results.is_some() {
            self.reference = draft.clone();
        }
        // New constants may make more nodes constant.
        if mend.code == StepCode::FixValues {
            self.is_folded = false;
            self.tried.remove(&Wish::Fold.identity());
        }
        self.needs_emulator |= mend.needs_emulator;
        self.current = checked;
        self.wishes = None;
        Ok(())
    }

    fn keep_pending(&mut self) {
        for index in self.pending.drain(..) {
            self.steps[index].kept = true;
            self.steps[index].message = "it prepares the next step that is kept".to_owned();
        }
    }

    fn finish(self) -> Fixed {
        let Checked { shipped, draft, profiles, escapes } = &self.kept;
        let operands = self.drafts.study(draft, |subject, _| {
            let causes = profiles.iter().flat_map(|it| it.causes().iter().map(move |cause| (it, cause)));
            let nodes: Vec<_> = causes.flat_map(|(profile, cause)| mend::nodes_of(subject, profile, cause)).collect();
            Ok(Vec::from_iter(constants::inputs_as_operands(subject, &nodes)))
        });
        let file = File {
            model: shipped.clone(),
            inputs: Some(self.drafts.inputs.clone()),
            needs_emulator: self.needs_emulator || !escapes.is_empty(),
            is_whole: self.kept.is_whole(),
            varying_operands: operands.unwrap_or_default(),
        };
        Fixed { files: vec![file], steps: self.steps, joint: None }
    }
}

const NO_GAIN: &str = "it gains nothing by itself";

impl From<Mend> for Wish {
    fn from(mend: Mend) -> Self {
        Self::Mend(mend.into())
    }
}

impl Wish {
    /// The same for a remedy that would do the same to the same nodes.
    fn identity(&self) -> String {
        match self {
            Self::Fold => "fold".to_owned(),
            Self::Cut => "cut".to_owned(),
            Self::Mend(mend) => {
                let made = mend.edit.extra_nodes.iter().map(|node| (&node.op_type, &node.attributes));
                format!("{:?} {:?} {:?}", mend.code, mend.nodes, Vec::from_iter(made))
            }
        }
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
