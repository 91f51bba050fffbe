//! What only a live run, or the model itself, can tell.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::ElementType;

use super::{Nanos, Precision};

/// The model that was run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Model {
    /// As the user gave it.
    pub name: String,
    /// The SHA-256 of the model's main file.
    pub sha256: String,
    /// The commit of its Hugging Face repository.
    pub revision: Option<String>,
    /// How its weights are stored: `fp32`, `fp16`, `bf16`, `int8`, `w8a16`, `int4` or `dynamic int8`.
    pub precision: Option<Precision>,
    /// The size of all its weights.
    pub weight_bytes: Option<u64>,
    /// The nodes of its main graph, where an `If` or a `Loop` counts as one.
    pub nodes: u64,
    /// The nodes inside its branches and loops, if it has any.
    pub nested_nodes: Option<u64>,
    /// At the shapes that ran.
    pub inputs: Vec<Input>,
    /// The value given to each dynamic dimension.
    pub dims: BTreeMap<String, u64>,
    /// Multiply-accumulates of its convolutions and matrix products in one run.
    pub macs: Option<u64>,
}

impl Model {
    /// The samples in one run: its batch dimension, else the first dimension if all its tensors agree on that.
    pub fn batch_size(&self) -> Option<u64> {
        let named = self.dims.iter().find(|(name, _)| name.to_lowercase().contains("batch")).map(|(_, &size)| size);
        let mut firsts = self.inputs.iter().filter(|input| input.shape.len() > 1).map(|input| input.shape[0]);
        named.or_else(|| firsts.next().filter(|&first| firsts.all(|other| other == first)))
    }
}

/// One input of the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Input {
    pub name: String,
    pub element_type: ElementType,
    pub shape: Vec<u64>,
    /// The value of every element, where the user set it or where it picks a branch of the model.
    pub value: Option<String>,
}

/// The machine of a live run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Machine {
    /// As `--on` named it, less any user name. Null for the machine that wmk was started on.
    pub host: Option<String>,
    pub os: String,
    pub os_version: Option<String>,
    pub arch: String,
    pub cpu: Option<String>,
    pub logical_cores: Option<u64>,
    /// `mains` or `battery`.
    pub power_source: Option<String>,
    /// The system's power plan or frequency governor.
    pub power_profile: Option<String>,
}

/// How a provider was set up, and what running on it cost. All but the profiled figures are from the unprofiled session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Live {
    /// As `--ep` names it.
    pub provider: String,
    pub load_ns: Option<Nanos>,
    pub compile_ns: Option<Nanos>,
    pub first_run_ns: Nanos,
    /// Runs before those in `latency_ns`.
    pub warmup: u32,
    /// Inferences a second.
    pub throughput_per_s: Option<f64>,
    /// That times the batch size.
    pub samples_per_s: Option<f64>,
    /// How many inferences were kept in flight at once, if more than one.
    pub requests_in_flight: Option<u32>,
    /// The latency with the inputs on the device already, and the outputs left there. Null where the plugin can't
    /// do that.
    pub on_device_latency_ns: Option<super::Latency>,
    /// Whether the compiled model came from wmk's cache, so that `compile_ns` is only the time to load it.
    pub compile_cached: bool,
    /// What else the machine was doing. Null on the emulator.
    pub disturbance: Option<Disturbance>,
    /// The option that makes the provider treat denormal numbers as zero, if it has one.
    pub flush_denormals_option: Option<String>,
    /// The median latency with profiling on.
    pub profiled_p50_ns: Option<f64>,
    /// That median over the unprofiled one, less 1, and never below 0. Null if the machine was disturbed.
    pub profiling_overhead: Option<f64>,
    /// Whether that overhead is too small to tell from the spread of the runs.
    pub overhead_within_noise: bool,
    /// The worker's peak resident memory.
    pub peak_memory_bytes: Option<u64>,
    /// What the provider says that it runs floating-point operators at. The profile's `precision` is what ran.
    pub precision: Option<Precision>,
    /// The options in effect.
    pub options: BTreeMap<String, String>,
    /// The options that the profiled session added or changed.
    pub profiling_options: BTreeMap<String, String>,
    /// The vendor's own files. A leading `~` is the home folder.
    pub raw_dir: Option<PathBuf>,
}

/// What else happened on the machine during the passes that were kept. Each figure is that of the worst pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Disturbance {
    /// Whether the times are too disturbed to judge by. The profile then has the finding `busy_machine`.
    pub is_disturbed: bool,
    /// The cores that other processes kept busy, on average. Null where the system doesn't tell.
    pub other_cores: Option<f64>,
    /// The cores' worth of time that a hypervisor gave to other virtual machines.
    pub stolen_cores: Option<f64>,
    /// The logical cores that the run could use.
    pub cores: u32,
    /// The median of a pass's last third over that of its first, less 1.
    pub drift: Option<f64>,
    /// Whether the profiled pass was clearly faster than the unprofiled one, which only a disturbance explains.
    pub profiled_was_faster: bool,
    /// How many passes were made again because they were disturbed.
    pub repeats: u32,
}

/// A part of generating text with a KV cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The whole prompt in one run, which gives the first token.
    #[default]
    Prefill,
    /// One further token, with the earlier ones in the cache.
    Decode,
    /// A phase of a later version.
    #[serde(other)]
    Other,
}

/// A profile's part in its phase, where that takes several runs: of a pipeline's stages, or of a prompt's chunks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Stage {
    /// The provider or target that was asked for. Profiles with the same `place` and phase add up to that phase.
    pub place: String,
    /// How many those are, if none failed.
    pub count: u64,
    /// How often it runs in its phase.
    pub runs: u64,
    /// Its share of the phase's time, from 0 to 1. Null unless every stage has a time.
    pub share: Option<f64>,
    /// The model's config leaves it on the CPU, whatever runs the others.
    pub is_for_cpu: bool,
    /// Another stage's `accuracy` is that of the whole phase, this one included.
    pub is_judged_elsewhere: bool,
}

/// How a language model generates text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Llm {
    /// The tokens in the prefill.
    pub prompt_tokens: u64,
    /// The tokens in the cache during the decode step.
    pub context: u64,
    /// How many runs the prompt takes, where it goes through in chunks.
    pub prompt_chunks: Option<u64>,
    /// The most tokens that the cache holds, where the model's file fixes that.
    pub capacity: Option<u64>,
    /// Whether the decode step can take the next token at the same shapes, as an NPU needs. Null without that phase.
    pub can_generate: Option<bool>,
    /// The time of the whole prompt, over all its chunks and stages. Null where there is no time, as on the emulator.
    pub time_to_first_token_ns: Option<f64>,
    /// The decode step's rate.
    pub tokens_per_s: Option<f64>,
    pub weight_bytes: Option<u64>,
    /// The size of the KV cache at `context`.
    pub cache_bytes: u64,
    /// What a decode step moves, at the model's own types: the weights that it multiplies by, and the cache.
    pub step_bytes: Option<u64>,
    /// Whether the cache was updated in place. If not, each step copies it.
    pub shared_buffers: bool,
    /// How fast this machine's CPU reads main memory, in GB/s. Measured only where decode ran on the CPU.
    pub memory_gb_per_s: Option<f64>,
    /// Whether memory traffic holds the decode step back. Null where that can't be told.
    pub decode_is_memory_bound: Option<bool>,
    /// The evidence for that.
    pub decode_limit: Option<String>,
}
