//! What the user should know about a profile's gaps and about what its times mean.

use wmk_input::codes::{SKIPPED_ROWS, TRUNCATED};
use wmk_plugin_api::{DeviceKind, Finding, Profile, TimeBasis};

use crate::codes;
use crate::recording::Tally;
use crate::variants::MAX_SHAPES_A_NODE;

/// The runtime stops recording here. Older versions leave no mark when they do.
const EVENT_LIMIT: u64 = 1_000_000;

/// Whether the runtime stopped recording before the session ended.
pub(crate) fn is_capped(tally: &Tally) -> bool {
    tally.capped.is_some() || tally.records == EVENT_LIMIT
}

/// Adds the runtime's own losses to the profile's health. `left_out` is the number of events that lie outside every complete run.
pub(crate) fn report_losses(profile: &mut Profile, tally: &Tally, left_out: usize) {
    let Profile { health, findings, .. } = profile;
    health.unknown = tally.unknown;
    health.invalid = tally.invalid;
    health.dropped = tally.capped.unwrap_or(0);
    if is_capped(tally) {
        health.truncated = true;
        let advice = "The runs before that are whole. Profile fewer runs to see them all.";
        let message = format!(
            "The profile ends after {} events, where ONNX Runtime stops recording.",
            tally.records - u64::from(tally.capped.is_some())
        );
        findings.push(Finding::warning(TRUNCATED, message, advice));
    }
    if health.dropped > 0 {
        let message = format!("ONNX Runtime lost the last {} events.", health.dropped);
        findings.push(Finding::routine(codes::DROPPED_RECORDS, message, "The figures for each run are not affected."));
    }
    if left_out == 0 {
        return;
    }
    match findings.iter_mut().find(|finding| finding.code == TRUNCATED) {
        Some(finding) => {
            let before = finding.message.trim_end_matches('.');
            finding.message = format!("{before}. The unfinished run is left out (events: {left_out}).");
        }
        None => {
            health.skipped += left_out as u64;
            let message = format!("Events that lie outside every `model_run`: {left_out}.");
            findings.push(Finding::warning(SKIPPED_ROWS, message, "The totals leave those events out."));
        }
    }
}

pub(crate) fn varying_shapes(nodes: usize) -> Option<Finding> {
    let message =
        format!("Nodes that ran at over {MAX_SHAPES_A_NODE} sets of shapes, and are listed without any: {nodes}.");
    (nodes > 0)
        .then(|| Finding::info(codes::VARYING_SHAPES, message, "Profile fixed input shapes to compare by shape."))
}

/// A node on a GPU returns once its work is queued, unless the provider waits.
pub(crate) fn launch_times(profile: &Profile, has_kernels: bool) -> Option<Finding> {
    let mut nodes = profile.operators.iter().filter(|operator| !operator.graph_level);
    let any = nodes.any(|node| node.device == Some(DeviceKind::Gpu) && node.time_basis == TimeBasis::Host);
    (any && !has_kernels).then(|| {
        Finding::warning(
            codes::HOST_TIMES,
            "The GPU nodes were timed on the host, so a time may be the launch alone or a wait for earlier work.",
            "For time on the GPU, use the provider's own profiling: a build of ONNX Runtime with \
             `--enable_cuda_profiling` for CUDA, PIX for DirectML, or `wmk perf --ep webgpu` for WebGPU.",
        )
    })
}

pub(crate) fn host_times(provider: &str) -> Finding {
    Finding::warning(
        codes::HOST_TIMES,
        format!(
            "The nodes of {provider} were timed on the host, so a time holds the call, and may be the launch alone."
        ),
        "For times from the device, turn on the provider's own profiling with `--ep-options`, or use its wmk plugin.",
    )
}
