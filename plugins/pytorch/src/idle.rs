//! What the host was doing while the GPU was idle.
//!
//! A gap is laid at the door of the thread that ends it with a launch. Each moment of it goes to the innermost call
//! that this thread was in, except that a data loader, a compile and a call that waits for the GPU keep all inside
//! them.

use std::collections::BTreeMap;
use std::ops::Range;

use wmk_plugin_api::NONE;

use crate::compiling::is_compile;
use crate::recording::{HostEvent, HostKind};
use crate::steps::is_of_a_server;
use crate::timeline::Timeline;

/// After a wait the GPU's queue is empty, and it stays idle until the next launch. More than this is other work's
/// fault.
const REFILL_NS: i64 = 1_000_000;
/// An operator that only launches kernels keeps far less than this for itself.
const LONG_OPERATOR_NS: i64 = 1_000_000;
/// Even the launch of a large graph takes less.
const LONG_LAUNCH_NS: i64 = 5_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause<'a> {
    DataLoader {
        has_workers: bool,
    },
    Compiling,
    /// With the operator that waited, or else the runtime's call.
    Waiting(&'a str),
    Allocating,
    /// A launch that takes far longer than launches do, as the first of a kernel or a shape does.
    FirstUse(&'a str),
    /// An operator that works on the CPU.
    CpuOperator(&'a str),
    /// Operators that launch kernels, and the Python just around them.
    Launching,
    /// Long stretches outside every operator, with the `record_function` range that holds them.
    Python(Option<&'a str>),
}

pub struct Idleness<'a> {
    pub time: BTreeMap<Cause<'a>, i64>,
    /// How often the host made each call that waits.
    pub waits: BTreeMap<&'a str, u64>,
}

impl<'a> Idleness<'a> {
    pub fn of(timeline: &'a Timeline) -> Self {
        let mut idleness = Self { time: BTreeMap::new(), waits: BTreeMap::new() };
        let owners = idleness.owners(timeline);
        let uses_gpu = callers_of_the_runtime(timeline);
        let mut events_by_thread = vec![Vec::new(); timeline.recording.threads.values.len()];
        for (index, event) in timeline.recording.host.iter().enumerate() {
            events_by_thread[event.thread as usize].push(index);
        }
        for (events, gaps) in events_by_thread.into_iter().zip(gaps_by_thread(timeline)) {
            let mut sweep = Sweep {
                timeline,
                owners: &owners,
                uses_gpu: &uses_gpu,
                events: events.into_iter().peekable(),
                open: Vec::new(),
            };
            gaps.into_iter().for_each(|gap| sweep.divide(gap, &mut idleness.time));
        }
        idleness
    }

    pub fn total(&self) -> i64 {
        self.time.values().fold(0, |sum, &time| sum.saturating_add(time))
    }

    /// For each host event, the cause that it or an event around it keeps for itself.
    fn owners(&mut self, timeline: &'a Timeline) -> Vec<Option<Cause<'a>>> {
        let Timeline { recording, nesting, runs, .. } = timeline;
        let (by_name, waits) = (recording.by_name(keeping_cause), recording.by_name(waits_for_the_gpu));
        let mut owners: Vec<_> = recording.host.iter().map(|event| by_name[event.signature as usize]).collect();
        for (index, event) in recording.host.iter().enumerate() {
            if event.kind != HostKind::RuntimeCall || !waits[event.signature as usize] {
                continue;
            }
            let caller = outermost_caller(timeline, index);
            let name = recording.name_of(&recording.host[caller]);
            let is_new = owners[caller].replace(Cause::Waiting(name)).is_none();
            if is_new && (runs.steps.is_empty() || runs.at(event.start) != NONE) {
                *self.waits.entry(name).or_default() += 1;
            }
        }
        for (index, place) in nesting.places.iter().enumerate() {
            let outer = owners.get(place.parent as usize).copied().flatten();
            owners[index] = outer.or(owners[index]);
        }
        owners
    }
}

fn keeping_cause<'a>(name: &str) -> Option<Cause<'a>> {
    match name {
        _ if name.starts_with("enumerate(DataLoader)") => {
            Some(Cause::DataLoader { has_workers: name.contains("MultiProcessing") })
        }
        _ if is_compile(name) => Some(Cause::Compiling),
        "cudaMalloc" | "cudaFree" | "cudaHostAlloc" | "cudaFreeHost" => Some(Cause::Allocating),
        "hipMalloc" | "hipFree" | "hipHostMalloc" | "hipHostFree" => Some(Cause::Allocating),
        _ => None,
    }
}

/// For each host event, whether it is or holds a call of the GPU's runtime.
fn callers_of_the_runtime(Timeline { recording, nesting, launches, .. }: &Timeline) -> Vec<bool> {
    let mut calls: Vec<bool> = recording.host.iter().map(|event| event.kind == HostKind::RuntimeCall).collect();
    for launch in launches.iter().filter(|launch| launch.operator != NONE) {
        calls[launch.operator as usize] = true;
    }
    for (index, place) in nesting.places.iter().enumerate().rev() {
        if calls[index] && place.parent != NONE {
            calls[place.parent as usize] = true;
        }
    }
    calls
}

fn waits_for_the_gpu(call: &str) -> bool {
    call.contains("Synchronize")
        || matches!(call, "cudaMemcpy" | "hipMemcpy" | "hipMemcpyWithStream" | "urEventWait" | "urQueueFinish")
}

/// The operator that the program called, such as `aten::item` around `aten::_local_scalar_dense`.
fn outermost_caller(Timeline { recording, nesting, .. }: &Timeline, mut index: usize) -> usize {
    const MOST_LEVELS: usize = 16;
    let is_inner_work =
        |it: &HostEvent| it.kind == HostKind::RuntimeCall || recording.name_of(it).starts_with("aten::");
    for _ in 0..MOST_LEVELS {
        let parent = nesting.places[index].parent as usize;
        if !recording.host.get(parent).is_some_and(is_inner_work) {
            break;
        }
        index = parent;
    }
    index
}

/// The stretches in which the GPU ran nothing, in order of time. Those in a step that was left out don't count.
fn gaps_by_thread(timeline: &Timeline) -> Vec<Vec<Range<i64>>> {
    let Timeline { recording, launches, runs, compiles, unseen_work, .. } = timeline;
    let first_counted = unseen_work.as_ref().map_or(i64::MIN, |unseen| unseen.end);
    let mut gaps = vec![Vec::new(); recording.threads.values.len()];
    let mut add = |thread: u32, gap: Range<i64>| {
        let later = &compiles.periods[compiles.periods.partition_point(|period| period.end <= gap.start)..];
        let left_out = later.iter().take_while(|period| period.start < gap.end);
        let start = left_out.map(|period| period.end).fold(gap.start.max(first_counted), i64::max);
        if let Some(gaps) = gaps.get_mut(thread as usize).filter(|_| start < gap.end) {
            gaps.push(start..gap.end);
        }
    };
    let main_thread = runs.steps.first().map_or(NONE, |step| step.thread);
    let mut busy_until = runs.periods.first().map_or(i64::MAX, |period| period.0);
    busy_until = recording.device.first().map_or(busy_until, |first| busy_until.min(first.start));
    for (event, launch) in recording.device.iter().zip(launches) {
        // Old traces number a thread differently in its runtime calls.
        let caller = recording.host.get(launch.operator as usize).or(recording.host.get(launch.call as usize));
        add(caller.map_or(main_thread, |caller| caller.thread), busy_until..event.start);
        busy_until = busy_until.max(event.end());
    }
    if let Some(&(_, end)) = runs.periods.last() {
        add(main_thread, busy_until..end);
    }
    gaps
}

/// Goes through one thread's events and gaps together.
struct Sweep<'a, 'b> {
    timeline: &'a Timeline,
    owners: &'b [Option<Cause<'a>>],
    uses_gpu: &'b [bool],
    events: std::iter::Peekable<std::vec::IntoIter<usize>>,
    /// The events that have started, the innermost last.
    open: Vec<usize>,
}

impl<'a> Sweep<'a, '_> {
    fn divide(&mut self, gap: Range<i64>, time: &mut BTreeMap<Cause<'a>, i64>) {
        let mut add = |cause, length: i64| {
            let sum = time.entry(cause).or_default();
            *sum = sum.saturating_add(length);
        };
        let (mut now, mut refill) = (gap.start, None);
        while now < gap.end {
            let (innermost, until) = self.state_at(now);
            let mut length = until.min(gap.end) - now;
            now += length;
            let cause = self.cause(innermost, length);
            match (cause, &mut refill) {
                (Cause::Waiting(_), _) => refill = Some((cause, REFILL_NS)),
                (Cause::Launching, Some((wait, left))) => {
                    let part = length.min(*left);
                    add(*wait, part);
                    *left -= part;
                    length -= part;
                }
                _ => {}
            }
            add(cause, length);
        }
    }

    /// The innermost event at `now`, and when that changes.
    fn state_at(&mut self, now: i64) -> (Option<usize>, i64) {
        let host = &self.timeline.recording.host;
        while let Some(index) = self.events.next_if(|&index| host[index].start <= now) {
            self.open.extend((host[index].end() > now).then_some(index));
        }
        while self.open.pop_if(|index| host[*index].end() <= now).is_some() {}
        let innermost = self.open.last().copied();
        let next_start = self.events.peek().map_or(i64::MAX, |&index| host[index].start);
        (innermost, innermost.map_or(next_start, |index| host[index].end().min(next_start)))
    }

    /// For a stretch of this `length`, in which no event starts or ends.
    fn cause(&self, innermost: Option<usize>, length: i64) -> Cause<'a> {
        let recording = &self.timeline.recording;
        if let Some(owner) = innermost.and_then(|index| self.owners[index]) {
            return owner;
        }
        let event = innermost.map(|index| (recording.host[index].kind, recording.name_of(&recording.host[index])));
        let uses_gpu = innermost.is_some_and(|index| self.uses_gpu[index]);
        match event {
            _ if length < LONG_OPERATOR_NS => Cause::Launching,
            Some((HostKind::RuntimeCall, name)) if name.contains("Memcpy") => Cause::Waiting(name),
            Some((HostKind::Operator, name)) if name.starts_with("aten::empty") => Cause::Allocating,
            Some((HostKind::RuntimeCall | HostKind::Operator, name)) if uses_gpu => {
                if length < LONG_LAUNCH_NS {
                    Cause::Launching
                } else {
                    Cause::FirstUse(name)
                }
            }
            Some((HostKind::Operator, name)) if name.starts_with("aten::") => Cause::CpuOperator(name),
            _ => Cause::Python(event.map(|(_, name)| name).filter(|name| !is_of_a_server(name))),
        }
    }
}
