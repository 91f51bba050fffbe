//! A stream runs one kernel at a time, so two that overlap on it can't both have been working.
//!
//! ```text
//! gemm  ██████████              A dependent launch starts early, and waits for the kernel before it.
//! norm    ░░░░░░░░██            It is charged from that one's end.
//!
//! norm  ██░░░░░░░░░░░░░░        An end that lies past several later kernels is a wrong timestamp.
//! gemm    ████ ████ ████        The kernel is cut at the next start.
//! ```

use crate::recording::{DeviceEvent, Recording};

/// Kernels whose end was wrong.
#[derive(Default)]
pub struct Cuts {
    pub kernels: usize,
    pub time: i64,
}

/// Mends the overlaps, and puts the recording's device events in order of time.
pub fn settle(recording: &mut Recording) -> Cuts {
    let in_time = |event: &DeviceEvent| (event.start, event.duration, event.correlation);
    let events = &mut recording.device;
    events.sort_unstable_by_key(|event| (event.stream, in_time(event)));
    let mut cuts = Cuts::default();
    for stream in events.chunk_by_mut(|a, b| a.stream == b.stream) {
        cut_late_ends(stream, &mut cuts);
        delay_early_starts(stream);
    }
    events.sort_by_key(in_time);
    cuts
}

/// Backwards, so that each kernel is held against ends that are right.
fn cut_late_ends(stream: &mut [DeviceEvent], cuts: &mut Cuts) {
    for index in (0..stream.len()).rev() {
        if let [kernel, next, after_next, ..] = &mut stream[index..]
            && next.end() < kernel.end()
            && after_next.end() <= kernel.end()
        {
            cuts.kernels += 1;
            cuts.time = cuts.time.saturating_add(kernel.end() - next.start);
            kernel.duration = next.start - kernel.start;
        }
    }
}

fn delay_early_starts(stream: &mut [DeviceEvent]) {
    let mut busy_until = i64::MIN;
    for kernel in stream {
        let end = kernel.end();
        if kernel.start < busy_until && busy_until <= end {
            kernel.start = busy_until;
            kernel.duration = end - busy_until;
        }
        busy_until = busy_until.max(end);
    }
}
