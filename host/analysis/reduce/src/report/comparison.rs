//! Profiles against each other: the result of `wmk diff`, and the providers of one `perf` run side by side.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::{Device, DeviceKind, Finding};

use super::{Accuracy, Fit, Measure};

/// The result of `wmk diff`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Diff {
    /// Semantic version of this format, which is that of the report.
    pub schema_version: String,
    /// The version of wmk that wrote it.
    pub wmk_version: String,
    /// The gravest of the comparisons' verdicts.
    pub verdict: Outcome,
    /// Null without `--fail-over`.
    pub gate: Option<Gate>,
    /// The result of each gate that the user set, `--fail-over` among them.
    pub gates: Vec<GateResult>,
    /// The user's `--tag`s.
    pub tags: BTreeMap<String, String>,
    /// About profiles and files that took no part.
    pub findings: Vec<Finding>,
    /// One for each provider, rank or capture that both sides have.
    pub comparisons: Vec<Comparison>,
}

/// What a comparison shows, the gravest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Slower,
    /// Of two checks without times, the second leaves more off the accelerator.
    WorseFit,
    /// Noise hides whatever change there is, or the sides have no figure in common.
    #[default]
    Inconclusive,
    Faster,
    /// Of two checks without times, the second leaves less off the accelerator.
    BetterFit,
    /// Two checks without times leave as much off the accelerator.
    SameFit,
    Unchanged,
}

/// The result of `--fail-over`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gate {
    pub threshold_percent: f64,
    /// Whether a slowdown is beyond both the threshold and the noise.
    pub failed: bool,
    /// False if the sides can't show whether there is such a slowdown. The message then says why.
    pub judged: bool,
    pub message: String,
}

/// What one gate found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GateResult {
    /// The flag that set it, such as `--fail-on fallback`.
    pub name: String,
    pub status: GateStatus,
    /// What it looked at and found, or why it couldn't judge.
    pub message: String,
}

impl GateResult {
    pub fn new(name: &str, status: GateStatus, message: impl Into<String>) -> Self {
        Self { name: name.to_owned(), status, message: message.into() }
    }

    /// One result for several profiles: it fails if any does, and passes only if all do.
    pub fn of_all(name: &str, results: impl IntoIterator<Item = (GateStatus, String)>) -> Self {
        let results: Vec<_> = results.into_iter().collect();
        let mut by_gravity = [GateStatus::Failed, GateStatus::NotJudged, GateStatus::Passed].into_iter();
        let status = by_gravity.find(|status| results.iter().any(|(found, _)| found == status)).unwrap_or_default();
        let mut messages: Vec<String> =
            results.into_iter().filter(|(found, _)| *found == status).map(|(_, it)| it).collect();
        messages.dedup();
        Self::new(name, status, messages.join("; "))
    }
}

/// How a gate ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GateStatus {
    Failed,
    /// It looked, and found nothing.
    Passed,
    /// It couldn't tell.
    #[default]
    #[serde(other)]
    NotJudged,
}

/// One profile against another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Comparison {
    pub before: Side,
    pub after: Side,
    pub verdict: Outcome,
    /// Null where the sides have no figure in common.
    pub change: Option<Change>,
    /// The median latency of both sides in each interleaved round. Empty for stored sides.
    pub rounds_ns: Vec<[f64; 2]>,
    /// Each channel that measured both sides during `--duration`, the widest first.
    pub energy: Vec<super::EnergyChange>,
    /// What limits this comparison.
    pub findings: Vec<Finding>,
    /// The versions, options, shapes and precision that differ.
    pub setup: Vec<Difference>,
    /// What the operators are compared in. Null where the sides count differently, and only shares are compared.
    pub operators_in: Option<Measure>,
    /// The largest change first. Empty unless both sides have operators.
    pub operators: Vec<OperatorChange>,
    /// How far the second model's results are from the first's. Null unless both sides are models.
    pub accuracy: Option<Accuracy>,
}

/// One side of a comparison.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Side {
    /// The name of the report, capture or model.
    pub name: String,
    /// The profile's label.
    pub label: String,
    pub device: Device,
    /// The share of its operators' cost that has a counterpart on the other side, from 0 to 1.
    pub aligned_share: Option<f64>,
    /// How much of the model the accelerator took. Null without an accelerator, or where nothing says.
    pub fit: Option<Fit>,
    /// The separate pieces on the accelerator.
    pub partitions: Option<u32>,
    /// How many nodes of each type are on the CPU although an accelerator was asked for.
    pub fallbacks: BTreeMap<String, u64>,
    /// The size of the compiled model, for a side that `wmk check` made.
    pub binary_bytes: Option<u64>,
    /// The samples in one run.
    pub batch_size: Option<u64>,
    /// The latency at the end of its `--duration` pass.
    pub sustained_ns: Option<f64>,
}

