//! The tensors that a model is fed: those of `--input` and `--input-data`, and seeded ones for the rest.

pub mod config;
mod npz;
pub mod samples;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::values::{self, Generator, Number};
use wmk_analysis::inputs::{Dimension, InputOptions, ModelConfig, branches, dims};
use wmk_analysis::prose::listed;
use wmk_onnx::{Graph, Value};
use wmk_plugin_api::{ElementType, Tensor};

use self::npz::Archive;
use super::Model;
use crate::store::fetch;
use crate::system::resources;

const MAX_INPUT_BYTES: u64 = 4 << 30;
/// An input with more elements than a line can show is data, not a setting.
const MOST_SHOWN_ELEMENTS: usize = 8;

#[derive(Clone, Debug)]
pub struct Inputs {
    /// In the model's order.
    pub tensors: Vec<Tensor>,
    /// Every dynamic dimension, in order of appearance.
    pub dimensions: Vec<Dimension>,
    /// By input, the values that `--input` set or that steer a branch.
    pub values: BTreeMap<String, String>,
    /// The file of `--input-data` that they came from.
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

/// `options` less the dimensions that were written into a variant when it was made.
fn still_open(model: &Model, options: &InputOptions) -> InputOptions {
    let mut own = options.clone();
    own.dims.retain(|(name, _)| !model.fixed_dims.contains_key(name));
    own.batch_size = own.batch_size.filter(|_| model.fixed_dims.is_empty());
    own
}

/// Checks that the model can run, settles the shape of every input, and writes each to a file in `folder`. Of several
/// samples, it takes the first.
pub fn prepare(model: &Model, options: &InputOptions, folder: &Path) -> Result<Inputs> {
    model.check_weights()?;
    let (config, mut notes) = config::read(&model.path);
    let files = samples::files(options)?;
    if let [first, _, ..] = &files[..] {
        samples::check_alike(&files, &model.onnx.graph.inputs)?;
        let first = first.file_name().unwrap_or_default().display();
        notes.push(format!("--input-data: {first} is timed, as the first of {} samples", files.len()));
    }
    let options = InputOptions { data: files.into_iter().next(), ..still_open(model, options) };
    let mut inputs = prepare_for(&model.onnx.graph, &config, &options, folder)?;
    inputs.notes.extend(notes);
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
        let first = samples::files(options).ok().and_then(|files| files.into_iter().next());
        let holds_inputs = |it: &Model| first.as_ref().is_some_and(|file| npz::holds_any(file, &it.onnx.graph.inputs));
        own.data = own.data.filter(|_| applies(&holds_inputs));
    }
    own
}

fn prepare_for(graph: &Graph, config: &ModelConfig, options: &InputOptions, folder: &Path) -> Result<Inputs> {
    let types = graph.inputs.iter().map(element_type).collect::<Result<Vec<_>>>()?;
    let typed = typed_values(graph, options)?;
    let mut archive = options.data.as_deref().map(|path| Archive::open(path, &graph.inputs)).transpose()?;
    let given = archive.as_ref().map_or_else(|| vec![None; graph.inputs.len()], Archive::shapes);
    let (shapes, dimensions) = dims::settle(graph, config, options, &given)?;
    check_size(&shapes, &types)?;
    let notes = archive.as_ref().map(|archive| archive.notes(&types, &typed)).unwrap_or_default();

    let generator = Generator::new(graph, config, (&shapes, &dimensions), options);
    let steering = branches::steering_values(graph);
    let unwritable = |error| resources::unwritable(folder, &error);
    let folder = std::fs::create_dir_all(folder).and_then(|()| std::path::absolute(folder)).map_err(unwritable)?;
    let (mut tensors, mut shown) = (Vec::new(), BTreeMap::new());
    for (index, ((input, shape), element)) in graph.inputs.iter().zip(&shapes).zip(types).enumerate() {
        let tensor = Tensor::new(&input.name, element, shape.clone(), folder.join(format!("input-{index}.bin")));
        let text = typed.get(input.name.as_str());
        let first = match (text, archive.as_mut().filter(|_| given[index].is_some())) {
            (Some(text), _) => write(&tensor, values::parse(text, &tensor)?),
            (None, Some(archive)) => write(&tensor, archive.values(index, element)?),
            (None, None) => write(&tensor, generator.elements(&tensor, index as u64)),
        }
        .map_err(unwritable)?;
        if let Some(text) = text {
            shown.insert(input.name.clone(), (*text).to_owned());
        } else if steering.contains(input.name.as_str()) && (1..=MOST_SHOWN_ELEMENTS).contains(&first.len()) {
            shown.insert(input.name.clone(), first.iter().map(|it| it.text(element)).collect::<Vec<_>>().join(","));
        }
        tensors.push(tensor);
    }
    let is_seeded = |(input, given): &(&Value, &Option<Vec<u64>>)| given.is_none() && !typed.contains_key(&*input.name);
    let seeded = graph.inputs.iter().zip(&given).filter(is_seeded).map(|(input, _)| input.name.clone()).collect();
    Ok(Inputs { tensors, dimensions, values: shown, file: options.data.clone(), seeded, notes })
}

