//! What a plugin read from a capture, apart from its events.
//!
//! An operator's cost can arrive in three ways, and the host adds them up: as [`Span`](crate::Span)s where the source
//! has timestamps, as [`Sample`](crate::Sample)s where it has a figure for each call, and as [`Totals`] where it has
//! only sums or averages. Ranking, self time, warm-up, budgets, queues and verdicts are the host's work.

mod cluster;
mod device;
mod health;
mod metric;
mod operator;
mod scope;
mod track;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use cluster::*;
pub use device::*;
pub use health::*;
pub use metric::*;
pub use operator::*;
use schemars::JsonSchema;
pub use scope::*;
use serde::{Deserialize, Serialize};
pub use track::*;

use crate::{StringId, Subject, TrackId};

/// One capture, process or rank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Profile {
    /// A [`Format::id`](crate::Format::id) of the manifest.
    pub format: String,
    /// The files that it was read from.
    pub sources: Vec<PathBuf>,
    /// Tells it from other profiles of the same files, such as `rank 2` or `thread 71`.
    pub name: Option<String>,
    /// Its rank in a distributed job.
    pub rank: Option<u32>,
    /// The device profiled. With CPU fallback, that is still the accelerator.
    pub device: Device,
    /// Tool and runtime versions that the capture names. Never a host, user or path.
    pub versions: BTreeMap<String, String>,
    /// The inferences in the capture.
    pub runs: Runs,
    /// The vendor's summary. Events of a [`ScopeKind::Run`] scope take precedence.
    pub latency: Option<LatencySummary>,
    /// Indexed by [`Subject::operator`].
    pub operators: Vec<Operator>,
    /// Indexed by [`Subject::scope`].
    pub scopes: Vec<Scope>,
    /// Indexed by [`TrackId`].
    pub tracks: Vec<Track>,
    /// Indexed by [`StringId`].
    pub strings: Vec<String>,
    /// Declares every name used in `figures` and in [`Operator::metrics`].
    pub metrics: Vec<Metric>,
    /// Metrics of the profile as a whole.
    pub figures: BTreeMap<String, f64>,
    /// The cost of all operators, where the capture lists only some of them. Shares are then shares of this, and the
    /// host reports `truncated`.
    pub whole: Option<Totals>,
    /// With a clock, the host estimates a time for whatever has only cycles.
    pub cycle_clock_mhz: Option<f64>,
    /// How estimated times were derived. Needed wherever there are any.
    pub estimate_basis: Option<String>,
    /// Which nodes the accelerator took.
    pub placement: Option<Placement>,
    /// The vendor's step totals. They take precedence over spans for the verdict.
    pub steps: Vec<Step>,
    /// Single communication operations.
    pub collectives: Vec<Collective>,
    /// Traffic by link.
    pub links: Vec<Link>,
    /// How each device's ticks became nanoseconds.
    pub clock_fits: Vec<ClockFit>,
    /// What was submitted to the queues.
    pub queue_operations: Option<QueueOperations>,
    /// High-water marks, by device.
    pub memory: Vec<MemoryUse>,
    /// What was read, and what was lost.
    pub health: Health,
    /// What only the plugin can know. One with a fixed code replaces the host's general one.
    pub findings: Vec<Finding>,
    /// Causes and steps for verdicts and advice, one for a code at most.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub explanations: Vec<Explanation>,
}

impl Profile {
    /// An empty profile.
    pub fn new(format: impl Into<String>, sources: Vec<PathBuf>) -> Self {
        Self { format: format.into(), sources, ..Self::default() }
    }

    /// Adds an operator for events to refer to.
    pub fn add_operator(&mut self, operator: Operator) -> Subject {
        Subject::operator(push(&mut self.operators, operator))
    }

    /// Adds a scope for events to refer to.
    pub fn add_scope(&mut self, scope: Scope) -> Subject {
        Subject::scope(push(&mut self.scopes, scope))
    }

    /// Adds a track for events to refer to.
    pub fn add_track(&mut self, track: Track) -> TrackId {
        TrackId(push(&mut self.tracks, track))
    }

    /// Adds a key or text for attributes to refer to. It doesn't look for an equal one: keep the id.
    pub fn add_string(&mut self, text: impl Into<String>) -> StringId {
        StringId(push(&mut self.strings, text.into()))
    }

    /// The operator that `subject` refers to, if it is one.
    pub fn operator_mut(&mut self, subject: Subject) -> Option<&mut Operator> {
        self.operators.get_mut(subject.as_operator()?)
    }

    /// The scope that `subject` refers to, if it is one.
    pub fn scope_mut(&mut self, subject: Subject) -> Option<&mut Scope> {
        self.scopes.get_mut(subject.as_scope()?)
    }

    /// The name of the operator or scope that `subject` refers to.
    #[inline]
    pub fn name_of(&self, subject: Subject) -> Option<&str> {
        match subject.as_operator() {
            Some(index) => self.operators.get(index).map(|operator| &*operator.name),
            None => self.scopes.get(subject.as_scope()?).map(|scope| &*scope.name),
        }
    }
}

fn push<T>(list: &mut Vec<T>, item: T) -> u32 {
    list.push(item);
    (list.len() - 1) as u32
}

/// The inferences in a capture.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Runs {
    /// How many there are; events number them from 0 in the order that they started. A capture of averages is one
    /// run. Null where runs aren't marked.
    pub count: Option<u32>,
    /// The first run in the file wasn't the session's first, as in a ring buffer that wrapped.
    pub first_is_warm: bool,
    /// Warm-up runs that the plugin has already taken out of its figures and of `count`.
    pub excluded: u32,
}

/// A vendor's own summary of latency, in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct LatencySummary {
    /// The mean.
    pub mean: Option<f64>,
    /// The quickest run.
    pub min: Option<f64>,
    /// The median.
    pub p50: Option<f64>,
    /// The slowest run.
    pub max: Option<f64>,
    /// The number of runs behind it.
    pub count: Option<u64>,
}

/// A cost that the source gives only as a sum. Warm-up can't be taken out of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Totals {
    /// The calls summed.
    pub calls: u64,
    /// Their time.
    pub time_ns: Option<u64>,
    /// Their cycles.
    pub cycles: Option<u64>,
    /// The quickest call.
    pub min_ns: Option<u64>,
    /// The slowest call.
    pub max_ns: Option<u64>,
}

impl Totals {
    /// `calls` calls that took `time_ns` together.
    pub fn time(calls: u64, time_ns: u64) -> Self {
        Self { calls, time_ns: Some(time_ns), ..Self::default() }
    }

    /// `calls` calls that took `cycles` together.
    pub fn cycles(calls: u64, cycles: u64) -> Self {
        Self { calls, cycles: Some(cycles), ..Self::default() }
    }
}
