//! The AMD Ryzen AI plugin: live runs through ONNX Runtime's VitisAI provider, and the files that it leaves.

mod capture;
mod codes;
mod live;

use std::path::PathBuf;

use wmk_input::samples;
use wmk_plugin_api::{
    Claim, Devices, DevicesFound, Environment, Import, Imported, Open, Opened, Plugin, Result, Session, Sink,
    WorkerEnvironment,
};

const PROVIDER: &str = "VitisAIExecutionProvider";

/// The plugin.
#[derive(Default)]
pub struct RyzenAi;

impl Plugin for RyzenAi {
    const MANIFEST: &str = include_str!(concat!(env!("OUT_DIR"), "/plugin.json"));

    const SAMPLES: &[(&str, &[u8])] = samples![
        "timer/record_timer_ts.json" => "record_timer_ts.json",
        "timer/dpu_timestamp_info.json" => "dpu_timestamp_info.json",
        "timer/vitisai_ep_report.json" => "vitisai_ep_report.json",
        "kernels/ort_profile.json" => "ort_kernels.json",
        "partitions/ort_profile.json" => "ort_partitions.json",
    ];

    const SAMPLE_ANSWERS: &str = include_str!("../samples/answers.json");

    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
        Ok(capture::probe(files))
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        capture::import(request, sink)
    }

    fn devices(&self, request: &Devices) -> Result<DevicesFound> {
        Ok(live::devices(request))
    }

    fn open(&self, request: &Open) -> Result<(Box<dyn Session>, Opened)> {
        live::open(request)
    }

    fn environment(&self, request: &Environment) -> Result<WorkerEnvironment> {
        Ok(live::environment(request))
    }
}

wmk_plugin_api::export_plugin!(RyzenAi);
