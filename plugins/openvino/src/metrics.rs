//! The figures that this plugin adds to time.

use wmk_plugin_api::{Metric, MetricRole, Profile, Unit};

pub const ENGINE_TIME: &str = "engine_time_ns";
pub const DPU_TIME: &str = "dpu_time_ns";
pub const SHAVE_TIME: &str = "shave_time_ns";
pub const DMA_TIME: &str = "dma_time_ns";
pub const HOST_TIME: &str = "host_time_ns";
pub const UNTIMED_LAYERS: &str = "untimed_layers";
pub const CLOCK: &str = "clock_mhz";
pub const DDR_BYTES: &str = "ddr_bytes";

const ALL: &[(&str, Unit, MetricRole, &str)] = &[
    (ENGINE_TIME, Unit::Ns, MetricRole::Engine, "DPU, Shave and DMA time, summed over tiles that run side by side"),
    (DPU_TIME, Unit::Ns, MetricRole::Engine, "Time on the matrix engines, summed over tiles"),
    (SHAVE_TIME, Unit::Ns, MetricRole::Engine, "Time in software kernels on the Shave cores, summed over cores"),
    (DMA_TIME, Unit::Ns, MetricRole::Engine, "Time spent moving data, summed over channels"),
    (HOST_TIME, Unit::Ns, MetricRole::Other, "The host's time for the layer, as a mean that includes warm-up"),
    (UNTIMED_LAYERS, Unit::Count, MetricRole::Other, "Layers that were fused, optimised out or under a microsecond"),
    (CLOCK, Unit::Other, MetricRole::Other, "The NPU's clock in MHz"),
    (DDR_BYTES, Unit::Bytes, MetricRole::Other, "Traffic between the NPU and main memory in the whole collection"),
];

/// Declares those that the profile uses.
pub fn declare(profile: &mut Profile) {
    for &(name, unit, role, description) in ALL {
        let mut values = profile.operators.iter().map(|operator| &operator.metrics).chain([&profile.figures]);
        if values.any(|values| values.contains_key(name)) {
            profile.metrics.push(Metric::new(name, unit, role, description));
        }
    }
}
