//! Gives every dynamic dimension a value: the user's, that of their data, the config's, or a default.

use wmk_onnx::{Dim, Graph, Value};

use super::decoder::{Decoder, Step, hidden_states, is_cache, length_axis, tokens};
use super::{InputOptions, ModelConfig, defaults};
use crate::error::{Error, Result};
use crate::prose::listed;

/// A dynamic dimension, and the value that it was given.
#[derive(Clone, Debug, PartialEq)]
pub struct Dimension {
    /// The model's name for it, else `INPUT.AXIS`.
    pub name: String,
    pub value: u64,
    pub source: DimensionSource,
    /// Whether the name is the model's own.
    pub named: bool,
    /// Whether `--dim` or `--batch-size` gave it.
    pub is_given: bool,
    pub is_batch: bool,
    /// Only a decoder's cache of past tokens is any use when empty.
    may_be_zero: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DimensionSource {
    Default,
    Config,
    /// It follows from other dimensions, as a mask's length does.
    Derived,
    BatchSize,
    Dim,
    InputData,
    Llm,
}

impl DimensionSource {
    /// For people: the option that set the value, or where else it came from.
    pub fn label(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Config => "from the config",
            Self::Derived => "derived",
            Self::BatchSize => "--batch-size",
            Self::Dim => "--dim",
            Self::InputData => "--input-data",
            Self::Llm => "--llm",
        }
    }

    pub fn is_users(self) -> bool {
        !matches!(self, Self::Default | Self::Config | Self::Derived)
    }
}

impl Dimension {
    /// Whether nothing but its name or place told wmk the value. A batch of one is no guess.
    pub fn is_guess(&self) -> bool {
        self.source == DimensionSource::Default && !self.is_batch
    }

    /// Whether it is a length in tokens that follows from no other.
    pub fn is_sequence(&self) -> bool {
        self.name.to_lowercase().contains("seq")
            && !matches!(self.source, DimensionSource::Derived | DimensionSource::Config)
            && !self.name.contains('+')
            && !self.name.starts_with("total")
    }

    fn set(&mut self, value: u64, source: DimensionSource) -> Result<()> {
        let (name, option, other) = (&self.name, source.label(), self.value);
        if value == 0 && source != DimensionSource::InputData && !self.may_be_zero {
            return Err(Error::usage(format!("{option} sets `{name}` to 0; it must be at least 1")));
        }
        if self.source.is_users() && other != value {
            let earlier = if self.source == source {
                format!("earlier in {option}")
            } else {
                format!("from {}", self.source.label())
            };
            return Err(Error::usage(format!(
                "the dimension `{name}` has two values: {value} from {option}, and {other} {earlier}. Make them agree."
            )));
        }
        self.value = value;
        self.source = source;
        self.is_given |= matches!(source, DimensionSource::Dim | DimensionSource::BatchSize);
        Ok(())
    }

    fn derive(&mut self, value: u64) {
        if !self.source.is_users() {
            self.value = value;
            self.source = DimensionSource::Derived;
        }
    }
}

/// The shape of each input, and the dynamic dimensions behind them. `given` has the shapes of the user's arrays.
pub fn settle(
    graph: &Graph,
    config: &ModelConfig,
    options: &InputOptions,
    given: &[Option<Vec<u64>>],
) -> Result<(Vec<Vec<u64>>, Vec<Dimension>)> {
    let mut dimensions = chosen(graph, config, options)?;
    let inputs = || graph.inputs.iter().enumerate().map(|(at, input)| (input, given.get(at).and_then(Option::as_ref)));
    for (input, shape) in inputs() {
        shape.iter().try_for_each(|shape| adopt(&mut dimensions, input, shape))?;
    }
    derive_lengths(&mut dimensions, Decoder::find(graph).as_ref());
    let shapes = inputs().map(|(input, given)| given.cloned().map_or_else(|| shape_of(input, &dimensions), Ok));
    Ok((shapes.collect::<Result<_>>()?, dimensions))
}

/// The dynamic dimensions at their defaults, or at the values that the config and the options give.
pub fn chosen(graph: &Graph, config: &ModelConfig, options: &InputOptions) -> Result<Vec<Dimension>> {
    let inputs = &graph.inputs;
    let mut dimensions: Vec<Dimension> = Vec::new();
    for (input, axis) in inputs.iter().flat_map(|input| (0..axes(input).len()).map(move |axis| (input, axis))) {
        if at(&mut dimensions, input, axis).is_none() {
            dimensions.extend(dynamic(input, axis, config));
        }
    }
    if let Some(step) = options.step {
        set_step(&mut dimensions, graph, config, step)?;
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
    match axes(input).get(axis)? {
        Dim::Fixed(_) => None,
        dim => Some(own_name(dim).map_or_else(|| format!("{}.{axis}", input.name), str::to_owned)),
    }
}

/// The dynamic dimensions of `graph` for which an `other` with the same inputs has a size.
pub fn fixed_by(graph: &Graph, other: &Graph) -> Vec<(String, u64)> {
    let twin =
        |input: &Value| other.inputs.iter().find(|it| it.name == input.name && axes(it).len() == axes(input).len());
    let mut sizes = Vec::new();
    for (input, twin) in graph.inputs.iter().filter_map(|input| Some((input, twin(input)?))) {
        for (axis, dim) in axes(twin).iter().enumerate() {
            if let (Some(name), Dim::Fixed(size)) = (dimension_name(input, axis), dim) {
                sizes.push((name, *size));
            }
        }
    }
    sizes
}

/// Whether the user gave the decoder's cache a length above zero.
pub fn has_given_past(decoder: &Decoder, dimensions: &[Dimension]) -> bool {
    let past = dimension_name(decoder.cache[0], length_axis(decoder.cache[0]));
    dimensions.iter().any(|it| Some(&it.name) == past.as_ref() && it.source.is_users() && it.value > 0)
}

pub(super) fn axes(input: &Value) -> &[Dim] {
    input.shape.as_deref().unwrap_or_default()
}

/// Some converters write a placeholder, which does not mean that two dimensions are equal.
fn own_name(dim: &Dim) -> Option<&str> {
    match dim {
        Dim::Named(name) if !["?", "-1", "None"].contains(&name.as_str()) => Some(name),
        _ => None,
    }
}

fn at<'d>(dimensions: &'d mut [Dimension], input: &Value, axis: usize) -> Option<&'d mut Dimension> {
    let name = dimension_name(input, axis)?;
    dimensions.iter_mut().find(|dimension| dimension.name == name)
}

