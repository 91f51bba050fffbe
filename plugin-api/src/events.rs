//! The bulk lane: fixed-layout records, in the machine's byte order, that cross the boundary in batches.
//!
//! A batch states its kind and record size. A reader ignores kinds that it doesn't know, and bytes past the fields
//! that it knows, so kinds can be added and records can grow.

use bytemuck::{Pod, Zeroable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Stands for "none" in every 32-bit id.
pub const NONE: u32 = u32::MAX;

/// The longest duration, and largest cycle count, of one event: 2^53, or 104 days. Plugins count longer ones as invalid.
pub const MAX_DURATION: i64 = 1 << 53;

const SCOPE_BIT: u32 = 1 << 31;

/// An operator or a scope of the profile: an index into its list, plus 2^31 for a scope.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable, Serialize, Deserialize, JsonSchema,
)]
#[repr(transparent)]
pub struct Subject(u32);

impl Subject {
    /// The operator at `index`.
    pub const fn operator(index: u32) -> Self {
        Self(index)
    }

    /// The scope at `index`.
    pub const fn scope(index: u32) -> Self {
        Self(index | SCOPE_BIT)
    }

    /// The index of the operator, if this is one.
    #[inline]
    pub fn as_operator(self) -> Option<usize> {
        (self.0 & SCOPE_BIT == 0).then_some(self.0 as usize)
    }

    /// The index of the scope, if this is one.
    #[inline]
    pub fn as_scope(self) -> Option<usize> {
        (self.0 & SCOPE_BIT != 0).then_some((self.0 & !SCOPE_BIT) as usize)
    }
}

/// An index into the profile's tracks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct TrackId(pub u32);

/// An index into the profile's strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct StringId(pub u32);

/// Names a span within its profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct SpanId(pub u32);

impl SpanId {
    /// No span.
    pub const NONE: Self = Self(NONE);
}

/// A record of the bulk lane.
pub trait Record: Pod {
    /// The kind that its batches state.
    const KIND: u32;
}

/// One call of an operator or scope, with timestamps. Spans may be sent in any order.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct Span {
    /// In the track's timebase.
    pub start: i64,
    /// In the track's timebase, children included. From 0 to [`MAX_DURATION`].
    pub duration: i64,
    /// Unique within the profile. [`Sink::span`](crate::Sink::span) assigns one if it is none.
    pub id: SpanId,
    /// The span, on any track, that contains this one and gives up its time to it; or none.
    pub parent: SpanId,
    /// Its lane.
    pub track: TrackId,
    /// What was called.
    pub subject: Subject,
    /// The run that it belongs to, or [`NONE`].
    pub run: u32,
    /// [`Span::ECHO`], or 0.
    pub flags: u32,
}

impl Span {
    /// The same work again on a second track, such as a kernel on its stream. It is drawn, but has no cost.
    pub const ECHO: u32 = 1;

    /// A span with no parent and no run.
    #[inline]
    pub fn new(subject: Subject, track: TrackId, start: i64, duration: i64) -> Self {
        Self { start, duration, id: SpanId::NONE, parent: SpanId::NONE, track, subject, run: NONE, flags: 0 }
    }

    /// The span, in the given run.
    #[inline]
    pub fn in_run(self, run: u32) -> Self {
        Self { run, ..self }
    }

    /// The span, as a child of `parent`.
    #[inline]
    pub fn under(self, parent: SpanId) -> Self {
        Self { parent, ..self }
    }

    /// Where it ends.
    #[inline]
    pub fn end(&self) -> i64 {
        self.start.saturating_add(self.duration)
    }

    /// Whether it has [`Span::ECHO`] set.
    #[inline]
    pub fn is_echo(&self) -> bool {
        self.flags & Self::ECHO != 0
    }
}

/// One call of an operator or scope, without timestamps. Samples are sent in the order of execution.
///
/// An operator's sample is its self cost; a scope's includes its children.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct Sample {
    /// Up to [`MAX_DURATION`], or [`Sample::UNKNOWN`].
    pub time_ns: i64,
    /// Up to [`MAX_DURATION`], or [`Sample::UNKNOWN`].
    pub cycles: i64,
    /// What was called.
    pub subject: Subject,
    /// The run that it belongs to, or [`NONE`].
    pub run: u32,
}

impl Sample {
    /// A time or cycle count that the source doesn't give.
    pub const UNKNOWN: i64 = -1;

    /// A call that took `time_ns`.
    pub fn time(subject: Subject, time_ns: i64) -> Self {
        Self { time_ns, cycles: Self::UNKNOWN, subject, run: NONE }
    }

    /// A call that took `cycles`.
    pub fn cycles(subject: Subject, cycles: i64) -> Self {
        Self { time_ns: Self::UNKNOWN, cycles, subject, run: NONE }
    }

    /// The sample, in the given run.
    pub fn in_run(self, run: u32) -> Self {
        Self { run, ..self }
    }
}

/// Links a launch on the host to the work that it started.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct Flow {
    /// The launch.
    pub from: SpanId,
    /// The dispatch.
    pub to: SpanId,
}

impl Flow {
    /// A link between two spans.
    pub fn new(from: SpanId, to: SpanId) -> Self {
        Self { from, to }
    }
}

/// One argument of a span.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Attribute {
    bits: u64,
    /// The span that it describes.
    pub span: SpanId,
    /// Its name.
    pub key: StringId,
    kind: u32,
    reserved: u32,
}

/// The value of an [`Attribute`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// Kind 0.
    Text(StringId),
    /// Kind 1.
    Signed(i64),
    /// Kind 2.
    Unsigned(u64),
    /// Kind 3.
    Float(f64),
}

impl Attribute {
    /// An argument of `span`.
    pub fn new(span: SpanId, key: StringId, value: Value) -> Self {
        let (kind, bits) = match value {
            Value::Text(id) => (0, u64::from(id.0)),
            Value::Signed(number) => (1, number.cast_unsigned()),
            Value::Unsigned(number) => (2, number),
            Value::Float(number) => (3, number.to_bits()),
        };
        Self { bits, span, key, kind, reserved: 0 }
    }

    /// Its value, unless that is of a later protocol's kind.
    pub fn value(&self) -> Option<Value> {
        match self.kind {
            0 => Some(Value::Text(StringId(u32::try_from(self.bits).unwrap_or(NONE)))),
            1 => Some(Value::Signed(self.bits.cast_signed())),
            2 => Some(Value::Unsigned(self.bits)),
            3 => Some(Value::Float(f64::from_bits(self.bits))),
            _ => None,
        }
    }
}

/// A counter's value from one moment on.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct CounterSample {
    /// In the track's timebase.
    pub time: i64,
    /// In the track's unit; finite.
    pub value: f64,
    /// A counter track.
    pub track: TrackId,
    reserved: u32,
}

impl CounterSample {
    /// A reading of the counter on `track`.
    pub fn new(track: TrackId, time: i64, value: f64) -> Self {
        Self { time, value, track, reserved: 0 }
    }
}

impl Record for Span {
    const KIND: u32 = 1;
}

impl Record for Sample {
    const KIND: u32 = 2;
}

impl Record for Flow {
    const KIND: u32 = 3;
}

impl Record for Attribute {
    const KIND: u32 = 4;
}

impl Record for CounterSample {
    const KIND: u32 = 5;
}
