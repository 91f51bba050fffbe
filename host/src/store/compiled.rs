//! Compiled models, kept so that nothing is compiled twice.
//!
//! ```text
//! cache/compiled/KEY/        what the plugin or `check` left
//! cache/compiled/KEY.json    what it is; written last, so that a folder without it is half-made
//! cache/compiled/KEY.lock    locked while the entry is in use
//! ```

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wmk_analysis::error::{Error, Result};

use super::fetch;
use super::home::Home;
use crate::system::console;

const DEFAULT_LIMIT_MB: u64 = 5000;

/// What an entry holds, for people.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    pub model: String,
    /// The target, or the provider.
    pub compiled_for: String,
}

#[derive(Serialize)]
pub struct Listed {
    pub key: String,
    #[serde(flatten)]
    pub description: Description,
    pub bytes: u64,
    /// In seconds since 1970.
    pub last_used: u64,
}

/// One entry, which no other process uses meanwhile. Dropped without [`Entry::commit`], it counts as half-made.
pub struct Entry {
    folder: PathBuf,
    description: Description,
    /// Whether it held a whole result when it was opened.
    pub was_complete: bool,
    _lock: File,
}

fn root(home: &Home) -> PathBuf {
    home.cache().join("compiled")
}

fn lock_file(folder: &Path) -> std::io::Result<File> {
    File::options().create(true).append(true).read(true).open(folder.with_extension("lock"))
}

impl Entry {
    /// `identity` is everything that the compiled model depends on. It waits for any other wmk that has the entry.
    pub fn open(home: &Home, identity: &str, description: Description) -> Result<Self> {
        let folder = root(home).join(fetch::key(identity));
        let open = || {
            fs::create_dir_all(root(home))?;
            let lock = lock_file(&folder)?;
            if lock.try_lock().is_err() {
                console::note(&format!("Waiting for another wmk, which is compiling {}", description.model));
                lock.lock()?;
            }
            let was_complete = fs::remove_file(folder.with_extension("json")).is_ok() && folder.is_dir();
            if !was_complete {
                let _ = fs::remove_dir_all(&folder);
            }
            fs::create_dir_all(&folder).map(|()| (lock, was_complete))
        };
        let (lock, was_complete) = open().map_err(|error| Error::unwritable(&folder, error))?;
        Ok(Self { folder, description, was_complete, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// Marks it as whole and as just used, and makes room by deleting the entries that were used longest ago.
    pub fn commit(self, home: &Home) {
        if self.folder.read_dir().is_ok_and(|mut files| files.next().is_some()) {
            fetch::remember(
                &self.folder.with_extension("json"),
                &serde_json::to_vec(&self.description).unwrap_or_default(),
            );
        }
        drop(self);
        let mut room = limit_bytes();
        for entry in list(home) {
            match room.checked_sub(entry.bytes) {
                Some(left) if entry.last_used > 0 => room = left,
                _ => _ = remove(home, &entry.key),
            }
        }
    }
}

pub fn limit_bytes() -> u64 {
    let megabytes = std::env::var("WMK_CACHE_LIMIT_MB").ok().and_then(|text| text.trim().parse().ok());
    megabytes.unwrap_or(DEFAULT_LIMIT_MB).saturating_mul(1_000_000)
}

/// The most recently used first. One that is half-made or in use has a `last_used` of 0.
pub fn list(home: &Home) -> Vec<Listed> {
    let folders =
        root(home).read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(|path| path.is_dir());
    let listed = |folder: PathBuf| {
        let note = folder.with_extension("json");
        let files = walkdir::WalkDir::new(&folder).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
        let used = note.metadata().and_then(|file| file.modified()).ok();
        let entry = Listed {
            key: folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            description: fs::read(&note).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default(),
            bytes: files.filter(|file| file.is_file()).map(|file| file.len()).sum(),
            last_used: used
                .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok())
                .map_or(0, |since| since.as_secs()),
        };
        (std::cmp::Reverse(used), entry)
    };
    let mut entries: Vec<_> = folders.map(listed).collect();
    entries.sort_by_key(|(used, _)| *used);
    entries.into_iter().map(|(_, entry)| entry).collect()
}

/// Returns whether it is gone. An entry that another wmk is using stays.
pub fn remove(home: &Home, key: &str) -> bool {
    let folder = root(home).join(key);
    lock_file(&folder).is_ok_and(|lock| {
        lock.try_lock().is_ok() && {
            let _ = fs::remove_file(folder.with_extension("json"));
            fs::remove_dir_all(&folder).is_ok()
        }
    })
}
