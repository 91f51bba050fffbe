//! All that a capture says apart from its spans: names, clocks, queue operations, memory and health.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use wmk_input::codes;
use wmk_plugin_api::{Finding, Profile, QueueOperation, QueueOperations};

use crate::clock::ClockSamples;
use crate::memory::DeviceMemory;
use crate::record::{Clock, FunctionId, Operation, Queue, Record, STRATEGIES};

const DROPPED_RECORDS: &str = "dropped_records";

/// gRPC's codes, which IREE uses.
const STATUSES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

#[derive(Default)]
pub struct Survey {
    pub driver: Option<String>,
    pub names: FxHashMap<FunctionId, String>,
    pub queues: BTreeSet<Queue>,
    pub clocks: BTreeMap<u32, ClockSamples>,
    pub has_device_dispatches: bool,
    pub has_device_envelopes: bool,
    pub invalid_device_dispatches: u64,
    pub failure: Option<String>,
    /// The count and the bytes of each kind.
    operations: BTreeMap<Operation, (u64, u64)>,
    strategies: [u64; STRATEGIES.len()],
    memory: BTreeMap<u32, DeviceMemory>,
    open_sessions: i64,
    dropped: Option<u64>,
    unknown: u64,
}

impl Survey {
    #[inline(always)]
    pub fn add(&mut self, record: &Record) {
        match record {
            Record::Span(span) if span.clock == Clock::Host => {}
            Record::Span(span) => self.add_device_span(span.queue.device, span.operation, span.is_valid()),
            other => self.add_other(other),
        }
    }

    fn add_device_span(&mut self, device: u32, operation: Operation, is_valid: bool) {
        self.clocks.entry(device).or_default();
        match operation {
            Operation::DISPATCH if is_valid => self.has_device_dispatches = true,
            Operation::DISPATCH => self.invalid_device_dispatches += 1,
            Operation::EXECUTE => self.has_device_envelopes = true,
            _ => {}
        }
    }

    fn add_other(&mut self, record: &Record) {
        match record {
            Record::Span(_) => {}
            Record::Driver(name) => self.driver = Some((*name).to_owned()).filter(|name| !name.is_empty()),
            Record::SessionBegin => self.open_sessions += 1,
            Record::SessionEnd(status) => {
                self.open_sessions -= 1;
                if *status != 0 {
                    let name =
                        STATUSES.get(*status as usize).map_or_else(|| status.to_string(), |&name| name.to_owned());
                    self.failure = Some(format!("the profiling session ended with the status {name}"));
                }
            }
            Record::Dropped(count) => self.dropped = Some(self.dropped.unwrap_or(0).saturating_add(*count)),
            Record::Unknown => self.unknown += 1,
            Record::Queue(queue) => _ = self.queues.insert(*queue),
            Record::Function(id, name) => _ = self.names.insert(*id, (*name).to_owned()),
            Record::Clock(sample) => self.clocks.entry(sample.device).or_default().add(*sample),
            Record::Memory(event) => self.memory.entry(event.device).or_default().add(event),
            Record::Submit(submit) => {
                let (count, bytes) = self.operations.entry(submit.operation).or_default();
                *count += 1;
                *bytes = bytes.saturating_add(submit.bytes);
                if let Some(count) = self.strategies.get_mut(submit.strategy as usize) {
                    *count += 1;
                }
            }
        }
    }

    pub fn report(&self, profile: &mut Profile) {
        profile.clock_fits = self.clocks.iter().map(|(&device, samples)| samples.describe(device)).collect();
        profile.memory = self.memory.iter().map(|(&device, memory)| memory.describe(device)).collect();
        profile.queue_operations = (!self.operations.is_empty()).then(|| self.queue_operations());
        profile.health.unknown = self.unknown;
        profile.health.failure = self.failure.clone();
        if let Some(dropped) = self.dropped {
            profile.health.dropped = dropped;
            let count = if dropped == 0 { "some".to_owned() } else { dropped.to_string() };
            profile.findings.push(Finding::warning(
                DROPPED_RECORDS,
                format!("IREE's recorder ran out of room and lost {count} records, so totals are too low"),
                "Flush more often with --device_profiling_flush_interval_ms, or profile shorter calls.",
            ));
        }
        if self.open_sessions > 0 && !std::mem::replace(&mut profile.health.truncated, true) {
            profile.findings.push(Finding::warning(
                codes::TRUNCATED,
                "the profiling session never ended, so whatever came after its last flush is missing",
                "Let the program exit normally when you capture.",
            ));
        }
    }

    fn queue_operations(&self) -> QueueOperations {
        let describe = |(kind, &(count, bytes)): (&Operation, _)| {
            QueueOperation::new(kind.name(), count, kind.moves_data().then_some(bytes))
        };
        let mut all = QueueOperations::default();
        all.operations = self.operations.iter().map(describe).collect();
        all.strategies = STRATEGIES.into_iter().map(str::to_owned).zip(self.strategies).collect();
        all
    }
}
