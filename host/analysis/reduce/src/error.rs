//! Failures, and the exit status that each one gives.

use std::fmt;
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

/// What went wrong and why, and what to do next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub status: Status,
    pub message: String,
    /// The next step, and any detail. It may have several lines.
    pub advice: Option<String>,
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)?;
        self.advice.iter().try_for_each(|advice| write!(formatter, "\n{advice}"))
    }
}

impl Error {
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), advice: None }
    }

    pub fn gate(message: impl Into<String>) -> Self {
        Self::new(Status::Gate, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Status::Usage, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Status::Unavailable, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Status::Failed, message)
    }

    /// Adds a line of advice, after any that it has.
    pub fn advise(self, line: impl Into<String>) -> Self {
        let lines: Vec<String> = self.advice.into_iter().chain([line.into()]).collect();
        Self { advice: Some(lines.join("\n")), ..self }
    }

    /// Its advice, or `usual` if it has none.
    pub fn advice_or<'a>(&'a self, usual: &'a str) -> &'a str {
        self.advice.as_deref().unwrap_or(usual)
    }

    pub fn unreadable(path: &Path, cause: impl fmt::Display) -> Self {
        Self::usage(format!("cannot read {}: {cause}", path.display()))
    }

    pub fn unwritable(path: &Path, cause: impl fmt::Display) -> Self {
        Self::usage(format!("cannot write {}: {cause}", path.display()))
    }

    /// Names the step that failed.
    pub fn during(self, step: impl fmt::Display) -> Self {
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
        // The protocol has one text: the cause on its first line, and the next step after that.
        match error.message.split_once('\n') {
            Some((cause, advice)) => Self::new(status, cause).advise(advice),
            None => Self::new(status, error.message),
        }
    }
}
