//! Lists the entries, and deletes them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::entry::Note;
use super::lock::Lock;
use super::{Cache, Description};

const DEFAULT_LIMIT_MB: u64 = 5000;

/// A whole entry.
#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub key: String,
    #[serde(flatten)]
    pub description: Description,
    pub bytes: u64,
    /// In seconds since 1970.
    pub last_used: u64,
}

struct Stored {
    name: String,
    bytes: u64,
    /// None for one that is half-made.
    last_used: Option<SystemTime>,
}

pub fn limit_bytes() -> u64 {
    let megabytes = std::env::var("WMK_CACHE_LIMIT_MB").ok().and_then(|text| text.trim().parse().ok());
    megabytes.unwrap_or(DEFAULT_LIMIT_MB).saturating_mul(1_000_000)
}

impl Cache {
    /// The most recently used first.
    pub fn list(&self) -> Vec<Listed> {
        self.stored().into_iter().filter_map(|stored| self.describe(stored)).collect()
    }

    /// Deletes every entry that no wmk is using, and returns those that were whole.
    pub fn clear(&self) -> Vec<Listed> {
        let mut deleted = self.list();
        deleted.retain(|entry| self.remove(&entry.key));
        self.evict_to(0);
        deleted
    }

    pub(super) fn evict(&self) {
        self.evict_to(limit_bytes());
    }

    /// Deletes what is half-made, and what was used longest ago.
    pub(super) fn evict_to(&self, mut room: u64) {
        for entry in self.stored() {
            let fits = entry.last_used.is_some() && entry.bytes <= room;
            if fits || !self.remove(&entry.name) {
                room = room.saturating_sub(entry.bytes);
            }
        }
    }

    /// Returns whether it is gone.
    fn remove(&self, name: &str) -> bool {
        let folder = self.root.join(name);
        let Some(lock) = Lock::if_idle(&folder) else { return false };
        let _ = fs::remove_file(self.note_path(name));
        let _ = fs::remove_dir_all(&folder);
        lock.remove(&folder);
        !folder.exists()
    }

    /// The most recently used first.
    fn stored(&self) -> Vec<Stored> {
        let paths = self.root.read_dir().into_iter().flatten().flatten().map(|item| item.path());
        let names: BTreeSet<String> = paths.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect();
        // A note is written under a hidden name first.
        let mut all: Vec<_> = names.into_iter().filter(|it| !it.starts_with('.')).map(|it| self.measure(it)).collect();
        all.sort_by_key(|entry| Reverse(entry.last_used));
        all
    }

    fn measure(&self, name: String) -> Stored {
        let note = self.note_path(&name).metadata().ok();
        let files = walkdir::WalkDir::new(self.root.join(&name)).into_iter().filter_map(|it| it.ok()?.metadata().ok());
        let bytes = files.filter(|file| file.is_file()).chain(note.clone()).map(|file| file.len()).sum();
        Stored { name, bytes, last_used: note.and_then(|note| note.modified().ok()) }
    }

    fn describe(&self, stored: Stored) -> Option<Listed> {
        Some(Listed {
            description: Note::read(&self.note_path(&stored.name))?.description,
            last_used: stored.last_used?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs(),
            bytes: stored.bytes,
            key: stored.name,
        })
    }
}
