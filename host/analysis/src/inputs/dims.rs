//! Gives every dynamic dimension a value: the user's, that of their data, or a default that suits its role.

use wmk_onnx::{Dim, Value};

use super::InputOptions;
use crate::error::{Error, Result};
use crate::prose::listed;

const SEQUENCE: u64 = 128;
const IMAGE_SIDE: u64 = 224;
const ONE_SECOND_OF_AUDIO: u64 = 16_000;

/// A dynamic dimension, and the value that it was given.
#[derive(Clone, Debug, PartialEq)]
pub struct Dimension {
    /// The model's name for it, else `INPUT.AXIS`.
    pub name: String,
    pub value: u64,
    pub source: DimensionSource,
    /// Whether the model itself names it.
    pub named: bool,
    is_batch: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DimensionSource {
    Default,
    BatchSize,
    Dim,
    InputData,
}

impl DimensionSource {
    /// For people: `default`, or the option that set the value.
    pub fn label(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::BatchSize => "--batch-size",
            Self::Dim => "--dim",
            Self::InputData => "--input-data",
        }
    }
}

impl Dimension {
    fn set(&mut self, value: u64, source: DimensionSource) -> Result<()> {
        let (name, option) = (&self.name, source.label());
        // Only a decoder's cache of past tokens is any use when empty.
        if value == 0 && source != DimensionSource::InputData && !name.contains("past") {
            return Err(Error::usage(format!("{option} sets `{name}` to 0; it must be at least 1")));
        }
        if self.source != DimensionSource::Default && self.value != value {
            let earlier = if self.source == source {
                format!("earlier in {option}")
            } else {
                format!("from {}", self.source.label())
            };
            let other = self.value;
            return Err(Error::usage(format!(
                "the dimension `{name}` has two values: {value} from {option}, and {other} {earlier}. Make them agree."
            )));
        }
        (self.value, self.source) = (value, source);
        Ok(())
    }
}

/// The shape of each input, and the dynamic dimensions behind them. `given` has the shapes of the user's data.
pub fn settle(
    inputs: &[Value],
    options: &InputOptions,
    given: Option<Vec<Vec<u64>>>,
) -> Result<(Vec<Vec<u64>>, Vec<Dimension>)> {
    let mut dimensions = chosen(inputs, options)?;
    if let Some(shapes) = given {
        inputs.iter().zip(&shapes).try_for_each(|(input, shape)| adopt(&mut dimensions, input, shape))?;
        return Ok((shapes, dimensions));
    }
    derive_total_length(&mut dimensions);
    let shapes = inputs.iter().map(|input| shape_of(input, &dimensions)).collect::<Result<_>>()?;
    Ok((shapes, dimensions))
}

/// The dynamic dimensions at their defaults, or at the values that the options give.
pub fn chosen(inputs: &[Value], options: &InputOptions) -> Result<Vec<Dimension>> {
    let mut dimensions: Vec<Dimension> = Vec::new();
    for dimension in inputs.iter().flat_map(|input| (0..axes(input).len()).filter_map(|axis| dynamic(input, axis))) {
        if dimensions.iter().all(|known| known.name != dimension.name) {
            dimensions.push(dimension);
        }
    }
    if let Some(size) = options.batch_size {
        set_batch(&mut dimensions, inputs, size)?;
    }
    for (name, value) in &options.dims {
        match dimensions.iter_mut().find(|dimension| dimension.name == *name) {
            Some(dimension) => dimension.set(*value, DimensionSource::Dim)?,
            None => return Err(unknown_dimension(name, &dimensions, inputs)),
        }
    }
    Ok(dimensions)
}

/// What `--dim` calls an axis, unless it is fixed.
pub fn dimension_name(input: &Value, axis: usize) -> Option<String> {
    dynamic(input, axis).map(|dimension| dimension.name)
}

fn axes(input: &Value) -> &[Dim] {
    input.shape.as_deref().unwrap_or_default()
}

/// The dimension at `axis` with its default value, unless it is fixed.
fn dynamic(input: &Value, axis: usize) -> Option<Dimension> {
    let own_name = match &axes(input)[axis] {
        Dim::Fixed(_) => return None,
        // Some converters write a placeholder, which does not mean that two dimensions are equal.
        Dim::Named(name) if !["?", "-1", "None"].contains(&name.as_str()) => Some(name),
        _ => None,
    };
    let default = default_value(input, axis, &own_name.map(|name| name.to_lowercase()).unwrap_or_default());
    Some(Dimension {
        name: own_name.cloned().unwrap_or_else(|| format!("{}.{axis}", input.name)),
        value: default.unwrap_or(1),
        source: DimensionSource::Default,
        named: own_name.is_some(),
        is_batch: default.is_none(),
    })
}

