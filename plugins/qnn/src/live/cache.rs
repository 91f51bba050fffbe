//! Keeps a compiled model in the host's cache folder, as an EPContext model beside the op trace of its compilation.
//!
//! QNN counts each node's cycles in a context that was compiled without profiling, so one serves both passes.

use std::path::{Path, PathBuf};

use wmk_plugin_api::{DeviceKind, Open, Placement};

use super::options::{GRAPH_FOLDER, LEVEL, TRACE_FOLDER};

pub struct Cache<'a> {
    pub folder: &'a Path,
}

impl<'a> Cache<'a> {
    /// `None` where the user's options ask for something that only a compile gives, or where there is none to save.
    pub fn of(request: &'a Open) -> Option<Self> {
        let needs_a_compile = |(key, value): (&String, &String)| {
            ["ep.context_", "ep.share_", "dump_", "enable_htp_prepare"].iter().any(|prefix| key.starts_with(prefix))
                || [TRACE_FOLDER, GRAPH_FOLDER, "qnn_saver_path"].contains(&&**key)
                || (key == LEVEL && value.eq_ignore_ascii_case("optrace"))
        };
        let folder = request.cache_dir.as_deref()?;
        let is_usable = request.device != DeviceKind::Gpu && !request.options.iter().any(needs_a_compile);
        (is_usable && !super::is_precompiled(&request.model)).then_some(Self { folder })
    }

    pub fn model(&self) -> PathBuf {
        self.folder.join("compiled.onnx")
    }

    fn placement_file(&self) -> PathBuf {
        self.folder.join("placement.json")
    }

    /// The placement at the compile. It is written last, so it also shows that the rest is whole.
    pub fn placement(&self) -> Option<Placement> {
        serde_json::from_slice(&std::fs::read(self.placement_file()).ok()?).ok()
    }

    /// If this fails, the next session compiles again.
    pub fn complete(&self, placement: &Placement) {
        _ = serde_json::to_vec(placement).map(|json| std::fs::write(self.placement_file(), json));
    }
}

/// Deletes the files in one of the session's own folders.
pub fn empty(folder: &Path) {
    folder.read_dir().into_iter().flatten().flatten().for_each(|file| _ = std::fs::remove_file(file.path()));
}
