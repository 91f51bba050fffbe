//! The shapes and values that a model is fed, where the user gives none.

pub mod branches;
mod config;
mod decoder;
mod defaults;
pub mod dims;
mod indices;
pub mod values;
mod variety;

use std::path::PathBuf;

pub use config::ModelConfig;
pub use decoder::{Decoder, Lengths, Step, is_cache};
pub use dims::{Dimension, DimensionSource, dimension_name};
pub use variety::Variety;

/// What the user said about the inputs.
#[derive(Clone, Debug, Default)]
pub struct InputOptions {
    /// `--batch-size`
    pub batch_size: Option<u64>,
    /// Each `--dim NAME=N`
    pub dims: Vec<(String, u64)>,
    /// `--input-data`: an `.npz` file, or a folder of them.
    pub data: Option<PathBuf>,
    /// Each `--input NAME=VALUE`
    pub values: Vec<(String, String)>,
    /// `--llm`
    pub llm: Option<Lengths>,
    /// With `--llm`, the run of the decoder that the inputs are for.
    pub step: Option<Step>,
    /// Which of the seeded samples to make.
    pub variety: Variety,
}
