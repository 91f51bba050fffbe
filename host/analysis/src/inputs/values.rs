//! The values of an input: seeded ones that the model accepts, or those of `--input NAME=VALUE`.

use half::{bf16, f16};
use wmk_onnx::{Graph, Value};
use wmk_plugin_api::{ElementType, Tensor};

use super::decoder::LAST_POSITION;
use super::dims::{Dimension, has_given_past};
use super::indices::indexed_lengths;
use super::variety::Spread;
use super::{Decoder, InputOptions, ModelConfig, Step, Variety};
use crate::error::{Error, Result};
use crate::prose::word;

/// One element of any type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Real(f64),
}

impl Number {
    /// From the bytes of one element.
    pub fn from_le_bytes(bytes: &[u8], element: ElementType) -> Self {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let spare = 64 - 8 * bytes.len();
        match (element, integer_range(element)) {
            (ElementType::F16, _) => Self::Real(f16::from_bits(bits as u16).into()),
            (ElementType::Bf16, _) => Self::Real(bf16::from_bits(bits as u16).into()),
            (ElementType::F32, _) => Self::Real(f32::from_bits(bits as u32).into()),
            (_, None) => Self::Real(f64::from_bits(bits)),
            (_, Some((0, _))) => Self::Integer(bits.into()),
            (_, Some(_)) => Self::Integer(((bits << spare).cast_signed() >> spare).into()),
        }
    }

    pub fn real(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Real(value) => value,
        }
    }

    /// The element is the first `element.size()` of these bytes.
    pub fn to_le_bytes(self, element: ElementType) -> [u8; 8] {
        let (integer, real) = match self {
            Self::Integer(value) => (value, value as f64),
            Self::Real(value) => (value as i128, value),
        };
        let bits = match element {
            ElementType::F16 => f16::from_f64(real).to_bits().into(),
            ElementType::Bf16 => bf16::from_f64(real).to_bits().into(),
            ElementType::F32 => (real as f32).to_bits().into(),
            ElementType::F64 => real.to_bits(),
            _ => integer as u64,
        };
        bits.to_le_bytes()
    }

    /// Whether an integer or boolean type holds it exactly. Floating-point types round any number.
    pub fn fits(self, element: ElementType) -> bool {
        integer_range(element).is_none_or(|(least, greatest)| match self {
            Self::Integer(value) => (least..=greatest).contains(&value),
            Self::Real(value) => value.fract() == 0.0 && (least..=greatest).contains(&(value as i128)),
        })
    }

    /// As `--input` would give it for this type.
    pub fn text(self, element: ElementType) -> String {
        match self {
            _ if element == ElementType::Bool => (self.to_le_bytes(element)[0] != 0).to_string(),
            Self::Integer(value) => value.to_string(),
            Self::Real(value) if element == ElementType::F32 => (value as f32).to_string(),
            Self::Real(value) => value.to_string(),
        }
    }
}

/// As a tensor's file holds them.
pub fn encode(element: ElementType, numbers: impl IntoIterator<Item = Number>) -> Vec<u8> {
    let size = element.size().unwrap_or(0);
    let mut bytes = Vec::new();
    numbers.into_iter().for_each(|number| bytes.extend_from_slice(&number.to_le_bytes(element)[..size]));
    bytes
}

/// The least and greatest value of an integer or boolean type.
pub fn integer_range(element: ElementType) -> Option<(i128, i128)> {
    let bits = 8 * element.size()? as u32;
    match element {
        ElementType::Bool => Some((0, 1)),
        ElementType::U8 | ElementType::U16 | ElementType::U32 | ElementType::U64 => Some((0, (1 << bits) - 1)),
        ElementType::I8 | ElementType::I16 | ElementType::I32 | ElementType::I64 => {
            Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1))
        }
        _ => None,
    }
}

/// The elements that `--input NAME=TEXT` gives: one value for all of them, or one for each, between commas.
pub fn parse(text: &str, tensor: &Tensor) -> Result<impl Iterator<Item = Number> + use<>> {
    let (name, element) = (&tensor.name, tensor.element_type);
    let number = |piece: &str| {
        let number = match piece.trim().to_lowercase().as_str() {
            "true" => Some(Number::Integer(1)),
            "false" => Some(Number::Integer(0)),
            digits => digits.parse().map(Number::Integer).ok().or_else(|| digits.parse().map(Number::Real).ok()),
        };
        number.filter(|number| number.fits(element)).ok_or_else(|| {
            Error::usage(format!("--input {name}: `{}` is not a value of its type, {}", piece.trim(), word(&element)))
                .advise("Give a number, true or false, or a list such as 1,2,3. Arrays in files go in --input-data.")
        })
    };
    let numbers = text.trim_matches(['[', ']']).split(',').map(number).collect::<Result<Vec<_>>>()?;
    let count = tensor.shape.iter().product::<u64>() as usize;
    if numbers.len() != 1 && numbers.len() != count {
        let (given, shape) = (numbers.len(), &tensor.shape);
        return Err(Error::usage(format!("--input {name} has {given} values, and its shape {shape:?} holds {count}"))
            .advise("Give one value for every element, or one for them all. --dim sets a dynamic dimension."));
    }
    Ok(numbers.into_iter().cycle().take(count))
}

#[derive(Clone, Copy)]
enum Fill {
    Constant(u64),
    /// Counts up from `first` along the last axis, and starts again at `bound`.
    Positions {
        first: u64,
        bound: u64,
    },
    /// Random integers below a bound.
    Below(u64),
    /// This many ones along the last axis, and then zeros.
    Mask(u64),
    Reals(Spread),
}

