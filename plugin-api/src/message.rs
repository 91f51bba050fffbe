//! The control lane: JSON requests from the host, and JSON messages from the plugin.

use std::path::PathBuf;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::{Compile, Devices, Environment, Error, Finding, Finish, Inspect, Open, PROTOCOL, Profile, Run, Targets};

/// A request as it crosses the boundary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Envelope {
    /// The host's protocol version.
    #[schemars(with = "String")]
    pub protocol: Version,
    /// The most detailed level of log that the host wants.
    #[serde(default)]
    pub log_level: LogLevel,
    /// The verb and its fields.
    #[serde(flatten)]
    pub request: Request,
}

impl Envelope {
    /// Wraps `request` for this crate's protocol.
    pub fn new(request: Request, log_level: LogLevel) -> Self {
        Self { protocol: PROTOCOL, log_level, request }
    }
}

/// What the host asks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "verb", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Request {
    /// Answered with the [`Manifest`](crate::Manifest).
    Describe,
    /// Answered with [`SamplesWritten`](crate::SamplesWritten).
    Samples(Samples),
    /// Answered with [`Probed`].
    Probe(Probe),
    /// Answered with batches and profiles, then [`Imported`].
    Import(Import),
    /// Answered with [`DevicesFound`](crate::DevicesFound).
    Devices(Devices),
    /// Answered with [`Opened`](crate::Opened).
    Open(Open),
    /// Answered with [`Ran`](crate::Ran).
    Run(Run),
    /// Answered with [`Finished`](crate::Finished).
    Finish(Finish),
    /// Answered with [`TargetsFound`](crate::TargetsFound).
    Targets(Targets),
    /// Answered with [`Compiled`](crate::Compiled).
    Compile(Compile),
    /// Answered with [`WorkerEnvironment`](crate::WorkerEnvironment).
    Environment(Environment),
    /// Answered with [`Inspected`](crate::Inspected).
    Inspect(Inspect),
    /// A verb of a later protocol, answered with [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported).
    #[serde(other)]
    Unknown,
}

/// Asks for the plugin's sample captures, which `wmk conformance` reads back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Samples {
    /// An empty folder. Each file or folder written directly into it is one capture.
    pub dir: PathBuf,
}

/// Asks which files the plugin reads. It goes by content, not by name, and reads only their beginnings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Probe {
    /// Absolute paths of every candidate, sorted.
    pub files: Vec<PathBuf>,
}

/// The answer to [`Probe`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Probed {
    /// No file is in two of them.
    pub claims: Vec<Claim>,
}

/// Files that belong together, and are imported in one call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Claim {
    /// A [`Format::id`](crate::Format::id) of the manifest.
    pub format: String,
    /// Side files and second copies of the same data belong here too.
    pub files: Vec<PathBuf>,
    /// Where two plugins' claims share a file, the higher one stands and the other is dropped.
    pub priority: u32,
}

impl Claim {
    /// The priority of a format that several vendors share.
    pub const GENERIC: u32 = 10;
    /// The priority of a vendor's own format.
    pub const VENDOR: u32 = 50;

    /// A claim of [`Claim::VENDOR`] priority.
    pub fn new(format: impl Into<String>, files: Vec<PathBuf>) -> Self {
        Self { format: format.into(), files, priority: Self::VENDOR }
    }
}

/// Asks the plugin to read one claim.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Import {
    /// Absolute paths.
    pub files: Vec<PathBuf>,
    /// The claim's format; null when the user forces files on a plugin that didn't claim them.
    pub format: Option<String>,
    /// The only place where the plugin may write.
    pub work_dir: PathBuf,
    /// How many first runs the host will leave out, where it knows. The host does that by each event's run; only a
    /// source of running means needs this.
    pub warmup: Option<u32>,
    /// The user's `--clock-mhz`, which overrides a clock that the plugin would assume.
    pub clock_mhz: Option<f64>,
    /// Whether anyone will look at [`Attribute`](crate::Attribute)s. If not, they may be left out.
    pub attributes: bool,
}

impl Import {
    /// The request that reads `claim`.
    pub fn new(claim: Claim, work_dir: PathBuf) -> Self {
        Self { files: claim.files, format: Some(claim.format), work_dir, ..Self::default() }
    }

    /// The request that reads files which the plugin didn't claim.
    pub fn forced(files: Vec<PathBuf>, work_dir: PathBuf) -> Self {
        Self { files, work_dir, ..Self::default() }
    }
}

/// The answer to [`Import`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Imported {
    /// Findings that belong to no one profile, such as a file that was skipped.
    pub findings: Vec<Finding>,
}

/// What a plugin sends during a call. It sets one field, and the last message of a call is a `reply` or an `error`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Message {
    /// A line for the host's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<Log>,
    /// A profile, which owns the batches sent since the one before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    /// Forgets the batches sent since the last profile.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub discard: bool,
    /// The verb's answer, an object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<serde_json::Value>,
    /// The verb's failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

/// A line of log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Log {
    /// `-v` shows `info`, and `-vv` shows `debug`.
    pub level: LogLevel,
    /// The text.
    pub message: String,
}

/// How much a line of log matters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LogLevel {
    /// Something failed.
    Error,
    /// Something the user should know.
    #[default]
    Warn,
    /// A step of the work.
    Info,
    /// Detail, such as each query.
    #[serde(other)]
    Debug,
}