/// The change in the figure that decides the verdict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Change {
    pub of: Quantity,
    pub measure: Measure,
    pub before: f64,
    pub after: f64,
    /// Positive for a slowdown.
    pub percent: f64,
    /// The ends of the 95% confidence interval.
    pub low_percent: f64,
    pub high_percent: f64,
    /// If not, the interval holds an assumed allowance for the machine's drift.
    pub drift_measured: bool,
}

/// The best figure that both sides have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    /// The median latency, or a vendor's mean.
    #[default]
    Latency,
    /// The same with profiling on, where only one side is a live run.
    ProfiledLatency,
    /// The median of the vendor's step totals.
    Step,
    /// The cost of all operators: of a run, or of the whole capture where runs aren't marked.
    Operators,
}

/// One setting that differs. Null stands for a side that doesn't have or state it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Difference {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// The operators that do the same work on both sides, or one that only one side has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OperatorChange {
    /// Its main node, or without the model its costliest operator's name.
    pub name: String,
    pub status: Presence,
    pub changed_device: bool,
    /// Null for an added operator.
    pub before: Option<Part>,
    /// Null for a removed operator.
    pub after: Option<Part>,
    /// After less before, in `operators_in`. Null where only shares are compared, or a side's cost is in no such unit.
    pub change: Option<f64>,
    /// After less before, from -1 to 1. Null where a side's operators have no share.
    pub share_change: Option<f64>,
    /// Whether the change is no larger than the operator's cost varies by itself. Such rows come last.
    pub within_noise: bool,
    /// Its place in the model's hierarchy, as `--by module` groups it.
    pub module: Option<String>,
}

impl OperatorChange {
    /// Its change in `operators_in`, or else that of its share.
    pub fn difference(&self, operators_in: Option<Measure>) -> Option<f64> {
        if operators_in.is_some() { self.change } else { self.share_change }
    }
}

/// Which sides have an operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    #[default]
    Aligned,
    Added,
    Removed,
}

/// One profile's operators for one piece of the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Part {
    /// Their names, the costliest first.
    pub operators: Vec<String>,
    /// That of the costliest.
    pub op_type: String,
    pub devices: Vec<DeviceKind>,
    /// Null if they have no cost, or costs in both measures.
    pub measure: Option<Measure>,
    /// Their self cost in a run, in `measure`.
    pub cost: Option<f64>,
    /// How much that cost varies from run to run. Null where single calls are unknown.
    pub spread: Option<f64>,
    /// Whether that is an estimate: a time derived from cycles, or from a cost model.
    pub estimated: bool,
    /// Of the profile's cost, from 0 to 1. Null for a time where the profile's other operators have only cycles.
    pub share: Option<f64>,
}

/// The providers of one `perf` run against each other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SideBySide {
    pub providers: Vec<Contender>,
    /// The provider whose outputs the others' are held against.
    pub reference: Option<String>,
    /// The costliest first. Empty without `--profile`.
    pub layers: Vec<Layer>,
}

/// One provider among several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Contender {
    /// Its profile's label.
    pub label: String,
    /// The layers that it wins. Null if it can't compete: it is emulated, was disturbed, or has no times.
    pub wins: Option<u64>,
    /// Empty for the reference itself.
    pub outputs: Vec<OutputDistance>,
    /// Against the first provider, on each channel that measured both during `--duration`.
    pub energy: Vec<super::EnergyChange>,
}

/// One piece of the model, on every provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Layer {
    /// Its main node, or without the model its costliest operator's name.
    pub name: String,
    /// In the order of `providers`; null where one has no such operator.
    pub parts: Vec<Option<Part>>,
    /// The provider that is clearly the quickest of two or more with true times.
    pub winner: Option<String>,
}

/// How far one output is from the reference's, on the same inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OutputDistance {
    pub name: String,
    /// The length of the difference over the length of the reference; null if that is 0 and they differ.
    pub relative_error: Option<f64>,
    pub max_absolute_error: Option<f64>,
    pub cosine_similarity: Option<f64>,
    /// Elements that are NaN or infinite on one side and not the same on the other. The figures leave them out.
    pub non_finite: u64,
    /// Why there are no figures, such as another shape.
    pub problem: Option<String>,
}

impl Part {
    /// Its cost, if that is a time. A time of 0 is a layer that the timer could not see, or that ran inside another.
    pub fn time_ns(&self) -> Option<f64> {
        self.cost.filter(|&cost| cost > 0.0 && self.measure == Some(Measure::TimeNs))
    }
}
