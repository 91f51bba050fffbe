//! The tensors that a model is fed: those of `--input` and `--input-data`, and seeded ones for the rest.

mod array;
pub mod config;
pub mod data;
mod fitting;
mod maker;
pub mod preprocess;
pub mod prompts;
pub mod samples;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::{Dimension, InputOptions, dims};
use wmk_analysis::prose::listed;
use wmk_plugin_api::Tensor;

pub use self::array::write_npz;
pub use self::fitting::crop;
use self::maker::Maker;
use super::Model;
use crate::store::fetch;

const MAX_INPUT_BYTES: u64 = 4 << 30;

#[derive(Clone, Debug)]
pub struct Inputs {
    /// In the model's order.
    pub tensors: Vec<Tensor>,
    /// Every dynamic dimension, in order of appearance.
    pub dimensions: Vec<Dimension>,
    /// By input, the values that `--input` set or that steer a branch.
    pub values: BTreeMap<String, String>,
    /// The file of `--input-data` that they came from, with the row if it holds several samples.
    pub file: Option<PathBuf>,
    /// The inputs whose values wmk generated.
    pub seeded: Vec<String>,
    /// What the user should know about how their data was used.
    pub notes: Vec<String>,
}

impl Inputs {
    /// The dimensions that the model names, for runtimes to fix before compiling.
    pub fn named_dims(&self) -> BTreeMap<String, u64> {
        self.dimensions.iter().filter(|dim| dim.named).map(|dim| (dim.name.clone(), dim.value)).collect()
    }

    /// Stands for their names, shapes and values, in the key of whatever follows from them.
    pub fn identity(&self) -> Result<String> {
        let mut described = Vec::new();
        for Tensor { name, element_type, shape, path, .. } in &self.tensors {
            let digest = File::open(path).and_then(fetch::sha256).map_err(|error| Error::unreadable(path, error))?;
            described.push((name, element_type, shape, digest));
        }
        Ok(fetch::key(serde_json::to_vec(&described).unwrap_or_default()))
    }

    /// Adds the dimensions that wmk guessed to an error from a run, since a wrong guess is a likely cause.
    pub fn with_guesses(&self, error: Error) -> Error {
        let guesses = self.dimensions.iter().filter(|dim| dim.is_guess());
        match guesses.map(|dim| format!("{}={}", dim.name, dim.value)).collect::<Vec<_>>() {
            none if none.is_empty() => error,
            some => error.advise(format!("wmk guessed {}. Set any that is wrong with --dim NAME=N.", listed(&some))),
        }
    }
}

/// The model's dynamic dimensions, with the values that `options` give them or else their defaults.
pub fn dimensions(model: &Model, options: &InputOptions) -> Result<Vec<Dimension>> {
    dims::chosen(&model.onnx.graph, &config::read(&model.path).0, &still_open(model, options))
}

/// The model's dynamic dimensions, each at the largest size that any of the user's samples needs.
pub fn largest_dimensions(model: &Model, options: &InputOptions) -> Result<Vec<Dimension>> {
    let maker = Maker::of(model, options)?;
    let (samples, _) = maker.samples()?;
    let mut largest = maker.dimensions_of(samples.first())?;
    for sample in &samples {
        let own = maker.dimensions_of(Some(sample))?;
        largest.iter_mut().zip(own).for_each(|(so_far, own)| so_far.value = so_far.value.max(own.value));
    }
    Ok(largest)
}

/// How many runs the user's samples make.
pub fn count_samples(model: &Model, options: &InputOptions) -> Result<usize> {
    Ok(Maker::of(model, options)?.samples()?.0.len())
}

/// `options` less the dimensions and the values that were written into a variant when it was made.
fn still_open(model: &Model, options: &InputOptions) -> InputOptions {
    let has_input = |model: &Model, name: &str| model.onnx.graph.inputs.iter().any(|input| input.name == name);
    let mut own = options.clone();
    own.dims.retain(|(name, _)| !model.fixed_dims.contains_key(name));
    own.batch_size = own.batch_size.filter(|_| model.fixed_dims.is_empty());
    own.values.retain(|(name, _)| has_input(model, name) || !has_input(model.original(), name));
    own
}

/// Checks that the model can run, settles the shape of every input, and writes each to a file in `folder`. Of several
/// samples, it takes the first.
pub fn prepare(model: &Model, options: &InputOptions, folder: &Path) -> Result<Inputs> {
    let maker = Maker::of(model, options)?;
    let (samples, notes) = maker.samples()?;
    let mut inputs = maker.write(samples.first(), &options.variety, folder)?;
    inputs.notes.extend(notes);
    if let [first, _, ..] = &samples[..] {
        let title = first.first().title();
        inputs.notes.push(format!("--input-data: {title} is timed, as the first of {} samples", samples.len()));
    }
    Ok(inputs)
}

/// The options for one of a pipeline's `components`, less what is meant for the others alone.
pub fn for_component(model: &Model, components: &[Arc<Model>], options: &InputOptions) -> InputOptions {
    let applies = |has: &dyn Fn(&Model) -> bool| has(model) || !components.iter().any(|other| has(other));
    let has_dimension = |it: &Model, name: &str| {
        let open = dimensions(it, &InputOptions::default()).unwrap_or_default();
        it.fixed_dims.contains_key(name) || open.iter().any(|dimension| dimension.name == name)
    };
    let mut own = options.clone();
    if components.len() > 1 {
        own.dims.retain(|(name, _)| applies(&|it| has_dimension(it, name)));
        own.values.retain(|(name, _)| applies(&|it| it.onnx.graph.inputs.iter().any(|input| input.name == *name)));
        let holds_inputs = |it: &Model| options.data.iter().any(|data| stored::holds_any(data, &it.onnx.graph.inputs));
        let is_first = components[0].component == model.component;
        own.data = own.data.filter(|_| holds_inputs(model) || (is_first && applies(&holds_inputs)));
    }
    own
}
