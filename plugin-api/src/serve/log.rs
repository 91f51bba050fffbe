//! Forwards `tracing` events to the host: a cdylib has its own copy of `tracing`, which the host can't see.

use std::fmt::{Debug, Write};
use std::sync::Once;

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber, span};

use super::boundary::ToHost;
use crate::{Log, LogLevel, Message};

/// Starts forwarding. The first request's level holds for the process.
pub(super) fn forward(level: LogLevel) {
    static START: Once = Once::new();
    // A plugin that set a subscriber of its own keeps it.
    START.call_once(|| drop(tracing::subscriber::set_global_default(Forwarder(level))));
}

struct Forwarder(LogLevel);

fn level_of(metadata: &Metadata) -> LogLevel {
    match *metadata.level() {
        Level::ERROR => LogLevel::Error,
        Level::WARN => LogLevel::Warn,
        Level::INFO => LogLevel::Info,
        _ => LogLevel::Debug,
    }
}

impl Subscriber for Forwarder {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && level_of(metadata) <= self.0
    }

    fn event(&self, event: &Event) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        let log = Log { level: level_of(event.metadata()), message };
        crate::sink::send(&mut ToHost, &Message { log: Some(log), ..Message::default() });
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
