//! What to say about files that no plugin claims.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wmk_analysis::error::Error;
use wmk_analysis::{codes, units};
use wmk_plugin_api::Finding;

use crate::store::plugins::{Plugins, catalogue};
use crate::system::text;

const HEAD_BYTES: u64 = 1 << 16;
/// How many of a folder's files are compared with the catalogue.
const FILES_TRIED: usize = 200;

/// Why a file that the user named gives nothing.
pub fn file(path: &Path, plugins: &Plugins, faults: &[Error]) -> Error {
    let name = path.display();
    if path.metadata().is_ok_and(|file| file.len() == 0) {
        return Error::usage(format!("{name} is empty")).advise("some profilers write only when profiling ends, so a process that crashed or was killed leaves an empty file; capture it again");
    }
    if let Some((_, title, missing)) = missing_plugin(path, plugins) {
        return missing.during(format!("{name} looks like this format: {title}"));
    }
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx")) {
        return Error::usage(format!("{name} is a model, not a capture"))
            .advise(format!("to profile it: wmk perf --profile -m {name}"));
    }
    if text::read(path, HEAD_BYTES)
        .is_ok_and(|head| head.contains("\"wmk_version\"") && head.contains("\"comparisons\""))
    {
        return Error::usage(format!("{name} is the result of `wmk diff`, not a capture"))
            .advise("give one of the sides that it compared");
    }
    if text::read(path, HEAD_BYTES).is_ok_and(|head| head.contains("\"wmk_version\"") && head.contains("\"varied\"")) {
        return Error::usage(format!("{name} is the result of `wmk sweep`, not a capture"))
            .advise("each of its settings has a command that profiles it");
    }
    let error = unknown(format!("{name} is not in a format that wmk reads"), path, plugins, faults);
    text::wrong_encoding(path).into_iter().fold(error, Error::advise)
}

/// Why folders give nothing.
pub fn folders(paths: &[PathBuf], files: &[PathBuf], plugins: &Plugins, faults: &[Error]) -> Error {
    let names = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    if files.is_empty() {
        return Error::usage(format!(
            "there is no file to read in {names}; give a capture, or a folder that holds one"
        ));
    }
    match files.iter().take(FILES_TRIED).find(|path| missing_plugin(path, plugins).is_some()) {
        Some(path) => file(path, plugins, faults),
        None => {
            let count = units::plural(files.len() as u64, "file");
            let message = format!("no capture was found among the {count} in {names}");
            let encoding = files.iter().take(FILES_TRIED).find_map(|path| text::wrong_encoding(path));
            encoding.into_iter().fold(unknown(message, &files[0], plugins, faults), Error::advise)
        }
    }
}

/// One finding for each missing plugin that would have read some of `files`, and for each in unmarked UTF-16.
pub fn findings(files: &[PathBuf], plugins: &Plugins) -> Vec<Finding> {
    let mut by_plugin = BTreeMap::new();
    for path in files.iter().take(FILES_TRIED) {
        if let Some((name, title, missing)) = missing_plugin(path, plugins) {
            let message = format!("{} was not read. It looks like this format: {title}.", path.display());
            by_plugin.entry(name).or_insert_with(|| codes::MISSING_PLUGIN.raise(message, missing.message));
        }
    }
    let skipped = files.iter().take(FILES_TRIED).filter_map(|path| text::unmarked_utf16(path));
    let skipped = skipped.map(|cause| codes::SKIPPED_FILE.raise(cause, "The other files were read without it."));
    by_plugin.into_values().chain(skipped).collect()
}

fn missing_plugin(path: &Path, plugins: &Plugins) -> Option<(&'static str, &'static str, Error)> {
    if catalogue::all().iter().all(|known| plugins.get(&known.name).is_some()) {
        return None;
    }
    let head = text::read(path, HEAD_BYTES).ok()?;
    let (known, title) = catalogue::recognise(&head).find(|(known, _)| plugins.get(&known.name).is_none())?;
    Some((&known.name, title, plugins.why_missing(&known.name)?))
}

fn unknown(message: String, example: &Path, plugins: &Plugins, faults: &[Error]) -> Error {
    // The plugin that failed may be the very one that reads it.
    if let Some(fault) = faults.first() {
        return fault.clone().advise(format!("no other plugin reads it: {message}"));
    }
    Error::usage(message).advise(match nearest_format(example, plugins) {
        Some((plugin, title)) => {
            format!("the nearest is \"{title}\"; `--plugin {plugin}` says why it isn't read as that")
        }
        None => "`wmk plugin list --formats` shows the formats that it reads".to_owned(),
    })
}

/// The format with the largest part of a hint in the file's beginning, if that is half of the hint or more.
fn nearest_format<'a>(path: &Path, plugins: &'a Plugins) -> Option<(&'a str, &'a str)> {
    let head = text::read(path, HEAD_BYTES).ok()?.to_lowercase();
    let likeness = |hint: &Vec<String>| {
        let found: usize = hint.iter().filter(|text| head.contains(&text.to_lowercase())).map(String::len).sum();
        (2 * found >= hint.iter().map(String::len).sum::<usize>().max(1)).then_some(found)
    };
    let formats = plugins
        .usable
        .iter()
        .flat_map(|plugin| plugin.manifest.formats.iter().map(move |it| (&*plugin.manifest.name, it)));
    let alike = formats
        .filter_map(|(plugin, format)| Some((format.hints.iter().filter_map(likeness).max()?, plugin, &*format.title)));
    alike.max().map(|(_, plugin, title)| (plugin, title))
}
