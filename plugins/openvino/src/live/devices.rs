//! Which devices OpenVINO finds, and which of them a run uses.

use wmk_plugin_api::{Device, DeviceKind, DevicesFound, Error, Result};

use crate::runtime::Core;

/// The kind of a device that OpenVINO calls `CPU`, `GPU.1` or `NPU`.
pub fn kind_of(name: &str) -> Option<DeviceKind> {
    match name.split('.').next()?.trim().to_ascii_uppercase().as_str() {
        "CPU" => Some(DeviceKind::Cpu),
        "GPU" => Some(DeviceKind::Gpu),
        "NPU" => Some(DeviceKind::Npu),
        _ => None,
    }
}

pub(super) fn describe(core: &Core, name: &str, kind: DeviceKind) -> Device {
    Device::new(kind, core.property(name, "FULL_DEVICE_NAME").ok().map(|name| name.trim().to_owned()))
}

pub(super) fn list(core: &Core) -> Result<DevicesFound> {
    let names = names(core)?;
    let mut found = DevicesFound::default();
    for kind in [DeviceKind::Npu, DeviceKind::Gpu, DeviceKind::Cpu] {
        let before = found.devices.len();
        found
            .devices
            .extend(names.iter().filter(|name| kind_of(name) == Some(kind)).map(|name| describe(core, name, kind)));
        if found.devices.len() == before {
            found.missing.insert(kind, why_missing(kind).to_owned());
        }
    }
    Ok(found)
}

/// OpenVINO's name for the first device of this kind, or the one with this `id`. Never `AUTO` or `HETERO`, which
/// would fall back to the CPU unseen.
pub(super) fn choose(core: &Core, kind: DeviceKind, id: Option<&str>) -> Result<String> {
    if (kind, id) == (DeviceKind::Cpu, None) {
        // Listing would load the drivers of the other devices, and count towards this run's memory.
        return Ok("CPU".to_owned());
    }
    let mut names = names(core)?;
    names.retain(|name| kind_of(name) == Some(kind));
    let has_id = |name: &&String| id.is_none_or(|id| name.split_once('.').map_or("0", |(_, own)| own) == id);
    names.iter().find(has_id).cloned().ok_or_else(|| match id {
        Some(id) if !names.is_empty() => {
            Error::unavailable(format!("OpenVINO has no {kind} with DEVICE_ID={id}; it finds {}", names.join(", ")))
        }
        _ => Error::unavailable(why_missing(kind)),
    })
}

fn names(core: &Core) -> Result<Vec<String>> {
    core.devices().map_err(|cause| Error::unavailable(format!("OpenVINO cannot list its devices: {cause}")))
}

fn why_missing(kind: DeviceKind) -> &'static str {
    match kind {
        DeviceKind::Npu if cfg!(windows) => {
            "OpenVINO finds no NPU: it needs a Core Ultra processor and Intel's NPU driver"
        }
        DeviceKind::Npu => {
            "OpenVINO finds no NPU: it needs a Core Ultra processor, Intel's linux-npu-driver, and membership of the \
             `render` group"
        }
        DeviceKind::Gpu if cfg!(windows) => "OpenVINO finds no GPU: it needs an Intel GPU and Intel's graphics driver",
        DeviceKind::Gpu => {
            "OpenVINO finds no GPU: it needs an Intel GPU, the intel-opencl-icd package, and membership of the `render` \
             group"
        }
        DeviceKind::Cpu => "this OpenVINO has no CPU plugin: install the whole runtime",
        _ => "OpenVINO runs on npu, gpu or cpu",
    }
}
