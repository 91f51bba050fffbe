//! What downloads of models and of runtimes share: a lock, a staging folder, digests and progress on standard error.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::system::{cleanup, console, staged};

/// The user's limits on fetching and waiting.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Limits {
    /// Download nothing.
    pub offline: bool,
    /// How long one step may go without progress.
    pub timeout: Duration,
    /// Whether that is only wmk's default, which gives way to a plugin whose compiler is known to take longer.
    pub is_default_timeout: bool,
}

impl Limits {
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, is_default_timeout: self.is_default_timeout && timeout == self.timeout, ..self }
    }
}

impl Default for Limits {
    fn default() -> Self {
        // Large models compile for minutes.
        Self { offline: false, timeout: Duration::from_secs(900), is_default_timeout: true }
    }
}

/// The right to fill one cache entry. Its files are made in `path()` and renamed into place, so an entry is whole
/// or absent. The system releases the lock however the process ends.
pub struct Staging {
    // Declared first, so that it is removed while the lock is still held.
    folder: TempDir,
    _lock: File,
}

impl Staging {
    /// Waits for any other process that is filling `entry` in `parent`, then clears what interrupted ones left.
    pub fn begin(parent: &Path, entry: &str) -> io::Result<Self> {
        clear_abandoned(parent);
        let area = std::path::absolute(parent)?.join(".partial").join(entry);
        fs::create_dir_all(&area)?;
        let lock = File::options().create(true).append(true).read(true).open(area.join("lock"))?;
        // Where the file system has no locks, a folder of one's own and the final rename still keep the entry whole.
        let locked = match lock.try_lock() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => {
                console::note(&format!("Waiting for another wmk, which is fetching {entry}"));
                lock.lock().is_ok()
            }
            Err(TryLockError::Error(_)) => false,
        };
        for leftover in fs::read_dir(&area)?.flatten().filter(|item| locked && item.path().is_dir()) {
            let _ = fs::remove_dir_all(leftover.path());
        }
        Ok(Self { folder: cleanup::private_builder().tempdir_in(&area)?, _lock: lock })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Files directly in here outlast the process, for the next holder of the lock to go on with.
    pub fn lasting_folder(&self) -> &Path {
        self.folder.path().parent().unwrap_or(self.folder.path())
    }
}

/// Deletes the half-made entries that killed runs left under `parent`.
pub fn clear_abandoned(parent: &Path) {
    for area in parent.join(".partial").read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        let entries = area.read_dir().into_iter().flatten().flatten();
        let staged: Vec<_> = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).collect();
        if !staged.is_empty()
            && let Some(_lock) = File::open(area.join("lock")).ok().filter(|lock| lock.try_lock().is_ok())
        {
            staged.iter().for_each(|leftover| _ = fs::remove_dir_all(leftover.path()));
        }
    }
}

/// A bar that shows only on a terminal, and clears itself when dropped.
pub fn progress(total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => (ProgressBar::new(total), "  {bar:40} {decimal_bytes} of {decimal_total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "  {decimal_bytes}"),
    };
    bar.with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// The SHA-256 of what `source` holds, in lower-case hexadecimal.
pub fn sha256(mut source: impl Read) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 18];
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(hex(&hasher.finalize())),
            count => hasher.update(&buffer[..count]),
        }
    }
}

/// A short file name that stands for `text`.
pub fn key(text: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(text)[..16])
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Writes a note whole or not at all. One that cannot be written only costs time, so failure is logged.
pub fn remember(path: &Path, contents: &[u8]) {
    if let Err(error) = staged::write(path, |file| file.write_all(contents)) {
        tracing::debug!("{error}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn staging_clears_what_an_interrupted_fetch_left() {
        let folder = tempfile::tempdir().unwrap();
        let leftover = folder.path().join(".partial/entry/old");
        fs::create_dir_all(&leftover).unwrap();
        let _staging = Staging::begin(folder.path(), "entry").unwrap();
        assert!(!leftover.exists());
    }
}
