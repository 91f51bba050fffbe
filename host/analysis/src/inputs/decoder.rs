//! Finds the parts of a language model's decoder among its inputs, by the names that exporters give them.
//!
//! ```text
//! input_ids                [batch, new tokens]
//! attention_mask           [batch, past + new tokens]
//! past_key_values.0.key    [batch, heads, past tokens, head size]    comes back as present.0.key
//! past_conv.0              [batch, channels, width]                  a hybrid's state, whose size never changes
//! past_seq_len             [1, 1]                                    in place of the mask, in a pipeline's stages
//! use_cache_branch         [1]                                       only in Optimum's merged decoders
//! ```

use std::collections::BTreeMap;

use wmk_onnx::{Dim, Graph, Node, Value};

use super::dims::axes;

/// The names of an input that tells attention how many of the cache's rows are in use.
pub(super) const LAST_POSITION: [&str; 2] = ["seqlens_k", "past_seq_len"];

/// One run of a decoder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub new_tokens: u64,
    /// Those in the cache before the run.
    pub past_tokens: u64,
    /// The rows of the cache's buffers, where new tokens are written into them. None for a cache that grows.
    pub capacity: Option<u64>,
}

impl Step {
    pub fn total_tokens(self) -> u64 {
        self.past_tokens.saturating_add(self.new_tokens)
    }

    /// The length of the mask, and of the cache after the run.
    pub fn span(self) -> u64 {
        self.capacity.unwrap_or(self.total_tokens())
    }
}

/// The inputs of a decoder with a KV cache.
pub struct Decoder<'g> {
    graph: &'g Graph,
    pub tokens: &'g Value,
    pub mask: Option<&'g Value>,
    /// The keys and values of earlier tokens. Never empty.
    pub cache: Vec<&'g Value>,
    /// What a hybrid's convolutions and recurrent layers carry from one run to the next.
    pub states: Vec<&'g Value>,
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

fn is_state(input: &&Value) -> bool {
    ["conv", "recurrent", "ssm", "state"].iter().any(|word| input.name.contains(word))
}

pub(super) fn tokens(graph: &Graph) -> Option<&Value> {
    let names = ["decoder_input_ids", "input_ids", "inputs_embeds"];
    names.into_iter().find_map(|name| graph.inputs.iter().find(|input| input.name == name))
}

/// What a pipeline's later stages take in place of tokens: [batch, tokens, width].
pub(super) fn hidden_states(graph: &Graph) -> impl Iterator<Item = &Value> {
    let is_hidden = |input: &&Value| axes(input).len() == 3 && !is_cache(&input.name, 3);
    graph.inputs.iter().filter(is_hidden).filter(|input| !input.name.contains("mask"))
}

fn attention(graph: &Graph) -> impl Iterator<Item = &Node> {
    graph.nodes.iter().filter(|node| node.op_type == "GroupQueryAttention")
}

fn takes_last_position(graph: &Graph) -> bool {
    graph.inputs.iter().any(|input| LAST_POSITION.contains(&input.name.as_str()))
}

pub(super) fn fixed(input: &Value, axis: usize) -> Option<u64> {
    if let Some(Dim::Fixed(size)) = axes(input).get(axis) { Some(*size) } else { None }
}

impl<'g> Decoder<'g> {
    pub fn find(graph: &'g Graph) -> Option<Self> {
        let named = |name: &str| graph.inputs.iter().find(|input| input.name == name);
        let is_stage = || takes_last_position(graph) || attention(graph).next().is_some();
        let tokens = tokens(graph).or_else(|| hidden_states(graph).next().filter(|_| is_stage()))?;
        let of_encoder = |input: &&Value| input.name.contains("encoder") || input.name.contains("cross");
        let (encoder_cache, own): (Vec<_>, Vec<_>) =
            graph.inputs.iter().filter(|input| is_cache(&input.name, axes(input).len())).partition(of_encoder);
        let (states, cache) = own.into_iter().partition(is_state);
        let covers_encoder =
            |mask: &&Value| matches!(axes(mask).last(), Some(Dim::Named(name)) if name.contains("encoder"));
        let mask = named("decoder_attention_mask").or(named("attention_mask").filter(|mask| !covers_encoder(mask)));
        let decoder = Self { graph, tokens, mask, cache, states, encoder_cache, switch: named("use_cache_branch") };
        (axes(tokens).len() >= 2 && !decoder.cache.is_empty()).then_some(decoder)
    }

    /// The number of new tokens, if it was exported for just that many.
    pub fn fixed_tokens(&self) -> Option<u64> {
        fixed(self.tokens, 1)
    }

    /// Whether it can't take a prompt, as Optimum's `decoder_with_past_model.onnx` can't.
    pub fn only_decodes(&self) -> bool {
        self.fixed_tokens() == Some(1) || (!self.encoder_cache.is_empty() && self.switch.is_none())
    }

