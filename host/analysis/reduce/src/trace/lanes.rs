//! Spreads a track's spans over lanes in which they nest.
//!
//! Perfetto drops a slice that partly overlaps another on its thread, and draws one that lies inside another as its
//! child. So work that runs side by side needs threads of its own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use wmk_plugin_api::{Span, SpanId};

#[derive(Default)]
pub struct Lanes {
    /// For each lane, the spans that are still open, outermost first.
    stacks: Vec<Vec<Open>>,
    /// The end of each busy lane's outermost span.
    busy: BinaryHeap<Reverse<(i64, usize)>>,
    free: BinaryHeap<Reverse<usize>>,
}

struct Open {
    id: SpanId,
    end: i64,
    is_scope: bool,
}

impl Lanes {
    /// Spans must come in order of start, the longer first. `parent_lane` is set where the parent is on this track.
    pub fn place(&mut self, span: &Span, (start, end): (i64, i64), parent_lane: Option<usize>) -> usize {
        while let Some(&Reverse((_, lane))) = self.busy.peek().filter(|Reverse((until, _))| *until <= start) {
            self.busy.pop();
            self.stacks[lane].clear();
            self.free.push(Reverse(lane));
        }
        let preferred = parent_lane.unwrap_or(0);
        let nests = self.stacks.get_mut(preferred).is_some_and(|stack| {
            while stack.pop_if(|open| open.end <= start).is_some() {}
            stack.last().is_some_and(|open| end <= open.end && (open.is_scope || open.id == span.parent))
        });
        let lane = if nests { preferred } else { self.take_free(end) };
        self.stacks[lane].push(Open { id: span.id, end, is_scope: span.subject.as_scope().is_some() });
        lane
    }

    fn take_free(&mut self, until: i64) -> usize {
        let lane = self.free.pop().map_or(self.stacks.len(), |Reverse(lane)| lane);
        if lane == self.stacks.len() {
            self.stacks.push(Vec::new());
        }
        self.busy.push(Reverse((until, lane)));
        lane
    }
}
