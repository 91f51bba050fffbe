//! Where `tracing` goes: events to a log, and spans to `--self-profile`.

use std::fmt::{Debug, Write};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber, span};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, SpanRef};
use tracing_subscriber::{Layer, Registry};
use wmk_plugin_api::LogLevel;

use crate::system::console;
use crate::system::threads::lock;

/// How much to record. Workers get their parent's.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Verbosity {
    pub level: LogLevel,
    pub self_profile: bool,
}

/// One span of wmk's own work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timing {
    /// The names of its ancestors, outermost first, then its own.
    pub path: Vec<String>,
    pub duration_ns: u64,
}

static VERBOSITY: OnceLock<Verbosity> = OnceLock::new();
static TIMINGS: Mutex<Vec<Timing>> = Mutex::new(Vec::new());

pub fn start(verbosity: Verbosity, log: fn(LogLevel, &str)) {
    if VERBOSITY.set(verbosity).is_ok() {
        let _ = tracing::subscriber::set_global_default(Registry::default().with(Recorder { verbosity, log }));
    }
}

pub fn verbosity() -> Verbosity {
    VERBOSITY.get().copied().unwrap_or_default()
}

/// Prints a line of log, if its level was asked for.
pub fn to_console(level: LogLevel, message: &str) {
    match level {
        LogLevel::Error | LogLevel::Warn => console::warn(message),
        _ if level <= verbosity().level && !message.is_empty() => console::note(message),
        _ => {}
    }
}

/// The spans that have ended, in the order that they did.
pub fn take_timings() -> Vec<Timing> {
    std::mem::take(&mut lock(&TIMINGS))
}

/// Puts a worker's spans under the span that is waiting for it.
pub fn adopt(timings: Vec<Timing>) {
    let ancestors = tracing::Span::current()
        .with_subscriber(|(id, dispatch)| Some(path_of(&dispatch.downcast_ref::<Registry>()?.span(id)?)))
        .flatten()
        .unwrap_or_default();
    let adopted = timings.into_iter().map(|timing| Timing { path: [&ancestors[..], &timing.path].concat(), ..timing });
    lock(&TIMINGS).extend(adopted);
}

fn path_of<'a>(span: &SpanRef<'a, impl LookupSpan<'a>>) -> Vec<String> {
    span.scope().from_root().map(|span| span.name().to_owned()).collect()
}

fn level_of(metadata: &Metadata) -> LogLevel {
    [(Level::ERROR, LogLevel::Error), (Level::WARN, LogLevel::Warn), (Level::INFO, LogLevel::Info)]
        .into_iter()
        .find_map(|(theirs, ours)| (*metadata.level() == theirs).then_some(ours))
        .unwrap_or(LogLevel::Debug)
}

struct Recorder {
    verbosity: Verbosity,
    log: fn(LogLevel, &str),
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        if metadata.is_span() { self.verbosity.self_profile } else { level_of(metadata) <= self.verbosity.level }
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| write!(message, "{value:?}").unwrap_or_default());
        (self.log)(level_of(event.metadata()), &message);
    }

    fn on_new_span(&self, _: &span::Attributes, id: &span::Id, context: Context<S>) {
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(Instant::now());
        }
    }

    fn on_close(&self, id: span::Id, context: Context<S>) {
        let Some(span) = context.span(&id) else { return };
        let duration_ns = span.extensions().get::<Instant>().map_or(0, |start| start.elapsed().as_nanos() as u64);
        lock(&TIMINGS).push(Timing { path: path_of(&span), duration_ns });
    }
}
