//! The causes behind the host's verdicts and advice, each with a step in PyTorch's own terms that isn't taken yet.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wmk_input::words::percent;
use wmk_plugin_api::{Explanation, Role};

use crate::idle::{Cause, Idleness};
use crate::operators::{converts_layout, direction};
use crate::recording::DeviceEvent;
use crate::timeline::Timeline;

/// A second cause is named from this share of the idle time on.
const WORTH_NAMING: f64 = 0.2;

pub fn of(timeline: &Timeline) -> Vec<Explanation> {
    if timeline.is_on_cpu() {
        return Vec::new();
    }
    let launching = Launching::of(timeline);
    let mut all = vec![
        Explanation::new("tiny_operators", "", launching.step()),
        Explanation::new(
            "casts",
            "",
            "Convert the model and its inputs to one type once, with `.to(dtype)`, before the loop.",
        ),
    ];
    all.extend(idle(timeline, launching));
    all.extend(layouts(timeline));
    if let Some((cause, step)) = copies(timeline) {
        all.extend(["transfer_bound", "io_transfer"].map(|code| Explanation::new(code, cause, step)));
    }
    all
}

/// How the program launches its kernels.
#[derive(Clone, Copy)]
enum Launching {
    Replayed,
    PartlyReplayed,
    Served,
    Compiled,
    Eager,
}

impl Launching {
    fn of(Timeline { recording, launches, .. }: &Timeline) -> Self {
        const NEARLY_ALL: f64 = 0.8;
        let replayed = launches.iter().filter(|launch| launch.is_replayed).count();
        let is_compiled =
            |name: &str| name.starts_with("Torch-Compiled Region") || name.starts_with("CompiledFunction");
        let is_inductors =
            |name: &str| ["triton_poi", "triton_red", "triton_per"].iter().any(|it| name.starts_with(it));
        match replayed {
            _ if replayed as f64 >= NEARLY_ALL * launches.len() as f64 => Self::Replayed,
            1.. => Self::PartlyReplayed,
            _ if !recording.serving_steps.is_empty() => Self::Served,
            _ if recording.signatures.values.iter().any(|it| is_compiled(&it.name)) => Self::Compiled,
            _ if recording.kernels.values.iter().any(|it| is_inductors(&it.name)) => Self::Compiled,
            _ => Self::Eager,
        }
    }

    fn step(self) -> &'static str {
        match self {
            Self::Replayed => {
                "The launches are one graph already, so what is left is to give each kernel more work, with a larger \
                 batch."
            }
            Self::PartlyReplayed => {
                "Part of a step is replayed from a graph. Capture the rest too, or use a larger batch."
            }
            Self::Served => {
                "The server replayed no graph for these steps. Run it without `--enforce-eager` or \
                 `--disable-cuda-graph`, and let it capture this batch size."
            }
            Self::Compiled => {
                "The model is compiled, but still launches each kernel by itself. Give `torch.compile` \
                 `mode=\"reduce-overhead\"`, or use a larger batch."
            }
            Self::Eager => {
                "Fuse the kernels and replay them as a graph, with `torch.compile(model, mode=\"reduce-overhead\")`, \
                 or use a larger batch."
            }
        }
    }
}

fn idle(timeline: &Timeline, launching: Launching) -> Option<Explanation> {
    let idleness = Idleness::of(timeline);
    let total = idleness.total() as f64;
    let mut causes: Vec<_> = idleness.time.iter().filter(|(_, time)| **time > 0).collect();
    causes.sort_by_key(|(_, time)| Reverse(**time));
    let mut shares = causes.into_iter().map(|(cause, &time)| (*cause, time as f64 / total));
    let first = shares.next()?;
    let second = shares.next().filter(|(_, share)| *share >= WORTH_NAMING);
    let phrase = |(cause, share)| format!("{} goes to {}", percent(share), describe(cause, &idleness, timeline));
    let others = second.map(|second| format!(", and {}", phrase(second))).unwrap_or_default();
    let is_slowed = timeline.recording.has_python_frames && matches!(first.0, Cause::Launching | Cause::Python(_));
    let caveat =
        is_slowed.then_some("Recording Python's calls slows the host, so first profile again without `with_stack`.");
    let mut steps: Vec<_> = [first].into_iter().chain(second).map(|(cause, _)| step(cause, launching)).collect();
    steps.dedup();
    let steps: Vec<_> = caveat.into_iter().chain(steps).collect();
    Some(Explanation::new("host_bound", format!("Of the idle time, {}{others}.", phrase(first)), steps.join(" ")))
}

fn describe(cause: Cause, idleness: &Idleness, timeline: &Timeline) -> String {
    match cause {
        Cause::DataLoader { has_workers: false } => "a DataLoader that loads in the main process".to_owned(),
        Cause::DataLoader { has_workers: true } => "waiting for the DataLoader's workers".to_owned(),
        Cause::Compiling => "compiling".to_owned(),
        Cause::Waiting(call) => {
            let calls = idleness.waits.get(call).copied().unwrap_or(0) as f64;
            let (calls, each) = match timeline.runs.steps.len() {
                0 => (calls, ""),
                steps => ((calls / steps as f64).round(), " a step"),
            };
            match calls {
                ..2.0 => format!("{}, which waits for the GPU and leaves its queue empty", Wait::of(call).name(call)),
                _ => format!("{calls} calls of {}{each}, each of which waits for the GPU", Wait::of(call).name(call)),
            }
        }
        Cause::Allocating => "allocating and freeing the GPU's memory".to_owned(),
        Cause::FirstUse(call) => format!("slow calls of {call}, as when a kernel is loaded or chosen at its first use"),
        Cause::CpuOperator(name) => format!("{name} on the CPU"),
        Cause::Launching => "launching, which takes the host longer than the kernels take the GPU".to_owned(),
        Cause::Python(Some(range)) => format!("the program's own code in `{range}`"),
        Cause::Python(None) => "the program's own code, outside PyTorch's operators".to_owned(),
    }
}

