//! Brings a repository's files into wmk's cache, from Hugging Face's cache or from the hub.

use std::fs;
use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};

use super::HubSpec;
use super::cache::{CONFIGURED, Cache};
use super::download::is_false_json;
use super::http::Answer;
use super::remote::Remote;
use crate::store::fetch::{self, Staging};
use crate::store::model::choice::folder_of;
use crate::store::model::inputs::config;
use crate::store::model::{Found, Search, parts_of};
use crate::system::console;

pub struct Fetcher<'a> {
    pub remote: Remote<'a>,
    cache: &'a Cache<'a>,
    repository: &'a str,
    search: &'a Search<'a>,
    staging: Staging,
    /// An earlier download that is being completed.
    folder: Option<PathBuf>,
}

impl<'a> Fetcher<'a> {
    /// Waits for any other wmk that is fetching from the repository.
    pub fn begin(remote: Remote<'a>, cache: &'a Cache, spec: &'a HubSpec, search: &'a Search) -> Result<Self> {
        let (models, repository) = (search.home.models(), &spec.repository);
        let staging = Staging::begin(&models, &repository.replace('/', "--")).map_err(unwritable(&models))?;
        Ok(Self { remote, cache, repository, search, staging, folder: None })
    }

    /// Fetches models with their weights and configuration. `started` is the first one's download, if it has begun.
    pub fn models(&mut self, files: &[String], mut started: Option<Answer>) -> Result<Found> {
        if let Some(found) = self.remote.commit.as_deref().and_then(|commit| self.cache.holding(Some(commit), files)) {
            return Ok(self.with_configs(found));
        }
        for file in files {
            let name = format!("{}:{file}", self.repository);
            let graph = self.staging.path("graph");
            let staged = self.stage(file, started.take())?.ok_or_else(|| self.lacks(file))?;
            fs::rename(staged, &graph).map_err(unwritable(&graph))?;
            for (part, least) in parts_of(&graph, file, &name, self.search.formats)? {
                self.weights(&name, &part, least)?;
            }
            self.configs(file);
            // The graph goes into place last, so a model that is in the cache is whole.
            self.place(&graph, file)?;
        }
        let commit = self.remote.commit.as_deref();
        let folder = self.cache.downloads(commit);
        if commit.is_none() {
            self.replace_earlier(&folder)?;
        }
        Ok(self.cache.found(folder, files.to_vec(), commit))
    }

    /// Asks again for the configs that an earlier download of `found` didn't get.
    pub fn with_configs(&mut self, found: Found) -> Found {
        if self.cache.lacks_configs(&found) {
            self.remote.commit.clone_from(&found.revision);
            self.folder = Some(found.folder.clone());
            found.files.iter().for_each(|file| self.configs(file));
        }
        found
    }

    /// Moves what was just fetched at an unknown commit into `folder`, in place of an earlier download.
    fn replace_earlier(&self, folder: &Path) -> Result<()> {
        let fetched = self.downloads();
        for file in walkdir::WalkDir::new(&fetched).into_iter().flatten().filter(|it| it.file_type().is_file()) {
            move_to(file.path(), &folder.join(file.path().strip_prefix(&fetched).unwrap_or(file.path())))?;
        }
        Ok(())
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

    /// Makes `folder` anew, with those of `files` that the repository has.
    pub fn those_that_exist(&mut self, files: &[&str], folder: &Path) -> Result<()> {
        let gathered = self.staging.path("gathered");
        for file in files {
            if let Some(staged) = self.stage(file, None)? {
                move_to(&staged, &gathered.join(file))?;
            }
        }
        if !gathered.is_dir() {
            // Fails if the repository doesn't exist.
            self.remote.files()?;
            fs::create_dir_all(&gathered).map_err(unwritable(&gathered))?;
        }
        let _ = fs::remove_dir_all(folder);
        move_to(&gathered, folder)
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

    /// Most models run without their configs. Those that fail to arrive are asked for again by the next run.
    fn configs(&mut self, model: &str) {
        match self.fetch_configs(model) {
            Ok(()) => fetch::remember(&self.downloads().join(model).with_file_name(CONFIGURED), b""),
            Err(error) => console::warn(&format!("going on without the model's config: {}", error.message)),
        }
    }

    /// Fetches what exists of the files that give the model's dimensions. Optimum keeps them above `onnx/`.
    fn fetch_configs(&mut self, model: &str) -> Result<()> {
        let beside = folder_of(model);
        let above = beside.strip_suffix("onnx/").filter(|above| above.is_empty() || above.ends_with('/'));
        let mut outcome = Ok(());
        for name in config::NAMES {
            let mut tries = [beside].into_iter().chain(above).map(|folder| self.fetch(&format!("{folder}{name}")));
            outcome = outcome.and(tries.find(|is_there| *is_there != Ok(false)).transpose().map(drop));
        }
        outcome
    }

    /// Whether the file is in wmk's cache now.
    fn fetch(&mut self, file: &str) -> Result<bool> {
        let path = self.downloads().join(file);
        if path.is_file() && !is_false_json(file, &path) {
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
        move_to(staged, &self.downloads().join(file))
    }

    /// Where files go. Without a commit, nothing shows that an earlier download is still current, so none is used.
    fn downloads(&self) -> PathBuf {
        match (&self.folder, self.remote.commit.as_deref()) {
            (Some(folder), _) => folder.clone(),
            (None, None) => self.staging.path("fetched"),
            (None, commit) => self.cache.downloads(commit),
        }
    }

    fn snapshot(&self) -> Option<PathBuf> {
        self.cache.snapshot(self.remote.commit.as_deref())
    }

    fn lacks(&self, file: &str) -> Error {
        Error::usage(format!("{} lists {file}, but the hub doesn't deliver it", self.repository))
            .advise("Check HF_ENDPOINT, or try again later.")
    }
}

fn move_to(staged: &Path, path: &Path) -> Result<()> {
    let moved = fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::rename(staged, path));
    moved.map_err(unwritable(path))
}

fn unwritable(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::unwritable(path, error).advise("WMK_HOME moves the data folder.")
}
