//! What this machine already has of a repository. wmk's own downloads are laid out so:
//!
//! ```text
//! models/OWNER/NAME/.commits/COMMIT/FILE     downloads
//! models/OWNER/NAME/.answers/KEY             the commit and the files that a name, with its revision, stood for
//! models/.hubs/KEY/OWNER/NAME/               the same for another HF_ENDPOINT, where a name may be another model
//! ```

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wmk_plugin_api::ModelFormat;

use super::spec::is_commit;
use super::{Hub, HubSpec};
use crate::store::fetch;
use crate::store::home::Home;
use crate::store::model::export::Checkpoint;
use crate::store::model::{Found, parts_of};

/// Beside a downloaded model: the hub has given each of its configs, or has said that there is none.
pub const CONFIGURED: &str = ".configured";

#[derive(Serialize, Deserialize)]
pub struct Remembered {
    pub commit: Option<String>,
    /// Empty for a checkpoint.
    pub files: Vec<String>,
    /// What the export was made from, for a checkpoint.
    pub checkpoint: Option<Checkpoint>,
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
        let of_hub = match hub.is_usual() {
            true => home.models(),
            false => home.models().join(".hubs").join(fetch::key(hub.host())),
        };
        Self { spec, formats, own: of_hub.join(&spec.repository), shared }
    }

    pub fn downloads(&self, commit: Option<&str>) -> PathBuf {
        let unknown = || format!("unknown-{}", fetch::key(self.spec.revision_or_main()));
        self.own.join(".commits").join(commit.map_or_else(unknown, str::to_owned))
    }

    /// Apart from the other downloads, since those of a checkpoint are deleted once it is exported.
    pub fn preprocessor(&self, commit: Option<&str>) -> PathBuf {
        self.downloads(commit).join(".preprocessor")
    }

    /// The commit's folder in Hugging Face's cache, whether or not it exists.
    pub fn snapshot(&self, commit: Option<&str>) -> Option<PathBuf> {
        Some(self.shared.as_ref()?.join("snapshots").join(commit?))
    }

    /// The commit that Hugging Face's cache last saw the revision at, on whichever hub.
    pub fn shared_commit(&self) -> Option<String> {
        let seen = fs::read_to_string(self.shared.as_ref()?.join("refs").join(self.spec.revision_or_main())).ok()?;
        Some(seen.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    /// The folder, in either cache, that holds each of `files` with its weights.
    pub fn holding(&self, commit: Option<&str>, files: &[String]) -> Option<Found> {
        let mut folders = [Some(self.downloads(commit)), self.snapshot(commit)].into_iter().flatten();
        let folder = folders.find(|folder| files.iter().all(|file| self.is_whole(folder, file)))?;
        Some(self.found(folder, files.to_vec(), commit))
    }

    /// Whether it is a download of wmk's whose configs may not all have arrived.
    pub fn lacks_configs(&self, found: &Found) -> bool {
        let is_configured = |file: &String| found.folder.join(file).with_file_name(CONFIGURED).is_file();
        found.folder.starts_with(&self.own) && !found.files.iter().all(is_configured)
    }

    pub fn found(&self, folder: PathBuf, files: Vec<String>, commit: Option<&str>) -> Found {
        Found { folder, files, origin: Some(self.spec.repository.clone()), revision: commit.map(str::to_owned) }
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

    fn is_whole(&self, folder: &Path, file: &str) -> bool {
        let is_there = |(part, least): &(String, u64)| folder.join(part).metadata().is_ok_and(|m| m.len() >= *least);
        parts_of(&folder.join(file), file, file, self.formats).is_ok_and(|parts| parts.iter().all(is_there))
            && folder.join(file).is_file()
    }
}
