//! Which of a request's models do the prefill and which a decode step, and in what order.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::{Decoder, InputOptions, ModelConfig, Schedule, StageConfig, is_cache};
use wmk_analysis::prose::listed;
use wmk_analysis::report::Phase;
use wmk_onnx::{Dim, Graph, Value};

use super::text::Compared;
use crate::run::Workload;
use crate::run::models::ModelOptions;
use crate::store::model::Model;
use crate::store::model::inputs::config;
use crate::store::named::NamedModel;

/// Where several decoders could take the prompt, the one for it has such a word in its name.
const PROMPT_WORDS: [&str; 3] = ["prefill", "prompt", "context"];

#[derive(Clone)]
pub struct Stage {
    pub named: NamedModel,
    pub config: StageConfig,
    /// Without a step.
    pub options: InputOptions,
}

#[derive(Clone)]
pub struct LanguageModel {
    /// In the order that they run. Either phase may have none.
    pub prefill: Vec<Stage>,
    pub decode: Vec<Stage>,
    pub config: ModelConfig,
    pub schedule: Schedule,
    /// Whether wmk can carry its cache from a prompt through several steps.
    pub can_be_followed: bool,
    /// The user's own, for the tokenizer.
    pub(super) python: Option<PathBuf>,
    /// What it has been held against so far. One run gives both phases' figures.
    pub(super) compared: Compared,
    can_share_buffers: bool,
}

impl Stage {
    pub fn graph(&self) -> &Graph {
        &self.named.model.onnx.graph
    }

    pub fn decoder(&self) -> Option<Decoder<'_>> {
        Decoder::find(self.graph())
    }

    /// Its output of scores for the next token.
    pub fn logits(&self, config: &ModelConfig) -> Option<&Value> {
        let results = || self.graph().outputs.iter().filter(|output| !output.name.starts_with("present"));
        let width = |output: &Value| output.shape.as_ref()?.last().cloned();
        let is_as_wide = |output: &&Value| config.vocabulary.is_some_and(|it| width(output) == Some(Dim::Fixed(it)));
        results().find(|output| output.name.contains("logits")).or_else(|| results().find(is_as_wide))
    }

    fn feeds(&self, later: &Self) -> bool {
        let outputs = self.graph().outputs.iter().map(|it| self.config.forwarded.get(&it.name).unwrap_or(&it.name));
        let mut outputs = outputs.filter(|name| !is_cache(name, 4));
        outputs.any(|name| later.graph().inputs.iter().any(|input| input.name == *name))
    }
}

impl LanguageModel {
    /// Each of `models` has its `options`.
    pub fn find(
        models: &[Arc<Model>],
        options: &[InputOptions],
        source: &ModelOptions,
        can_share_buffers: bool,
    ) -> Result<Self> {
        let with_cache = models.iter().find(|model| Decoder::find(&model.onnx.graph).is_some());
        let (config, notes) = config::read(&with_cache.ok_or_else(|| no_cache(models))?.path);
        if let Some(note) = notes.iter().find(|note| note.starts_with(config::GENAI) && models.len() > 1) {
            return Err(Error::usage(format!("--llm: {note}"))
                .advise("Mend that file. It says which of these models are the stages of each phase."));
        }
        let stage = |(index, config): (usize, StageConfig)| {
            let mut options = options[index].clone();
            // Prompts take the place of the samples that they were read from.
            options.data = options.data.filter(|_| options.prompts.is_empty());
            Ok(Stage { named: NamedModel::of(&models[index])?, config, options })
        };
        let stages = listed_stages(models, &config).unwrap_or_else(|| implied_stages(models));
        let stages = stages.into_iter().map(stage).collect::<Result<Vec<_>>>()?;
        let prefill = in_order(stages.iter().filter(|stage| stage.config.runs_on_prompt).cloned().collect());
        let decode = in_order(stages.iter().filter(|stage| stage.config.runs_on_step).cloned().collect());
        let [for_prompt, for_steps] = [&prefill, &decode].map(|stages| stages.iter().find_map(Stage::decoder));
        let text_tokens = options[0].prompts.first().map(|prompt| prompt.tokens.len() as u64);
        let lengths = options[0].llm.unwrap_or_default();
        let schedule = Schedule::new([for_prompt.as_ref(), for_steps.as_ref()], &config, lengths, text_tokens)?;
        let can_be_followed = [&prefill, &decode].iter().all(|stages| can_be_followed(stages, &config));
        let (python, compared) = (source.python.clone(), Compared::default());
        Ok(Self { prefill, decode, config, schedule, can_be_followed, python, compared, can_share_buffers })
    }

    pub fn stages(&self, phase: Phase) -> &[Stage] {
        if phase == Phase::Prefill { &self.prefill } else { &self.decode }
    }

    pub fn has(&self, model: &Arc<Model>) -> bool {
        self.prefill.iter().chain(&self.decode).any(|stage| Arc::ptr_eq(&stage.named.original, model))
    }

    /// Whether a phase takes more than one run.
    pub fn is_staged(&self) -> bool {
        self.prefill.len() > 1 || self.decode.len() > 1 || self.schedule.chunks > 1
    }

