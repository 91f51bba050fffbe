//! Reads a profile's lines in chunks, on every core if the file allows, and joins them in file order.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use wmk_input::parallel;

use crate::lines::{Lines, Reader};
use crate::recording::{Addition, Recording, Renumbering};

/// The spans of a chunk this large are still in the processor's cache when they are nested and sent.
pub(crate) const CHUNK_BYTES: u64 = 2 << 20;
/// With fewer chunks to read, a thread costs more than it saves.
const CHUNKS_TO_A_THREAD: u64 = 2;
const MAX_THREADS: usize = 8;

/// The chunks that have been read so far.
#[derive(Default)]
pub(crate) struct Joined {
    pub recording: Recording,
    pub lines: Lines,
    /// One for each thread.
    ids: [Renumbering; MAX_THREADS],
}

impl Joined {
    fn append(&mut self, thread: usize, (events, lines): (Addition, Lines)) {
        self.recording.append(events, &mut self.ids[thread]);
        self.lines.append(lines);
    }
}

/// Reads a stream that can't be split, such as an unpacked one. `after_chunk` may take spans out of the recording.
pub(crate) fn read_stream(mut stream: impl Read, mut after_chunk: impl FnMut(&mut Recording)) -> io::Result<Joined> {
    let mut joined = Joined::default();
    let mut reader = Reader::default();
    loop {
        let has_more = reader.read_block(&mut stream)?;
        joined.append(0, reader.hand_on());
        if !has_more {
            return Ok(joined);
        }
        after_chunk(&mut joined.recording);
    }
}

/// Reads a plain file from the line that starts at `from`.
pub(crate) fn read_file(
    path: &Path,
    from: u64,
    chunk_bytes: u64,
    mut after_chunk: impl FnMut(&mut Recording),
) -> io::Result<Joined> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let threads = (size / chunk_bytes / CHUNKS_TO_A_THREAD).clamp(1, MAX_THREADS as u64) as usize;
    let new_worker = |thread| {
        let mut reader = Reader::default();
        move |range: io::Result<Range<u64>>| read_range(&mut reader, path, range?).map(|chunk| (thread, chunk))
    };
    let mut joined = Joined::default();
    parallel::in_order(ranges(file, from..size, chunk_bytes), threads, new_worker, |read| {
        let (thread, chunk) = read?;
        joined.append(thread, chunk);
        after_chunk(&mut joined.recording);
        io::Result::Ok(())
    })?;
    Ok(joined)
}

/// Cuts `rest` into ranges of whole lines.
fn ranges(file: File, mut rest: Range<u64>, chunk_bytes: u64) -> impl Iterator<Item = io::Result<Range<u64>>> {
    let mut file = BufReader::new(file);
    let mut next_range = move |rest: &mut Range<u64>| {
        let near = file.seek(SeekFrom::Start(rest.start + chunk_bytes))?;
        let end = rest.end.min(near + file.skip_until(b'\n')? as u64);
        Ok(std::mem::replace(&mut rest.start, end)..end)
    };
    std::iter::from_fn(move || (!rest.is_empty()).then(|| next_range(&mut rest)))
}

fn read_range(reader: &mut Reader, path: &Path, range: Range<u64>) -> io::Result<(Addition, Lines)> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(range.start))?;
    let mut chunk = file.take(range.end - range.start);
    while reader.read_block(&mut chunk)? {}
    Ok(reader.hand_on())
}
