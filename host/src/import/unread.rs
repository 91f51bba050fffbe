//! What to say about files that no plugin claims.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wmk_plugin_api::Finding;

use crate::error::Error;
use crate::plugins::{Plugins, catalogue};
use crate::report::{read_text, stored_path};
use crate::units;

const HEAD_BYTES: u64 = 1 << 16;
/// How many of a folder's files are compared with the catalogue.
const FILES_TRIED: usize = 200;

/// Why a file that the user named gives nothing.
pub fn file(path: &Path, plugins: &Plugins, faults: &[Error]) -> Error {
    let name = path.display();
    if path.metadata().is_ok_and(|file| file.len() == 0) {
        return Error::usage(format!(
            "{name} is empty\nsome profilers write only when profiling ends, so a process that crashed or was killed leaves an empty file; capture it again"
        ));
    }
    if let Some((_, title, missing)) = missing_plugin(path, plugins) {
        return missing.during(format!("{name} looks like this format: {title}"));
    }
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx")) {
        return Error::usage(format!("{name} is a model, not a capture\nto profile it: wmk perf --profile -m {name}"));
    }
    if read_text(path, HEAD_BYTES)
        .is_ok_and(|head| head.contains("\"wmk_version\"") && head.contains("\"comparisons\""))
    {
        return Error::usage(format!(
            "{name} is the result of `wmk diff`, not a capture\ngive one of the sides that it compared"
        ));
    }
    unknown(format!("{name} is not in a format that wmk reads"), plugins, faults)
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
            unknown(format!("no capture was found among the {count} in {names}"), plugins, faults)
        }
    }
}

/// One finding for each missing plugin that would have read some of `files`.
pub fn findings(files: &[PathBuf], plugins: &Plugins) -> Vec<Finding> {
    let mut by_plugin = BTreeMap::new();
    for path in files.iter().take(FILES_TRIED) {
        if let Some((name, title, missing)) = missing_plugin(path, plugins) {
            let message = format!("{} was not read. It looks like this format: {title}.", stored_path(path).display());
            by_plugin.entry(name).or_insert_with(|| Finding::warning("missing_plugin", message, missing.message));
        }
    }
    by_plugin.into_values().collect()
}

fn missing_plugin(path: &Path, plugins: &Plugins) -> Option<(&'static str, &'static str, Error)> {
    if catalogue::all().iter().all(|known| plugins.get(&known.name).is_some()) {
        return None;
    }
    let head = read_text(path, HEAD_BYTES).ok()?;
    let (known, title) = catalogue::recognise(&head).find(|(known, _)| plugins.get(&known.name).is_none())?;
    Some((&known.name, title, plugins.why_missing(&known.name)?))
}

fn unknown(mut message: String, plugins: &Plugins, faults: &[Error]) -> Error {
    // The plugin that failed may be the very one that reads it.
    if let Some(fault) = faults.first() {
        return Error { message: format!("{}\nno other plugin reads it: {message}", fault.message), ..fault.clone() };
    }
    message += "\nthe formats are wmk's own reports and these, each also gzipped:";
    let installed = plugins.usable.iter().map(|plugin| (&plugin.manifest, ""));
    let others = catalogue::all().iter().filter(|known| plugins.get(&known.name).is_none());
    for (manifest, state) in installed.chain(others.map(|known| (known, " (not installed)"))) {
        let titles: Vec<_> = manifest.formats.iter().map(|format| &*format.title).collect();
        message += &format!("\n  {}{state}: {}", manifest.name, titles.join("; "));
    }
    Error::usage(message)
}
