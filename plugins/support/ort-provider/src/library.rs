//! Finds a plugin provider's library in what the user names: the file, a folder or an unpacked wheel.

use std::env::consts::DLL_SUFFIX;
use std::path::{Path, PathBuf};

use wmk_ort_session::find_library;
use wmk_plugin_api::{Error, Result};

/// Every plugin provider exports this function.
const ENTRY_POINT: &[u8] = b"CreateEpFactories\0";
const USUAL_PREFIX: &str = "onnxruntime_providers_";
/// QNN's wheel for Windows keeps its provider four levels down.
const DEEPEST: usize = 5;

pub fn find(root: &Path) -> Result<PathBuf> {
    let shown = root.display();
    if root.is_dir() && find_library(root, "onnxruntime").is_some() {
        return Err(Error::invalid(
            "that is a whole ONNX Runtime, and no plugin provider\nSet WMK_ONNXRUNTIME to it, and name its provider \
             in --ep.",
        ));
    }
    let files = walkdir::WalkDir::new(root).max_depth(DEEPEST).sort_by_file_name().into_iter().flatten();
    let is_library = |path: &PathBuf| path == root || file_name(path).contains(DLL_SUFFIX);
    let mut libraries: Vec<_> = files.map(walkdir::DirEntry::into_path).filter(is_library).collect();
    // The others are large, and seldom need reading.
    libraries.sort_by_key(|path| !file_name(path).contains(USUAL_PREFIX));
    let is_provider =
        |path: &PathBuf| std::fs::read(path).is_ok_and(|it| memchr::memmem::find(&it, ENTRY_POINT).is_some());
    libraries.into_iter().find(is_provider).ok_or_else(|| {
        Error::invalid(format!(
            "there is no plugin provider of ONNX Runtime for {} in {shown}\nName the provider's wheel, or the \
             library in it that exports CreateEpFactories.",
            wmk_plugin_api::platform()
        ))
    })
}

/// `webgpu`, for `libonnxruntime_providers_webgpu.so`.
pub fn provider_in_name(library: &Path) -> String {
    let name = file_name(library);
    let stem = name.split('.').next().unwrap_or_default();
    stem.split_once(USUAL_PREFIX)
        .map_or(stem.trim_start_matches("lib"), |(_, provider)| provider.trim_end_matches("_plugin"))
        .to_owned()
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}
