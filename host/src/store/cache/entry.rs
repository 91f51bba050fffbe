//! One entry with files: checking that it is whole, filling it, and publishing it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wmk_analysis::error::{Error, Result};

use super::identity::Glimpse;
use super::lock::{self, Lock};
use super::{Cache, Description, Key};
use crate::system::{resources, staged};

#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    pub description: Description,
    /// By their paths within the entry. They hold no times, so that a data folder can be copied between CI jobs.
    files: BTreeMap<PathBuf, Glimpse>,
    answer: serde_json::Value,
}

impl Note {
    pub fn of(description: &Description, folder: &Path, answer: &impl Serialize) -> Result<Self> {
        let mut files = BTreeMap::new();
        for file in walkdir::WalkDir::new(folder).into_iter().flatten().filter(|it| it.file_type().is_file()) {
            let glimpse = Glimpse::of(file.path()).map_err(|error| Error::unreadable(file.path(), error))?;
            files.insert(file.path().strip_prefix(folder).unwrap_or(file.path()).to_owned(), glimpse);
        }
        let answer = serde_json::to_value(answer).map_err(|error| Error::unwritable(folder, error))?;
        Ok(Self { description: description.clone(), files, answer })
    }

    pub fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        staged::write(path, |out| Ok(serde_json::to_writer(out, self)?))
    }

    /// A note's time is when its entry was last used.
    pub fn touch(path: &Path) {
        let _ = File::options().write(true).open(path).and_then(|note| note.set_modified(SystemTime::now()));
    }

    pub fn answer<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(&self.answer).ok()
    }

    fn matches(&self, folder: &Path) -> bool {
        self.files.iter().all(|(name, glimpse)| Glimpse::of(&folder.join(name)).is_ok_and(|it| it == *glimpse))
    }
}

/// An entry that no other wmk checks or fills meanwhile.
pub struct Entry<'a> {
    cache: &'a Cache,
    key: Key,
    folder: PathBuf,
    /// None unless the entry was whole when it was opened.
    note: Option<Note>,
    _lock: Lock,
}

impl Cache {
    /// Waits for any other wmk that has the entry. What is half-made or damaged is deleted.
    pub fn open(&self, key: Key) -> Result<Entry<'_>> {
        self.create_root()?;
        let folder = self.root.join(&key.name);
        let lock = Lock::wait_for(&folder, &key.description.model).map_err(|error| unwritable(&folder, error))?;
        let note_path = self.note_path(&key.name);
        let note = Note::read(&note_path).filter(|note| folder.is_dir() && note.matches(&folder));
        let entry = Entry { cache: self, key, folder, note, _lock: lock };
        match entry.note {
            Some(_) => Note::touch(&note_path),
            None => entry.clear()?,
        }
        Ok(entry)
    }
}

impl Entry<'_> {
    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// What was published with it, if it is whole.
    pub fn answer<T: DeserializeOwned>(&self) -> Option<T> {
        self.note.as_ref()?.answer()
    }

    /// Marks it as half-made until it is published again. Call this before its files may change.
    pub fn withdraw(&self) {
        let _ = fs::remove_file(self.cache.note_path(&self.key.name));
    }

    /// Leaves it empty.
    pub fn clear(&self) -> Result<()> {
        self.withdraw();
        let _ = fs::remove_dir_all(&self.folder);
        fs::create_dir_all(&self.folder).map_err(|error| unwritable(&self.folder, error))
    }

    /// Keeps every wmk from evicting it, until this one exits.
    pub fn keep_in_use(&self) {
        lock::keep_in_use(&self.folder);
    }

    /// Publishes what a plugin has left in it. A folder that the disk had no room for may hold a file that is cut short.
    pub fn keep_if_filled(self) {
        let holds_files = self.path().read_dir().is_ok_and(|mut files| files.next().is_some());
        if holds_files && let Err(error) = resources::check_room(self.path()).and_then(|()| self.publish(&())) {
            tracing::info!("{error}");
        }
    }

    /// Marks it as whole, with the files that it has now.
    pub fn publish(self, answer: &impl Serialize) -> Result<()> {
        let cache = self.cache;
        cache.publish(&self.key, answer)?;
        // Only once it is unlocked can an entry that is larger than the limit go too.
        drop(self);
        cache.evict();
        Ok(())
    }
}

/// An entry that was never published takes no room.
impl Drop for Entry<'_> {
    fn drop(&mut self) {
        if !self.cache.note_path(&self.key.name).exists() {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}

fn unwritable(path: &Path, error: io::Error) -> Error {
    Error::unwritable(path, error).advise("WMK_HOME moves the data folder.")
}
