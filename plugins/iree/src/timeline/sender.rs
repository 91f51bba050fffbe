//! Sending a span, with its arguments where they are wanted.

use wmk_plugin_api::{Attribute, Profile, Sink, Span, SpanId, StringId, Value};

use crate::record::Timed;

const KEYS: [&str; 9] = [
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

/// A span that has no id yet.
pub struct Entry {
    pub span: Span,
    /// In the order of [`KEYS`].
    arguments: Option<Box<[u64; KEYS.len()]>>,
}

pub struct Sender {
    keys: Option<[StringId; KEYS.len()]>,
    /// An empty list with room, so that each submission needn't grow its own.
    pub spare: Vec<Entry>,
}

impl Sender {
    pub fn new(attributes: bool, profile: &mut Profile) -> Self {
        Self { keys: attributes.then(|| KEYS.map(|key| profile.add_string(key))), spare: Vec::new() }
    }

    #[inline]
    pub fn entry(&self, span: Span, timed: &Timed) -> Entry {
        let arguments = self.keys.is_some().then(|| {
            let Timed { submission, command_buffer, details, .. } = *timed;
            let [x, y, z] = details.workgroups.map(u64::from);
            Box::new([
                details.event,
                submission,
                command_buffer,
                x,
                y,
                z,
                details.bytes,
                details.tiles,
                details.tile_time_ns,
            ])
        });
        Entry { span, arguments }
    }

    #[inline]
    pub fn send(&self, entry: Entry, sink: &mut Sink) -> SpanId {
        let id = sink.span(entry.span);
        if let (Some(keys), Some(values)) = (&self.keys, entry.arguments) {
            for (&key, value) in keys.iter().zip(*values).filter(|&(_, value)| value != 0) {
                sink.attribute(Attribute::new(id, key, Value::Unsigned(value)));
            }
        }
        id
    }
}
