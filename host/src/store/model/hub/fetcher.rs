//! Brings a repository's files into wmk's cache, from Hugging Face's cache or from the hub.

use std::fs;
use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};

use super::HubSpec;
use super::cache::Cache;
use super::http::Answer;
use super::remote::Remote;
use crate::store::fetch::Staging;
use crate::store::model::choice::folder_of;
use crate::store::model::{CONFIG_FILES, Found, Search, parts_of};
use crate::system::console;

pub struct Fetcher<'a> {
    pub remote: Remote<'a>,
    cache: &'a Cache<'a>,
    repository: &'a str,
    search: &'a Search<'a>,
    staging: Staging,
}

impl<'a> Fetcher<'a> {
    /// Waits for any other wmk that is fetching from the repository.
    pub fn begin(remote: Remote<'a>, cache: &'a Cache, spec: &'a HubSpec, search: &'a Search) -> Result<Self> {
        let (models, repository) = (search.home.models(), &spec.repository);
        let staging = Staging::begin(&models, &repository.replace('/', "--")).map_err(unwritable(&models))?;
        Ok(Self { remote, cache, repository, search, staging })
    }

    /// Fetches models with their weights and configuration. `started` is the first one's download, if it has begun.
    pub fn models(&mut self, files: &[String], mut started: Option<Answer>) -> Result<Found> {
        if let Some(found) = self.cache.holding(self.remote.commit.as_deref(), files) {
            return Ok(found);
        }
        for file in files {
            let name = format!("{}:{file}", self.repository);
            let graph = self.staging.path("graph");
            let staged = self.stage(file, started.take())?.ok_or_else(|| self.lacks(file))?;
            fs::rename(staged, &graph).map_err(unwritable(&graph))?;
            for (part, least) in parts_of(&graph, file, &name, self.search.formats)? {
                self.weights(&name, &part, least)?;
            }
            // Most models run without it.
            if let Err(error) = self.configuration(file) {
                console::warn(&format!("going on without the model's config: {}", error.message));
            }
            // The graph goes into place last, so a model that is in the cache is whole.
            self.place(&graph, file)?;
        }
        Ok(self.cache.found(self.downloads(), files.to_vec(), self.remote.commit.as_deref()))
    }

    /// The folder that holds a checkpoint's `files`.
    pub fn checkpoint(&mut self, files: &[String]) -> Result<PathBuf> {
        if let Some(snapshot) = self.snapshot().filter(|folder| files.iter().all(|file| folder.join(file).is_file())) {
            return Ok(snapshot);
        }
        for file in files {
            if !self.fetch(file)? {
                return Err(self.lacks(file));
            }
        }
        Ok(self.downloads())
    }

    /// How much of `files` neither cache has, if the hub tells.
    pub fn missing_bytes(&mut self, files: &[String]) -> Option<u64> {
        let folders = [Some(self.downloads()), self.snapshot()];
        let missing = files.iter().filter(|file| !folders.iter().flatten().any(|folder| folder.join(file).is_file()));
        missing.map(|file| self.remote.open(file).ok()??.body.content_length()).sum()
    }

    /// Frees the room of a checkpoint that has been exported. Hugging Face's cache is left alone.
    pub fn discard(&self, files: &[String]) {
        for file in files {
            let _ = fs::remove_file(self.downloads().join(file));
        }
    }

    fn weights(&mut self, model: &str, file: &str, least: u64) -> Result<()> {
        if !self.fetch(file)? {
            return Err(Error::usage(format!("{model} keeps its weights in {file}, which the repository lacks"))
                .advise("Choose another of its files, or tell its owner."));
        }
        let path = self.downloads().join(file);
        let size = path.metadata().map_or(0, |metadata| metadata.len());
        if size < least {
            let _ = fs::remove_file(path);
            return Err(Error::usage(format!("{model} needs {least} bytes of {file}, whose download has only {size}"))
                .advise("Nothing was kept. Try again, or tell the repository's owner."));
        }
        Ok(())
    }

    /// Fetches what exists of the files that give the model's dimensions. Optimum keeps them above `onnx/`.
    fn configuration(&mut self, model: &str) -> Result<()> {
        let beside = folder_of(model);
        let above = beside.strip_suffix("onnx/").filter(|above| above.is_empty() || above.ends_with('/'));
        for name in CONFIG_FILES {
            for folder in [beside].into_iter().chain(above) {
                if self.fetch(&format!("{folder}{name}"))? {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Whether the file is in wmk's cache now.
    fn fetch(&mut self, file: &str) -> Result<bool> {
        if self.downloads().join(file).is_file() {
            return Ok(true);
        }
        self.stage(file, None)?.map_or(Ok(false), |staged| self.place(&staged, file).map(|()| true))
    }

    /// A private copy of the file, or `None` if the repository lacks it.
    fn stage(&mut self, file: &str, started: Option<Answer>) -> Result<Option<PathBuf>> {
        if let Some(shared) = self.snapshot().map(|folder| folder.join(file)).filter(|path| path.is_file()) {
            // A hard link would make the onnx package refuse the user's own copy.
            let copy = self.staging.path("copy");
            return fs::copy(shared, &copy).map(|_| Some(copy.clone())).map_err(unwritable(&copy));
        }
        let answer = if started.is_some() { started } else { self.remote.open(file)? };
        answer.map(|answer| self.remote.save(file, answer, self.staging.lasting_folder())).transpose()
    }

    fn place(&self, staged: &Path, file: &str) -> Result<()> {
        let path = self.downloads().join(file);
        let placed = fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| fs::rename(staged, &path));
        placed.map_err(unwritable(&path))
    }

    fn downloads(&self) -> PathBuf {
        self.cache.downloads(self.remote.commit.as_deref())
    }

    fn snapshot(&self) -> Option<PathBuf> {
        self.cache.snapshot(self.remote.commit.as_deref())
    }

    fn lacks(&self, file: &str) -> Error {
        Error::usage(format!("{} lists {file}, but the hub doesn't deliver it", self.repository))
            .advise("Check HF_ENDPOINT, or try again later.")
    }
}

fn unwritable(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::unwritable(path, error).advise("WMK_HOME moves the data folder.")
}
