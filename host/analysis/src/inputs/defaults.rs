//! The value of a dynamic dimension that the user didn't give: the config's, or one that suits its role.

use wmk_onnx::{Dim, Value};

use super::ModelConfig;
use super::decoder::{is_cache, length_axis};
use super::dims::axes;

/// The length at which BERT-like models are usually benchmarked.
pub const SEQUENCE: u64 = 128;
/// The side of an ImageNet crop.
const IMAGE_SIDE: u64 = 224;
const ONE_SECOND_OF_AUDIO: u64 = 16_000;
/// The width of an attention head in the first Transformer, and in most small models since.
const HEAD_SIZE: u64 = 64;

/// What the config says of an axis, whose `name` is in lower case.
pub fn from_config(config: &ModelConfig, input: &Value, axis: usize, name: &str) -> Option<u64> {
    let rank = axes(input).len();
    let is_head_axis = is_cache(&input.name, rank) && rank == 4 && axis != length_axis(input);
    match name {
        _ if name.contains("batch") => None,
        _ if name.contains("encoder_sequence") && input.name != "input_features" => config.encoder_length,
        _ if is_head_axis && axis == 1 => config.cache_heads,
        _ if is_head_axis && axis > 1 => config.head_size,
        _ if by_role(input, axis, name) == Some(IMAGE_SIDE) => {
            config.image_size.map(|[height, width]| if is_width(input, axis, name) { width } else { height })
        }
        _ if is_audio(input) && axis + 1 == rank => config.sampling_rate,
        "num_channels" => config.image_channels,
        "feature_size" => config.mel_bins,
        // Whisper's encoder halves the number of frames.
        _ if input.name == "input_features" && axis == 2 => {
            config.audio_frames.or_else(|| config.encoder_length?.checked_mul(2))
        }
        _ => None,
    }
}

/// Of an image's two sides, the width is the later axis.
fn is_width(input: &Value, axis: usize, name: &str) -> bool {
    let last_side = axes(input).len().saturating_sub(if has_channels_last(input) { 2 } else { 1 });
    name.contains("width") || (!name.contains("height") && axis == last_side)
}

fn has_channels_last(input: &Value) -> bool {
    matches!(axes(input).last(), Some(Dim::Fixed(1 | 3 | 4)))
}

pub fn is_audio(input: &Value) -> bool {
    ["input_values", "audio", "waveform"].contains(&input.name.as_str())
}

/// Judges by the dimension's name, in lower case, then by its place. `None` for the batch.
pub fn by_role(input: &Value, axis: usize, name: &str) -> Option<u64> {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let shape = axes(input);
    Some(match (shape.len(), axis) {
        _ if has(&["batch"]) => return None,
        (rank, _) if is_cache(&input.name, rank) && axis == length_axis(input) => SEQUENCE,
        (rank, 2..) if is_cache(&input.name, rank) && axis + 2 >= rank => HEAD_SIZE,
        (rank, _) if is_audio(input) && axis + 1 == rank => ONE_SECOND_OF_AUDIO,
        _ if has(&["height", "width"]) || ["h", "w"].contains(&name) => IMAGE_SIDE,
        (4, _) if has(&["channel"]) => 3,
        _ if has(&["channel", "image"]) && axis < 2 && shape.len() != 3 => 1,
        _ if has(&["seq", "len", "token"]) => SEQUENCE,
        (_, 0) => return None,
        (4, 1) if !has_channels_last(input) => 3,
        (4, _) => IMAGE_SIDE,
        (5.., _) => 16,
        _ => SEQUENCE,
    })
}
