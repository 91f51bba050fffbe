//! What the files beside a model say of its sizes: onnxruntime-genai's `genai_config.json`, and Transformers'
//! `config.json` and `preprocessor_config.json`.
//!
//! ```text
//! {"model": {"context_length": 8192, "decoder": {"head_size": 64, "num_key_value_heads": 3}},
//!  "search": {"past_present_share_buffer": true}}
//! {"hidden_size": 576, "num_attention_heads": 9, "max_position_embeddings": 8192}
//! {"size": {"shortest_edge": 256}, "do_center_crop": true, "crop_size": {"height": 224, "width": 224}}
//! ```

use std::collections::BTreeMap;

use serde_json::Value;

use super::pipeline::{self, StageConfig};

/// What onnxruntime-genai adds to a sliding window's rows on a CPU, so that they needn't move at every step.
const WINDOW_SLACK: u64 = 16;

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
    /// The token that pads a short text.
    pub pad_token: Option<u64>,
    /// The first token of the decoder after an encoder.
    pub start_token: Option<u64>,
    /// Height and width.
    pub image_size: Option<[u64; 2]>,
    pub image_channels: Option<u64>,
    pub mel_bins: Option<u64>,
    /// The frames of a spectrogram.
    pub audio_frames: Option<u64>,
    /// Samples of audio a second.
    pub sampling_rate: Option<u64>,
    /// Each `present` output is to be written into its `past` input's buffer.
    pub shares_buffers: bool,
    /// See [`window_slack`](Self::window_slack).
    pub cache_slack: Option<u64>,
    /// A prompt goes through in runs of at most this many tokens.
    pub chunk: Option<u64>,
    /// Or of exactly this many, with the last one padded.
    pub padded_chunk: Option<u64>,
    /// Empty unless the decoder is a pipeline.
    pub stages: Vec<StageConfig>,
    pub provider_options: BTreeMap<String, String>,
}

impl ModelConfig {
    /// Any file may be `Value::Null`. `genai` comes before `transformers`, since it describes the export itself. So does
    /// `preprocessor`, which has the sizes that the model is fed, and not those that it was trained at.
    pub fn new(genai: &Value, transformers: &Value, preprocessor: &Value) -> Self {
        let text = [&genai["model"]["decoder"], &genai["model"]];
        let text = [&text[..], &[&transformers["text_config"], &transformers["decoder"], transformers]].concat();
        let vision = [&transformers["vision_config"], &transformers["encoder"], transformers];
        let heads = size(&text, &["decoder_attention_heads", "num_attention_heads", "n_head", "num_heads"]);
        let width = size(&text, &["hidden_size", "n_embd", "d_model"]);
        let timm = transformers["pretrained_cfg"]["input_size"].as_array().map_or(&[][..], Vec::as_slice);
        let image_size = preprocessed_size(preprocessor)
            .or_else(|| Some([whole(timm.get(1)?)?, whole(timm.get(2)?)?]))
            .or_else(|| vision.iter().find_map(|part| sides(&part["image_size"])));
        let decoder = &genai["model"]["decoder"];
        let window = &decoder["sliding_window"];
        Self {
            head_size: size(&text, &["head_size", "head_dim", "d_kv"]).or_else(|| Some(width? / heads?)),
            cache_heads: size(&text, &["num_key_value_heads"]).or(heads),
            encoder_length: size(&text, &["max_source_positions"]),
            max_tokens: size(
                &text,
                &["context_length", "max_target_positions", "max_position_embeddings", "n_positions"],
            ),
            vocabulary: size(&text, &["vocab_size"]),
            pad_token: text.iter().find_map(|part| whole(&part["pad_token_id"])),
            start_token: text.iter().find_map(|part| whole(&part["decoder_start_token_id"])),
            image_size: image_size.filter(|sides| !sides.contains(&0)),
            image_channels: size(&vision, &["num_channels"]),
            mel_bins: size(&text, &["num_mel_bins"])
                .or_else(|| size(&[preprocessor], &["num_mel_bins", "feature_size"])),
            audio_frames: size(&[preprocessor], &["nb_max_frames"]),
            sampling_rate: size(&[preprocessor], &["sampling_rate"]),
            shares_buffers: genai["search"]["past_present_share_buffer"] == true,
            cache_slack: size(&[window], &["cache_slack"]),
            chunk: size(&[&genai["search"]], &["chunk_size"]),
            padded_chunk: size(&[window], &["window_size"]).filter(|_| window["slide_inputs"] != false),
            stages: pipeline::stages(decoder),
            provider_options: pipeline::provider_options(decoder),
        }
    }

    /// The rows that a sliding window's cache has beyond the window.
    pub fn window_slack(&self) -> u64 {
        self.cache_slack.unwrap_or(WINDOW_SLACK).max(self.chunk.unwrap_or(0).saturating_sub(1))
    }
}

/// The size after an image processor's last step. It resizes, then crops, then pads.
fn preprocessed_size(preprocessor: &Value) -> Option<[u64; 2]> {
    let after = |switch: &str, size: &str| sides(&preprocessor[size]).filter(|_| preprocessor[switch] != false);
    after("do_pad", "pad_size").or_else(|| after("do_center_crop", "crop_size")).or_else(|| after("do_resize", "size"))
}

/// Height and width. Where only one edge is given, the image is taken to be square.
fn sides(size: &Value) -> Option<[u64; 2]> {
    let pair = |height: &Value, width: &Value| Some([whole(height)?, whole(width)?]);
    let square = [size, &size["shortest_edge"], &size["longest_edge"]].into_iter().find_map(whole);
    pair(&size[0], &size[1]).or_else(|| pair(&size["height"], &size["width"])).or(square.map(|side| [side; 2]))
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
        let ModelConfig { head_size, vocabulary, max_tokens, image_size, .. } =
            ModelConfig::new(&Value::Null, &config, &Value::Null);
        assert_eq!((head_size, vocabulary, max_tokens, image_size), (Some(64), Some(100), None, Some([8, 6])));
    }

    #[test]
    fn an_image_has_the_size_that_its_preprocessor_leaves_it_at() {
        use serde_json::json;
        let crop = json!({"height": 224, "width": 200});
        for (preprocessor, expected) in [
            (json!({"size": {"shortest_edge": 256}, "crop_size": crop}), [224, 200]),
            (json!({"size": {"shortest_edge": 256}, "crop_size": crop, "do_center_crop": false}), [256, 256]),
            (json!({"size": {"shortest_edge": 800, "longest_edge": 1333}, "do_pad": true}), [800, 800]),
            (json!({"size": 800, "max_size": 1333}), [800, 800]),
            (Value::Null, [518, 518]),
        ] {
            let config = ModelConfig::new(&Value::Null, &json!({"image_size": 518}), &preprocessor);
            assert_eq!(config.image_size, Some(expected), "{preprocessor}");
        }
    }
}
