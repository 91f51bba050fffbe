//! The ONNX Runtime plugin: live runs on its CPU provider or on one that the user brings, and its profiles from any
//! provider.

mod live;
mod other_provider;

use std::collections::BTreeMap;
use std::path::PathBuf;

use wmk_input::{Head, samples};
use wmk_ort_provider::capture;
use wmk_ort_trace::{FORMAT, is_profile, is_run_profile};
use wmk_plugin_api::{Claim, Devices, DevicesFound, Import, Imported, Open, Opened, Plugin, Result, Session, Sink};

const NAME: &str = "onnxruntime";

/// The plugin.
#[derive(Default)]
pub struct OnnxRuntime;

impl Plugin for OnnxRuntime {
    const MANIFEST: &str = include_str!(concat!(env!("OUT_DIR"), "/plugin.json"));

    const SAMPLES: &[(&str, &[u8])] =
        samples!["control_flow/profile.json" => "control_flow.json", "gpu_kernels/profile.json" => "gpu_kernels.json"];

    const SAMPLE_ANSWERS: &str = include_str!("../samples/answers.json");

    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
        let (mut sessions, mut runs_by_folder) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        let live_runs = capture::claim_runs(files, NAME);
        for path in files.iter().filter(|path| !live_runs.iter().any(|run| run.files.contains(path))) {
            match Head::read(path).ok().filter(is_profile) {
                Some(head) if is_run_profile(&head) => {
                    runs_by_folder.entry(path.parent()).or_default().push(path.clone())
                }
                Some(_) => sessions.push(vec![path.clone()]),
                None => {}
            }
        }
        let claim = |files| {
            let mut claim = Claim::new(FORMAT, files);
            // A provider's own plugin makes more of this file, together with the provider's.
            claim.priority = Claim::GENERIC;
            claim
        };
        Ok(sessions.into_iter().chain(runs_by_folder.into_values()).map(claim).chain(live_runs).collect())
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        capture::import(request, sink)
    }

    fn devices(&self, request: &Devices) -> Result<DevicesFound> {
        match &request.other_provider {
            Some(provider) => other_provider::devices(provider, request),
            None => live::devices(request),
        }
    }

    fn open(&self, request: &Open) -> Result<(Box<dyn Session>, Opened)> {
        match &request.other_provider {
            Some(provider) => other_provider::open(provider, request),
            None => live::open(request),
        }
    }
}

wmk_plugin_api::export_plugin!(OnnxRuntime);
