//! Qualcomm QNN: live runs and compiles through ONNX Runtime's provider, and the files of that provider, of
//! qnn-profile-viewer and of AI Hub.
//!
//! Three files make a whole profile. The CSV has each node's cycles, the op trace its type and why other nodes were
//! refused, and ONNX Runtime's own profile the runs and the nodes on the CPU.

mod ai_hub;
mod arithmetic;
mod codes;
mod graph_dump;
mod import;
mod live;
mod log;
mod naming;
mod op_trace;
mod placement;
mod probe;
mod profile;
mod qhas;
mod timeline;

use std::path::PathBuf;

use wmk_input::samples;
use wmk_plugin_api::{
    Claim, Compile, Compiled, Devices, DevicesFound, Environment, Import, Imported, Manifest, Open, Opened, Plugin,
    Result, Session, Sink, Targets, TargetsFound, WorkerEnvironment,
};

/// ONNX Runtime's name for the provider.
const PROVIDER: &str = "QNNExecutionProvider";

/// The plugin.
#[derive(Default)]
pub struct Qnn;

impl Plugin for Qnn {
    const MANIFEST: &str = include_str!(concat!(env!("OUT_DIR"), "/plugin.json"));

    const SAMPLES: &[(&str, &[u8])] = samples![
        "split/profile.csv",
        "split/qnn_op_trace.json",
        "split/ort_profile.json",
        "npu/profile.csv" => "npu.csv",
        "viewer-csv/profile.csv" => "viewer.csv",
        "viewer-text/profile.txt" => "viewer.txt",
        "qhas/summary.json" => "qhas.json",
        "ort-events/profile.json" => "ort_events.json",
        "ai-hub/profile.json" => "ai_hub.json",
    ];

    const SAMPLE_ANSWERS: &str = include_str!("../samples/answers.json");

    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
        Ok(probe::claims(files))
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        import::import(request, sink)
    }

    fn devices(&self, request: &Devices) -> Result<DevicesFound> {
        live::devices(request)
    }

    fn open(&self, request: &Open) -> Result<(Box<dyn Session>, Opened)> {
        live::open(request)
    }

    fn targets(&self, request: &Targets) -> Result<TargetsFound> {
        Ok(live::available_targets(request))
    }

    fn compile(&self, request: &Compile) -> Result<Compiled> {
        live::compile(request)
    }

    fn environment(&self, request: &Environment) -> Result<WorkerEnvironment> {
        Ok(live::environment(request))
    }
}

fn manifest() -> Manifest {
    serde_json::from_str(Qnn::MANIFEST).expect("the manifest is built in, and a test reads it")
}

wmk_plugin_api::export_plugin!(Qnn);