fn last_axis(input: &Value) -> (&Value, usize) {
    (input, axes(input).len().saturating_sub(1))
}

/// The dimension at `axis` as it is without the user's word, unless it is fixed.
fn dynamic(input: &Value, axis: usize, config: &ModelConfig) -> Option<Dimension> {
    let name = dimension_name(input, axis)?;
    let own_name = own_name(&axes(input)[axis]).map(str::to_lowercase);
    let role = own_name.as_deref().unwrap_or_default();
    let (configured, default) =
        (defaults::from_config(config, input, axis, role), defaults::by_role(input, axis, role));
    Some(Dimension {
        name,
        value: configured.or(default).unwrap_or(1),
        source: if configured.is_some() { DimensionSource::Config } else { DimensionSource::Default },
        named: own_name.is_some(),
        is_given: false,
        is_batch: default.is_none(),
        may_be_zero: role.contains("past") || (is_cache(&input.name, axes(input).len()) && axis == length_axis(input)),
    })
}

fn set_step(dimensions: &mut [Dimension], graph: &Graph, config: &ModelConfig, step: Step) -> Result<()> {
    let decoder = Decoder::find(graph);
    let rows = |decoder: &Decoder, cache: &Value| match decoder.window(cache) {
        Some(window) => window.saturating_add(config.window_slack()),
        None => step.capacity.unwrap_or(step.past_tokens),
    };
    let positions = graph.inputs.iter().filter(|input| matches!(&*input.name, "position_ids" | "cache_position"));
    let tokens = tokens(graph).map_or_else(|| hidden_states(graph).collect(), |tokens| vec![tokens]);
    let new = positions.map(last_axis).chain(tokens.into_iter().map(|it| (it, 1))).map(|axis| (axis, step.new_tokens));
    let cache =
        decoder.iter().flat_map(|it| it.cache.iter().map(|&cache| ((cache, length_axis(cache)), rows(it, cache))));
    let mask = decoder.as_ref().and_then(|it| it.mask).map(|mask| (last_axis(mask), step.span()));
    for ((input, axis), value) in new.chain(cache).chain(mask) {
        at(dimensions, input, axis).map_or(Ok(()), |dimension| dimension.set(value, DimensionSource::Llm))?;
    }
    Ok(())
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

/// Takes the values of an input's dynamic dimensions from the user's array.
fn adopt(dimensions: &mut [Dimension], input: &Value, shape: &[u64]) -> Result<()> {
    for (axis, &size) in shape.iter().enumerate() {
        if let Some(dimension) = at(dimensions, input, axis) {
            let clash = |error| Error::usage(format!("`{}` has the shape {shape:?}, so {error}", input.name));
            dimension.set(size, DimensionSource::InputData).map_err(clash)?;
        }
    }
    Ok(())
}

/// A graph for later steps takes one token at a time, and a decoder's mask covers its past and its new tokens.
fn derive_lengths(dimensions: &mut [Dimension], decoder: Option<&Decoder>) {
    if let Some(decoder) = decoder
        && (decoder.only_decodes() || (decoder.switch.is_some() && has_given_past(decoder, dimensions)))
        && let Some(tokens) = at(dimensions, decoder.tokens, 1)
    {
        tokens.derive(1);
    }
    // Where the inputs' names show no decoder, the dimensions' usual names may.
    let [past, new, mask] = match decoder {
        Some(Decoder { cache, tokens, mask, .. }) => {
            [Some((cache[0], length_axis(cache[0]))), Some((*tokens, 1)), mask.map(last_axis)]
                .map(|axis| axis.and_then(|(input, axis)| dimension_name(input, axis)))
        }
        None => [Some("past_sequence_length".to_owned()), Some("sequence_length".to_owned()), None],
    };
    let value = |name: &Option<String>| dimensions.iter().find(|it| Some(&it.name) == name.as_ref()).map(|it| it.value);
    let Some(total) = value(&past).map(|past| past.saturating_add(value(&new).unwrap_or(1))) else { return };
    let mask = mask.filter(|mask| ![past.as_ref(), new.as_ref()].contains(&Some(mask)));
    let is_total = |name: &String| {
        Some(name) == mask.as_ref() || name == "total_sequence_length" || name.starts_with("past_sequence_length +")
    };
    dimensions.iter_mut().filter(|dimension| is_total(&dimension.name)).for_each(|dimension| dimension.derive(total));
}

fn shape_of(input: &Value, dimensions: &[Dimension]) -> Result<Vec<u64>> {
    let unshaped = || format!("the model gives no shape for its input `{}`; pass one with --input-data", input.name);
    let size = |(axis, dim): (usize, &Dim)| match (dim, dimension_name(input, axis)) {
        (Dim::Fixed(size), _) => *size,
        (_, name) => dimensions.iter().find(|known| Some(&known.name) == name.as_ref()).map_or(1, |known| known.value),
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
