//! Reads a profile that still has one event on each line, on every core if the file allows.
//!
//! Only this reader copes with names that were written unescaped, which make the file invalid JSON.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use fearless_simd::{Level, Simd, dispatch};
use wmk_input::Losses;
use wmk_input::limits::MAX_LINE_BYTES;

use crate::event::Event;
use crate::recording::{Effect, Recording};
use crate::shortcut::{NAME_END, Pieces, Shortcut};

/// Small enough that a block is still in the processor's cache when it is parsed.
const BLOCK_BYTES: usize = 128 << 10;

/// What some consecutive lines held.
#[derive(Default)]
pub(crate) struct Part {
    pub recording: Recording,
    /// Another array opens, as when two profiles were joined with `cat`.
    pub has_second_document: bool,
    lines: u64,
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

impl Part {
    /// Whether a line other than a cut-off last one could not be read.
    pub fn has_unreadable_lines(&self) -> bool {
        self.skipped() > 0
    }

    fn skipped(&self) -> u64 {
        self.unreadable - u64::from(matches!(self.last, Some((_, LineKind::Unreadable))))
    }

    /// The tally of a whole file, in which `lines_before` came before this part.
    pub fn losses(&self, path: &Path, lines_before: u64) -> Losses {
        let mut losses = Losses::new(path);
        losses.read(self.recording.records + self.skipped());
        if let Some((line, cause)) = &self.first_unreadable {
            (0..self.skipped()).for_each(|_| losses.skip(lines_before + line, || cause.clone()));
        }
        if !matches!(self.last, Some((_, LineKind::Closing))) {
            losses.cut_at(lines_before + self.last.map_or(0, |(line, _)| line));
        }
        losses
    }

    fn append(mut self, later: Self) -> Self {
        self.recording.append(later.recording);
        self.has_second_document |= later.has_second_document;
        self.unreadable += later.unreadable;
        let first_unreadable = later.first_unreadable.map(|(line, cause)| (self.lines + line, cause));
        self.first_unreadable = self.first_unreadable.or(first_unreadable);
        self.last = later.last.map(|(line, kind)| (self.lines + line, kind)).or(self.last);
        self.lines += later.lines;
        self
    }

    #[inline(always)]
    fn add_line<S: Simd>(&mut self, simd: S, line: &[u8], shortcut: &mut Shortcut) {
        self.lines += 1;
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let kind = match Pieces::of(simd, line) {
            Some(pieces) if shortcut.repeat(&pieces, &mut self.recording) => Some(LineKind::Content),
            Some(pieces) => self.parse(line, |effect| shortcut.learn(&pieces, effect)),
            None => self.parse(line, drop),
        };
        self.note(kind);
    }

    /// With no line end it may have been cut anywhere, so it has to parse in full.
    fn add_unended_line(&mut self, line: &[u8]) {
        self.lines += 1;
        let kind = self.parse(line, drop);
        self.note(kind);
    }

    #[inline]
    fn note(&mut self, kind: Option<LineKind>) {
        if let Some(kind) = kind {
            self.last = Some((self.lines, kind));
        }
    }

    #[cold]
    fn parse(&mut self, line: &[u8], learn: impl FnOnce(Effect)) -> Option<LineKind> {
        let Ok(line) = str::from_utf8(line) else {
            return self.skip(line, || format!("the line {}", wmk_input::NOT_UTF8));
        };
        // A crash can leave a tail of zeros.
        let text =
            line.trim_matches(|character: char| character.is_ascii_whitespace() || matches!(character, ',' | '\0'));
        match text {
            "" => return None,
            "[" | "][" => {
                self.has_second_document = true;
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
                serde_json::from_str(&mended).inspect(|_| self.recording.has_bare_names = true).map_err(|_| error)
            }
        };
        match event {
            Ok(event) => {
                self.recording.add(event).map(learn);
                Some(LineKind::Content)
            }
            Err(error) => self.skip(text.as_bytes(), || format!("not a whole JSON event (column {})", error.column())),
        }
    }

    fn skip(&mut self, line: &[u8], cause: impl FnOnce() -> String) -> Option<LineKind> {
        self.unreadable += 1;
        self.first_unreadable.get_or_insert_with(|| (self.lines, cause()));
        // Only what starts like an event can be one that was cut off.
        line.trim_ascii_start().starts_with(b"{").then_some(LineKind::Unreadable)
    }
}

/// Escapes a name that was written as it stands, as version 1.17 does.
fn escape_name(event: &str) -> Option<String> {
    let (before, rest) = event.split_once(r#""name" :""#)?;
    let (name, args) = rest.split_once(NAME_END).filter(|(name, _)| !name.contains(r#""ts" :"#))?;
    Some(format!(r#"{before}"name":{},"args":{{{args}"#, serde_json::to_string(name).ok()?))
}

/// Reads every line of a stream. A line past the limit is an error of kind `InvalidData`.
pub(crate) fn read(mut stream: impl Read) -> io::Result<Part> {
    let (mut part, mut shortcut) = (Part::default(), Shortcut::default());
    let (mut buffer, mut filled) = (vec![0; BLOCK_BYTES], 0);
    loop {
        let count = match stream.read(&mut buffer[filled..]) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            count => count?,
        };
        if count == 0 {
            if filled > 0 {
                part.add_unended_line(&buffer[..filled]);
            }
            return Ok(part);
        }
        let mut start = 0;
        dispatch!(Level::new(), simd => for end in memchr::memchr_iter(b'\n', &buffer[filled..filled + count]) {
            part.add_line(simd, &buffer[start..filled + end], &mut shortcut);
            start = filled + end + 1;
        });
        filled += count;
        buffer.copy_within(start..filled, 0);
        filled -= start;
        if filled == buffer.len() {
            if filled >= MAX_LINE_BYTES {
                return Err(io::ErrorKind::InvalidData.into());
            }
            buffer.resize(filled * 2, 0);
        }
    }
}

/// Reads a plain file from the line that starts at `from`, in `parts` pieces at once.
pub(crate) fn read_parallel(path: &Path, from: u64, parts: u64) -> io::Result<Part> {
    let mut file = BufReader::new(File::open(path)?);
    let size = file.get_ref().metadata()?.len().max(from);
    let mut bounds = vec![from];
    for part in 1..parts {
        let near = (from + (size - from) / parts * part).max(bounds[bounds.len() - 1]);
        file.seek(SeekFrom::Start(near))?;
        bounds.push(size.min(near + file.skip_until(b'\n')? as u64));
    }
    bounds.push(size);

    let read_range = |start: u64, end: u64| {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(start))?;
        read(file.take(end - start))
    };
    std::thread::scope(|scope| {
        let others = bounds[1..].windows(2).map(|range| scope.spawn(|| read_range(range[0], range[1])));
        let others: Vec<_> = others.collect();
        others.into_iter().try_fold(read_range(bounds[0], bounds[1])?, |whole, part| {
            Ok(whole.append(part.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?))
        })
    })
}
