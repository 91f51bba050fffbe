//! Keeps a result from replacing an input, or an earlier result that is worth more.

use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};

use crate::store::reports;
use crate::system::{staged, text};

/// No result of wmk's has these endings, so a file that does is somebody's model or data.
const OF_INPUTS: [&str; 9] = ["onnx", "ort", "data", "onnx_data", "bin", "xml", "safetensors", "npz", "npy"];

/// Finds out early that each file can be written, and would replace no input and no other output. Only `report` may
/// replace a report. Ask again once the files behind a folder or a model are known.
pub fn check(
    report: Option<&Path>,
    others: [&Option<PathBuf>; 2],
    inputs: impl IntoIterator<Item = PathBuf>,
) -> Result<()> {
    let resolved = |path: &Path| dunce::canonicalize(path).or_else(|_| std::path::absolute(path)).ok();
    let others = others.into_iter().flatten().map(|path| (path.as_path(), false));
    let outputs = report.map(|path| (path, true)).into_iter().chain(others).filter(|it| !staged::is_special(it.0));
    let outputs: Vec<_> = outputs.collect();
    let mut taken: Vec<_> = inputs.into_iter().take_while(|_| !outputs.is_empty()).map(|it| resolved(&it)).collect();
    for (path, is_report) in outputs {
        let is_taken = if reports::is_report(path) { !is_report } else { taken.contains(&resolved(path)) };
        if is_taken || resolved(path).is_some_and(|path| is_model_or_data(&path)) {
            let cause = "that would replace an input, a report or another output; choose another name";
            return Err(Error::unwritable(path, cause));
        }
        staged::check_writable(path)?;
        taken.push(resolved(path));
    }
    Ok(())
}

/// The self-test's archive replaces only an earlier one.
pub fn check_archive(path: &Path, own_entry: &str) -> Result<()> {
    let archive = || zip::ZipArchive::new(std::fs::File::open(path).ok()?).ok();
    if has_content(path) && archive().is_none_or(|archive| archive.index_for_name(own_entry).is_none()) {
        return Err(Error::unwritable(path, "that would replace a file which is no self-test's; choose another name"));
    }
    staged::check_writable(path)
}

pub fn is_own_page(path: &Path) -> bool {
    path.is_file() && text::read(path, 1 << 10).is_ok_and(|head| head.contains("<title>wmk</title>"))
}

pub fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
}

fn is_model_or_data(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    has_content(path) && OF_INPUTS.iter().any(|known| ending.eq_ignore_ascii_case(known))
}
