//! Models from Hugging Face.
//!
//! The `hf-hub` crate isn't used: wmk keeps its downloads in its own data folder, checks each one before keeping it,
//! and bounds every wait by `--timeout`.

mod cache;
mod download;
mod fetcher;
mod http;
#[cfg(test)]
pub mod mock;
mod remote;
mod settings;
mod spec;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};

use self::cache::{Cache, Remembered};
use self::fetcher::Fetcher;
use self::remote::Remote;
pub use self::settings::Hub;
pub use self::spec::HubSpec;
use super::choice::{self, USUAL_FILES};
use super::export::{self, Checkpoint, Export};
use super::inputs::config::GENAI;
use super::inputs::preprocess;
use super::{Found, Search, listed};

/// Finds the model in a cache, and asks the hub only if that fails or the user named a branch or a tag.
pub fn find(hub: &Hub, spec: &HubSpec, search: &Search) -> Result<Found> {
    let lookup = Lookup { host: hub.host(), spec, search, cache: Cache::new(hub, spec, search.formats, search.home) };
    let last_seen = spec.commit().or_else(|| lookup.cache.shared_commit());
    if let Some(rule) = hub.offline {
        return lookup.cached(last_seen.as_deref())?.map_or_else(|| lookup.offline(last_seen, rule), Ok);
    }
    // Hugging Face's cache doesn't say which hub it saw a name on.
    let trusted = if hub.is_usual() { last_seen.clone() } else { spec.commit() };
    let cached = |commit: Option<&str>| if spec.asks_for_latest() { Ok(None) } else { lookup.cached(commit) };
    if let Some(found) = cached(trusted.as_deref())?.filter(|found| !lookup.cache.lacks_configs(found)) {
        return Ok(found);
    }
    let mut fetcher = Fetcher::begin(Remote::new(hub, spec), &lookup.cache, spec, search)?;
    // Another wmk may have fetched it while this one waited for the lock.
    if let Some(found) = cached(trusted.as_deref())? {
        return Ok(fetcher.with_configs(found));
    }
    match lookup.online(&mut fetcher) {
        Err(error) if !fetcher.remote.has_answered => cached(last_seen.as_deref())?.ok_or(error),
        outcome => outcome,
    }
}

/// The folder with the files of the repository's tokenizer and preprocessor, at the commit of its model.
pub fn preprocessor(hub: &Hub, spec: &HubSpec, search: &Search) -> Result<PathBuf> {
    let cache = Cache::new(hub, spec, search.formats, search.home);
    let known = cache.recall().and_then(|remembered| remembered.commit).or_else(|| spec.commit());
    let earlier = cache.preprocessor(known.as_deref());
    if earlier.is_dir() && (hub.offline.is_some() || known.is_some() || !spec.asks_for_latest()) {
        return Ok(earlier);
    }
    if let Some(rule) = hub.offline {
        let shared = cache.snapshot(known.or_else(|| cache.shared_commit()).as_deref()).filter(|it| it.is_dir());
        return shared.ok_or_else(|| {
            Error::usage(format!(
                "the preprocessor of {} has not been downloaded, and {rule} forbids that",
                spec.repository
            ))
            .advise("Run once without it, or name a folder with --preprocessor.")
        });
    }
    let mut fetcher = Fetcher::begin(Remote::new(hub, spec), &cache, spec, search)?;
    fetcher.remote.commit = known;
    fetcher.those_that_exist(&preprocess::FILES, &earlier).map(|()| earlier)
}

struct Lookup<'a> {
    host: &'a str,
    spec: &'a HubSpec,
    search: &'a Search<'a>,
    cache: Cache<'a>,
}

