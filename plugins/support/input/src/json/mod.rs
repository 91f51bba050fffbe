//! JSON files: small ones whole, large or cut-off ones value by value.
//!
//! ```
//! use wmk_input::{Number, Source, Unit, json};
//!
//! #[derive(serde::Deserialize)]
//! struct Event {
//!     dur: Number,
//! }
//!
//! let source = Source::from_bytes("trace.json", r#"{"events": [{"dur": 1.5}, {"dur": "2"}, {"du"#)?;
//! let mut total = 0;
//! let losses = json::walk(source, &["events/*"], |item| {
//!     if let Some(event) = item.parse_or_skip::<Event>() {
//!         total += event.dur.nanos(Unit::Micros).unwrap_or(0);
//!     }
//!     Ok(())
//! })?;
//! assert_eq!((total, losses.is_cut()), (3_500, true));
//! # Ok::<(), wmk_plugin_api::Error>(())
//! ```

mod scanner;

use std::cell::RefCell;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use wmk_plugin_api::{Error, Result};

use self::scanner::{Scanner, Stop};
use crate::limits::HEAD_BYTES;
use crate::source::not_utf8;
use crate::{Losses, Source};

/// Reads a whole file as one value. A file that is cut off, or holds a second document, is an error here; [`walk`]
/// gives what it can of such a file.
pub fn read<T: DeserializeOwned>(source: Source) -> Result<T> {
    let path = source.path().to_owned();
    let mut value = None;
    let losses = walk(source, &[""], |item| {
        value = Some(item.parse()?);
        Ok(())
    })?;
    let broken = |cause: &str| Error::broken(format!("{}: {cause}", path.display()));
    if losses.skipped() > 0 {
        return Err(broken("the file holds more than one JSON document\nSave each in a file of its own."));
    }
    value.ok_or_else(|| broken("the JSON is cut off\nExport or copy it again."))
}

/// Calls `visit` on each value whose place matches a pattern, in file order, holding one in memory at a time.
///
/// A pattern is keys joined by `/`, where `*` is any key or array index: `*` gives the items of a top-level
/// array, and `runs/*/events/*` the events of every run. Everything else is passed over unparsed.
///
/// Only the file's first document is read. Each further one is counted as a skipped record.
pub fn walk(source: Source, patterns: &[&str], mut visit: impl FnMut(&Item<'_>) -> Result<()>) -> Result<Losses> {
    let path = source.path().to_owned();
    let scanner = Scanner::new(source)?
        .ok_or_else(|| Error::broken(format!("{}: no JSON array or object at the start", path.display())))?;
    let steps: Vec<Vec<&str>> = patterns.iter().map(|pattern| pattern.split_terminator('/').collect()).collect();
    let losses = RefCell::new(Losses::new(&path));
    let mut walk = Walk { scanner, path, patterns: &steps, keys: Vec::new(), losses, visit: &mut visit };
    match walk.value() {
        Ok(()) => walk.count_further_documents()?,
        Err(Stop::Cut) => walk.losses.get_mut().cut_at(walk.scanner.line()),
        Err(Stop::Failed(error)) => return Err(error),
    }
    Ok(walk.losses.into_inner())
}

/// A value that [`walk`] found.
pub struct Item<'a> {
    pattern: usize,
    keys: &'a [String],
    text: &'a str,
    line: u64,
    offset: u64,
    path: &'a Path,
    losses: &'a RefCell<Losses>,
}

impl<'a> Item<'a> {
    /// Which of the patterns matched, by position.
    pub fn pattern(&self) -> usize {
        self.pattern
    }

    /// The keys and array indices that lead to the value.
    pub fn keys(&self) -> &'a [String] {
        self.keys
    }

    /// The value's JSON text.
    pub fn text(&self) -> &'a str {
        self.text
    }

    /// Parses the value. The error gives the file, the place and the cause.
    pub fn parse<T: Deserialize<'a>>(&self) -> Result<T> {
        serde_json::from_str(self.text).map_err(|error| {
            let (line, cause) = self.locate(&error);
            let before: usize =
                self.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
            let byte = self.offset + (before + error.column()) as u64;
            Error::broken(format!("{}: line {line}, byte {byte}: {cause}", self.path.display()))
        })
    }

    /// Parses the value, or counts it as skipped.
    pub fn parse_or_skip<T: Deserialize<'a>>(&self) -> Option<T> {
        let skip = |error: serde_json::Error| {
            let (line, cause) = self.locate(&error);
            self.losses.borrow_mut().skip(line, || cause);
        };
        serde_json::from_str(self.text).map_err(skip).ok()
    }

    /// Counts the value as skipped.
    pub fn skip(&self, why: &str) {
        self.losses.borrow_mut().skip(self.line, || why.to_owned());
    }

    /// The line in the file, and the cause without serde's place, which counts from the value's start.
    fn locate(&self, error: &serde_json::Error) -> (u64, String) {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        (self.line + error.line().saturating_sub(1) as u64, cause[..cause.floor_char_boundary(200)].to_owned())
    }
}

