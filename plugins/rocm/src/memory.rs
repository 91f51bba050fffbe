//! Each device's high-water mark, by replaying its allocations and releases.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wmk_plugin_api::MemoryUse;

use crate::trace::{Event, Kind, Name};

/// What pairs a release with its allocation.
#[derive(PartialEq, Eq, Hash)]
enum Allocation<'a> {
    Address(&'a Name),
    /// Scratch memory has no address. Each queue of a device has one block, which a new allocation replaces.
    Scratch(&'a Option<Name>, &'a Name),
}

impl<'a> Allocation<'a> {
    fn of(event: &'a Event) -> Option<Self> {
        let address = event.address.as_ref().filter(|address| !address.trim_matches(['0', 'x']).is_empty());
        address.map(Self::Address).or_else(|| Some(Self::Scratch(&event.device, event.queue.as_ref()?)))
    }
}

/// A release may name neither a device nor a size, so both come from its allocation. Events must be in order of time.
pub fn high_water_marks(events: &[Event]) -> Vec<MemoryUse> {
    let (mut live, mut devices) = (FxHashMap::default(), BTreeMap::<_, (u64, u64)>::new());
    for event in events.iter().filter(|event| event.kind == Kind::Memory) {
        let Some(allocation) = Allocation::of(event) else { continue };
        if let Some((device, bytes)) = live.remove(&allocation) {
            let (held, _) = devices.entry(device).or_default();
            *held = held.saturating_sub(bytes);
        }
        let releases = event.name.ends_with("FREE") || event.name.ends_with("RECLAIM");
        if let (Some(device), Some(bytes), false) = (&event.device, event.bytes, releases) {
            live.insert(allocation, (device, bytes));
            let (held, most) = devices.entry(device).or_default();
            *held = held.saturating_add(bytes);
            *most = (*most).max(*held);
        }
    }
    let memory_use = |(device, (_, most)): (&Name, (u64, u64))| {
        MemoryUse::new(device.to_string(), [("allocations".to_owned(), most)].into())
    };
    devices.into_iter().map(memory_use).collect()
}
