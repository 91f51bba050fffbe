//! The steps that put a node on the accelerator or bring its accuracy back, and the sentence for each.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A report stores only the sentence, so a remedy that is read from one is [`Said`](Self::Said).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String", into = "String")]
#[schemars(inline, with = "String", description = "")]
pub enum Remedy {
    // Placement
    Quantize,
    QuantizeTransformer,
    QuantizeTheRest,
    QuantizeUnsigned,
    StartFromExport,
    StartFromFloat,
    GiveSizes,
    FixInputShapes,
    FixShapesOrCheck,
    FoldShapes,
    /// With the plugin's own step for the one node at fault, if it has one.
    PadOrCut(Option<String>),
    LowerRank,
    ExportAsFloat32,
    ExportAsInt32,
    /// Around a node that is refused for this element type.
    CastAround(String),
    RemoveWeightsFromInputs,
    /// Of a merged decoder, whose branch this input picks.
    UseDecoderHalves(String),
    ExportBranch,
    Unroll,
    /// The nodes of this type.
    Rewrite(String),
    ReadCompilerLog,
    TurnConvolutions,
    /// A provider option, which names a file with this content.
    SetOption {
        key: String,
        content: String,
    },

    // Accuracy
    ScaleDown,
    RaiseFloor,
    KeepUnder32Bits,
    MendReference,
    KeepInFloat32,
    WidenRange,
    NarrowRange,
    /// Of a file that wmk didn't quantise, so that it can't try more bits.
    SearchForBits,
    /// One `--keep` or more, and the decibels that they were seen to gain.
    Keep(String, f64),
    /// More bits for this node alone were seen to gain nothing, or weren't tried.
    NotAlone {
        was_tried: bool,
    },
    QuantizeByChannel,
    CheckScales,
    CheckAttributes,
    SplitOutput,

    /// One that `wmk fix` carries out.
    ByFix(Box<Remedy>),
    /// The words of a plugin, a runtime or a stored report, which wmk can show but not apply.
    Said(String),
}

const SEARCH: &str = "`wmk fix` with --min-sqnr finds the layers that need more bits, and checks that they help.";

