//! Steps as runs. A program marks its steps by calling `step()` on a profiler that has a schedule. vLLM and SGLang
//! have marks of their own.

use std::ops::Range;

use wmk_plugin_api::NONE;

use crate::launches::Launch;
use crate::recording::{HostKind, Recording};

pub const STEP_PREFIX: &str = "ProfilerStep#";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    pub start: i64,
    pub end: i64,
    /// Counted from the profiler's start, with the steps that its schedule left out.
    pub number: Option<u64>,
    pub thread: u32,
}

/// SGLang writes `step[DECODE bs=8]`, and vLLM `execute_context_0(0)_generation_8(8)` or `execute_8_context_…`.
pub fn is_of_a_server(name: &str) -> bool {
    name.starts_with("step[") || (name.starts_with("execute_") && name.contains("context_"))
}

/// Puts the recording's steps in order of time. A server's marks become the steps if they divide the trace finer.
pub fn settle(recording: &mut Recording) {
    let mut marks = recording.serving_steps.clone();
    marks.sort_unstable_by_key(|mark| (mark.start, std::cmp::Reverse(mark.end)));
    // One step may carry both servers' marks.
    marks.dedup_by(|inner, outer| inner.start < outer.end);
    if marks.len() > recording.steps.len() {
        recording.steps = marks;
    }
    recording.steps.sort_unstable();
}

pub struct Runs {
    /// As the host went through them, in order of time.
    pub steps: Vec<Step>,
    /// The start and end of each run. The host can leave a step long before the GPU has done its work, so a run lasts
    /// until its last kernel ends, and starts no sooner than the work before it ends.
    pub periods: Vec<(i64, i64)>,
}

impl Runs {
    /// The recording's steps and events must be in order of time. In `left_out`, the GPU did work of no step.
    pub fn of(recording: &Recording, launches: &[Launch], left_out: &[Range<i64>]) -> Self {
        let mut steps = recording.steps.clone();
        // The last `step()` of a loop opens a step in which nothing runs.
        let last_operator = recording.host.iter().rfind(|event| event.kind == HostKind::Operator);
        let last_launch = launches.iter().filter_map(|launch| recording.host.get(launch.call as usize));
        if let Some(last) = last_launch.chain(last_operator).map(|event| event.start).max() {
            steps.pop_if(|step| step.start > last);
        }
        let mut runs = Self { periods: steps.iter().map(|step| (step.start, step.end)).collect(), steps };

        let mut has_begun = vec![false; runs.steps.len()];
        for (event, launch) in recording.device.iter().zip(launches) {
            let run = runs.of_launch(recording, launch).unwrap_or(NONE) as usize;
            let Some((start, end)) = runs.periods.get_mut(run) else { continue };
            *end = event.end().max(*end);
            if !std::mem::replace(&mut has_begun[run], true) {
                let queued_before = left_out.iter().filter(|work| work.start <= event.start);
                *start = queued_before.map(|work| work.end.min(event.start)).fold(*start, i64::max);
            }
        }
        let mut previous_end = 0;
        for (start, end) in &mut runs.periods {
            (*start, *end) = (previous_end.max(*start), previous_end.max(*end));
            previous_end = *end;
        }
        runs
    }

    /// The step that the host was in at `time`, or `NONE`.
    pub fn at(&self, time: i64) -> u32 {
        let latest = self.steps.partition_point(|step| step.start <= time).checked_sub(1);
        latest.filter(|&index| time < self.steps[index].end).map_or(NONE, |index| index as u32)
    }

    /// The step in which device work was launched, if the trace has its launch.
    pub fn of_launch(&self, recording: &Recording, launch: &Launch) -> Option<u32> {
        let event = recording.host.get(launch.call as usize).or(recording.host.get(launch.operator as usize))?;
        Some(self.at(event.start))
    }

    pub fn number(&self, run: u32) -> Option<u64> {
        self.steps.get(run as usize)?.number
    }

    /// The share of the runs' time that some spans cover. They are given by start and end, in order of start.
    pub fn share_covered_by(&self, spans: impl Iterator<Item = (i64, i64)>) -> Option<f64> {
        let (mut covered, mut reached, mut periods) = (0, 0, &self.periods[..]);
        for (start, end) in spans {
            while let [(from, to), later @ ..] = periods {
                covered += (end.min(*to) - start.max(*from).max(reached)).max(0);
                if end < *to {
                    break;
                }
                periods = later;
            }
            reached = reached.max(end);
        }
        let total: i64 = self.periods.iter().map(|(start, end)| end - start).sum();
        (total > 0).then(|| covered as f64 / total as f64)
    }
}
