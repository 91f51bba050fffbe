//! The idle time that no gap shows: from a run's start to its first operator, and from its last to its end.

use std::ops::Range;

use rustc_hash::FxHashMap;
use wmk_plugin_api::{NONE, Span};

/// Takes spans in order of start.
#[derive(Default)]
pub struct RunEdges {
    runs: FxHashMap<u32, Range<i64>>,
    idle: u64,
}

impl RunEdges {
    pub fn add_run(&mut self, run: &Span) {
        if run.run != NONE {
            self.runs.entry(run.run).or_insert(run.start..run.end());
        }
    }

    /// Takes a stretch without operators that is no gap, between one of the run `before` and one of the run `after`.
    pub fn add_pause(&mut self, pause: Range<i64>, before: u32, after: u32) {
        let lead_from = self.runs.get(&after).map_or(pause.end, |run| run.start.clamp(pause.start, pause.end));
        let tail_until = self.runs.get(&before).map_or(pause.start, |run| run.end.clamp(pause.start, lead_from));
        self.idle += pause.end.abs_diff(lead_from) + tail_until.abs_diff(pause.start);
    }

    pub fn idle(&self) -> u64 {
        self.idle
    }
}
