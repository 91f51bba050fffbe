//! The verdict, and the detail that it leads into.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::{Collective, Severity};

use super::Nanos;

/// How the device's time divides, in percent to two decimals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Shares {
    pub computing: f64,
    /// Communication that no compute hides.
    pub communication: f64,
    pub free: f64,
}

impl Shares {
    /// From the percentages of computing, communication and free time.
    pub fn rounded(percentages: [f64; 3]) -> Self {
        let [computing, communication, free] = percentages.map(|percent| (percent * 100.0).round() / 100.0);
        Self { computing, communication, free }
    }

    /// The computing share divided into arithmetic and copies, where copies alone take a hundredth of the time.
    pub fn split_copies(self, copying_share: Option<f64>) -> Option<(f64, f64)> {
        let copying = (self.computing * copying_share? * 100.0).round() / 100.0;
        (copying >= 1.0).then_some((self.computing - copying, copying))
    }
}

/// The bottleneck: the first of these whose share is over its threshold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The device is idle, waiting for the host.
    HostBound,
    /// The device is busy computing.
    ComputeBound,
    /// The device waits for other ranks.
    CommunicationBound,
    /// The device is busy, but over half of that time it only copies data.
    TransferBound,
    #[default]
    #[serde(other)]
    None,
}

/// The percentages that a share must exceed for each verdict.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Thresholds {
    pub free: f64,
    pub computing: f64,
    pub communication: f64,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { free: 20.0, computing: 85.0, communication: 10.0 }
    }
}

/// The label of the profile with the highest of each share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Highest {
    pub computing: String,
    pub communication: String,
    pub free: String,
}

/// A rank that the others wait for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SlowRank {
    /// Its profile.
    pub label: String,
    pub rank: Option<u32>,
    /// The collectives, or else steps, at which it arrived clearly last.
    pub last_in: u64,
    /// How many were compared.
    pub compared: u64,
    /// How long a typical other rank waited for it in all.
    pub delay_ns: Nanos,
}

/// One profile's traffic with other ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Communication {
    /// All operations together.
    pub elapsed_ns: Nanos,
    /// The part spent moving data.
    pub transit_ns: Option<Nanos>,
    /// The part spent waiting for other ranks.
    pub wait_ns: Option<Nanos>,
    /// Slowest first.
    pub types: Vec<CollectiveType>,
    /// Links may repeat each other's bytes.
    pub links: Vec<LinkUse>,
    /// Each one, for comparing ranks.
    pub operations: Vec<Collective>,
}

/// All communication operations of one type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CollectiveType {
    pub op_type: String,
    pub calls: u64,
    pub elapsed_ns: Nanos,
    pub transit_ns: Option<Nanos>,
    pub wait_ns: Option<Nanos>,
}

/// Traffic over one kind of link.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LinkUse {
    pub name: String,
    pub bytes: u64,
    pub transit_ns: Nanos,
    pub gb_per_s: Option<f64>,
}

/// Why the device was idle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HostDetail {
    /// The longest stretches with no operator running, longest first.
    pub gaps: Vec<Gap>,
    /// Null without flows.
    pub launches: Option<Launches>,
}

/// A stretch in which the device ran nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gap {
    /// From the profile's first event.
    pub start_ns: Nanos,
    pub duration_ns: Nanos,
    /// The operator that ended last.
    pub before: String,
    pub before_event: u64,
    /// The operator that started next.
    pub after: String,
    pub after_event: u64,
    /// What the host was doing: first the call that spent most of the gap in itself, and not in a call inside it.
    pub host_calls: Vec<HostCall>,
}

/// A host call's part in a gap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HostCall {
    pub name: String,
    pub overlap_ns: Nanos,
}

/// Dispatches that a flow links to their launch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Launches {
    pub count: u64,
    /// From the start of a launch to the start of its dispatch.
    pub delay_p50_ns: f64,
    pub delay_p90_ns: f64,
    pub delay_max_ns: Nanos,
    /// The share of dispatches that take less time than their launch, from 0 to 1. Null where the capture has
    /// only the moment of each launch.
    pub short_share: Option<f64>,
}

/// Something to change, with what it could gain. Each is also a finding, with the same code and words.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Advice {
    pub code: String,
    pub severity: Severity,
    /// What was seen, with the evidence.
    pub message: String,
    /// What to change.
    pub advice: String,
    /// The `id`s of the operators concerned, the costliest first.
    pub operators: Vec<u32>,
    /// An upper bound on the time that it could save in a run. Null without an honest time.
    pub recoverable_ns: Option<f64>,
    /// That bound as a part of the run, or else of the operators' cost, from 0 to 1. Null where it can't be known.
    pub recoverable_share: Option<f64>,
}
