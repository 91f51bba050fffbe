//! Finds the parts of a language model's decoder among its inputs, by the names that exporters give them.
//!
//! ```text
//! input_ids                [batch, new tokens]
//! attention_mask           [batch, past + new tokens]
//! past_key_values.0.key    [batch, heads, past tokens, head size]    comes back as present.0.key
//! use_cache_branch         [1]                                       only in Optimum's merged decoders
//! ```

use std::collections::BTreeMap;

use wmk_onnx::{Dim, Graph, Value};

use super::ModelConfig;
use super::dims::axes;
use crate::error::{Error, Result};
use crate::report::Phase;

/// The prompt's length unless `--prompt-tokens` gives one. It is the length that other sequences default to.
const PROMPT_TOKENS: u64 = super::defaults::SEQUENCE;

/// `--prompt-tokens` and `--context`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lengths {
    pub prompt_tokens: Option<u64>,
    pub context: Option<u64>,
}

/// One run of a decoder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub new_tokens: u64,
    /// Those in the cache before the run.
    pub past_tokens: u64,
    /// The cache's buffers have room for the new tokens too, so that they can be updated in place.
    pub in_place: bool,
}

impl Step {
    pub fn total_tokens(self) -> u64 {
        self.past_tokens.saturating_add(self.new_tokens)
    }
}

/// The inputs of a decoder with a KV cache.
pub struct Decoder<'g> {
    graph: &'g Graph,
    pub tokens: &'g Value,
    pub mask: Option<&'g Value>,
    /// The keys and values of earlier tokens. Never empty.
    pub cache: Vec<&'g Value>,
    /// The keys and values of an encoder's output, which don't grow.
    pub encoder_cache: Vec<&'g Value>,
    /// A merged decoder holds a graph for the prompt and one for later steps. This input chooses.
    pub switch: Option<&'g Value>,
}

/// Whether an input of this name and rank is a part of a KV cache.
pub fn is_cache(name: &str, rank: usize) -> bool {
    rank >= 3 && ["past_", "past.", "key_cache", "value_cache"].iter().any(|start| name.starts_with(start))
}

/// The axis of a cache that counts tokens. Most have it second from the end, and a few store their keys transposed.
pub fn length_axis(cache: &Value) -> usize {
    let counts_tokens = |dim: &Dim| matches!(dim, Dim::Named(name) if name.contains("seq") || name.contains("past"));
    axes(cache).iter().rposition(counts_tokens).unwrap_or(axes(cache).len().saturating_sub(2))
}

pub(super) fn tokens(graph: &Graph) -> Option<&Value> {
    let names = ["decoder_input_ids", "input_ids", "inputs_embeds"];
    names.into_iter().find_map(|name| graph.inputs.iter().find(|input| input.name == name))
}

fn fixed(input: &Value, axis: usize) -> Option<u64> {
    if let Some(Dim::Fixed(size)) = axes(input).get(axis) { Some(*size) } else { None }
}

impl<'g> Decoder<'g> {
    pub fn find(graph: &'g Graph) -> Option<Self> {
        let named = |name: &str| graph.inputs.iter().find(|input| input.name == name);
        let tokens = tokens(graph)?;
        let of_encoder = |input: &&Value| input.name.contains("encoder") || input.name.contains("cross");
        let (encoder_cache, cache): (Vec<_>, Vec<_>) =
            graph.inputs.iter().filter(|input| is_cache(&input.name, axes(input).len())).partition(of_encoder);
        let covers_encoder =
            |mask: &&Value| matches!(axes(mask).last(), Some(Dim::Named(name)) if name.contains("encoder"));
        let mask = named("decoder_attention_mask").or(named("attention_mask").filter(|mask| !covers_encoder(mask)));
        let decoder = Self { graph, tokens, mask, cache, encoder_cache, switch: named("use_cache_branch") };
        (axes(tokens).len() >= 2 && !decoder.cache.is_empty()).then_some(decoder)
    }

