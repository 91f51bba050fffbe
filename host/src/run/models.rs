//! From what the user names to models on this machine.

use std::path::Path;
use std::sync::Arc;

use wmk_analysis::error::Result;

use super::Environment;
use crate::store::model::Model;

/// How to get a model, beyond its name.
#[derive(Clone, Debug, Default)]
pub struct ModelOptions {}

/// The model that `spec` names, or each component of a pipeline.
pub fn open(environment: &Environment, spec: &Path, options: &ModelOptions) -> Result<Vec<Arc<Model>>> {
    open_one(environment, spec, options).map(|model| vec![model])
}

/// For a command that takes one model, and no pipeline.
pub fn open_one(environment: &Environment, spec: &Path, _options: &ModelOptions) -> Result<Arc<Model>> {
    let _span = tracing::info_span!("open model").entered();
    let model = Model::open(spec, &environment.home, environment.offline)?;
    tracing::info!("model {}: {} nodes, in {}", model.name, model.onnx.graph.nodes.len(), model.path.display());
    Ok(Arc::new(model))
}
