//! Recognises a profile, and chooses the reader for it.

use std::io::{self, Read};
use std::path::Path;

use wmk_input::limits::HEAD_BYTES;
use wmk_input::{Head, Losses, Source, json};
use wmk_plugin_api::{Error, Result};

use crate::chunks::{self, CHUNK_BYTES, Joined};
use crate::pieces::EVENT_START;
use crate::recording::Recording;

/// Whether a file is an ONNX Runtime profile, as written or reformatted.
pub fn is_profile(head: &Head) -> bool {
    let is_ours = |after_key: &str| {
        let value = after_key.trim_start().strip_prefix(':').unwrap_or_default().trim_start();
        value.starts_with(r#""Session""#) || value.starts_with(r#""Node""#)
    };
    let names =
        ["\"model_loading_", "\"session_initialization\"", "\"model_run\"", "_kernel_time\"", "_fence_before\""];
    head.is_json() && head.text().split(r#""cat""#).skip(1).any(is_ours) && names.iter().any(|name| head.contains(name))
}

pub(crate) fn read(path: &Path) -> Result<(Recording, Losses)> {
    in_chunks(path, CHUNK_BYTES, |_| {})
}

/// `after_chunk` may take spans out of the recording. If the general reader has to take over, it gives a new one.
pub(crate) fn in_chunks(
    path: &Path,
    chunk_bytes: u64,
    after_chunk: impl FnMut(&mut Recording),
) -> Result<(Recording, Losses)> {
    let (mut source, mut head) = (Source::open(path)?, Vec::new());
    source.append_to(&mut head, HEAD_BYTES)?;
    if head.iter().all(|byte| byte.is_ascii_whitespace() || *byte == 0) {
        return Err(Error::broken(format!(
            "{}: the file is empty. ONNX Runtime writes its profile only when profiling ends, so the process was \
             probably killed or is still running\nCall `end_profiling`, or let the session close.",
            path.display()
        )));
    }
    let as_json = || read_json(Source::open(path)?, events_pattern(&head));
    let Some(first) = first_event_line(&head) else { return as_json() };
    let by_lines = match source.plain_from() {
        Some(start) => chunks::read_file(path, start + first as u64, chunk_bytes, after_chunk),
        None => chunks::read_stream(head[first..].chain(&mut source), after_chunk),
    };
    let finish = |Joined { recording, lines, .. }| {
        let lines_before = memchr::memchr_iter(b'\n', &head[..first]).count() as u64;
        let losses = lines.losses(path, recording.tally.records, lines_before);
        (recording, losses)
    };
    match by_lines {
        // The general reader counts what follows the first document, whose clock and model may be another's.
        Ok(joined) if joined.lines.has_second_document => Ok(as_json().unwrap_or_else(|_| finish(joined))),
        // Such lines are either damage, or sound JSON that someone has laid out differently.
        Ok(joined) if joined.lines.has_unreadable() => {
            let whole = as_json().ok().filter(|(whole, _)| whole.tally.records >= joined.recording.tally.records);
            Ok(whole.unwrap_or_else(|| finish(joined)))
        }
        Ok(joined) => Ok(finish(joined)),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => as_json(),
        Err(error) => Err(source.error(&error)),
    }
}

/// The general reader, for JSON in any layout.
pub(crate) fn read_json(source: Source, pattern: &str) -> Result<(Recording, Losses)> {
    let mut recording = Recording::default();
    let losses = json::walk(source, &[pattern], |item| {
        if let Some(event) = item.parse_or_skip() {
            recording.add(event);
        }
        Ok(())
    })?;
    Ok((recording, losses))
}

/// Trace viewers save the events under a key.
fn events_pattern(head: &[u8]) -> &'static str {
    if memchr::memmem::find(head, br#""traceEvents""#).is_some() { "traceEvents/*" } else { "*" }
}

/// Where the first event starts, if it opens both the array and a line as the runtime writes it.
fn first_event_line(head: &[u8]) -> Option<usize> {
    let at = memchr::memmem::find(head, EVENT_START)?;
    (head[..at].ends_with(b"\n") && head[..at].trim_ascii_end().ends_with(b"[")).then_some(at)
}
