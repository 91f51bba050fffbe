//! The model that `-m` names: a file, a folder or a Hugging Face repository, and the variants derived from it.

mod choice;
pub mod derivation;
mod draft;
mod export;
mod hub;
pub mod inputs;
mod locate;
pub mod precision;
mod quantiser;
#[cfg(test)]
mod tests;
pub mod weights_only;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use wmk_analysis::error::{Error, Result};
use wmk_analysis::prose::listed;
use wmk_analysis::{graph, report};
use wmk_plugin_api::{Finding, ModelFormat};

pub use self::export::tokenizer_files;
use self::locate::Found;
pub use self::locate::Search;
pub use self::precision::Precision;
use crate::store::cache::Cache;
use crate::store::fetch;
use crate::system::cleanup::Scratch;

/// A model on this machine, with its graph and without its weights.
#[derive(Clone, Debug, Default)]
pub struct Model {
    /// For reports: the file's name, or `REPO:FILE`. Never a folder of this machine.
    pub name: String,
    /// Absolute. External data lies beside it.
    pub path: PathBuf,
    /// Of the main file alone.
    pub sha256: String,
    /// Stands for the contents of all its files. Use [`Model::identity`].
    identity: OnceLock<String>,
    /// For a model in a plugin's format, this has inputs and nothing else.
    pub onnx: wmk_onnx::Model,
    /// `None` for ONNX.
    pub format: Option<ModelFormat>,
    /// For one model of a pipeline, what to call it.
    pub component: Option<String>,
    /// The commit of its repository.
    pub revision: Option<String>,
    /// The model that `--precision` or `wmk fix` made it from.
    pub derived_from: Option<Arc<Model>>,
    /// It differs from that model on purpose, so a device is held against its own results on the CPU.
    pub is_own_reference: bool,
    /// The dimensions that were written into it then.
    pub fixed_dims: BTreeMap<String, u64>,
    /// The user's samples that it was calibrated on.
    pub calibrated_on: Vec<PathBuf>,
    /// How `--precision` made it.
    pub recipe: Option<Arc<derivation::Recipe>>,
    /// What the user should know of how it was made.
    pub findings: Vec<Finding>,
    /// Holds the files of a draft.
    _folder: Option<Arc<Scratch>>,
}

impl Model {
    /// What a report records of it, whatever the inputs.
    pub fn describe(&self) -> report::Model {
        let (precision, weight_bytes) = match self.format {
            None => graph::describe_weights(&graph::Topology::new(&self.onnx)),
            Some(_) => (None, None),
        };
        let nodes = self.onnx.graph.nodes.len() as u64;
        let all_nodes: u64 = self.onnx.graph.with_subgraphs().iter().map(|graph| graph.nodes.len() as u64).sum();
        report::Model {
            name: self.name.clone(),
            sha256: self.sha256.clone(),
            revision: self.revision.clone(),
            nodes,
            nested_nodes: (all_nodes > nodes).then(|| all_nodes - nodes),
            precision,
            weight_bytes,
            ..report::Model::default()
        }
    }

    /// The model that it was made from, through any number of steps. Itself, if it is the user's own.
    pub fn original(&self) -> &Self {
        self.derived_from.as_deref().map_or(self, Self::original)
    }

