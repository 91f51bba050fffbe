//! `--llm`: a decoder with a KV cache, run as it is really used. A prefill takes the prompt, and a decode step one token.
//!
//! `layout` finds each phase's stages among the models. Each stage of each phase is then a workload, and `headline` adds
//! them up. `text` compares what two models predict, which `chain` gets by running a phase's stages with a real cache.

mod chain;
mod headline;
mod layout;
pub mod sweep;
mod text;

use std::path::Path;
use std::sync::Arc;

use wmk_analysis::codes;
use wmk_analysis::error::Result;
use wmk_analysis::inputs::{Decoder, InputOptions};
use wmk_analysis::prose::word;
use wmk_analysis::report::{self, Phase};
use wmk_plugin_api::{Capability, DeviceKind, Finding, Manifest};

pub use self::headline::describe;
pub use self::layout::{LanguageModel, Stage};
pub use self::text::{DECODE_STEPS, compare as compare_text};
use super::models::ModelOptions;
use super::{Environment, Place, Variant, Workload, providers};
use crate::store::model::Model;
use crate::store::model::inputs::config;
use crate::system::console;

/// What makes a workload one stage of one phase.
#[derive(Clone)]
pub struct Part {
    pub whole: Arc<LanguageModel>,
    pub phase: Phase,
    /// Among the phase's stages.
    position: usize,
}

impl Part {
    fn stage(&self) -> &Stage {
        &self.whole.stages(self.phase)[self.position]
    }

    /// How often it runs in its phase.
    fn runs(&self) -> u64 {
        if self.phase == Phase::Prefill && !self.stage().config.is_head { self.whole.schedule.chunks } else { 1 }
    }

    /// Whether it stands for its phase, as the last stage with a cache does.
    pub fn leads(&self) -> bool {
        let stages = self.whole.stages(self.phase);
        stages.iter().rposition(|stage| stage.decoder().is_some()).unwrap_or(0) == self.position
    }

    /// The same part of the models that these were made from.
    pub fn of_originals(&self) -> Result<Self> {
        Ok(Self { whole: Arc::new(self.whole.of_originals()?), ..self.clone() })
    }
}

/// With `--llm`, the model that takes the user's text, unless that is an encoder.
pub fn taker_of_prompts<'m>(models: &'m [Arc<Model>], options: &InputOptions) -> Option<&'m Arc<Model>> {
    let takes = |model: &Model, is_so: fn(&str) -> bool| model.onnx.graph.inputs.iter().any(|input| is_so(&input.name));
    let has_encoder = models.iter().any(|model| takes(model, |name| name.contains("encoder")));
    models
        .iter()
        .find(|model| takes(model, |name| name == "input_ids"))
        .filter(|_| options.llm.is_some() && !has_encoder)
}

/// A workload for each model, but with `--llm` one for each stage of each phase. Each model has its `options`.
pub fn workloads(
    models: &[Arc<Model>],
    options: &[InputOptions],
    source: &ModelOptions,
    manifest: &Manifest,
) -> Result<Vec<Arc<Workload>>> {
    let plain = |(model, options): (&Arc<Model>, &InputOptions)| Workload::new(model, options);
    if options[0].llm.is_none() {
        return models.iter().zip(options).map(plain).collect();
    }
    let whole = Arc::new(LanguageModel::find(models, options, source, manifest.can(Capability::SharedBuffers))?);
    // An encoder runs once for each prompt, as it does without `--llm`.
    let others = models.iter().zip(options).filter(|(model, _)| !whole.has(model));
    let mut all = others.map(plain).collect::<Result<Vec<_>>>()?;
    for phase in [Phase::Prefill, Phase::Decode] {
        for position in 0..whole.stages(phase).len() {
            all.push(workload(Part { whole: whole.clone(), phase, position }, manifest)?);
        }
    }
    Ok(all)
}