    /// Whether it can't take a prompt, as Optimum's `decoder_with_past_model.onnx` can't.
    pub fn only_decodes(&self) -> bool {
        fixed(self.tokens, 1) == Some(1) || (!self.encoder_cache.is_empty() && self.switch.is_none())
    }

    /// Whether a graph makes a cache and takes none, as Optimum's `decoder_model.onnx` does.
    pub fn only_prefills(graph: &Graph) -> bool {
        let makes_cache = graph.outputs.iter().any(|output| output.name.starts_with("present"));
        makes_cache && tokens(graph).is_some() && Decoder::find(graph).is_none()
    }

    /// Each `present` output with the `past` input that it can overwrite. Empty unless GroupQueryAttention, which
    /// takes the count of valid tokens apart from the buffer's size, updates the whole cache.
    pub fn buffers_to_share(&self) -> BTreeMap<String, String> {
        let attention = self.graph.nodes.iter().filter(|node| node.op_type == "GroupQueryAttention");
        // Its inputs 3 and 4 are the past key and value, and its outputs 1 and 2 the present ones.
        let pairs = attention.flat_map(|node| node.outputs.iter().skip(1).zip(node.inputs.iter().skip(3)).take(2));
        let is_output = |name: &String| self.graph.outputs.iter().any(|output| output.name == *name);
        let pairs = pairs.filter(|(present, past)| is_output(present) && self.cache.iter().any(|it| it.name == **past));
        let pairs: BTreeMap<_, _> = pairs.map(|(present, past)| (present.clone(), past.clone())).collect();
        if pairs.len() == self.cache.len() { pairs } else { BTreeMap::new() }
    }

    /// The prefill and the decode step, each with buffers of its own. A model exported for a fixed number
    /// of new tokens does only one of them, and `has_prefill_model` says whether another file does the prefill.
    pub fn steps(
        &self,
        config: &ModelConfig,
        Lengths { prompt_tokens, context }: Lengths,
        has_prefill_model: bool,
    ) -> Result<Vec<(Phase, Step)>> {
        let fixed_prompt = fixed(self.tokens, 1).filter(|&count| count > 1);
        let capacity = fixed(self.cache[0], length_axis(self.cache[0]));
        // With a fixed mask too, every step attends to the whole cache.
        let fixed_context =
            capacity.filter(|_| self.mask.is_none_or(|mask| fixed(mask, axes(mask).len().max(1) - 1).is_some()));
        let limit = [config.max_tokens, capacity.filter(|_| fixed_context.is_none())].into_iter().flatten().min();
        let limit = limit.unwrap_or(u64::MAX);

        let prompt = agree("--prompt-tokens", prompt_tokens, fixed_prompt)?.unwrap_or(PROMPT_TOKENS.min(limit));
        let context = agree("--context", context, fixed_context)?.unwrap_or(prompt.min(limit.saturating_sub(1)));
        let too_long = |flag: &str, asked: u64, most: u64| {
            Error::usage(format!("{flag} {asked} is too long: the model has positions for {limit} tokens"))
                .advise(format!("Use {flag} {most} or less."))
        };
        if prompt > limit {
            return Err(too_long("--prompt-tokens", prompt, limit));
        }
        if context >= limit && fixed_context.is_none() {
            return Err(too_long("--context", context, limit.saturating_sub(1)));
        }
        let prefill = (Phase::Prefill, Step { new_tokens: prompt, past_tokens: 0, in_place: false });
        let decode = (Phase::Decode, Step { new_tokens: 1, past_tokens: context, in_place: false });
        let prefill = (has_prefill_model || !self.only_decodes()).then_some(prefill);
        Ok(prefill.into_iter().chain(fixed_prompt.is_none().then_some(decode)).collect())
    }

    /// The step that inputs of these shapes make, where a cache's length is its count of tokens.
    pub(super) fn step_at<'s>(&self, shape_of: impl Fn(&Value) -> Option<&'s [u64]>) -> Option<Step> {
        let past_tokens = *shape_of(self.cache[0])?.get(length_axis(self.cache[0]))?;
        Some(Step { new_tokens: *shape_of(self.tokens)?.get(1)?, past_tokens, in_place: false })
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
