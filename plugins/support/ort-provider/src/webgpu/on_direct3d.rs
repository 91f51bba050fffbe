//! On Windows, WebGPU runs on Direct3D 12.

use wmk_ort_session::ProviderDevice;
use wmk_plugin_api::{Device, DeviceKind, Finding, Result};

/// The runtime lists the GPUs that Direct3D has, without its software adapter.
pub fn adapter(kind: DeviceKind, listed: &[ProviderDevice]) -> Result<Device, String> {
    if kind != DeviceKind::Gpu {
        return Err(format!("on Windows, WebGPU has no {kind} device"));
    }
    let is_real = |it: &&ProviderDevice| it.kind == DeviceKind::Gpu && it.vendor != "Microsoft";
    let makers: Vec<_> = listed.iter().filter(is_real).map(|it| format!("{} GPU", it.vendor)).collect();
    match &makers[..] {
        [] => Err("Direct3D finds no GPU; install the GPU's driver".to_owned()),
        makers => Ok(Device::new(kind, Some(makers.join(" or ")))),
    }
}

pub fn choose(_kind: DeviceKind) -> Result<Vec<Finding>> {
    Ok(Vec::new())
}
