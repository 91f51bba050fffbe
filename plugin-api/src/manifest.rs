//! What a plugin says about itself: its `plugin.json`, and its answer to `describe`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::{DeviceKind, Quantization, Sensor, Severity};

/// The version of the messages and records that this crate speaks.
pub const PROTOCOL: Version = Version::new(1, 2, 0);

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
    /// The chips that it can compile for. Needed with [`Capability::Compile`].
    #[serde(default)]
    pub targets: Vec<Target>,
    /// The vendor's own model formats, which it takes beside ONNX. Needed with [`Capability::Inspect`].
    #[serde(default)]
    pub model_formats: Vec<ModelFormat>,
    /// Every finding code that the plugin raises itself.
    #[serde(default)]
    pub findings: Vec<FindingKind>,
    /// Environment variables that turn the vendor's telemetry off. The host sets them in every worker.
    #[serde(default)]
    pub telemetry_off: BTreeMap<String, String>,
    /// The vendor's own sensors. Needed with [`Capability::Sensors`].
    #[serde(default)]
    pub sensors: Vec<Sensor>,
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
    /// `targets` and `compile`.
    Compile,
    /// `open` honours [`Open::cache_dir`](crate::Open::cache_dir).
    CompileCache,
    /// `environment`.
    Environment,
    /// `inspect`.
    Inspect,
    /// `run` honours [`Run::inputs`](crate::Run::inputs) and [`Run::outputs_dir`](crate::Run::outputs_dir).
    RunTensors,
    /// `open` honours [`Open::shared_buffers`](crate::Open::shared_buffers).
    SharedBuffers,
    /// `open` honours [`Open::varying_shapes`](crate::Open::varying_shapes).
    VaryingShapes,
    /// `compile` honours [`Compile::keep_as`](crate::Compile::keep_as).
    KeepCompiled,
    /// `run` honours [`Run::on_device`](crate::Run::on_device).
    DeviceTensors,
    /// `devices` and `open` honour [`Open::other_provider`](crate::Open::other_provider).
    OtherProviders,
    /// The host reads the manifest's [`sensors`](Manifest::sensors).
    Sensors,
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
    /// The provider option, as `KEY=VALUE`, that makes its CPU kernels treat denormal numbers as zero.
    pub flush_denormals: Option<String>,
    /// The provider option, as `KEY=VALUE`, that keeps its 8-bit products from saturating on an x86 CPU without VNNI.
    pub exact_int8: Option<String>,
    /// Patterns (`*`, `?`) for what its quantiser appends to a node's name, so that `wmk diff` can pair `X_quant` with
    /// `X`. Each matches the whole suffix.
    pub quantized_suffixes: Vec<String>,
    /// The form of QDQ model that it runs best, which `--precision` then makes.
    pub quantization: Quantization,
    /// Replaces the default of `--timeout`, which is for each step, where a compile may take longer than that.
    pub compile_timeout_s: Option<u64>,
    /// The operators that its accelerator takes only when an option says so.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub operator_options: Vec<OperatorOption>,
}

/// A provider option that names a file, without which an operator stays on the CPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct OperatorOption {
    /// The operator's ONNX type.
    pub op_type: String,
    /// The option. The provider's reason for leaving such a node on the CPU mentions it.
    pub key: String,
    /// The text of the file.
    pub content: String,
}

/// A vendor's own model format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelFormat {
    /// Names it for people.
    pub title: String,
    /// The extension of a model's main file, in lower case and without the dot.
    pub extension: String,
    /// The extensions of the files beside it, with the same stem, that are part of the model.
    pub companions: Vec<String>,
}

/// A chip that the plugin can compile for, whether or not the machine has one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Target {
    /// The `NAME` of `--target NAME`: lower-case letters, digits and `-`.
    pub name: String,
    /// Other spellings, such as the vendor's own ids. Letter case is ignored.
    pub aliases: Vec<String>,
    /// Names it for people.
    pub title: String,
    /// Whether `wmk check` takes it when no target is named. That is the vendor's current laptop chip.
    pub default: bool,
    /// The [`platform`]s whose pinned wheels hold its compiler. Elsewhere the host downloads nothing for it.
    pub platforms: Vec<String>,
    /// How to get its compiler on other platforms.
    pub install: Option<String>,
    /// The provider options that make the plugin's emulator play this chip. Null if it can't.
    pub emulator_options: Option<BTreeMap<String, String>>,
}

/// A finding code, and what it means.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct FindingKind {
    /// The [`Finding::code`](crate::Finding::code).
    pub code: String,
    /// The highest severity that it is raised with.
    pub severity: Severity,
    /// One sentence for the manual.
    pub meaning: String,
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
    /// Patterns like `ids` for machines that probably have such a device, under an id that isn't listed yet.
    pub likely_ids: Vec<String>,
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
    /// Family names of the Windows packages that hold it, as Windows ML installs them. If no variable is set, the host
    /// passes the folder of the newest one installed. `*` stands for any text.
    pub windows_packages: Vec<String>,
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
