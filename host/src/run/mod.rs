//! Everything that starts workers: measuring, compiling, importing, and revealing a model's inner shapes.
//!
//! A command makes a [`Request`]. A [`Resolver`] turns it into [`Variant`]s, and the [`runner`] gives each a profile.

pub mod accuracy;
pub mod captured;
mod check;
mod compile;
pub mod contest;
mod environment;
pub mod feed;
pub mod fix;
pub mod import;
mod key;
pub mod llm;
pub mod models;
mod other_providers;
pub mod place;
mod profile;
pub mod providers;
pub mod quantise;
mod request;
mod reveal;
pub mod rounds;
pub mod runner;
pub mod self_test;
mod session;
pub mod survey;
pub mod sustain;
pub mod sweep;
pub mod targets;
#[cfg(test)]
mod tests;
mod variants;
mod workload;

pub use environment::Environment;
pub use place::Place;
pub use request::{Request, Resolver};
use wmk_analysis::report::Profile;
pub use workload::Workload;

use crate::store::run_note::RunNote;

/// A model with its inputs, at one place.
#[derive(Clone)]
pub struct Variant<'a> {
    /// Names its profile, such as `cpu` or `qnn:npu decode`.
    pub label: String,
    pub workload: std::sync::Arc<Workload>,
    pub place: Place<'a>,
}

impl<'a> Variant<'a> {
    pub fn new(workload: &std::sync::Arc<Workload>, place: &Place<'a>) -> Self {
        Self { label: workload.label(&place.name()), workload: workload.clone(), place: place.clone() }
    }

    /// Marks a profile as this variant's.
    fn sign(&self, profile: &mut Profile) {
        let manifest = &self.place.plugin.manifest;
        profile.label.clone_from(&self.label);
        profile.phase = self.workload.phase;
        profile.stage = llm::stage_of(self);
        profile.component.clone_from(&self.workload.model.component);
        profile.plugin.clone_from(&manifest.name);
        profile.plugin_version = manifest.version.to_string();
    }

    /// For its raw folder.
    fn note(&self) -> RunNote {
        let values = self.workload.inputs.values.clone();
        RunNote { provider: self.label.clone(), warmup: 0, dims: self.workload.dims(), values }
    }
}
