//! The element types that the NPU takes each operator on, as QNN 2.51's compiler answers for a single node.

use wmk_onnx::ElementType as Onnx;
use wmk_plugin_api::{DeviceLimits, ElementType};

use super::subject::Subject;

const BOOL: Onnx = Onnx::BOOL;
const I32: Onnx = Onnx::I32;
const I64: Onnx = Onnx::I64;
const U8: Onnx = Onnx::U8;
const U16: Onnx = Onnx::U16;
const U32: Onnx = Onnx::U32;

/// The NPU has these only as quantised tensors, so that it takes no Cast to or from them.
const NEVER_CAST: [Onnx; 3] = [Onnx::I8, Onnx::I16, U16];

/// ONNX Runtime puts Transposes around these, and moves them past a Cast to where they are refused in turn.
const CHANNELS_LAST: [&str; 4] = ["DepthToSpace", "MaxPool", "Resize", "SpaceToDepth"];

/// The types that it takes besides floats, or `None` for an operator that wasn't measured.
fn taken_types(op_type: &str) -> Option<&'static [Onnx]> {
    Some(match op_type {
        "ArgMin" | "DepthToSpace" | "Gemm" | "MatMul" | "MaxPool" | "Neg" | "Pad" | "Pow" | "PRelu" | "ReduceL2"
        | "ReduceMean" | "Relu" | "Resize" | "Sign" | "SpaceToDepth" => &[],
        "GatherND" => &[I32],
        "Abs" | "Add" | "Clip" | "CumSum" | "Div" | "Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual"
        | "ReduceMax" | "ReduceMin" | "ReduceSum" | "Sub" | "TopK" | "Where" => &[I32, I64],
        "ArgMax" | "Max" | "Min" | "Mul" => &[I32, I64, U32],
        "GatherElements" | "Split" | "Tile" => &[BOOL, I32, I64],
        "Transpose" => &[BOOL, I32, U32],
        "Concat" | "Expand" | "Gather" | "Identity" | "ScatterND" => &[BOOL, I32, I64, U32],
        "Slice" => &[BOOL, I32, I64, U8],
        "ScatterElements" => &[I32, I64, U8, U16],
        "Flatten" | "Reshape" | "Squeeze" | "Unsqueeze" => &[BOOL, I32, I64, U8, U32],
        _ => return None,
    })
}

pub struct Retyping {
    pub refused: ElementType,
    pub step: String,
}

pub fn retyping(subject: &Subject, limits: &DeviceLimits) -> Option<Retyping> {
    let op_type = subject.op_type;
    if op_type == "Cast" {
        return of_cast(subject);
    }
    let taken = taken_types(op_type)?;
    let positions: &[usize] = match op_type {
        "Pow" => &[0, 1],
        "Where" => &[1],
        _ => &[0],
    };
    let elements = positions.iter().filter_map(|&position| subject.operand(position)?.element);
    let (element, refused) = elements.filter(|it| !taken.contains(it)).find_map(|it| Some((it, as_integer(it)?)))?;
    let takes_integers = taken.contains(&I32);
    let step = match op_type {
        "Identity" => "Remove it, and use its input in place of its output.".to_owned(),
        "Neg" if matches!(element, I32 | I64) => "Multiply by -1 instead: the NPU takes Mul on integers.".to_owned(),
        _ if !takes_integers && limits.quantized_only => return None,
        _ if NEVER_CAST.contains(&element) || CHANNELS_LAST.contains(&op_type) => {
            widened(element, if takes_integers { I32 } else { Onnx::F32 })
        }
        _ if takes_integers => {
            format!("Cast the {op_type}'s {element} data to int32, and its result back where that was {element} too.")
        }
        _ => {
            let route = if element == I64 { ", by way of int32" } else { "" };
            format!(
                "Cast the {op_type}'s {element} data to float32, and its result back where that was {element} \
                 too{route}. \
                 The NPU computes floats in fp16, which is exact for integers up to 2048."
            )
        }
    };
    Some(Retyping { refused, step })
}

fn of_cast(subject: &Subject) -> Option<Retyping> {
    let from = subject.operand(0)?.element?;
    let to = Onnx(subject.int("to")?.try_into().ok()?);
    if let Some(narrow) = [from, to].into_iter().find(|element| NEVER_CAST.contains(element)) {
        return Some(Retyping { refused: as_integer(narrow)?, step: widened(narrow, I32) });
    }
    let (between, refused) = match (from, to) {
        (Onnx::F32 | Onnx::F16 | BOOL | U8, I64) => (I32, to),
        (Onnx::F16, BOOL | U8 | U32) => (Onnx::F32, to),
        (U32, Onnx::F16) => (Onnx::F32, from),
        _ => return None,
    };
    let step = format!("Cast from {from} to {between} first, and from that to {to}.");
    Some(Retyping { refused: as_integer(refused)?, step })
}

fn widened(element: Onnx, wider: Onnx) -> String {
    format!(
        "Use {wider} for these {element} tensors throughout, in the model's inputs and outputs too. Casts around the \
         node are not enough."
    )
}

/// The host knows from the limits that uint64 is taken nowhere.
fn as_integer(element: Onnx) -> Option<ElementType> {
    Some(match element {
        BOOL => ElementType::Bool,
        Onnx::I8 => ElementType::I8,
        Onnx::I16 => ElementType::I16,
        I32 => ElementType::I32,
        I64 => ElementType::I64,
        U8 => ElementType::U8,
        U16 => ElementType::U16,
        U32 => ElementType::U32,
        _ => return None,
    })
}
