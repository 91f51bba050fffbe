//! The element types that wmk can feed to a model, as ONNX and as plugins name them.

use wmk_onnx::ElementType as Onnx;
use wmk_plugin_api::ElementType;

const PAIRS: [(Onnx, ElementType); 13] = [
    (Onnx::F32, ElementType::F32),
    (Onnx::F16, ElementType::F16),
    (Onnx::BF16, ElementType::Bf16),
    (Onnx::F64, ElementType::F64),
    (Onnx::I8, ElementType::I8),
    (Onnx::I16, ElementType::I16),
    (Onnx::I32, ElementType::I32),
    (Onnx::I64, ElementType::I64),
    (Onnx::U8, ElementType::U8),
    (Onnx::U16, ElementType::U16),
    (Onnx::U32, ElementType::U32),
    (Onnx::U64, ElementType::U64),
    (Onnx::BOOL, ElementType::Bool),
];

pub fn element_of(onnx: Onnx) -> Option<ElementType> {
    PAIRS.into_iter().find(|(known, _)| *known == onnx).map(|(_, element)| element)
}

pub fn onnx_element(element: ElementType) -> Onnx {
    PAIRS.into_iter().find(|(_, known)| *known == element).map_or(Onnx::UNDEFINED, |(onnx, _)| onnx)
}

/// In bytes, for one of these types.
pub fn size_of_element(element: ElementType) -> usize {
    element.size().unwrap_or(1)
}
