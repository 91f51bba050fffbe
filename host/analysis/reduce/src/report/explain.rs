//! The rest of the picture, which `--explain` prints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::{ClockFit, Health, MemoryUse, QueueOperations};

use super::Measure;

/// The capture's health, and what its devices did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Explain {
    pub health: Health,
    pub coverage: Coverage,
    pub devices: Vec<DeviceActivity>,
    /// The ten costliest operators.
    pub top_functions: Vec<Function>,
    pub slowest_dispatches: Vec<Dispatch>,
    pub queue_operations: Option<QueueOperations>,
    pub memory: Vec<MemoryUse>,
}

/// The single calls of operators in the capture.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Coverage {
    pub valid: u64,
    /// Left out for an impossible time.
    pub invalid: u64,
}

/// One device's activity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DeviceActivity {
    pub name: String,
    /// Null where timestamps needed no conversion.
    pub clock_fit: Option<ClockFit>,
    /// The unit of `visible` and `active`.
    pub measure: Measure,
    /// From the first operator's start to the last one's end.
    pub visible: u64,
    /// The union of its operators' spans.
    pub active: u64,
    /// From 0 to 1.
    pub active_share: Option<f64>,
}

/// An operator's cost over all measured runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Function {
    pub name: String,
    pub calls: u64,
    pub measure: Measure,
    pub total: u64,
    pub mean: f64,
    pub max: Option<u64>,
}

/// One call of an operator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Dispatch {
    /// Its id for `--event`; null without timestamps.
    pub event: Option<u64>,
    pub name: String,
    pub track: Option<String>,
    pub run: Option<u32>,
    pub measure: Measure,
    pub duration: u64,
}
