//! Reads ONNX Runtime's profile, from any provider and version.
//!
//! The file is a Chrome trace with one event on each line, in the order that the events ended:
//!
//! ```text
//! [
//! {"cat" : "Node","pid" :7,"tid" :7,"dur" :35,"ts" :855,"ph" : "X","name" :"relu_kernel_time","args" : {…}},
//! {"cat" : "Kernel","pid" :-1,"tid" :-1,"dur" :4,"ts" :870,"ph" : "X","name" :"relu_gpu","args" : {…}},
//! {"cat" : "Session","pid" :7,"tid" :7,"dur" :89,"ts" :837,"ph" : "X","name" :"model_run","args" : {}}
//! ]
//! ```
//!
//! `ts` and `dur` are microseconds, each rounded down. A `Node` is one call of a node of the optimised graph, whose
//! `args` give its type, provider and shapes in no fixed order. A `Kernel` is work that a provider did for a node.
//! `model_run` is one inference. Nothing names a parent: a `Loop` holds its body, and a run its nodes, by time alone.
//!
//! ```
//! let text = r#"[{"cat": "Node", "ts": 5, "dur": 3, "name": "act_kernel_time", "args": {"op_name": "Relu"}},
//!                {"cat": "Session", "ts": 2, "dur": 9, "name": "model_run"}]"#;
//! let file = tempfile::NamedTempFile::new()?;
//! std::fs::write(&file, text)?;
//!
//! let trace = wmk_ort_trace::Trace::read(file.path())?;
//! assert_eq!(trace.profile.runs.count, Some(1));
//! assert_eq!(trace.profile.operators[0].name, "act");
//! assert_eq!((trace.spans[0].duration, trace.spans[0].parent), (3_000, trace.spans[1].id));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![warn(missing_docs)]

mod arguments;
mod assembly;
mod chunks;
pub mod codes;
mod describe;
mod early;
mod event;
mod findings;
mod kernels;
mod lines;
mod memory;
mod naming;
mod nesting;
mod operators;
mod pieces;
mod placement;
mod precision;
mod read;
mod recording;
mod run_findings;
mod sessions;
mod shortcut;
mod subjects;
#[cfg(test)]
mod tests;
mod trace;
mod tracks;
mod variants;
mod vitis;
mod webgpu;

pub use naming::origin;
pub use placement::device_of;
pub use read::is_profile;
pub use sessions::is_run_profile;
pub use trace::{FORMAT, Trace};
pub use vitis::vitis_layer;
