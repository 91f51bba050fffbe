//! The AMD Ryzen AI plugin: live runs through ONNX Runtime's VitisAI provider, and the files that it leaves.

mod capture;
mod live;

use std::path::PathBuf;

use wmk_plugin_api::{Claim, Devices, DevicesFound, Import, Imported, Open, Opened, Plugin, Result, Session, Sink};

const PROVIDER: &str = "VitisAIExecutionProvider";

/// The plugin.
#[derive(Default)]
pub struct RyzenAi;

impl Plugin for RyzenAi {
    const MANIFEST: &str = include_str!("../plugin.json");

    const SAMPLES: &[(&str, &[u8])] = &[
        ("timer/record_timer_ts.json", include_bytes!("../samples/record_timer_ts.json")),
        ("timer/dpu_timestamp_info.json", include_bytes!("../samples/dpu_timestamp_info.json")),
        ("timer/vitisai_ep_report.json", include_bytes!("../samples/vitisai_ep_report.json")),
        ("kernels/ort_profile.json", include_bytes!("../samples/ort_kernels.json")),
        ("partitions/ort_profile.json", include_bytes!("../samples/ort_partitions.json")),
    ];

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
}

wmk_plugin_api::export_plugin!(RyzenAi);