    /// Whether a graph makes a cache and takes none, as Optimum's `decoder_model.onnx` does.
    pub fn only_prefills(graph: &Graph) -> bool {
        let makes_cache = graph.outputs.iter().any(|output| output.name.starts_with("present"));
        makes_cache && tokens(graph).is_some() && Decoder::find(graph).is_none()
    }

    /// The GroupQueryAttention that updates a part of the cache, and the name of its result.
    fn updater(&self, past: &Value) -> Option<(&'g Node, &'g String)> {
        // Its inputs 3 and 4 are the past key and value, and its outputs 1 and 2 the present ones.
        attention(self.graph).find_map(|node| {
            let position = node.inputs.iter().skip(3).take(2).position(|name| *name == past.name)?;
            Some((node, node.outputs.get(1 + position)?))
        })
    }

    /// The output that a part of the cache, or a state, comes back as.
    pub fn present(&self, past: &Value) -> Option<&'g Value> {
        let by_name = [("past_key_values", "present"), ("past", "present"), ("_in", "_out")];
        let by_name = by_name.into_iter().map(|(old, new)| past.name.replacen(old, new, 1));
        let mut names = self.updater(past).map(|(_, name)| name.clone()).into_iter().chain(by_name);
        names.find_map(|name| self.graph.outputs.iter().find(|output| output.name == name))
    }

    /// How many tokens a part of the cache keeps, if its attention evicts the earlier ones.
    pub fn window(&self, past: &Value) -> Option<u64> {
        let (node, _) = self.updater(past).filter(|(node, _)| node.int("sliding_window_cache") == Some(1))?;
        node.int("local_window_size")?.try_into().ok()
    }

    /// A part of the cache that keeps every token, if any does.
    fn widest(&self) -> &'g Value {
        self.cache.iter().find(|past| self.window(past).is_none()).unwrap_or(&self.cache[0])
    }

    /// The rows of the cache, where the file fixes them.
    pub fn fixed_rows(&self) -> Option<u64> {
        let widest = Some(self.widest()).filter(|past| self.window(past).is_none())?;
        fixed(widest, length_axis(widest))
    }

    fn fixed_present_rows(&self) -> Option<u64> {
        fixed(self.present(self.widest())?, length_axis(self.widest()))
    }

    /// Whether its attention is told how many rows are in use, and writes the new ones after those.
    pub fn counts_rows(&self) -> bool {
        let is_outgrown =
            self.fixed_rows().zip(self.fixed_present_rows()).is_some_and(|(past, present)| present > past);
        let is_fused = self.cache.iter().all(|past| self.updater(past).is_some());
        (is_fused || takes_last_position(self.graph)) && !is_outgrown
    }

    /// Whether the cache's length is a capacity, and not the count of past tokens.
    pub fn has_room(&self) -> bool {
        self.counts_rows() || self.fixed_rows().is_some_and(|rows| self.fixed_present_rows() == Some(rows))
    }

    /// Whether a step returns a longer cache than it takes. Some return only the new rows.
    pub fn grows(&self) -> bool {
        let (past, axis) = (self.widest(), length_axis(self.widest()));
        let is_longer = |present: &Value| match (axes(past).get(axis), axes(present).get(axis)) {
            (Some(Dim::Fixed(before)), Some(Dim::Fixed(after))) => after > before,
            (_, Some(Dim::Fixed(_))) => false,
            (Some(before @ Dim::Named(_)), Some(after)) => before != after && axes(self.tokens).get(1) != Some(after),
            _ => true,
        };
        !self.has_room() && self.present(past).is_some_and(is_longer)
    }

    /// Each `present` output with the `past` input that it can overwrite. Empty unless it [counts](Self::counts_rows).
    pub fn buffers_to_share(&self) -> BTreeMap<String, String> {
        let pair = |past: &&Value| Some((self.present(past)?.name.clone(), past.name.clone()));
        self.cache.iter().map(pair).collect::<Option<_>>().filter(|_| self.counts_rows()).unwrap_or_default()
    }

    /// The step that inputs of these shapes make. A cache's length is its count of tokens, or else it ends up full.
    pub(super) fn step_at<'s>(&self, shape_of: impl Fn(&Value) -> Option<&'s [u64]>) -> Option<Step> {
        let rows = *shape_of(self.widest())?.get(length_axis(self.widest()))?;
        let new_tokens = *shape_of(self.tokens)?.get(1)?;
        let is_capacity = self.has_room() && rows >= new_tokens && (self.mask.is_none() || self.fixed_rows().is_some());
        Some(match is_capacity {
            true => Step { new_tokens, past_tokens: rows - new_tokens, capacity: Some(rows) },
            false => Step { new_tokens, past_tokens: rows, capacity: None },
        })
    }
}
