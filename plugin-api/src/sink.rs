//! Where a plugin puts what it reads.

use crate::{Attribute, CounterSample, Flow, Message, Profile, Record, Sample, Span, SpanId};

/// Small enough to stay in the processor's cache while the host copies it.
const BATCH_RECORDS: usize = 2048;

/// The two lanes from a plugin to its host.
pub trait Transport {
    /// Sends one JSON [`Message`].
    fn message(&mut self, json: &[u8]);
    /// Sends records of one kind, each `record_size` bytes long.
    fn batch(&mut self, kind: u32, record_size: u32, bytes: &[u8]);
}

/// Takes a profile's events, then the profile itself. An import may send any number of profiles, one after another.
pub struct Sink<'a> {
    transport: &'a mut dyn Transport,
    pending: crate::Events,
    next_span: u32,
}

impl<'a> Sink<'a> {
    /// A sink that sends through `transport`.
    pub fn new(transport: &'a mut dyn Transport) -> Self {
        Self { transport, pending: crate::Events::default(), next_span: 0 }
    }

    /// An id for a span that will be sent later, so that its children can name it now. Ids count up from 0 in each
    /// profile.
    #[inline]
    pub fn reserve_span(&mut self) -> SpanId {
        let id = SpanId(self.next_span);
        self.next_span = self.next_span.saturating_add(1);
        id
    }

    /// Sends a span, and returns its id. Within a profile, either take every id from this sink or choose them all.
    #[inline]
    pub fn span(&mut self, mut span: Span) -> SpanId {
        if span.id == SpanId::NONE {
            span.id = self.reserve_span();
        }
        queue(self.transport, &mut self.pending.spans, span);
        span.id
    }

    /// Sends a call that has no timestamps.
    #[inline]
    pub fn sample(&mut self, sample: Sample) {
        queue(self.transport, &mut self.pending.samples, sample);
    }

    /// Sends a link from a launch to its dispatch.
    #[inline]
    pub fn flow(&mut self, flow: Flow) {
        queue(self.transport, &mut self.pending.flows, flow);
    }

    /// Sends an argument of a span.
    #[inline]
    pub fn attribute(&mut self, attribute: Attribute) {
        queue(self.transport, &mut self.pending.attributes, attribute);
    }

    /// Sends a counter's reading.
    #[inline]
    pub fn counter(&mut self, sample: CounterSample) {
        queue(self.transport, &mut self.pending.counters, sample);
    }

    /// Ends a profile, which owns every event sent since the one before. Metrics that are not finite are left out.
    pub fn profile(&mut self, mut profile: Profile) {
        flush(self.transport, &mut self.pending.spans);
        flush(self.transport, &mut self.pending.samples);
        flush(self.transport, &mut self.pending.flows);
        flush(self.transport, &mut self.pending.attributes);
        flush(self.transport, &mut self.pending.counters);
        for values in profile.operators.iter_mut().map(|operator| &mut operator.metrics).chain([&mut profile.figures]) {
            values.retain(|_, value| value.is_finite());
        }
        self.next_span = 0;
        send(self.transport, &Message { profile: Some(profile), ..Message::default() });
    }

    /// Forgets every event sent since the last profile, as when a file turns out to be broken half-way.
    pub fn discard(&mut self) {
        self.pending = crate::Events::default();
        self.next_span = 0;
        send(self.transport, &Message { discard: true, ..Message::default() });
    }
}

#[inline]
fn queue<R: Record>(transport: &mut dyn Transport, pending: &mut Vec<R>, record: R) {
    pending.push(record);
    if pending.len() == BATCH_RECORDS {
        flush(transport, pending);
    }
}

fn flush<R: Record>(transport: &mut dyn Transport, pending: &mut Vec<R>) {
    if !pending.is_empty() {
        transport.batch(R::KIND, size_of::<R>() as u32, bytemuck::cast_slice(pending));
        pending.clear();
    }
}

pub(crate) fn send(transport: &mut dyn Transport, message: &Message) {
    // Only a path that isn't Unicode can fail to serialise.
    let json = serde_json::to_vec(message).unwrap_or_else(|error| {
        serde_json::json!({"error": crate::Error::invalid(error.to_string())}).to_string().into_bytes()
    });
    transport.message(&json);
}
