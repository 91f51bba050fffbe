//! `wmk fix --llm`: from a decoder of onnxruntime-genai's builder to a folder of stages that an NPU takes whole.

mod folder;

use std::sync::Arc;

use wmk_analysis::accuracy::range::Hazard;
use wmk_analysis::accuracy::{self, judge};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::graph::{Shapes, Topology};
use wmk_analysis::inputs::{InputOptions, Lengths};
use wmk_analysis::mend::decoder::{self, Sizes};
use wmk_analysis::mend::{Mend, Subject, residuals};
use wmk_analysis::report::{Accuracy, FixStep, StepCode};
use wmk_analysis::units::{percent, significant};
use wmk_onnx::Edit;

pub use self::folder::Folder;
use super::Fixer;
use crate::run::accuracy::ranges;
use crate::run::variants::{self, Demands};
use crate::run::{Place, Variant, llm, providers};
use crate::store::model::inputs::config;
use crate::store::model::{Model, Precision};

/// What Qualcomm's own recipes take of a prompt at a time.
const CHUNK: u64 = 64;
/// An NPU attends over the whole cache at every step, so room that isn't needed costs time.
const CAPACITY: u64 = 1024;
/// Each divides the residual stream by 16.
const MOST_RESCALES: usize = 3;
/// Chunks and split normalisations only reorder sums.
const EXACT_DB: f64 = 60.0;

pub struct Staged {
    pub folder: Folder,
    pub steps: Vec<FixStep>,
    /// The prefill and the decode steps of the folder against the user's own model, both on the CPU.
    pub against_original: Vec<Accuracy>,
    /// What the stages are fed.
    pub inputs: InputOptions,
}

impl<'a> Fixer<'a> {
    /// `spec` is what the user named.
    pub fn stage(&self, models: &[Arc<Model>], inputs: &InputOptions, spec: &std::path::Path) -> Result<Staged> {
        let original = self.accept_decoder(models)?;
        let sizes = sizes(original, inputs.llm.unwrap_or_default())?;
        let inputs = InputOptions { llm: Some(Lengths::default()), data: None, ..inputs.clone() };
        let is_for_npu = self.places.iter().any(Place::is_npu);
        let place = self.places.iter().find(|place| place.is_npu()).unwrap_or(&self.places[0]);
        let demands = Demands::of(place, self.source.precision);
        let derived = variants::derive(self.environment, original, self.source, &inputs, &demands)?;

        let mut steps = Vec::new();
        let mut draft = self.edited(&derived, &Edit { name_nodes: true, ..Edit::default() })?;
        let mut apply = |draft: &mut Arc<Model>, mend: Option<Mend>, message: &str| -> Result<bool> {
            let Some(Mend { code, nodes, edit, changes_results, .. }) = mend else { return Ok(false) };
            *draft = self.edited(draft, &edit)?;
            steps.push(FixStep { nodes, changes_results, ..kept(code, message.to_owned()) });
            Ok(true)
        };
        let in_float = decoder::float_products(&draft.onnx.graph).filter(|_| is_for_npu);
        apply(&mut draft, in_float, "the CPU now computes what the NPU does")?;
        // Every step from here on is exact.
        let reference = draft.clone();
        if is_for_npu {
            let split = studied(&draft, decoder::split_norms);
            apply(&mut draft, split, "each fused normalisation is a sum and a plain one")?;
        }
        for _ in (0..MOST_RESCALES).filter(|_| is_for_npu) {
            let rescale = if self.overflows(&draft, &inputs)? { studied(&draft, residuals::rescale) } else { None };
            if !apply(&mut draft, rescale, &format!("it overflowed fp16, and is divided by {}", residuals::FACTOR))? {
                break;
            }
        }

        let folder = Folder::write(self, &draft, original, spec, sizes)?;
        let Sizes { chunk, capacity } = sizes;
        let proof = self.on_cpu(&reference, &folder, &inputs)?;
        prove(&proof, decoder::float_products(&draft.onnx.graph).is_none())?;
        let message = format!("a cache of {capacity} tokens, and a prompt in chunks of {chunk}");
        steps.push(FixStep { sqnr_db: worst_db(&proof), ..kept(StepCode::FixCache, message) });
        let set = |key: &String| kept(StepCode::SetOption, format!("{key} is in {}", config::OVERLAY));
        steps.extend(folder.options.iter().map(set));

        let is_quantized = !Arc::ptr_eq(&derived, original);
        let is_changed = is_quantized || steps.iter().any(|step| step.changes_results.is_some());
        let against_original = if is_changed { self.on_cpu(original, &folder, &inputs)? } else { proof };
        if is_quantized {
            steps.insert(0, kept(StepCode::Quantize, format!("{} weights", self.source.precision)));
            steps[0].changes_results = Some(format!("Its weights are rounded to {}.", self.source.precision));
        }
        if is_changed {
            steps[0].sqnr_db = worst_db(&against_original);
            steps[0].message += &cost(&against_original);
        }
        Ok(Staged { folder, steps, against_original, inputs })
    }

