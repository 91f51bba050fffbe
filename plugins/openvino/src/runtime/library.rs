//! Finding and opening OpenVINO's C library, in a wheel or in an installed SDK.

use std::path::{Path, PathBuf};

use wmk_library::Library;
use wmk_plugin_api::{Error, Result};

/// Where the library lies under the folder that we are given: a wheel, its package, a library folder, a prefix, an SDK.
const LIBRARY_FOLDERS: &[&str] = &[
    "openvino/libs",
    "libs",
    "",
    "lib",
    "Library/bin",
    "runtime/lib/intel64",
    "runtime/lib/aarch64",
    "runtime/lib/arm64/Release",
    "runtime/bin/intel64/Release",
    "runtime/bin/arm64/Release",
];

/// An SDK keeps its threading library apart, and leaves it to `setupvars` to put that on the search path.
const SDK_TBB: &[&str] = &["runtime/3rdparty/tbb/bin/tbb12.dll", "runtime/3rdparty/tbb/lib/libtbb.so.12"];

/// Opens the C library at or under `root`. It stays loaded, since its threads outlive any one session.
pub fn open(root: &Path) -> Result<&'static Library> {
    let path = find(root).ok_or_else(|| {
        Error::unavailable(format!(
            "OpenVINO's C library (openvino_c) is not in {}\nSet WMK_OPENVINO to an OpenVINO folder or wheel, or unset \
             it and INTEL_OPENVINO_DIR to use the pinned runtime.",
            root.display()
        ))
    })?;
    if let Some(tbb) = SDK_TBB.iter().map(|file| root.join(file)).find(|path| path.is_file()) {
        load(&tbb)?;
    }
    load(&path)
}

/// Whether the NPU compiler lies beside the C library. Of the wheels, only the one for Windows has it.
pub fn has_npu_compiler(root: &Path) -> bool {
    let is_compiler = |name: &str| name.trim_start_matches("lib").starts_with("openvino_intel_npu_compiler.");
    let neighbours = find(root).and_then(|library| library.with_file_name("").read_dir().ok());
    neighbours.into_iter().flatten().flatten().any(|entry| entry.file_name().to_str().is_some_and(is_compiler))
}

fn find(root: &Path) -> Option<PathBuf> {
    if root.is_file() {
        return Some(root.to_owned());
    }
    // The wheel has only the versioned name, such as `libopenvino_c.so.2641`.
    let is_library = |name: &str| {
        name == "openvino_c.dll"
            || name.starts_with("libopenvino_c.so")
            || (name.starts_with("libopenvino_c.") && name.ends_with(".dylib"))
    };
    LIBRARY_FOLDERS.iter().find_map(|folder| {
        let entries = root.join(folder).read_dir().ok()?.flatten();
        entries.filter(|entry| entry.file_name().to_str().is_some_and(is_library)).map(|entry| entry.path()).min()
    })
}

fn load(path: &Path) -> Result<&'static Library> {
    // This also turns `/` into `\`, which Windows' loader insists on.
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    wmk_library::load(&path).map_err(|cause| {
        let advice = if cfg!(windows) {
            "\nInstall Microsoft's Visual C++ runtime (vc_redist), which OpenVINO needs."
        } else {
            ""
        };
        Error::unavailable(format!("cannot load {}: {cause}{advice}", path.display()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_library_in_a_wheel_and_in_an_sdk() {
        for file in ["openvino/libs/libopenvino_c.so.2641", "runtime/bin/intel64/Release/openvino_c.dll"] {
            let root = tempfile::tempdir().unwrap();
            let path = root.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path.with_file_name("libopenvino.so.2641"), "").unwrap();
            assert!(open(root.path()).unwrap_err().message.contains("WMK_OPENVINO"));
            std::fs::write(&path, "").unwrap();
            assert_eq!(find(root.path()), Some(path));
            assert!(open(root.path()).unwrap_err().message.starts_with("cannot load"));
        }
    }
}
