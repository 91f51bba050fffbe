//! How to get the model that is named.

use crate::run::models::ModelOptions;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Model")]
pub struct ModelArguments {}

impl ModelArguments {
    pub fn options(&self) -> ModelOptions {
        ModelOptions {}
    }
}
