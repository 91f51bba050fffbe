//! What only this plugin can tell the user about a trace.

use std::collections::BTreeMap;

use wmk_input::words::{percent, time};
use wmk_plugin_api::{Finding, MatMul};

use crate::recording::{HostEvent, HostKind};
use crate::timeline::Timeline;
use crate::{collectives, operators};

const LAUNCH_TIMES_ONLY: &str = "launch_times_only";
const GRAPH_REPLAY: &str = "graph_replay";
const OUTSIDE_OPERATORS: &str = "outside_operators";
const DROPPED_RECORDS: &str = "dropped_records";
const INCONSISTENT_CAPTURE: &str = "inconsistent_capture";
const COMPILING_LEFT_OUT: &str = "compiling_left_out";
const EARLIER_KERNELS: &str = "earlier_kernels";
const UNALIGNED_PRODUCT: &str = "unaligned_product";
const DETAILS_NOT_RECORDED: &str = "details_not_recorded";

/// From this share of the steps on, `[unaccounted]` needs explaining. The host makes advice a warning at the same share.
const LARGE_SHARE: f64 = 0.25;
/// The share of the GPU's time from which the host gives advice.
const NOTABLE_SHARE: f64 = 0.1;

pub fn of(timeline: &Timeline, machine_has_gpus: bool) -> impl Iterator<Item = Finding> {
    let all = [
        launch_times_only(timeline, machine_has_gpus),
        dropped_records(timeline),
        wrong_ends(timeline),
        compiling_left_out(timeline),
        earlier_kernels(timeline),
        graph_replay(timeline),
        unaligned_product(timeline),
        outside_operators(timeline).filter(|_| timeline.unanswered.lost == 0),
        details_not_recorded(timeline),
    ];
    all.into_iter().flatten()
}

fn dropped_records(Timeline { unanswered, .. }: &Timeline) -> Option<Finding> {
    let of_all = (unanswered.launches >= unanswered.lost).then(|| format!(" of {}", unanswered.launches));
    let message = format!(
        "The profiler lost the kernels of {}{} launches, so totals are too low and gaps too long.",
        unanswered.lost,
        of_all.unwrap_or_default()
    );
    let advice =
        "Profile fewer steps, with a schedule, and look in the program's log for a warning from CUPTI or ROCtracer.";
    (unanswered.lost > 0).then(|| Finding::warning(DROPPED_RECORDS, message, advice))
}

fn wrong_ends(Timeline { cuts, .. }: &Timeline) -> Option<Finding> {
    let message = format!(
        "Kernels that end after several later ones of their stream, which can't be so: {}. Each is cut at the next \
         one's start, which takes off {} in all.",
        cuts.kernels,
        time(cuts.time)
    );
    let advice = "Their times are upper bounds. A newer PyTorch or driver may record their ends rightly.";
    (cuts.kernels > 0).then(|| Finding::warning(INCONSISTENT_CAPTURE, message, advice))
}

fn compiling_left_out(Timeline { compiles, runs, .. }: &Timeline) -> Option<Finding> {
    let left_out = match compiles.periods.len() {
        0 => return None,
        _ if runs.steps.is_empty() => "All that ran until it was done is".to_owned(),
        1 => "The step in which it did so is".to_owned(),
        steps => format!("The {steps} steps in which it did so are"),
    };
    let message = format!("`torch.compile` compiled for {}. {left_out} left out.", time(compiles.time));
    let advice = "If that was no first call, the model was compiled again: `TORCH_LOGS=recompiles` says why.";
    Some(Finding::warning(COMPILING_LEFT_OUT, message, advice))
}

fn earlier_kernels(timeline: &Timeline) -> Option<Finding> {
    let message = match (&timeline.earlier, &timeline.unseen_work) {
        (Some(earlier), _) => format!(
            "Kernels that were launched before the trace began belong to no step, and are left out: {}, over {}.",
            earlier.kernels,
            time(earlier.period.end - earlier.period.start)
        ),
        (None, Some(unseen)) => format!(
            "The first step's kernels stayed queued for {}, so the GPU was busy with work that the trace lacks. That \
             wait is left out.",
            time(unseen.end - unseen.start)
        ),
        (None, None) => return None,
    };
    Some(Finding::routine(EARLIER_KERNELS, message, "Nothing needs doing: the host was running ahead of the GPU."))
}

/// CUTLASS names the alignment that a kernel is limited to. Beside an aligned product of like work, the host
/// measures it.
fn unaligned_product(Timeline { recording, launches, .. }: &Timeline) -> Option<Finding> {
    const ALIGNMENT: u64 = 8;
    let mut times = BTreeMap::<_, f64>::new();
    for (event, launch) in recording.device.iter().zip(launches).filter(|(_, launch)| launch.is_main) {
        let signature = recording.host[launch.operator as usize].signature;
        *times.entry((signature, event.kernel)).or_default() += event.duration as f64;
    }
    let product = |(&(signature, kernel), &time): (&(u32, u32), &f64)| {
        Some((operators::product(&recording.signatures[signature])?, &recording.kernels[kernel].name, time))
    };
    let odd_size = |it: &MatMul| [it.k, it.n].into_iter().find(|size| !size.is_multiple_of(ALIGNMENT));
    let (odd, aligned): (Vec<_>, Vec<_>) = times.iter().filter_map(product).partition(|it| odd_size(&it.0).is_some());
    let is_slow_kernel = |name: &str| name.contains("f16") && ["align1>", "align2>"].iter().any(|it| name.contains(it));
    let (matmul, _, time) = odd.iter().filter(|it| is_slow_kernel(it.1)).max_by(|a, b| a.2.total_cmp(&b.2))?;
    let size = odd_size(matmul)?;
    let padded = size.next_multiple_of(ALIGNMENT);
    let has_peer =
        aligned.iter().any(|(peer, ..)| peer.m.abs_diff(matmul.m) < ALIGNMENT && [peer.k, peer.n].contains(&padded));
    let share = time / recording.device.iter().map(|event| event.duration as f64).sum::<f64>();
    let message = format!(
        "The product of {}x{}x{} takes {} of the GPU's time, in a kernel for unaligned sizes: {size} is no multiple of \
         {ALIGNMENT}, which the fastest kernels need.",
        matmul.m,
        matmul.n,
        matmul.k,
        percent(share)
    );
    let advice = format!("Pad that size to {padded} with zeros, and measure again.");
    (share >= NOTABLE_SHARE && !has_peer).then(|| Finding::warning(UNALIGNED_PRODUCT, message, advice))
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
    // Beside a GPU, the verdict says that.
    let is_slowed = recording.has_python_frames && timeline.is_on_cpu();
    let caveat = "Recording Python's calls slows the host, so first profile again without `with_stack`. ";
    Some(Finding::info(OUTSIDE_OPERATORS, message, [if is_slowed { caveat } else { "" }, step].concat()))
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
