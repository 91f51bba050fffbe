//! The `.ireeprof` container, version 1: little-endian, with no padding, index or checksum.
//!
//! ```text
//! "IRPF" major:u16 minor:u16 header_size:u32 flags:u32 file_size:u64      a size of 0: the session never ended
//! then records:   header (104 bytes or more) | content type | driver's name | payload
//! in the header:  0 record size   8 payload size   24 stream   56 header size   60, 64 sizes of the two strings
//!                 68 device   72 queue   80 flags   88 records lost   96 status   100 kind: begin, chunk, end
//! ```
//!
//! A chunk's payload is a run of items, each of which starts with its own size.

mod items;
mod window;

use std::ops::ControlFlow;
use std::path::Path;

use wmk_input::{Head, Losses, Source};
use wmk_plugin_api::{Error, Result};

use self::items::{Chunk, Fields};
use self::window::Window;
use crate::record::{Queue, Record};

const FILE_HEADER_BYTES: usize = 24;
const RECORD_HEADER_BYTES: usize = 104;
const CONTENT_TYPE_PREFIX: &[u8] = b"application/vnd.iree.hal.profile.";
/// The most that is held at once: an item, or a record's header with its strings.
const MAX_PIECE_BYTES: usize = 1 << 20;

pub fn recognises(head: &Head) -> bool {
    head.bytes().starts_with(b"IRPF")
}

enum Stop {
    Cut,
    Done,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub fn read(path: &Path, visit: impl FnMut(Record<'_>) -> ControlFlow<()>) -> Result<Losses> {
    let source = Source::open(path)?;
    std::thread::scope(|scope| {
        let mut reader = Reader { path, window: Window::new(source, scope), losses: Losses::new(path), visit };
        match reader.records() {
            Ok(()) | Err(Stop::Done) => {}
            Err(Stop::Cut) => reader.losses.cut_at(0),
            Err(Stop::Failed(error)) => return Err(error),
        }
        Ok(reader.losses)
    })
}

struct Reader<'a, F> {
    path: &'a Path,
    window: Window,
    losses: Losses,
    visit: F,
}

#[inline(always)]
fn send(visit: &mut impl FnMut(Record<'_>) -> ControlFlow<()>, record: Record) -> Result<(), Stop> {
    visit(record).continue_value().ok_or(Stop::Done)
}

impl<F: FnMut(Record<'_>) -> ControlFlow<()>> Reader<'_, F> {
    #[cold]
    fn broken(&self, cause: &str) -> Stop {
        Error::broken(format!(
            "{}: byte {}: {cause}\nCopy or capture it again.",
            self.path.display(),
            self.window.offset()
        ))
        .into()
    }

    #[inline(always)]
    fn need(&mut self, count: usize) -> Result<&[u8], Stop> {
        self.window.at_least(count)?.get(..count).ok_or(Stop::Cut)
    }

    fn skip(&mut self, count: u64) -> Result<(), Stop> {
        if self.window.skip(count)? { Ok(()) } else { Err(Stop::Cut) }
    }

    fn records(&mut self) -> Result<(), Stop> {
        let header = Fields(self.need(FILE_HEADER_BYTES)?);
        let (major, header_size, file_size) = (header.u16(4), header.u32(8), header.u64(16));
        if major != 1 {
            return Err(Error::needs_conversion(format!(
                "{}: the bundle has version {major}, and this plugin reads version 1\nAnalyze the output of \
                 `iree-profile export --format=ireeperf-jsonl` instead.",
                self.path.display()
            ))
            .into());
        }
        if (header_size as usize) < FILE_HEADER_BYTES {
            return Err(self.broken("the file's header is too short"));
        }
        self.skip(header_size.into())?;
        if file_size != 0 {
            while self.window.offset() < file_size {
                self.record(file_size - self.window.offset())?;
            }
            return Ok(());
        }
        // A crash may leave zeros where the next record would have been.
        while self.window.at_least(RECORD_HEADER_BYTES)?.iter().take(RECORD_HEADER_BYTES).any(|&byte| byte != 0) {
            self.record(u64::MAX)?;
        }
        Ok(())
    }

    fn record(&mut self, room: u64) -> Result<(), Stop> {
        let header = Fields(self.need(RECORD_HEADER_BYTES)?);
        let (size, payload_size, is_flagged) = (header.u64(0), header.u64(8), header.u16(102) != 0);
        let [header_size, type_size, name_size] = [56, 60, 64].map(|at| u64::from(header.u32(at)));
        let prefix_size = header_size + type_size + name_size;
        let is_sound = (RECORD_HEADER_BYTES as u64..).contains(&header_size) && prefix_size <= MAX_PIECE_BYTES as u64;
        if !is_sound || is_flagged || prefix_size.checked_add(payload_size) != Some(size) || size > room {
            return Err(self.broken("a record's header is damaged"));
        }
        self.need(prefix_size as usize)?;
        let prefix = &self.window.at_least(0)?[..prefix_size as usize];
        let (header, strings) = prefix.split_at(header_size as usize);
        let (header, (content_type, driver)) = (Fields(header), strings.split_at(type_size as usize));
        let queue = Queue { device: header.u32(68), ordinal: header.u32(72), stream: header.u64(24) };
        let chunk =
            content_type.strip_prefix(CONTENT_TYPE_PREFIX).and_then(Chunk::named).filter(|_| header.u16(100) == 2);

        self.losses.read(1);
        if header.u64(80) & 1 != 0 || header.u64(88) != 0 {
            send(&mut self.visit, Record::Dropped(header.u64(88)))?;
        }
        match header.u16(100) {
            1 => {
                send(&mut self.visit, Record::Driver(&String::from_utf8_lossy(driver)))?;
                send(&mut self.visit, Record::SessionBegin)?;
            }
            3 => send(&mut self.visit, Record::SessionEnd(header.u32(96)))?,
            _ if chunk.is_none() => send(&mut self.visit, Record::Unknown)?,
            _ => {}
        }
        self.window.advance(prefix_size as usize);
        match chunk {
            None | Some(Chunk::Unused) => self.skip(payload_size),
            // Each of the two kinds that make up most of a large file gets a loop of its own.
            Some(Chunk::HostSpans) => self.items(Chunk::HostSpans, queue, payload_size),
            Some(Chunk::Dispatches) => self.items(Chunk::Dispatches, queue, payload_size),
            Some(chunk) => self.items(chunk, queue, payload_size),
        }
    }

    #[inline(always)]
    fn items(&mut self, chunk: Chunk, queue: Queue, mut left: u64) -> Result<(), Stop> {
        let sizes = chunk.least_item_bytes()..=MAX_PIECE_BYTES;
        while left > 0 {
            let size = Fields(self.need(4)?).u32(0) as usize;
            if !sizes.contains(&size) || size as u64 > left {
                return Err(self.broken(&format!("an item cannot be {size} bytes long")));
            }
            self.need(size)?;
            let ahead = self.window.at_least(0)?;
            let within = &ahead[..(ahead.len() as u64).min(left) as usize];
            let mut taken = 0;
            // A chunk's items nearly always have one size, so most need no other check.
            for item in within.chunks_exact(size).map(Fields).take_while(|item| item.u32(0) as usize == size) {
                match chunk.decode(item, queue) {
                    Some(record) => send(&mut self.visit, record)?,
                    None => self.losses.skip(0, || "a function's name is damaged".to_owned()),
                }
                taken += size;
            }
            self.window.advance(taken);
            left -= taken as u64;
        }
        Ok(())
    }
}
