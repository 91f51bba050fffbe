//! Everything that starts workers: measuring, compiling, importing, and revealing a model's inner shapes.
//!
//! A command makes a list of [`Variant`]s. [`rounds`] runs their [`session`]s in turn, whatever the command.

pub mod accuracy;
pub mod captured;
pub mod check;
mod compile;
pub mod contest;
mod environment;
pub mod import;
pub mod llm;
pub mod measure;
pub mod models;
mod profile;
pub mod providers;
pub mod reveal;
pub mod rounds;
pub mod self_test;
pub mod session;
pub mod survey;
pub mod sweep;
pub mod targets;
mod variants;
pub mod workload;

pub use environment::Environment;
pub use providers::ExecutionProvider;
pub use workload::Workload;

/// A model with its inputs, on one provider with its options.
#[derive(Clone)]
pub struct Variant<'a> {
    /// Names its profile, such as `cpu` or `qnn:npu decode`.
    pub label: String,
    pub workload: std::sync::Arc<Workload>,
    pub provider: ExecutionProvider<'a>,
}

impl<'a> Variant<'a> {
    pub fn new(workload: &std::sync::Arc<Workload>, provider: &ExecutionProvider<'a>) -> Self {
        Self { label: workload.label(&provider.label), workload: workload.clone(), provider: provider.clone() }
    }
}
