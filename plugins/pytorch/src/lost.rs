//! Launches without their kernel, and kernels without their launch.

use std::ops::Range;

use wmk_plugin_api::NONE;

use crate::launches::Launch;
use crate::nesting::Nesting;
use crate::recording::{DeviceEvent, HostKind, Recording};

/// A trace's clock has run for far longer than this when the profiler starts.
const EARLIEST_START_NS: i64 = 1_000_000_000;

/// Removes the kernels that have time 0, which is what a lost timestamp becomes. Returns how many there were.
pub fn remove_untimed(recording: &mut Recording) -> usize {
    let starts = recording.host.iter().map(|it| it.start).chain(recording.device.iter().map(|it| it.start));
    if starts.filter(|&start| start > 0).min().is_none_or(|first| first < EARLIEST_START_NS) {
        return 0;
    }
    let before = recording.device.len();
    recording.device.retain(|event| event.start > 0);
    before - recording.device.len()
}

/// Kernels that were queued before the trace began.
pub struct Earlier {
    pub kernels: usize,
    pub period: Range<i64>,
}

/// Removes the kernels that have no launch and come before any that has, since they belong to none of the steps.
pub fn remove_earlier(recording: &mut Recording, launches: &mut Vec<Launch>) -> Option<Earlier> {
    let is_linked = |launch: &Launch| launch.call != NONE || launch.operator != NONE;
    let mut first_on_stream = vec![None; recording.streams.values.len()];
    for (event, _) in recording.device.iter().zip(&*launches).filter(|(_, launch)| is_linked(launch)) {
        first_on_stream[event.stream as usize].get_or_insert(event.start);
    }
    let first = *first_on_stream.iter().flatten().min().filter(|_| !recording.steps.is_empty())?;
    let is_earlier = |event: &DeviceEvent, launch: &Launch| {
        !is_linked(launch) && event.start < first_on_stream[event.stream as usize].unwrap_or(first)
    };
    let marks: Vec<bool> = recording.device.iter().zip(&*launches).map(|(event, it)| is_earlier(event, it)).collect();
    let earlier = recording.device.iter().zip(&marks).filter(|(_, is_earlier)| **is_earlier).map(|(event, _)| event);
    let period = earlier.clone().next()?.start..earlier.clone().map(DeviceEvent::end).max()?;
    let kernels = earlier.count();
    remove_marked(&mut recording.device, &marks);
    remove_marked(launches, &marks);
    Some(Earlier { kernels, period })
}

fn remove_marked<T>(items: &mut Vec<T>, marks: &[bool]) {
    let mut marks = marks.iter();
    items.retain(|_| marks.next() == Some(&false));
}

/// The first step's wait for work that the trace lacks, as when that step was cut out of a longer trace.
///
/// A kernel that has been launched starts within microseconds, unless the GPU is busy.
pub fn unseen_work(recording: &Recording, launches: &[Launch]) -> Option<Range<i64>> {
    const LONG_WAIT_NS: i64 = 1_000_000;
    const NEARLY_IDLE: i64 = 20;
    let step = recording.steps.first()?;
    let mut has_begun = vec![false; recording.streams.values.len()];
    let (mut seen, mut unseen) = (0_i64, None);
    for (event, launch) in recording.device.iter().zip(launches) {
        let is_first = !std::mem::replace(&mut has_begun[event.stream as usize], true);
        let call = recording.host.get(launch.call as usize).filter(|call| (step.start..step.end).contains(&call.start));
        if let Some(wait) = call.filter(|_| is_first).map(|call| event.start - call.end())
            && wait >= LONG_WAIT_NS
            && seen < wait / NEARLY_IDLE
        {
            unseen = Some(step.start..event.start);
        }
        seen = seen.saturating_add(event.duration);
    }
    unseen
}

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Launch,
    BeginCapture,
    EndCapture,
    Other,
}

impl Call {
    fn named(name: &str) -> Self {
        match name {
            _ if name.contains("BeginCapture") => Self::BeginCapture,
            _ if name.contains("EndCapture") => Self::EndCapture,
            _ if name.contains("Launch") && (name.contains("Kernel") || name.contains("Graph")) => Self::Launch,
            _ => Self::Other,
        }
    }
}

/// How many launches should have a kernel in the trace, and how many of those have none.
#[derive(Default)]
pub struct Unanswered {
    pub launches: usize,
    pub lost: usize,
}

pub fn unanswered(recording: &Recording, nesting: &Nesting, launches: &[Launch]) -> Unanswered {
    let mut count = Unanswered::default();
    let Some(last_launch) = launches.iter().map(|launch| launch.call).filter(|&call| call != NONE).max() else {
        return count;
    };
    let is_runtime_call =
        |index: u32| recording.host.get(index as usize).is_some_and(|it| it.kind == HostKind::RuntimeCall);
    let mut has_kernel = vec![false; recording.host.len()];
    for launch in launches {
        // A runtime's call may leave the launch to the driver's call inside it.
        let outer = nesting.places.get(launch.call as usize).map_or(NONE, |place| place.parent);
        for call in [launch.call, outer].into_iter().filter(|&call| is_runtime_call(call)) {
            has_kernel[call as usize] = true;
        }
    }
    // Where the GPU was still at work when the trace ended, the last launches were only waiting their turn.
    let was_cut_short = recording.device.iter().map(DeviceEvent::end).max() >= host_end(recording);
    let calls = recording.by_name(Call::named);
    let mut is_capturing = false;
    for ((index, event), place) in (0..).zip(&recording.host).zip(&nesting.places) {
        if event.kind != HostKind::RuntimeCall || is_runtime_call(place.parent) {
            continue;
        }
        let is_still_queued = was_cut_short && index > last_launch;
        match calls[event.signature as usize] {
            Call::BeginCapture => is_capturing = true,
            Call::EndCapture => is_capturing = false,
            Call::Launch if !is_capturing && !is_still_queued => {
                count.launches += 1;
                count.lost += usize::from(!has_kernel[index as usize]);
            }
            _ => {}
        }
    }
    count
}

/// Where the host's last event ends.
fn host_end(recording: &Recording) -> Option<i64> {
    recording.host.iter().map(|event| event.end()).chain(recording.steps.iter().map(|step| step.end)).max()
}
