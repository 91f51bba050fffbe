//! The figures that this plugin adds to time.

use wmk_plugin_api::{Metric, MetricRole, Profile, Unit};

pub const ENGINE_TIME: &str = "engine_time_ns";
pub const DPU_TIME: &str = "dpu_time_ns";
pub const SHAVE_TIME: &str = "shave_time_ns";
pub const DMA_TIME: &str = "dma_time_ns";
pub const TRANSFER_ONLY_TIME: &str = "transfer_only_ns";
pub const SPILL_BYTES: &str = "spill_bytes";
pub const TASKS_NOT_ESTIMATED: &str = "tasks_not_estimated";
pub const OFFLOAD_TIME: &str = "offload_time_ns";
pub const HOST_TIME: &str = "host_time_ns";
pub const UNTIMED_LAYERS: &str = "untimed_layers";
pub const CLOCK: &str = "clock_mhz";
pub const DDR_BYTES: &str = "ddr_bytes";

const ALL: &[(&str, Unit, MetricRole, &str)] = &[
    (ENGINE_TIME, Unit::Ns, MetricRole::Engine, "DPU, Shave and DMA time, summed over tiles that run side by side"),
    (DPU_TIME, Unit::Ns, MetricRole::Engine, "Time on the matrix engines, summed over tiles"),
    (SHAVE_TIME, Unit::Ns, MetricRole::Engine, "Time in software kernels on the Shave cores, summed over cores"),
    (DMA_TIME, Unit::Ns, MetricRole::Engine, "Time spent moving data, summed over channels"),
    (
        TRANSFER_ONLY_TIME,
        Unit::Ns,
        MetricRole::Other,
        "The part of the estimate in which nothing computes while data moves",
    ),
    (
        SPILL_BYTES,
        Unit::Bytes,
        MetricRole::Other,
        "Activations moved to main memory or back, for lack of room on the NPU",
    ),
    (TASKS_NOT_ESTIMATED, Unit::Count, MetricRole::Other, "DPU and Shave tasks that the compiler has no cost for"),
    (
        OFFLOAD_TIME,
        Unit::Ns,
        MetricRole::Other,
        "VTune's Total Time: execution, plus allocation, transfers and waiting",
    ),
    (HOST_TIME, Unit::Ns, MetricRole::Other, "The host's time for the layer, as a mean that includes warm-up"),
    (UNTIMED_LAYERS, Unit::Count, MetricRole::Other, "Layers that were fused, optimised out or under a microsecond"),
    (CLOCK, Unit::Other, MetricRole::Other, "The NPU's clock in MHz"),
    (DDR_BYTES, Unit::Bytes, MetricRole::Other, "Traffic between the NPU and main memory in the whole collection"),
];

/// Declares the metrics that the profile uses.
pub fn declare(profile: &mut Profile) {
    for &(name, unit, role, description) in ALL {
        let mut values = profile.operators.iter().map(|operator| &operator.metrics).chain([&profile.figures]);
        if values.any(|values| values.contains_key(name)) {
            profile.metrics.push(Metric::new(name, unit, role, description));
        }
    }
}
