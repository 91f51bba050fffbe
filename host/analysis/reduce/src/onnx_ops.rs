//! What wmk knows of ONNX operators by their type. "Product" stands for a convolution or a matrix product: the
//! operators that do nearly all of a model's arithmetic.

/// How a product's multiply-accumulates follow from its shapes.
#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    /// The position of the weights among its inputs.
    Conv(usize),
    ConvTranspose,
    MatMul,
    Einsum,
    Recurrent,
    /// Fused attention, with or without its projections and a KV cache.
    Attention,
    /// It holds products that its shapes don't give away.
    Opaque,
}

pub fn product(op_type: &str) -> Option<Product> {
    Some(match op_type {
        "Conv" | "ConvInteger" | "FusedConv" => Product::Conv(1),
        "QLinearConv" => Product::Conv(3),
        "ConvTranspose" => Product::ConvTranspose,
        "MatMul" | "MatMulInteger" | "QLinearMatMul" | "MatMulNBits" | "MatMulBnb4" | "FusedMatMul" => Product::MatMul,
        "DynamicQuantizeMatMul" | "MatMulIntegerToFloat" | "Gemm" | "FusedGemm" | "QGemm" => Product::MatMul,
        "Einsum" => Product::Einsum,
        "LSTM" | "GRU" | "RNN" => Product::Recurrent,
        "Attention" | "QAttention" | "MultiHeadAttention" | "GroupQueryAttention" => Product::Attention,
        "EPContext" | "DeformConv" | "DynamicQuantizeLSTM" | "MoE" | "QMoE" => Product::Opaque,
        _ if op_type.ends_with("Attention") => Product::Opaque,
        _ => return None,
    })
}

/// They give a tensor another shape, and move nothing.
pub const VIEWS: &[&str] = &["Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"];

/// They read no more of their first input than they write.
pub const SELECTIONS: &[&str] = &["Gather", "GatherBlockQuantized", "GatherElements", "GatherND", "Slice"];

/// Their output holds the values of their first input.
pub const KEEP_VALUES: &[&str] =
    &["Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"];

/// Runtimes drop them even when told not to optimise. Their output has the shape of their input.
pub const DROPPABLE: &[&str] = &["Cast", "Dropout", "Identity"];

/// They read a tensor's shape, and none of its values.
pub const SHAPE_READERS: &[&str] = &["Shape", "Size"];

/// They run their body more than once.
pub const LOOPS: &[&str] = &["Loop", "Scan"];

/// They stand around each operator of a statically quantised model.
pub const QDQ: &[&str] = &["DequantizeLinear", "QuantizeLinear"];

/// What a fused product can do to its result on the way out.
pub const EPILOGUES: &[&str] = &[
    "Add",
    "BatchNormalization",
    "Cast",
    "Clip",
    "Div",
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Mul",
    "QuantizeLinear",
    "Relu",
    "Sigmoid",
    "Sub",
    "Tanh",
];

/// What a fused product can do to its operands on the way in.
pub const PROLOGUES: &[&str] = &["DequantizeLinear", "Div", "DynamicQuantizeLinear", "Mul", "Pad", "Transpose"];

/// They end a fusion: what follows them belongs to the next operator.
pub const NEVER_APPENDED: &[&str] = &["DequantizeLinear", "DynamicQuantizeLinear", "Flatten", "Reshape"];

/// What dynamic quantisation writes, and what runtimes fuse that into.
pub const DYNAMIC_QUANTIZATION: &[&str] = &[
    "ConvInteger",
    "DynamicQuantizeLSTM",
    "DynamicQuantizeLinear",
    "DynamicQuantizeMatMul",
    "MatMulInteger",
    "MatMulIntegerToFloat",
    "QAttention",
];

/// Whether it works out its scales on every run. An integer product doesn't: a runtime fuses static pairs into
/// MatMulIntegerToFloat too.
pub fn computes_scales(op_type: &str) -> bool {
    op_type.starts_with("DynamicQuantize")
}

/// The size of their output depends on the values of their data.
pub const DATA_DEPENDENT_SIZE: &[&str] =
    &["Compress", "Loop", "NonMaxSuppression", "NonZero", "SplitToSequence", "Unique"];

/// Their output has the shape of their first input, whatever the shapes of the others.
pub const SHAPED_LIKE_FIRST_INPUT: &[&str] = &["CastLike", "ScatterElements", "ScatterND"];

/// The positions of the inputs whose *values* decide the shape of an operator's output.
pub fn shape_operands(op_type: &str) -> &'static [usize] {
    match op_type {
        "ConstantOfShape" => &[0],
        "Range" => &[0, 1, 2],
        "Expand" | "OneHot" | "Pad" | "Reshape" | "Split" | "Squeeze" | "Tile" | "TopK" | "Unsqueeze" | "Upsample" => {
            &[1]
        }
        "Resize" => &[2, 3],
        "Slice" => &[1, 2, 3, 4],
        _ => &[],
    }
}

/// As [`shape_operands`], with those that are settings in nearly every model, such as a reduction's axes.
pub fn settings(op_type: &str) -> &'static [usize] {
    match op_type {
        "BlackmanWindow" | "HammingWindow" | "HannWindow" => &[0],
        "MelWeightMatrix" => &[0, 1],
        "AffineGrid" | "CenterCropPad" => &[1],
        "Col2Im" | "DFT" => &[1, 2],
        "MaxUnpool" => &[2],
        "Pad" | "STFT" => &[1, 3],
        _ if op_type.starts_with("Reduce") => &[1],
        _ => shape_operands(op_type),
    }
}

/// Whether it gives other results in each run.
pub fn is_random(op_type: &str) -> bool {
    op_type.starts_with("Random") || matches!(op_type, "Bernoulli" | "Multinomial")
}
