//! What a bundle and its export both hold.

pub enum Record<'a> {
    /// The HAL driver, such as `local-task` or `vulkan`. The export lacks it.
    Driver(&'a str),
    SessionBegin,
    /// With its status, of which 0 is success.
    SessionEnd(u32),
    /// The recorder lost this many records, or an unknown number if 0.
    Dropped(u64),
    Unknown,
    Queue(Queue),
    Function(FunctionId, &'a str),
    Span(Timed),
    Clock(ClockSample),
    Submit(Submit),
    Memory(MemoryEvent),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Queue {
    pub device: u32,
    pub ordinal: u32,
    pub stream: u64,
}

/// A CPU build has one executable with many functions, and a Vulkan build many executables with one each.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct FunctionId {
    pub executable: u64,
    pub ordinal: u32,
}

/// A kind of queue operation, by IREE's number.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operation(pub u32);

impl Operation {
    pub const DISPATCH: Self = Self(2);
    pub const EXECUTE: Self = Self(3);
    const NAMES: [&str; 12] = [
        "unknown",
        "barrier",
        "dispatch",
        "execute",
        "copy",
        "fill",
        "update",
        "read",
        "write",
        "alloca",
        "dealloca",
        "host_call",
    ];

    /// Numbers of a later version are all `unknown`.
    pub fn new(number: u32) -> Self {
        Self(if (number as usize) < Self::NAMES.len() { number } else { 0 })
    }

    pub fn named(name: &str) -> Self {
        Self(Self::NAMES.iter().position(|&known| known == name).unwrap_or(0) as u32)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self.0 as usize]
    }

    /// A queue times a lone dispatch as a whole too. That span holds the dispatch, as an `execute` holds several.
    pub fn as_envelope(self) -> Self {
        if self == Self::DISPATCH { Self::EXECUTE } else { self }
    }

    pub fn moves_data(self) -> bool {
        matches!(self.name(), "copy" | "fill" | "update" | "read" | "write")
    }
}

/// How a submission waited for its dependencies, by IREE's number.
pub const STRATEGIES: [&str; 4] = ["none", "inline", "device_barrier", "software_defer"];

/// Whose clock timed a span.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Clock {
    /// Nanoseconds, as the bits of a signed number.
    #[default]
    Host,
    /// Ticks.
    Device,
}

/// A dispatch, or another operation with a start and an end.
#[derive(Clone, Copy, Default)]
pub struct Timed {
    pub clock: Clock,
    pub operation: Operation,
    pub queue: Queue,
    pub submission: u64,
    /// 0 for an operation that was submitted on its own.
    pub command_buffer: u64,
    pub function: FunctionId,
    pub start: u64,
    pub end: u64,
    pub details: Details,
}

impl Timed {
    #[inline]
    pub fn is_valid(&self) -> bool {
        self.start <= self.end
            && match self.clock {
                Clock::Host => self.end.cast_signed() >= 0,
                Clock::Device => self.start != 0,
            }
    }
}

/// Zero stands for what a record doesn't have.
#[derive(Clone, Copy, Default)]
pub struct Details {
    pub event: u64,
    pub workgroups: [u32; 3],
    pub bytes: u64,
    pub tiles: u64,
    pub tile_time_ns: u64,
}

#[derive(Clone, Copy)]
pub struct ClockSample {
    pub device: u32,
    pub id: u64,
    pub flags: u32,
    pub tick: u64,
    /// By the driver's own clock on the host.
    pub cpu_ns: u64,
    /// IREE's host clock just before and after the sample.
    pub bracket: (u64, u64),
}

/// An operation as it was handed to a queue.
pub struct Submit {
    pub operation: Operation,
    pub strategy: u32,
    pub queue: Queue,
    pub submission: u64,
    pub host_ns: i64,
    pub bytes: u64,
}

pub struct MemoryEvent {
    pub kind: u32,
    pub flags: u32,
    pub device: u32,
    pub allocation: u64,
    pub pool: u64,
    pub bytes: u64,
}

pub fn device_name(device: u32) -> String {
    format!("device {device}")
}
