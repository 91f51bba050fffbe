//! The model that `-m` names: a file, a folder that holds one, or a Hugging Face repository.

mod http;
mod hub;
pub mod inputs;
#[cfg(test)]
mod tests;

use std::path::{Component, Path, PathBuf};

use wmk_analysis::error::{Error, Result};
use wmk_analysis::prose::listed;
use wmk_analysis::{graph, report};

use self::hub::{Hub, HubFile};
use crate::store::fetch;
use crate::store::home::Home;

/// Where a repository or an export folder usually keeps its model.
const USUAL_FILES: [&str; 2] = ["onnx/model.onnx", "model.onnx"];

/// A model on this machine, with its graph and without its weights.
#[derive(Clone, Debug)]
pub struct Model {
    /// For reports: the file's name, or `REPO:FILE`. Never a folder of this machine.
    pub name: String,
    /// Absolute. External data lies beside it.
    pub path: PathBuf,
    /// Of the ONNX file alone.
    pub sha256: String,
    pub onnx: wmk_onnx::Model,
    /// For one model of a pipeline, what to call it.
    pub component: Option<String>,
}

impl Model {
    /// Finds, and if need be downloads, the model that `spec` names. A model that is cached needs no network.
    pub fn open(spec: impl AsRef<Path>, home: &Home, offline: bool) -> Result<Self> {
        Self::open_with(spec.as_ref(), home, &Hub::from_environment(offline))
    }

    /// What a report records of it, whatever the inputs.
    pub fn describe(&self) -> report::Model {
        let nodes = self.onnx.graph.nodes.len() as u64;
        let (precision, weight_bytes) = graph::describe_weights(&graph::Topology::new(&self.onnx));
        report::Model {
            name: self.name.clone(),
            sha256: self.sha256.clone(),
            nodes,
            precision,
            weight_bytes,
            ..report::Model::default()
        }
    }

    /// The ONNX file, and those of its external data.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let external = self.onnx.external_files().into_keys().map(|location| self.path.with_file_name(location));
        external.chain([self.path.clone()])
    }

    /// Refuses a model whose external data is not all there. Its graph can be read without, but it cannot run.
    pub fn check_weights(&self) -> Result<()> {
        for (location, needed) in self.onnx.external_files() {
            let path = self.path.with_file_name(location);
            let fault = match path.metadata() {
                Ok(metadata) if metadata.len() >= needed => continue,
                Ok(metadata) => format!("has only {} of {needed} bytes", metadata.len()),
                Err(error) => format!("cannot be opened: {error}"),
            };
            let (name, path) = (&self.name, path.display());
            return Err(Error::usage(format!(
                "{name} keeps its weights in {path}, which {fault}. Copy that file together with the model."
            )));
        }
        Ok(())
    }

    fn open_with(spec: &Path, home: &Home, hub: &Hub) -> Result<Self> {
        let (path, hub_name) = match HubFile::parse(spec)? {
            Some(wanted) => hub.get(&wanted, home).map(|(path, name)| (path, Some(name)))?,
            None if spec.is_dir() => (file_in_folder(spec)?, None),
            None => (spec.to_owned(), None),
        };
        let name = hub_name.unwrap_or_else(|| path.file_name().unwrap_or_default().to_string_lossy().into_owned());
        let onnx = read_graph(&path, &path.display().to_string())?;
        let unreadable = |error| Error::usage(format!("cannot read the model {}: {error}", path.display()));
        let sha256 = fetch::cached_sha256(&path, &home.cache()).map_err(unreadable)?;
        // Links stay unresolved: in Hugging Face's own cache, external data lies beside the link.
        let path = std::path::absolute(&path).map_err(unreadable)?;
        Ok(Self { name, path, sha256, onnx, component: None })
    }
}

fn read_graph(path: &Path, shown: &str) -> Result<wmk_onnx::Model> {
    // Opening a named pipe would wait for ever, and runtimes read the model again by its path.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(Error::usage(format!("cannot read the model {shown}: it is not a regular file")));
    }
    let onnx = wmk_onnx::read(path).map_err(|error| {
        let next = match error {
            wmk_onnx::Error::LfsPointer => " Run `git lfs pull` in its repository.",
            wmk_onnx::Error::OtherFormat(_) => " Export the model to ONNX first.",
            wmk_onnx::Error::Io(_) | wmk_onnx::Error::Limit(_) => "",
            _ => " Download or export it again.",
        };
        Error::usage(format!("cannot read the model {shown}: {error}.{next}"))
    })?;
    let outside = onnx.external_files().into_keys().find(|location| !stays_inside(location));
    match outside {
        Some(location) => Err(Error::usage(format!(
            "{shown} names the external data `{location}`, which is outside its folder. Save it again with a relative location."
        ))),
        None => Ok(onnx),
    }
}

/// Whether a relative path can only lead downwards, on any system.
fn stays_inside(path: &str) -> bool {
    let downwards = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    Path::new(path).file_name().is_some() && Path::new(&path.replace('\\', "/")).components().all(downwards)
}

fn file_in_folder(folder: &Path) -> Result<PathBuf> {
    let files = walkdir::WalkDir::new(folder).max_depth(2).sort_by_file_name().into_iter().flatten();
    let names = files.filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_str()?.replace('\\', "/")));
    let names: Vec<String> = names.filter(|name| is_onnx(name)).collect();
    match (choose(&names), folder.display()) {
        (Some(name), _) => Ok(folder.join(name)),
        (None, folder) if names.is_empty() => Err(Error::usage(format!("the folder {folder} holds no .onnx file"))),
        (None, folder) => Err(Error::usage(format!("{folder} holds several models; name one: {}", listed(&names)))),
    }
}

fn is_onnx(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".onnx")
}

/// The usual one of several ONNX files, or the only one.
fn choose(files: &[String]) -> Option<&str> {
    let usual = USUAL_FILES.into_iter().find(|usual| files.iter().any(|file| file == usual));
    usual.or(if let [only] = files { Some(only) } else { None })
}
