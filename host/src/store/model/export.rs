//! `--export`: a Transformers or timm checkpoint becomes ONNX files in the cache.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::units;

use super::inputs::config::{GENAI, PREPROCESSOR};
use super::inputs::preprocess;
use super::{Search, choice, listed};
use crate::store::cache::{Cache, Key, Kind};
use crate::store::python::{self, Tool};
use crate::system::{console, resources};

/// What Optimum reads beside the weights, where a checkpoint has it.
const SETTINGS: [&str; 3] = ["config.json", "generation_config.json", PREPROCESSOR];
/// The stem and the extension of the weights' files, the better kind first.
const WEIGHTS: [(&str, &str); 2] = [("model", "safetensors"), ("pytorch_model", "bin")];

/// The files that an export needs, if `files` hold a checkpoint. None of them is code.
pub fn checkpoint_among(files: &[String]) -> Option<Vec<String>> {
    let weights = WEIGHTS.into_iter().find_map(|(stem, extension)| {
        let (whole, index) = (format!("{stem}.{extension}"), format!("{stem}.{extension}.index.json"));
        let is_shard = |file: &&String| file.starts_with(&format!("{stem}-0")) && file.ends_with(extension);
        let shards = || files.iter().filter(is_shard).cloned().chain([index.clone()]).collect();
        if files.contains(&whole) { Some(vec![whole]) } else { files.contains(&index).then(shards) }
    })?;
    let settings: Vec<String> = files.iter().filter(|file| SETTINGS.contains(&file.as_str())).cloned().collect();
    settings.iter().any(|file| file == SETTINGS[0]).then(|| [settings.clone(), weights].concat())
}

/// Those that onnxruntime-genai's builder needs, if `files` hold a checkpoint and no folder of its making.
pub fn for_builder(files: &[String]) -> Option<Vec<String>> {
    let mut needed = checkpoint_among(files).filter(|_| files.iter().all(|file| file != GENAI))?;
    let more = tokenizer_files().filter(|name| files.iter().any(|file| file == name));
    needed.extend(more.map(str::to_owned));
    Some(needed)
}

/// What onnxruntime-genai reads to tokenise a text or a chat.
pub fn tokenizer_files() -> impl Iterator<Item = &'static str> {
    preprocess::FILES.into_iter().filter(|name| !SETTINGS.contains(name)).chain(["chat_template.jinja"])
}

pub fn nothing_to_export(place: &str) -> Error {
    Error::usage(format!(
        "{place} has no ONNX file, and no Transformers or timm checkpoint that --export could convert"
    ))
    .advise("Export the model with its own framework, and give wmk the .onnx file.")
}

/// What an export is made from.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checkpoint {
    /// `HUB/OWNER/NAME@COMMIT`, which stands for every file there.
    Commit(String),
    /// The digest of each file, by its name.
    Files(BTreeMap<String, String>),
}

impl Checkpoint {
    pub fn in_folder(folder: &Path, files: &[String], cache: &Cache) -> Result<Self> {
        let digest = |file: &String| {
            let path = folder.join(file);
            Ok((file.clone(), cache.digest(&path).map_err(|error| Error::unreadable(&path, error))?))
        };
        files.iter().map(digest).collect::<Result<_>>().map(Self::Files)
    }
}

#[derive(Serialize)]
struct ExportKey<'a> {
    checkpoint: &'a Checkpoint,
    scripts: String,
}

pub struct Export<'a> {
    /// The checkpoint, for messages.
    pub name: &'a str,
    pub search: &'a Search<'a>,
}

impl Export<'_> {
    fn tool(&self) -> Tool {
        if self.search.wants_genai { Tool::Builder } else { Tool::Export }
    }

    /// Goes on with `--export`, or with the user's word at a terminal. Python is set up now, so that a missing one is
    /// found before the checkpoint is downloaded.
    pub fn ask(&self, download_bytes: impl FnOnce() -> Option<u64>) -> Result<()> {
        let (name, python) = (self.name, self.search.python());
        let tools = (!python.is_ready(self.tool())).then(|| self.tool().download().to_owned());
        let is_at_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
        let agrees = || {
            let size = download_bytes().filter(|&bytes| bytes > 0).map(|bytes| units::bytes(bytes as f64));
            let downloads: Vec<String> =
                size.map(|size| format!("the checkpoint ({size})")).into_iter().chain(tools.clone()).collect();
            let cost = if downloads.is_empty() { "nothing".to_owned() } else { downloads.join(", and ") };
            console::note(&format!("{name} has no ONNX file. An export downloads {cost}.\nExport it now? [y/N]"));
            let mut reply = String::new();
            io::stdin().read_line(&mut reply).is_ok() && matches!(&*reply.trim().to_lowercase(), "y" | "yes")
        };
        if self.search.export || (is_at_terminal && agrees()) {
            return python.interpreter(self.tool()).map(drop);
        }
        let cost = tools.map(|tools| format!(" The first time, that installs {tools} in its data folder."));
        Err(Error::usage(format!("{name} has no ONNX file, only a PyTorch checkpoint"))
            .advise(format!("Add --export, and wmk converts it.{}", cost.unwrap_or_default())))
    }

    /// The folder of an earlier export.
    pub fn existing(&self, checkpoint: &Checkpoint) -> Option<PathBuf> {
        self.search.cache.existing_files(self.key(checkpoint))
    }

    /// Exports the checkpoint that lies in `folder`, and returns the export's folder.
    pub fn run(&self, checkpoint: &Checkpoint, folder: &Path) -> Result<PathBuf> {
        let made = self.search.cache.files(self.key(checkpoint), |destination| self.make(folder, destination));
        Ok(made.map_err(|error| error.during(format!("cannot export {}", self.name)))?.0)
    }

    fn key(&self, checkpoint: &Checkpoint) -> Key {
        Key::new(Kind::Export, self.name, &ExportKey { checkpoint, scripts: python::fingerprint(self.tool()) })
    }

    fn make(&self, checkpoint: &Path, destination: &Path) -> Result<()> {
        #[derive(Deserialize)]
        struct Answer {
            task: String,
        }
        console::note(&format!("Exporting {} to ONNX", self.name));
        let scratch = self.search.cache.scratch()?;
        let checkpoint = std::path::absolute(checkpoint).map_err(|error| Error::unreadable(checkpoint, error))?;
        let output = scratch.folder("onnx")?;
        let request =
            serde_json::json!({"checkpoint": checkpoint.to_string_lossy(), "output": output.to_string_lossy()});
        let Answer { task } = self.search.python().run(self.tool(), &request, scratch.path())?;
        if choice::models_among(&choice::files_in(&output), &[]).is_empty() {
            return Err(Error::failed("the exporter wrote no ONNX file"));
        }
        let unwritable = |error| resources::unwritable(destination, &error);
        fs::remove_dir(destination).and_then(|()| fs::rename(&output, destination)).map_err(unwritable)?;
        console::note(&format!("Exported it for {task}: {}", destination.display()));
        Ok(())
    }

    /// The models of a finished export, or the one `file` of it.
    pub fn models(&self, folder: &Path, file: Option<&str>) -> Result<Vec<String>> {
        let models = choice::models_among(&choice::files_in(folder), &[]);
        match file {
            None => choice::choose(&models, self.name),
            Some(file) if models.iter().any(|model| model == file) => Ok(vec![file.to_owned()]),
            Some(file) => Err(Error::usage(format!("the export of {} has no file {file}", self.name))
                .advise(format!("Its models: {}", listed(&models)))),
        }
    }
}
