//! Attributes, modes, optional operands and forms of quantisation that the NPU refuses in operators that it has.

use super::subject::Subject;

struct Rule {
    op_types: &'static [&'static str],
    /// Whether the reason or the node shows the fault.
    applies: fn(&Subject) -> bool,
    step: &'static str,
}

pub fn steps<'a>(subject: &'a Subject) -> impl Iterator<Item = &'static str> + 'a {
    let is_due = |rule: &&Rule| rule.op_types.contains(&subject.op_type) && (rule.applies)(subject);
    RULES.iter().filter(is_due).map(|rule| rule.step)
}

fn is_dilated(it: &Subject) -> bool {
    it.ints("dilations").iter().any(|&dilation| dilation > 1)
}

const RULES: &[Rule] = &[
    Rule {
        op_types: &["ArgMax", "ArgMin"],
        applies: |it| it.reason.contains("select_last_index"),
        step: "Set `select_last_index` to 0. Only ties change: the first of them wins.",
    },
    Rule {
        op_types: &["Attention"],
        applies: |it| it.operand(3).is_some_and(|mask| mask.element == Some(wmk_onnx::ElementType::BOOL)),
        step: "Give it a float mask to add: Where(mask, 0, -10000).",
    },
    Rule {
        op_types: &["Attention"],
        applies: |it| it.int("softmax_precision").is_some(),
        step: "Remove `softmax_precision`.",
    },
    Rule {
        op_types: &["Attention"],
        applies: |it| it.operand(6).is_some(),
        step: "Leave out `nonpad_kv_seqlen`, and hide the padding with a float mask.",
    },
    Rule {
        op_types: &["AveragePool"],
        applies: is_dilated,
        step: "Write it as a Conv with the same dilations, one group for each channel, and constant weights of 1 / \
               the window's size.",
    },
    Rule {
        op_types: &["MaxPool"],
        applies: is_dilated,
        step: "Write it as a Max of Slices, one for each place in the window.",
    },
    Rule {
        op_types: &["AveragePool", "MaxPool"],
        applies: |it| it.int("ceil_mode") == Some(1) && it.is_rejected_by_validator(),
        step: "Set `ceil_mode` to 0. If the output then shrinks, add to the `pads` at the end.",
    },
    Rule { op_types: &["MaxPool"], applies: |it| it.output_count() > 1, step: "Drop its `Indices` output." },
    Rule {
        op_types: &["MaxPool"],
        applies: |it| it.ints("kernel_shape").len() == 3 && !is_dilated(it),
        step: "Pool in two 2D steps, reshaping between them: over height and width, and then over depth.",
    },
    Rule {
        op_types: &["LpPool"],
        applies: |it| it.reason.contains("LpPool") && !is_dilated(it),
        step: "Write it as AveragePool(Pow(Abs(x), p)) times the window's size, to the power of 1 / p.",
    },
    Rule {
        op_types: &["LpNormalization"],
        applies: |it| it.int("p") == Some(1),
        step: "Write it as x / ReduceSum(Abs(x)) along its axis.",
    },
    Rule {
        op_types: &["BatchNormalization"],
        applies: |it| it.output_count() > 1,
        step: "Export the model for inference, so that `training_mode` is 0 and the node has one output.",
    },
    Rule {
        op_types: &["BatchNormalization", "InstanceNormalization"],
        applies: |it| it.reason.contains("input ranks"),
        step: "Reshape its input to 4 dimensions, keeping the batch and the channels apart, and reshape back after.",
    },
    Rule {
        op_types: &["RMSNormalization", "SimplifiedLayerNormalization", "Softplus"],
        applies: |it| it.reason.contains("input rank"),
        step: "Merge the leading axes so that its input has 4 dimensions, and reshape back after.",
    },
    Rule {
        op_types: &["LayerNormalization"],
        applies: |it| it.output_count() > 1,
        step: "Drop its `Mean` and `InvStdDev` outputs.",
    },
    Rule {
        op_types: &["LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"],
        applies: |it| it.reason.contains(" last ") || it.output_count() > 1 && it.normalises_several_axes(),
        step: "Merge the normalised axes into one, in its weights too, set `axis` to -1, and reshape back after.",
    },
    Rule {
        op_types: &["ConvTranspose"],
        applies: is_dilated,
        step: "Set `dilations` to 1, and spread the kernel out with zeros instead.",
    },
    Rule {
        op_types: &["ConvTranspose"],
        applies: |it| it.reason.contains("axis == 1"),
        step: "Quantise its weight per channel on axis 1, which holds a ConvTranspose's output channels, or per \
               tensor.",
    },
    Rule {
        op_types: &["Conv"],
        applies: |it| it.reason.contains("axis == 0"),
        step: "Quantise its weight per channel on axis 0, which holds a Conv's output channels, or per tensor.",
    },
    Rule {
        op_types: &["Conv", "ConvTranspose", "Gemm", "InstanceNormalization", "MatMul"],
        applies: |it| it.reason.contains("inputs only support per-tensor"),
        step: "Quantise its activations per tensor: only a constant weight may have a scale for each channel.",
    },
    Rule {
        op_types: &["DequantizeLinear", "QuantizeLinear"],
        applies: |it| it.reason.contains("standalone") && it.reason.contains("per-channel"),
        step: "Quantise this tensor per tensor: only the weight of a quantised convolution or product may have a \
               scale for each channel.",
    },
    Rule {
        op_types: &["Add", "Mul", "Sub"],
        applies: |it| it.is_rejected_by_validator() && matches!(it.quantized_bits(), Some([8, 16] | [16, 8])),
        step: "Quantise its 8-bit input to uint16, as the other is.",
    },
    Rule {
        op_types: &["MatMul"],
        applies: |it| it.is_rejected_by_validator() && it.quantized_bits() == Some([8, 16]),
        step: "Put its 8-bit input second: write a @ b as the Transpose of Transpose(b) @ Transpose(a), before \
               quantising.",
    },
    Rule {
        op_types: &["Gemm"],
        applies: |it| it.reason.contains("FullyConnected Op"),
        step: "Write it as MatMul and Add, with `alpha` and `beta` as Muls or folded into the weights.",
    },
    Rule {
        op_types: &["MatMulNBits"],
        applies: |it| it.reason.contains("bits=") || it.reason.contains("block_size"),
        step: "Quantise its weight to 4 or 8 bits, in blocks of 32.",
    },
    Rule {
        op_types: &["MatMulNBits"],
        applies: |it| it.operand(5).is_some(),
        step: "Take its `bias` out into an Add after it.",
    },
    Rule {
        op_types: &["MatMulNBits"],
        applies: |it| it.reason.contains("expecting 3D"),
        step: "Reshape its input to 3 dimensions, and reshape back after.",
    },
    Rule {
        op_types: &["CastLike"],
        applies: |it| it.reason.contains("only for its type"),
        step: "Replace it with a Cast to that type.",
    },
    Rule {
        op_types: &["Einsum"],
        applies: |it| it.reason.contains("unsupported equation"),
        step: "Write this equation with Transpose, Reshape and MatMul, or with Mul and ReduceSum.",
    },
    Rule {
        op_types: &["GridSample"],
        applies: |it| it.reason.contains("support mode"),
        step: "Use the linear or the nearest `mode`. That changes the result, so compare the outputs.",
    },
    Rule {
        op_types: &["Resize"],
        applies: |it| it.int("antialias") == Some(1),
        step: "Set `antialias` to 0. That changes the result where it shrinks, so compare the outputs.",
    },
    Rule {
        op_types: &["Resize"],
        applies: |it| it.text("coordinate_transformation_mode") == Some("half_pixel_symmetric"),
        step: "Set `coordinate_transformation_mode` to half_pixel, which is the same wherever the scaled size is \
               whole.",
    },
    Rule {
        op_types: &["Resize"],
        applies: |it| it.text("coordinate_transformation_mode") == Some("tf_crop_and_resize"),
        step: "Use GridSample, with a grid that spans the region.",
    },
    Rule {
        op_types: &["Resize"],
        applies: |it| it.reason.contains("nearest_mode") || it.reason.contains("round_prefer_ceil"),
        step: "Set `nearest_mode` to floor and `coordinate_transformation_mode` to asymmetric. That can move the \
               result by a pixel.",
    },
    Rule {
        op_types: &["Resize"],
        applies: |it| it.reason.contains("spatial dimensions"),
        step: "Transpose or reshape its input so that the first two axes keep their sizes, and undo that after.",
    },
    Rule {
        op_types: &["Pad"],
        applies: |it| it.operand(3).is_some(),
        step: "Leave out `axes`, and give `pads` for every axis.",
    },
    Rule {
        op_types: &["Pad"],
        applies: |it| it.text("mode") == Some("wrap"),
        step: "Write it as a Concat of the input and Slices of its two ends.",
    },
    Rule {
        op_types: &["CumSum"],
        applies: |it| it.int("exclusive") == Some(1),
        step: "Set `exclusive` to 0, and subtract the input from the result.",
    },
    Rule {
        op_types: &["CumSum"],
        applies: |it| it.int("reverse") == Some(1),
        step: "Set `reverse` to 0, and compute ReduceSum(x) - CumSum(x) + x.",
    },
    Rule {
        op_types: &["Mod"],
        applies: |it| it.int("fmod") == Some(1),
        step: "Write it as Sign(x) * (Abs(x) - Abs(y) * Floor(Abs(x / y))).",
    },
    Rule {
        op_types: &["Max", "Mean", "Min", "Sum"],
        applies: |it| it.reason.contains("at least"),
        step: "Remove it: with one input, it passes that input on.",
    },
    Rule {
        op_types: &["ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"],
        applies: |it| {
            it.reason.contains("NoOp") || it.int("noop_with_empty_axes") == Some(1) && it.operand(1).is_none()
        },
        step: "Remove it: with no axes and `noop_with_empty_axes`, it passes its input on.",
    },
    Rule {
        op_types: &["GRU", "LSTM"],
        applies: |it| it.reason.contains("sequence_length") || it.reason.contains("sequence length"),
        step: "Leave out `sequence_lens`, and give every sequence the full length.",
    },
    Rule {
        op_types: &["GRU", "LSTM"],
        applies: |it| it.reason.contains("clip for"),
        step: "Remove `clip`. That changes the result wherever a gate's input passed it.",
    },
];
