//! Opening a file: gzip is unpacked, a byte-order mark dropped and UTF-16 turned into UTF-8.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use flate2::read::MultiGzDecoder;
use wmk_plugin_api::{Error, Result};

use crate::encoding::{self, Encoding, Utf16Reader};
use crate::limits::{GZIP_RATIO_FROM_BYTES, HEAD_BYTES, LOG_BYTES, MAX_FILE_BYTES, MAX_GZIP_RATIO};

type Stream = Box<dyn Read + Send>;

/// A file's content as a stream, unbuffered. Binary content passes through unchanged.
pub struct Source {
    path: PathBuf,
    stream: Stream,
    cut: Arc<AtomicBool>,
    plain_from: Option<u64>,
}

impl Source {
    /// Opens a regular file.
    pub fn open(path: &Path) -> Result<Self> {
        let metadata = path.metadata().map_err(|error| read_error(path, &error))?;
        if !metadata.is_file() {
            // Opening a named pipe would wait for ever.
            return Err(Error::broken(format!("{}: not a regular file; save the capture to one", path.display())));
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(read_error(path, &too_large(format!("larger than {} GiB", MAX_FILE_BYTES >> 30))));
        }
        let file = File::open(path).map_err(|error| read_error(path, &error))?;
        Self::decode(path, Box::new(file), metadata.len()).map_err(|error| read_error(path, &error))
    }

    /// Reads `bytes` as if they were the file `name`.
    pub fn from_bytes(name: impl AsRef<Path>, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let (path, bytes) = (name.as_ref(), bytes.into());
        let size = bytes.len() as u64;
        let source = Self::decode(path, Box::new(Cursor::new(bytes)), size).map_err(|e| read_error(path, &e))?;
        Ok(Self { plain_from: None, ..source })
    }

    fn decode(path: &Path, mut stream: Stream, size: u64) -> io::Result<Self> {
        let cut = Arc::new(AtomicBool::new(false));
        let mut start = read_start(&mut stream)?;
        let gzip = start.starts_with(&[0x1F, 0x8B, 0x08]);
        if gzip {
            let allowed = size.saturating_mul(MAX_GZIP_RATIO).clamp(GZIP_RATIO_FROM_BYTES, MAX_FILE_BYTES);
            let decoder = MultiGzDecoder::new(Cursor::new(start).chain(stream));
            stream = Box::new(Gunzip { decoder, allowed, unpacked: 0, cut: Arc::clone(&cut) });
            start = read_start(&mut stream)?;
        }
        let (encoding, mark) = encoding::detect(&start);
        stream = Box::new(Cursor::new(start.split_off(mark)).chain(stream));
        if let Encoding::Utf16 { big_endian } = encoding {
            stream = Box::new(Utf16Reader::new(stream, big_endian));
        }
        let plain_from = (!gzip && encoding == Encoding::Utf8).then_some(mark as u64);
        Ok(Self { path: path.to_owned(), stream, cut, plain_from })
    }

    /// The path that errors and findings name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the content starts in the file, if it lies there as it is read here. A reader may then seek in
    /// the file itself, or read parts of it on several threads.
    pub fn plain_from(&self) -> Option<u64> {
        self.plain_from
    }

    /// Whether the stream ended early because a gzip file is cut off.
    pub fn is_cut(&self) -> bool {
        self.cut.load(Ordering::Relaxed)
    }

    /// Appends up to `count` bytes to `buffer`, and returns how many. Fewer mean the end of the file.
    pub fn append_to(&mut self, buffer: &mut Vec<u8>, count: usize) -> Result<usize> {
        buffer.reserve(count);
        self.stream.by_ref().take(count as u64).read_to_end(buffer).map_err(|error| read_error(&self.path, &error))
    }

    /// Turns an error from [`Read`] on this source into one that names the file.
    pub fn error(&self, error: &io::Error) -> Error {
        read_error(&self.path, error)
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer)
    }
}

fn read_start(stream: &mut Stream) -> io::Result<Vec<u8>> {
    let mut start = Vec::with_capacity(256);
    stream.take(256).read_to_end(&mut start)?;
    Ok(start)
}

fn too_large(what: String) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, what)
}

fn read_error(path: &Path, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::FileTooLarge => Error::limit(format!("{}: {error}", path.display())),
        _ => Error::broken(format!("{}: cannot be read: {error}", path.display())),
    }
}

/// Unpacks within the limits. A cut-off archive ends early instead of failing.
struct Gunzip<R> {
    decoder: MultiGzDecoder<R>,
    allowed: u64,
    unpacked: u64,
    cut: Arc<AtomicBool>,
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match self.decoder.read(buffer) {
            Ok(count) => count,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.cut.store(true, Ordering::Relaxed);
                0
            }
            Err(error) => {
                let cause = format!("the gzip data is damaged after {} unpacked bytes ({error})", self.unpacked);
                return Err(io::Error::new(error.kind(), cause));
            }
        };
        self.unpacked += count as u64;
        if self.unpacked > self.allowed {
            return Err(too_large(format!(
                "unpacks to more than {} MiB, the limit for a gzip file of its size; if it is a capture, unpack it first",
                self.allowed >> 20
            )));
        }
        Ok(count)
    }
}

/// The first [`HEAD_BYTES`] of a file's content, for telling its format.
pub struct Head {
    bytes: Vec<u8>,
    text: String,
    key: OnceLock<String>,
}

impl Head {
    /// Reads the head of a file, and closes it again.
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        Source::open(path)?.append_to(&mut bytes, HEAD_BYTES)?;
        Ok(Self::new(bytes))
    }

    fn new(bytes: Vec<u8>) -> Self {
        let binary = bytes.iter().take(256).filter(|&&byte| byte == 0).count() > 4;
        let mut text = if binary { Vec::new() } else { bytes.clone() };
        crate::blocks::mend_line_ends(&mut text);
        Self { bytes, text: encoding::into_text(text), key: OnceLock::new() }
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
        // Spaces part a log's words, and delimiters a table's cells.
        let count = |wanted: &[u8]| self.bytes[HEAD_BYTES - 1024..].iter().filter(|byte| wanted.contains(byte)).count();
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

    /// Whether a table starts here that has all these columns, each given by its possible names.
    pub fn has_columns(&self, required: &[&[&str]]) -> bool {
        crate::table::has_header(&self.text, self.key.get_or_init(|| crate::table::key(&self.text)), required)
    }
}
