//! How far a model's results are from a reference's, and where they part.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Remedy;

/// The SQNR of two identical tensors, which would be infinite. JSON has no infinity.
pub const IDENTICAL_DB: f64 = 200.0;

/// One model or provider held against another, on the same inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Accuracy {
    /// What it is held against.
    pub reference: String,
    /// How many sets of inputs were compared.
    pub samples: u32,
    /// Whether wmk generated those inputs, which then say little of real data.
    pub seeded: bool,
    /// Whether the model was calibrated on those inputs, for want of others. The figures are then too good.
    pub on_calibration_samples: bool,
    /// Whether either model computes in integers, which costs far more than rounding even when all is well.
    pub quantized: bool,
    /// The model's outputs.
    pub outputs: Vec<TensorError>,
    /// The inner tensors that both sides have, in graph order. Empty without `--accuracy`.
    pub tensors: Vec<TensorError>,
    /// The nodes that add the most noise, the worst first.
    pub culprits: Vec<Culprit>,
    /// The first node that overflows in an fp16 model which the CPU computed in fp32. The outputs don't show that.
    pub hidden_overflow: Option<String>,
    /// The SQNR of the outputs with inner tensors exposed, against those of a plain run. Exposing can undo fusions.
    pub exposed_sqnr_db: Option<f64>,
    /// For a phase of a language model, whose `outputs` are then its logits.
    pub next_tokens: Option<NextTokens>,
}

/// What two language models predict, when both are fed the reference's tokens and each keeps its own cache.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NextTokens {
    /// How many predictions were compared.
    pub count: u64,
    /// The share of those with the same likeliest token, from 0 to 1.
    pub agreement: f64,
    /// The mean Kullback-Leibler divergence from the reference's distribution, in nats. Null if a logit isn't finite.
    pub kl_divergence: Option<f64>,
    /// In the decode phase, one for each prompt. Empty without a tokenizer.
    pub texts: Vec<Continuation>,
}

/// How both sides go on from one prompt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Continuation {
    pub prompt: String,
    /// The reference's likeliest tokens.
    pub reference: String,
    /// The other side's likeliest token at each of those places, given the reference's tokens before it.
    pub candidate: String,
}

/// How far one tensor is from the reference's, over all samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TensorError {
    pub name: String,
    /// The node that makes it.
    pub node: Option<String>,
    /// The signal-to-quantisation-noise ratio in decibels: 20 means that the error is a tenth of the signal. It is
    /// 200 for identical tensors, -200 with NaN or infinities on one side, and null with a `problem`. For ids, flags
    /// and strings, the noise is the share of elements that differ.
    pub sqnr_db: Option<f64>,
    /// For an output that is concatenated, the tensor behind its worst part. `sqnr_db` is then that part's.
    pub part: Option<String>,
    /// For an output with a row for each token, the SQNR without the tokens that a mask marks as padding.
    pub unpadded_sqnr_db: Option<f64>,
    /// For ids, flags and strings, the share of elements that are equal, from 0 to 1.
    pub equal_share: Option<f64>,
    pub cosine_similarity: Option<f64>,
    pub max_absolute_error: Option<f64>,
    /// For an output that looks like class scores, the share of its rows with the same top class, from 0 to 1.
    pub top1_agreement: Option<f64>,
    /// How many rows stand behind `top1_agreement`.
    pub top1_rows: Option<u64>,
    /// Elements that are NaN or infinite on one side, and not the same on the other.
    pub non_finite: u64,
    /// Why there are no figures, such as another shape.
    pub problem: Option<String>,
    /// Whether the problem is that both sides gave nothing to compare, as when both are empty or all NaN.
    pub blank: bool,
}

/// A node at which accuracy is lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Culprit {
    /// The tensor that it makes.
    pub tensor: String,
    pub node: String,
    pub op_type: String,
    /// The SQNR of its worst input, less that of this tensor.
    pub drop_db: f64,
    /// The noise that it adds as a share of the signal's power, from 0 to 1. This ranks the culprits.
    pub added_noise: f64,
    /// Null unless the numbers show one.
    pub cause: Option<LossCause>,
    /// What was seen.
    pub message: String,
    /// The step to take.
    #[serde(rename = "advice")]
    pub remedy: Remedy,
    /// The time in one run of the operator that holds the node. Null without a profile or with emulated times.
    pub time_ns: Option<f64>,
    /// That operator's share of all operators' cost, from 0 to 1.
    pub cost_share: Option<f64>,
}

/// Why a node loses accuracy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LossCause {
    RangeTooWide,
    Clipping,
    OutlierChannel,
    Fp16Overflow,
    Fp16Underflow,
    IntegerOverflow,
    NonFinite,
    /// A cause of a later version.
    #[serde(untagged)]
    Other(String),
}
