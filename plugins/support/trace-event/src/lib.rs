//! Streams Trace Event JSON, the format of Chrome's trace viewer, in which many profilers write.
//!
//! ```text
//! {"traceEvents": [                                                           or just the array
//!   {"ph": "M", "name": "process_name", "pid": 2, "args": {"name": "GPU 0"}},     names a process, anywhere in the file
//!   {"ph": "X", "cat": "kernel", "name": "gemm", "pid": 2, "tid": 0,              a complete event
//!    "ts": 100.5, "dur": "90", "args": {"stream": 0}}                             microseconds, as numbers or as text
//! ], "baseTimeNanoseconds": 1}                                                the writer's own keys, before or after
//! ```
//!
//! What the events mean is each plugin's business.

#![warn(missing_docs)]

mod event;
mod members;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

pub use event::{Event, Phase, Value};
use wmk_input::{Head, Losses, Source, json};
use wmk_plugin_api::Result;

use crate::members::Members;

/// What a file holds apart from its events.
#[derive(Debug)]
#[non_exhaustive]
pub struct Document {
    /// The values of the top-level keys that were asked for, as far as the file has them.
    pub header: serde_json::Map<String, serde_json::Value>,
    /// The name of each process, by the [`Value::text`] of its id.
    pub processes: BTreeMap<String, String>,
    /// What was read and skipped.
    pub losses: Losses,
}

/// Calls `visit` on each event but the metadata, in file order, holding one in memory at a time.
///
/// # Errors
/// If the file can't be read, or its brackets don't match. A file that is cut off gives the events that it holds.
pub fn read(path: &Path, header_keys: &[&str], mut visit: impl FnMut(&Event<'_>)) -> Result<Document> {
    let is_bare_array = Head::read(path)?.is_json_array();
    let patterns = if is_bare_array { vec!["*"] } else { [&["traceEvents/*"], header_keys].concat() };
    let (mut header, mut processes, mut members) = (serde_json::Map::new(), BTreeMap::new(), Members::default());
    let losses = json::walk(Source::open(path)?, &patterns, |item| {
        if item.pattern() > 0 {
            header.extend(item.parse_or_skip().map(|value| (patterns[item.pattern()].to_owned(), value)));
            return Ok(());
        }
        match Event::parse(item, &mut members) {
            None => item.skip("it is not a JSON object"),
            // Legacy rocprof starts its array with `{}`.
            Some(event) if event.is_empty() => {}
            Some(event) if event.phase != Phase::Metadata => visit(&event),
            Some(event) if event.name.text() == "process_name" => {
                processes.insert(event.process.text().into_owned(), event.arg("name").text().into_owned());
            }
            Some(_) => {}
        }
        Ok(())
    })?;
    Ok(Document { header, processes, losses })
}
