//! A two-way stream between two wmk, which carries messages and folders and notices when the other end is gone.
//!
//! ```text
//! M LENGTH JSON     a message; the length takes four bytes
//! C LENGTH BYTES    a chunk of a tar archive, which ends with an empty chunk
//! B 0               a heartbeat
//! ```

use std::io::{self, BufWriter, Cursor, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::system::threads::lock;
use crate::system::unpack::Unpacker;

const HEARTBEAT: Duration = Duration::from_secs(2);
/// A cable that is pulled closes nothing, so only silence shows it.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const CHUNK_BYTES: usize = 1 << 18;
const MAX_FRAME_BYTES: u32 = 1 << 28;
const MAX_FOLDER_BYTES: u64 = 64 << 30;
const MAX_FOLDER_FILES: usize = 200_000;

const MESSAGE: u8 = b'M';
const CHUNK: u8 = b'C';
const BEAT: u8 = b'B';

/// Files to send, each with its path inside the folder that they form.
pub type Files = Vec<(String, PathBuf)>;
type Frame = (u8, Vec<u8>);
type Outgoing = Mutex<Box<dyn Write + Send>>;

pub struct Link {
    incoming: Receiver<io::Result<Frame>>,
    outgoing: Arc<Outgoing>,
}

impl Link {
    /// `on_loss` is called, from another thread, once the other end has closed the stream or has fallen silent.
    pub fn new(
        input: impl Read + Send + 'static,
        output: impl Write + Send + 'static,
        on_loss: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let outgoing: Arc<Outgoing> = Arc::new(Mutex::new(Box::new(output)));
        let (frames, incoming) = sync_channel(16);
        let listener = Arc::new(Listener { frames, waiting_since: Mutex::default(), on_loss: Box::new(on_loss) });
        let watched = Arc::downgrade(&listener);
        let beating = Arc::downgrade(&outgoing);
        std::thread::spawn(move || listener.listen(input));
        std::thread::spawn(move || watch(&watched));
        std::thread::spawn(move || beat(&beating));
        Self { incoming, outgoing }
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        write_frame(&self.outgoing, MESSAGE, &serde_json::to_vec(message)?)
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.frame(MESSAGE)?)?)
    }

    pub fn send_files(&self, files: &Files, progress: &ProgressBar) -> io::Result<()> {
        let chunks = BufWriter::with_capacity(CHUNK_BYTES, progress.wrap_write(ChunkWriter(&self.outgoing)));
        let mut archive = tar::Builder::new(chunks);
        archive.sparse(false);
        for (name, path) in files {
            archive.append_path_with_name(path, name)?;
        }
        archive.into_inner()?.flush()?;
        write_frame(&self.outgoing, CHUNK, &[])
    }

    /// Unpacks what the other end sends into `folder`, and nowhere else.
    ///
    /// The outer error is the link's. The inner one is the folder's, and leaves the link usable.
    pub fn receive_files(&self, folder: &Path) -> io::Result<io::Result<()>> {
        let mut chunks = ChunkReader { link: self, current: Cursor::default(), has_ended: false };
        let unpacked = Unpacker::new(folder, MAX_FOLDER_BYTES, MAX_FOLDER_FILES).tar(&mut chunks);
        io::copy(&mut chunks, &mut io::sink())?;
        Ok(unpacked)
    }

    fn frame(&self, expected: u8) -> io::Result<Vec<u8>> {
        match self.incoming.recv().map_err(|_| closed())?? {
            (kind, bytes) if kind == expected => Ok(bytes),
            _ => Err(garbled()),
        }
    }
}

/// Every file below `folder`.
pub fn files_in(folder: &Path) -> Files {
    let files = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let paths = files.map(walkdir::DirEntry::into_path).filter(|path| path.is_file());
    paths.filter_map(|path| Some((path.strip_prefix(folder).ok()?.to_str()?.replace('\\', "/"), path))).collect()
}

fn closed() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "it was closed")
}

fn garbled() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "it carried something that is not wmk's")
}

fn write_frame(outgoing: &Outgoing, kind: u8, bytes: &[u8]) -> io::Result<()> {
    let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
    let mut output = lock(outgoing);
    output.write_all(&[&[kind], &length.to_le_bytes()[..], bytes].concat())?;
    output.flush()
}

fn read_frame(input: &mut impl Read) -> io::Result<Frame> {
    let mut header = [0; 5];
    input.read_exact(&mut header).map_err(|_| closed())?;
    let [kind, length @ ..] = header;
    let length = u32::from_le_bytes(length);
    if length > MAX_FRAME_BYTES || ![MESSAGE, CHUNK, BEAT].contains(&kind) {
        return Err(garbled());
    }
    let mut bytes = vec![0; length as usize];
    input.read_exact(&mut bytes).map_err(|_| closed())?;
    Ok((kind, bytes))
}

struct Listener {
    frames: SyncSender<io::Result<Frame>>,
    /// None while it waits for our own side to take a frame, which is no silence of the other's.
    waiting_since: Mutex<Option<Instant>>,
    on_loss: Box<dyn Fn() + Send + Sync>,
}

impl Listener {
    fn listen(&self, mut input: impl Read) {
        loop {
            *lock(&self.waiting_since) = Some(Instant::now());
            let frame = read_frame(&mut input);
            *lock(&self.waiting_since) = None;
            match frame {
                Ok((BEAT, _)) => {}
                Ok(frame) => _ = self.frames.send(Ok(frame)),
                Err(error) => return self.lose(error),
            }
        }
    }

    fn lose(&self, error: io::Error) {
        let _ = self.frames.try_send(Err(error));
        (self.on_loss)();
    }
}

fn watch(listener: &Weak<Listener>) {
    loop {
        std::thread::sleep(HEARTBEAT);
        let Some(listener) = listener.upgrade() else { return };
        let silence = lock(&listener.waiting_since).map(|since| since.elapsed());
        if silence > Some(LONGEST_SILENCE) {
            let cause = format!("it was silent for {} s", LONGEST_SILENCE.as_secs());
            return listener.lose(io::Error::new(ErrorKind::TimedOut, cause));
        }
    }
}

fn beat(outgoing: &Weak<Outgoing>) {
    while outgoing.upgrade().is_some_and(|outgoing| write_frame(&outgoing, BEAT, &[]).is_ok()) {
        std::thread::sleep(HEARTBEAT);
    }
}

struct ChunkWriter<'a>(&'a Outgoing);

impl Write for ChunkWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        if !chunk.is_empty() {
            write_frame(self.0, CHUNK, chunk)?;
        }
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct ChunkReader<'a> {
    link: &'a Link,
    current: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Read for ChunkReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.has_ended && self.current.position() == self.current.get_ref().len() as u64 {
            self.current = Cursor::new(self.link.frame(CHUNK)?);
            self.has_ended = self.current.get_ref().is_empty();
        }
        self.current.read(buffer)
    }
}
