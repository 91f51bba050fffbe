//! What `wmk fix` did to a model.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Accuracy;

/// The result of `wmk fix`. The report's profiles are those of the files that it saved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Fix {
    /// Whether the model is whole and right on every target, and meets the goals. Of a model that was cut, that holds
    /// for each part that is meant for the accelerator.
    pub reached: bool,
    /// Each remedy that was tried, in order.
    pub steps: Vec<FixStep>,
    /// For each model that was quantised on real samples, what was tried and how the result was judged.
    pub quantized: Vec<Quantized>,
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

/// How one model was quantised.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Quantized {
    /// In a pipeline or a model that was cut, which part it is.
    pub component: Option<String>,
    pub calibration_samples: u32,
    /// How many samples each trial was measured on.
    pub search_samples: u32,
    /// What ranked the layers by cost. `macs` also where none needed more bits.
    pub costs: CostSource,
    /// The trade between bits and accuracy, with the least work at more bits first.
    pub trials: Vec<Trial>,
    /// The saved model against the float one, both on the CPU, on samples that neither calibration nor the search saw.
    /// Null if there was only one sample.
    pub held_out: Option<Accuracy>,
    /// The names of those samples.
    pub held_out_samples: Vec<String>,
}

/// One way to quantise a model that was measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Trial {
    /// What was done, in a few words.
    pub title: String,
    /// The share of the model's multiply-accumulates that have more bits than the precision gives, from 0 to 1.
    pub raised_macs_share: f64,
    /// The worst output against the float model's, on the search's samples.
    pub sqnr_db: Option<f64>,
    /// The share of answers that are the float model's, from 0 to 1. Null if no output is an answer.
    pub agreement: Option<f64>,
    /// Whether it is the saved file.
    pub kept: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CostSource {
    Profile,
    /// A compiler's.
    Estimate,
    #[default]
    #[serde(other)]
    Macs,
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
    Quantize,
    CorrectBiases,
    EvenChannels,
    TrimRanges,
    RaiseLayers,
    FixCache,
    FloatProducts,
    RescaleResiduals,
    SetOption,
    /// A remedy of a later version.
    #[serde(untagged)]
    Other(String),
}
