//! Reports as people and programs read them. Renderers draw from the report alone.

pub mod csv;
pub mod document;
pub mod html;
pub mod jsonl;
pub mod markdown;
mod rows;
pub mod sections;
mod shorten;
pub mod sweep;
pub mod text;

use std::io::{self, Write};

use serde::Serialize;
pub use wmk_reduce::trace;

use crate::report::{EventDetail, Report, write_json};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Json,
    Jsonl,
    Csv,
    Markdown,
}

/// What to show, beyond the report's own settings.
#[derive(Default)]
pub struct View<'a> {
    pub explain: bool,
    /// The metrics that get a column.
    pub metrics: &'a [String],
    /// Whether the user gave no `--top`. Formats for programs then list every row, and the others add up repeated layers.
    pub all_rows: bool,
}

pub fn write(report: &Report, format: Format, view: &View, out: &mut dyn Write) -> io::Result<()> {
    match format {
        Format::Text => text::write(&sections::report(report, view), out),
        Format::Markdown => markdown::write(&sections::report(report, view), out),
        Format::Json => report.write_json(out),
        Format::Jsonl => jsonl::write(report, view, out),
        Format::Csv => csv::write(report, view, out),
    }
}

/// The event that `--event` asked for, in one profile.
#[derive(Serialize)]
pub struct Event<'a> {
    pub profile: &'a str,
    pub emulated: bool,
    #[serde(flatten)]
    pub detail: &'a EventDetail,
}

pub fn write_events(events: &[Event], format: Format, out: &mut dyn Write) -> io::Result<()> {
    match format {
        Format::Text => text::write(&sections::events(events), out),
        Format::Markdown => markdown::write(&sections::events(events), out),
        Format::Json => write_json(&serde_json::json!({ "events": events }), out),
        Format::Jsonl => events.iter().try_for_each(|event| jsonl::write_row("event", &(), event, out)),
        Format::Csv => csv::write_events(events, out),
    }
}
