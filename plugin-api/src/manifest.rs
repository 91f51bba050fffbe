//! What a plugin says about itself: its `plugin.json`, and its answer to `describe`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::DeviceKind;

/// The version of the messages and records that this crate speaks.
pub const PROTOCOL: Version = Version::new(1, 0, 0);

/// The file beside an installed plugin's library that holds its [`Manifest`].
pub const MANIFEST_FILE: &str = "plugin.json";

/// This build's platform as manifests name it, such as `linux-x86_64` or `windows-aarch64`.
pub fn platform() -> String {
    format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH)
}

/// A plugin's name, abilities and needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Manifest {
    /// Lower-case letters, digits, `-` and `_`. The library is `wmk_plugin_<name>`, with `_` for `-`.
    pub name: String,
    /// The plugin's own version.
    #[schemars(with = "String")]
    pub version: Version,
    /// The protocol that it was written for. Any version with the host's major number loads.
    #[schemars(with = "String")]
    pub protocol: Version,
    /// One line for `wmk plugin list`.
    #[serde(default)]
    pub description: String,
    /// The [`platform`] that the library was built for. Packaging fills it in.
    #[serde(default)]
    pub platform: Option<String>,
    /// What the plugin can do.
    #[serde(default)]
    pub capabilities: Vec<Capability>,
    /// How `--ep` names the plugin. Needed with [`Capability::Live`].
    #[serde(default)]
    pub provider: Option<Provider>,
    /// The formats that it reads or recognises.
    #[serde(default)]
    pub formats: Vec<Format>,
    /// The hardware that it is for.
    #[serde(default)]
    pub hardware: Vec<Hardware>,
    /// The vendor runtimes that a live run needs.
    #[serde(default)]
    pub runtimes: Vec<Runtime>,
}

impl Manifest {
    /// Whether a host built with this crate can talk to the plugin.
    pub fn is_compatible(&self) -> bool {
        self.protocol.major == PROTOCOL.major
    }

    /// Whether the plugin declares `capability`.
    pub fn can(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }
}

/// A group of verbs that a plugin answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Capability {
    /// `probe`, `import` and `samples`.
    Import,
    /// `devices`, `open`, `run` and `finish`.
    Live,
    /// `open` honours [`Open::unoptimized`](crate::Open::unoptimized).
    Unoptimized,
    /// A capability of a later protocol.
    #[default]
    #[serde(other)]
    Unknown,
}

/// How users ask for a live run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Provider {
    /// The `NAME` of `--ep NAME`.
    pub name: String,
    /// Other spellings. Letter case is ignored.
    pub aliases: Vec<String>,
    /// The kinds of device that it can run on, the preferred one first.
    pub devices: Vec<DeviceKind>,
    /// Whether this is the plain CPU provider that others are compared with.
    pub baseline: bool,
}

/// A file format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Format {
    /// Names the format in claims and profiles.
    pub id: String,
    /// Names it for people.
    pub title: String,
    /// Lets `wmk` name the plugin when it isn't installed: a file matches if its first 64 KiB hold every text of
    /// any one list.
    pub hints: Vec<Vec<String>>,
}

/// A family of devices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Hardware {
    /// Names it for people.
    pub name: String,
    /// Its kind.
    pub device: DeviceKind,
    /// Patterns (`*`, `?`; any letter case) for the ids that the host finds: `pci:VENDOR:DEVICE:REVISION:CLASS` in
    /// hexadecimal, `acpi:HID`, `of:COMPATIBLE` from a device tree, and `driver:NAME`.
    pub ids: Vec<String>,
}

/// A vendor's runtime. The host finds or fetches it, and passes its folder to the plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Runtime {
    /// The Python package's name, and the key in [`Runtimes`](crate::Runtimes).
    pub name: String,
    /// The pinned version.
    pub version: String,
    /// Shown before a download.
    pub license: String,
    /// Environment variables that name the user's own folder or wheel. The first one set wins.
    pub env: Vec<String>,
    /// The pinned wheel for each [`platform`].
    pub wheels: BTreeMap<String, Wheel>,
    /// How to get the runtime where there is no wheel.
    pub install: Option<String>,
}

/// One pinned wheel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Wheel {
    /// The file's name, which holds the Python and platform tags to ask pip for.
    pub file: String,
    /// In lower-case hexadecimal.
    pub sha256: String,
    /// In bytes.
    pub size: u64,
}
