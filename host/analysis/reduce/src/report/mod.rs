//! The report: everything that renderers draw from, and the source of `wmk schema`.
//!
//! Doc comments here become the schema's descriptions. Fields may be added, and never renamed or removed.

mod accuracy;
mod comparison;
mod events;
mod explain;
mod file;
mod findings;
mod fix;
mod graph;
mod live;
mod memory;
mod migration;
mod nanos;
mod operator;
mod placement;
mod precision;
mod profile;
mod remedy;
mod sustained;
mod sweep;
mod verdict;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use accuracy::*;
pub use comparison::*;
pub use events::*;
pub use explain::*;
pub use file::*;
pub use findings::*;
pub use fix::*;
pub use graph::*;
pub use live::*;
pub use memory::*;
pub use nanos::Nanos;
pub use operator::*;
pub use placement::*;
pub use precision::*;
pub use profile::*;
pub use remedy::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use sustained::*;
pub use sweep::*;
pub use verdict::*;

use crate::error::{Error, Status};

/// The result of `wmk perf`, `wmk check`, `wmk fix` or `wmk analyze`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Report {
    /// Semantic version of this format. A reader of one major version opens all its minor versions.
    pub schema_version: String,
    /// The version of wmk that wrote it.
    pub wmk_version: String,
    /// When a live run began, in seconds since 1970.
    pub created: Option<u64>,
    /// Tells this run from every other one. Null for a capture that was only read and has no tags.
    pub run_id: Option<String>,
    /// The user's `--tag`s.
    pub tags: BTreeMap<String, String>,
    /// The model, where it was at hand. Where profiles are of different models or shapes, each has its own.
    pub model: Option<Model>,
    /// The machine of a live run, if all its profiles share one.
    pub machine: Option<Machine>,
    /// The headline of `--llm`, for the first provider or target.
    pub llm: Option<Llm>,
    /// What `wmk fix` did. Null for other commands.
    pub fix: Option<Fix>,
    /// The result of each gate that the user set.
    pub gates: Vec<GateResult>,
    /// The options that shaped the analysis.
    pub settings: Settings,
    /// Across profiles.
    pub overall: Overall,
    /// Providers, and files given by name, that gave no profile.
    pub failures: Vec<Failure>,
    /// Files in the folders given that no plugin reads.
    pub unread_files: Vec<PathBuf>,
    /// One for each provider of a `perf` run, or each capture, process or rank of an `analyze`.
    pub profiles: Vec<Profile>,
    /// Null unless `perf` ran several providers.
    pub side_by_side: Option<SideBySide>,
    /// The graph of each ONNX model that was at hand, once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub graphs: Vec<ModelGraph>,
}

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Report {
    pub fn new() -> Self {
        let (schema_version, wmk_version) = (SCHEMA_VERSION.to_string(), env!("CARGO_PKG_VERSION").to_owned());
        Self { schema_version, wmk_version, ..Self::default() }
    }

    /// The model behind one of its profiles.
    pub fn model_of<'a>(&'a self, profile: &'a Profile) -> Option<&'a Model> {
        profile.model.as_ref().or(self.model.as_ref())
    }

    /// The graph of the model behind one of its profiles.
    pub fn graph_of(&self, profile: &Profile) -> Option<&ModelGraph> {
        let model = self.model_of(profile)?;
        self.graphs.iter().find(|graph| graph.model_sha256 == model.sha256)
    }

    /// Does nothing for an empty graph, or one that it has already.
    pub fn add_graph(&mut self, graph: ModelGraph) {
        if !graph.nodes.is_empty() && self.graphs.iter().all(|known| known.model_sha256 != graph.model_sha256) {
            self.graphs.push(graph);
        }
    }

    /// Reports of wmk 1.1 name only one machine for all their profiles.
    pub fn machine_of<'a>(&'a self, profile: &'a Profile) -> Option<&'a Machine> {
        profile.machine.as_ref().or(self.machine.as_ref())
    }
}

/// The options that shaped the analysis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The N of the top N.
    pub top: usize,
    /// What a row of `groups` is.
    pub by: Grouping,
    /// A pattern for the names or types in `top` and `groups`. Shares stay shares of the whole.
    pub filter: Option<String>,
    /// The measure or metric asked for, in place of each profile's own.
    pub rank_by: Option<String>,
    /// Whether modules that differ only in a number are one row.
    pub fold: bool,
    /// How many levels of the module path make a row.
    pub depth: Option<usize>,
    pub thresholds: Thresholds,
}

impl Default for Settings {
    fn default() -> Self {
        let (by, thresholds) = Default::default();
        Self { top: 10, by, filter: None, rank_by: None, fold: false, depth: None, thresholds }
    }
}

/// What a row of the main table is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    /// Operators of one type
    Type,
    /// Operators in one part of the model's hierarchy
    Module,
    /// Calls of one type with the same input shapes
    Shape,
    /// A thread, queue, stream or other lane
    Track,
    /// The tree of runs, calls and operators
    Scope,
    /// One operator
    #[default]
    #[serde(other)]
    Operator,
}

/// Results across profiles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Overall {
    /// The unweighted mean of the profiles that have shares.
    pub shares: Option<Shares>,
    /// Null without shares.
    pub verdict: Option<Verdict>,
    /// Set where a share that the verdict passed over is far larger than the one that decided it.
    pub verdict_note: Option<String>,
    /// The part of the computing share in which only copies ran, from 0 to 1. Null without shares.
    pub copying_share: Option<f64>,
    /// Null unless several profiles have shares.
    pub highest: Option<Highest>,
    /// The ranks that the others wait for. Empty where ranks differ only by noise.
    pub slow_ranks: Vec<SlowRank>,
    pub findings: Findings,
}

/// A provider or file that gave no profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Failure {
    /// The provider as `--ep` names it, or the file.
    pub subject: String,
    /// Which exit status it stands for.
    pub status: Status,
    /// The cause, then any advice on later lines.
    pub message: String,
}

impl Failure {
    pub fn new(subject: String, error: Error) -> Self {
        Self { subject, status: error.status, message: error.to_string() }
    }
}
