//! Seeded values that a model accepts.

use std::collections::{HashMap, HashSet};

use half::{bf16, f16};
use wmk_onnx::{Attribute, Graph, Node};
use wmk_plugin_api::{ElementType, Tensor};

use crate::onnx_ops::KEEP_VALUES;

/// One element of any type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Real(f64),
}

impl Number {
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

enum Fill {
    Constant(u64),
    /// 0, 1, 2... along the last axis, starting again at this bound.
    Positions(u64),
    /// Random integers below a bound.
    Below(u64),
    /// Random reals from 0 to 1, which are safe under a root or as probabilities.
    Reals,
}

/// The elements of one input. `shapes` are those of all inputs.
pub fn generate(graph: &Graph, tensor: &Tensor, shapes: &[Vec<u64>], seed: u64) -> impl Iterator<Item = Number> {
    let fill = choose_fill(graph, tensor, shapes);
    let mut random = fastrand::Rng::with_seed(seed);
    let row = tensor.shape.last().copied().unwrap_or(1);
    (0..tensor.shape.iter().product()).map(move |index: u64| match fill {
        Fill::Constant(value) => Number::Integer(value.into()),
        Fill::Positions(bound) => Number::Integer((index % row % bound).into()),
        Fill::Below(bound) => Number::Integer(random.u64(..bound).into()),
        Fill::Reals => Number::Real(random.f32().into()),
    })
}

fn choose_fill(graph: &Graph, tensor: &Tensor, shapes: &[Vec<u64>]) -> Fill {
    let name = tensor.name.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    if has(&["mask"]) {
        return Fill::Constant(1);
    }
    let Some((_, greatest)) = integer_range(tensor.element_type) else {
        // A few loose numbers are settings, such as a scale or a speed.
        let is_setting = tensor.shape.len() < 2 && tensor.shape.iter().product::<u64>() <= 4;
        return if is_setting { Fill::Constant(1) } else { Fill::Reals };
    };
    let type_bound = u64::try_from(greatest + 1).unwrap_or(u64::MAX);
    let rows = table_rows(graph, &tensor.name).map(|rows| rows.clamp(1, type_bound));
    match rows {
        _ if has(&["token_type", "segment", "use_cache"]) => Fill::Constant(0),
        _ if has(&["position"]) => Fill::Positions(rows.unwrap_or(type_bound)),
        Some(rows) => Fill::Below(rows),
        None if has(&["length", "_len"]) => {
            Fill::Constant(shapes.iter().find_map(|shape| shape.get(1).copied()).unwrap_or(1))
        }
        None if ["sr", "sample_rate", "sampling_rate"].contains(&name.as_str()) => Fill::Constant(16_000),
        // Pixels, or quantised activations.
        None if type_bound <= 1 << 16 && tensor.shape.len() >= 3 => Fill::Below(type_bound),
        None => Fill::Constant(1),
    }
}

/// The rows of the smallest table that the input is used to look up, which for token ids is the vocabulary.
fn table_rows(graph: &Graph, input: &str) -> Option<u64> {
    let graphs = graph.with_subgraphs();
    let initializers = graphs.iter().flat_map(|graph| &graph.initializers);
    let mut tables: HashMap<&str, &[u64]> = initializers.map(|tensor| (&*tensor.name, &*tensor.dims)).collect();
    let mut ids = HashSet::from([input]);
    let mut bounds = Vec::new();
    for node in graphs.iter().flat_map(|graph| &graph.nodes) {
        let holds_ids = |index: usize| node.inputs.get(index).is_some_and(|name| ids.contains(&**name));
        let table = |index: usize| node.inputs.get(index).and_then(|name| tables.get(&**name)).copied();
        let Some(output) = node.outputs.first() else { continue };
        match (&*node.op_type, node.attribute("value")) {
            ("Gather" | "GatherBlockQuantized", _) if holds_ids(1) => {
                bounds.extend(table(0).and_then(|t| rows(node, t)))
            }
            ("EmbedLayerNormalization", _) if holds_ids(0) => bounds.extend(table(2).and_then(<[u64]>::first)),
            ("Constant", Some(Attribute::Tensor(tensor))) => tables.extend([(&**output, &*tensor.dims)]),
            (op_type, _) if KEEP_VALUES.contains(&op_type) && holds_ids(0) => ids.extend([&**output]),
            ("Cast" | "DequantizeLinear" | "Identity", _) => tables.extend(table(0).map(|dims| (&**output, dims))),
            _ => {}
        }
    }
    bounds.into_iter().min()
}

fn rows(gather: &Node, table: &[u64]) -> Option<u64> {
    let axis = gather.int("axis").or(gather.int("gather_axis")).unwrap_or(0);
    table.get(usize::try_from(if axis < 0 { axis + table.len() as i64 } else { axis }).ok()?).copied()
}
