//! The layout of each chunk's items. A later version may make an item longer, but not move its fields.

use crate::record::{Clock, ClockSample, Details, FunctionId, MemoryEvent, Operation, Queue, Record, Submit, Timed};

/// Reads numbers at any alignment, from bytes whose length the caller has checked.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl Fields<'_> {
    #[inline]
    fn bytes<const N: usize>(self, at: usize) -> [u8; N] {
        let mut bytes = [0; N];
        bytes.copy_from_slice(&self.0[at..at + N]);
        bytes
    }

    #[inline]
    pub fn u16(self, at: usize) -> u16 {
        u16::from_le_bytes(self.bytes(at))
    }

    #[inline]
    pub fn u32(self, at: usize) -> u32 {
        u32::from_le_bytes(self.bytes(at))
    }

    #[inline]
    pub fn u64(self, at: usize) -> u64 {
        u64::from_le_bytes(self.bytes(at))
    }

    #[inline]
    fn triple(self, at: usize) -> [u32; 3] {
        [self.u32(at), self.u32(at + 4), self.u32(at + 8)]
    }

    #[inline]
    fn queue(self, device_at: usize, stream_at: usize) -> Queue {
        Queue { device: self.u32(device_at), ordinal: self.u32(device_at + 4), stream: self.u64(stream_at) }
    }
}

#[derive(Clone, Copy)]
pub enum Chunk {
    Queues,
    Functions,
    HostSpans,
    Dispatches,
    DeviceSpans,
    Clocks,
    Submits,
    Memory,
    /// Known, and of no use to the profile.
    Unused,
}

/// The kinds that are [`Chunk::Unused`].
const UNUSED: &[&str] = &[
    "session",
    "devices",
    "executables",
    "command-buffers",
    "command-operations",
    "command-region-events",
    "event-relationships",
    "executable-code-objects",
    "executable-code-object-loads",
    "executable-traces",
    "counter-sets",
    "counters",
    "counter-samples",
    "device-metric-sources",
    "device-metric-descriptors",
    "device-metric-samples",
];

impl Chunk {
    pub fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"queues" => Self::Queues,
            // Renamed in May 2026, with no change of version.
            b"executable-functions" | b"executable-exports" => Self::Functions,
            b"host-execution-events" => Self::HostSpans,
            b"dispatch-events" => Self::Dispatches,
            b"queue-device-events" => Self::DeviceSpans,
            b"clock-correlations" => Self::Clocks,
            b"queue-events" => Self::Submits,
            b"memory-events" => Self::Memory,
            _ => return UNUSED.iter().any(|unused| unused.as_bytes() == name).then_some(Self::Unused),
        })
    }

    pub fn least_item_bytes(self) -> usize {
        match self {
            Self::Queues => 24,
            Self::Functions => 64,
            Self::HostSpans => 152,
            Self::Dispatches => 88,
            Self::DeviceSpans => 96,
            Self::Clocks => 72,
            Self::Submits => 104,
            Self::Memory => 160,
            Self::Unused => 4,
        }
    }

    /// `queue` is the enclosing record's. `None` for a function whose name doesn't fit its item or isn't text.
    #[inline(always)]
    pub fn decode(self, item: Fields<'_>, queue: Queue) -> Option<Record<'_>> {
        Some(match self {
            Self::Queues => Record::Queue(item.queue(4, 16)),
            Self::Functions => {
                let name = std::str::from_utf8(item.0[64..].get(..item.u32(44) as usize)?).ok()?;
                Record::Function(FunctionId { executable: item.u64(8), ordinal: item.u32(16) }, name)
            }
            Self::HostSpans => Record::Span(host_span(item)),
            Self::Dispatches => Record::Span(dispatch(item, queue)),
            Self::DeviceSpans => Record::Span(device_span(item)),
            Self::Clocks => Record::Clock(ClockSample {
                flags: item.u32(4),
                device: item.u32(8),
                id: item.u64(16),
                tick: item.u64(24),
                cpu_ns: item.u64(32),
                bracket: (item.u64(56), item.u64(64)),
            }),
            Self::Submits => Record::Submit(Submit {
                operation: Operation::new(item.u32(4)),
                strategy: item.u32(12),
                host_ns: item.u64(24).cast_signed(),
                submission: item.u64(32),
                queue: item.queue(64, 56),
                bytes: item.u64(88),
            }),
            Self::Memory => Record::Memory(MemoryEvent {
                kind: item.u32(4),
                flags: item.u32(8),
                allocation: item.u64(32),
                pool: item.u64(40),
                device: item.u32(64),
                bytes: item.u64(104),
            }),
            Self::Unused => Record::Unknown,
        })
    }
}

#[inline(always)]
fn host_span(item: Fields) -> Timed {
    let item = Fields(&item.0[..152]);
    Timed {
        clock: Clock::Host,
        operation: Operation::new(item.u32(4)),
        submission: item.u64(24),
        command_buffer: item.u64(32),
        function: FunctionId { executable: item.u64(40), ordinal: item.u32(76) },
        queue: item.queue(64, 56),
        start: item.u64(104),
        end: item.u64(112),
        details: Details {
            event: item.u64(16),
            workgroups: item.triple(80),
            bytes: item.u64(120),
            tiles: item.u64(128),
            tile_time_ns: item.u64(136).cast_signed().max(0).cast_unsigned(),
        },
    }
}

#[inline(always)]
fn dispatch(item: Fields, queue: Queue) -> Timed {
    Timed {
        clock: Clock::Device,
        operation: Operation::DISPATCH,
        submission: item.u64(16),
        command_buffer: item.u64(24),
        function: FunctionId { executable: item.u64(32), ordinal: item.u32(44) },
        queue,
        start: item.u64(72),
        end: item.u64(80),
        details: Details { event: item.u64(8), workgroups: item.triple(48), ..Details::default() },
    }
}

fn device_span(item: Fields) -> Timed {
    Timed {
        clock: Clock::Device,
        operation: Operation::new(item.u32(4)).as_envelope(),
        submission: item.u64(24),
        command_buffer: item.u64(32),
        function: FunctionId::default(),
        queue: item.queue(64, 48),
        start: item.u64(80),
        end: item.u64(88),
        details: Details { event: item.u64(16), bytes: item.u64(56), ..Details::default() },
    }
}
