//! The shapes and values that a model is fed, where the user gives none.

pub mod axes;
pub mod branches;
mod config;
mod decoder;
mod defaults;
pub mod dims;
mod elements;
mod indices;
mod pipeline;
mod schedule;
pub mod values;
mod variety;

use std::path::PathBuf;
use std::sync::Arc;

pub use axes::Axis;
pub use config::ModelConfig;
pub use decoder::{Decoder, Step, is_cache, length_axis};
pub use dims::{Dimension, DimensionSource, dimension_name};
pub use elements::{element_of, onnx_element, size_of_element};
pub use pipeline::StageConfig;
pub use schedule::{Lengths, Schedule};
pub use variety::Variety;

/// What the user said about the inputs.
#[derive(Clone, Debug, Default)]
pub struct InputOptions {
    /// `--batch-size`
    pub batch_size: Option<u64>,
    /// Each `--dim NAME=N`
    pub dims: Vec<(String, u64)>,
    /// `--input-data`. Once a request is resolved, it holds arrays, and no images, sound or text.
    pub data: Option<PathBuf>,
    pub origin: DataOrigin,
    /// The positions of the samples to take, where only some are wanted.
    pub selection: Option<Vec<usize>>,
    pub preprocessing: Preprocessing,
    /// Each `--input NAME=VALUE`
    pub values: Vec<(String, String)>,
    /// `--llm`
    pub llm: Option<Lengths>,
    /// With `--llm`, the run of the decoder that the inputs are for.
    pub step: Option<Step>,
    /// With `--llm`, the samples of `data`, if they hold nothing but tokens.
    pub prompts: Arc<[Prompt]>,
    /// The folder of the tokenizer that made those.
    pub tokenizer: Option<PathBuf>,
    /// The tokens of `step`, which are repeated if they are too few. With none, they are seeded.
    pub tokens: Vec<u64>,
    /// The inputs that the caller feeds. They get a shape, and no file.
    pub fed: Vec<String>,
    /// Which of the seeded samples to make.
    pub variety: Variety,
}

/// One of the user's texts. It has at least one token.
#[derive(Clone, Debug)]
pub struct Prompt {
    pub tokens: Vec<u64>,
    /// The sample that it came from.
    pub file: PathBuf,
}

/// Who made the arrays in [`InputOptions::data`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DataOrigin {
    #[default]
    User,
    /// The earlier parts of a pipeline, from the user's samples or from seeded ones.
    EarlierParts { is_seeded: bool },
}

/// How images, sound and text become tensors, where the model's own files don't say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preprocessing {
    /// `--preprocessor`
    pub source: Option<PathBuf>,
    /// `--mean`
    pub mean: Vec<f64>,
    /// `--scale`
    pub scale: Vec<f64>,
}

impl InputOptions {
    /// Whether no value comes from the user's samples.
    pub fn is_seeded(&self) -> bool {
        (self.data.is_none() && self.prompts.is_empty()) || self.origin == DataOrigin::EarlierParts { is_seeded: true }
    }
}
