//! The receiving end of both lanes.

use std::ops::ControlFlow;

use crate::{
    Attribute, Capture, CounterSample, Error, Events, Flow, LogLevel, Message, Record, Result, Sample, Span, Transport,
};

/// The most records of one kind in one profile.
const MAX_RECORDS: usize = 200_000_000;
/// The longest JSON message.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// Gathers what a plugin sends during one call. It hands on each profile as it ends, and logs to `tracing`.
pub struct Collector<F> {
    on_capture: F,
    events: Events,
    spans_set_aside: usize,
    outcome: Option<Result<serde_json::Value>>,
    breach: Option<String>,
}

impl<F: FnMut(Capture)> Collector<F> {
    /// A collector that calls `on_capture` with each profile. It doesn't validate them.
    pub fn new(on_capture: F) -> Self {
        Self { on_capture, events: Events::default(), spans_set_aside: 0, outcome: None, breach: None }
    }

    /// How the plugin has broken the protocol so far, if it has. Everything after that is ignored.
    pub fn breach(&self) -> Option<&str> {
        self.breach.as_deref()
    }

    /// For the host, which keeps some of a profile's spans in a form of its own. They count towards the limit.
    #[doc(hidden)]
    pub fn set_aside(&mut self, spans: usize) {
        self.spans_set_aside += spans;
    }

    /// Whether it has spans of a profile that is still to come.
    #[doc(hidden)]
    pub fn holds_spans(&self) -> bool {
        !self.events.spans.is_empty() && !self.has_failed()
    }

    fn has_failed(&self) -> bool {
        self.breach.is_some() || matches!(self.outcome, Some(Err(_)))
    }

    /// Ends the call with the plugin's own answer.
    ///
    /// # Errors
    /// How the plugin broke the protocol.
    pub fn finish(self) -> Result<Result<serde_json::Value>, String> {
        match (self.breach, self.outcome) {
            (Some(breach), _) => Err(breach),
            (None, None) => Err("the call ended with no reply".to_owned()),
            (None, Some(Ok(_))) if self.events != Events::default() => {
                Err("events were sent with no profile after them".to_owned())
            }
            (None, Some(outcome)) => Ok(outcome),
        }
    }

    fn take_message(&mut self, json: &[u8]) -> ControlFlow<String> {
        let message = parse(json)?;
        if let Some(log) = message.log {
            match log.level {
                LogLevel::Error => tracing::error!("{}", log.message),
                LogLevel::Warn => tracing::warn!("{}", log.message),
                LogLevel::Info => tracing::info!("{}", log.message),
                LogLevel::Debug => tracing::debug!("{}", log.message),
            }
        }
        let outcome = message.error.map(Err).or(message.reply.map(Ok));
        if self.outcome.is_some() && (outcome.is_some() || message.profile.is_some()) {
            // The first error is the cause of whatever follows it.
            return match self.outcome {
                Some(Err(_)) => ControlFlow::Continue(()),
                _ => ControlFlow::Break("a message came after the reply".to_owned()),
            };
        }
        if message.discard || message.profile.is_some() {
            self.spans_set_aside = 0;
        }
        if message.discard {
            self.events = Events::default();
        }
        if let Some(profile) = message.profile {
            (self.on_capture)(Capture::new(profile, std::mem::take(&mut self.events)));
        }
        self.outcome = self.outcome.take().or(outcome);
        ControlFlow::Continue(())
    }
}

impl<F: FnMut(Capture)> Transport for Collector<F> {
    fn message(&mut self, json: &[u8]) {
        if self.breach.is_none() {
            self.breach = self.take_message(json).break_value();
        }
    }

    fn batch(&mut self, kind: u32, record_size: u32, bytes: &[u8]) {
        if self.has_failed() {
            return;
        }
        let (events, size) = (&mut self.events, record_size as usize);
        let appended = match kind {
            Span::KIND => append(&mut events.spans, size, bytes).map(|kept| kept + self.spans_set_aside),
            Sample::KIND => append(&mut events.samples, size, bytes),
            Flow::KIND => append(&mut events.flows, size, bytes),
            Attribute::KIND => append(&mut events.attributes, size, bytes),
            CounterSample::KIND => append(&mut events.counters, size, bytes),
            _ => Ok(0),
        };
        match appended {
            Ok(count) if count > MAX_RECORDS => {
                self.events = Events::default();
                let message = format!("the capture holds more than {MAX_RECORDS} events; capture a shorter run");
                self.outcome = Some(Err(Error::limit(message)));
            }
            Ok(_) => {}
            Err(breach) => self.breach = Some(breach),
        }
    }
}

/// Outside the generic collector, so that the parser of profiles is compiled once, with this crate's optimisation.
fn parse(json: &[u8]) -> ControlFlow<String, Message> {
    if json.len() > MAX_MESSAGE_BYTES {
        return ControlFlow::Break(format!("a message is longer than {MAX_MESSAGE_BYTES} bytes"));
    }
    match serde_json::from_slice(json) {
        Ok(message) => ControlFlow::Continue(message),
        Err(error) => ControlFlow::Break(format!("a message is malformed: {error}")),
    }
}

/// Returns how many records there are now.
fn append<R: Record>(records: &mut Vec<R>, size: usize, bytes: &[u8]) -> Result<usize, String> {
    let known = size_of::<R>();
    if size < known || !bytes.len().is_multiple_of(size) {
        let (kind, length) = (R::KIND, bytes.len());
        return Err(format!("a batch of kind {kind} has {length} bytes in records of {size}; a record needs {known}"));
    }
    match bytemuck::try_cast_slice(bytes) {
        Ok(aligned) if size == known => records.extend_from_slice(aligned),
        _ => records.extend(bytes.chunks_exact(size).map(|record| bytemuck::pod_read_unaligned::<R>(&record[..known]))),
    }
    Ok(records.len())
}
