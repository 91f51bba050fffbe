//! Tests of `wmk-reduce`, which are here because they read its profiles once those are judged.

mod rank;
pub mod reduce;
