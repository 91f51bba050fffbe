//! The ONNX Runtime plugin: live runs on its CPU provider, and its profiles from any provider.

mod live;

use std::path::PathBuf;

use wmk_input::Head;
use wmk_ort_trace::{FORMAT, Trace, is_profile};
use wmk_plugin_api::{Claim, Devices, DevicesFound, Import, Imported, Open, Opened, Plugin, Result, Session, Sink};

/// The plugin.
#[derive(Default)]
pub struct OnnxRuntime;

impl Plugin for OnnxRuntime {
    const MANIFEST: &str = include_str!("../plugin.json");

    const SAMPLES: &[(&str, &[u8])] = &[
        ("control_flow/profile.json", include_bytes!("../samples/control_flow.json")),
        ("gpu_kernels/profile.json", include_bytes!("../samples/gpu_kernels.json")),
    ];

    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
        let is_ours = |path: &&PathBuf| Head::read(path).is_ok_and(|head| is_profile(&head));
        let claim = |path: &PathBuf| {
            let mut claim = Claim::new(FORMAT, vec![path.clone()]);
            // A provider's own plugin makes more of this file, together with the provider's.
            claim.priority = Claim::GENERIC;
            claim
        };
        Ok(files.iter().filter(is_ours).map(claim).collect())
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        for path in &request.files {
            Trace::read(path)?.send(sink);
        }
        Ok(Imported::default())
    }

    fn devices(&self, request: &Devices) -> Result<DevicesFound> {
        live::devices(request)
    }

    fn open(&self, request: &Open) -> Result<(Box<dyn Session>, Opened)> {
        live::open(request)
    }
}

wmk_plugin_api::export_plugin!(OnnxRuntime);
