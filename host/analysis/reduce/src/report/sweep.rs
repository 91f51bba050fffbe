//! The result of `wmk sweep`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::{Device, Finding};

use super::{Fit, GateResult, Machine, Model, Nanos};

/// One model under every combination of some settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sweep {
    /// Semantic version of this format, which is that of the report.
    pub schema_version: String,
    /// The version of wmk that wrote it.
    pub wmk_version: String,
    /// The keys of `--vary`, in the order given.
    pub varied: Vec<String>,
    /// When it began, in seconds since 1970.
    pub created: Option<u64>,
    /// Tells this run from every other one.
    pub run_id: Option<String>,
    /// The user's `--tag`s.
    pub tags: BTreeMap<String, String>,
    pub model: Option<Model>,
    pub machine: Option<Machine>,
    /// Whether Ctrl-C ended it early.
    pub interrupted: bool,
    /// Indices into `settings`: the lowest latency first, then those that can't be told from it.
    pub best: Vec<usize>,
    /// Like `best`, for the most samples a second.
    pub best_throughput: Vec<usize>,
    /// With `--duration`, the widest channel that sees the work of every setting. Null if there is none.
    pub energy_channel: Option<String>,
    /// Like `best`, for the fewest joules a sample on that channel.
    pub best_energy: Vec<usize>,
    /// The settings that no other beats on latency, energy and accuracy together. Empty without that channel.
    pub frontier: Vec<usize>,
    /// Every setting, in the order of `--rank-by`. Empty without that flag.
    pub ranking: Vec<usize>,
    pub findings: Vec<Finding>,
    /// Of `--min-sqnr` and `--min-agreement`.
    pub gates: Vec<GateResult>,
    /// Every combination. The last key changes fastest.
    pub settings: Vec<Setting>,
}

/// One combination, and what it gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Setting {
    /// The value of each varied key.
    pub values: BTreeMap<String, String>,
    /// The command that runs this setting alone.
    pub command: String,
    /// The provider as `--ep` names it, or the target.
    pub provider: Option<String>,
    /// The machine that ran it.
    pub machine: Option<Machine>,
    /// Why it has no figures.
    pub failure: Option<String>,
    pub device: Device,
    pub latency_ns: Option<LatencyInterval>,
    pub samples_per_s: Option<f64>,
    /// With `--llm`, the time of the whole prompt, over all its chunks and stages.
    pub time_to_first_token_ns: Option<f64>,
    /// With `--llm`, the rate of the decode step.
    pub tokens_per_s: Option<f64>,
    /// The median latency in each round that it took part in.
    pub rounds_ns: Vec<f64>,
    /// The time for each sample in those rounds.
    pub sample_rounds_ns: Vec<f64>,
    /// Whether it left the rounds early as a clear loser.
    pub stopped_early: bool,
    pub peak_memory_bytes: Option<u64>,
    /// The samples in one run.
    pub batch_size: Option<u64>,
    /// Null without `--duration`.
    pub sustained: Option<super::Sustained>,
    /// During that pass, for each sensor.
    pub energy: Vec<super::Energy>,
    pub accelerator_use: Vec<super::AcceleratorUse>,
    /// On the sweep's `energy_channel`, the idle draw included.
    pub joules_per_sample: Option<f64>,
    /// The time to compile it in its first round.
    pub compile_ns: Option<Nanos>,
    /// Whether that was only the time to load it from wmk's cache.
    pub compile_cached: bool,
    /// How many nodes are on the CPU although an accelerator was asked for.
    pub fallbacks: Option<u64>,
    /// With `--target`, how much of the model the chip takes.
    pub fit: Option<Fit>,
    /// The SQNR of its worst output against the model as it was given, on the CPU. Null for that very setting.
    pub sqnr_db: Option<f64>,
    /// The share of its answers, such as top classes, that are that model's, from 0 to 1.
    pub agreement: Option<f64>,
    /// How it breaks the outputs or misses a goal, if it does. It then can't be the best.
    pub broken: Option<String>,
}

/// A latency with its uncertainty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LatencyInterval {
    /// The median over rounds.
    pub p50: f64,
    /// The ends of its 95% confidence interval. Null with fewer than three rounds.
    pub low: Option<f64>,
    pub high: Option<f64>,
}
