//! Errors that cross the plugin boundary.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The result of a plugin call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The kind decides `wmk`'s exit status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The files are not in a format of this plugin. Exit status 2.
    NotMine,
    /// The format is this plugin's, but the file is damaged or unreadable. Exit status 2.
    Broken,
    /// The format is recognised but not read; the message says how to get one that is. Exit status 2.
    NeedsConversion,
    /// The input is past a stated limit. Exit status 2.
    Limit,
    /// The request, an option or the model is wrong. Exit status 2.
    Invalid,
    /// A runtime or device is missing. Exit status 3.
    Unavailable,
    /// The plugin doesn't know the verb. Exit status 3.
    Unsupported,
    /// The capture is sound, but holds nothing to profile. Exit status 4.
    Empty,
    /// The plugin panicked. Exit status 4.
    Panic,
    /// The run failed, or the kind is from a later protocol. Exit status 4.
    #[default]
    #[serde(other)]
    Failed,
}

/// A typed failure, with a message that says what, why and what to do next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// What went wrong.
    pub kind: ErrorKind,
    /// Shown to the user as it is. An error about a file names the file, and the line or offset.
    pub message: String,
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),*) => {$(
        #[doc = concat!("An error of kind [`ErrorKind::", stringify!($kind), "`].")]
        pub fn $name(message: impl Into<String>) -> Self {
            Self::new(ErrorKind::$kind, message)
        }
    )*};
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    constructors!(
        not_mine => NotMine, broken => Broken, needs_conversion => NeedsConversion, limit => Limit, invalid => Invalid,
        unavailable => Unavailable, unsupported => Unsupported, empty => Empty, failed => Failed
    );

    /// A file that could not be read.
    pub fn io(path: &Path, error: &std::io::Error) -> Self {
        Self::broken(format!("cannot read {}: {error}", path.display()))
    }
}