    /// The same, of the models that its stages were made from.
    pub fn of_originals(&self) -> Result<Self> {
        let mut originals = Self { compared: Compared::default(), ..self.clone() };
        for stage in originals.prefill.iter_mut().chain(&mut originals.decode) {
            if let Some(original) = stage.named.original.derived_from.clone() {
                stage.named = NamedModel::of(&original)?;
            }
        }
        Ok(originals)
    }

    /// A cache of fixed capacity is always updated in place, as in onnxruntime-genai.
    pub fn workload(&self, stage: &Stage, phase: Phase, options: &InputOptions) -> Result<Workload> {
        let mut workload = Workload::of(stage.named.clone(), options)?;
        workload.phase = Some(phase);
        let is_in_place =
            |it: &Decoder| self.can_share_buffers && (self.config.shares_buffers || it.fixed_rows().is_some());
        workload.shared_buffers =
            stage.decoder().filter(is_in_place).map(|it| it.buffers_to_share()).unwrap_or_default();
        Ok(workload)
    }
}

/// The config's stages, each with the index of its model. None unless all of them are among `models`.
fn listed_stages(models: &[Arc<Model>], config: &ModelConfig) -> Option<Vec<(usize, StageConfig)>> {
    let index =
        |file: &str| models.iter().position(|model| model.original().path.file_name() == Path::new(file).file_name());
    let stages = config.stages.iter().map(|stage| Some((index(&stage.file)?, stage.clone())));
    stages.collect::<Option<Vec<_>>>().filter(|stages| !stages.is_empty())
}

/// One model for each phase that any allows. That may be the same one.
fn implied_stages(models: &[Arc<Model>]) -> Vec<(usize, StageConfig)> {
    let decoders = models.iter().enumerate().filter_map(|(index, it)| Some((index, Decoder::find(&it.onnx.graph)?)));
    let (for_steps, mut for_prompts): (Vec<_>, Vec<_>) = decoders.partition(|(_, decoder)| decoder.only_decodes());
    let is_named_so =
        |index: usize| models[index].component.iter().any(|it| PROMPT_WORDS.iter().any(|word| it.contains(word)));
    for_prompts.sort_by_key(|(index, decoder)| (decoder.fixed_tokens().is_none(), !is_named_so(*index)));
    let without_cache = || models.iter().position(|model| Decoder::only_prefills(&model.onnx.graph));
    let prefill = for_prompts.first().map(|(index, _)| *index).or_else(without_cache);
    let merged = for_prompts.iter().find(|(_, decoder)| decoder.switch.is_some());
    let of_any_length = for_prompts.iter().rfind(|(_, decoder)| decoder.fixed_tokens().is_none());
    let decode = merged.or(for_steps.first()).or(of_any_length).map(|(index, _)| *index);
    let stage = |index: usize| {
        let (runs_on_prompt, runs_on_step) = (prefill == Some(index), decode == Some(index));
        (runs_on_prompt || runs_on_step)
            .then(|| (index, StageConfig { runs_on_prompt, runs_on_step, ..Default::default() }))
    };
    (0..models.len()).filter_map(stage).collect()
}

/// Each stage comes after those that feed it.
fn in_order(mut waiting: Vec<Stage>) -> Vec<Stage> {
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let waits =
            |index: usize| (0..waiting.len()).any(|other| other != index && waiting[other].feeds(&waiting[index]));
        let next = (0..waiting.len()).find(|&index| !waits(index)).unwrap_or(0);
        ordered.push(waiting.remove(next));
    }
    ordered
}

/// It must lead from one row of tokens to logits, and each cache must come back in a form that the next run takes.
fn can_be_followed(stages: &[Stage], config: &ModelConfig) -> bool {
    let is_one_row = |tokens: &Value| !matches!(tokens.shape.as_deref(), Some([Dim::Fixed(2..), ..]));
    let takes_tokens = |stage: &Stage| stage.graph().inputs.iter().any(|it| it.name == "input_ids" && is_one_row(it));
    let comes_back = |decoder: Decoder| {
        let is_open =
            decoder.grows() && decoder.fixed_rows().is_none() && decoder.fixed_tokens().is_none_or(|it| it == 1);
        (decoder.counts_rows() || is_open)
            && decoder.cache.iter().chain(&decoder.states).all(|it| decoder.present(it).is_some())
    };
    let stands_alone = |stage: &Stage| {
        stage.options.data.is_none() && stage.graph().inputs.iter().all(|input| !input.name.contains("encoder"))
    };
    stages.first().is_some_and(takes_tokens)
        && stages.last().is_some_and(|stage| stage.logits(config).is_some())
        && stages.iter().all(|stage| stands_alone(stage) && stage.decoder().is_none_or(comes_back))
}

fn no_cache(models: &[Arc<Model>]) -> Error {
    let names: Vec<_> = models.iter().map(|model| &model.name).collect();
    Error::usage(format!("--llm: there is no KV cache among the inputs of {}", listed(&names))).advise(
        "It needs input_ids and inputs such as past_key_values.0.key. Export with Optimum's --task text-generation-with-past, or with onnxruntime-genai's model builder.",
    )
}