struct Walk<'a> {
    scanner: Scanner,
    path: PathBuf,
    patterns: &'a [Vec<&'a str>],
    keys: Vec<String>,
    losses: RefCell<Losses>,
    visit: &'a mut dyn FnMut(&Item<'_>) -> Result<()>,
}

impl Walk<'_> {
    /// Recursion goes no deeper than the longest pattern.
    fn value(&mut self) -> Result<(), Stop> {
        let depth = self.keys.len();
        let fits = |steps: &[&str]| steps.iter().zip(&self.keys).all(|(&step, key)| step == "*" || step == key);
        if let Some(pattern) = self.patterns.iter().position(|steps| steps.len() == depth && fits(steps)) {
            let (bytes, line, offset) = self.scanner.take_value(depth)?;
            let text = std::str::from_utf8(bytes).map_err(|_| not_utf8(&self.path, line, bytes))?;
            self.losses.get_mut().read(1);
            let item = Item { pattern, keys: &self.keys, text, line, offset, path: &self.path, losses: &self.losses };
            return Ok((self.visit)(&item)?);
        }
        let leads_on = self.patterns.iter().any(|steps| steps.len() > depth && fits(steps));
        match self.scanner.peek()? {
            b'{' if leads_on => self.members(b'}'),
            b'[' if leads_on => self.members(b']'),
            _ => self.scanner.skip_value(depth),
        }
    }

    fn count_further_documents(&mut self) -> Result<()> {
        loop {
            let outcome = self.scanner.next_document().and_then(|()| {
                let why = "another JSON document starts here, and only the first is read; save each in its own file";
                self.losses.get_mut().read(1);
                self.losses.get_mut().skip(self.scanner.line(), || why.to_owned());
                self.scanner.skip_value(0)
            });
            match outcome {
                Ok(()) => {}
                Err(Stop::Cut) => return Ok(()),
                Err(Stop::Failed(error)) => return Err(error),
            }
        }
    }

    fn members(&mut self, close: u8) -> Result<(), Stop> {
        self.scanner.bump();
        let (mut index, mut key) = (0u64, String::new());
        while self.scanner.peek()? != close {
            if close == b'}' {
                key = self.key()?;
            } else {
                // An array may have millions of items, so they share one string.
                key.clear();
                let _ = write!(key, "{index}");
            }
            self.keys.push(key);
            self.value()?;
            key = self.keys.pop().unwrap_or_default();
            index += 1;
            match self.scanner.peek()? {
                b',' => self.scanner.bump(),
                byte if byte == close => {}
                _ => return Err(self.scanner.broken(&format!("expected `,` or `{}`", char::from(close)))),
            }
        }
        self.scanner.bump();
        Ok(())
    }

    fn key(&mut self) -> Result<String, Stop> {
        let key = serde_json::from_slice(self.scanner.take_value(self.keys.len())?.0);
        let key = key.map_err(|_| self.scanner.broken("expected a key in quotes"))?;
        if self.scanner.peek()? != b':' {
            return Err(self.scanner.broken("expected `:` after a key"));
        }
        self.scanner.bump();
        Ok(key)
    }
}

/// Where the first line starts that opens an array or object. Log lines such as `[ INFO ] ...` don't.
pub(crate) fn find_start(bytes: &[u8]) -> Option<usize> {
    let line_starts = memchr::memchr2_iter(b'\n', b'\r', bytes).map(|at| at + 1);
    std::iter::once(0).chain(line_starts).take_while(|&at| at < HEAD_BYTES).find_map(|line| {
        let at = line + bytes[line..].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        opens_document(&bytes[at..]).then_some(at)
    })
}

fn opens_document(bytes: &[u8]) -> bool {
    match bytes {
        [b'{', rest @ ..] => matches!(rest.trim_ascii_start().first(), None | Some(b'"' | b'}')),
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start().first(), None | Some(b'"' | b'{' | b'[' | b']')),
        _ => false,
    }
}
