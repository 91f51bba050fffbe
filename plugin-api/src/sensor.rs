//! A vendor's own sensors, as its manifest declares them. The host reads them during `--duration`, whatever runs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::DeviceKind;

/// One reading of one kind of device. It has exactly one of `file`, `drm_client` and `library`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Sensor {
    /// Names it in reports. The sensors of one device share a name. Of two with the same `quantity` too, the first
    /// that the machine has is read.
    pub channel: String,
    /// What it measures, for people, such as `the NPU alone`.
    pub covers: String,
    /// What the number stands for, once scaled.
    pub quantity: SensorQuantity,
    /// The kind of device that it belongs to.
    pub device: DeviceKind,
    /// Multiplies the number into the unit of `quantity`. Null for 1.
    pub scale: Option<f64>,
    /// The least time between two readings, where the driver asks for one.
    pub interval_ms: Option<u64>,
    /// Where the number lies in binary data. Null for decimal text.
    pub field: Option<SensorField>,
    /// A file under Linux's `/sys`.
    pub file: Option<SensorFile>,
    /// A line of Linux's DRM usage statistics, for the process that runs the model.
    pub drm_client: Option<SensorDrmClient>,
    /// A function of the vendor's management library. It is loaded only for a run on a device of this kind.
    pub library: Option<SensorLibrary>,
}

/// What a sensor reads. A total only ever rises, until it wraps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SensorQuantity {
    /// A total of joules.
    Energy,
    /// Watts.
    Power,
    /// Degrees Celsius.
    Temperature,
    /// Megahertz.
    Clock,
    /// A total of the seconds for which the device worked.
    BusyTime,
    /// The share of the time for which it works, from 0 to 1.
    BusyShare,
    /// Bytes in use.
    Memory,
    /// A total of the times that it was throttled.
    ThrottleCount,
    /// Above 0 while it is throttled.
    Throttling,
    /// A quantity of a later protocol.
    #[default]
    #[serde(other)]
    Unknown,
}

/// An unsigned little-endian integer in binary data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct SensorField {
    /// In bytes.
    pub offset: u64,
    /// From 1 to 8.
    pub bytes: u8,
    /// The bits that count. Null for all.
    pub mask: Option<u64>,
}

/// A file in each folder that matches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct SensorFile {
    /// A pattern (`*`, `?`) for the device's folder within `/sys`, such as `class/hwmon/*`.
    pub folder: String,
    /// The file's path within that folder.
    pub name: String,
    /// Other files of the folder, each with the texts of which it must hold one.
    pub when: BTreeMap<String, Vec<String>>,
}

/// The highest value among the lines that match, in `/proc/self/fdinfo`. `KiB` and `MiB` become bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct SensorDrmClient {
    /// A pattern for the value of `drm-driver`.
    pub driver: String,
    /// A pattern for the line's key, such as `drm-engine-*`.
    pub key: String,
}

/// Three C functions, each of which returns 0 when it succeeds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct SensorLibrary {
    /// The library's file name on each platform. The first that loads is used.
    pub names: Vec<String>,
    /// `int start(void)`
    pub start: String,
    /// `int device(unsigned index, void **device)`, which fails past the last device.
    pub device: String,
    /// `int read(void *device, void *out)`, which writes at most 64 bytes.
    pub read: String,
    /// Makes it `int read(void *device, unsigned argument, void *out)`.
    pub argument: Option<u32>,
}

impl SensorLibrary {
    /// The room that `read` is given.
    pub const OUT_BYTES: usize = 64;
}

impl Sensor {
    /// Why no host could read it, if none could.
    pub fn defect(&self) -> Option<&'static str> {
        let sources = [self.file.is_some(), self.drm_client.is_some(), self.library.is_some()];
        let is_inside = |path: &String| path.split(['/', '\\']).all(|part| !matches!(part, "" | ".."));
        let paths = self.file.iter().flat_map(|file| [&file.folder, &file.name].into_iter().chain(file.when.keys()));
        let end = self.field.map(|field| field.offset.saturating_add(field.bytes.into()));
        let fits_answer = end.is_some_and(|end| end <= SensorLibrary::OUT_BYTES as u64);
        let rules = [
            (!self.channel.is_empty() && !self.covers.is_empty(), "it needs a `channel`, and what that `covers`"),
            (self.quantity != SensorQuantity::Unknown, "its `quantity` is missing or unknown"),
            (self.scale.is_none_or(|scale| scale.is_finite() && scale > 0.0), "its `scale` is not above 0"),
            (sources.iter().filter(|&&it| it).count() == 1, "it needs one of `file`, `drm_client` and `library`"),
            (paths.into_iter().all(is_inside), "a path of its `file` is empty, absolute, or leaves its folder"),
            (self.field.is_none_or(|field| (1..=8).contains(&field.bytes)), "its `field` is not of 1 to 8 bytes"),
            (self.library.is_none() || fits_answer, "a `library` needs a `field` within the first 64 bytes"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, defect)| defect)
    }
}
