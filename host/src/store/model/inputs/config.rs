//! Reads the config files that exporters leave beside a model.

use std::path::{Path, PathBuf};

use serde_json::Value;
use wmk_analysis::inputs::ModelConfig;

use crate::system::text;

/// Configs hold a few kilobytes, or a few megabytes with a classifier's labels.
const MAX_BYTES: u64 = 16 << 20;

pub const PREPROCESSOR: &str = "preprocessor_config.json";
pub const GENAI: &str = "genai_config.json";
/// What `wmk fix --llm` saves for an accelerator, and an application lays over [`GENAI`].
pub const OVERLAY: &str = "genai_overlay.json";
/// The files beside a model that give its dimensions and its session's options.
pub const NAMES: [&str; 3] = [GENAI, "config.json", PREPROCESSOR];

/// The configs of the model at this path, each with its name.
pub fn files(model: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
    // A hub repository keeps its ONNX files in a folder of their own, below the config.
    let folder = model.parent();
    let folders = [folder, folder.filter(|folder| folder.ends_with("onnx")).and_then(Path::parent)];
    let find = move |name| folders.into_iter().flatten().map(|folder| folder.join(name)).find(|path| path.is_file());
    NAMES.into_iter().filter_map(move |name| Some((name, find(name)?)))
}

/// What they say, and a note for each that couldn't be read.
pub fn read(model: &Path) -> (ModelConfig, Vec<String>) {
    let mut notes = Vec::new();
    let [genai, transformers, preprocessor] = NAMES.map(|name| {
        let file = files(model).find(|(found, _)| *found == name);
        file.map_or(Ok(Value::Null), |(_, path)| json(&path)).unwrap_or_else(|cause| {
            notes.push(format!("{name} was left out, so it sets no dimension: {cause}"));
            Value::Null
        })
    });
    (ModelConfig::new(&genai, &transformers, &preprocessor), notes)
}

/// What the file of this name in `folder` says, as a config of onnxruntime-genai's. That is nothing if there is none.
pub fn of_genai(folder: &Path, name: &str) -> ModelConfig {
    ModelConfig::new(&json(&folder.join(name)).unwrap_or_default(), &Value::Null, &Value::Null)
}

pub fn json(path: &Path) -> Result<Value, Box<dyn std::error::Error>> {
    if path.metadata()?.len() > MAX_BYTES {
        return Err("it is larger than 16 MiB".into());
    }
    // Python writes these words, which JSON lacks. wmk reads no text from a config, so changing some there is harmless.
    let strict = |json: String, word: &str| json.replace(word, "null");
    Ok(serde_json::from_str(&["-Infinity", "Infinity", "NaN"].into_iter().fold(text::read(path, MAX_BYTES)?, strict))?)
}
