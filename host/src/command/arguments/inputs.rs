//! What a model is fed.

use std::path::PathBuf;

use wmk_analysis::inputs::{InputOptions, Lengths, Preprocessing};

use crate::command::parse_positive;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Inputs")]
pub struct InputArguments {
    /// The value of the dynamic batch dimension [default: 1]
    #[arg(long, value_name = "N")]
    batch_size: Option<u64>,
    /// The value of a dynamic dimension; may be repeated [default: sequence 128, image 224]
    #[arg(long, value_name = "NAME=N", value_parser = parse_dim)]
    dim: Vec<(String, u64)>,
    /// One input's value, for all its elements or as a list A,B,C; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_input)]
    input: Vec<(String, String)>,
    /// Real samples: a folder of images or WAV files, a .txt file of lines, .npz or .npy files, or test_data_set folders
    #[arg(long, value_name = "FILE|FOLDER")]
    pub input_data: Option<PathBuf>,
    /// The repository or folder whose tokenizer or preprocessor prepares those samples [default: the model's own]
    #[arg(long, value_name = "REPO|FOLDER", requires = "input_data")]
    preprocessor: Option<PathBuf>,
    /// Without a preprocessor, subtract this from each pixel: one value, or R,G,B. Fractions such as 0.485 are of
    /// pixels from 0 to 1, and other values of 0 to 255 [default: 0]
    #[arg(long, value_name = "VALUES", value_delimiter = ',', value_parser = parse_finite, allow_negative_numbers = true)]
    #[arg(requires = "input_data", conflicts_with = "preprocessor")]
    mean: Vec<f64>,
    /// Then divide by this [default: 255, or 1 with --mean]
    #[arg(long, value_name = "VALUES", value_delimiter = ',', value_parser = parse_positive)]
    #[arg(requires = "input_data", conflicts_with = "preprocessor")]
    scale: Vec<f64>,
    /// Run a decoder with a KV cache as it is used: a prefill of the prompt, and one decode step
    #[arg(long)]
    llm: bool,
    /// The length of the prompt [default: 128]; for `fix`, of each chunk of it [default: 64]
    #[arg(long, value_name = "N", requires = "llm", value_parser = clap::value_parser!(u64).range(1..))]
    prompt_tokens: Option<u64>,
    /// The tokens in the cache during the decode step [default: as many as the prompt has]; for `fix`, the
    /// most that it holds [default: 1024]
    #[arg(long, value_name = "N", requires = "llm", value_parser = clap::value_parser!(u64).range(1..))]
    context: Option<u64>,
}

impl InputArguments {
    pub fn options(&self) -> InputOptions {
        InputOptions {
            batch_size: self.batch_size,
            dims: self.dim.clone(),
            data: self.input_data.clone(),
            preprocessing: Preprocessing {
                source: self.preprocessor.clone(),
                mean: self.mean.clone(),
                scale: self.scale.clone(),
            },
            values: self.input.clone(),
            llm: self.llm.then_some(Lengths { prompt_tokens: self.prompt_tokens, context: self.context }),
            ..InputOptions::default()
        }
    }
}

fn parse_finite(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(|| "give a number".to_owned())
}

fn parse_input(text: &str) -> Result<(String, String), String> {
    let pair = text.rsplit_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
    pair.ok_or_else(|| "give an input's name and a value, such as use_cache_branch=true".to_owned())
}

pub fn parse_dim(text: &str) -> Result<(String, u64), String> {
    let pair = text.rsplit_once('=').and_then(|(name, value)| Some((name.to_owned(), value.parse().ok()?)));
    pair.ok_or_else(|| "give a name and a whole number, such as sequence_length=64".to_owned())
}
