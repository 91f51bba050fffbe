//! The part of `wmk-analysis` that every event of a capture or element of a tensor passes through, with the report that
//! it fills. It is a crate of its own so that only this is fully optimised, which takes twice as long to compile.
//!
//! **This crate is internal to wmk, and outside its compatibility promise.** Use it through `wmk-analysis`.

pub mod blocks;
pub mod codes;
pub mod error;
pub mod onnx_ops;
pub mod prose;
pub mod rank;
pub mod reduce;
pub mod report;
pub mod stats;
pub mod tallies;
pub mod trace;
pub mod units;