/// Judges by the dimension's name, then by its place. `None` for the batch.
fn default_value(input: &Value, axis: usize, name: &str) -> Option<u64> {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let is_audio = ["input_values", "audio", "waveform"].contains(&input.name.as_str());
    let shape = axes(input);
    let channels_last = matches!(shape.last(), Some(Dim::Fixed(1 | 3 | 4)));
    Some(match (shape.len(), axis) {
        _ if has(&["batch"]) => return None,
        (rank, _) if is_audio && axis + 1 == rank => ONE_SECOND_OF_AUDIO,
        _ if has(&["height", "width"]) || ["h", "w"].contains(&name) => IMAGE_SIDE,
        (4, _) if has(&["channel"]) => 3,
        _ if has(&["channel", "image"]) && axis < 2 && shape.len() != 3 => 1,
        _ if has(&["seq", "len", "token"]) => SEQUENCE,
        (_, 0) => return None,
        (4, 1) if !channels_last => 3,
        (4, _) => IMAGE_SIDE,
        (5.., _) => 16,
        _ => SEQUENCE,
    })
}

fn set_batch(dimensions: &mut [Dimension], inputs: &[Value], size: u64) -> Result<()> {
    let already_so = |input: &Value| axes(input).first() == Some(&Dim::Fixed(size));
    if !dimensions.iter().any(|dimension| dimension.is_batch) && !inputs.first().is_some_and(already_so) {
        return Err(Error::usage(format!(
            "--batch-size {size} cannot apply: the model has no dynamic batch dimension ({}). Export it with one, or at that size.",
            describe_all(inputs)
        )));
    }
    let mut batches = dimensions.iter_mut().filter(|dimension| dimension.is_batch);
    batches.try_for_each(|dimension| dimension.set(size, DimensionSource::BatchSize))
}

fn unknown_dimension(name: &str, dimensions: &[Dimension], inputs: &[Value]) -> Error {
    let names: Vec<&str> = dimensions.iter().map(|dimension| dimension.name.as_str()).collect();
    Error::usage(match names[..] {
        [] => format!("--dim {name}: the model has no dynamic dimension ({})", describe_all(inputs)),
        _ => format!("--dim {name}: the model has no such dimension. Its dynamic ones: {}", listed(&names)),
    })
}

/// Takes the values of an input's dynamic dimensions from the user's array, which must fit the fixed ones.
fn adopt(dimensions: &mut [Dimension], input: &Value, shape: &[u64]) -> Result<()> {
    let Some(axes) = &input.shape else { return Ok(()) };
    let fits = |(dim, size): (&Dim, &u64)| !matches!(dim, Dim::Fixed(fixed) if fixed != size);
    if axes.len() != shape.len() || !axes.iter().zip(shape).all(fits) {
        let (name, expected) = (&input.name, describe(input));
        return Err(Error::usage(format!(
            "--input-data: `{name}` has the shape {shape:?}, but the model takes {expected}"
        )));
    }
    for (axis, &size) in shape.iter().enumerate() {
        let name = dimension_name(input, axis);
        if let Some(dimension) = dimensions.iter_mut().find(|dimension| Some(&dimension.name) == name.as_ref()) {
            let clash = |error| Error::usage(format!("`{}` has the shape {shape:?}, so {error}", input.name));
            dimension.set(size, DimensionSource::InputData).map_err(clash)?;
        }
    }
    Ok(())
}

/// A decoder's mask covers its past and its new tokens: `total_sequence_length`, or `past_sequence_length + 1`.
fn derive_total_length(dimensions: &mut [Dimension]) {
    let value =
        |name: &str| dimensions.iter().find(|dimension| dimension.name == name).map(|dimension| dimension.value);
    let Some(past) = value("past_sequence_length") else { return };
    let total = past.saturating_add(value("sequence_length").unwrap_or(1));
    for dimension in dimensions.iter_mut().filter(|dimension| dimension.source == DimensionSource::Default) {
        if dimension.name == "total_sequence_length" || dimension.name.starts_with("past_sequence_length +") {
            dimension.value = total;
        }
    }
}

fn shape_of(input: &Value, dimensions: &[Dimension]) -> Result<Vec<u64>> {
    let unshaped = || format!("the model gives no shape for its input `{}`; pass one with --input-data", input.name);
    let size = |(axis, dim): (usize, &Dim)| match (dim, dynamic(input, axis)) {
        (Dim::Fixed(size), _) => *size,
        (_, own) => own.and_then(|own| dimensions.iter().find(|known| known.name == own.name)).map_or(1, |d| d.value),
    };
    Ok(input.shape.as_ref().ok_or_else(|| Error::usage(unshaped()))?.iter().enumerate().map(size).collect())
}

fn describe(input: &Value) -> String {
    let axes = axes(input).iter().map(|dim| match dim {
        Dim::Fixed(size) => size.to_string(),
        Dim::Named(name) => name.clone(),
        Dim::Unknown => "?".to_owned(),
    });
    format!("[{}]", axes.collect::<Vec<_>>().join(", "))
}

fn describe_all(inputs: &[Value]) -> String {
    listed(&inputs.iter().map(|input| format!("{} is {}", input.name, describe(input))).collect::<Vec<_>>())
}
