//! What a model is fed.

use std::path::PathBuf;

use wmk_analysis::inputs::InputOptions;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Inputs")]
pub struct InputArguments {
    /// The value of the dynamic batch dimension [default: 1]
    #[arg(long, value_name = "N")]
    batch_size: Option<u64>,
    /// The value of a dynamic dimension; may be repeated [default: sequence 128, image 224]
    #[arg(long, value_name = "NAME=N", value_parser = parse_dim)]
    dim: Vec<(String, u64)>,
    /// Inputs by name, in place of seeded ones
    #[arg(long, value_name = "FILE.npz")]
    pub input_data: Option<PathBuf>,
}

impl InputArguments {
    pub fn options(&self) -> InputOptions {
        InputOptions { batch_size: self.batch_size, dims: self.dim.clone(), data: self.input_data.clone() }
    }
}

pub fn parse_dim(text: &str) -> Result<(String, u64), String> {
    let pair = text.rsplit_once('=').and_then(|(name, value)| Some((name.to_owned(), value.parse().ok()?)));
    pair.ok_or_else(|| "give a name and a whole number, such as sequence_length=64".to_owned())
}
