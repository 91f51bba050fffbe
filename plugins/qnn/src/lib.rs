//! Qualcomm QNN: live runs through ONNX Runtime's provider, and the files of that provider and of qnn-profile-viewer.
//!
//! Three files make a whole profile. The CSV has each node's cycles, the op trace its type and why other nodes were
//! refused, and ONNX Runtime's own profile the runs and the nodes on the CPU.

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

use wmk_plugin_api::{Claim, Devices, DevicesFound, Import, Imported, Open, Opened, Plugin, Result, Session, Sink};

/// ONNX Runtime's name for the provider.
const PROVIDER: &str = "QNNExecutionProvider";

/// The plugin.
#[derive(Default)]
pub struct Qnn;

impl Plugin for Qnn {
    const MANIFEST: &str = include_str!("../plugin.json");

    const SAMPLES: &[(&str, &[u8])] = &[
        ("split/profile.csv", include_bytes!("../samples/split/profile.csv")),
        ("split/qnn_op_trace.json", include_bytes!("../samples/split/qnn_op_trace.json")),
        ("split/ort_profile.json", include_bytes!("../samples/split/ort_profile.json")),
        ("npu/profile.csv", include_bytes!("../samples/npu.csv")),
        ("viewer-csv/profile.csv", include_bytes!("../samples/viewer.csv")),
        ("viewer-text/profile.txt", include_bytes!("../samples/viewer.txt")),
        ("qhas/summary.json", include_bytes!("../samples/qhas.json")),
    ];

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
}

wmk_plugin_api::export_plugin!(Qnn);
