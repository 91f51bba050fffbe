//! Finding where JSON values end, in a stream, without parsing them.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use wmk_plugin_api::Error;

use crate::Source;
use crate::blocks::count_lines;
use crate::limits::{MAX_JSON_VALUE_BYTES, MAX_NESTING};
use crate::masks::{between_pairs, mark};

const CHUNK_BYTES: usize = 256 << 10;
/// Enough to see what follows a bracket, past any indentation.
const LOOKAHEAD_BYTES: usize = 256;
/// What may stand between two documents: a comma, zeros, and the bytes of the second file's byte-order mark.
const SEPARATORS: [u8; 5] = [b',', 0, 0xEF, 0xBB, 0xBF];

/// Why a walk ended early.
pub(super) enum Stop {
    Cut,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) struct Scanner {
    pub source: Source,
    buffer: Vec<u8>,
    at: usize,
    /// Where the value starts that must stay in the buffer.
    kept_from: Option<usize>,
    /// Bytes dropped from the buffer's front.
    dropped: u64,
    /// A position in the buffer, and the line that it is on.
    counted: (usize, u64),
}

impl Scanner {
    /// Starts at the first array or object, or gives `None` if the file has none near its start.
    pub fn new(mut source: Source) -> Result<Option<Self>, Error> {
        let mut buffer = Vec::new();
        source.append_to(&mut buffer, CHUNK_BYTES)?;
        let start = super::find_start(&buffer);
        Ok(start.map(|at| Self { source, buffer, at, kept_from: None, dropped: 0, counted: (0, 1) }))
    }

    pub fn line(&mut self) -> u64 {
        self.line_at(self.at)
    }

    fn line_at(&mut self, at: usize) -> u64 {
        let (from, line) = self.counted;
        if at > from {
            self.counted = (at, line + count_lines(&self.buffer[from..at]));
        }
        self.counted.1
    }

    fn place(&mut self) -> String {
        let line = self.line();
        format!("{}: line {line}, byte {}", self.source.path().display(), self.dropped + self.at as u64)
    }

    pub fn broken(&mut self, cause: &str) -> Stop {
        Error::broken(format!("{}: not valid JSON: {cause}", self.place())).into()
    }

    fn refill(&mut self) -> Result<(), Stop> {
        let unneeded = self.kept_from.unwrap_or(self.at);
        if self.buffer.len() - unneeded > MAX_JSON_VALUE_BYTES {
            let limit = MAX_JSON_VALUE_BYTES >> 20;
            return Err(Error::limit(format!("{}: a JSON value is over the limit of {limit} MiB", self.place())).into());
        }
        self.counted = (0, self.line_at(unneeded));
        self.buffer.drain(..unneeded);
        self.dropped += unneeded as u64;
        self.at -= unneeded;
        self.kept_from = self.kept_from.map(|_| 0);
        if self.source.append_to(&mut self.buffer, CHUNK_BYTES)? == 0 { Err(Stop::Cut) } else { Ok(()) }
    }

    /// Moves to the first byte that `find` finds, and returns it.
    #[inline]
    fn seek(&mut self, find: impl Fn(&[u8]) -> Option<usize>) -> Result<u8, Stop> {
        loop {
            if let Some(found) = find(&self.buffer[self.at..]) {
                self.at += found;
                return Ok(self.buffer[self.at]);
            }
            self.at = self.buffer.len();
            self.refill()?;
        }
    }

    /// The next byte that is not white space. Zeros count as such, since a crash can leave a tail of them.
    pub fn peek(&mut self) -> Result<u8, Stop> {
        self.seek(|bytes| bytes.iter().position(|&byte| !byte.is_ascii_whitespace() && byte != 0))
    }

    /// Passes the byte that [`Self::peek`] gave.
    pub fn bump(&mut self) {
        self.at += 1;
    }

    /// Passes the next value and returns its text, with its line and byte offset.
    pub fn take_value(&mut self, depth: usize) -> Result<(&[u8], u64, u64), Stop> {
        self.peek()?;
        let (line, offset) = (self.line(), self.dropped + self.at as u64);
        self.kept_from = Some(self.at);
        self.skip_value(depth)?;
        let start = self.kept_from.take().unwrap_or(self.at);
        Ok((&self.buffer[start..self.at], line, offset))
    }

    /// Passes the next value, which lies inside `depth` arrays and objects.
    pub fn skip_value(&mut self, depth: usize) -> Result<(), Stop> {
        match self.peek()? {
            b'"' => self.skip_string(),
            b'{' | b'[' => self.skip_container(depth),
            b',' | b':' | b'}' | b']' => Err(self.broken("expected a value")),
            _ => {
                let ends = |byte: &u8| matches!(byte, b',' | b'}' | b']') || byte.is_ascii_whitespace();
                self.seek(|bytes| bytes.iter().position(ends)).map(drop)
            }
        }
    }

