//! The runs that a language model's two phases take, from `--prompt-tokens`, `--context` and what its files allow.

use super::decoder::fixed;
use super::dims::axes;
use super::{Decoder, ModelConfig, Step};
use crate::error::{Error, Result};

/// The prompt's length unless the user gives one. It is the length that other sequences default to.
const PROMPT_TOKENS: u64 = super::defaults::SEQUENCE;

/// `--prompt-tokens` and `--context`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lengths {
    pub prompt_tokens: Option<u64>,
    pub context: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    pub prompt_tokens: u64,
    /// How many runs the prompt takes.
    pub chunks: u64,
    /// The tokens in each of those, where the last is padded to as many.
    pub padded_chunk: Option<u64>,
    /// The most tokens that the model can attend to.
    pub limit: u64,
    /// A chunk's time grows in step with the tokens before it, so the one in the middle stands for all.
    pub prefill: Step,
    pub decode: Step,
}

impl Schedule {
    /// One decoder may serve both phases. `text_tokens` is the length of the user's own prompt.
    pub fn new(
        [for_prompt, for_steps]: [Option<&Decoder>; 2],
        config: &ModelConfig,
        lengths: Lengths,
        text_tokens: Option<u64>,
    ) -> Result<Self> {
        let decoder = for_steps.or(for_prompt).ok_or_else(|| Error::usage("--llm: no stage has a KV cache"))?;
        let fixed_prompt = for_prompt.and_then(Decoder::fixed_tokens);
        let can_go_on = config.padded_chunk.is_some() || for_prompt.is_some_and(Decoder::has_room);
        let padded_chunk = fixed_prompt.or(config.padded_chunk).filter(|&tokens| can_go_on && tokens > 0);
        // With a fixed mask too, a cache that has no room is all past tokens.
        let has_fixed_mask = decoder.mask.is_none_or(|mask| fixed(mask, axes(mask).len().max(1) - 1).is_some());
        let fixed_context = decoder.fixed_rows().filter(|_| has_fixed_mask && !decoder.has_room());
        let rows = decoder.fixed_rows().filter(|_| fixed_context.is_none());
        let limit = [config.max_tokens, rows].into_iter().flatten().min().unwrap_or(u64::MAX);
        let longest_prompt = padded_chunk.map_or(limit, |chunk| limit - limit % chunk);

        let prompt = agree("--prompt-tokens", lengths.prompt_tokens, fixed_prompt.filter(|_| padded_chunk.is_none()))?;
        let prompt = prompt.unwrap_or(text_tokens.unwrap_or(PROMPT_TOKENS).min(longest_prompt).max(1));
        let context = agree("--context", lengths.context, fixed_context)?;
        let context = context.unwrap_or(prompt.min(limit.saturating_sub(1)));
        let too_long = |flag: &str, asked: u64, most: u64| {
            Error::usage(format!("{flag} {asked} is too long: the model has positions for {limit} tokens"))
                .advise(format!("Use {flag} {most} or less."))
        };
        if prompt > longest_prompt {
            return Err(too_long("--prompt-tokens", prompt, longest_prompt));
        }
        if context >= limit && fixed_context.is_none() {
            return Err(too_long("--context", context, limit.saturating_sub(1)));
        }

        let chunk = padded_chunk.or(config.chunk.filter(|_| fixed_prompt.is_none() && for_prompt.is_some()));
        let chunks = chunk.map_or(1, |chunk| prompt.div_ceil(chunk));
        let new_tokens = padded_chunk.unwrap_or(prompt.div_ceil(chunks));
        // A pipeline's stages share one cache, and with no mask they see all of it.
        let shared_rows = new_tokens.saturating_mul(chunks).max(context.saturating_add(1));
        let step = |decoder: Option<&Decoder>, new_tokens: u64, past_tokens: u64| {
            let rows =
                |it: &Decoder| if it.mask.is_none() { shared_rows } else { past_tokens.saturating_add(new_tokens) };
            let capacity = decoder.filter(|it| it.has_room()).map(|it| it.fixed_rows().unwrap_or(rows(it)));
            Step { new_tokens, past_tokens, capacity }
        };
        let prefill = step(for_prompt, new_tokens, new_tokens * (chunks - 1) / 2);
        Ok(Self { prompt_tokens: prompt, chunks, padded_chunk, limit, prefill, decode: step(for_steps, 1, context) })
    }
}

fn agree(flag: &str, asked: Option<u64>, fixed: Option<u64>) -> Result<Option<u64>> {
    match (asked, fixed) {
        (Some(asked), Some(fixed)) if asked != fixed => {
            Err(Error::usage(format!("{flag} {asked} cannot apply: the model was exported for exactly {fixed} tokens"))
                .advise(format!("Leave out {flag}, or export the model with dynamic lengths.")))
        }
        _ => Ok(asked.or(fixed)),
    }
}
