//! The edited copies that `wmk fix` works on. Each is whole in itself, so the one that is checked is the one that is saved.

use std::fs::{self, File};
use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_onnx::Edit;

use super::Model;
use super::inputs::config;
use crate::store::cache::Cache;
use crate::store::fetch;
use crate::system::resources;

/// Protobuf's limit is 2 GiB, and a runtime adds to a model before it saves a copy.
pub(super) const MOST_BYTES_IN_ONE_FILE: u64 = 2_000_000_000;

impl Model {
    /// A copy in a file of this name, which lasts until its last clone is dropped. It has the same original.
    pub fn edited(&self, edit: &Edit, file_name: &str, cache: &Cache) -> Result<Self> {
        let _span = tracing::info_span!("write draft").entered();
        let folder = cache.scratch()?;
        let path = folder.path().join(file_name);
        let unwritable = |error| resources::unwritable(&path, &error);
        wmk_onnx::save(&self.path, edit, &path, MOST_BYTES_IN_ONE_FILE).map_err(|error| match error {
            wmk_onnx::Error::Io(error) => unwritable(error),
            error => Error::failed(format!("cannot edit {}: {error}", self.name)),
        })?;
        for (name, source) in config::files(&self.path) {
            fs::copy(source, path.with_file_name(name)).map_err(unwritable)?;
        }
        Ok(Self {
            name: file_name.to_owned(),
            sha256: File::open(&path).and_then(fetch::sha256).map_err(unwritable)?,
            identity: Default::default(),
            onnx: super::read_graph(&path, file_name)?,
            path,
            _folder: Some(Arc::new(folder)),
            ..self.clone()
        })
    }
}