    fn skip_string(&mut self) -> Result<(), Stop> {
        self.bump();
        self.skip_rest_of_string()
    }

    fn skip_rest_of_string(&mut self) -> Result<(), Stop> {
        while self.seek(|bytes| memchr::memchr2(b'"', b'\\', bytes))? == b'\\' {
            self.skip_escape()?;
        }
        self.bump();
        Ok(())
    }

    /// Passes a backslash and the byte after it.
    fn skip_escape(&mut self) -> Result<(), Stop> {
        self.bump();
        self.seek(|bytes| (!bytes.is_empty()).then_some(0))?;
        self.bump();
        Ok(())
    }

    fn skip_container(&mut self, outer: usize) -> Result<(), Stop> {
        dispatch!(Level::new(), simd => self.count_brackets(simd, outer))
    }

    /// Counts the brackets outside strings, up to 64 bytes at a time. Each step stops before a backslash, so that
    /// every quote in it opens or closes a string.
    #[inline(always)]
    fn count_brackets<S: Simd>(&mut self, simd: S, outer: usize) -> Result<(), Stop> {
        let (mut depth, mut in_string) = (outer, false);
        let start = self.dropped + self.at as u64;
        loop {
            if self.at == self.buffer.len() {
                self.refill()?;
            }
            let rest = &self.buffer[self.at..];
            // Backslashes pad the buffer's last bytes, so that the step stops there too.
            let bytes = rest
                .first_chunk()
                .copied()
                .unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(b'\\')));
            let chunk = u8x64::load_array(simd, bytes);
            let quotes = mark(chunk, b'"');
            let backslashes = mark(chunk, b'\\');
            let step = backslashes.wrapping_sub(1) & !backslashes;
            let strings = between_pairs(quotes & step) ^ if in_string { u64::MAX } else { 0 };
            let line_breaks = mark(chunk, b'\n') & strings & step;
            // Square brackets differ from curly ones in this bit alone.
            let curly = chunk | 0x20;
            let mut brackets = (mark(curly, b'{') | mark(curly, b'}')) & step & !strings;
            while brackets != 0 {
                let at = brackets.trailing_zeros() as usize;
                if self.kept_from.is_some() && at > line_breaks.trailing_zeros() as usize {
                    break;
                }
                brackets &= brackets - 1;
                depth = if matches!(bytes[at], b'{' | b'[') { depth + 1 } else { depth - 1 };
                if depth == outer {
                    self.at += at + 1;
                    return Ok(());
                }
                if depth > MAX_NESTING {
                    self.at += at;
                    let message = format!("{}: JSON is nested more than {MAX_NESTING} deep", self.place());
                    return Err(Error::limit(message).into());
                }
            }
            // No string holds a line break, so one of the quotes so far was not escaped.
            if line_breaks != 0 && self.kept_from.is_some() {
                self.at = (start - self.dropped) as usize;
                return self.skip_container_with_bare_quotes();
            }
            in_string = strings >> 63 == 1;
            self.at += backslashes.trailing_zeros() as usize;
            if backslashes != 0 && self.at < self.buffer.len() {
                self.skip_escape()?;
            }
        }
    }

    /// Here a quote ends a string only before what may follow a string.
    #[cold]
    fn skip_container_with_bare_quotes(&mut self) -> Result<(), Stop> {
        let mut depth = 0_usize;
        loop {
            match self.peek()? {
                b'"' => {
                    self.skip_string()?;
                    while !matches!(self.peek()?, b',' | b':' | b'}' | b']') {
                        self.skip_rest_of_string()?;
                    }
                    continue;
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            self.bump();
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// After a whole document, moves past any lines of log to the start of another. Stops as cut if there is none.
    pub fn next_document(&mut self) -> Result<(), Stop> {
        loop {
            self.seek(|bytes| {
                bytes.iter().position(|&byte| !byte.is_ascii_whitespace() && !SEPARATORS.contains(&byte))
            })?;
            if self.buffer.len() - self.at < LOOKAHEAD_BYTES {
                self.source.append_to(&mut self.buffer, LOOKAHEAD_BYTES)?;
            }
            if super::opens_document(&self.buffer[self.at..]) {
                return Ok(());
            }
            self.seek(|bytes| memchr::memchr2(b'\n', b'\r', bytes))?;
        }
    }
}
