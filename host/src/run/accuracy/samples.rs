//! The inputs that two models are compared on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use wmk_analysis::accuracy::{TokenMask, input_bounds};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::graph::Topology;
use wmk_analysis::inputs::Variety;
use wmk_analysis::prose;
use wmk_plugin_api::Tensor;

use super::sessions::{Sampler, takes_any_shape};
use crate::run::{Environment, Variant, Workload, providers};
use crate::store::model::inputs::{Inputs, samples};
use crate::system::cleanup::Scratch;
use crate::system::console;

const MOST_COMPILED_SHAPES: usize = 3;

/// Each sample, as the reference and the candidate take it. Samples of one shape are together, to share a session.
///
/// Those that either model was calibrated on are left out, unless there are no others.
pub fn all(environment: &Environment, variants: [&Variant; 2], scratch: &Scratch) -> Result<Vec<[Inputs; 2]>> {
    let [reference, candidate] = variants.map(|variant| &variant.workload);
    let bounds = [reference, candidate].into_iter().flat_map(|it| input_bounds(&Topology::new(&it.model.onnx)));
    let variety = Variety { number: 0, bounds: bounds.collect() };
    let of = |workload: &Workload, longest: &[(String, u64)], folder: &str| {
        let mut options = workload.options.clone();
        options.variety = variety.clone();
        options.dims.extend(longest.iter().filter(|(name, _)| workload.dims().contains_key(name)).cloned());
        samples::prepare(&workload.model, &options, Variety::JUDGED, &scratch.folder(folder)?)
    };
    let mut expected = of(reference, &[], "reference")?;
    let longest = if variants.into_iter().all(takes_any_shape) { Vec::new() } else { sizes_to_pad_to(&expected) };
    if !longest.is_empty() {
        let sizes = prose::listed(&Vec::from_iter(longest.iter().map(|(name, size)| format!("{name}={size}"))));
        console::warn_once(&format!(
            "--input-data: each shape would need a compile, so the samples are padded to {sizes}"
        ));
        expected = of(reference, &longest, "reference")?;
    }
    let takes_the_same = reference.model.onnx.graph.inputs == candidate.model.onnx.graph.inputs;
    let found = if takes_the_same { expected.clone() } else { of(candidate, &longest, "candidate")? };
    let is_usable = usable(environment, variants[0], &expected);
    let pairs = expected.into_iter().zip(found).zip(is_usable).filter(|(_, is_usable)| *is_usable);
    let mut pairs = pairs.map(|((expected, found), _)| paired(expected, found)).collect::<Result<Vec<_>>>()?;
    if !pairs.iter().all(|[sample, _]| is_calibration(variants, sample)) {
        pairs.retain(|[sample, _]| !is_calibration(variants, sample));
    }
    pairs.sort_by_key(|[expected, _]| shapes(expected));
    Ok(pairs)
}

/// The largest size of each dimension that differs between samples. Empty if they have only a few shapes.
fn sizes_to_pad_to(all: &[Inputs]) -> Vec<(String, u64)> {
    if all.iter().map(shapes).collect::<BTreeSet<_>>().len() <= MOST_COMPILED_SHAPES {
        return Vec::new();
    }
    let mut sizes = BTreeMap::<&str, BTreeSet<u64>>::new();
    for dimension in all.iter().flat_map(|sample| &sample.dimensions) {
        sizes.entry(&dimension.name).or_default().insert(dimension.value);
    }
    let varying = sizes.into_iter().filter(|(_, sizes)| sizes.len() > 1);
    varying.filter_map(|(name, sizes)| Some((name.to_owned(), *sizes.last()?))).collect()
}

/// Only the sample that is timed.
pub fn timed([reference, candidate]: [&Variant; 2]) -> Result<Vec<[Inputs; 2]>> {
    Ok(vec![paired(reference.workload.inputs.clone(), candidate.workload.inputs.clone())?])
}

pub fn is_calibration(variants: [&Variant; 2], sample: &Inputs) -> bool {
    let mut files = variants.into_iter().flat_map(|variant| &variant.workload.model.calibrated_on);
    files.any(|file| Some(file) == sample.file.as_ref())
}

/// Those of `all` that a model can be calibrated on.
pub fn usable_samples(environment: &Environment, workload: &Arc<Workload>, all: &[Inputs]) -> Vec<Inputs> {
    let Some(cpu) = providers::baseline(environment) else { return all.iter().take(1).cloned().collect() };
    let is_usable = usable(environment, &Variant::new(workload, &cpu), all);
    all.iter().zip(is_usable).filter(|(_, is_usable)| *is_usable).map(|(sample, _)| sample.clone()).collect()
}

/// A seeded sample may lie outside what a model takes, as a negative number does under a root. That shows as a NaN or a
/// failed run. The user's samples all count, and so does the first seeded one.
fn usable(environment: &Environment, variant: &Variant, all: &[Inputs]) -> Vec<bool> {
    if all.iter().any(|sample| sample.file.is_some()) {
        return vec![true; all.len()];
    }
    let mut is_usable = vec![false; all.len()];
    let outcome = Sampler::new(environment, variant).each(&Vec::from_iter(all), |index, outputs| {
        is_usable[index] = !outputs.iter().any(|output| samples::holds(output, f64::is_nan));
    });
    outcome.unwrap_or_else(|error| tracing::info!("a seeded sample was left out: {error}"));
    is_usable.iter_mut().take(1).for_each(|first| *first = true);
    is_usable
}

/// The sample's attention mask, if it has exactly one, of ones and zeros.
pub fn token_mask(sample: &Inputs) -> Option<TokenMask> {
    let masks: Vec<&Tensor> = sample.tensors.iter().filter(|it| it.name.ends_with("attention_mask")).collect();
    let [mask] = masks[..] else { return None };
    let shape = mask.shape[..].try_into().ok()?;
    let mut values = Vec::new();
    samples::for_each_value(mask, |value| values.push(value));
    let is_real = values.iter().map(|&value| value == 1.0).collect();
    values.iter().all(|value| [0.0, 1.0].contains(value)).then_some(TokenMask { shape, is_real })
}

pub fn shapes(inputs: &Inputs) -> Vec<Vec<u64>> {
    inputs.tensors.iter().map(|tensor| tensor.shape.clone()).collect()
}

/// Seeded values depend on the graph and on the order of its inputs, so the candidate reads the reference's files.
/// An input of another element type keeps its own file, which has the same numbers in that type.
fn paired(expected: Inputs, mut found: Inputs) -> Result<[Inputs; 2]> {
    let [first, second] = [&expected, &found].map(|inputs| describe(&inputs.tensors));
    let mismatch = Error::usage(format!("the models take different inputs, {first} and {second}"))
        .advise("Export both with the same input names and shapes.");
    // A copy may have an input's value written into it.
    let is_written_in = |name: &&String| found.tensors.iter().all(|tensor| tensor.name != **name);
    if expected.tensors.len() != found.tensors.len() + expected.values.keys().filter(is_written_in).count() {
        return Err(mismatch);
    }
    for tensor in &mut found.tensors {
        let twin = expected.tensors.iter().find(|it| it.name == tensor.name || expected.tensors.len() == 1);
        let twin = twin.filter(|twin| twin.shape == tensor.shape).ok_or_else(|| mismatch.clone())?;
        if twin.element_type == tensor.element_type {
            tensor.path.clone_from(&twin.path);
        }
    }
    Ok([expected, found])
}

fn describe(inputs: &[Tensor]) -> String {
    format!("({})", prose::listed(&Vec::from_iter(inputs.iter().map(|it| format!("{} {:?}", it.name, it.shape)))))
}
