//! How to get the model that is named.

use std::path::PathBuf;

use crate::run::models::ModelOptions;
use crate::store::model::Precision;
use crate::store::model::precision::Keep;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Model")]
pub struct ModelArguments {
    /// Export a Transformers or timm checkpoint that has no ONNX file, without asking first
    #[arg(long)]
    export: bool,
    /// Convert the fp32 model first: fp16, int8, w8a16, or int4 for weights only. Activations are calibrated on --input-data
    #[arg(long, value_name = "PRECISION")]
    precision: Option<Precision>,
    /// With --precision, give the nodes or modules that GLOB names this one: fp32, w8a16 or int8; may be repeated
    #[arg(long, value_name = "GLOB=PRECISION")]
    keep: Vec<Keep>,
    /// The branch, tag or commit of a Hugging Face repository, like OWNER/NAME@REV [default: main]
    #[arg(long, value_name = "REV")]
    revision: Option<String>,
    /// Use this Python for --export, --precision and --input-data, instead of installing one. wmk doesn't change it [env: WMK_PYTHON]
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
}

impl ModelArguments {
    pub fn options(&self) -> ModelOptions {
        let from_variable = || std::env::var_os("WMK_PYTHON").filter(|path| !path.is_empty()).map(PathBuf::from);
        ModelOptions {
            export: self.export,
            wants_genai: false,
            precision: self.precision.unwrap_or_default(),
            keep: self.keep.clone(),
            is_judged: false,
            revision: self.revision.clone(),
            python: self.python.clone().or_else(from_variable),
        }
    }
}
