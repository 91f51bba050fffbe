//! One submission, and the spans that wait for its `execute`.

use wmk_plugin_api::{Attribute, Sink, Span, SpanId, StringId, TrackId, Value};

use super::catalogue::ROUNDING_NS;
use crate::clock::Fit;
use crate::record::{Queue, Timed};

pub const ARGUMENTS: [&str; 9] = [
    "event",
    "submission",
    "command_buffer",
    "workgroups_x",
    "workgroups_y",
    "workgroups_z",
    "bytes",
    "tiles",
    "tile_time_ns",
];

/// The ids of [`ARGUMENTS`], where arguments are wanted.
pub type Keys = Option<[StringId; ARGUMENTS.len()]>;
type Arguments = [u64; ARGUMENTS.len()];

#[inline]
pub fn arguments(timed: &Timed) -> Arguments {
    let Timed { submission, command_buffer, details, .. } = *timed;
    let [x, y, z] = details.workgroups.map(u64::from);
    [details.event, submission, command_buffer, x, y, z, details.bytes, details.tiles, details.tile_time_ns]
}

pub fn send_arguments(span: SpanId, keys: &Keys, values: &Arguments, sink: &mut Sink) {
    for (&key, &value) in keys.iter().flatten().zip(values).filter(|&(_, &value)| value != 0) {
        sink.attribute(Attribute::new(span, key, Value::Unsigned(value)));
    }
}

pub struct Submission {
    pub key: (Queue, u64),
    pub track: TrackId,
    pub fit: Option<Fit>,
    pub submitted_ns: Option<i64>,
    /// The `execute` span, once it is sent.
    pub envelope: Option<Span>,
    pub held: Vec<Span>,
    /// One for each held span, or none at all.
    pub held_arguments: Vec<Arguments>,
    /// Its start and id.
    pub first_dispatch: Option<(i64, SpanId)>,
}

impl Submission {
    pub fn new(key: (Queue, u64), track: TrackId, fit: Option<Fit>) -> Self {
        Self {
            key,
            track,
            fit,
            submitted_ns: None,
            envelope: None,
            held: Vec::new(),
            held_arguments: Vec::new(),
            first_dispatch: None,
        }
    }

    /// Sends the held spans, each under the `execute` if it lies within it.
    pub fn release(&mut self, keys: &Keys, sink: &mut Sink) {
        let slack = if self.fit.is_some() { ROUNDING_NS } else { 0 };
        let bounds = self.envelope.map(|envelope| (envelope.id, envelope.start, envelope.end().saturating_add(slack)));
        let (parent, from, to) = bounds.unwrap_or((SpanId::NONE, 0, 0));
        let mut first = self.first_dispatch;
        for (index, span) in self.held.iter().enumerate() {
            let is_within = from <= span.start && span.end() <= to;
            let id = sink.span(span.under(if is_within { parent } else { SpanId::NONE }));
            if first.is_none_or(|(start, _)| span.start < start) && span.subject.as_operator().is_some() {
                first = Some((span.start, id));
            }
            if let Some(values) = self.held_arguments.get(index) {
                send_arguments(id, keys, values, sink);
            }
        }
        self.first_dispatch = first;
        self.held.clear();
        self.held_arguments = Vec::new();
    }
}
