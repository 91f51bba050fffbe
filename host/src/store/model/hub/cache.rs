//! What this machine already has of a repository. wmk's own cache is laid out so:
//!
//! ```text
//! models/OWNER/NAME/.commits/COMMIT/FILE     downloads
//! models/OWNER/NAME/.exports/COMMIT/FILE     what --export made of a checkpoint
//! models/OWNER/NAME/.answers/KEY             the commit and the files that a name, with its revision, stood for
//! models/OWNER/NAME/FILE and .chosen         downloads of wmk 1.0, at an unknown commit
//! ```

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wmk_plugin_api::ModelFormat;

use super::spec::is_commit;
use super::{Hub, HubSpec};
use crate::store::fetch;
use crate::store::home::Home;
use crate::store::model::choice::USUAL_FILES;
use crate::store::model::{Found, parts_of};

#[derive(Serialize, Deserialize)]
pub struct Remembered {
    pub commit: Option<String>,
    /// Empty for a checkpoint, which has an export instead.
    pub files: Vec<String>,
}

pub struct Cache<'a> {
    spec: &'a HubSpec,
    formats: &'a [ModelFormat],
    own: PathBuf,
    /// The repository's folder in Hugging Face's cache.
    shared: Option<PathBuf>,
}

impl<'a> Cache<'a> {
    pub fn new(hub: &Hub, spec: &'a HubSpec, formats: &'a [ModelFormat], home: &Home) -> Self {
        let shared_name = format!("models--{}", spec.repository.replace('/', "--"));
        let shared = hub.shared_cache.as_ref().map(|cache| cache.join(shared_name));
        Self { spec, formats, own: home.models().join(&spec.repository), shared }
    }

    pub fn downloads(&self, commit: Option<&str>) -> PathBuf {
        self.own.join(".commits").join(self.folder_name(commit))
    }

    pub fn export(&self, commit: Option<&str>) -> PathBuf {
        self.own.join(".exports").join(self.folder_name(commit))
    }

    /// The commit's folder in Hugging Face's cache, whether or not it exists.
    pub fn snapshot(&self, commit: Option<&str>) -> Option<PathBuf> {
        Some(self.shared.as_ref()?.join("snapshots").join(commit?))
    }

    /// The commit that was named, or that Hugging Face's cache last saw the revision at.
    pub fn known_commit(&self) -> Option<String> {
        let revision = self.spec.revision_or_main();
        let seen = || fs::read_to_string(self.shared.as_ref()?.join("refs").join(revision)).ok();
        let commit = if is_commit(revision) { revision.to_owned() } else { seen()?.trim().to_owned() };
        Some(commit).filter(|commit| is_commit(commit))
    }

    /// The folder, in either cache, that holds each of `files` with its weights.
    pub fn holding(&self, commit: Option<&str>, files: &[String]) -> Option<Found> {
        let mut folders = [Some(self.downloads(commit)), self.snapshot(commit)].into_iter().flatten();
        let folder = folders.find(|folder| files.iter().all(|file| self.is_whole(folder, file)))?;
        Some(self.found(folder, files.to_vec(), commit))
    }

    pub fn found(&self, folder: PathBuf, files: Vec<String>, commit: Option<&str>) -> Found {
        Found { folder, files, origin: Some(self.spec.repository.clone()), revision: commit.map(str::to_owned) }
    }

    pub fn stored_by_1_0(&self) -> Option<Found> {
        let named = self.spec.file.clone().or_else(|| fs::read_to_string(self.own.join(".chosen")).ok());
        let file = named.unwrap_or_else(|| USUAL_FILES[0].to_owned());
        let is_there = self.spec.revision.is_none() && self.is_whole(&self.own, &file);
        is_there.then(|| self.found(self.own.clone(), vec![file], None))
    }

    /// What the name stood for last time. For one file of a repository, failing that, what the whole stood for.
    pub fn recall(&self) -> Option<Remembered> {
        let read = |file| serde_json::from_slice::<Remembered>(&fs::read(self.note(file)).ok()?).ok();
        read(self.spec.file.as_deref()).or_else(|| {
            let whole = read(None)?;
            let files = if whole.files.is_empty() { Vec::new() } else { vec![self.spec.file.clone()?] };
            Some(Remembered { files, ..whole })
        })
    }

    pub fn remember(&self, answer: &Remembered) {
        // An export is of the whole checkpoint, whichever of its files was asked for.
        let file = self.spec.file.as_deref().filter(|_| !answer.files.is_empty());
        fetch::remember(&self.note(file), &serde_json::to_vec(answer).unwrap_or_default());
    }

    fn note(&self, file: Option<&str>) -> PathBuf {
        self.own.join(".answers").join(fetch::key(format!("{}:{}", self.spec.revision_or_main(), file.unwrap_or(""))))
    }

    fn folder_name(&self, commit: Option<&str>) -> String {
        commit.map_or_else(|| format!("unknown-{}", fetch::key(self.spec.revision_or_main())), str::to_owned)
    }

    fn is_whole(&self, folder: &Path, file: &str) -> bool {
        let is_there = |(part, least): &(String, u64)| folder.join(part).metadata().is_ok_and(|m| m.len() >= *least);
        parts_of(&folder.join(file), file, file, self.formats).is_ok_and(|parts| parts.iter().all(is_there))
            && folder.join(file).is_file()
    }
}