/// The text of each `--input`, by name.
fn typed_values<'o>(graph: &Graph, options: &'o InputOptions) -> Result<BTreeMap<&'o str, &'o str>> {
    let names: Vec<&String> = graph.inputs.iter().map(|input| &input.name).collect();
    let mut typed = BTreeMap::new();
    for (name, text) in &options.values {
        if !names.contains(&name) {
            return Err(Error::usage(format!(
                "--input {name}: the model has no such input. It has: {}",
                listed(&names)
            )));
        }
        if let Some(other) = typed.insert(name.as_str(), text.as_str()).filter(|other| other != text) {
            return Err(Error::usage(format!("--input {name} has two values, {other} and {text}. Give one.")));
        }
    }
    Ok(typed)
}

/// Returns the first elements: one more than can be shown, if there are so many.
fn write(tensor: &Tensor, numbers: impl Iterator<Item = Number>) -> io::Result<Vec<Number>> {
    let mut file = BufWriter::new(File::create(&tensor.path)?);
    let (size, mut first) = (tensor.element_type.size().unwrap_or_default(), Vec::new());
    for number in numbers {
        file.write_all(&number.to_le_bytes(tensor.element_type)[..size])?;
        if first.len() <= MOST_SHOWN_ELEMENTS {
            first.push(number);
        }
    }
    file.flush().map(|()| first)
}

fn check_size(shapes: &[Vec<u64>], types: &[ElementType]) -> Result<()> {
    let bytes = |(shape, element): (&Vec<u64>, &ElementType)| {
        shape.iter().fold(element.size().unwrap_or(1) as u64, |bytes, &dim| bytes.saturating_mul(dim.max(1)))
    };
    if shapes.iter().zip(types).map(bytes).fold(0, u64::saturating_add) <= MAX_INPUT_BYTES {
        return Ok(());
    }
    let shapes: Vec<_> = shapes.iter().map(|shape| format!("{shape:?}")).collect();
    Err(Error::usage(format!("inputs of the shapes {} take more than 4 GiB; use smaller ones", listed(&shapes))))
}

fn element_type(input: &Value) -> Result<ElementType> {
    use wmk_onnx::ElementType as Onnx;
    Ok(match input.element {
        Onnx::F32 => ElementType::F32,
        Onnx::F16 => ElementType::F16,
        Onnx::BF16 => ElementType::Bf16,
        Onnx::F64 => ElementType::F64,
        Onnx::I8 => ElementType::I8,
        Onnx::I16 => ElementType::I16,
        Onnx::I32 => ElementType::I32,
        Onnx::I64 => ElementType::I64,
        Onnx::U8 => ElementType::U8,
        Onnx::U16 => ElementType::U16,
        Onnx::U32 => ElementType::U32,
        Onnx::U64 => ElementType::U64,
        Onnx::BOOL => ElementType::Bool,
        other => {
            let kind = if other == Onnx::UNDEFINED { "not a tensor".to_owned() } else { format!("of type {other}") };
            return Err(Error::usage(format!(
                "the input `{}` is {kind}, and wmk feeds only numeric and boolean tensors. Export the model without that step.",
                input.name
            )));
        }
    })
}
