//! The memory in use at each node, from what the runtime says of its allocator after the node has run.
//!
//! ```text
//! run  node   mem_bytes_in_use  mem_in_use_peak  mem_requested_in_use_delta
//! 0    conv1  12451856          12451856         3211264
//! 0    conv2  9863184           13254672         802816      a new peak: conv2 took memory, and gave it back
//! 1    conv1  16646160          16646160         0
//! 1    conv2  16646160          16646160         0
//! ```
//!
//! Once it has seen a set of shapes, the runtime takes one block for a whole run. So only a node's first call tells.

use rustc_hash::FxHashMap;
use wmk_plugin_api::Operator;

use crate::pieces::Pieces;

/// The allocator of a node's provider, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Allocator {
    pub in_use: u64,
    /// The most that has been in use since the session began.
    pub peak: u64,
    /// What the node's call added.
    pub added: u64,
}

impl Allocator {
    /// None for a runtime that is too old to say, or an allocator that keeps no count.
    pub fn new([in_use, peak, added]: [Option<u64>; 3]) -> Option<Self> {
        let in_use = in_use.filter(|&bytes| bytes > 0)?;
        Some(Self { in_use, peak: peak.unwrap_or(0).max(in_use), added: added.unwrap_or(0) })
    }

    /// What [`Self::new`] makes of a line. None if only the full parser can tell.
    pub fn of_line(line: &Pieces) -> Option<Option<Self>> {
        let keys = [r#""mem_bytes_in_use""#, r#""mem_in_use_peak""#, r#""mem_requested_in_use_delta""#];
        let [in_use, peak, added] = keys.map(|key| line.count(key));
        Some(Self::new([in_use?, peak?, added?]))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct FirstCall {
    /// The index of its span, in file order.
    pub position: usize,
    pub allocator: Allocator,
}

/// The first call of each variant of a recording.
#[derive(Default)]
pub(crate) struct FirstCalls {
    calls: FxHashMap<usize, FirstCall>,
    /// The variant whose first call is at each position.
    variants: FxHashMap<usize, usize>,
}

impl FirstCalls {
    pub fn add(&mut self, variant: usize, call: FirstCall) {
        self.calls.entry(variant).or_insert_with(|| {
            self.variants.insert(call.position, variant);
            call
        });
    }

    pub fn in_order(self) -> Vec<(usize, FirstCall)> {
        let mut calls = Vec::from_iter(self.calls);
        calls.sort_by_key(|(_, call)| call.position);
        calls
    }

    /// `shares_allocator` says whether another variant has the same provider.
    pub fn describe(&self, variant: usize, node: &mut Operator, shares_allocator: impl Fn(usize) -> bool) {
        let Some(FirstCall { position, allocator }) = self.calls.get(&variant) else { return };
        let previous = position.checked_sub(1).and_then(|position| self.variants.get(&position));
        let previous = previous.filter(|&&previous| shares_allocator(previous)).map(|previous| self.calls[previous]);
        let has_set_peak = previous.is_some_and(|previous| allocator.peak > previous.allocator.peak);
        node.memory_bytes = Some(if has_set_peak { allocator.peak } else { allocator.in_use });
        node.allocated_bytes = Some(allocator.added);
    }
}
