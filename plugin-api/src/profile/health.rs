//! What was lost on the way, and what the user should be told.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Counts of what was read and lost. The host turns each loss into a finding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Health {
    /// Rows or records read.
    pub records: u64,
    /// Records of a kind that the plugin doesn't know.
    pub unknown: u64,
    /// Rows that could not be read: `skipped_rows`.
    pub skipped: u64,
    /// Events left out for a negative, reversed, non-finite or huge time: `skipped_rows`.
    pub invalid: u64,
    /// Records that the vendor's profiler lost before writing: `dropped_records`.
    pub dropped: u64,
    /// The capture is cut off: `truncated`.
    pub truncated: bool,
    /// How the profiled session failed, if the capture says that it did.
    pub failure: Option<String>,
}

/// Something that the user should know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name in snake case.
    pub code: String,
    /// How much it matters.
    pub severity: Severity,
    /// What was seen, with the evidence.
    pub message: String,
    /// What to do about it.
    pub advice: String,
    /// It is usual for this kind of capture, and changes no conclusion. Text shows it only with `--explain`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub routine: bool,
}

impl Finding {
    /// A finding of any severity.
    pub fn new(severity: Severity, code: &str, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { code: code.to_owned(), severity, message: message.into(), advice: advice.into(), routine: false }
    }

    /// A finding that needs no action.
    pub fn info(code: &str, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::new(Severity::Info, code, message, advice)
    }

    /// A note that is [`routine`](field@Self::routine).
    pub fn routine(code: &str, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { routine: true, ..Self::info(code, message, advice) }
    }

    /// A finding about lost time or doubtful figures.
    pub fn warning(code: &str, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, message, advice)
    }
}

/// The vendor's side of a finding that the host may raise, such as `host_bound`. The host alone decides whether it
/// does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Explanation {
    /// The code of the host's finding.
    pub code: String,
    /// What the capture shows of its cause. It follows the host's message, and may be empty.
    pub cause: String,
    /// What to do, in the framework's own terms. It replaces the host's general advice.
    pub step: String,
}

impl Explanation {
    /// An explanation of the finding with this code.
    pub fn new(code: &str, cause: impl Into<String>, step: impl Into<String>) -> Self {
        Self { code: code.to_owned(), cause: cause.into(), step: step.into() }
    }
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Part of the work failed.
    Error,
    /// Time is being lost, or figures are doubtful.
    Warning,
    /// Good to know.
    #[default]
    #[serde(other)]
    Info,
}