    fn accept_decoder<'m>(&self, models: &'m [Arc<Model>]) -> Result<&'m Arc<Model>> {
        let precision = self.source.precision;
        if precision != Precision::Original && precision.weight_bits(true).is_none() {
            return Err(Error::usage(format!("`wmk fix --llm` doesn't make {precision}"))
                .advise("Give int4 or int8, or leave it out: an NPU computes a float model in fp16 anyway."));
        }
        let has_config = |model: &Model| config::files(&model.path).any(|(name, _)| name == config::GENAI);
        let obstacle = match models {
            [model] if has_config(model) => decoder::obstacle(&model.onnx.graph),
            [_] => Some("it has no genai_config.json"),
            _ => Some("it is one of several models"),
        };
        obstacle.map_or(Ok(&models[0]), |why| {
            Err(Error::usage(format!("cannot give {} a cache of fixed capacity: {why}", models[0].name)).advise(
                "`wmk fix --llm` takes a folder from onnxruntime-genai's builder, or a checkpoint with --export.",
            ))
        })
    }

    fn edited(&self, model: &Model, edit: &Edit) -> Result<Arc<Model>> {
        let mut edited = model.edited(edit, "model.onnx", &self.environment.cache)?;
        edited.derived_from = None;
        Ok(Arc::new(edited))
    }

    /// Each stage of each phase at `place`.
    pub fn stages_at(
        &self,
        models: &[Arc<Model>],
        inputs: &InputOptions,
        place: &Place<'a>,
    ) -> Result<Vec<Variant<'a>>> {
        let workloads =
            llm::workloads(models, &vec![inputs.clone(); models.len()], self.source, &place.plugin.manifest)?;
        Ok(workloads.iter().filter_map(|workload| llm::variant(self.environment, workload, place)).collect())
    }

    /// The stage that stands for each phase.
    fn phases_on_cpu(&self, models: &[Arc<Model>], inputs: &InputOptions) -> Result<Vec<Variant<'a>>> {
        let mut stages = self.stages_at(models, inputs, &providers::require_baseline(self.environment)?)?;
        stages.retain(|stage| stage.workload.part.as_ref().is_some_and(llm::Part::leads));
        Ok(stages)
    }

    /// Whether a tensor of the prefill is too large for fp16.
    fn overflows(&self, draft: &Arc<Model>, inputs: &InputOptions) -> Result<bool> {
        let phases = self.phases_on_cpu(std::slice::from_ref(draft), inputs)?;
        let escapes = phases.first().map(|prefill| ranges::of_float_model(self.environment, &prefill.workload));
        Ok(escapes.transpose()?.iter().flatten().any(|escape| escape.hazard == Hazard::Fp16Overflow))
    }

    fn on_cpu(&self, reference: &Arc<Model>, folder: &Folder, inputs: &InputOptions) -> Result<Vec<Accuracy>> {
        // Only the figures are wanted, and showing text would start Python.
        let inputs = &InputOptions { tokenizer: None, ..inputs.clone() };
        let expected = self.phases_on_cpu(std::slice::from_ref(reference), inputs)?;
        let found = self.phases_on_cpu(&folder.stages, inputs)?;
        let unfollowed = || Err(Error::usage(format!("{} has no output that is named logits", reference.name)));
        let compare = |sides: (_, _)| llm::compare_text(self.environment, sides.into()).unwrap_or_else(unfollowed);
        expected.iter().zip(&found).map(compare).collect()
    }
}

