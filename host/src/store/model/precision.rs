//! `--precision` and `--keep`: what a float model can be made into.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::units;

use super::Model;
use crate::system::console;

/// The script holds the model as one protobuf message, which can't pass 2 GiB, and calibration adds nodes to it.
const MAX_MODEL_BYTES: u64 = 2_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub enum Precision {
    /// The model as it was given.
    #[default]
    Original,
    Fp16,
    Int8,
    /// 8-bit weights and 16-bit activations.
    W8a16,
    /// 4-bit weights, and activations in float.
    Int4,
}

impl Precision {
    /// Whether its activations are, too.
    pub fn is_quantized(self) -> bool {
        matches!(self, Self::Int8 | Self::W8a16)
    }

    /// The width of the weights, where only they are quantised. A language model's activations don't survive 8 bits.
    pub fn weight_bits(self, is_llm: bool) -> Option<u8> {
        match self {
            Self::Int4 => Some(4),
            Self::Int8 if is_llm => Some(8),
            _ => None,
        }
    }
}

impl FromStr for Precision {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "original" | "fp32" => Ok(Self::Original),
            "fp16" => Ok(Self::Fp16),
            "int8" => Ok(Self::Int8),
            "int4" => Ok(Self::Int4),
            "w8a16" => Ok(Self::W8a16),
            _ => Err(format!(
                "`{text}` is not a precision; give fp16, int8, w8a16, int4, or fp32 for the model as it is"
            )),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The user's own word on the nodes or modules that `glob` names.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Keep {
    pub glob: String,
    pub precision: Precision,
}

impl FromStr for Keep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.rsplit_once('=').filter(|(glob, _)| !glob.is_empty());
        let (glob, precision) = parts.ok_or("give GLOB=PRECISION, such as 'layer1*=w8a16'")?;
        Ok(Self { glob: glob.to_owned(), precision: precision.parse()? })
    }
}

/// Whether `model` has to be converted to be at `precision`. An error says why it can't be.
pub fn needs_conversion(model: &Model, precision: Precision) -> Result<bool> {
    needs_conversion_within(model, precision, MAX_MODEL_BYTES)
}

pub(super) fn needs_conversion_within(model: &Model, precision: Precision, most_bytes: u64) -> Result<bool> {
    if precision == Precision::Original {
        return Ok(false);
    }
    let stored = model.describe().precision;
    if stored.as_ref().is_some_and(|stored| stored.has(precision.to_string().into())) {
        console::note(&format!("{} is {precision} already, and is used as it is", model.name));
        return Ok(false);
    }
    let refusal = |why: String| Error::usage(format!("cannot make {} {precision}: {why}", model.name));
    let start_from_float = "Give --precision the fp32 ONNX model that it was made from.";
    let size = model.bytes();
    match (&model.format, stored) {
        (Some(format), _) => Err(refusal(format!("it is {}, not ONNX", format.title)).advise(start_from_float)),
        (_, Some(stored)) if stored != wmk_analysis::report::Precision::Fp(32) => {
            Err(refusal(format!("it is {stored} already")).advise(start_from_float))
        }
        _ if model.onnx.graph.nodes.iter().any(|node| node.op_type == "EPContext") => {
            Err(refusal("it is compiled already".to_owned()).advise(start_from_float))
        }
        _ if size > most_bytes => {
            Err(refusal(format!("it takes {}, and the limit is 2 GB", units::bytes(size as f64)))
                .advise("Convert it with ONNX Runtime's tools yourself. `--precision int4` has no such limit."))
        }
        _ => Ok(true),
    }
}
