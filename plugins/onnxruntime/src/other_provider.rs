//! Live runs on a provider that the user brings: in a library, or built into their own runtime.

use wmk_ort_provider::Attached;
use wmk_plugin_api::{DeviceKind, Devices, DevicesFound, Open, Opened, OtherProvider, Result, Runtimes, Session};

use crate::live::runtime;

/// The best first.
const KINDS: [DeviceKind; 5] =
    [DeviceKind::Npu, DeviceKind::Gpu, DeviceKind::Other, DeviceKind::Cpu, DeviceKind::Emulator];

pub(crate) fn devices(provider: &OtherProvider, request: &Devices) -> Result<DevicesFound> {
    let provider = attach(provider, &request.runtimes)?;
    let mut found = provider.devices(&KINDS);
    found.provider_names = provider.names();
    if provider.hides_emulator() {
        found.devices.retain(|device| !device.emulated);
    }
    Ok(found)
}

pub(crate) fn open(provider: &OtherProvider, request: &Open) -> Result<(Box<dyn Session>, Opened)> {
    attach(provider, &request.runtimes)?.open(request, crate::NAME, |setup| setup)
}

fn attach(provider: &OtherProvider, runtimes: &Runtimes) -> Result<Attached> {
    match provider {
        OtherProvider::BuiltIn(name) => Attached::built_in(runtime(runtimes)?, name),
        OtherProvider::Library(path) => Attached::from_library(runtime(runtimes)?, path),
    }
}
