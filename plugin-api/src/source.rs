//! This crate's own source, which `wmk plugin new` copies into a project so that it builds from any release of `wmk`.

macro_rules! files {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("../", $path))),)*] };
}

/// Each file's path within the crate, and its text.
pub const FILES: &[(&str, &str)] = files![
    "include/wmk_plugin.h",
    "src/abi.rs",
    "src/answer.rs",
    "src/capture.rs",
    "src/collector.rs",
    "src/compile.rs",
    "src/error.rs",
    "src/events.rs",
    "src/lib.rs",
    "src/live.rs",
    "src/manifest.rs",
    "src/message.rs",
    "src/plugin.rs",
    "src/profile/cluster.rs",
    "src/profile/device.rs",
    "src/profile/health.rs",
    "src/profile/metric.rs",
    "src/profile/mod.rs",
    "src/profile/operator.rs",
    "src/profile/scope.rs",
    "src/profile/track.rs",
    "src/quantization.rs",
    "src/sensor.rs",
    "src/serve/boundary.rs",
    "src/serve/json.rs",
    "src/serve/log.rs",
    "src/serve/mod.rs",
    "src/setup.rs",
    "src/sink.rs",
    "src/source.rs",
    "src/testing.rs",
    "src/validate.rs",
];
