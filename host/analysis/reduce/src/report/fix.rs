//! What `wmk fix` did to a model.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The result of `wmk fix`. The report's profiles are those of the files that it saved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Fix {
    /// Whether the model is whole and right on every target, and meets the goals. Of a model that was cut, that holds
    /// for each part that is meant for the accelerator.
    pub reached: bool,
    /// Each remedy that was tried, in order.
    pub steps: Vec<FixStep>,
    /// The nodes that kept more bits than the precision gives.
    pub raised: Vec<String>,
    /// The files that were written, models first. A leading `~` is the home folder.
    pub saved: Vec<PathBuf>,
    /// By target or provider, the session options that an application must set.
    pub options: BTreeMap<String, BTreeMap<String, String>>,
    /// What is left, and why. Empty where `reached` is true.
    pub left: Vec<String>,
}

/// One remedy that was tried.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FixStep {
    pub code: StepCode,
    /// In a pipeline or a model that was cut, the part that it was tried on.
    pub component: Option<String>,
    /// The nodes that it changed.
    pub nodes: Vec<String>,
    /// Whether it is in the saved file.
    pub kept: bool,
    /// The worst output after it, against the original model's, both on the CPU. It is 200 for identical ones.
    pub sqnr_db: Option<f64>,
    /// What it gained, or why it wasn't kept.
    pub message: String,
    /// How it changes results on purpose. Null for an exact one.
    pub changes_results: Option<String>,
}

/// A kind of remedy.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepCode {
    #[default]
    FixShapes,
    FixValues,
    FoldConstants,
    WeightsToConstants,
    RescaleNorms,
    RaiseFloor,
    LowerRank,
    CastAround,
    RewriteOperator,
    TurnConvolutions,
    Cut,
    /// A remedy of a later version.
    #[serde(untagged)]
    Other(String),
}