/// `--context` is the capacity here, and `--prompt-tokens` the chunk.
fn sizes(model: &Model, lengths: Lengths) -> Result<Sizes> {
    let limit = config::read(&model.path).0.max_tokens.unwrap_or(u64::MAX);
    let capacity = lengths.context.unwrap_or(CAPACITY.min(limit));
    let chunk = lengths.prompt_tokens.unwrap_or(CHUNK.min(capacity / 2));
    let least = (llm::DECODE_STEPS as u64 + 1).max(chunk.saturating_add(1));
    if chunk < 2 && lengths.prompt_tokens.is_some() {
        return Err(Error::usage("--prompt-tokens 1: a chunk of one token is a decode step").advise("Give 2 or more."));
    }
    if !(least..=limit).contains(&capacity) {
        return Err(Error::usage(format!(
            "a cache of {capacity} tokens doesn't suit chunks of {chunk} and this model"
        ))
        .advise(format!("Give --context from {least} to {limit}, or a smaller --prompt-tokens.")));
    }
    Ok(Sizes { chunk, capacity })
}

/// These remedies need no inner shapes.
fn studied(draft: &Model, remedy: fn(&Subject) -> Option<Mend>) -> Option<Mend> {
    let topology = Topology::new(&draft.onnx);
    let shapes = Shapes::new(&topology, &[], &Default::default(), None);
    remedy(&Subject::new(&draft.onnx, &topology, &shapes))
}

fn kept(code: StepCode, message: String) -> FixStep {
    FixStep { code, kept: true, message, ..FixStep::default() }
}

fn worst_db(phases: &[Accuracy]) -> Option<f64> {
    accuracy::worst(phases.iter().flat_map(|phase| &phase.outputs))?.sqnr_db
}

/// A CPU that rounds activations makes much of the least difference, so such a model need only be sound.
fn prove(phases: &[Accuracy], is_in_float: bool) -> Result<()> {
    let is_close = worst_db(phases).is_some_and(|db| db >= EXACT_DB || !is_in_float);
    if is_close && phases.iter().all(|phase| judge::breakage(phase).is_none()) {
        return Ok(());
    }
    let worst = accuracy::worst(phases.iter().flat_map(|phase| &phase.outputs)).map(accuracy::describe);
    Err(Error::failed(format!("at a fixed capacity, the model's logits change: {}", worst.unwrap_or_default()))
        .advise("Nothing was saved. Something in the model beside its attention depends on the length of the text."))
}

/// Over both phases.
fn cost(phases: &[Accuracy]) -> String {
    let all = || phases.iter().flat_map(|phase| &phase.next_tokens);
    let count: u64 = all().map(|it| it.count).sum();
    let agreement = all().map(|it| it.agreement * it.count as f64).sum::<f64>() / count.max(1) as f64;
    let divergence = all().map(|it| Some(it.kl_divergence? * it.count as f64)).sum::<Option<f64>>();
    let divergence =
        divergence.map(|sum| format!(", with a KL divergence of {}", significant(sum / count.max(1) as f64)));
    let origin = if phases.iter().any(|phase| phase.seeded) { "after seeded ones" } else { "of your text" };
    format!(
        "; on the CPU, {} of {count} next tokens {origin} are the original's{}",
        percent(agreement),
        divergence.unwrap_or_default()
    )
}