    /// The files of its weights, then the main file.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.parts().into_iter().map(|(path, _)| path).chain([self.path.clone()])
    }

    /// Stands for the contents of all its files, in the key of whatever is made from it.
    pub fn identity(&self, cache: &Cache) -> Result<&str> {
        if let Some(known) = self.identity.get() {
            return Ok(known);
        }
        self.check_weights()?;
        let mut digests = self.sha256.clone();
        for (path, _) in self.parts() {
            digests += &cache.digest(&path).map_err(|error| Error::unreadable(&path, error))?;
        }
        Ok(self.identity.get_or_init(|| fetch::key(digests)))
    }

    /// The size of all its files.
    pub fn bytes(&self) -> u64 {
        self.files().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum()
    }

    /// The same model, in a copy of its file whose nodes have other names.
    pub fn renamed(&self, path: PathBuf, onnx: wmk_onnx::Model) -> Self {
        Self { path, onnx, ..self.clone() }
    }

    /// Refuses a model whose weights are not all there. Its graph can be read without, but it cannot run.
    pub fn check_weights(&self) -> Result<()> {
        for (path, needed) in self.parts() {
            let fault = match path.metadata() {
                Ok(metadata) if metadata.len() >= needed => continue,
                Ok(metadata) => format!("has only {} of {needed} bytes", metadata.len()),
                Err(error) => format!("cannot be opened: {error}"),
            };
            return Err(Error::usage(format!("{} keeps its weights in {}, which {fault}", self.name, path.display()))
                .advise("Copy that file together with the model."));
        }
        Ok(())
    }

    /// Each file of its weights, with the least size that it must have.
    fn parts(&self) -> Vec<(PathBuf, u64)> {
        let external = self.onnx.external_files().into_iter();
        let companions = self.format.iter().flat_map(|format| &format.companions);
        let companions = companions.map(|extension| (self.path.with_extension(extension), 0));
        external.map(|(location, size)| (self.path.with_file_name(location), size)).chain(companions).collect()
    }

    fn read(path: &Path, name: String, formats: &[ModelFormat], cache: &Cache) -> Result<Self> {
        let shown = path.display().to_string();
        // Opening a named pipe would wait for ever, and runtimes read the model again by its path.
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(Error::usage(format!("cannot read the model {shown}: it is not a regular file")));
        }
        let format = choice::format_of(&shown, formats).cloned();
        let onnx = if format.is_some() { wmk_onnx::Model::default() } else { read_graph(path, &shown)? };
        let unreadable = |error| Error::usage(format!("cannot read the model {shown}: {error}"));
        let sha256 = cache.digest(path).map_err(unreadable)?;
        // Links stay unresolved: in Hugging Face's own cache, external data lies beside the link.
        let path = std::path::absolute(path).map_err(unreadable)?;
        Ok(Self { name, path, sha256, onnx, format, ..Self::default() })
    }
}

/// Every file that a runtime reads of the model at `path`, each with its name in the model's folder.
pub fn files_of(path: &Path, formats: &[ModelFormat]) -> Result<Vec<(String, PathBuf)>> {
    let main = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let parts = parts_of(path, &main, &main, formats)?.into_iter().map(|(name, _)| name);
    let files = parts.chain([main.clone()]).map(|name| (name.clone(), path.with_file_name(name)));
    let configs = inputs::config::files(path).map(|(name, file)| (name.to_owned(), file));
    Ok(files.chain(configs).collect())
}

/// The other files of the model at `path`, whose name in its repository is `file`: their names there, and least sizes.
fn parts_of(path: &Path, file: &str, shown: &str, formats: &[ModelFormat]) -> Result<Vec<(String, u64)>> {
    if let Some(format) = choice::format_of(file, formats) {
        return Ok(choice::companions(file, format).into_iter().map(|part| (part, 0)).collect());
    }
    let beside = |location: &str| format!("{}{}", choice::folder_of(file), location.trim_start_matches("./"));
    Ok(read_graph(path, shown)?.external_files().into_iter().map(|(location, size)| (beside(location), size)).collect())
}

fn read_graph(path: &Path, shown: &str) -> Result<wmk_onnx::Model> {
    let onnx = wmk_onnx::read(path).map_err(|error| {
        let failure = Error::usage(format!("cannot read the model {shown}: {error}"));
        match error {
            wmk_onnx::Error::LfsPointer => failure.advise("Run `git lfs pull` in its repository."),
            wmk_onnx::Error::OtherFormat(_) => failure.advise(
                "Export the model to ONNX first. For a Transformers checkpoint, name its folder with --export.",
            ),
            wmk_onnx::Error::Io(_) | wmk_onnx::Error::Limit(_) => failure,
            _ => failure.advise("Download or export it again."),
        }
    })?;
    if let Some(location) = onnx.external_files().into_keys().find(|location| !stays_inside(location)) {
        return Err(Error::usage(format!("{shown} names the external data `{location}`, which is outside its folder"))
            .advise("Save it again with a relative location."));
    }
    Ok(onnx)
}

/// Whether a relative path can only lead downwards, on any system.
fn stays_inside(path: &str) -> bool {
    let downwards = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    Path::new(path).file_name().is_some() && Path::new(&path.replace('\\', "/")).components().all(downwards)
}
