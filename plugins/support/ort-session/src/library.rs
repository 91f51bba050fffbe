//! Finding and loading native libraries.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};

use wmk_library::Library;
use wmk_plugin_api::{Error, Result};

/// Where wheels, release archives, NuGet packages, Windows ML's packages and AMD's SDK keep their libraries.
const LIBRARY_FOLDERS: &[&str] = &[
    "",
    "onnxruntime/capi",
    "capi",
    "lib",
    "lib64",
    "bin",
    "ExecutionProvider",
    "deployment",
    "deployment/lib",
    "onnxruntime/lib",
    "onnxruntime/bin",
];

/// Finds the library `stem`, such as `onnxruntime`, in a runtime's folder. `root` may also be the library itself.
pub fn find_library(root: &Path, stem: &str) -> Option<PathBuf> {
    let name = format!("{DLL_PREFIX}{stem}{DLL_SUFFIX}");
    // Linux wheels have only the versioned name, `libonnxruntime.so.1.31.1`.
    let is_wanted = |path: &PathBuf| {
        let version = path.file_name().and_then(|file| file.to_str()?.strip_prefix(&name));
        version.is_some_and(|version| version.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit()))
            && path.is_file()
    };
    let in_folder = |folder: &&str| {
        root.join(folder).read_dir().ok()?.filter_map(|entry| Some(entry.ok()?.path())).filter(is_wanted).min()
    };
    let found = Some(root.to_owned()).filter(is_wanted).or_else(|| LIBRARY_FOLDERS.iter().find_map(in_folder))?;
    std::path::absolute(found).ok()
}

/// Lets Windows find the libraries that one in `folder` loads by name. Elsewhere, libraries carry their own path.
pub(crate) fn prepend_library_path(folder: &Path) {
    if !cfg!(windows) {
        return;
    }
    let current = std::env::var_os("PATH").unwrap_or_default();
    // A plugin's environment may have put it behind folders that must come first.
    if std::env::split_paths(&current).any(|known| known == folder) {
        return;
    }
    if let Ok(path) = std::env::join_paths(std::iter::once(folder.to_owned()).chain(std::env::split_paths(&current))) {
        // SAFETY: Windows locks its environment, so setting a variable there is always sound.
        unsafe { std::env::set_var("PATH", path) };
    }
}

/// The runtime reads this variable as it loads; its API's own switch comes after the first event has gone. `wmk` has
/// already set it, from the manifest, but a test that calls a plugin directly has not.
pub(crate) fn disable_telemetry() {
    set_variable("ORT_DISABLE_TELEMETRY", "1");
}

/// Sets a variable that a vendor's library reads as it starts. Call it before any session is open.
pub fn set_variable(name: &str, value: &str) {
    if std::env::var_os(name).is_none_or(|current| current != value) {
        // SAFETY: vendor code has no threads before a session opens, and Rust's own readers of the environment lock.
        unsafe { std::env::set_var(name, value) };
    }
}

/// Fails with the loader's reason if a library, or one that it needs, can't be loaded.
pub fn check_loads(path: &Path) -> Result<()> {
    load(path).map(drop)
}

/// Loads a library for the life of the process. Unlike `ort`, it gives the loader's reason for a failure.
pub(crate) fn load(path: &Path) -> Result<&'static Library> {
    if let Some(folder) = path.parent() {
        prepend_library_path(folder);
    }
    let unavailable = |reason| Error::unavailable(format!("cannot load {}: {reason}\n{}", path.display(), remedy()));
    wmk_library::load(path).map_err(unavailable)
}

fn remedy() -> String {
    // SAFETY: these are Microsoft's C++ runtime, which any C++ program loads.
    let is_missing = |name: &&str| cfg!(windows) && unsafe { Library::new(*name) }.is_err();
    match ["VCRUNTIME140.dll", "MSVCP140.dll"].into_iter().find(is_missing) {
        Some(name) => format!("{name} is missing, so install the Microsoft Visual C++ Redistributable."),
        None => format!("Check that it is whole, and built for {}.", wmk_plugin_api::platform()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn touch(root: &Path, folder: &str, stem: &str, version: &str) -> PathBuf {
        let path = root.join(folder).join(format!("{DLL_PREFIX}{stem}{DLL_SUFFIX}{version}"));
        std::fs::create_dir_all(root.join(folder)).unwrap();
        std::fs::write(&path, "not a library").unwrap();
        path
    }

    #[test]
    fn finds_a_wheels_versioned_library_and_not_its_neighbours() {
        let root = tempfile::tempdir().unwrap();
        touch(root.path(), "onnxruntime/capi", "onnxruntime_providers_shared", "");
        touch(root.path(), "onnxruntime/capi", "onnxruntime", ".debug");
        assert_eq!(find_library(root.path(), "onnxruntime"), None);

        let library = touch(root.path(), "onnxruntime/capi", "onnxruntime", ".1.31.1");
        assert_eq!(find_library(root.path(), "onnxruntime").as_ref(), Some(&library));
        assert_eq!(find_library(&library, "onnxruntime").as_ref(), Some(&library));
    }

    #[test]
    fn a_damaged_library_is_unavailable_and_named() {
        let root = tempfile::tempdir().unwrap();
        let path = touch(root.path(), "", "onnxruntime", "");
        let error = load(&path).unwrap_err();
        assert_eq!(error.kind, wmk_plugin_api::ErrorKind::Unavailable);
        assert!(error.message.contains(&*path.to_string_lossy()), "{error}");
    }
}
