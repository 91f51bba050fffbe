//! One provider, capture, process or rank.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::{Device, Explanation, Fallback, FallbackCause, Finding, Metric, ScopeKind, Step};

use super::{
    Accuracy, Advice, Cause, Caveat, Communication, Compilation, Explain, Findings, Group, HostDetail, Live, Model,
    Nanos, Operator, Phase, Placement, Precision, Queue, Shares, Timeline, Top, Track, Verdict,
};

/// One provider, capture, process or rank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Profile {
    /// Names it for people, uniquely within the report.
    pub label: String,
    /// The plugin that measured or read it.
    pub plugin: String,
    pub plugin_version: String,
    /// Its rank in a distributed job.
    pub rank: Option<u32>,
    /// The chip that `wmk check` compiled for, as `--target` spells it.
    pub target: Option<String>,
    /// With `--llm`, the part of generating text that it measures.
    pub phase: Option<Phase>,
    /// With `phase`, its part in that, unless one run of one model is the whole phase.
    pub stage: Option<super::Stage>,
    /// With `phase`, the tokens that the whole phase takes in or gives out a second.
    pub tokens_per_s: Option<f64>,
    /// For one model of a pipeline, the stem of its file's name.
    pub component: Option<String>,
    /// Its own model and shapes, where the report's profiles differ in those.
    pub model: Option<Model>,
    /// The machine that ran it. Null for a capture.
    pub machine: Option<super::Machine>,
    /// The precision that its convolutions and matrix products ran in, such as `int8` or `int8 and fp32`.
    pub precision: Option<Precision>,
    /// Null for a latency pass alone.
    pub source: Option<Source>,
    pub device: Device,
    /// Of the vendor's runtimes and tools.
    pub versions: BTreeMap<String, String>,
    /// The runs behind the operators' figures.
    pub runs: Runs,
    /// Of a live run, from its unprofiled session; of a capture, from its profiled runs.
    pub latency_ns: Option<Latency>,
    /// Null for a capture.
    pub live: Option<Live>,
    /// Null without `--duration`.
    pub sustained: Option<super::Sustained>,
    /// During that pass, for each energy or power sensor that the machine has. The widest with a figure is first.
    pub energy: Vec<super::Energy>,
    /// During that pass, for each accelerator whose driver says.
    pub accelerator_use: Vec<super::AcceleratorUse>,
    /// What the compiler said. Null unless `wmk check` made the profile.
    pub compiled: Option<Compilation>,
    /// Why the fit doesn't hold for the file as it is, or its results there are wrong. Each has a finding too.
    pub caveats: Vec<Caveat>,
    /// How far its results are from a reference's. Null where they weren't compared.
    pub accuracy: Option<Accuracy>,
    /// What orders `operators`: `time_ns`, `cycles` or a metric's name. Null without operators.
    pub ranked_by: Option<String>,
    /// How estimated times were derived.
    pub estimate_basis: Option<String>,
    /// Null without step totals or true device timestamps.
    pub shares: Option<Shares>,
    /// Null without shares.
    pub verdict: Option<Verdict>,
    /// Set where a share that the verdict passed over is far larger than the one that decided it.
    pub verdict_note: Option<String>,
    /// The part of the computing share in which only copies ran, from 0 to 1. Null without true device timestamps.
    pub copying_share: Option<f64>,
    /// That time, over the measured runs. A copy that runs beside other work adds nothing to it.
    pub copying_ns: Option<Nanos>,
    /// The part of the computing share in which none of the device's engines ran a task, from 0 to 1. Absent unless the
    /// capture has their tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stalled_share: Option<f64>,
    /// The plugin's causes and steps for the findings that may be raised.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub explanations: Vec<Explanation>,
    /// The gravest first.
    pub findings: Findings,
    /// What to change, by the most that it could recover.
    pub advice: Vec<Advice>,
    pub top: Top,
    /// Null where runs have no time of their own.
    pub budget: Option<Budget>,
    pub placement: Option<Placement>,
    /// Null where the runtime doesn't record memory by operator.
    pub memory_peak: Option<super::MemoryPeak>,
    /// Null without the model.
    pub source_coverage: Option<super::SourceCoverage>,
    /// The share of the operators that a cut-off list leaves out.
    pub unlisted_share: Option<f64>,
    /// All of them, slowest first by self cost a run.
    pub operators: Vec<Operator>,
    /// Slowest first.
    pub op_types: Vec<Group>,
    /// By type and input shapes, slowest first. Empty where shapes are unknown.
    pub shapes: Vec<Group>,
    /// The rows of `--by type`, `module` or `shape` that pass the filter. Else empty.
    pub groups: Vec<Group>,
    /// Declares the names in `figures` and in each row's `metrics`.
    pub metrics: Vec<Metric>,
    /// The vendor's metrics of the profile as a whole.
    pub figures: BTreeMap<String, f64>,
    /// The vendor's step totals.
    pub steps: Vec<Step>,
    pub queues: Vec<Queue>,
    pub tracks: Vec<Track>,
    pub communication: Option<Communication>,
    /// Why the device was idle. Null without true device timestamps.
    pub host: Option<HostDetail>,
    pub explain: Explain,
    /// The scope trees, each node followed by its descendants.
    pub scopes: Vec<ScopeNode>,
    /// Null without timestamps.
    pub timeline: Option<Timeline>,
}

impl Profile {
    /// The nodes that ran on the CPU, less those that only convert the model's inputs and outputs.
    pub fn unplanned_fallbacks(&self) -> Vec<&Fallback> {
        let fallbacks = self.placement.iter().flat_map(|placement| &placement.fallbacks);
        fallbacks.filter(|fallback| fallback.cause != FallbackCause::Boundary).collect()
    }

