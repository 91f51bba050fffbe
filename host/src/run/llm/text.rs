//! Is the text still right? The reference continues each prompt, and both sides are fed those same tokens.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use wmk_analysis::accuracy::is_quantized;
use wmk_analysis::accuracy::next_tokens::{self, Logits};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::{Decoder, Prompt, Step};
use wmk_analysis::report::{Accuracy, Continuation, Phase};
use wmk_onnx::Dim;
use wmk_plugin_api::DeviceKind;

use super::chain::{Chain, Feed};
use super::{LanguageModel, Stage};
use crate::run::{Environment, Place, Variant, models, providers};
use crate::store::model::inputs::preprocess;
use crate::system::console;
use crate::system::threads::lock;

pub const DECODE_STEPS: usize = 16;
const MOST_PROMPTS: usize = 8;
/// The last places of a prompt that are compared. Each has a score for every token of the vocabulary.
const PROMPT_ROWS: usize = 64;

/// By what was compared where, the figures of the prefill and of the decode steps.
pub type Compared = Arc<Mutex<HashMap<String, Result<[Accuracy; 2]>>>>;

/// What one side predicts: at the end of a prompt, and after each step.
#[derive(Clone, Default)]
struct Predictions {
    prefill: Vec<Logits>,
    decode: Vec<Logits>,
}

impl Predictions {
    /// The likeliest token after the prompt, and after each step.
    fn tokens(&self) -> Vec<u64> {
        self.prefill.last().into_iter().chain(&self.decode).map(Logits::best).collect()
    }
}

/// The figures of the candidate's phase. None unless both are language models that wmk can follow.
pub fn compare(environment: &Environment, variants: [&Variant; 2]) -> Option<Result<Accuracy>> {
    let [reference, candidate] = variants.map(|it| it.workload.part.as_ref().filter(|part| part.whole.can_be_followed));
    let (reference, candidate) = (&reference?.whole, candidate?);
    let models = Vec::from_iter(reference.decode.iter().map(|stage| &stage.named.original.path));
    let key = format!("{models:?} {:?}", variants.map(|it| (it.place.name(), &it.place.options)));
    let known = lock(&candidate.whole.compared).get(&key).cloned();
    let sides = [(&**reference, &variants[0].place), (&*candidate.whole, &variants[1].place)];
    let both = known.unwrap_or_else(|| compare_phases(environment, sides));
    lock(&candidate.whole.compared).insert(key, both.clone());
    Some(both.map(|[prefill, decode]| if candidate.phase == Phase::Prefill { prefill } else { decode }))
}

fn compare_phases(environment: &Environment, sides: [(&LanguageModel, &Place); 2]) -> Result<[Accuracy; 2]> {
    let _span = tracing::info_span!("compare text").entered();
    let [(reference, reference_place), (candidate, place)] = sides;
    let (prompts, on_calibration_samples) = prompts(sides)?;
    // Picking tokens may take a session for each step, which only a CPU opens quickly.
    let cpu = providers::require_baseline(environment)?;
    let mut expected = predict(environment, reference, &cpu, &prompts, None)?;
    let tokens: Vec<Vec<u64>> = expected.iter().map(Predictions::tokens).collect();
    if reference_place.label != cpu.label
        || reference_place.hardware() != cpu.hardware()
        || !reference_place.options.is_empty()
    {
        expected = predict(environment, reference, reference_place, &prompts, Some(&tokens))?;
    }
    let found = predict(environment, candidate, place, &prompts, Some(&tokens))?;

    let of_phase = |rows: fn(&Predictions) -> &[Logits]| {
        let pairs = expected.iter().zip(&found).flat_map(|(a, b)| rows(a).iter().rev().zip(rows(b).iter().rev()));
        Accuracy {
            reference: reference_place.label.clone(),
            samples: prompts.len() as u32,
            seeded: candidate.decode[0].options.is_seeded(),
            on_calibration_samples,
            quantized: reference.decode.iter().chain(&candidate.decode).any(|it| is_quantized(&it.named.model.onnx)),
            ..next_tokens::compare(&Vec::from_iter(pairs.map(<[_; 2]>::from)))
        }
    };
    let (prefill, mut decode) = (of_phase(|it| &it.prefill), of_phase(|it| &it.decode));
    if let Some(next_tokens) = &mut decode.next_tokens {
        let rows = prompts.iter().zip(tokens).zip(&found);
        let rows = rows.flat_map(|((prompt, tokens), found)| [prompt.clone(), tokens, found.tokens()]);
        next_tokens.texts = texts(environment, candidate, &Vec::from_iter(rows));
    }
    Ok([prefill, decode])
}