fn workload(part: Part, manifest: &Manifest) -> Result<Arc<Workload>> {
    let (whole, phase, stage) = (&part.whole, part.phase, part.stage());
    let step = if phase == Phase::Prefill { whole.schedule.prefill } else { whole.schedule.decode };
    let prompt = stage.options.prompts.first().map_or(&[][..], |prompt| &prompt.tokens);
    let tokens = prompt.iter().cycle().skip(step.past_tokens as usize % prompt.len().max(1)).take(prompt.len());
    let options = InputOptions { step: Some(step), tokens: tokens.copied().collect(), ..stage.options.clone() };
    let mut workload = whole.workload(stage, phase, &options)?;
    if phase == Phase::Decode && workload.shared_buffers.is_empty() {
        workload.findings.extend(stage.decoder().and_then(|decoder| copied_cache(whole, &decoder, manifest)));
    }
    let has_both = !whole.prefill.is_empty() && !whole.decode.is_empty();
    if phase == Phase::Decode || !has_both {
        workload.warn_of_inputs();
    }
    if !has_both && part.leads() {
        workload.findings.push(codes::KV_CACHE.raise(
            format!("This model's shapes or inputs allow only one phase, so only {} was run.", word(&phase)),
            "For both, name a merged decoder, the folder that has both phases' files, or an export with dynamic lengths.",
        ));
    }
    workload.part = Some(part);
    Ok(Arc::new(workload))
}

fn copied_cache(whole: &LanguageModel, decoder: &Decoder, manifest: &Manifest) -> Option<Finding> {
    let cause = match decoder.buffers_to_share().is_empty() {
        true => "the model's attention is not GroupQueryAttention".to_owned(),
        false => format!("the {} plugin can't bind an output to an input's buffer", manifest.name),
    };
    whole.config.shares_buffers.then(|| {
        codes::SEPARATE_CACHE_BUFFERS.raise(
            format!("genai_config.json asks for a KV cache that is updated in place, but {cause}."),
            "Each step was measured with a copy of the cache, so an application that updates it in place is faster.",
        )
    })
}

/// The workload at `place`, as its folder's config has it. None for a stage that a chip would never see.
pub fn variant<'a>(environment: &'a Environment, workload: &Arc<Workload>, place: &Place<'a>) -> Option<Variant<'a>> {
    let mut variant = Variant::new(workload, place);
    let Some(part) = &workload.part else { return Some(variant) };
    if part.stage().config.is_for_cpu && place.chip.is_some() {
        console::note_once(&format!("Left out {}: the model's config runs it on the CPU", workload.model.name));
        return None;
    }
    variant.place = place_of(environment, part.stage(), place);
    Some(variant)
}

fn place_of<'a>(environment: &'a Environment, stage: &Stage, asked: &Place<'a>) -> Place<'a> {
    let is_moved = stage.config.is_for_cpu && asked.device != DeviceKind::Cpu;
    if let Some(cpu) = providers::baseline(environment).filter(|_| is_moved) {
        let mut place = Place::of_provider(asked.machine, cpu.plugin, DeviceKind::Cpu);
        place.shown_host.clone_from(&asked.shown_host);
        let message = "The model's config leaves this stage on the CPU, so it ran there.";
        place.findings.push(codes::CONFIG_APPLIED.raise(message, "To try it on the accelerator, name its file alone."));
        return place;
    }
    let mut place = asked.clone();
    let folder = stage.named.original.original().path.parent().unwrap_or(Path::new(""));
    // A config may come from anyone, so only these are taken from it. Others can name a library to load.
    for option in asked.provider().iter().flat_map(|provider| &provider.operator_options) {
        let named_in = |name| Some((name, config::of_genai(folder, name).provider_options.remove(&option.key)?));
        let Some((name, file)) = [config::OVERLAY, config::GENAI].into_iter().find_map(named_in) else { continue };
        if !asked.options.contains_key(&option.key) && folder.join(&file).is_file() {
            place.options.insert(option.key.clone(), folder.join(&file).to_string_lossy().into_owned());
            let message = format!("The option {}={file} was taken from {name}.", option.key);
            place.findings.push(codes::CONFIG_APPLIED.raise(message, "Your application must set it too."));
        }
    }
    place
}

/// None where one run of one model is each phase.
pub fn stage_of(Variant { label, workload, place }: &Variant) -> Option<report::Stage> {
    let part = workload.part.as_ref().filter(|part| part.whole.is_staged())?;
    let stages = part.whole.stages(part.phase).iter();
    Some(report::Stage {
        place: label.strip_suffix(&workload.label("")).unwrap_or(label).to_owned(),
        count: stages.filter(|stage| place.chip.is_none() || !stage.config.is_for_cpu).count() as u64,
        runs: part.runs(),
        share: None,
        is_for_cpu: part.stage().config.is_for_cpu,
        is_judged_elsewhere: part.whole.can_be_followed && !part.leads(),
    })
}
