//! Trace Event JSON, for Perfetto and chrome://tracing.
//!
//! Each worker streams its profiles into a part file, and the parent joins the parts. A part is a run of events, each
//! with a comma before it.

mod durations;
mod lanes;
mod spans;
#[cfg(test)]
mod tests;
mod writer;

use std::io::{self, Read, Write};

use wmk_plugin_api::Capture;

/// Appends one profile as a process of its own. `process` must differ for every profile of the trace.
pub fn write_part(out: &mut dyn Write, capture: &Capture, process: u32, label: &str) -> io::Result<()> {
    let mut writer = writer::Writer::begin(out, &capture.profile, process, label)?;
    spans::write(&mut writer, capture)?;
    durations::write(&mut writer, capture)?;
    writer.finish()
}

/// Joins part files into one trace.
pub fn assemble(parts: impl IntoIterator<Item = io::Result<impl Read>>, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut is_empty = true;
    for part in parts {
        let mut part = part?;
        if is_empty {
            let leading_comma = part.read(&mut [0])?;
            is_empty = leading_comma == 0;
        }
        io::copy(&mut part, out)?;
    }
    out.write_all(b"\n]}\n")
}
