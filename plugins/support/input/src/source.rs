//! Opening a file: gzip is unpacked, a byte-order mark dropped and marked UTF-16 turned into UTF-8.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use wmk_plugin_api::{Error, Result};

use crate::blocks::count_lines;
use crate::limits::{GZIP_RATIO_FROM_BYTES, MAX_FILE_BYTES, MAX_GZIP_RATIO};

/// What is said of text in another encoding, after the name of its file or line.
pub const NOT_UTF8: &str = "is not UTF-8, but perhaps Latin-1 or a Windows code page; save the file as UTF-8";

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
        Self::open_io(path).map_err(|error| read_error(path, &error))
    }

    /// As [`Source::open`], with an error that leaves the path out. Unmarked UTF-16 is [`io::ErrorKind::InvalidData`].
    pub fn open_io(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            // Opening a named pipe would wait for ever.
            return Err(io::Error::other("not a regular file\nSave the capture to one."));
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(too_large(format!("larger than {} GiB", MAX_FILE_BYTES >> 30)));
        }
        Self::decode(path, Box::new(File::open(path)?), metadata.len())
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
        if is_unmarked_utf16(&start) {
            let cause = "it looks like UTF-16 without a byte-order mark; save it as UTF-8";
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        let (encoding, mark) = Encoding::for_bom(&start).unwrap_or((UTF_8, 0));
        stream = match encoding == UTF_8 {
            true => Box::new(Cursor::new(start.split_off(mark)).chain(stream)),
            false => Box::new(DecodeReaderBytes::new(Cursor::new(start).chain(stream))),
        };
        let plain_from = (!gzip && encoding == UTF_8).then_some(mark as u64);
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

/// UTF-16 shows as mostly ASCII with a zero beside each character. Binary files have zeros too, but in pairs.
fn is_unmarked_utf16(start: &[u8]) -> bool {
    let pairs = start.as_chunks::<2>().0;
    let ascii = pairs.iter().filter(|pair| matches!(pair, [0, 9..=126] | [9..=126, 0])).count();
    Encoding::for_bom(start).is_none() && ascii >= 4 && ascii * 4 >= pairs.len() * 3 && !pairs.contains(&[0, 0])
}

/// Refuses `text`, which starts on `first_line` of a file. To replace its bad bytes could make two names one.
pub(crate) fn not_utf8(path: &Path, first_line: u64, text: &[u8]) -> Error {
    let line = first_line + count_lines(&text[..Encoding::utf8_valid_up_to(text)]);
    Error::broken(format!("{}: line {line} {NOT_UTF8}", path.display()))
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
                "unpacks to more than {} MiB, the limit for a gzip file of its size\nIf it is a capture, unpack it first.",
                self.allowed >> 20
            )));
        }
        Ok(count)
    }
}
