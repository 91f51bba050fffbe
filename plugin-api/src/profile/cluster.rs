//! Step totals and traffic between ranks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One step, divided by the vendor. The first three times add up to the step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Step {
    /// The step's number, where steps were marked.
    pub name: Option<String>,
    /// Time with a compute task running.
    pub computing_ns: u64,
    /// Time with communication and no compute.
    pub communication_ns: u64,
    /// Time with neither.
    pub free_ns: u64,
    /// Communication hidden under compute.
    pub overlapped_ns: Option<u64>,
}

/// One communication operation on one rank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Collective {
    /// The same on every rank that takes part, and different for every other operation.
    pub id: String,
    /// The [`Step::name`] of the step that it is in, so that it is left out with that step's warm-up.
    pub step: Option<String>,
    /// Such as `allReduce`.
    pub op_type: String,
    /// A send or receive, whose length says nothing about which rank is late.
    pub point_to_point: bool,
    /// From this rank's arrival to the end.
    pub elapsed_ns: u64,
    /// The part spent moving data.
    pub transit_ns: Option<u64>,
    /// The part spent waiting for other ranks.
    pub wait_ns: Option<u64>,
}

/// All of a rank's traffic over one kind of link. Links may repeat each other's bytes, so they are never summed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Link {
    /// Such as `RDMA`.
    pub name: String,
    /// The bytes moved.
    pub bytes: u64,
    /// The time spent moving them.
    pub transit_ns: u64,
}
