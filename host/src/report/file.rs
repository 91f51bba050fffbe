//! Reports as JSON files.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::ser::Formatter;

use super::Report;
use crate::error::{Error, Result};

pub const SCHEMA_VERSION: Version = Version::new(1, 0, 0);

/// The most that a report may hold, once decompressed.
const MAX_REPORT_BYTES: u64 = 2 << 30;
/// As for captures, a gzip file may unpack to this many times its size, or to [`GZIP_RATIO_FROM_BYTES`].
const MAX_GZIP_RATIO: u64 = 500;
const GZIP_RATIO_FROM_BYTES: u64 = 64 << 20;
/// Values nested deeper than this go on one line, which gives a line for each operator or event.
const INDENTED_DEPTH: usize = 4;

impl Report {
    /// Whether a file's beginning looks like a report, whatever order its keys were saved in.
    pub fn is_at(path: &Path) -> bool {
        // Opening a pipe would wait for a writer.
        let Some(Ok(head)) = path.is_file().then(|| read_text(path, 1 << 16)) else { return false };
        let has = |key: &str| head.contains(&format!("\"{key}\""));
        let is_sorted = has("failures") && has("overall") && has("slow_ranks");
        head.trim_start().starts_with('{')
            && !head.contains("\"comparisons\":")
            && (is_sorted || has("schema_version") && (has("wmk_version") || has("profiles")))
    }

    /// The captures that its profiles were read from.
    pub fn source_files(&self) -> impl Iterator<Item = PathBuf> {
        let sources = self.profiles.iter().filter_map(|profile| profile.source.as_ref());
        sources.flat_map(|source| &source.files).map(|file| local_path(file))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let size = path.metadata().map_err(|error| Error::unreadable(path, error))?.len();
        if size > MAX_REPORT_BYTES {
            let cause = format!("a report may hold {} GiB; analyse fewer captures at once", MAX_REPORT_BYTES >> 30);
            return Err(Error::unreadable(path, cause));
        }
        let allowed = (size * MAX_GZIP_RATIO).clamp(GZIP_RATIO_FROM_BYTES, MAX_REPORT_BYTES);
        let bytes = read_bytes(path, allowed + 1).map_err(|error| Error::unreadable(path, error))?;
        if bytes.len() as u64 > allowed {
            let cause =
                format!("it unpacks to more than {} MiB, the limit for its size; unpack it first", allowed >> 20);
            return Err(Error::unreadable(path, cause));
        }
        Self::parse(&decode(bytes)).map_err(|cause| Error::unreadable(path, cause))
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
        serde_json::from_str(text).map_err(damaged)
    }
}

/// Undoes what compressing a report, or redirecting it in PowerShell, does to it.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    read_bytes(path, limit).map(decode)
}

fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut file = io::BufReader::new(std::fs::File::open(path)?);
    let mut bytes = Vec::new();
    if io::BufRead::fill_buf(&mut file)?.starts_with(&[0x1f, 0x8b]) {
        flate2::bufread::MultiGzDecoder::new(file).take(limit).read_to_end(&mut bytes)?;
    } else {
        file.take(limit).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

fn decode(bytes: Vec<u8>) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>())
    };
    match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] => String::from_utf8_lossy(rest).into_owned(),
        _ => String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()),
    }
}

/// Writes JSON that is indented down to its rows.
pub fn write_json(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, RowFormatter::default()))?;
    out.write_all(b"\n")
}

/// A path as a report stores it, without the name of the user's home folder.
pub fn stored_path(path: &Path) -> PathBuf {
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    match home.as_ref().and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) => Path::new("~").join(rest),
        None => path.to_owned(),
    }
}

/// The reverse of [`stored_path`].
pub fn local_path(stored: &Path) -> PathBuf {
    match (stored.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => stored.to_owned(),
    }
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
