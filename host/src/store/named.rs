//! A model in which every nested node has a name of its own.
//!
//! Runtimes make up names for unnamed nodes in subgraphs, and for those of the functions that they inline, in ways that
//! can't be traced back. So such a model is run as a copy with names, which computes the same.

use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_onnx::Edit;

use super::derived::DerivedModel;
use super::model::{Model, inputs};

#[derive(Clone)]
pub struct NamedModel {
    /// As the user gave it.
    pub original: Arc<Model>,
    /// The one to run: the original, unless it needs names. It keeps the original's name and digest.
    pub model: Arc<Model>,
    _copy: Option<Arc<DerivedModel>>,
}

impl NamedModel {
    pub fn of(original: &Arc<Model>) -> Result<Self> {
        if !original.onnx.has_ambiguous_nodes() {
            return Ok(Self::unchanged(original));
        }
        tracing::info!("{}: running a copy in which nested nodes have names", original.name);
        original.check_weights()?;
        let copy = DerivedModel::write_as_edited(original, &Edit { name_nodes: true, ..Edit::default() })?;
        let onnx = wmk_onnx::read(&copy.path).map_err(|error| Error::unreadable(&copy.path, error))?;
        for (name, source) in inputs::config::files(&original.path) {
            let beside = copy.path.with_file_name(name);
            std::fs::copy(source, &beside).map_err(|error| Error::unwritable(&beside, error))?;
        }
        let model = Arc::new(original.renamed(copy.path.clone(), onnx));
        Ok(Self { original: original.clone(), model, _copy: Some(Arc::new(copy)) })
    }

    pub fn unchanged(model: &Arc<Model>) -> Self {
        Self { original: model.clone(), model: model.clone(), _copy: None }
    }
}
