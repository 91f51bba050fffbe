//! The wmk plugin for Intel OpenVINO and VTune.

mod benchmark;
mod codes;
mod compile;
mod files;
mod gpu;
mod layer;
mod live;
mod metrics;
mod npu;
mod precision;
mod queueing;
mod readings;
mod runtime;
#[cfg(test)]
mod tests;
mod vtune;

use std::path::PathBuf;

use wmk_plugin_api::{
    Claim, Compile, Compiled, Devices, DevicesFound, Import, Imported, Inspect, Inspected, Open, Opened, Plugin,
    Result, Session, Sink, Targets, TargetsFound,
};

/// Runs models through OpenVINO's C API, compiles them for NPUs that need not be there, and reads what Intel's tools write.
#[derive(Default)]
pub struct OpenVino;

impl Plugin for OpenVino {
    const MANIFEST: &str = include_str!("../plugin.json");

    const SAMPLES: &[(&str, &[u8])] = wmk_input::samples![
        "benchmark_app/benchmark_detailed_counters_report.csv",
        "benchmark_app/benchmark_report.csv",
        "benchmark_app/benchmark_sorted_report.csv",
        "benchmark_app/console.txt",
        "benchmark_app/exec_graph.xml",
        "npu_trace/profiling.json",
        "npu_trace/profiling.txt",
        "npu_schedule/compileTimeScheduleTrace.json",
        "readings/openvino-readings.jsonl",
        "vtune_gpu/hotspots.csv",
        "vtune_npu/summary.txt",
    ];

    const SAMPLE_ANSWERS: &str = include_str!("../samples/answers.json");

    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
        Ok(files::claims(files))
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        files::import(request, sink)
    }

    fn devices(&self, request: &Devices) -> Result<DevicesFound> {
        live::list_devices(request)
    }

    fn open(&self, request: &Open) -> Result<(Box<dyn Session>, Opened)> {
        live::open(request)
    }

    fn targets(&self, request: &Targets) -> Result<TargetsFound> {
        compile::targets(request)
    }

    fn compile(&self, request: &Compile) -> Result<Compiled> {
        compile::compile(request)
    }

    fn inspect(&self, request: &Inspect) -> Result<Inspected> {
        runtime::inspect(request)
    }
}

wmk_plugin_api::export_plugin!(OpenVino);
