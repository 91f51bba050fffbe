//! Leaves out what ran while `torch.compile` was at work: its tracing, and the kernels that its autotuner tried.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::recording::{HostEvent, HostKind, Recording};
use crate::steps::Step;

/// A step that compiles for less of its time than this is still a fair step.
const LARGE_PART: f64 = 0.05;

/// Such as `_compile.compile_inner (dynamo_timed)`.
pub fn is_compile(name: &str) -> bool {
    name.ends_with("(dynamo_timed)")
}

/// What was left out.
#[derive(Default)]
pub struct Compiles {
    /// Whole steps, or else the trace's beginning. In order of time.
    pub periods: Vec<Range<i64>>,
    /// How long the compiler itself ran in them.
    pub time: i64,
    /// For each period that launched any, from the start of its first kernel to the end of its last.
    pub device_work: Vec<Range<i64>>,
}

/// Where nothing else would be left, all is kept, and compiling is then the cause of the GPU's idle time.
pub fn leave_out(recording: &mut Recording) -> Compiles {
    let ranges = ranges(recording);
    let periods = if recording.steps.is_empty() { beginning(recording, &ranges) } else { steps(recording, &ranges) };
    if periods.is_empty() {
        return Compiles::default();
    }
    let period_at = |time: i64| {
        let index = periods.partition_point(|period| period.end <= time);
        periods.get(index).is_some_and(|period| period.contains(&time)).then_some(index)
    };
    let calls = recording.host.iter().filter(|event| event.kind == HostKind::RuntimeCall && event.id != 0);
    let launched_in: FxHashMap<_, _> = calls.map(|call| (call.id, period_at(call.start))).collect();
    let mut device_work: Vec<Option<Range<i64>>> = vec![None; periods.len()];
    recording.device.retain(|event| {
        let period = launched_in.get(&event.correlation).copied().unwrap_or_else(|| period_at(event.start));
        let Some(period) = period else { return true };
        let work = device_work[period].get_or_insert(event.start..event.end());
        *work = work.start.min(event.start)..work.end.max(event.end());
        false
    });
    recording.host.retain(|event| period_at(event.start).is_none());
    recording.steps.retain(|step| period_at(step.start).is_none());
    let time = periods.iter().map(|period| overlap(&ranges, period)).sum();
    Compiles { periods, time, device_work: device_work.into_iter().flatten().collect() }
}

/// When the compiler ran, as ranges apart from each other, in order of time.
fn ranges(recording: &Recording) -> Vec<Range<i64>> {
    let compiles = recording.by_name(is_compile);
    let events = recording.host.iter().filter(|event| compiles[event.signature as usize]);
    let mut ranges: Vec<_> = events.map(|event| event.start..event.end()).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let do_touch = later.start <= earlier.end;
        if do_touch {
            earlier.end = earlier.end.max(later.end);
        }
        do_touch
    });
    ranges
}

fn overlap(ranges: &[Range<i64>], period: &Range<i64>) -> i64 {
    let later = &ranges[ranges.partition_point(|range| range.end <= period.start)..];
    let within = later.iter().take_while(|range| range.start < period.end);
    within.map(|range| range.end.min(period.end) - range.start.max(period.start)).sum()
}

fn steps(recording: &Recording, ranges: &[Range<i64>]) -> Vec<Range<i64>> {
    let period = |step: &Step| step.start..step.end;
    let compiles =
        |period: &Range<i64>| overlap(ranges, period) as f64 > LARGE_PART * (period.end - period.start) as f64;
    let (mut compiling, fair): (Vec<_>, Vec<_>) = recording.steps.iter().map(period).partition(compiles);
    compiling.dedup_by(|later, earlier| later.start < earlier.end);
    let is_in_a_fair_step = |event: &HostEvent| {
        let step = fair.get(fair.partition_point(|step| step.end <= event.start));
        event.kind != HostKind::Annotation && step.is_some_and(|step| step.contains(&event.start))
    };
    if !compiling.is_empty() && recording.host.iter().any(is_in_a_fair_step) { compiling } else { Vec::new() }
}

/// All up to the last compile's end, if most of the program's own calls come after that.
fn beginning(recording: &Recording, ranges: &[Range<i64>]) -> Vec<Range<i64>> {
    let Some(last) = ranges.last() else { return Vec::new() };
    let own = recording.host.iter().filter(|event| overlap(ranges, &(event.start..event.start + 1)) == 0);
    let later = own.clone().filter(|event| event.start >= last.end).count();
    let first = recording.host.iter().map(|event| event.start).min();
    Vec::from_iter(first.filter(|_| 2 * later > own.count()).map(|first| first..last.end))
}