fn step(cause: Cause, launching: Launching) -> &'static str {
    match cause {
        Cause::DataLoader { has_workers: false } => {
            "Set the DataLoader's `num_workers`, so that it loads while the GPU works."
        }
        Cause::DataLoader { has_workers: true } => {
            "The workers don't keep up. Use more of them if cores are free, or decode and transform less in the \
             dataset. If only an epoch's first step waits, set `persistent_workers=True`."
        }
        Cause::Compiling => {
            "Warm the model up before profiling. If it compiles again and again, `TORCH_LOGS=recompiles` says why."
        }
        Cause::Waiting(call) => Wait::of(call).step(),
        Cause::Allocating => {
            "Warm the model up before profiling, keep shapes alike from step to step, and don't call `empty_cache()` \
             in the loop."
        }
        Cause::FirstUse(_) => "Run each input shape once before profiling, and see whether those calls stay slow.",
        Cause::CpuOperator(_) => "Move that operator's tensors to the GPU, or do its work in the DataLoader's workers.",
        Cause::Launching => launching.step(),
        Cause::Python(_) => {
            "Mark that code's parts with `record_function` to see which is slow, and run it beside the GPU's work or \
             in the DataLoader's workers."
        }
    }
}

/// Why a call waits for the GPU.
#[derive(Clone, Copy)]
enum Wait {
    ReadsAValue,
    TestsAValue,
    Copies,
    Asked,
    NeedsASize,
}

impl Wait {
    fn of(call: &str) -> Self {
        match call.strip_prefix("aten::") {
            Some("item" | "_local_scalar_dense") => Self::ReadsAValue,
            Some("is_nonzero" | "equal" | "allclose") => Self::TestsAValue,
            Some("to" | "_to_copy" | "copy_") => Self::Copies,
            Some(_) => Self::NeedsASize,
            None if call.contains("Memcpy") => Self::Copies,
            None => Self::Asked,
        }
    }

    fn name(self, call: &str) -> String {
        match self {
            Self::ReadsAValue => "`.item()`".to_owned(),
            Self::TestsAValue => format!("a test of a tensor's value ({call})"),
            Self::Copies => format!("a blocking copy ({call})"),
            Self::Asked => format!("`synchronize()` ({call})"),
            Self::NeedsASize => call.to_owned(),
        }
    }

    fn step(self) -> &'static str {
        match self {
            Self::ReadsAValue => {
                "Keep the values in a tensor on the GPU, and read them once, with `.tolist()` after the loop."
            }
            Self::TestsAValue => "Choose on the GPU with `torch.where`, or test only every few steps.",
            Self::Copies => {
                "Upload from pinned memory with `non_blocking=True`, make constants on the GPU, and leave results \
                 there until they are needed."
            }
            Self::Asked => {
                "Unless it is there to time the step, take it out, so that the next launches queue while the GPU works."
            }
            Self::NeedsASize => {
                "That operator needs a value from the GPU, such as its result's size. Use a form with fixed shapes, \
                 such as a mask with `torch.where`."
            }
        }
    }
}

fn layouts(timeline: &Timeline) -> Option<Explanation> {
    let cause = "They bring each convolution's tensors to channels last, and back.";
    let step = "Keep the model and its inputs that way: call `.to(memory_format=torch.channels_last)` on both.";
    let converts = timeline.recording.kernels.values.iter().any(|kernel| converts_layout(&kernel.name));
    converts.then(|| Explanation::new("layout_changes", cause, step))
}

/// The cause and the step for the kind of copy that takes longest.
fn copies(Timeline { recording, .. }: &Timeline) -> Option<(&'static str, &'static str)> {
    let is_transfer = |event: &&DeviceEvent| recording.kernels[event.kernel].is_transfer;
    let mut times = BTreeMap::<_, i64>::new();
    for event in recording.device.iter().filter(is_transfer) {
        let time = times.entry((&*recording.kernels[event.kernel].name, event.stream)).or_default();
        *time = time.saturating_add(event.duration);
    }
    let ((name, stream), _) = times.into_iter().max_by_key(|(_, time)| *time)?;
    let has_own_stream = recording.device.iter().filter(|event| event.stream == stream).all(|it| is_transfer(&it));
    Some(match direction(name) {
        Role::Input if name.contains("Pageable") => (
            "The uploads are from pageable memory, which is slow and holds up the host.",
            "Pin it, with the DataLoader's `pin_memory=True` or `.pin_memory()`, and upload with `.to(device, \
             non_blocking=True)`.",
        ),
        Role::Input if has_own_stream => (
            "The uploads have a stream of their own.",
            "Send less: upload a narrower type, such as `uint8`, and convert it on the GPU.",
        ),
        Role::Input if name.contains("Pinned") => (
            "The uploads are from pinned memory, but take turns with the kernels.",
            "Upload the next batch on a second `torch.cuda.Stream`, or send a narrower type and convert it on the GPU.",
        ),
        Role::Input => (
            "Most of that is uploads.",
            "If the batches aren't pinned yet, set `pin_memory=True` and upload with `non_blocking=True`. Send a \
             narrower type, and convert it on the GPU.",
        ),
        Role::Output => (
            "Most of that is downloads.",
            "Reduce results on the GPU before `.cpu()`, and leave there what the host doesn't read.",
        ),
        _ => (
            "Most of that is copies and fills within the GPU.",
            "`--by type` shows the operators behind them. Drop each `.clone()` and `.copy_()` that nothing needs.",
        ),
    })
}
