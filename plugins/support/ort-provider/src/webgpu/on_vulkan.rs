//! On Linux, WebGPU runs on Vulkan.

use wmk_ort_session::{ProviderDevice, set_variable};
use wmk_plugin_api::{Device, DeviceKind, Error, Finding, Result};

use super::vulkan::{self, Adapter};

/// The files that name Mesa's lavapipe and Google's SwiftShader to the loader.
const SOFTWARE_DRIVERS: &str = "*lvp*,*swiftshader*";

pub fn adapter(kind: DeviceKind, _listed: &[ProviderDevice]) -> Result<Device, String> {
    let (is_software, what, step) = match kind {
        DeviceKind::Gpu => (false, "GPU", "install the GPU's Vulkan driver, and the loader (libvulkan1)"),
        DeviceKind::Emulator => {
            (true, "software driver", "install Mesa's (mesa-vulkan-drivers 25 or later, and libvulkan1)")
        }
        _ => return Err(format!("WebGPU has no {kind} device")),
    };
    let Some(Adapter { name, .. }) = vulkan::adapters().into_iter().find(|it| it.is_software == is_software) else {
        return Err(format!("Vulkan finds no {what}; {step}"));
    };
    let mut device = Device::new(kind, Some(name));
    device.emulates = is_software.then_some(DeviceKind::Gpu);
    Ok(device)
}

/// Hides the other kind's drivers. Loaders before 1.3.234 can't do that.
pub fn choose(kind: DeviceKind) -> Result<Vec<Finding>> {
    let is_software = kind == DeviceKind::Emulator;
    set_variable(if is_software { "VK_LOADER_DRIVERS_SELECT" } else { "VK_LOADER_DRIVERS_DISABLE" }, SOFTWARE_DRIVERS);
    let Some(other) = vulkan::adapters().into_iter().find(|it| it.is_software != is_software) else {
        return Ok(Vec::new());
    };
    let step = "Set VK_ICD_FILENAMES to the JSON file of the driver that is wanted, or update the loader.";
    if is_software {
        return Err(Error::unavailable(format!(
            "Vulkan's loader can't hide {}, which WebGPU would take\n{step}",
            other.name
        )));
    }
    let message = format!(
        "Vulkan's loader can't hide the software driver {}. WebGPU prefers a GPU, but takes that one if the GPU's \
             driver doesn't suit it.",
        other.name
    );
    Ok(vec![Finding::warning("unconfirmed_adapter", message, step)])
}
