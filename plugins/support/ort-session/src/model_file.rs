//! Decides what the runtime loads: the model's file, or a changed copy of its graph in memory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wmk_onnx::{Dim, Edit, Graph, Model, Value};
use wmk_plugin_api::{Error, Open, Result};

use crate::external_data::Relocation;

/// A changed copy of a model's file. Weights that are external stay where they are.
pub(crate) struct ModelCopy {
    pub bytes: Vec<u8>,
    /// The folder that the locations of its external data are relative to.
    pub data_folder: PathBuf,
    /// It has EPContext nodes.
    pub is_precompiled: bool,
}

/// The named dimensions that can be fixed throughout the model.
///
/// An output that shares its input's buffer has that input's shape, whatever the model declares. A KV cache of 4,096
/// places may be declared `total_sequence_length`, which is 513 in the attention mask.
pub(crate) fn dimension_overrides(request: &Open, graph: Option<&Graph>) -> BTreeMap<String, u64> {
    let mut dims = if request.varying_shapes { BTreeMap::new() } else { request.dims.clone() };
    for output in graph.iter().flat_map(|graph| &graph.outputs) {
        let Some(input) = request.shared_buffers.get(&output.name) else { continue };
        let Some(buffer) = request.inputs.iter().find(|tensor| tensor.name == *input) else { continue };
        for (dim, size) in output.shape.iter().flatten().zip(&buffer.shape) {
            if let Dim::Named(name) = dim
                && dims.get(name) != Some(size)
            {
                dims.remove(name);
            }
        }
    }
    dims
}

/// A copy, if the model has dimensions that `overrides` can't reach, or external data behind links.
pub(crate) fn copy(request: &Open, model: &Model, overrides: &BTreeMap<String, u64>) -> Result<Option<ModelCopy>> {
    let folder = request.model.parent().unwrap_or(Path::new(""));
    let inputs = inputs_to_fix(request, &model.graph, overrides);
    let relocation = Relocation::find(model, folder);
    if inputs.is_empty() && relocation.is_none() {
        return Ok(None);
    }
    let moved_files = relocation.iter().flat_map(|relocation| relocation.locations.clone()).collect();
    let edit = Edit { inputs, moved_files, ..Edit::default() };
    let mut bytes = Vec::new();
    wmk_onnx::rewrite(&request.model, &edit, &mut bytes).map_err(|error| match error {
        wmk_onnx::Error::Io(error) => Error::io(&request.model, &error),
        error => Error::invalid(format!("{}: {error}", request.model.display())),
    })?;
    let data_folder = relocation.map_or_else(|| folder.to_owned(), |relocation| relocation.folder);
    let is_precompiled = model.graph.nodes.iter().any(|node| node.op_type == "EPContext");
    Ok(Some(ModelCopy { bytes, data_folder, is_precompiled }))
}

fn inputs_to_fix(request: &Open, graph: &Graph, overrides: &BTreeMap<String, u64>) -> Vec<Value> {
    let is_fixed = |dim: &Dim| match dim {
        Dim::Fixed(_) => true,
        Dim::Named(name) => overrides.contains_key(name),
        Dim::Unknown => false,
    };
    let dynamic =
        graph.inputs.iter().filter(|input| !input.shape.as_ref().is_some_and(|dims| dims.iter().all(is_fixed)));
    let fix = |input: &Value| {
        let fed = request.inputs.iter().find(|tensor| tensor.name == input.name)?;
        let mut fixed = input.clone();
        fixed.shape = Some(fed.shape.iter().map(|&size| Dim::Fixed(size)).collect());
        Some(fixed)
    };
    dynamic.filter(|_| !request.varying_shapes).filter_map(fix).collect()
}
