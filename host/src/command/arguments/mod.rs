//! Groups of flags that several commands share. Each turns into a plain struct, so that clap stops here.

mod goals;
mod inputs;
mod model;
mod running;

pub use goals::GoalArguments;
pub use inputs::{InputArguments, parse_dim};
pub use model::ModelArguments;
pub use running::{HostArguments, LimitArguments, RunArguments, TagArguments};
