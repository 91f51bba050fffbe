//! Sends a table's tasks while the rest is still being read, so that they are never all in memory.
//!
//! The vendor writes rows in order of their starts, and tasks are sent for as long as that holds. Whether the rest of
//! the table fits behind them shows only at its end.

use wmk_plugin_api::Sink;

use crate::tasks::{self, Tasks};
use crate::timeline::Timeline;

/// If no batch can be cut off this many tasks, looking for one is given up.
const MOST_WAITING: usize = 200_000;

#[derive(Default)]
pub struct Early {
    pub timeline: Timeline,
    has_stopped: bool,
    /// How many signatures are known to be of one device.
    signatures: usize,
}

impl Early {
    pub fn never() -> Self {
        Self { has_stopped: true, ..Self::default() }
    }

    pub fn send_some(&mut self, tasks: &mut Tasks, sink: &mut Sink) {
        self.has_stopped = self.has_stopped || !self.is_plain(tasks);
        if self.has_stopped {
            return;
        }
        self.timeline.add_operators(tasks, |_| true);
        self.signatures = tasks.signatures.len();
        let count = self.timeline.count_settled(&tasks.list);
        tasks.sort(count);
        self.timeline.send(tasks, count, sink);
        tasks.list.drain(..count);
    }

    /// Whether the rows go on in order, on the same device.
    fn is_plain(&self, Tasks { list, signatures, .. }: &Tasks) -> bool {
        let mut new_signatures = signatures[self.signatures..].iter();
        list.len() <= MOST_WAITING
            && list.is_sorted_by_key(|task| task.start)
            && list.iter().all(|task| self.timeline.can_take(task))
            && new_signatures.all(|signature| tasks::device(signature) == tasks::device(&signatures[0]))
    }

    /// Whether what has been sent is the start of the profile of the devices that `is_wanted` accepts.
    pub fn can_go_on(&self, tasks: &Tasks, is_wanted: impl Fn(Option<u32>) -> bool) -> bool {
        let has_sent = self.signatures > 0;
        if !has_sent {
            return true;
        }
        let is_wanted: Vec<_> = tasks.signatures.iter().map(|signature| is_wanted(tasks::device(signature))).collect();
        let mut rest = tasks.list.iter().filter(|task| is_wanted[task.signature as usize]);
        is_wanted[0] && rest.all(|task| self.timeline.can_take(task))
    }

    pub fn take_back(&mut self, sink: &mut Sink) {
        *self = Self::never();
        sink.discard();
    }
}