impl Lookup<'_> {
    /// The files that are the model if they exist, whatever else the repository holds.
    fn first_guesses(&self) -> Vec<String> {
        self.spec.file.clone().map_or_else(|| USUAL_FILES.map(str::to_owned).to_vec(), |file| vec![file])
    }

    fn may_build(&self) -> bool {
        self.search.wants_genai && self.spec.file.is_none()
    }

    /// What the name stood for last time, or else what there is of `commit`.
    fn cached(&self, commit: Option<&str>) -> Result<Option<Found>> {
        let recalled = match self.cache.recall() {
            Some(Remembered { commit, checkpoint: Some(made_from), .. }) => {
                self.exported(&made_from, commit.as_deref())?
            }
            Some(Remembered { commit, files, .. }) if !files.is_empty() => {
                self.cache.holding(commit.as_deref(), &files)
            }
            _ => None,
        };
        let guessed = || self.first_guesses().into_iter().find_map(|file| self.cache.holding(commit, &[file]));
        let suits = |found: &Found| !self.may_build() || found.folder.join(GENAI).is_file();
        match (recalled.or_else(guessed).filter(suits), commit) {
            (None, Some(commit)) => self.exported(&self.at_commit(commit), Some(commit)),
            (found, _) => Ok(found),
        }
    }

    /// Makes do with what Hugging Face's cache holds, which may be only a part of the repository.
    fn offline(&self, commit: Option<String>, rule: &str) -> Result<Found> {
        if let Some(snapshot) = self.cache.snapshot(commit.as_deref()) {
            let files = choice::files_in(&snapshot);
            let models = choice::models_among(&files, self.search.formats);
            if let Some(checkpoint) = export::checkpoint_among(&files).filter(|_| models.is_empty()) {
                self.export().ask(|| None)?;
                return self.run_export(commit, &snapshot, &checkpoint);
            }
            if self.spec.file.is_none() && !models.is_empty() {
                let chosen = choice::choose(&models, &self.spec.repository)?;
                if let Some(found) = self.cache.holding(commit.as_deref(), &chosen) {
                    return Ok(found);
                }
            }
        }
        let file = self.spec.file.as_ref().map(|file| format!(":{file}")).unwrap_or_default();
        let revision = self.spec.revision.as_ref().map(|revision| format!("@{revision}")).unwrap_or_default();
        let name = format!("{}{revision}{file}", self.spec.repository);
        Err(Error::usage(format!("the model {name} has not been downloaded, and {rule} forbids that"))
            .advise("Run once without it, or give a file."))
    }

    /// The usual files are asked for before the listing, which saves a request and works with any mirror.
    fn online(&self, fetcher: &mut Fetcher) -> Result<Found> {
        let repository = &self.spec.repository;
        if self.may_build()
            && let Some(checkpoint) = export::for_builder(&fetcher.remote.files()?)
        {
            return self.download_and_export(fetcher, &checkpoint);
        }
        for file in self.first_guesses() {
            if let Some(answer) = fetcher.remote.open(&file)? {
                return self.remembered(fetcher.models(&[file], Some(answer))?);
            }
        }
        let files = fetcher.remote.files()?;
        let models = choice::models_among(&files, self.search.formats);
        match (&self.spec.file, export::checkpoint_among(&files)) {
            (None, _) if !models.is_empty() => {
                self.remembered(fetcher.models(&choice::choose(&models, repository)?, None)?)
            }
            (Some(file), _) if !models.is_empty() => Err(Error::usage(format!("{repository} has no file {file}"))
                .advise(format!("Its models: {}", listed(&models)))),
            (_, Some(checkpoint)) => self.download_and_export(fetcher, &checkpoint),
            (_, None) => Err(export::nothing_to_export(repository)),
        }
    }

    fn download_and_export(&self, fetcher: &mut Fetcher, files: &[String]) -> Result<Found> {
        let commit = fetcher.remote.commit.clone();
        if let Some(checkpoint) = commit.as_deref().map(|commit| self.at_commit(commit))
            && let Some(found) = self.exported(&checkpoint, commit.as_deref())?
        {
            self.cache.remember(&Remembered { commit, files: Vec::new(), checkpoint: Some(checkpoint) });
            return Ok(found);
        }
        self.export().ask(|| fetcher.missing_bytes(files))?;
        let found = self.run_export(commit, &fetcher.checkpoint(files)?, files)?;
        fetcher.discard(files);
        Ok(found)
    }

    fn run_export(&self, commit: Option<String>, folder: &Path, files: &[String]) -> Result<Found> {
        let checkpoint = match &commit {
            Some(commit) => self.at_commit(commit),
            None => Checkpoint::in_folder(folder, files, self.search.cache)?,
        };
        let exported = self.export().run(&checkpoint, folder)?;
        self.cache.remember(&Remembered { commit: commit.clone(), files: Vec::new(), checkpoint: Some(checkpoint) });
        let files = self.export().models(&exported, self.spec.file.as_deref())?;
        Ok(self.cache.found(exported, files, commit.as_deref()))
    }

    fn at_commit(&self, commit: &str) -> Checkpoint {
        Checkpoint::Commit(format!("{}/{}@{commit}", self.host, self.spec.repository))
    }

    fn exported(&self, checkpoint: &Checkpoint, commit: Option<&str>) -> Result<Option<Found>> {
        let Some(folder) = self.export().existing(checkpoint) else { return Ok(None) };
        let files = self.export().models(&folder, self.spec.file.as_deref())?;
        Ok(Some(self.cache.found(folder, files, commit)))
    }

    fn export(&self) -> Export<'_> {
        Export { name: &self.spec.repository, search: self.search }
    }

    fn remembered(&self, found: Found) -> Result<Found> {
        let commit = found.revision.clone();
        self.cache.remember(&Remembered { commit, files: found.files.clone(), checkpoint: None });
        Ok(found)
    }
}
