//! The work of fused attention operators.
//!
//! Each query is counted against every key, as the two MatMuls of an unfused graph are, although a causal mask lets a
//! kernel skip about half of a prompt's.

use super::products::elements;
use super::shapes::Shapes;
use super::topology::{Node, ValueId};

pub fn macs(node: &Node, shapes: &Shapes) -> Option<u64> {
    let input = |position| shapes.dims(node.input(position)?);
    let output = shapes.dims(*node.outputs.first()?)?;
    // Caches are [batch, heads, tokens, head size]. An optional input that is left out holds no tokens.
    let cached = |position| node.input(position).map_or(Some(0), |_| input(position)?.iter().nth_back(1).copied());
    let (query, results) = (input(0)?, elements(output)?);
    let (projection, queries, keys) = match (node.op_type(), &*node.onnx.domain) {
        ("GroupQueryAttention", _) => {
            let present = shapes.dims(*node.outputs.get(1)?)?;
            (0, results, within_window(node, *present.get(2)?))
        }
        // The query holds the keys and values too: [batch, tokens, heads, 3, head size].
        ("MultiHeadAttention", _) if query.len() == 5 => (0, results, query[1].checked_add(cached(6)?)?),
        ("MultiHeadAttention", _) => (0, elements(query)?, tokens(input(1)?)?.checked_add(cached(6)?)?),
        ("Attention", "" | "ai.onnx") => (0, elements(query)?, tokens(input(1)?)?.checked_add(cached(4)?)?),
        // ONNX Runtime's own Attention projects its input, with weights of [input width, query + key + value width].
        (op_type, _) => {
            let (widths, rows) = (*input(1)?.get(1)?, elements(query.get(..2)?)?);
            let query_width = widths.checked_sub(*output.last()?)? / 2;
            let past = cached(if op_type == "QAttention" { 8 } else { 4 })?;
            (elements(query)?.checked_mul(widths)?, rows.checked_mul(query_width)?, query[1].checked_add(past)?)
        }
    };
    queries.checked_add(results)?.checked_mul(keys)?.checked_add(projection)
}

/// The bytes of `value` that the node reads or writes, where that is only a part of it.
pub fn bytes_touched(node: &Node, value: ValueId, shapes: &Shapes) -> Option<u64> {
    let is_input = |positions: [usize; 2]| positions.iter().any(|&position| node.input(position) == Some(value));
    let axis = match node.op_type() {
        // Rotary tables have a row for every position that the model knows.
        "GroupQueryAttention" if is_input([7, 8]) => 0,
        "RotaryEmbedding"
            if node.inputs.len() == 4
                && shapes.dims(value)?.len() == 2
                && shapes.element(value) == shapes.element(node.input(0)?) =>
        {
            0
        }
        // A cache that doesn't grow is updated in place.
        "GroupQueryAttention"
            if node.outputs.get(1..)?.contains(&value) && shapes.dims(value) == shapes.dims(node.input(3)?) =>
        {
            2
        }
        _ => return None,
    };
    let (new_tokens, rows) = (tokens(shapes.dims(node.input(0)?)?)?, *shapes.dims(value)?.get(axis)?);
    shapes.bytes(value)?.checked_div(rows)?.checked_mul(new_tokens.min(rows))
}

/// The length of [batch, heads, tokens, head size], or else of [batch, tokens, ...].
fn tokens(dims: &[u64]) -> Option<u64> {
    dims.get(if dims.len() == 4 { 2 } else { 1 }).copied()
}

fn within_window(node: &Node, keys: u64) -> u64 {
    let window = node.onnx.int("local_window_size").and_then(|size| u64::try_from(size).ok()).filter(|&size| size > 0);
    window.map_or(keys, |size| size.min(keys))
}
