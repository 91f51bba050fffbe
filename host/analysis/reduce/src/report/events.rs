//! Tracks, queues and single events. Times count from the profile's first event, in the track's timebase.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::{Timebase, TrackKind};

use super::Nanos;

/// A thread, queue or other lane.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Track {
    pub name: String,
    pub kind: TrackKind,
    pub timebase: Timebase,
    /// Of a counter's values.
    pub unit: Option<String>,
    /// Its spans or counter samples.
    pub events: u64,
    /// The union of its spans, in its timebase; null for a counter.
    pub busy: Option<u64>,
}

/// A device's queue, from the union of its operators' spans. Busy time and gaps add up to the span.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Queue {
    pub name: String,
    pub dispatches: u64,
    pub submissions: Option<u64>,
    pub span_ns: Nanos,
    pub busy_ns: Nanos,
    pub gaps: u64,
    pub gap_ns: Nanos,
    pub max_gap_ns: Nanos,
    /// The part of the gaps that lies inside a submission.
    pub gap_in_submissions_ns: Option<Nanos>,
}

/// A bounded window of the events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Timeline {
    /// In the whole capture. More than are listed here means that this is a window.
    pub total_events: u64,
    /// Of the whole capture.
    pub total_duration: u64,
    /// The names that events refer to.
    pub names: Vec<String>,
    /// In order of start.
    pub events: Vec<TimelineEvent>,
    /// The ids of a launch and its dispatch.
    pub flows: Vec<[u64; 2]>,
    pub counters: Vec<Counter>,
}

/// A span in the window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TimelineEvent {
    /// Its id for `--event`.
    pub id: u64,
    /// An index into the profile's `tracks`.
    pub track: u32,
    /// An index into `names`.
    pub name: u32,
    pub start: u64,
    pub duration: u64,
    /// The operator's `id`; absent for a scope.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<u32>,
}

/// A counter's readings in the window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Counter {
    /// An index into the profile's `tracks`.
    pub track: u32,
    /// Time and value. Of too many, the least and the greatest of each stretch are kept.
    pub points: Vec<(u64, f64)>,
}

/// One event whole, as `--event` shows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EventDetail {
    pub id: u64,
    pub name: String,
    /// An operator's class, a scope's kind, or `counter`.
    pub kind: String,
    pub track: String,
    pub timebase: Timebase,
    /// Its start on the plugin's own clock.
    pub timestamp: i64,
    pub start: u64,
    pub duration: u64,
    pub self_duration: u64,
    pub run: Option<u32>,
    pub arguments: BTreeMap<String, serde_json::Value>,
    pub linked: Vec<LinkedEvent>,
}

/// An event related to another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LinkedEvent {
    /// `launched_by`, `launches` or `parent`.
    pub relation: String,
    pub id: u64,
    pub name: String,
    pub track: String,
    pub start: u64,
    pub duration: u64,
}