impl fmt::Display for Remedy {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let sentence = match self {
            Self::Quantize => "Quantise it statically: add `--precision int8`, with `--input-data` to calibrate on.",
            Self::QuantizeTransformer => {
                "Quantise it statically: add `--precision w8a16`, with `--input-data` to calibrate on. A transformer \
                 loses much of its accuracy with 8-bit activations."
            }
            Self::QuantizeTheRest => {
                "Quantise those nodes too, unless they need their precision, as those that `--precision` leaves do. Else \
                 run them before or after the model, or choose a chip that has fp16."
            }
            Self::QuantizeUnsigned => {
                "Quantise the float model again with uint8 or uint16 activations: `--precision int8` and `--precision \
                 w8a16` do, as does activation_type=QuantType.QUInt8 in ONNX Runtime's quantiser."
            }
            Self::StartFromExport => {
                "Start from the model as it was exported. To quantise that, add `--precision int8`, or give ONNX \
                 Runtime's quantiser QuantFormat.QDQ."
            }
            Self::StartFromFloat => {
                "Start from the float model, and run that as it is or quantise it statically with `--precision int8`."
            }
            Self::GiveSizes => "Give the sizes that your application uses, with --dim NAME=N.",
            Self::FixInputShapes => {
                "Fix every dimension before compiling: export with static shapes, or run `wmk perf` with --dim NAME=N."
            }
            Self::FixShapesOrCheck => {
                "Fix every input's dimensions. If they are fixed, shapes depend on values: `wmk check -m MODEL` names \
                 the nodes."
            }
            Self::FoldShapes => "Export the model with fixed shapes, or fold its shape arithmetic into constants.",
            Self::PadOrCut(Some(step)) => &format!("{step} {}", Self::PadOrCut(None)),
            Self::PadOrCut(None) => {
                "An NPU needs every shape when compiling. Give those nodes a fixed size, with padding and a mask; or cut \
                 the model after them, and fix the shapes of the second part."
            }
            Self::LowerRank => {
                "Merge axes that stay next to each other, or drop an axis of size 1 such as the batch, and reshape back after."
            }
            Self::ExportAsFloat32 => "Export them as float32.",
            Self::ExportAsInt32 => "Export them as int32.",
            Self::CastAround(element) => &format!(
                "Cast that input to a type that it takes, such as int32 or float32, and the result back to {element}."
            ),
            Self::RemoveWeightsFromInputs => {
                "Take them out of the inputs. In PyTorch, export with keep_initializers_as_inputs=False."
            }
            Self::UseDecoderHalves(input) => &format!(
                "This is a merged decoder, whose branch `{input}` picks. Use its two halves, which Optimum writes beside \
                 it: decoder_model.onnx and decoder_with_past_model.onnx."
            ),
            Self::ExportBranch => {
                "Export the branch that you need as a model of its own, or compute both and choose with Where."
            }
            Self::Unroll => "Unroll it for a fixed count, or export its body as a model and loop in your own code.",
            Self::Rewrite(op_type) => &format!(
                "Express the {op_type} in operators that the accelerator takes, or run it before or after the model."
            ),
            Self::ReadCompilerLog => {
                "Run again with -vv for its log, and try a smaller batch or the model at another precision."
            }
            Self::TurnConvolutions => {
                "Long 1-D convolutions can exhaust a compiler's memory. Write them as 2-D ones, with the length as height."
            }
            Self::SetOption { key, content } => &format!(
                "Write {content} into a file, and add `--ep-options {key}=FILE`. Your application must set that option \
                 too. `wmk fix --llm` saves a folder that has it."
            ),
            Self::ScaleDown => {
                "Scale its values down in the model, or keep this node and those that read it in float32. In each \
                 normalisation, divide the input by a power of two that brings it under 128, and epsilon by the square \
                 of that, which changes no result."
            }
            Self::RaiseFloor => {
                "Raise the floor or the epsilon to 1e-4, which float16 holds in full, or scale the values up."
            }
            Self::KeepUnder32Bits => {
                "Keep the values under 2^31, as by dividing before multiplying, or compute this before the model."
            }
            Self::MendReference => "Mend the reference or its inputs first: nothing after this node can be judged.",
            Self::KeepInFloat32 => {
                "Keep this node and its inputs in float32. Look for a divisor or an epsilon that rounds to 0, or a sum \
                 that overflows."
            }
            Self::WidenRange => "Recalibrate on inputs like these, so that the range covers the values.",
            Self::NarrowRange => {
                "Recalibrate on inputs like these. If a rare value widened the range, calibrate by percentile."
            }
            Self::SearchForBits => &format!("Start from the float model: {SEARCH}"),
            Self::Keep(flags, gain_db) => &format!("Add `{flags}`, which gained {gain_db:.1} dB in a trial."),
            Self::NotAlone { was_tried: true } => &format!("More bits for this node alone don't help. {SEARCH}"),
            Self::NotAlone { was_tried: false } => SEARCH,
            Self::QuantizeByChannel => "Its weights have one scale: quantise them by channel.",
            Self::CheckScales => "Check the scales of its weights and its bias, or quantise them again.",
            Self::CheckAttributes => {
                "Check that it has the same weights and attributes on both sides. If so, keep it at a higher precision."
            }
            Self::SplitOutput => "Make the parts outputs of their own, or keep this node in float or at 16 bits.",
            Self::ByFix(remedy) => &format!("{remedy} `wmk fix` does that for you."),
            Self::Said(words) => words,
        };
        out.write_str(sentence)
    }
}

impl Default for Remedy {
    fn default() -> Self {
        Self::Said(String::new())
    }
}

impl From<String> for Remedy {
    fn from(words: String) -> Self {
        Self::Said(words)
    }
}

impl From<Remedy> for String {
    fn from(remedy: Remedy) -> Self {
        remedy.to_string()
    }
}
