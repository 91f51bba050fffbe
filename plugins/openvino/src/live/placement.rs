//! What an accelerator took. It takes a model whole or not at all, but the GPU device runs a few layers on the host.

use wmk_plugin_api::{DeviceKind, Fallback, Open, Placement};

use super::session;
use crate::gpu;
use crate::runtime::{Core, Model, ModelFile};

/// The types, in ONNX and in IR, for which the GPU device may choose a kernel on the host when shapes are fixed.
const MAY_RUN_ON_HOST: &[&str] = &["NonMaxSuppression", "DetectionOutput", "Proposal"];

pub fn find(
    request: &Open,
    file: &ModelFile,
    core: &Core,
    model: &Model,
    device: &str,
    input_names: &[String],
) -> Option<Placement> {
    if request.device == DeviceKind::Cpu {
        return None;
    }
    let mut placement = Placement::default();
    placement.partitions = Some(1);
    if request.device == DeviceKind::Gpu && file.has_operator(MAY_RUN_ON_HOST) {
        // Without an answer, nothing is known about the placement.
        placement.fallbacks = host_layers(request, core, model, device, input_names)?;
    }
    Some(placement)
}

/// Only the counters of a run show them, so a second copy of the model is compiled with counters on, and run once.
fn host_layers(request: &Open, core: &Core, model: &Model, device: &str, names: &[String]) -> Option<Vec<Fallback>> {
    core.set_property(device, "PERF_COUNT", "YES").ok()?;
    // A cached model may have been compiled without counters.
    core.set_property(device, "CACHE_DIR", "").ok()?;
    let mut trial = core.compile(model, device).ok()?.request().ok()?;
    session::feed(std::slice::from_mut(&mut trial), names, &request.inputs).ok()?;
    trial.infer().ok()?;
    let mut layers: Vec<_> = trial.counters().ok()?.into_iter().map(|counter| counter.layer).collect();
    gpu::correct_rows(&mut layers);
    Some(layers.iter().filter(|layer| gpu::runs_on_host(layer)).map(gpu::fallback).collect())
}
