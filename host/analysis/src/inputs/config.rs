//! What the files beside a model say of its sizes: onnxruntime-genai's `genai_config.json`, and Transformers'
//! `config.json`.
//!
//! ```text
//! {"model": {"context_length": 8192, "decoder": {"head_size": 64, "num_key_value_heads": 3}},
//!  "search": {"past_present_share_buffer": true}}
//! {"hidden_size": 576, "num_attention_heads": 9, "max_position_embeddings": 8192}
//! ```

use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelConfig {
    /// The width of one attention head.
    pub head_size: Option<u64>,
    /// The heads that the KV cache holds.
    pub cache_heads: Option<u64>,
    /// The length of the encoder's output, where that is fixed, as Whisper's is.
    pub encoder_length: Option<u64>,
    /// The most tokens that the decoder can attend to.
    pub max_tokens: Option<u64>,
    pub vocabulary: Option<u64>,
    /// Height and width.
    pub image_size: Option<[u64; 2]>,
    pub image_channels: Option<u64>,
    pub mel_bins: Option<u64>,
    /// Each `present` output is to be written into its `past` input's buffer.
    pub shares_buffers: bool,
}

impl ModelConfig {
    /// Either file may be `Value::Null`. Where both give a size, `genai` wins, since it describes the export itself.
    pub fn new(genai: &Value, transformers: &Value) -> Self {
        let text = [&genai["model"]["decoder"], &genai["model"]];
        let text = [&text[..], &[&transformers["text_config"], &transformers["decoder"], transformers]].concat();
        let vision = [&transformers["vision_config"], &transformers["encoder"], transformers];
        let heads = size(&text, &["decoder_attention_heads", "num_attention_heads", "n_head", "num_heads"]);
        let width = size(&text, &["hidden_size", "n_embd", "d_model"]);
        let image_size = vision.iter().find_map(|part| match &part["image_size"] {
            Value::Array(sides) => Some([whole(sides.first()?)?, whole(sides.get(1)?)?]),
            side => whole(side).map(|side| [side; 2]),
        });
        Self {
            head_size: size(&text, &["head_size", "head_dim", "d_kv"]).or_else(|| Some(width? / heads?)),
            cache_heads: size(&text, &["num_key_value_heads"]).or(heads),
            encoder_length: size(&text, &["max_source_positions"]),
            max_tokens: size(
                &text,
                &["context_length", "max_target_positions", "max_position_embeddings", "n_positions"],
            ),
            vocabulary: size(&text, &["vocab_size"]),
            image_size: image_size.filter(|sides| !sides.contains(&0)),
            image_channels: size(&vision, &["num_channels"]),
            mel_bins: size(&text, &["num_mel_bins"]),
            shares_buffers: genai["search"]["past_present_share_buffer"] == true,
        }
    }
}

/// The first positive number under any of `keys`. Families of models each have their own word for a size.
fn size(parts: &[&Value], keys: &[&str]) -> Option<u64> {
    parts.iter().flat_map(|part| keys.iter().filter_map(|&key| whole(&part[key]))).find(|&size| size > 0)
}

/// A config that was edited may have `64.0` or `"64"`.
fn whole(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_a_whole_number_however_it_is_written() {
        let config =
            serde_json::json!({"head_dim": 64.0, "vocab_size": "100", "n_positions": 0.5, "image_size": [8, 6]});
        let ModelConfig { head_size, vocabulary, max_tokens, image_size, .. } = ModelConfig::new(&Value::Null, &config);
        assert_eq!((head_size, vocabulary, max_tokens, image_size), (Some(64), Some(100), None, Some([8, 6])));
    }
}
