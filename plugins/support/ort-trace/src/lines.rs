//! Reads the lines of a profile that still has one event on each.
//!
//! Only this reader copes with names that were written unescaped, which make the file invalid JSON.

use std::io::{self, Read};
use std::path::Path;

use fearless_simd::{Level, Simd, dispatch};
use wmk_input::Losses;
use wmk_input::limits::MAX_LINE_BYTES;

use crate::event::Event;
use crate::pieces::{NAME_END, Pieces};
use crate::recording::{Addition, Effect, Recording};
use crate::shortcut::Shortcut;

/// Small enough that a block is still in the processor's cache when it is parsed.
const BLOCK_BYTES: usize = 128 << 10;

/// How some consecutive lines could be read.
#[derive(Default)]
pub(crate) struct Lines {
    /// Another array opens, as when two profiles were joined with `cat`.
    pub has_second_document: bool,
    count: u64,
    unreadable: u64,
    /// The first unreadable line, and the cause.
    first_unreadable: Option<(u64, String)>,
    /// The last line that is, or may be, part of the array.
    last: Option<(u64, LineKind)>,
}

#[derive(Clone, Copy, PartialEq)]
enum LineKind {
    Content,
    Closing,
    Unreadable,
}

impl Lines {
    /// Whether a line other than a cut-off last one could not be read.
    pub fn has_unreadable(&self) -> bool {
        self.skipped() > 0
    }

    fn skipped(&self) -> u64 {
        self.unreadable - u64::from(matches!(self.last, Some((_, LineKind::Unreadable))))
    }

    /// The tally of a whole file, in which these lines held `records` and `lines_before` came before them.
    pub fn losses(&self, path: &Path, records: u64, lines_before: u64) -> Losses {
        let mut losses = Losses::new(path);
        losses.read(records + self.skipped());
        if let Some((line, cause)) = &self.first_unreadable {
            (0..self.skipped()).for_each(|_| losses.skip(lines_before + line, || cause.clone()));
        }
        if !matches!(self.last, Some((_, LineKind::Closing))) {
            losses.cut_at(lines_before + self.last.map_or(0, |(line, _)| line));
        }
        losses
    }

    pub fn append(&mut self, later: Self) {
        self.has_second_document |= later.has_second_document;
        self.unreadable += later.unreadable;
        let first_unreadable = later.first_unreadable.map(|(line, cause)| (self.count + line, cause));
        self.first_unreadable = self.first_unreadable.take().or(first_unreadable);
        self.last = later.last.map(|(line, kind)| (self.count + line, kind)).or(self.last);
        self.count += later.count;
    }

    #[inline]
    fn note(&mut self, kind: Option<LineKind>) {
        if let Some(kind) = kind {
            self.last = Some((self.count, kind));
        }
    }

    fn skip(&mut self, line: &[u8], cause: impl FnOnce() -> String) -> Option<LineKind> {
        self.unreadable += 1;
        self.first_unreadable.get_or_insert_with(|| (self.count, cause()));
        // Only what starts like an event can be one that was cut off.
        line.trim_ascii_start().starts_with(b"{").then_some(LineKind::Unreadable)
    }
}

/// One thread's reader, which remembers the texts that it has parsed from one chunk of the file to the next.
#[derive(Default)]
pub(crate) struct Reader {
    parser: Parser,
    shortcut: Shortcut,
    buffer: Vec<u8>,
    /// How much of `buffer` holds the start of a line.
    filled: usize,
}

#[derive(Default)]
struct Parser {
    recording: Recording,
    lines: Lines,
}

impl Reader {
    /// Reads some more lines, and returns false at the end. A line past the limit is an error of kind `InvalidData`.
    pub fn read_block(&mut self, stream: &mut impl Read) -> io::Result<bool> {
        let Self { parser, shortcut, buffer, filled } = self;
        if *filled == buffer.len() {
            if *filled >= MAX_LINE_BYTES {
                return Err(io::ErrorKind::InvalidData.into());
            }
            buffer.resize(BLOCK_BYTES.max(*filled * 2), 0);
        }
        let count = match stream.read(&mut buffer[*filled..]) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(true),
            count => count?,
        };
        if count == 0 {
            parser.add_unended_line(&buffer[..std::mem::take(filled)]);
            return Ok(false);
        }
        let (mut start, searched) = (0, *filled);
        dispatch!(Level::new(), simd => for end in memchr::memchr_iter(b'\n', &buffer[searched..searched + count]) {
            parser.add_line(simd, &buffer[start..searched + end], shortcut);
            start = searched + end + 1;
        });
        buffer.copy_within(start..searched + count, 0);
        *filled = searched + count - start;
        Ok(true)
    }

    /// What it has read since the last call.
    pub fn hand_on(&mut self) -> (Addition, Lines) {
        (self.parser.recording.hand_on(), std::mem::take(&mut self.parser.lines))
    }
}

impl Parser {
    #[inline(always)]
    fn add_line<S: Simd>(&mut self, simd: S, line: &[u8], shortcut: &mut Shortcut) {
        self.lines.count += 1;
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let kind = match Pieces::of(simd, line) {
            Some(pieces) if shortcut.repeat(&pieces, &mut self.recording) => Some(LineKind::Content),
            Some(pieces) => self.parse(line, |effect, recording| shortcut.learn(&pieces, effect, recording)),
            None => self.parse(line, |_, _| {}),
        };
        self.lines.note(kind);
    }

    /// With no line end it may have been cut anywhere, so it has to parse in full.
    fn add_unended_line(&mut self, line: &[u8]) {
        self.lines.count += u64::from(!line.is_empty());
        let kind = self.parse(line, |_, _| {});
        self.lines.note(kind);
    }

    #[cold]
    fn parse(&mut self, line: &[u8], learn: impl FnOnce(Effect, &Recording)) -> Option<LineKind> {
        let Ok(line) = str::from_utf8(line) else {
            return self.lines.skip(line, || format!("the line {}", wmk_input::NOT_UTF8));
        };
        // A crash can leave a tail of zeros.
        let text =
            line.trim_matches(|character: char| character.is_ascii_whitespace() || matches!(character, ',' | '\0'));
        match text {
            "" => return None,
            "[" | "][" => {
                self.lines.has_second_document = true;
                return Some(LineKind::Content);
            }
            "]" | "]}" => return Some(LineKind::Closing),
            _ => {}
        }
        let mended;
        let event = match serde_json::from_str::<Event>(text) {
            Ok(event) => Ok(event),
            Err(error) => {
                mended = escape_name(text).unwrap_or_default();
                let event = serde_json::from_str(&mended).map_err(|_| error);
                self.recording.tally.has_bare_names |= event.is_ok();
                event
            }
        };
        match event {
            Ok(event) => {
                if let Some(effect) = self.recording.add(event) {
                    learn(effect, &self.recording);
                }
                Some(LineKind::Content)
            }
            Err(error) => {
                self.lines.skip(text.as_bytes(), || format!("not a whole JSON event (column {})", error.column()))
            }
        }
    }
}

/// Escapes a name that was written as it stands, as version 1.17 does.
fn escape_name(event: &str) -> Option<String> {
    let (before, rest) = event.split_once(r#""name" :""#)?;
    let (name, args) = rest.split_once(NAME_END).filter(|(name, _)| !name.contains(r#""ts" :"#))?;
    Some(format!(r#"{before}"name":{},"args":{{{args}"#, serde_json::to_string(name).ok()?))
}
