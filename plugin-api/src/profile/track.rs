//! Tracks: the lanes that spans and counter samples lie on.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A thread, queue or other lane.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Track {
    /// Unique within the profile.
    pub name: String,
    /// What it is.
    pub kind: TrackKind,
    /// What its timestamps are.
    pub timebase: Timebase,
    /// The step that times were rounded to, and so how far a child may stick out of its parent.
    pub resolution: u64,
    /// The device that it belongs to, as [`ClockFit::device`] names it.
    pub device: Option<String>,
    /// The unit of a counter's values.
    pub unit: Option<String>,
    /// How many submissions a queue received.
    pub submissions: Option<u64>,
}

impl Track {
    /// A track with exact timestamps.
    pub fn new(name: impl Into<String>, kind: TrackKind, timebase: Timebase) -> Self {
        Self { name: name.into(), kind, timebase, ..Self::default() }
    }
}

/// What a track is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TrackKind {
    /// A host thread.
    Thread,
    /// A device's queue or engine.
    Queue,
    /// A stream of the programming model.
    Stream,
    /// A copy engine.
    Dma,
    /// Allocations.
    Memory,
    /// Counter samples.
    Counter,
    /// Anything else.
    #[default]
    #[serde(other)]
    Other,
}

/// What a track's timestamps are. All of a profile's nanosecond tracks share one origin, of the plugin's choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Timebase {
    /// Nanoseconds at which the work really ran. Gaps between operators are idle time, and give a verdict.
    Device,
    /// As `device`, but in cycles or ticks. Operators get cycles.
    Cycles,
    /// Nanoseconds taken by the host around the work. Gaps hold the profiler's own cost, and give no verdict.
    #[default]
    #[serde(other)]
    Host,
}

/// How one device's ticks were turned into nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ClockFit {
    /// The device's name.
    pub device: String,
    /// The clock samples in the capture.
    pub samples: u64,
    /// The fitted rate; null where there is no fit.
    pub frequency_hz: Option<f64>,
    /// Why there is no fit.
    pub problem: Option<String>,
}

/// What was submitted to a profile's queues.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct QueueOperations {
    /// By kind.
    pub operations: Vec<QueueOperation>,
    /// How many waited for their dependencies in each way.
    pub strategies: BTreeMap<String, u64>,
}

/// All submissions of one kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct QueueOperation {
    /// Such as `execute`, `copy` or `alloca`.
    pub name: String,
    /// How many.
    pub count: u64,
    /// The bytes that they moved.
    pub bytes: Option<u64>,
}

impl QueueOperation {
    /// `count` submissions, and the bytes that they moved.
    pub fn new(name: impl Into<String>, count: u64, bytes: Option<u64>) -> Self {
        Self { name: name.into(), count, bytes }
    }
}

/// One device's use of memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct MemoryUse {
    /// The device's name.
    pub device: String,
    /// The most that each pool held at once.
    pub high_water_bytes: BTreeMap<String, u64>,
    /// How often an allocation had to wait.
    pub pool_waits: Option<u64>,
}

impl MemoryUse {
    /// A device, with the most that each of its pools held.
    pub fn new(device: impl Into<String>, high_water_bytes: BTreeMap<String, u64>) -> Self {
        Self { device: device.into(), high_water_bytes, pool_waits: None }
    }
}
