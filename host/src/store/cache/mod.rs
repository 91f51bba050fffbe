//! Everything that wmk can make again: compiled models, variants, exports, and small answers such as inner shapes.
//!
//! ```text
//! cache/entries/KEY.json    the note: the answer, and which files are whole. It is written last
//! cache/entries/KEY/        the files, if the entry has any
//! cache/entries/KEY.lock    held by the one wmk that is checking or filling the entry
//! cache/entries/KEY.use     shared by each wmk that reads its files, which keeps them from being evicted
//! ```

mod entry;
mod identity;
mod inventory;
mod lock;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wmk_analysis::error::Result;
use wmk_analysis::prose::word;

pub use self::entry::Entry;
use self::entry::Note;
pub use self::identity::Stamp;
pub use self::inventory::{Listed, limit_bytes};
use super::fetch;
use super::home::Home;
use crate::system::cleanup::Scratch;

/// What an entry holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A compiler's answer, or a compiled model.
    Compiled,
    Variant,
    /// A float model as the quantiser gets it, with the ranges of its tensors.
    Calibration,
    Export,
    /// Inputs that were made from images, sound or text, or by the earlier parts of a pipeline.
    Samples,
    /// Cargo's folder for plugins that are built from source.
    Build,
    /// What another machine's wmk has copied here: itself, a plugin, a model or its inputs.
    Copy,
    /// An archive of the release for another platform, unpacked.
    Release,
    /// The shapes inside a model.
    Shapes,
    /// The least and greatest values inside a model.
    Ranges,
    /// How far one model's outputs are from another's.
    Accuracy,
    /// What each of a model's operators costs on a provider.
    Costs,
    /// A file's SHA-256.
    Digest,
    /// What a plugin's library says of itself.
    Manifest,
    /// It is half-made, or of a later version.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Kind {
    /// Whether `folder` is the name of such an entry.
    pub fn owns(self, folder: &std::ffi::OsStr) -> bool {
        let digest = folder.to_str().and_then(|name| name.strip_prefix(&format!("{}-", word(&self))));
        digest.is_some_and(|digest| digest.len() == fetch::key("").len())
    }
}

/// What an entry is, for people.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    pub kind: Kind,
    /// The name of the model or the file.
    pub model: String,
    /// The target, the provider or the precision, where one applies.
    pub compiled_for: String,
}

/// Names an entry.
pub struct Key {
    name: String,
    description: Description,
}

impl Key {
    /// `depends_on` holds everything that the result depends on. `model` is only for `wmk cache list`.
    pub fn new(kind: Kind, model: &str, depends_on: &impl Serialize) -> Self {
        // What can't be serialised gets a key that nothing else has.
        let serialised = serde_json::to_vec(depends_on).unwrap_or_else(|_| fastrand::u128(..).to_le_bytes().into());
        Self {
            name: format!("{}-{}", word(&kind), fetch::key(serialised)),
            description: Description { kind, model: model.to_owned(), compiled_for: String::new() },
        }
    }

    /// That of its folder.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn made_for(mut self, place: &str) -> Self {
        self.description.compiled_for = place.to_owned();
        self
    }
}

#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
    /// False with `--no-cache`, which takes no answer on trust and keeps none. Variants and exports are still kept,
    /// since the user is given their paths.
    pub keeps_answers: bool,
}

impl Cache {
    pub fn new(home: &Home) -> Self {
        Self { root: home.cache().join("entries"), keeps_answers: true }
    }

    /// The answer that is kept under `key`, or else that of `work`, which is then kept. A failure is never kept.
    pub fn answer<T, E>(&self, key: &Key, work: impl FnOnce() -> Result<T, E>) -> Result<T, E>
    where
        T: Serialize + DeserializeOwned,
    {
        if !self.keeps_answers {
            return work();
        }
        let path = self.note_path(&key.name);
        if let Some(known) = Note::read(&path).and_then(|note| note.answer()) {
            Note::touch(&path);
            return Ok(known);
        }
        let answer = work()?;
        // A cache that can't be written only costs time.
        if let Err(error) = self.publish(key, &answer) {
            tracing::debug!("{error}");
        }
        Ok(answer)
    }

    /// The folder that `make` has filled, now or earlier, and what it returned. The folder stays until wmk exits.
    pub fn files<T>(&self, key: Key, make: impl FnOnce(&Path) -> Result<T>) -> Result<(PathBuf, T)>
    where
        T: Serialize + DeserializeOwned,
    {
        let entry = self.open(key)?;
        let folder = entry.path().to_owned();
        if let Some(known) = entry.answer() {
            entry.keep_in_use();
            return Ok((folder, known));
        }
        entry.clear()?;
        let answer = make(&folder)?;
        entry.keep_in_use();
        entry.publish(&answer)?;
        Ok((folder, answer))
    }

    /// As [`files`](Self::files), for an entry that is whole already.
    pub fn existing_files(&self, key: Key) -> Option<PathBuf> {
        let entry = self.note_path(&key.name).is_file().then(|| self.open(key).ok())??;
        entry.answer::<serde::de::IgnoredAny>()?;
        entry.keep_in_use();
        Some(entry.path().to_owned())
    }

    /// Makes an entry of a folder that something else has filled, if it lies among them. It stays until wmk exits.
    pub fn adopt(&self, folder: &Path, kind: Kind, title: &str) {
        let is_entry = folder.parent().is_some_and(|it| same_file::is_same_file(it, &self.root).unwrap_or(false));
        if let Some(name) = folder.file_name().and_then(|name| name.to_str()).filter(|_| is_entry) {
            let description = Description { kind, model: title.to_owned(), compiled_for: String::new() };
            lock::keep_in_use(&self.root.join(name));
            let _ = self.publish(&Key { name: name.to_owned(), description }, &());
        }
    }

    /// A folder for the work behind an entry. It is on the entry's disk, since it may take gigabytes.
    pub fn scratch(&self) -> Result<Scratch> {
        Scratch::locked_in(self.root.parent().unwrap_or(&self.root))
    }

    /// Writes the note, which makes the entry whole, and then makes room for it.
    fn publish(&self, key: &Key, answer: &impl Serialize) -> Result<()> {
        self.create_root()?;
        Note::of(&key.description, &self.root.join(&key.name), answer)?.write(&self.note_path(&key.name))?;
        self.evict();
        Ok(())
    }

    /// What is made from a private model or private samples stays private.
    fn create_root(&self) -> Result<()> {
        crate::system::cleanup::create_private(&self.root)
    }

    fn note_path(&self, name: &str) -> PathBuf {
        self.root.join(name).with_extension("json")
    }
}
