//! What the user should know about a profile's gaps and about what its times mean.

use wmk_input::Losses;
use wmk_plugin_api::{DeviceKind, Finding, Profile, Span, TimeBasis, TrackKind};

use crate::nesting::is_control_flow;
use crate::recording::{MAX_SHAPES_A_NODE, Recording};

/// The runtime stops recording here. Older versions leave no mark when they do.
const EVENT_LIMIT: u64 = 1_000_000;

/// Whether the runtime stopped recording before the session ended.
pub(crate) fn is_capped(recording: &Recording) -> bool {
    recording.capped.is_some() || recording.records == EVENT_LIMIT
}

/// Fills in the profile's health. `left_out` is the number of events that lie outside every complete run.
pub(crate) fn report_losses(profile: &mut Profile, recording: &Recording, losses: &Losses, left_out: usize) {
    let Profile { health, findings, .. } = profile;
    losses.report(health, findings);
    (health.unknown, health.invalid) = (recording.unknown, recording.invalid);
    health.dropped = recording.capped.unwrap_or(0);
    if is_capped(recording) {
        health.truncated = true;
        let advice = "The runs before that are whole. Profile fewer runs to see them all.";
        let message = format!(
            "The profile ends after {} events, where ONNX Runtime stops recording.",
            recording.records - u64::from(recording.capped.is_some())
        );
        findings.push(Finding::warning("truncated", message, advice));
    }
    if health.dropped > 0 {
        let message = format!("ONNX Runtime lost the last {} events.", health.dropped);
        findings.push(Finding::info("dropped_records", message, "The figures for each run are not affected."));
    }
    if left_out == 0 {
        return;
    }
    match findings.iter_mut().find(|finding| finding.code == "truncated") {
        Some(finding) => {
            let before = finding.message.trim_end_matches('.');
            finding.message = format!("{before}. The unfinished run is left out (events: {left_out}).");
        }
        None => {
            health.skipped += left_out as u64;
            let message = format!("Events that lie outside every `model_run`: {left_out}.");
            findings.push(Finding::warning("skipped_rows", message, "The totals leave those events out."));
        }
    }
}

pub(crate) fn varying_shapes(nodes: usize) -> Option<Finding> {
    let message =
        format!("Nodes that ran at over {MAX_SHAPES_A_NODE} sets of shapes, and are listed without any: {nodes}.");
    (nodes > 0).then(|| Finding::info("varying_shapes", message, "Profile fixed input shapes to compare by shape."))
}

/// A node on a GPU returns once its work is queued, unless the provider waits.
pub(crate) fn launch_times(profile: &Profile, has_kernels: bool) -> Option<Finding> {
    let mut nodes = profile.operators.iter().filter(|operator| !operator.graph_level);
    let any = nodes.any(|node| node.device == Some(DeviceKind::Gpu) && node.time_basis == TimeBasis::Host);
    (any && !has_kernels).then(|| {
        Finding::warning(
            "host_times",
            "The GPU nodes were timed on the host, so a time may be the launch alone or a wait for earlier work.",
            "For time on the GPU, use a build of ONNX Runtime with the provider's own profiling, such as \
             `--enable_cuda_profiling`.",
        )
    })
}

/// A failed run carries no mark, but it stops early. With control flow, the number of calls proves nothing.
pub(crate) fn short_runs(profile: &Profile, spans: &[Span]) -> Option<Finding> {
    if profile.operators.iter().any(|operator| is_control_flow(&operator.op_type)) {
        return None;
    }
    let is_on_thread = |span: &&Span| profile.tracks[span.track.0 as usize].kind == TrackKind::Thread;
    let mut calls = vec![0_u64; profile.runs.count? as usize];
    for span in spans.iter().filter(is_on_thread) {
        if let Some(count) = calls.get_mut(span.run as usize) {
            *count += 1;
        }
    }
    let most = *calls.iter().max()?;
    let short = calls.iter().filter(|&&count| count < most).count();
    let message = format!("{short} of {} runs called fewer nodes than the others.", calls.len());
    let advice = "They may have failed part-way, which makes them look quick. Check the program's errors.";
    (short > 0).then(|| Finding::warning("short_runs", message, advice))
}
