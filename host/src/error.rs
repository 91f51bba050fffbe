//! Failures, and the exit status that each one gives.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::ErrorKind;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why `wmk` exits as it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// A gate that the user set has failed.
    Gate = 1,
    /// Bad usage or unreadable input.
    Usage = 2,
    /// A plugin, runtime or device is missing.
    Unavailable = 3,
    /// The run failed, the plugin crashed or timed out, or the profile came back empty.
    #[default]
    #[serde(other)]
    Failed = 4,
}

/// A message that says what went wrong, why, and what to do next. Lines after the first give detail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub status: Status,
    pub message: String,
}

impl Error {
    pub fn gate(message: impl Into<String>) -> Self {
        Self { status: Status::Gate, message: message.into() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self { status: Status::Usage, message: message.into() }
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self { status: Status::Unavailable, message: message.into() }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self { status: Status::Failed, message: message.into() }
    }

    pub fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self::usage(format!("cannot read {}: {cause}", path.display()))
    }

    pub fn unwritable(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self::usage(format!("cannot write {}: {cause}", path.display()))
    }

    /// Names the step that failed.
    pub fn during(self, step: impl std::fmt::Display) -> Self {
        Self { message: format!("{step}: {}", self.message), ..self }
    }
}

impl From<wmk_plugin_api::Error> for Error {
    fn from(error: wmk_plugin_api::Error) -> Self {
        use ErrorKind::*;
        let status = match error.kind {
            NotMine | Broken | NeedsConversion | Limit | Invalid => Status::Usage,
            Unavailable | Unsupported => Status::Unavailable,
            _ => Status::Failed,
        };
        Self { status, message: error.message }
    }
}