    /// The advice that a finding restates. A profile has one piece for a code at most, and then no other finding of it.
    pub fn advice_behind(&self, finding: &Finding) -> Option<&Advice> {
        self.advice.iter().find(|advice| advice.code == finding.code)
    }

    /// A finding with its cause and its step in the plugin's words, if the plugin has any.
    pub fn explained(&self, mut finding: Finding) -> Finding {
        if let Some(explanation) = self.explanations.iter().find(|it| it.code == finding.code) {
            finding.message = format!("{} {}", finding.message, explanation.cause).trim_end().to_owned();
            finding.advice.clone_from(&explanation.step);
        }
        finding
    }

    /// The root causes that keep nodes off the accelerator, the largest first.
    pub fn causes(&self) -> &[Cause] {
        self.placement.as_ref().map_or(&[], |placement| &placement.causes)
    }

    /// Whether another profile's `accuracy` speaks for it.
    pub fn is_judged_elsewhere(&self) -> bool {
        self.stage.as_ref().is_some_and(|stage| stage.is_judged_elsewhere)
    }

    /// Whether its rows are in order of time or cycles, and not of a metric.
    pub fn is_ranked_by_cost(&self) -> bool {
        matches!(self.ranked_by.as_deref(), Some("time_ns" | "cycles"))
    }

    /// Whether other work on the machine spoiled its times.
    pub fn is_disturbed(&self) -> bool {
        self.live.as_ref().and_then(|live| live.disturbance.as_ref()).is_some_and(|it| it.is_disturbed)
    }

    /// The median latency, or the vendor's mean where that is all there is.
    pub fn typical_latency_ns(&self) -> Option<f64> {
        self.latency_ns.as_ref().and_then(|latency| latency.p50.or(latency.mean))
    }

    /// The folder of the vendor's own files, if wmk made them.
    pub fn raw_dir(&self) -> Option<&PathBuf> {
        let of_run = self.live.as_ref().and_then(|live| live.raw_dir.as_ref());
        of_run.or(self.compiled.as_ref().and_then(|compiled| compiled.raw_dir.as_ref()))
    }
}

/// Where a profile was read from, so that it can be read again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Source {
    /// The format, as the plugin names it.
    pub format: String,
    /// What the plugin calls it among the profiles of the same files.
    pub name: Option<String>,
    /// The files read. A leading `~` is the home folder.
    pub files: Vec<PathBuf>,
    /// The `--warmup` that it was read with.
    pub warmup: Option<u32>,
    /// The `--clock-mhz` that it was read with.
    pub clock_mhz: Option<f64>,
}

/// Inferences counted and left out. Both are null where runs aren't marked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Runs {
    /// A capture of averages is one run.
    pub measured: Option<u32>,
    pub warmup: Option<u32>,
    /// Operators were seen in only one or two runs, and the first of those had no warm-up.
    pub cold: bool,
}

/// The time of one inference. A figure that a vendor's summary doesn't give is null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Latency {
    pub mean: Option<f64>,
    pub min: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub max: Option<f64>,
    /// Null for a single run.
    pub std: Option<f64>,
    /// Each measured run, in order. Empty for a vendor's summary.
    pub samples: Vec<u64>,
}

/// Where the profiled runs' time went. The parts add up to the total.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Budget {
    /// All measured runs together.
    pub total_ns: Nanos,
    /// In a fixed order. Empty ones are left out, but for `unaccounted`.
    pub parts: Vec<BudgetPart>,
    /// Time that the parts count more than once. It is 0, except in reports of version 1.1 and earlier.
    pub overlap_ns: Nanos,
    /// Time that no part counts, because other work ran beside it.
    pub hidden_ns: Nanos,
}

/// One part of a budget.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BudgetPart {
    pub kind: BudgetKind,
    pub time_ns: Nanos,
    /// Of the total, from 0 to 1.
    pub share: f64,
}

/// What a part of a budget was spent on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BudgetKind {
    /// Operators on an NPU, a GPU or the emulator.
    AcceleratorOperators,
    /// Operators where no accelerator was asked for, or the device is unknown.
    Operators,
    /// Operators on the CPU although an accelerator was asked for.
    CpuFallback,
    Transfers,
    Communication,
    /// Getting work to the device and back.
    DispatchOverhead,
    /// Waiting on the device.
    Waiting,
    /// What profiling added between the operators of a live run, judged by its unprofiled latency.
    Profiling,
    #[default]
    #[serde(other)]
    Unaccounted,
}

/// A line of a scope tree. Its children, its `unaccounted`, less its `overlap`, add up to its total.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ScopeNode {
    pub name: String,
    /// 0 for a root.
    pub depth: u32,
    /// Whether it is in the tree of loading and compiling, not of inference.
    pub is_load: bool,
    /// Null for an operator.
    pub kind: Option<ScopeKind>,
    /// The operator's `id`, if it is one.
    pub operator: Option<u32>,
    pub calls: u64,
    /// The unit of the costs here. A child in another unit takes no part in its parent's sum.
    pub measure: super::Measure,
    /// Children included, over measured runs.
    pub total: u64,
    /// From 0 to 1; null for a root, or a child in another unit.
    pub share_of_parent: Option<f64>,
    /// What its children leave; null without children in its unit.
    pub unaccounted: Option<u64>,
    /// What its children count more than once.
    pub overlap: u64,
}