/// The user's, less those that a side was calibrated on, or else a seeded one. It also says if there were only those.
fn prompts(sides: [(&LanguageModel, &Place); 2]) -> Result<(Vec<Vec<u64>>, bool)> {
    let [_, (candidate, _)] = sides;
    let options = &candidate.prefill[0].options;
    let room = |whole: &LanguageModel| {
        let left = whole.schedule.limit.saturating_sub(DECODE_STEPS as u64);
        whole.schedule.padded_chunk.map_or(left, |chunk| left.min(whole.schedule.limit / chunk * chunk))
    };
    let asked = options.llm.and_then(|lengths| lengths.prompt_tokens).unwrap_or(u64::MAX);
    let longest = sides.iter().map(|(whole, _)| room(whole)).fold(asked, u64::min) as usize;
    if longest == 0 {
        return Err(Error::usage(format!("the model has no room for a prompt and {DECODE_STEPS} more tokens")));
    }
    if options.prompts.is_empty() {
        let (mut random, vocabulary) = (fastrand::Rng::with_seed(1), vocabulary(candidate));
        let tokens = (0..candidate.schedule.prompt_tokens).take(longest).map(|_| random.u64(..vocabulary));
        return Ok((vec![tokens.collect()], false));
    }
    let stages = || sides.iter().flat_map(|(whole, _)| &whole.decode);
    let is_unseen = |prompt: &&Prompt| stages().all(|stage| !stage.named.original.calibrated_on.contains(&prompt.file));
    let has_unseen = options.prompts.iter().any(|prompt| is_unseen(&prompt));
    let compiles_each_step = sides.iter().any(|(whole, place)| {
        place.device != DeviceKind::Cpu && whole.decode.iter().filter_map(Stage::decoder).any(|it| it.grows())
    });
    let wanted = options.selection.as_ref().map_or(MOST_PROMPTS, Vec::len);
    let chosen = options.prompts.iter().filter(|prompt| !has_unseen || is_unseen(prompt));
    let chosen = chosen.take(if compiles_each_step { 1 } else { wanted });
    Ok((chosen.map(|prompt| prompt.tokens.iter().copied().take(longest).collect()).collect(), !has_unseen))
}

fn vocabulary(whole: &LanguageModel) -> u64 {
    let logits = whole.decode.last().and_then(|stage| stage.logits(&whole.config));
    match logits.and_then(|logits| logits.shape.as_ref()?.last()) {
        Some(&Dim::Fixed(width @ 1..)) => width,
        _ => whole.config.vocabulary.unwrap_or(1),
    }
}

/// Each step takes the next of `tokens`. Without those, it takes the model's own likeliest.
fn predict(
    environment: &Environment,
    whole: &LanguageModel,
    place: &Place,
    prompts: &[Vec<u64>],
    tokens: Option<&[Vec<u64>]>,
) -> Result<Vec<Predictions>> {
    let padded_chunk = whole.schedule.padded_chunk.map(|chunk| chunk as usize);
    let longest = prompts.iter().map(Vec::len).max().unwrap_or(0);
    let rows = (longest + DECODE_STEPS).max(longest.next_multiple_of(padded_chunk.unwrap_or(1))) as u64;
    let decoder = whole.decode.iter().find_map(Stage::decoder).filter(Decoder::has_room);
    let capacity = decoder.map(|decoder| decoder.fixed_rows().unwrap_or(rows));
    let feed = |sequence, new_tokens: usize, past_tokens: usize, tokens| {
        let step = Step { new_tokens: new_tokens as u64, past_tokens: past_tokens as u64, capacity };
        Feed { sequence, step, tokens }
    };
    let mut chain = Chain::new(environment, whole, place, prompts.len())?;
    let mut all = vec![Predictions::default(); prompts.len()];

    let chunk = padded_chunk.or(whole.config.chunk.map(|chunk| chunk as usize)).unwrap_or(longest);
    let mut feeds = Vec::new();
    for (sequence, prompt) in prompts.iter().enumerate() {
        for (index, part) in prompt.chunks(chunk).enumerate() {
            feeds.push(feed(sequence, padded_chunk.unwrap_or(part.len()), index * chunk, part.to_vec()));
        }
    }
    for (feed, rows) in feeds.iter().zip(chain.run(Phase::Prefill, &feeds, PROMPT_ROWS)?) {
        let prefill = &mut all[feed.sequence].prefill;
        prefill.extend(rows);
        prefill.drain(..prefill.len().saturating_sub(PROMPT_ROWS));
    }

    let at_once = if tokens.is_some() || chain.can_pick_tokens() { DECODE_STEPS } else { 1 };
    for first in (0..DECODE_STEPS).step_by(at_once) {
        let mut feeds = Vec::new();
        for (sequence, prompt) in prompts.iter().enumerate() {
            let known = tokens.map_or_else(|| all[sequence].tokens(), |tokens| tokens[sequence].clone());
            let step = |step: usize| feed(sequence, 1, prompt.len() + step, Vec::from_iter(known.get(step).copied()));
            feeds.extend((first..first + at_once).map(step));
        }
        for (feed, rows) in feeds.iter().zip(chain.run(Phase::Decode, &feeds, 1)?) {
            all[feed.sequence].decode.extend(rows);
        }
    }
    Ok(all)
}

/// `rows` has three for each prompt: its own tokens, the reference's and the candidate's.
fn texts(environment: &Environment, whole: &LanguageModel, rows: &[Vec<u64>]) -> Vec<Continuation> {
    let Some(tokenizer) = &whole.prefill[0].options.tokenizer else { return Vec::new() };
    let python = models::python(environment, whole.python.as_deref());
    let texts = preprocess::detokenize(python, &environment.cache, tokenizer, rows);
    let texts =
        texts.inspect_err(|error| console::warn_once(&format!("the tokens can't be shown as text: {}", error.message)));
    let continuation = |three: &[String; 3]| {
        let [prompt, reference, candidate] = three.clone();
        Continuation { prompt, reference, candidate }
    };
    texts.unwrap_or_default().as_chunks().0.iter().map(continuation).collect()
}