/// Makes seeded values for the inputs of one run.
pub struct Generator<'a> {
    graph: &'a Graph,
    config: &'a ModelConfig,
    /// Of all the graph's inputs.
    shapes: &'a [Vec<u64>],
    /// None unless the model is a decoder with a KV cache.
    step: Option<Step>,
    takes_cached_branch: bool,
    variety: &'a Variety,
    tokens: &'a [u64],
}

impl<'a> Generator<'a> {
    pub fn new(
        graph: &'a Graph,
        config: &'a ModelConfig,
        (shapes, dimensions): (&'a [Vec<u64>], &[Dimension]),
        options: &'a InputOptions,
    ) -> Self {
        let step = options.step;
        let decoder = Decoder::find(graph);
        let shape_of = |input: &Value| Some(&**shapes.get(graph.inputs.iter().position(|it| it.name == input.name)?)?);
        let has_past = decoder.as_ref().is_some_and(|decoder| has_given_past(decoder, dimensions));
        let takes_cached_branch = step.map_or(has_past, |step| step.past_tokens > 0);
        let step = decoder.and_then(|decoder| step.or_else(|| decoder.step_at(shape_of)));
        Self { graph, config, shapes, step, takes_cached_branch, variety: &options.variety, tokens: &options.tokens }
    }

    pub fn elements(&self, tensor: &Tensor, position: u64) -> impl Iterator<Item = Number> + use<> {
        let fill = self.choose_fill(tensor);
        let mut random = fastrand::Rng::with_seed(self.variety.seed(position));
        let bounds = self.variety.bounds.get(&tensor.name).filter(|_| self.variety.number > 0);
        let (least, greatest) = bounds.copied().unwrap_or((f64::MIN, f64::MAX));
        let row = tensor.shape.last().copied().unwrap_or(1);
        let tokens = if tensor.name == "input_ids" { self.tokens.to_vec() } else { Vec::new() };
        (0..tensor.shape.iter().product()).map(move |index: u64| match fill {
            _ if !tokens.is_empty() => Number::Integer(tokens[(index % row) as usize % tokens.len()].into()),
            Fill::Constant(value) => Number::Integer(value.into()),
            Fill::Positions { first, bound } => Number::Integer((first.saturating_add(index % row) % bound).into()),
            Fill::Below(bound) => Number::Integer(random.u64(..bound).into()),
            Fill::Mask(ones) => Number::Integer((index % row < ones).into()),
            Fill::Reals(spread) => Number::Real(f64::from(spread.draw(&mut random)).clamp(least, greatest)),
        })
    }

    fn choose_fill(&self, tensor: &Tensor) -> Fill {
        let name = tensor.name.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if has(&["mask"]) {
            // A decoder finds its place in the cache by counting its mask's ones.
            if let Some(step) = self.step.filter(|step| step.capacity.is_some() && !has(&["encoder"])) {
                return Fill::Mask(step.total_tokens());
            }
            let may_pad = tensor.shape.len() > 1 && self.step.is_none();
            let length = tensor.shape.last().filter(|_| may_pad);
            return length.map_or(Fill::Constant(1), |&length| Fill::Mask(self.variety.unmasked(length)));
        }
        let Some((_, greatest)) = integer_range(tensor.element_type) else {
            // A few loose numbers are settings, such as a scale or a speed.
            let is_setting = tensor.shape.len() < 2 && tensor.shape.iter().product::<u64>() <= 4;
            return if is_setting { Fill::Constant(1) } else { Fill::Reals(self.variety.spread()) };
        };
        let type_bound = u64::try_from(greatest + 1).unwrap_or(u64::MAX);
        let lengths = indexed_lengths(self.graph, &tensor.name, self.shapes);
        let vocabulary = self.config.vocabulary.filter(|_| name.ends_with("input_ids"));
        let known_rows = lengths.iter().flatten().min().copied().or(vocabulary).map(|rows| rows.clamp(1, type_bound));
        let first = self.step.map_or(0, |step| step.past_tokens);
        match (known_rows, self.step) {
            _ if has(&["use_cache"]) => Fill::Constant(self.takes_cached_branch.into()),
            _ if has(&["token_type", "segment"]) => Fill::Constant(0),
            _ if has(&["position"]) => Fill::Positions { first, bound: known_rows.unwrap_or(type_bound) },
            // Zero is the one index that an axis of any length has.
            _ if lengths.contains(&None) && !name.ends_with("input_ids") => Fill::Constant(0),
            (Some(rows), _) => Fill::Below(rows),
            (_, Some(step)) if has(&["total_seq"]) => Fill::Constant(step.span()),
            // GroupQueryAttention takes the position of the last token.
            (_, Some(step)) if has(&LAST_POSITION) => Fill::Constant(step.total_tokens().saturating_sub(1)),
            (_, Some(step)) if has(&["past_sequence_length"]) => Fill::Constant(step.past_tokens),
            _ if has(&["length", "_len"]) => {
                Fill::Constant(self.shapes.iter().find_map(|shape| shape.get(1).copied()).unwrap_or(1))
            }
            _ if ["sr", "sample_rate", "sampling_rate"].contains(&name.as_str()) => Fill::Constant(16_000),
            _ if has(&["idx", "index", "indices"]) => Fill::Constant(0),
            // Pixels, or quantised activations.
            _ if type_bound <= 1 << 16 && tensor.shape.len() >= 3 => Fill::Below(type_bound),
            _ => Fill::Constant(1),
        }
    }
}
