//! Edited copies of a model's graph, which share its weights.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};
use wmk_onnx::Edit;

use super::model::Model;
use crate::system::cleanup::Scratch;
use crate::system::resources;

/// What a copy calls the original file, when it reads weights from it.
const ORIGINAL: &str = "wmk-original.onnx.data";

/// A model in a temporary folder, which lasts as long as this does.
pub struct DerivedModel {
    pub path: PathBuf,
    _folder: Scratch,
}

impl DerivedModel {
    /// Writes the edited graph, with its large tensors left where they are.
    pub fn write(model: &Model, edit: Edit) -> Result<Self> {
        Self::write_as_edited(model, &Edit { weights_in: Some(ORIGINAL.to_owned()), ..edit })
    }

    /// Inline weights are copied unless `edit` says otherwise. A timed run needs that, to keep them aligned in memory.
    pub fn write_as_edited(model: &Model, edit: &Edit) -> Result<Self> {
        let folder = Scratch::new()?;
        let path = folder.path().join("model.onnx");
        let external = model.onnx.external_files().into_keys().map(|name| (model.path.with_file_name(name), name));
        for (source, name) in external.chain(edit.weights_in.as_deref().map(|name| (model.path.clone(), name))) {
            link(&source, &folder.path().join(name)).map_err(|error| resources::unwritable(folder.path(), &error))?;
        }
        let unwritable = |error| resources::unwritable(&path, &error);
        let mut out = fs::File::create(&path).map_err(unwritable)?;
        wmk_onnx::rewrite(&model.path, edit, &mut out).map_err(|error| match error {
            // The original has been read before, so it is the copy that failed.
            wmk_onnx::Error::Io(error) => unwritable(error),
            error => Error::unreadable(&model.path, error),
        })?;
        Ok(Self { path, _folder: folder })
    }
}

/// Windows lets few users make symbolic links, and hard links don't cross disks.
fn link(source: &Path, link: &Path) -> io::Result<()> {
    fs::create_dir_all(link.parent().unwrap_or(link))?;
    let source = dunce::canonicalize(source)?;
    #[cfg(unix)]
    return std::os::unix::fs::symlink(source, link);
    #[cfg(not(unix))]
    fs::hard_link(&source, link).or_else(|_| fs::copy(&source, link).map(drop))
}
