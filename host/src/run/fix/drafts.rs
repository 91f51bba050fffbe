//! Makes the drafts of one model, and proves that each computes what the one before it did.

use std::sync::Arc;

use wmk_analysis::accuracy::{self, describe};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::graph::Topology;
use wmk_analysis::inputs::{DimensionSource, InputOptions};
use wmk_analysis::mend::{Mend, Subject, constants};
use wmk_analysis::report::{Accuracy, Precision, StepCode};
use wmk_onnx::{Edit, ElementType};
use wmk_plugin_api::Tensor;

use crate::run::accuracy::{Sampler, compare_as_written};
use crate::run::{Environment, Workload, reveal};
use crate::store::derived::DerivedModel;
use crate::store::model::{Model, inputs};
use crate::store::named::NamedModel;

/// A rewrite that is wrong shows on the first few samples.
const MOST_PROVING_SAMPLES: usize = 8;
/// Reordering sums in 32 bits stays above this.
const EXACT_DB: f64 = 80.0;
/// So does rounding to 16 bits once more, or an approximation that is worth having.
const CLOSE_DB: f64 = 40.0;

pub struct Drafts<'a> {
    pub environment: &'a Environment,
    /// The user's model, with a name for each node.
    pub original: Arc<Model>,
    /// With a size for every dimension.
    pub inputs: InputOptions,
    file_name: String,
}

/// How a draft's outputs stand.
pub struct Proof {
    /// The worst one's, against the original's.
    pub sqnr_db: Option<f64>,
    /// Why the draft can't be kept.
    pub objection: Option<String>,
}

impl<'a> Drafts<'a> {
    pub fn new(environment: &'a Environment, model: &Model, inputs: &InputOptions, stem: &str) -> Result<Self> {
        let file_name = format!("{stem}.onnx");
        let mut sized = inputs.clone();
        let open = inputs::largest_dimensions(model, inputs)?.into_iter().filter(|it| !it.is_given);
        sized.dims.extend(open.filter(|it| it.source != DimensionSource::Derived).map(|it| (it.name, it.value)));
        // An old model must list its weights as inputs, so that no constant could be added to it.
        let only_inputs = (model.onnx.ir_version < 4).then(|| model.onnx.graph.inputs.clone());
        let edit = Edit { name_nodes: true, only_inputs, ..Edit::default() };
        let original = Arc::new(model.edited(&edit, &file_name, &environment.cache)?);
        Ok(Self { environment, original, inputs: sized, file_name })
    }

    pub fn workload(&self, draft: &Arc<Model>) -> Result<Arc<Workload>> {
        let inputs = InputOptions { selection: Some((0..MOST_PROVING_SAMPLES).collect()), ..self.inputs.clone() };
        Workload::of(NamedModel::unchanged(draft), &inputs).map(Arc::new)
    }

    pub fn edited(&self, draft: &Model, edit: &Edit) -> Result<Arc<Model>> {
        let mut edited = draft.edited(edit, &self.file_name, &self.environment.cache)?;
        edited.derived_from = Some(self.original.clone());
        let open = inputs::dimensions(&edited, &InputOptions::default())?;
        let all = inputs::dimensions(&self.original, &self.inputs)?.into_iter().map(|it| (it.name, it.value));
        edited.fixed_dims = all.filter(|(name, _)| open.iter().all(|it| it.name != *name)).collect();
        Ok(Arc::new(edited))
    }

    /// Gives `look` the draft with the shapes that one run shows.
    pub fn study<T>(&self, draft: &Arc<Model>, look: impl FnOnce(&Subject, &Arc<Workload>) -> Result<T>) -> Result<T> {
        let workload = self.workload(draft)?;
        let topology = Topology::new(&draft.onnx);
        let (shapes, _) = reveal::shapes(self.environment, &workload, &topology);
        look(&Subject::new(&draft.onnx, &topology, &shapes), &workload)
    }

    /// Runs the draft as far as the tensors `wanted`, and gives them to `take` while their files last.
    pub fn evaluate<T>(
        &self,
        workload: &Arc<Workload>,
        wanted: Vec<String>,
        take: impl FnOnce(&[Tensor]) -> Result<T>,
    ) -> Result<T> {
        if wanted.is_empty() {
            return take(&[]);
        }
        let probe =
            DerivedModel::write(&workload.model, Edit { outputs: Some(wanted), prune: true, ..Edit::default() })?;
        let variant = reveal::as_written(self.environment, workload)?;
        let sampler = Sampler { model: &probe.path, unoptimized: true, ..Sampler::new(self.environment, &variant) };
        let mut take = Some(take);
        let mut taken = Err(Error::failed("the run gave no results"));
        sampler
            .each(&[&workload.inputs], |_, tensors| take.take().into_iter().for_each(|take| taken = take(tensors)))?;
        taken
    }

    /// A copy whose random nodes draw the same numbers as any other such copy's.
    pub fn repeatable(&self, draft: &Arc<Model>) -> Result<Arc<Model>> {
        let Some(edit) = constants::seed_random_nodes(&draft.onnx) else { return Ok(draft.clone()) };
        draft.edited(&edit, &self.file_name, &self.environment.cache).map(Arc::new)
    }

    /// Holds `draft` against `reference`, which is the original unless a remedy has changed results on purpose.
    pub fn prove(&self, mend: &Mend, reference: &Arc<Model>, draft: &Arc<Model>) -> Result<Proof> {
        let candidate = self.workload(&self.repeatable(draft)?)?;
        let against = |reference: &Arc<Model>| {
            compare_as_written(self.environment, [&self.workload(&self.repeatable(reference)?)?, &candidate])
        };
        let accuracy = against(reference)?;
        let objection = objection(mend, draft, &accuracy);
        let of_original = if Arc::ptr_eq(reference, &self.original) { accuracy } else { against(&self.original)? };
        let compared = of_original.outputs.iter().filter_map(|output| output.sqnr_db);
        Ok(Proof { sqnr_db: compared.reduce(f64::min), objection })
    }
}

fn objection(mend: &Mend, draft: &Model, accuracy: &Accuracy) -> Option<String> {
    let rewrites_nodes = !mend.edit.extra_nodes.is_empty();
    let worst = accuracy::worst(accuracy.outputs.iter().filter(|output| rewrites_nodes || !output.blank))?;
    let has_halves = draft.onnx.graph.inputs.iter().any(|input| input.element == ElementType::F16);
    let is_coarse = has_halves || draft.describe().precision.is_some_and(|precision| precision != Precision::Fp(32));
    let least_db = match mend.code {
        StepCode::RaiseFloor => f64::NEG_INFINITY,
        _ if is_coarse || mend.changes_results.is_some() => CLOSE_DB,
        _ => EXACT_DB,
    };
    match worst.sqnr_db {
        Some(db) if db >= least_db && worst.non_finite == 0 => None,
        None if worst.blank => {
            Some(format!("`{}` shows nothing on these inputs; give real ones with --input-data", worst.name))
        }
        _ => Some(format!("it changes the output `{}`: {}", worst.name, describe(worst))),
    }
}
