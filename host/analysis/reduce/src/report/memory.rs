//! Memory by operator.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::{Metric, MetricRole, Unit};

use super::{Operator, Profile};

/// How `--rank-by` and `--show` name an operator's two figures of memory.
pub const MEMORY_BYTES: &str = "memory_bytes";
pub const ALLOCATED_BYTES: &str = "allocated_bytes";

/// Where a run has the most memory in use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MemoryPeak {
    /// The highest `memory_bytes` of any operator.
    pub bytes: u64,
    /// The `id` of the operator that reaches it. Of several, it is the one that allocates most.
    pub operator: u32,
    /// The `id` of the operator with the highest `allocated_bytes`.
    pub largest_allocator: Option<u32>,
}

impl MemoryPeak {
    pub fn of(operators: &[Operator]) -> Option<Self> {
        let highest = |figure: fn(&Operator) -> Option<u64>| {
            let with_figure = operators.iter().filter(|row| figure(row) > Some(0));
            with_figure.max_by_key(|row| (figure(row), row.allocated_bytes, std::cmp::Reverse(row.order)))
        };
        let peak = highest(|row| row.memory_bytes)?;
        let largest_allocator = highest(|row| row.allocated_bytes).map(|row| row.id);
        Some(Self { bytes: peak.memory_bytes?, operator: peak.id, largest_allocator })
    }
}

impl Profile {
    /// What rows can be ranked by or show beside their cost: the vendor's metrics, and memory where it is known.
    pub fn columns(&self) -> Vec<Metric> {
        let names = [MEMORY_BYTES, ALLOCATED_BYTES].into_iter().filter(|_| self.memory_peak.is_some());
        let memory = names.map(|name| Metric::new(name, Unit::Bytes, MetricRole::Other, ""));
        self.metrics.iter().cloned().chain(memory).collect()
    }
}
