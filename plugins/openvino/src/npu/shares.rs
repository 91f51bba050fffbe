//! Divides a schedule's timeline among its layers, so that their costs add up to the latency.
//!
//! Each instant goes in equal parts to the layers that are computing. If none is, it goes to those whose data is being
//! moved, and failing that to the NPU's housekeeping. A transfer that hides behind computing so costs nothing.

use std::collections::BTreeMap;

use super::trace::{Engine, Task, Trace};

#[derive(Clone, Copy, Default)]
pub struct Share {
    pub computing_ns: f64,
    /// Time in which no layer computes, and this one's data is being moved.
    pub transfer_only_ns: f64,
    /// The part of `transfer_only_ns` in which rows of a table are being fetched.
    pub lookup_ns: f64,
}

impl Share {
    pub fn total_ns(&self) -> f64 {
        self.computing_ns + self.transfer_only_ns
    }
}

/// In the order of their claim to an instant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    Computing,
    Transferring,
    Housekeeping,
}

/// How many tasks a layer has running in one activity, and how many of those are look-ups.
#[derive(Default)]
struct Running {
    tasks: i64,
    lookups: i64,
    /// The activity's clock when these counts last changed.
    since: f64,
}

/// The layers that are in one activity.
#[derive(Default)]
struct Active {
    layers: BTreeMap<usize, Running>,
    /// What a layer would have been given so far, had it always been in this activity.
    clock: f64,
}

/// The share of each of the trace's layers.
pub fn divide(trace: &Trace) -> Vec<Share> {
    let mut changes: Vec<(i64, i64, usize, &Task)> = Vec::new();
    for task in trace.tasks.iter().filter(|task| task.end > task.start) {
        let Some(layer) = trace.layer_of(task) else { continue };
        changes.extend([(task.start, 1, layer, task), (task.end, -1, layer, task)]);
    }
    changes.sort_by_key(|&(time, step, ..)| (time, step));

    let mut shares = vec![Share::default(); trace.layers.len()];
    let mut activities: [Active; 3] = Default::default();
    let mut previous = 0;
    for (time, step, layer, task) in changes {
        if let Some(first) = activities.iter_mut().find(|active| !active.layers.is_empty()) {
            first.clock += (time - previous) as f64 / first.layers.len() as f64;
        }
        previous = time;
        let activity = match task.engine {
            _ if trace.layers[layer].is_housekeeping() => Activity::Housekeeping,
            Engine::Dma => Activity::Transferring,
            _ => Activity::Computing,
        };
        let Active { layers, clock } = &mut activities[activity as usize];
        let running = layers.entry(layer).or_insert(Running { since: *clock, ..Running::default() });
        let (gained, share) = (*clock - running.since, &mut shares[layer]);
        match activity {
            Activity::Computing => share.computing_ns += gained,
            _ => share.transfer_only_ns += gained,
        }
        if running.lookups > 0 {
            share.lookup_ns += gained;
        }
        running.since = *clock;
        running.tasks += step;
        running.lookups += step * i64::from(task.is_lookup);
        if running.tasks == 0 {
            layers.remove(&layer);
        }
    }
    shares
}
