//! OpenVINO's C library, and the steps that running a model and compiling one for a target have in common.

mod api;
mod library;
mod model;
mod objects;
pub mod options;
mod request;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use wmk_plugin_api::{DeviceKind, Error, Result, Runtimes};

pub use self::library::has_npu_compiler;
pub use self::model::{ModelFile, fix_shapes, inspect};
pub use self::objects::{Compiled, Core, Model};
pub use self::request::{Counter, Port, Request};

pub fn folder(runtimes: &Runtimes) -> Result<&Path> {
    let folder = runtimes.get("openvino").map(|folder| &**folder);
    folder.ok_or_else(|| Error::unavailable("no OpenVINO runtime was given\nRun `wmk doctor`."))
}

pub fn load(runtimes: &Runtimes) -> Result<Core> {
    Core::load(folder(runtimes)?)
}

pub fn versions(core: &Core, device: &str, kind: DeviceKind) -> BTreeMap<String, String> {
    let mut versions = BTreeMap::from([("openvino".to_owned(), core.version.clone())]);
    if kind == DeviceKind::Npu {
        // Each is 0 where there is no driver to ask.
        let ask = |key| core.property(device, key).ok().filter(|version| version != "0");
        versions.extend(ask("NPU_DRIVER_VERSION").map(|version| ("npu_driver".to_owned(), version)));
        versions.extend(ask("NPU_COMPILER_VERSION").map(|version| ("npu_compiler".to_owned(), dotted(version))));
    }
    versions
}

/// The compiler gives 8.4 as `8 << 16 | 4`.
fn dotted(version: String) -> String {
    version.parse::<u32>().map_or(version, |packed| format!("{}.{}", packed >> 16, packed & 0xffff))
}

pub fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
