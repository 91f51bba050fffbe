//! Which of the files in a folder or a repository are the model: one, or the components of a pipeline.

use std::path::Path;

use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::ModelFormat;

use super::listed;

/// Where a repository or an export folder usually keeps its model.
pub const USUAL_FILES: [&str; 2] = ["onnx/model.onnx", "model.onnx"];
/// More than this is a collection. Stable Diffusion 3, among the largest pipelines, has six components.
const MAX_COMPONENTS: usize = 8;
/// What Optimum, Transformers.js and Sentence Transformers append to the name of a quantised or optimised copy.
const TWIN_SUFFIXES: [&str; 24] = [
    "quantized",
    "quantised",
    "quant",
    "qdq",
    "int8",
    "uint8",
    "qint8",
    "quint8",
    "q8",
    "q8f16",
    "uint8f16",
    "int4",
    "q4",
    "q4f16",
    "bnb4",
    "w8a16",
    "fp16",
    "bf16",
    "optimized",
    "opt",
    "o1",
    "o2",
    "o3",
    "o4",
];
const SEPARATORS: [char; 3] = ['_', '-', '.'];

/// The names of the files in `folder` and in the folders directly below it, with `/` between their parts.
pub fn files_in(folder: &Path) -> Vec<String> {
    let files = walkdir::WalkDir::new(folder).max_depth(2).sort_by_file_name().into_iter().flatten();
    let files = files.filter(|file| !file.path().is_dir());
    files.filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_str()?.replace('\\', "/"))).collect()
}

/// The plugin's format that a file is in, going by its name.
pub fn format_of<'a>(file: &str, formats: &'a [ModelFormat]) -> Option<&'a ModelFormat> {
    formats.iter().find(|format| has_extension(file, &format.extension))
}

/// The other files of a model in a plugin's format.
pub fn companions(file: &str, format: &ModelFormat) -> Vec<String> {
    format.companions.iter().map(|extension| format!("{}.{extension}", without_extension(file))).collect()
}

/// The ONNX files, or failing those the models in a plugin's format.
pub fn models_among(files: &[String], formats: &[ModelFormat]) -> Vec<String> {
    // macOS leaves a `._NAME` beside each file that it copies to another file system.
    let visible = || files.iter().filter(|file| !file.split('/').any(|part| part.starts_with('.')));
    let onnx: Vec<String> = visible().filter(|file| has_extension(file, "onnx")).cloned().collect();
    let is_whole = |file: &&String| {
        format_of(file, formats).is_some_and(|format| companions(file, format).iter().all(|part| files.contains(part)))
    };
    if onnx.is_empty() { visible().filter(is_whole).cloned().collect() } else { onnx }
}

/// The model among `models`, or a pipeline's components in the order that they run. `place` is for the message.
pub fn choose(models: &[String], place: &str) -> Result<Vec<String>> {
    if let Some(usual) = USUAL_FILES.into_iter().find(|usual| models.iter().any(|model| model == usual)) {
        return Ok(vec![usual.to_owned()]);
    }
    let has_onnx_folder = models.iter().any(|model| folder_of(model) == "onnx/");
    let candidates = models.iter().filter(|model| !has_onnx_folder || folder_of(model) == "onnx/");
    let mut chosen: Vec<String> = candidates.filter(|model| !is_redundant(model, models)).cloned().collect();
    let originals: Vec<&str> = chosen.iter().map(|model| original_of(model)).collect();
    let has_twins = originals.iter().enumerate().any(|(index, original)| originals[..index].contains(original));
    let is_component_folder = |model: &String| {
        is_in_own_folder(model)
            && model.matches('/').count() == 1
            && !component(model).split(SEPARATORS).any(marks_twin)
    };
    let is_together =
        chosen.iter().all(|model| folder_of(model) == folder_of(&chosen[0])) || chosen.iter().all(is_component_folder);
    if has_twins || !is_together || chosen.len() > MAX_COMPONENTS {
        return Err(Error::usage(format!("{place} holds several models that aren't one pipeline"))
            .advise(format!("Name one: {}", listed(models))));
    }
    chosen.sort_by_key(|model| !model.contains("encoder"));
    Ok(chosen)
}

/// A file's stem, or its folder's name where each component is a `model.onnx`, as in Diffusers' exports.
pub fn component(file: &str) -> &str {
    if is_in_own_folder(file) { folder_of(file).trim_end_matches('/') } else { stem(file) }
}

/// With its last slash, or empty at the top.
pub fn folder_of(file: &str) -> &str {
    &file[..file.rfind('/').map_or(0, |slash| slash + 1)]
}

/// Whether it is a copy of another model at a lower precision, or a merged decoder beside its two halves.
fn is_redundant(model: &str, models: &[String]) -> bool {
    let exists = |name: &str| models.iter().any(|other| without_extension(other) == name);
    let original = original_of(model);
    let has_halves = |start| exists(&format!("{start}_model")) && exists(&format!("{start}_with_past_model"));
    (original != without_extension(model) && exists(original))
        || original.strip_suffix("_model_merged").is_some_and(has_halves)
}

/// `onnx/decoder_qint8_avx512.onnx` gives `onnx/decoder`.
fn original_of(model: &str) -> &str {
    let name = without_extension(model);
    let starts_suffix = |&at: &usize| {
        let word = name[at + 1..].split(SEPARATORS).next().unwrap_or_default();
        at > folder_of(model).len() && marks_twin(word)
    };
    &name[..name.match_indices(SEPARATORS).map(|(at, _)| at).find(starts_suffix).unwrap_or(name.len())]
}

fn marks_twin(word: &str) -> bool {
    TWIN_SUFFIXES.iter().any(|suffix| suffix.eq_ignore_ascii_case(word))
}

fn is_in_own_folder(file: &str) -> bool {
    file.contains('/') && stem(file) == "model"
}

fn stem(file: &str) -> &str {
    without_extension(&file[folder_of(file).len()..])
}

fn without_extension(file: &str) -> &str {
    file.rsplit_once('.').map_or(file, |(start, _)| start)
}

fn has_extension(file: &str, extension: &str) -> bool {
    file.rsplit_once('.').is_some_and(|(_, end)| end.eq_ignore_ascii_case(extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn components(files: &str) -> Result<String> {
        let files: Vec<String> = files.split(' ').map(|file| format!("{file}.onnx")).collect();
        let chosen = choose(&models_among(&files, &[]), "here")?;
        Ok(chosen.iter().map(|file| component(file)).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_pipeline_leaves_out_twins_and_a_merged_decoder_beside_its_halves() {
        for (files, expected) in [
            (
                "decoder_model decoder_model_merged decoder_with_past_model encoder_model",
                "encoder_model decoder_model decoder_with_past_model",
            ),
            (
                "decoder_model_merged decoder_model_merged_q4 encoder_model encoder_model_fp16",
                "encoder_model decoder_model_merged",
            ),
            ("onnx/text onnx/text_qint8_avx512 onnx/vision onnx/vision.quant old", "text vision"),
            ("encoder_int8 decoder_int8", "encoder_int8 decoder_int8"),
            ("text_encoder/model unet/model unet/model_fp16", "text_encoder unet"),
            ("net net-int8 ._net", "net"),
            ("encoder model", "model"),
        ] {
            assert_eq!(components(files).unwrap(), expected);
        }
    }

    #[test]
    fn a_collection_or_a_choice_of_precisions_is_no_pipeline() {
        for files in ["en/amy de/eva", "net_int8 net_fp16", "fp16/model int8/model", "a b c d e f g h i"] {
            assert!(components(files).unwrap_err().to_string().contains("Name one"), "{files}");
        }
    }
}
