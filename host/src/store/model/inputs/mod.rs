//! The tensors that a model is fed: seeded ones, or those of an `.npz` file.

mod npz;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::values::Number;
use wmk_analysis::inputs::{Dimension, InputOptions, dims, values};
use wmk_analysis::prose::listed;
use wmk_onnx::{Graph, Value};
use wmk_plugin_api::{ElementType, Tensor};

use self::npz::Archive;
use super::Model;

const MAX_INPUT_BYTES: u64 = 4 << 30;

#[derive(Clone, Debug)]
pub struct Inputs {
    /// In the model's order.
    pub tensors: Vec<Tensor>,
    /// Every dynamic dimension, in order of appearance.
    pub dimensions: Vec<Dimension>,
    /// What the user should know about how their data was used.
    pub notes: Vec<String>,
}

impl Inputs {
    /// The dimensions that the model names, for runtimes to fix before compiling.
    pub fn named_dims(&self) -> BTreeMap<String, u64> {
        self.dimensions.iter().filter(|dim| dim.named).map(|dim| (dim.name.clone(), dim.value)).collect()
    }
}

/// The model's dynamic dimensions, with the values that `options` give them or else their defaults.
pub fn dimensions(model: &Model, options: &InputOptions) -> Result<Vec<Dimension>> {
    dims::chosen(&model.onnx.graph.inputs, options)
}

/// Checks that the model can run, settles the shape of every input, and writes each to a file in `folder`.
pub fn prepare(model: &Model, options: &InputOptions, folder: &Path) -> Result<Inputs> {
    model.check_weights()?;
    prepare_for(&model.onnx.graph, options, folder)
}

fn prepare_for(graph: &Graph, options: &InputOptions, folder: &Path) -> Result<Inputs> {
    let types = graph.inputs.iter().map(element_type).collect::<Result<Vec<_>>>()?;
    let mut archive = options.data.as_deref().map(|path| Archive::open(path, &graph.inputs)).transpose()?;
    let (shapes, dimensions) = dims::settle(&graph.inputs, options, archive.as_ref().map(Archive::shapes))?;
    check_size(&shapes, &types)?;
    let notes = archive.as_ref().map(|archive| archive.notes(&types)).unwrap_or_default();

    let unwritable = |error| Error::failed(format!("cannot write the inputs in {}: {error}", folder.display()));
    let folder = std::fs::create_dir_all(folder).and_then(|()| std::path::absolute(folder)).map_err(unwritable)?;
    let mut tensors = Vec::new();
    for (index, ((input, shape), element)) in graph.inputs.iter().zip(&shapes).zip(types).enumerate() {
        let tensor = Tensor::new(&input.name, element, shape.clone(), folder.join(format!("input-{index}.bin")));
        match &mut archive {
            Some(archive) => write(&tensor, archive.values(index, element)?),
            None => write(&tensor, values::generate(graph, &tensor, &shapes, index as u64)),
        }
        .map_err(unwritable)?;
        tensors.push(tensor);
    }
    Ok(Inputs { tensors, dimensions, notes })
}

fn write(tensor: &Tensor, numbers: impl Iterator<Item = Number>) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(&tensor.path)?);
    let size = tensor.element_type.size().unwrap_or_default();
    for number in numbers {
        file.write_all(&number.to_le_bytes(tensor.element_type)[..size])?;
    }
    file.flush()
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
