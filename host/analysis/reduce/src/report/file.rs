//! Reports as JSON text.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::ser::Formatter;

use super::Report;

pub const SCHEMA_VERSION: Version = Version::new(1, 2, 0);

/// Values nested deeper than this go on one line, which gives a line for each operator or event.
const INDENTED_DEPTH: usize = 4;

impl Report {
    /// Whether a file's beginning looks like a report, whatever order its keys were saved in.
    pub fn begins(head: &str) -> bool {
        let has = |key: &str| head.contains(&format!("\"{key}\""));
        let is_sorted = has("failures") && has("overall") && has("slow_ranks");
        head.trim_start().starts_with('{')
            && !head.contains("\"comparisons\":")
            && !head.contains("\"varied\":")
            && (is_sorted || has("schema_version") && (has("wmk_version") || has("profiles")))
    }

    /// The captures that its profiles were read from.
    pub fn source_files(&self) -> impl Iterator<Item = PathBuf> {
        let sources = self.profiles.iter().filter_map(|profile| profile.source.as_ref());
        sources.flat_map(|source| &source.files).cloned()
    }

    /// The raw folders that a report's text refers to, which is quicker to find than to parse it all.
    pub fn raw_dirs_in(text: &str) -> Vec<PathBuf> {
        #[derive(Deserialize)]
        struct Outline {
            profiles: Vec<Profile>,
        }
        #[derive(Deserialize)]
        struct Profile {
            live: Option<Run>,
            compiled: Option<Run>,
        }
        #[derive(Deserialize)]
        struct Run {
            raw_dir: Option<PathBuf>,
        }
        let profiles = serde_json::from_str(text).map(|Outline { profiles }| profiles).unwrap_or_default();
        profiles.into_iter().flat_map(|it| [it.live, it.compiled]).filter_map(|run| run?.raw_dir).collect()
    }

    /// Unlike the generic [`write_json`], this is compiled here, for speed.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        write_json(self, out)
    }

    /// On one line.
    pub fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string(self)
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            schema_version: Version,
        }
        let damaged =
            |error| format!("the report is damaged ({error}); analyse its raw folder, or run the model again");
        let Header { schema_version } = serde_json::from_str(text).map_err(damaged)?;
        if schema_version.major != SCHEMA_VERSION.major {
            let known = SCHEMA_VERSION.major;
            return Err(format!("its schema version is {schema_version}, and this wmk reads {known}.x; update wmk"));
        }
        let mut report = serde_json::from_str(text).map_err(damaged)?;
        super::migration::migrate(&mut report);
        Ok(report)
    }
}

/// Writes JSON that is indented down to its rows.
pub fn write_json(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    // Most writes are a few bytes long, and each would be a call through `dyn`.
    let mut out = BufWriter::new(out);
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut out, RowFormatter::default()))?;
    out.write_all(b"\n")?;
    out.flush()
}

#[derive(Default)]
struct RowFormatter {
    /// For each open array or object: whether its members each get a line, and whether it has any.
    open: Vec<(bool, bool)>,
}

impl RowFormatter {
    fn begin<W: Write + ?Sized>(&mut self, out: &mut W, bracket: &[u8]) -> io::Result<()> {
        // Arrays get one more level, for the rows inside a section such as the timeline.
        let limit = INDENTED_DEPTH + usize::from(bracket == b"[");
        let is_indented = self.open.len() < limit && self.open.last().is_none_or(|outer| outer.0);
        self.open.push((is_indented, false));
        out.write_all(bracket)
    }

    fn member<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        let depth = self.open.len();
        let Some((is_indented, has_members)) = self.open.last_mut() else { return Ok(()) };
        *has_members = true;
        match (*is_indented, first) {
            (true, true) => write!(out, "\n{:1$}", "", depth * 2),
            (true, false) => write!(out, ",\n{:1$}", "", depth * 2),
            (false, true) => Ok(()),
            (false, false) => out.write_all(b", "),
        }
    }

    fn end<W: Write + ?Sized>(&mut self, out: &mut W, bracket: &[u8]) -> io::Result<()> {
        if self.open.pop() == Some((true, true)) {
            write!(out, "\n{:1$}", "", self.open.len() * 2)?;
        }
        out.write_all(bracket)
    }
}

impl Formatter for RowFormatter {
    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.begin(out, b"[")
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.member(out, first)
    }

    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.end(out, b"]")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.begin(out, b"{")
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.member(out, first)
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.end(out, b"}")
    }
}
