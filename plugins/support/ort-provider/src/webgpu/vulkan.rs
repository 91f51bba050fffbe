//! The adapters that Vulkan's loader shows.

use ash::vk::{self, PhysicalDeviceType};

pub struct Adapter {
    pub name: String,
    pub is_software: bool,
}

/// In WebGPU's order of preference. There are none without the loader or a driver.
pub fn adapters() -> Vec<Adapter> {
    let mut all = properties().unwrap_or_default();
    let rank = [PhysicalDeviceType::DISCRETE_GPU, PhysicalDeviceType::INTEGRATED_GPU];
    all.sort_by_key(|it| rank.iter().position(|kind| *kind == it.device_type).unwrap_or(rank.len()));
    let adapter = |it: &vk::PhysicalDeviceProperties| Adapter {
        name: it.device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned(),
        is_software: it.device_type == PhysicalDeviceType::CPU,
    };
    all.iter().map(adapter).collect()
}

fn properties() -> Option<Vec<vk::PhysicalDeviceProperties>> {
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_1);
    // SAFETY: the loader stays loaded until the instance is destroyed, and no handle outlives the instance.
    unsafe {
        let loader = ash::Entry::load().ok()?;
        let instance =
            loader.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None).ok()?;
        let devices = instance.enumerate_physical_devices().unwrap_or_default();
        let all = devices.into_iter().map(|device| instance.get_physical_device_properties(device)).collect();
        instance.destroy_instance(None);
        Some(all)
    }
}
