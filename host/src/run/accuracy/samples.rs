//! The inputs that two models are compared on.

use wmk_analysis::error::{Error, Result};
use wmk_analysis::prose;
use wmk_plugin_api::Tensor;

use crate::run::Workload;
use crate::store::model::inputs::{self, Inputs};
use crate::system::cleanup::Scratch;

/// Each sample, as the reference and the candidate take it. Samples of one shape are together, to share a session.
pub fn prepare([reference, candidate]: [&Workload; 2], scratch: &Scratch) -> Result<Vec<[Inputs; 2]>> {
    let expected = of(reference, scratch, "reference")?;
    let takes_the_same = std::ptr::eq(reference, candidate)
        || reference.model.onnx.graph.inputs == candidate.model.onnx.graph.inputs && reference.options.data.is_some();
    let found = if takes_the_same { expected.clone() } else { of(candidate, scratch, "candidate")? };
    let mut samples: Vec<_> = expected.into_iter().zip(found).map(<[Inputs; 2]>::from).collect();
    for [expected, found] in &mut samples {
        share_values(&expected.tensors, &mut found.tensors)?;
    }
    samples.sort_by_key(|[expected, _]| shapes(expected));
    Ok(samples)
}

pub fn shapes(inputs: &Inputs) -> Vec<Vec<u64>> {
    inputs.tensors.iter().map(|tensor| tensor.shape.clone()).collect()
}

fn of(workload: &Workload, scratch: &Scratch, folder: &str) -> Result<Vec<Inputs>> {
    match workload.options.data.as_ref().is_some_and(|data| data.is_dir()) {
        true => inputs::samples(&workload.model, &workload.options, &scratch.folder(folder)?),
        false => Ok(vec![workload.inputs.clone()]),
    }
}

/// Seeded values depend on the graph and on the order of its inputs, so the candidate reads the reference's files.
/// An input of another element type keeps its own file, which has the same numbers in that type.
fn share_values(expected: &[Tensor], found: &mut [Tensor]) -> Result<()> {
    let mismatch =
        Error::usage(format!("the models take different inputs, {} and {}", describe(expected), describe(found)))
            .advise("Export both with the same input names and shapes.");
    if expected.len() != found.len() {
        return Err(mismatch);
    }
    for tensor in found {
        let twin = expected.iter().find(|it| it.name == tensor.name || expected.len() == 1);
        let twin = twin.filter(|twin| twin.shape == tensor.shape).ok_or_else(|| mismatch.clone())?;
        if twin.element_type == tensor.element_type {
            tensor.path.clone_from(&twin.path);
        }
    }
    Ok(())
}

fn describe(inputs: &[Tensor]) -> String {
    format!("({})", prose::listed(&Vec::from_iter(inputs.iter().map(|it| format!("{} {:?}", it.name, it.shape)))))
}
