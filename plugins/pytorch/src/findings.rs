//! What only this plugin can tell the user about a trace.

use wmk_plugin_api::Finding;

use crate::collectives;
use crate::recording::{HostEvent, HostKind};
use crate::timeline::Timeline;

const LAUNCH_TIMES_ONLY: &str = "launch_times_only";
const GRAPH_REPLAY: &str = "graph_replay";
const OUTSIDE_OPERATORS: &str = "outside_operators";
const DETAILS_NOT_RECORDED: &str = "details_not_recorded";

/// From this share of the steps on, `[unaccounted]` needs explaining. The host makes advice a warning at the same share.
const LARGE_SHARE: f64 = 0.25;

pub fn of(timeline: &Timeline, machine_has_gpus: bool) -> impl Iterator<Item = Finding> {
    let gpu_missing = launch_times_only(timeline, machine_has_gpus);
    [gpu_missing, graph_replay(timeline), outside_operators(timeline), details_not_recorded(timeline)]
        .into_iter()
        .flatten()
}

fn launch_times_only(timeline: &Timeline, machine_has_gpus: bool) -> Option<Finding> {
    if timeline.has_launches_without_kernels() {
        return Some(Finding::warning(
            LAUNCH_TIMES_ONLY,
            "The program launched kernels, but the trace has none, so an operator's time is only that of its launch.",
            "Look in the program's log for an error from CUPTI or ROCtracer, and run no other profiler at the same time.",
        ));
    }
    (machine_has_gpus && timeline.is_on_cpu()).then(|| {
        Finding::info(
            LAUNCH_TIMES_ONLY,
            "The machine has a GPU, but the trace has no activity on it. If the model ran there, an operator's time is \
             only that of its launch.",
            "For a model on the GPU, add `ProfilerActivity.CUDA` (on ROCm too) or `ProfilerActivity.XPU` to `activities`.",
        )
    })
}

fn graph_replay(timeline: &Timeline) -> Option<Finding> {
    let events = || timeline.recording.device.iter().zip(&timeline.launches);
    let replayed = || events().filter(|(_, launch)| launch.is_replayed);
    let count = Some(replayed().count()).filter(|&count| count > 0)?;
    let time: f64 = replayed().map(|(event, _)| event.duration as f64).sum();
    let all: f64 = events().map(|(event, _)| event.duration as f64).sum();
    let message = format!(
        "{count} of {} kernels and copies, with {} of the GPU's time, were replayed from a graph. They have no operator \
         or shapes, so their type is the kernel's own function.",
        events().count(),
        percent(time / all.max(1.0))
    );
    let advice = "To see their operators, shapes and modules, profile once more without CUDA or HIP graphs.";
    Some(Finding::info(GRAPH_REPLAY, message, advice))
}

fn outside_operators(timeline: &Timeline) -> Option<Finding> {
    let Timeline { recording, runs, .. } = timeline;
    let is_operator = |event: &&HostEvent| match event.kind {
        HostKind::Annotation => collectives::of_annotation(&recording.signatures[event.signature].name).is_some(),
        kind => kind == HostKind::Operator || !timeline.is_on_cpu(),
    };
    let in_pytorch = runs.share_covered_by(recording.host.iter().filter(is_operator).map(|it| (it.start, it.end())))?;
    let on_gpu = runs.share_covered_by(recording.device.iter().map(|event| (event.start, event.end())))?;
    let outside = 1.0 - if timeline.is_on_cpu() { in_pytorch } else { on_gpu };
    if outside <= LARGE_SHARE {
        return None;
    }
    let (message, step) = if timeline.is_on_cpu() {
        let message = "of the steps' time lies between operators: in Python, in the profiler, or waiting for input";
        (
            format!("{} {message}.", percent(outside)),
            "Mark the parts of a step with `record_function`, and see `--by scope`.",
        )
    } else {
        let message = format!(
            "The GPU was idle for {} of the steps' time, which is the `[unaccounted]`. The host spent {} of the steps in \
             PyTorch's operators and the GPU's runtime, and the rest outside them, as in Python.",
            percent(outside),
            percent(in_pytorch)
        );
        (message, "`wmk analyze --explain` shows the longest gaps, and what the host was doing in each.")
    };
    let caveat = "Recording Python's calls slows the host, so first profile again without `with_stack`. ";
    Some(Finding::info(
        OUTSIDE_OPERATORS,
        message,
        [if recording.has_python_frames { caveat } else { "" }, step].concat(),
    ))
}

fn details_not_recorded(timeline: &Timeline) -> Option<Finding> {
    let recording = &timeline.recording;
    let has_operators = recording.host.iter().any(|event| event.kind == HostKind::Operator);
    let has_shapes = recording.signatures.values.iter().any(|signature| !signature.dims.is_empty());
    let (missing, option) = match (has_operators, has_shapes, recording.has_python_frames) {
        (false, ..) => (
            "operators, shapes or modules",
            "`ProfilerActivity.CPU` in `activities`, `record_shapes=True` and `with_stack=True`",
        ),
        (_, false, false) => ("shapes or modules", "`record_shapes=True` and `with_stack=True`"),
        (_, false, true) => ("shapes", "`record_shapes=True`"),
        (_, true, false) => ("modules", "`with_stack=True`"),
        (_, true, true) => return None,
    };
    let message = format!("The trace has no {missing}, so its time can't be grouped by them.");
    Some(Finding::info(DETAILS_NOT_RECORDED, message, format!("To get them, profile with {option}.")))
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
