//! The shapes and values that a model is fed, where the user gives none.

pub mod dims;
pub mod values;

use std::path::PathBuf;

pub use dims::{Dimension, DimensionSource, dimension_name};

/// What the user said about the inputs.
#[derive(Clone, Debug, Default)]
pub struct InputOptions {
    /// `--batch-size`
    pub batch_size: Option<u64>,
    /// Each `--dim NAME=N`
    pub dims: Vec<(String, u64)>,
    /// `--input-data`
    pub data: Option<PathBuf>,
}
