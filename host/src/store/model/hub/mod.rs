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

use std::path::PathBuf;

use wmk_analysis::error::{Error, Result};

use self::cache::{Cache, Remembered};
use self::fetcher::Fetcher;
use self::remote::Remote;
pub use self::settings::Hub;
pub use self::spec::HubSpec;
use super::choice::{self, USUAL_FILES};
use super::export::{self, Export};
use super::{Found, Search, listed};

/// Finds the model in a cache, and asks the hub only if that fails or the user named a branch or a tag.
pub fn find(hub: &Hub, spec: &HubSpec, search: &Search) -> Result<Found> {
    let lookup = Lookup { spec, search, cache: Cache::new(hub, spec, search.formats, search.home) };
    let trusts_cache = hub.offline.is_some() || !spec.asks_for_latest();
    let cached = || if trusts_cache { lookup.cached() } else { Ok(None) };
    if let Some(found) = cached()? {
        return Ok(found);
    }
    if let Some(rule) = hub.offline {
        return lookup.offline(rule);
    }
    let fetcher = Fetcher::begin(Remote::new(hub, spec), &lookup.cache, spec, search)?;
    // Another wmk may have fetched it while this one waited for the lock.
    cached()?.map_or_else(|| lookup.online(fetcher), Ok)
}

struct Lookup<'a> {
    spec: &'a HubSpec,
    search: &'a Search<'a>,
    cache: Cache<'a>,
}

impl Lookup<'_> {
    /// The files that are the model if they exist, whatever else the repository holds.
    fn first_guesses(&self) -> Vec<String> {
        self.spec.file.clone().map_or_else(|| USUAL_FILES.map(str::to_owned).to_vec(), |file| vec![file])
    }

    fn cached(&self) -> Result<Option<Found>> {
        if let Some(Remembered { commit, files }) = self.cache.recall() {
            let commit = commit.as_deref();
            let found = if files.is_empty() { self.exported(commit)? } else { self.cache.holding(commit, &files) };
            if found.is_some() {
                return Ok(found);
            }
        }
        let commit = self.cache.known_commit();
        let guessed =
            || self.first_guesses().into_iter().find_map(|file| self.cache.holding(commit.as_deref(), &[file]));
        match self.cache.stored_by_1_0().or_else(guessed) {
            None if commit.is_some() => self.exported(commit.as_deref()),
            found => Ok(found),
        }
    }

    /// Makes do with what Hugging Face's cache holds, which may be only a part of the repository.
    fn offline(&self, rule: &str) -> Result<Found> {
        let commit = self.cache.known_commit();
        if let Some(snapshot) = self.cache.snapshot(commit.as_deref()) {
            let files = choice::files_in(&snapshot);
            let models = choice::models_among(&files, self.search.formats);
            if models.is_empty() && export::checkpoint_among(&files).is_some() {
                self.export().ask(|| None)?;
                return self.run_export(commit, snapshot);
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
    fn online(&self, mut fetcher: Fetcher) -> Result<Found> {
        let repository = &self.spec.repository;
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

    fn download_and_export(&self, mut fetcher: Fetcher, checkpoint: &[String]) -> Result<Found> {
        let commit = fetcher.remote.commit.clone();
        if let Some(found) = self.exported(commit.as_deref())? {
            self.cache.remember(&Remembered { commit, files: Vec::new() });
            return Ok(found);
        }
        self.export().ask(|| fetcher.missing_bytes(checkpoint))?;
        let found = self.run_export(commit, fetcher.checkpoint(checkpoint)?);
        if found.is_ok() {
            fetcher.discard(checkpoint);
        }
        found
    }

    fn run_export(&self, commit: Option<String>, checkpoint: PathBuf) -> Result<Found> {
        let folder = self.cache.export(commit.as_deref());
        self.export().run(&checkpoint, &folder)?;
        self.cache.remember(&Remembered { commit: commit.clone(), files: Vec::new() });
        let files = self.export().models(&folder, self.spec.file.as_deref())?;
        Ok(self.cache.found(folder, files, commit.as_deref()))
    }

    fn exported(&self, commit: Option<&str>) -> Result<Option<Found>> {
        let folder = self.cache.export(commit);
        if !export::is_done(&folder) {
            return Ok(None);
        }
        let files = self.export().models(&folder, self.spec.file.as_deref())?;
        Ok(Some(self.cache.found(folder, files, commit)))
    }

    fn export(&self) -> Export<'_> {
        Export { name: &self.spec.repository, search: self.search }
    }

    fn remembered(&self, found: Found) -> Result<Found> {
        self.cache.remember(&Remembered { commit: found.revision.clone(), files: found.files.clone() });
        Ok(found)
    }
}
