//! Text in blocks of whole lines, under both the line reader and the table reader.

use std::path::Path;

use wmk_plugin_api::{Error, Result};

use crate::limits::MAX_LINE_BYTES;
use crate::source::{Source, not_utf8};

pub(crate) const BLOCK_BYTES: usize = 1 << 21;

/// Whole lines, each ending in `\n`. Only the file's last line can lack it.
#[derive(Default)]
pub(crate) struct Block {
    pub text: String,
    pub first_line: u64,
    pub is_last: bool,
    /// The file is known to be cut off, so a last row with no line end is incomplete.
    pub source_is_cut: bool,
}

pub(crate) struct Blocks {
    pub source: Source,
    /// Whether bytes that aren't UTF-8 are replaced, and not refused.
    pub is_lossy: bool,
    size: usize,
    /// The start of the line that the last block stopped before.
    rest: Vec<u8>,
    /// Buffers of finished blocks. Fresh memory costs more than the copy that fills it.
    spare: Vec<Vec<u8>>,
    next_line: u64,
    ended: bool,
}

impl Blocks {
    pub fn new(source: Source, size: usize) -> Self {
        Self { source, is_lossy: false, size, rest: Vec::new(), spare: Vec::new(), next_line: 1, ended: false }
    }

    pub fn recycle(&mut self, block: Block) {
        self.spare.push(block.text.into_bytes());
    }

    pub fn next(&mut self) -> Result<Option<Block>> {
        if self.ended {
            return Ok(None);
        }
        // With room for the start of a line too, so that it needn't grow and move.
        let mut bytes = self.spare.pop().unwrap_or_else(|| Vec::with_capacity(self.size + self.size / 32));
        bytes.clear();
        bytes.append(&mut self.rest);
        loop {
            let searched = bytes.len().saturating_sub(1);
            self.ended = self.source.append_to(&mut bytes, self.size)? < self.size;
            if self.ended {
                break;
            }
            // The last byte waits, since a CR there may be half of a CRLF.
            if let Some(at) = last_line_end(&bytes, searched) {
                self.rest.extend(bytes.drain(at + 1..));
                break;
            }
            if bytes.len() > MAX_LINE_BYTES {
                return Err(line_too_long(self.source.path(), self.next_line));
            }
        }
        mend_line_ends(&mut bytes);
        let first_line = self.next_line;
        self.next_line += count_lines(&bytes);
        let text = String::from_utf8(bytes).or_else(|error| match error.utf8_error().error_len() {
            Some(_) if !self.is_lossy => Err(not_utf8(self.source.path(), first_line, error.as_bytes())),
            // An error has no length where the file is cut off inside a character.
            _ => Ok(String::from_utf8_lossy(error.as_bytes()).into_owned()),
        })?;
        Ok(Some(Block { text, first_line, is_last: self.ended, source_is_cut: self.source.is_cut() }))
    }
}

fn last_line_end(bytes: &[u8], from: usize) -> Option<usize> {
    let end = bytes.len() - usize::from(bytes.ends_with(b"\r"));
    memchr::memrchr2(b'\n', b'\r', &bytes[from..end]).map(|at| from + at)
}

pub(crate) fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// Turns each CR that ends a line by itself into LF. The CR of a CRLF stays, and is trimmed with the line.
pub(crate) fn mend_line_ends(bytes: &mut [u8]) {
    let mut from = 0;
    while let Some(found) = memchr::memchr(b'\r', &bytes[from..]) {
        from += found + 1;
        if bytes.get(from) != Some(&b'\n') {
            bytes[from - 1] = b'\n';
        }
    }
}

pub(crate) fn line_too_long(path: &Path, line: u64) -> Error {
    let limit = MAX_LINE_BYTES >> 20;
    Error::limit(format!(
        "{}: line {line} is longer than the limit of {limit} MiB; is the file damaged?",
        path.display()
    ))
}
