//! Vendors' names for element types, as values of [`Operator::precision`](wmk_plugin_api::Operator::precision).

/// The precision of an element type as PyTorch (`c10::Half`), CANN (`DT_BF16`) or MIGraphX (`half`) spells it.
pub fn precision(element_type: &str) -> Option<&'static str> {
    let name = element_type.to_ascii_lowercase();
    Some(match name.trim_start_matches("c10::").trim_start_matches("dt_") {
        "double" | "float64" => "fp64",
        "float" | "float32" => "fp32",
        "half" | "float16" => "fp16",
        "bfloat16" | "bf16" => "bf16",
        "int4" | "uint4" => "int4",
        "int8" | "uint8" | "qint8" | "quint8" | "signed char" | "unsigned char" => "int8",
        "int16" | "uint16" | "short int" => "int16",
        "int32" | "uint32" | "int" => "int32",
        "int64" | "uint64" | "long int" | "long" | "__int64" => "int64",
        "bool" => "bool",
        _ => return None,
    })
}

/// The precision of a kernel's inputs, where its name states it. Tensile's matrix products do: the fourth part of
/// `Cijk_Alik_Bljk_HHS_BH` lists the types of the inputs (half), the output and the sums.
pub fn precision_of_kernel(name: &str) -> Option<&'static str> {
    match name.strip_prefix("Cijk_")?.split('_').nth(2)?.as_bytes() {
        [b'I', b'8', ..] => Some("int8"),
        // Eight-bit floating point, for which a report has no name.
        [_, b'8', ..] => None,
        [b'D', ..] => Some("fp64"),
        [b'S', ..] => Some("fp32"),
        [b'H', ..] => Some("fp16"),
        [b'B', ..] => Some("bf16"),
        _ => None,
    }
}
