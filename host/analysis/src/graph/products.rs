//! Which nodes convolve or multiply matrices, and how many multiply-accumulates that takes.

use super::shapes::Shapes;
use super::topology::Node;
use crate::onnx_ops::{Product, product};

/// A call to one of the model's own functions counts if the function holds a product, or calls another function.
pub fn is_product(model: &wmk_onnx::Model, node: &wmk_onnx::Node) -> bool {
    let callee =
        |node: &wmk_onnx::Node| model.functions.iter().find(|f| f.name == node.op_type && f.domain == node.domain);
    match callee(node) {
        Some(function) => {
            function.nodes.iter().any(|inner| product(&inner.op_type).is_some() || callee(inner).is_some())
        }
        None => product(&node.op_type).is_some(),
    }
}

/// Of one call. Padding counts and a bias does not, as in the figures that models are published with.
pub fn macs(node: &Node, shapes: &Shapes) -> Option<u64> {
    let input = |position| shapes.dims(node.input(position)?);
    let output = || elements(shapes.dims(*node.outputs.first()?)?);
    match product(node.op_type())? {
        Product::Conv(weights) => output()?.checked_mul(elements(input(weights)?.get(1..)?)?),
        Product::ConvTranspose => elements(input(0)?)?.checked_mul(elements(input(1)?.get(1..)?)?),
        Product::MatMul => {
            let from_end = usize::from(node.onnx.int("transA").unwrap_or(0) != 0);
            let left = input(0)?;
            output()?.checked_mul(*left.iter().rev().nth(from_end).or(left.last())?)
        }
        Product::Einsum if node.inputs.len() == 1 => Some(0),
        Product::Einsum if node.inputs.len() == 2 => {
            output()?.checked_mul(contracted(node.onnx.text("equation")?, input(0)?)?)
        }
        Product::Recurrent => {
            elements(input(0)?.get(..2)?)?.checked_mul(elements(input(1)?)?.checked_add(elements(input(2)?)?)?)
        }
        Product::Attention => super::attention::macs(node, shapes),
        Product::Einsum | Product::Opaque => None,
    }
}

/// The input and output channels of a plain convolution, or the K and N of a matrix product.
pub fn channels(node: &Node, shapes: &Shapes) -> Option<[u64; 2]> {
    let (input, output) = (shapes.dims(node.input(0)?)?, shapes.dims(*node.outputs.first()?)?);
    match product(node.op_type())? {
        Product::Conv(_) if node.onnx.int("group").unwrap_or(1) == 1 => Some([*input.get(1)?, *output.get(1)?]),
        // Without weights its sizes are those of the data, which can't be padded.
        Product::MatMul if node.has_weights => Some([*input.last()?, *output.last()?]),
        _ => None,
    }
}

pub fn elements(dims: &[u64]) -> Option<u64> {
    dims.iter().try_fold(1_u64, |product, &dim| product.checked_mul(dim))
}

/// The size of what an Einsum sums over: the axes that both operands have and the result lacks.
fn contracted(equation: &str, left_dims: &[u64]) -> Option<u64> {
    let equation = equation.replace(' ', "");
    let (operands, result) = equation.split_once("->").unwrap_or((&equation, ""));
    let (left, right) = operands.split_once(',')?;
    let (head, tail) = left.split_once("...").unwrap_or((left, ""));
    let axes = head.chars().zip(left_dims).chain(tail.chars().rev().zip(left_dims.iter().rev()));
    let summed = axes.filter(|(axis, _)| right.contains(*axis) && !result.contains(*axis));
    elements(&summed.map(|(_, &size)| size).collect::<Vec<_>>())
}
