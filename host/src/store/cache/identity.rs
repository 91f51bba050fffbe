//! Tells whether a file is still the one that it was. Its size and time can't: archives and retraining keep both.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Cache, Key, Kind};
use crate::store::fetch;

/// A file this small is hashed about as quickly as its digest is looked up.
const SMALL_FILE_BYTES: u64 = 1 << 20;
/// A second write this soon after the first may leave a file's times as they were.
const CLOCK_STEP: Duration = Duration::from_secs(2);
const GLIMPSED_BLOCKS: u64 = 16;
const BLOCK_BYTES: u64 = 1 << 10;

/// A file's length, and a hash of blocks spread over it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Glimpse {
    bytes: u64,
    blocks: String,
}

impl Glimpse {
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let bytes = file.metadata()?.len();
        let last_start = bytes.saturating_sub(BLOCK_BYTES);
        let mut blocks = Vec::new();
        for block in 0..GLIMPSED_BLOCKS {
            file.seek(SeekFrom::Start(last_start * block / (GLIMPSED_BLOCKS - 1)))?;
            (&mut file).take(BLOCK_BYTES).read_to_end(&mut blocks)?;
        }
        Ok(Self { bytes, blocks: fetch::key(blocks) })
    }
}

/// What can be known of a file without reading it all.
#[derive(Debug, Serialize)]
pub struct Stamp {
    /// Some file systems make up their times and numbers.
    glimpse: Glimpse,
    modified: SystemTime,
    /// None where the system doesn't tell.
    inode: Option<Inode>,
}

#[derive(Debug, Serialize)]
struct Inode {
    device: u64,
    number: u64,
    /// Every write moves it, and no program can set it.
    changed: Duration,
}

impl Stamp {
    pub fn of(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        Ok(Self { glimpse: Glimpse::of(path)?, modified: metadata.modified()?, inode: inode(&metadata) })
    }

    /// Whether any later write is sure to give another stamp.
    fn is_conclusive(&self) -> bool {
        let age = self.inode.as_ref().and_then(|inode| (SystemTime::UNIX_EPOCH + inode.changed).elapsed().ok());
        age.is_some_and(|age| age > CLOCK_STEP)
    }
}

#[cfg(unix)]
fn inode(metadata: &Metadata) -> Option<Inode> {
    use std::os::unix::fs::MetadataExt;
    let changed = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    Some(Inode { device: metadata.dev(), number: metadata.ino(), changed })
}

#[cfg(not(unix))]
fn inode(_: &Metadata) -> Option<Inode> {
    None
}

impl Cache {
    /// A file's SHA-256. It is remembered only where the system would show that the file has changed.
    pub fn digest(&self, path: &Path) -> io::Result<String> {
        let hash = || File::open(path).and_then(fetch::sha256);
        let stamp = Stamp::of(path)?;
        if stamp.glimpse.bytes <= SMALL_FILE_BYTES || !stamp.is_conclusive() {
            return hash();
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        self.answer(&Key::new(Kind::Digest, &name, &stamp), hash)
    }
}
