//! From a model's name to its files on this machine.

use std::path::{Path, PathBuf};
use std::time::Duration;

use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::ModelFormat;

use super::export::{self, Checkpoint, Export};
use super::hub::{self, Hub, HubSpec};
use super::inputs::{config, preprocess};
use super::{Model, choice};
use crate::store::cache::Cache;
use crate::store::home::Home;
use crate::store::python::Python;
use crate::system::console;

/// Where to look for a model, and what may be done to get it.
pub struct Search<'a> {
    pub home: &'a Home,
    pub cache: &'a Cache,
    /// The formats that plugins take beside ONNX.
    pub formats: &'a [ModelFormat],
    /// `--revision`
    pub revision: Option<&'a str>,
    /// `--export`
    pub export: bool,
    /// A checkpoint goes through onnxruntime-genai's builder, even if other ONNX files lie beside it.
    pub wants_genai: bool,
    /// `--python`
    pub python: Option<&'a Path>,
    pub offline: bool,
    pub timeout: Duration,
}

/// A model's main file, or that of each component of a pipeline.
#[derive(Debug)]
pub(super) struct Found {
    pub folder: PathBuf,
    /// Relative to `folder`, with `/` between their parts.
    pub files: Vec<String>,
    /// The repository or the checkpoint that they came from.
    pub origin: Option<String>,
    pub revision: Option<String>,
}

impl<'a> Search<'a> {
    /// Finds, and if need be downloads or exports, the model that `spec` names, or each component of a pipeline.
    pub fn open(&self, spec: &Path) -> Result<Vec<Model>> {
        self.open_with(spec, &Hub::from_environment(self.offline, self.timeout))
    }

    pub(super) fn open_with(&self, spec: &Path, hub: &Hub) -> Result<Vec<Model>> {
        let wanted = HubSpec::parse(spec, self.revision)?;
        if wanted.is_none() && self.revision.is_some() {
            console::warn(&format!("--revision is for a repository, and {} is a path", spec.display()));
        }
        let found = match wanted {
            Some(wanted) => hub::find(hub, &wanted, self)?,
            None if spec.is_dir() => self.in_folder(spec)?,
            None => return Ok(vec![Model::read(spec, file_name(spec), self.formats, self.cache)?]),
        };
        let read = |file: &String| {
            let (path, is_pipeline) = (found.folder.join(file), found.files.len() > 1);
            let name = match &found.origin {
                Some(origin) => format!("{origin}:{file}"),
                None if is_pipeline => file.clone(),
                None => file_name(&path),
            };
            let component = is_pipeline.then(|| choice::component(file).to_owned());
            Ok(Model {
                component,
                revision: found.revision.clone(),
                ..Model::read(&path, name, self.formats, self.cache)?
            })
        };
        found.files.iter().map(read).collect()
    }

    /// The folder in which the tokenizer or the preprocessor of `spec` would be. A repository's are downloaded.
    pub fn preprocessor(&self, spec: &Path) -> Result<PathBuf> {
        if let Some(wanted) = HubSpec::parse(spec, self.revision)? {
            return hub::preprocessor(&Hub::from_environment(self.offline, self.timeout), &wanted, self);
        }
        let path = std::path::absolute(spec).map_err(|error| Error::unreadable(spec, error))?;
        let own = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
        // A hub repository keeps its ONNX files in a folder of their own, below the rest.
        let has_some = preprocess::FILES.iter().any(|name| own.join(name).is_file());
        Ok(own.parent().filter(|_| own.ends_with("onnx") && !has_some).unwrap_or(own).to_owned())
    }

    pub fn python(&self) -> Python<'a> {
        Python { home: self.home, named: self.python, offline: self.offline, timeout: self.timeout }
    }

    fn in_folder(&self, folder: &Path) -> Result<Found> {
        let (files, place) = (choice::files_in(folder), folder.display().to_string());
        let models = choice::models_among(&files, self.formats);
        let for_builder = export::for_builder(&files).filter(|_| self.wants_genai);
        if !models.is_empty() && for_builder.is_none() {
            let files = stages_among(&models, folder)?.map_or_else(|| choice::choose(&models, &place), Ok)?;
            return Ok(Found { folder: folder.to_owned(), files, origin: None, revision: None });
        }
        let checkpoint = for_builder.or_else(|| export::checkpoint_among(&files)).ok_or_else(|| {
            Error::usage(format!("the folder {place} holds no .onnx file"))
                .advise("Name a model, or a folder with a checkpoint (config.json and its weights) for --export.")
        })?;
        let export = Export { name: &place, search: self };
        let checkpoint = Checkpoint::in_folder(folder, &checkpoint, self.cache)?;
        let exported = match export.existing(&checkpoint) {
            Some(exported) => exported,
            None => export.ask(|| None).and_then(|()| export.run(&checkpoint, folder))?,
        };
        let origin = dunce::canonicalize(folder).ok().map(|folder| file_name(&folder));
        Ok(Found { files: export.models(&exported, None)?, folder: exported, origin, revision: None })
    }
}

/// The files of the pipeline that the folder's config lists, if it lists one.
fn stages_among(models: &[String], folder: &Path) -> Result<Option<Vec<String>>> {
    let mut files = Vec::new();
    for stage in config::of_genai(folder, config::GENAI).stages {
        let file = stage.file.trim_start_matches("./").to_owned();
        if !models.contains(&file) {
            return Err(Error::usage(format!(
                "{} lists the stage `{file}`, which {} lacks",
                config::GENAI,
                folder.display()
            ))
            .advise("Copy the whole folder, or name one model's file."));
        }
        if !files.contains(&file) {
            files.push(file);
        }
    }
    Ok(Some(files).filter(|files| !files.is_empty()))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
