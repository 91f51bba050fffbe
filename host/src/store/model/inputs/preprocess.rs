//! Images, sound and text become `.npz` files in the cache, by the model's own preprocessor.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::Serialize;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::InputOptions;
use wmk_input::NOT_UTF8;
use wmk_plugin_api::ElementType;

use super::data::{Data, Kind as DataKind};
use super::maker::Maker;
use crate::store::cache::{Cache, Key, Kind};
use crate::store::fetch;
use crate::store::model::{Model, Search};
use crate::store::python::{self, Python, Tool};
use crate::system::{console, text};

/// What Transformers reads to make a tokenizer or a preprocessor. None of them is code.
pub const FILES: [&str; 12] = [
    "added_tokens.json",
    "config.json",
    "merges.txt",
    "preprocessor_config.json",
    "sentencepiece.bpe.model",
    "special_tokens_map.json",
    "spiece.model",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
    "vocab.txt",
];
const MAX_TEXT_BYTES: u64 = 64 << 20;

/// `preprocess.py` describes these.
#[derive(Serialize)]
struct Job<'a> {
    kind: DataKind,
    samples: Vec<Raw>,
    inputs: Vec<Input<'a>>,
    preprocessor: Option<&'a Path>,
    mean: &'a [f64],
    scale: &'a [f64],
}

#[derive(Serialize)]
struct Raw {
    name: String,
    /// A line of text, or a file's path.
    content: String,
}

#[derive(Serialize)]
struct Input<'a> {
    name: &'a str,
    element_type: Option<ElementType>,
    asked: Vec<Option<u64>>,
    usual: Vec<u64>,
}

/// The folder of the samples in `data`, as `model` takes them. `preprocessor` is a folder that may hold some of [`FILES`].
pub fn run(
    search: &Search,
    model: &Model,
    options: &InputOptions,
    data: &Data,
    preprocessor: Option<&Path>,
) -> Result<PathBuf> {
    let root = options.data.as_deref().unwrap_or(Path::new(""));
    let axes = Maker::of(model, options)?.axes;
    let inputs = model.onnx.graph.inputs.iter().zip(&axes).map(|(input, axes)| Input {
        name: &input.name,
        element_type: wmk_analysis::inputs::element_of(input.element),
        asked: axes.iter().map(|axis| axis.size.filter(|_| options.llm.is_none())).collect(),
        usual: axes.iter().map(|axis| axis.usual_size).collect(),
    });
    let job = Job {
        kind: data.kind,
        samples: raw_samples(root, data)?,
        // A language model's mask and positions follow from its step.
        inputs: inputs.filter(|input| options.llm.is_none() || input.name == "input_ids").collect(),
        preprocessor,
        mean: &options.preprocessing.mean,
        scale: &options.preprocessing.scale,
    };
    let settings = preprocessor.iter().flat_map(|folder| FILES.map(|name| folder.join(name))).filter(|it| it.is_file());
    let digests = digests(data.files.iter().cloned().chain(settings))?;
    let key = Key::new(Kind::Samples, &model.name, &(&job, digests, python::fingerprint(Tool::Preprocess)));
    let make = |folder: &Path| {
        let mut request = serde_json::to_value(&job).map_err(|error| Error::unreadable(root, error))?;
        request["output"] = folder.to_string_lossy().into();
        search.python().run::<String>(Tool::Preprocess, &request, search.cache.scratch()?.path())
    };
    let (folder, how) = search.cache.files(key, make).map_err(|error| error.during("--input-data"))?;
    console::note_once(&format!("--input-data: {how}"));
    Ok(folder)
}

/// The text of each list of tokens, by the tokenizer in `folder`.
pub fn detokenize(python: Python, cache: &Cache, folder: &Path, tokens: &[Vec<u64>]) -> Result<Vec<String>> {
    let request = serde_json::json!({"kind": "tokens", "samples": tokens, "preprocessor": folder.to_string_lossy()});
    python.run(Tool::Preprocess, &request, cache.scratch()?.path())
}

/// These files are many and small, so that reading them costs less than an entry in the cache for each.
pub fn digests(files: impl IntoIterator<Item = PathBuf>) -> Result<Vec<String>> {
    let digest = |path: PathBuf| File::open(&path).and_then(fetch::sha256).map_err(|it| Error::unreadable(&path, it));
    files.into_iter().map(digest).collect()
}

fn raw_samples(root: &Path, data: &Data) -> Result<Vec<Raw>> {
    let mut samples = Vec::new();
    for file in &data.files {
        let below = file.strip_prefix(root).ok().filter(|below| !below.as_os_str().is_empty());
        let name = below.map_or(file.file_name().unwrap_or_default(), Path::as_os_str).to_string_lossy();
        if data.kind == DataKind::Text {
            let text = read_text(file)?;
            let lines = text
                .split_inclusive('\n')
                .zip(1..)
                .flat_map(|(line, number)| line.split('\r').map(move |it| (it, number)));
            let raw = |(line, number): (&str, u64)| Raw {
                name: format!("{name} line {number}"),
                content: line.trim().to_owned(),
            };
            samples.extend(lines.map(raw).filter(|raw| !raw.content.is_empty()));
        } else {
            let path = std::path::absolute(file).map_err(|error| Error::unreadable(file, error))?;
            samples.push(Raw { name: name.into_owned(), content: path.to_string_lossy().into_owned() });
        }
    }
    match samples.len() {
        0 => {
            Err(Error::usage(format!("--input-data: {} has no text", root.display()))
                .advise("Put a sample on each line."))
        }
        1..=super::data::MOST_SAMPLES => Ok(samples),
        count => Err(Error::usage(format!("--input-data: {} has {count} lines", root.display()))
            .advise(format!("Give {} at most. A few hundred are enough.", super::data::MOST_SAMPLES))),
    }
}

fn read_text(file: &Path) -> Result<String> {
    let bytes = text::read_bytes(file, MAX_TEXT_BYTES + 1).map_err(|error| Error::unreadable(file, error))?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(Error::unreadable(file, "it has over 64 MiB of text; give some of its lines"));
    }
    String::from_utf8(bytes).map_err(|_| Error::usage(format!("--input-data: {} {NOT_UTF8}", file.display())))
}

/// What the user calls the sample in `file`, which `preprocess.py` may have made and numbered.
pub fn name_of(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_made = file.parent().and_then(Path::file_name).is_some_and(|folder| Kind::Samples.owns(folder));
    let source = name.strip_suffix(".npz").and_then(|stem| stem.split_once('-')).filter(|_| is_made);
    source.map_or(&*name, |(_, source)| source).to_owned()
}
