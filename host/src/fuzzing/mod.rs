//! What the fuzz targets in `tools/fuzz/` call. It exists only under `cargo fuzz`, and in the tests that replay their inputs.
//!
//! Each `check` may refuse its input, and panics on a fault.

pub mod npz;
pub mod onnx;
pub mod protocol;
pub mod report;
#[cfg(test)]
mod tests;

use std::hash::BuildHasher;

/// Chooses options, alike every time for one input.
fn choices(input: &[u8]) -> fastrand::Rng {
    fastrand::Rng::with_seed(rustc_hash::FxBuildHasher.hash_one(input))
}
