//! One device's high-water marks, by replaying its memory events in file order.

use rustc_hash::FxHashMap;
use wmk_plugin_api::MemoryUse;

use crate::record::{MemoryEvent, device_name};

/// Set where a pool really gave memory, rather than was only asked for it.
const HAS_RESERVATION: u32 = 1 << 3;

#[derive(Default)]
struct Level {
    now: u64,
    highest: u64,
}

impl Level {
    fn raise(&mut self, bytes: u64) {
        self.now = self.now.saturating_add(bytes);
        self.highest = self.highest.max(self.now);
    }

    /// A capture may see the release of what was taken before it began.
    fn lower(&mut self, bytes: u64) {
        self.now = self.now.saturating_sub(bytes);
    }
}

#[derive(Default)]
pub struct DeviceMemory {
    slab: Level,
    reserved: Level,
    materialized: Level,
    in_flight: Level,
    buffers: Level,
    /// The bytes behind each reservation that has any, by pool and allocation.
    backed: FxHashMap<(u64, u64), u64>,
    waits: u64,
}

impl DeviceMemory {
    pub fn add(&mut self, event: &MemoryEvent) {
        let reservation = (event.flags & HAS_RESERVATION != 0).then_some((event.pool, event.allocation));
        match event.kind {
            1 => self.slab.raise(event.bytes),
            2 => self.slab.lower(event.bytes),
            3 if reservation.is_some() => self.reserved.raise(event.bytes),
            4 => self.materialize(reservation, event.bytes),
            5 => self.release(reservation, event.bytes),
            6 => self.waits += 1,
            7 => self.in_flight.raise(event.bytes),
            8 => self.in_flight.lower(event.bytes),
            9 => self.buffers.raise(event.bytes),
            10 => self.buffers.lower(event.bytes),
            _ => {}
        }
    }

    fn materialize(&mut self, reservation: Option<(u64, u64)>, bytes: u64) {
        self.materialized.raise(bytes);
        if let Some(reservation) = reservation {
            let backed = self.backed.entry(reservation).or_default();
            *backed = backed.saturating_add(bytes);
        }
    }

    fn release(&mut self, reservation: Option<(u64, u64)>, bytes: u64) {
        self.reserved.lower(bytes);
        if let Some((reservation, backed)) = reservation.and_then(|reservation| self.backed.remove_entry(&reservation))
        {
            self.materialized.lower(bytes);
            if backed > bytes {
                self.backed.insert(reservation, backed - bytes);
            }
        }
    }

    pub fn describe(&self, device: u32) -> MemoryUse {
        let levels = [
            ("slab", &self.slab),
            ("pool_reserved", &self.reserved),
            ("pool_materialized", &self.materialized),
            ("queue_inflight", &self.in_flight),
            ("buffer", &self.buffers),
        ];
        let pools = levels.into_iter().map(|(name, level)| (name.to_owned(), level.highest)).collect();
        let mut memory = MemoryUse::new(device_name(device), pools);
        memory.pool_waits = Some(self.waits);
        memory
    }
}
