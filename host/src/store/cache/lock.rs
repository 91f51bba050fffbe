//! The locks of an entry. The system releases them however the process ends.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use same_file::Handle;

use crate::system::console;
use crate::system::threads::lock;

const FILLING: &str = "lock";
const USING: &str = "use";

/// The sole right to check, fill or delete an entry.
pub(super) struct Lock(#[expect(dead_code, reason = "the lock lasts while the file is open")] Handle);

impl Lock {
    /// `subject` is what the user is told that wmk waits for.
    pub fn wait_for(entry: &Path, subject: &str) -> io::Result<Self> {
        loop {
            let file = open(entry, FILLING)?;
            // Where the file system has no locks, the note still tells a whole entry from a half-made one.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                console::note(&format!("Waiting for another wmk, which is working on {subject}"));
                file.lock()?;
            }
            if let Some(lock) = Self::if_still_there(file, entry)? {
                return Ok(lock);
            }
        }
    }

    /// None while any wmk fills the entry or reads its files.
    pub fn if_idle(entry: &Path) -> Option<Self> {
        let file = open(entry, FILLING).ok()?;
        file.try_lock().ok()?;
        let lock = Self::if_still_there(file, entry).ok()??;
        let is_used = File::open(entry.with_extension(USING)).is_ok_and(|file| file.try_lock().is_err());
        (!is_used).then_some(lock)
    }

    /// Deletes the entry's lock files, as the last step of deleting it.
    pub fn remove(self, entry: &Path) {
        for extension in [USING, FILLING] {
            let _ = fs::remove_file(entry.with_extension(extension));
        }
    }

    /// The last holder may have deleted the file, and a lock on that keeps nobody out.
    fn if_still_there(file: File, entry: &Path) -> io::Result<Option<Self>> {
        let held = Handle::from_file(file)?;
        let is_current = Handle::from_path(entry.with_extension(FILLING)).is_ok_and(|current| current == held);
        Ok(is_current.then_some(Self(held)))
    }
}

/// Call it while holding the entry's [`Lock`].
pub(super) fn keep_in_use(entry: &Path) {
    static IN_USE: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());
    if let Ok(file) = open(entry, USING).and_then(|file| file.lock_shared().map(|()| file)) {
        lock(&IN_USE).insert(entry.to_owned(), file);
    }
}

fn open(entry: &Path, extension: &str) -> io::Result<File> {
    File::options().create(true).append(true).read(true).open(entry.with_extension(extension))
}
