//! Named figures beyond time and cycles.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Declares a figure that operators or the profile carry. Users can show it and rank by it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Metric {
    /// A key in snake case, such as `dram_read_bytes`.
    pub name: String,
    /// Its unit.
    pub unit: Unit,
    /// What it means to the host's analyses.
    pub role: MetricRole,
    /// One line for people.
    pub description: String,
}

impl Metric {
    /// A declaration.
    pub fn new(name: impl Into<String>, unit: Unit, role: MetricRole, description: impl Into<String>) -> Self {
        Self { name: name.into(), unit, role, description: description.into() }
    }
}

/// A metric's unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unit {
    /// Nanoseconds.
    Ns,
    /// Clock cycles.
    Cycles,
    /// Bytes.
    Bytes,
    /// A number of things.
    Count,
    /// A fraction, where 1 is the whole.
    Ratio,
    /// A fraction, where 100 is the whole.
    Percent,
    /// Something that the description explains, and that can't be summed.
    #[default]
    #[serde(other)]
    Other,
}

impl Unit {
    /// Whether the values of two calls can be added.
    pub fn is_additive(self) -> bool {
        matches!(self, Self::Ns | Self::Cycles | Self::Bytes | Self::Count)
    }
}

/// What a metric means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MetricRole {
    /// The share of an operator's time for which one pipe was busy.
    Pipe,
    /// Time that one engine spent on an operator.
    Engine,
    /// An operator's cycles on the critical path.
    CriticalPath,
    /// Bytes read from main memory by a device that has a local one.
    DramRead,
    /// Bytes written to main memory by a device that has a local one.
    DramWrite,
    /// Bytes moved in that local memory.
    LocalTraffic,
    /// Shown, but not interpreted.
    #[default]
    #[serde(other)]
    Other,
}
