//! Which host event contains which, and in which module each ran. A trace says this only by its times.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use wmk_input::Ancestors;
use wmk_plugin_api::NONE;

use crate::modules::ModuleTracker;
use crate::recording::{HostEvent, HostKind, Recording};

/// Where a host event stands. Each field is `NONE` where there is none.
#[derive(Clone, Copy)]
pub struct Place {
    /// The event that contains it, by index.
    pub parent: u32,
    /// The innermost operator that is this event or contains it, by index.
    pub operator: u32,
    /// An index into [`Nesting::module_paths`].
    pub module: u32,
}

impl Place {
    pub const NOWHERE: Self = Self { parent: NONE, operator: NONE, module: NONE };
}

pub struct Nesting {
    /// One for each host event.
    pub places: Vec<Place>,
    pub module_paths: Vec<String>,
    /// How far an event may stick out of its parent.
    pub resolution_ns: i64,
}

impl Nesting {
    /// Puts the recording's host events in order of time, with each before those that it contains.
    pub fn of(recording: &mut Recording) -> Self {
        recording.host.sort_unstable_by_key(|event| (event.start, Reverse(event.duration), event.kind, event.id));
        let (events, threads) = (&recording.host, recording.threads.values.len());
        let resolution_ns = resolution_ns(events);
        let mut modules = ModuleTracker::new(std::mem::take(&mut recording.module_calls), threads);
        let mut open = vec![Ancestors::default(); threads];
        let mut forward_modules: FxHashMap<u32, u32> = FxHashMap::default();
        let mut places: Vec<Place> = Vec::with_capacity(events.len());

        for (index, event) in (0..).zip(events) {
            let parent = open[event.thread as usize].enter_at(index, event.start..event.end(), resolution_ns);
            let parent = parent.unwrap_or(NONE);
            let outer = places.get(parent as usize).unwrap_or(&Place::NOWHERE);
            let mut module = modules.module_at(event.thread, event.start);
            if module == NONE {
                // The backward pass runs outside every module, and belongs to the one that its forward operator was in.
                let forward = forward_modules.get(&event.sequence).filter(|_| event.is_backward);
                module = forward.copied().unwrap_or(outer.module);
            }
            if event.sequence != NONE && !event.is_backward && !modules.is_empty() {
                forward_modules.insert(event.sequence, module);
            }
            let operator = if event.kind == HostKind::Operator { index } else { outer.operator };
            places.push(Place { parent, operator, module });
        }
        Self { places, module_paths: modules.into_paths(&recording.module_names), resolution_ns }
    }
}

/// Older versions of PyTorch round starts and durations to microseconds, each by itself.
fn resolution_ns(events: &[HostEvent]) -> i64 {
    const MICROSECOND: i64 = 1000;
    let is_rounded = events.iter().all(|event| event.start % MICROSECOND == 0 && event.duration % MICROSECOND == 0);
    if is_rounded { MICROSECOND } else { 0 }
}
