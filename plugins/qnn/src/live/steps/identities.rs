//! Operators that the NPU lacks, written in those that it has.

use super::subject::Subject;

pub fn step(subject: &Subject) -> Option<&'static str> {
    let is_lacking = match subject.op_type {
        // The provider knows these, and turns each one down for the NPU in its own way.
        "Asin" => subject.is_rejected_by_validator(),
        "Upsample" => true,
        "IsInf" | "ReduceProd" => subject.reason.contains("HTP backend"),
        _ => subject.is_missing(),
    };
    identity(subject.op_type).filter(|_| is_lacking)
}

fn identity(op_type: &str) -> Option<&'static str> {
    Some(match op_type {
        "Acos" => "Write it as 2 * Atan(Sqrt((1 - x) / (1 + x))).",
        "Acosh" => "Write it as Log(x + Sqrt(x * x - 1)).",
        "AffineGrid" => "Write it as a MatMul of a constant grid of (x, y, 1) with the transposed `theta`.",
        "Asin" => "Write it as Atan(x / Sqrt(1 - x * x)).",
        "Asinh" => "Write it as Sign(x) * Log(Abs(x) + Sqrt(x * x + 1)).",
        "Atanh" => "Write it as Log((1 + x) / (1 - x)) / 2.",
        "Binarizer" => "Write it as a Cast of Greater(x, threshold).",
        "Celu" => "Write it as alpha * Elu(x / alpha).",
        "Col2Im" => {
            "Write it as a ConvTranspose of the blocks, with a constant kernel that puts each channel in its place."
        }
        "Cosh" => "Write it as (Exp(x) + Exp(-x)) / 2.",
        "CumProd" => "For positive values, write it as Exp(CumSum(Log(x))).",
        "DFT" => "Write it as a MatMul with a constant matrix of cosines and sines.",
        "Dropout" => "Remove it, with its `mask` output: outside training it passes its input on.",
        "Erf" => {
            "Write it as Tanh(1.1284 * x + 0.1028 * x * x * x), which is within 0.001. If it is part of a GELU, use \
             Gelu."
        }
        "EyeLike" => "Replace it with a constant: its result depends only on its input's shape.",
        "GlobalLpPool" => "Write it as ReduceSum(Pow(Abs(x), p)) over the spatial axes, to the power of 1 / p.",
        "Hardmax" => "Write it as a Cast of Equal(ArgMax(x), a constant range along that axis).",
        "IsInf" => "Write it as Greater(Abs(x), 65504). That is the largest number of fp16, which the NPU computes in.",
        "ReduceL1" => "Write it as ReduceSum(Abs(x)).",
        "ReduceLogSum" => "Write it as Log(ReduceSum(x)).",
        "ReduceProd" => {
            "Split a short axis and multiply the parts. For positive values, Exp(ReduceSum(Log(x))) does too."
        }
        "ReduceSumSquare" => "Write it as ReduceSum(x * x).",
        "RNN" => "Unroll it: each step is a MatMul of the input and one of the state, an Add and the activation.",
        "Scatter" => "Use ScatterElements, its name since opset 11.",
        "Shrink" => "Write it as Where(Abs(x) > lambd, x - Sign(x) * bias, 0).",
        "Sinh" => "Write it as (Exp(x) - Exp(-x)) / 2.",
        "Size" => "Replace it with a constant: with fixed shapes, it has one value.",
        "Softsign" => "Write it as x / (1 + Abs(x)).",
        "SplitToSequence" => "Use Split, and read its outputs in place of the sequence's items.",
        "TensorScatter" => "Use ScatterND, with the places to write as its indices.",
        "Trilu" => "Write it as Where(mask, x, 0), with the triangle as a constant mask.",
        "Upsample" => "Use Resize, which replaced it in opset 10, with constant `scales`.",
        _ => return None,
    })
}
