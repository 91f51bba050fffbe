//! Opening a file: gzip is unpacked, a byte-order mark dropped and UTF-16 turned into UTF-8.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use wmk_plugin_api::{Error, Result};

use crate::encoding;
use crate::limits::{GZIP_RATIO_FROM_BYTES, MAX_FILE_BYTES, MAX_GZIP_RATIO};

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
            return Err(Error::broken(format!("{}: not a regular file\nSave the capture to one.", path.display())));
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
        if encoding != UTF_8 {
            stream = Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(stream));
        }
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
