//! Saving a compile: OpenVINO keeps the compiled model in a folder that the host provides.

use std::fs;
use std::path::{Path, PathBuf};

use wmk_plugin_api::{DeviceKind, Open, Opened};

/// Counters are compiled in, so the two kinds of session can't share a folder.
pub fn folder(request: &Open) -> Option<PathBuf> {
    let name = match (request.device, request.profile) {
        (DeviceKind::Gpu | DeviceKind::Npu, false) => "plain",
        (DeviceKind::Gpu, true) => "profiled",
        // A CPU compiles about as quickly as it loads. Whether an NPU counts layers in a loaded blob is unchecked.
        _ => return None,
    };
    Some(request.cache_dir.as_ref()?.join(name))
}

/// A loaded model answers with defaults for some properties that compiling chose, so the compile's own answers are
/// kept beside it. If that fails, the loaded model's are recorded.
pub fn keep_or_restore_options(folder: &Path, opened: &mut Opened) {
    let path = folder.join("options.json");
    if !opened.compile_cached {
        _ = serde_json::to_vec(&opened.options).map(|json| fs::write(path, json));
    } else if let Some(options) = fs::read(path).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
        opened.options = options;
    }
}
