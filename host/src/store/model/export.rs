//! `--export`: a Transformers or timm checkpoint becomes ONNX files in the data folder.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::units;

use super::{Search, choice, listed};
use crate::store::fetch::{self, Staging};
use crate::store::python::Tool;
use crate::system::cleanup::Scratch;
use crate::system::console;

/// What Optimum reads beside the weights, where a checkpoint has it.
const SETTINGS: [&str; 3] = ["config.json", "generation_config.json", "preprocessor_config.json"];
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

pub fn nothing_to_export(place: &str) -> Error {
    Error::usage(format!(
        "{place} has no ONNX file, and no Transformers or timm checkpoint that --export could convert"
    ))
    .advise("Export the model with its own framework, and give wmk the .onnx file.")
}

/// Whether `folder` holds an export. It appears whole or not at all.
pub fn is_done(folder: &Path) -> bool {
    !choice::models_among(&choice::files_in(folder), &[]).is_empty()
}

/// Where the export of a checkpoint on this machine goes. Saving the checkpoint again gives another place.
pub fn folder_for(checkpoint: &Path, files: &[String], search: &Search) -> PathBuf {
    let stamp = |file: &String| checkpoint.join(file).metadata().map(|data| (data.len(), data.modified().ok())).ok();
    let stamps: Vec<_> = files.iter().map(stamp).collect();
    search
        .home
        .models()
        .join(".exports")
        .join(fetch::key(format!("{:?} {stamps:?}", dunce::canonicalize(checkpoint).ok())))
}

pub struct Export<'a> {
    /// The checkpoint, for messages.
    pub name: &'a str,
    pub search: &'a Search<'a>,
}

impl Export<'_> {
    /// Goes on with `--export`, or with the user's word at a terminal. Python is set up now, so that a missing one is
    /// found before the checkpoint is downloaded.
    pub fn ask(&self, download_bytes: impl FnOnce() -> Option<u64>) -> Result<()> {
        let (name, python) = (self.name, self.search.python());
        let tools = (!python.is_ready(Tool::Export)).then(|| Tool::Export.download().to_owned());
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
            return python.interpreter(Tool::Export).map(drop);
        }
        let cost = tools.map(|tools| format!(" The first time, that installs {tools} in its data folder."));
        Err(Error::usage(format!("{name} has no ONNX file, only a PyTorch checkpoint"))
            .advise(format!("Add --export, and wmk converts it.{}", cost.unwrap_or_default())))
    }

    pub fn run(&self, checkpoint: &Path, destination: &Path) -> Result<()> {
        #[derive(Deserialize)]
        struct Answer {
            task: String,
        }
        let unwritable = |error| Error::unwritable(destination, error);
        let entry = format!("export-{}", fetch::key(destination.as_os_str().as_encoded_bytes()));
        let staging = Staging::begin(&self.search.home.models(), &entry).map_err(unwritable)?;
        if is_done(destination) {
            return Ok(());
        }
        console::note(&format!("Exporting {} to ONNX", self.name));
        let scratch = Scratch::within(&staging.path(""), "")?;
        let checkpoint = std::path::absolute(checkpoint).map_err(|error| Error::unreadable(checkpoint, error))?;
        let output = scratch.folder("onnx")?;
        let request =
            serde_json::json!({"checkpoint": checkpoint.to_string_lossy(), "output": output.to_string_lossy()});
        let failed = |error: Error| error.during(format!("cannot export {}", self.name));
        let Answer { task } = self.search.python().run(Tool::Export, &request, scratch.path()).map_err(failed)?;
        if !is_done(&output) {
            return Err(failed(Error::failed("Optimum wrote no ONNX file")));
        }
        let _ = fs::remove_dir_all(destination);
        fs::create_dir_all(destination.parent().unwrap_or(destination)).map_err(unwritable)?;
        fs::rename(&output, destination).map_err(unwritable)?;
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
