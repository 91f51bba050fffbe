//! The output of `iree-profile export --format=ireeperf-jsonl`: one object a line, with the bundle's own fields.
//!
//! ```text
//! {"schema_version":15,"record_type":"schema","format":"ireeperf-jsonl"}
//! {"record_type":"executable_function","executable_id":1,"function_ordinal":0,"name":"main_dispatch_0_matmul_8x8x8_f32"}
//! {"record_type":"host_execution_event","op":"dispatch","executable_id":1,"function_ordinal":0,"submission_id":3,
//!  "start_host_time_ns":500,"end_host_time_ns":900}
//! ```
//!
//! The times that it derives from ticks are not read: the same clock fit serves both forms.

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::path::Path;

use serde::Deserialize;
use wmk_input::{Head, Lines, Losses};
use wmk_plugin_api::Result;

use crate::record::{
    Clock, ClockSample, Details, FunctionId, MemoryEvent, Operation, Queue, Record, STRATEGIES, Submit, Timed,
};

/// Prefixes of the record types that are known, and of no use to the profile.
const UNUSED: &[&str] = &["schema", "device", "executable", "command_", "counter", "event_relationship"];

pub fn recognises(head: &Head) -> bool {
    let has = |text| head.contains(text);
    has("\"record_type\"") && (has("\"ireeperf-jsonl\"") || has("\"source_record_index\""))
}

/// The fields of all record types that are read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RecordFields<'a> {
    #[serde(borrow)]
    record_type: Cow<'a, str>,
    #[serde(borrow)]
    op: Cow<'a, str>,
    name: Option<String>,
    event: Option<String>,
    category: Option<String>,
    dependency_strategy: Option<String>,
    session_status_code: u32,
    dropped_records: u64,
    physical_device_ordinal: u32,
    queue_ordinal: u32,
    stream_id: u64,
    event_id: u64,
    submission_id: u64,
    command_buffer_id: u64,
    executable_id: u64,
    #[serde(alias = "export_ordinal")]
    function_ordinal: u32,
    flags: u32,
    workgroup_count: [u32; 3],
    payload_length: u64,
    tile_count: u64,
    tile_duration_sum_ns: i64,
    start_host_time_ns: Option<i64>,
    end_host_time_ns: Option<i64>,
    start_tick: u64,
    end_tick: u64,
    host_time_ns: i64,
    sample_id: u64,
    device_tick: u64,
    host_cpu_timestamp_ns: u64,
    host_time_begin_ns: i64,
    host_time_end_ns: i64,
    event_type_value: u32,
    allocation_id: u64,
    pool_id: u64,
    length: u64,
}

pub fn read(path: &Path, mut visit: impl FnMut(Record<'_>) -> ControlFlow<()>) -> Result<Losses> {
    let mut lines = Lines::open(path)?;
    let mut losses = Losses::new(path);
    while let Some(line) = lines.next_line()? {
        let text = line.text.trim();
        if text.is_empty() || (losses.records() == 0 && !text.starts_with('{')) {
            continue;
        }
        losses.read(1);
        match serde_json::from_str::<RecordFields>(text) {
            Ok(fields) if fields.record().is_some_and(|record| visit(record).is_break()) => return Ok(losses),
            Ok(_) => {}
            Err(error) if error.is_eof() && line.unterminated => losses.cut_at(line.number),
            Err(error) => losses.skip(line.number, || error.to_string().replace("line 1 column", "column")),
        }
    }
    if lines.losses().is_cut() {
        losses.cut_at(0);
    }
    Ok(losses)
}

impl RecordFields<'_> {
    fn record(&self) -> Option<Record<'_>> {
        let device = self.physical_device_ordinal;
        let (operation, ticks) = (Operation::named(&self.op), (self.start_tick, self.end_tick));
        Some(match &*self.record_type {
            "session" if self.event.as_deref() == Some("begin") => Record::SessionBegin,
            "session" => Record::SessionEnd(self.session_status_code),
            "diagnostic" if self.dropped_records > 0 || self.category.as_deref() == Some("truncated_chunk") => {
                Record::Dropped(self.dropped_records)
            }
            "queue" => Record::Queue(self.queue()),
            "executable_function" | "executable_export" => Record::Function(self.function(), self.name.as_deref()?),
            "host_execution_event" => {
                let [start, end] =
                    [self.start_host_time_ns, self.end_host_time_ns].map(|ns| ns.unwrap_or(-1).cast_unsigned());
                self.span(Clock::Host, operation, (start, end))
            }
            "dispatch_event" => self.span(Clock::Device, Operation::DISPATCH, ticks),
            "queue_device_event" => self.span(Clock::Device, operation.as_envelope(), ticks),
            "clock_correlation" => Record::Clock(ClockSample {
                device,
                id: self.sample_id,
                flags: self.flags,
                tick: self.device_tick,
                cpu_ns: self.host_cpu_timestamp_ns,
                bracket: (self.host_time_begin_ns.cast_unsigned(), self.host_time_end_ns.cast_unsigned()),
            }),
            "queue_event" => Record::Submit(Submit {
                operation,
                strategy: (0..)
                    .zip(STRATEGIES)
                    .find(|&(_, name)| Some(name) == self.dependency_strategy.as_deref())
                    .map_or(u32::MAX, |(number, _)| number),
                queue: self.queue(),
                submission: self.submission_id,
                host_ns: self.host_time_ns,
                bytes: self.payload_length,
            }),
            "memory_event" => Record::Memory(MemoryEvent {
                kind: self.event_type_value,
                flags: self.flags,
                device,
                allocation: self.allocation_id,
                pool: self.pool_id,
                bytes: self.length,
            }),
            other if UNUSED.iter().any(|prefix| other.starts_with(prefix)) => return None,
            _ => Record::Unknown,
        })
    }

    fn queue(&self) -> Queue {
        Queue { device: self.physical_device_ordinal, ordinal: self.queue_ordinal, stream: self.stream_id }
    }

    fn function(&self) -> FunctionId {
        FunctionId { executable: self.executable_id, ordinal: self.function_ordinal }
    }

    fn span(&self, clock: Clock, operation: Operation, (start, end): (u64, u64)) -> Record<'_> {
        let details = Details {
            event: self.event_id,
            workgroups: self.workgroup_count,
            bytes: self.payload_length,
            tiles: self.tile_count,
            tile_time_ns: self.tile_duration_sum_ns.max(0).cast_unsigned(),
        };
        let (queue, function) = (self.queue(), self.function());
        let (submission, command_buffer) = (self.submission_id, self.command_buffer_id);
        Record::Span(Timed { clock, operation, queue, submission, command_buffer, function, start, end, details })
    }
}
