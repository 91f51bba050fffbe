//! The wmk plugin for Intel OpenVINO and VTune.

mod benchmark;
mod files;
mod layer;
mod live;
mod metrics;
mod npu;
mod readings;
#[cfg(test)]
mod tests;
mod vtune;

use std::path::PathBuf;

use wmk_plugin_api::{Claim, Devices, DevicesFound, Import, Imported, Open, Opened, Plugin, Result, Session, Sink};

/// Runs models through OpenVINO's C API, and reads what Intel's tools write.
#[derive(Default)]
pub struct OpenVino;

macro_rules! samples {
    ($($name:literal,)*) => { &[$(($name, include_bytes!(concat!("../samples/", $name))),)*] };
}

impl Plugin for OpenVino {
    const MANIFEST: &str = include_str!("../plugin.json");

    const SAMPLES: &[(&str, &[u8])] = samples![
        "benchmark_app/benchmark_detailed_counters_report.csv",
        "benchmark_app/benchmark_report.csv",
        "benchmark_app/benchmark_sorted_report.csv",
        "benchmark_app/console.txt",
        "benchmark_app/exec_graph.xml",
        "npu_trace/profiling.json",
        "npu_trace/profiling.txt",
        "readings/openvino-readings.jsonl",
        "vtune_gpu/hotspots.csv",
        "vtune_npu/summary.txt",
    ];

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
}

wmk_plugin_api::export_plugin!(OpenVino);
