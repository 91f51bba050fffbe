//! Element types, from OpenVINO's several spellings to the report's.

/// Reads `f16` and `FP16` from kernels and properties, and `si32` and `ui8` from the NPU's tensors.
pub fn of(spelling: &str) -> Option<&'static str> {
    Some(match spelling.to_ascii_lowercase().as_str() {
        "f64" | "fp64" => "fp64",
        "f32" | "fp32" => "fp32",
        "f16" | "fp16" => "fp16",
        "bf16" => "bf16",
        "i4" | "u4" | "si4" | "ui4" => "int4",
        "i8" | "u8" | "si8" | "ui8" => "int8",
        "i16" | "u16" | "si16" | "ui16" => "int16",
        "i32" | "u32" | "si32" | "ui32" => "int32",
        "i64" | "u64" | "si64" | "ui64" => "int64",
        "bool" | "boolean" => "bool",
        _ => return None,
    })
}
