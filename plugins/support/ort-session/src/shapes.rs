//! Fixes the dynamic dimensions that have no name, which ONNX Runtime's overrides cannot reach.

use wmk_onnx::{Dim, Graph, Value};
use wmk_plugin_api::{Error, Open, Result};

/// The model's file with those dimensions fixed, if it has any.
pub(crate) fn fixed_model(request: &Open, graph: &Graph) -> Result<Option<Vec<u8>>> {
    let is_settled = |dim: &Dim| match dim {
        Dim::Fixed(_) => true,
        Dim::Named(name) => request.dims.contains_key(name),
        Dim::Unknown => false,
    };
    let open =
        graph.inputs.iter().filter(|input| !input.shape.as_ref().is_some_and(|dims| dims.iter().all(is_settled)));
    let fix = |input: &Value| {
        let fed = request.inputs.iter().find(|tensor| tensor.name == input.name)?;
        let mut fixed = input.clone();
        fixed.shape = Some(fed.shape.iter().map(|&size| Dim::Fixed(size)).collect());
        Some(fixed)
    };
    let inputs: Vec<Value> = open.filter_map(fix).collect();
    if inputs.is_empty() {
        return Ok(None);
    }
    let file = std::fs::read(&request.model).map_err(|error| Error::io(&request.model, &error))?;
    let fixed = wmk_onnx::with_inputs(&file, &inputs);
    fixed.map(Some).map_err(|error| Error::invalid(format!("{}: {error}", request.model.display())))
}
