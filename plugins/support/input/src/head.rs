//! Telling a file's format from its start.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::OnceLock;

use wmk_plugin_api::Result;

use crate::Source;
use crate::limits::{HEAD_BYTES, LOG_BYTES, MAX_HEADER_BYTES};

/// The first [`HEAD_BYTES`] of a file's content, for telling its format. Where they end in a wide table's header, the
/// head runs on to the end of that line.
pub struct Head {
    bytes: Vec<u8>,
    text: String,
    key: OnceLock<String>,
}

impl Head {
    /// Reads the head of a file, and closes it again.
    pub fn read(path: &Path) -> Result<Self> {
        let (mut source, mut bytes) = (Source::open(path)?, Vec::new());
        let mut has_more = source.append_to(&mut bytes, HEAD_BYTES)? == HEAD_BYTES;
        while has_more && bytes.len() < MAX_HEADER_BYTES && ends_in_wide_row(&bytes) {
            has_more = source.append_to(&mut bytes, HEAD_BYTES)? == HEAD_BYTES;
        }
        Ok(Self::new(bytes))
    }

    fn new(bytes: Vec<u8>) -> Self {
        let binary = bytes.iter().take(256).filter(|&&byte| byte == 0).count() > 4;
        let mut text = if binary { Vec::new() } else { bytes.clone() };
        crate::blocks::mend_line_ends(&mut text);
        Self { bytes, text: String::from_utf8_lossy(&text).into_owned(), key: OnceLock::new() }
    }

    /// Looks for console output that a program's own lines have pushed beyond this head of the file `path`, cheaply
    /// enough for a probe. `find` sees the file's end, or where that is out of reach, the first [`LOG_BYTES`] piece by
    /// piece. Nothing is read unless the file is a long log.
    pub fn find_later<T>(&self, path: &Path, find: impl Fn(&Self) -> Option<T>) -> Option<T> {
        if !self.starts_long_log() {
            return None;
        }
        let source = Source::open(path).ok()?;
        if source.plain_from().is_none() {
            return Self::search(source, LOG_BYTES, find);
        }
        let (mut file, mut bytes) = (File::open(path).ok()?, Vec::with_capacity(HEAD_BYTES));
        file.seek(SeekFrom::End(-(HEAD_BYTES as i64))).ok()?;
        file.take(HEAD_BYTES as u64).read_to_end(&mut bytes).ok()?;
        find(&Self::new(bytes))
    }

    /// Shows `find` all of a text file, piece by piece. For an import, whose files the user may have chosen.
    pub fn find_anywhere<T>(path: &Path, find: impl Fn(&Self) -> Option<T>) -> Option<T> {
        Self::search(Source::open(path).ok()?, usize::MAX, find)
    }

    fn search<T>(mut source: Source, limit: usize, find: impl Fn(&Self) -> Option<T>) -> Option<T> {
        // Pieces overlap, so that a line is whole in one of them.
        const OVERLAP: usize = 4 << 10;
        let mut bytes = Vec::new();
        for index in 0..limit / HEAD_BYTES {
            let is_last = source.append_to(&mut bytes, HEAD_BYTES).ok()? < HEAD_BYTES;
            let piece = Self::new(bytes);
            let found = find(&piece);
            if found.is_some() || is_last || index == 0 && piece.text.is_empty() {
                return found;
            }
            bytes = piece.bytes[piece.bytes.len() - OVERLAP..].to_vec();
        }
        None
    }

    /// Whether this is text that goes on, and neither JSON nor a table.
    fn starts_long_log(&self) -> bool {
        if self.bytes.len() < HEAD_BYTES || memchr::memchr(0, &self.bytes).is_some() {
            return false;
        }
        // A log may print an array too, so only JSON on the first line counts.
        let is_json = crate::json::find_start(self.bytes[..256].trim_ascii_start()) == Some(0);
        // A log has more spaces than delimiters, and a table more delimiters than spaces.
        let count = |wanted: &[u8]| {
            self.bytes[HEAD_BYTES - 1024..HEAD_BYTES].iter().filter(|byte| wanted.contains(byte)).count()
        };
        !is_json && count(b" ") >= count(b",;\t|")
    }

    /// The content, for magic numbers.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The content as text, whose last line may be incomplete. Empty for a binary file.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the text holds `needle`.
    pub fn contains(&self, needle: &str) -> bool {
        memchr::memmem::find(self.text.as_bytes(), needle.as_bytes()).is_some()
    }

    /// Whether the file is an SQLite database.
    pub fn is_sqlite(&self) -> bool {
        self.bytes.starts_with(b"SQLite format 3\0")
    }

    /// Whether a JSON array or object starts here, perhaps below some lines of log.
    pub fn is_json(&self) -> bool {
        crate::json::find_start(self.text.as_bytes()).is_some()
    }

    /// Whether the JSON that starts here is an array.
    pub fn is_json_array(&self) -> bool {
        crate::json::find_start(self.text.as_bytes()).is_some_and(|at| self.text.as_bytes()[at] == b'[')
    }

    /// Whether a table starts here that has all these columns, each given by its possible names.
    pub fn has_columns(&self, required: &[&[&str]]) -> bool {
        crate::table::has_header(&self.text, self.key.get_or_init(|| crate::table::key(&self.text)), required)
    }
}

/// Whether `bytes` end in a line of several KiB that could be a table's header: text that is not JSON.
fn ends_in_wide_row(bytes: &[u8]) -> bool {
    // Longer than any line of a log, or any row of a table without hundreds of counters.
    const WIDE_ROW_BYTES: usize = 4 << 10;
    let end = &bytes[bytes.len().saturating_sub(WIDE_ROW_BYTES)..];
    memchr::memchr3(b'\n', b'\r', 0, end).is_none() && crate::json::find_start(bytes).is_none()
}
