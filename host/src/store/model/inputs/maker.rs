//! Writes the inputs of one run: each from `--input`, from the user's sample, or from seeded values.

use std::collections::BTreeMap;
use std::path::Path;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::values::{self, Generator, Number};
use wmk_analysis::inputs::{
    Axis, Dimension, InputOptions, ModelConfig, Variety, axes, branches, dims, element_of, size_of_element,
};
use wmk_analysis::prose::listed;
use wmk_onnx::{Graph, Value};
use wmk_plugin_api::{ElementType, Tensor};

use super::fitting::{Fitting, Sample};
use super::{Inputs, MAX_INPUT_BYTES, config, still_open, stored};
use crate::store::model::Model;
use crate::system::resources;

/// An input with more elements than a line can show is data, not a setting.
const MOST_SHOWN_ELEMENTS: usize = 8;

pub struct Maker<'a> {
    graph: &'a Graph,
    config: ModelConfig,
    options: InputOptions,
    types: Vec<ElementType>,
    /// Of each input.
    pub axes: Vec<Vec<Axis>>,
    /// Of the configs that couldn't be read.
    notes: Vec<String>,
    steering: Vec<bool>,
}

impl<'a> Maker<'a> {
    pub fn of(model: &'a Model, options: &InputOptions) -> Result<Self> {
        model.check_weights()?;
        let (config, notes) = config::read(&model.path);
        let maker = Self::new(&model.onnx.graph, &model.original().onnx.graph, config, still_open(model, options))?;
        Ok(Self { notes, ..maker })
    }

    /// `original` is the graph before any dimension was written into it.
    pub fn new(graph: &'a Graph, original: &Graph, config: ModelConfig, options: InputOptions) -> Result<Self> {
        let types = graph.inputs.iter().map(element_type).collect::<Result<Vec<_>>>()?;
        let axes = axes::asked(graph, original, &config, &options)?;
        let steering = branches::steering_values(graph);
        let steering = graph.inputs.iter().map(|input| steering.contains(input.name.as_str())).collect();
        Ok(Self { graph, config, options, types, axes, notes: Vec::new(), steering })
    }

    /// The user's samples, and what the user should know of how they were changed to fit.
    pub fn samples(&self) -> Result<(Vec<Sample>, Vec<String>)> {
        let Some(path) = &self.options.data else { return Ok(Default::default()) };
        let inputs = &self.graph.inputs;
        let (samples, notes) = Fitting::new(inputs, self.axes.clone(), stored::open_all(path, inputs)?).samples()?;
        let is_wanted = |position: &usize| self.options.selection.as_ref().is_none_or(|it| it.contains(position));
        let samples = (0..).zip(samples).filter(|(position, _)| is_wanted(position)).map(|(_, it)| it).collect();
        Ok((samples, notes.iter().map(|note| format!("--input-data: {note}")).collect()))
    }

    pub fn dimensions_of(&self, sample: Option<&Sample>) -> Result<Vec<Dimension>> {
        let given = sample.map_or(&[][..], |sample| &sample.shapes);
        Ok(dims::settle(self.graph, &self.config, &self.options, given)?.1)
    }

    /// `variety` is that of the seeded values.
    pub fn write(&self, sample: Option<&Sample>, variety: &Variety, folder: &Path) -> Result<Inputs> {
        let Self { graph, config, types, .. } = self;
        let options = &InputOptions { variety: variety.clone(), ..self.options.clone() };
        let typed = typed_values(graph, options)?;
        let given = sample.map_or_else(|| vec![None; graph.inputs.len()], |sample| sample.shapes.clone());
        let (shapes, dimensions) = dims::settle(graph, config, options, &given)?;
        check_size(&shapes, types)?;
        let generator = Generator::new(graph, config, (&shapes, &dimensions), options);
        let unwritable = |error| resources::unwritable(folder, &error);
        let folder = std::fs::create_dir_all(folder).and_then(|()| std::path::absolute(folder)).map_err(unwritable)?;

        let of_sample = sample.iter().flat_map(|sample| sample.first().notes(&graph.inputs, types, &typed));
        let mut inputs = Inputs {
            tensors: Vec::new(),
            dimensions,
            values: BTreeMap::new(),
            file: sample.filter(|_| !options.is_seeded()).map(Sample::source),
            seeded: Vec::new(),
            notes: of_sample.map(|note| format!("--input-data: {note}")).chain(self.notes.clone()).collect(),
        };
        for (index, input) in graph.inputs.iter().enumerate() {
            let path = folder.join(format!("input-{index}.bin"));
            let tensor = Tensor::new(&input.name, types[index], shapes[index].clone(), path);
            if options.fed.contains(&input.name) {
                inputs.tensors.push(tensor);
                continue;
            }
            let text = typed.get(input.name.as_str());
            let bytes = match (text, sample.filter(|_| given[index].is_some())) {
                (Some(text), _) => values::encode(tensor.element_type, values::parse(text, &tensor)?),
                (None, Some(sample)) => {
                    sample.bytes(index, (input, &self.axes[index]), &tensor, self.padding(input))?
                }
                (None, None) => {
                    inputs.seeded.push(input.name.clone());
                    values::encode(tensor.element_type, generator.elements(&tensor, index as u64))
                }
            };
            std::fs::write(&tensor.path, &bytes).map_err(unwritable)?;
            let shown =
                text.map(|&text| text.to_owned()).or_else(|| shown(&tensor, &bytes).filter(|_| self.steering[index]));
            inputs.values.extend(shown.map(|shown| (input.name.clone(), shown)));
            inputs.tensors.push(tensor);
        }
        Ok(inputs)
    }

    fn padding(&self, input: &Value) -> Number {
        let token = self.config.pad_token.filter(|_| input.name.ends_with("input_ids"));
        Number::Integer(token.unwrap_or(0).into())
    }
}

/// As `--input` would give it. None if it is empty, or too long to show.
fn shown(tensor: &Tensor, bytes: &[u8]) -> Option<String> {
    let element = tensor.element_type;
    let elements =
        Some(bytes.chunks(size_of_element(element))).filter(|it| (1..=MOST_SHOWN_ELEMENTS).contains(&it.len()))?;
    Some(elements.map(|bytes| Number::from_le_bytes(bytes, element).text(element)).collect::<Vec<_>>().join(","))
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
    element_of(input.element).ok_or_else(|| {
        let kind = match input.element {
            wmk_onnx::ElementType::UNDEFINED => "not a tensor".to_owned(),
            other => format!("of type {other}"),
        };
        Error::usage(format!(
            "the input `{}` is {kind}, and wmk feeds only numeric and boolean tensors. Export the model without that step.",
            input.name
        ))
    })
}
