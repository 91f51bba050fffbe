//! Which devices a provider really has. The runtime's list says where a provider attaches, which may be elsewhere.

use wmk_ort_session::{Setup, set_variable};
use wmk_ort_trace::device_of;
use wmk_plugin_api::{Device, DeviceKind, Finding, Open, Result};

use crate::{Attached, webgpu};

pub const QNN: &str = "QNNExecutionProvider";
/// On any other processor, QNN's library for the NPU is its emulator.
const IS_ARM: bool = cfg!(target_arch = "aarch64");

pub struct Offer {
    pub device: Device,
    /// Its kind in the runtime's list. None for a built-in provider that is appended by name.
    pub listed_as: Option<DeviceKind>,
}

/// Makes a provider list the CPU, through which its emulator is reached. It must come before registering.
pub fn ask_for_emulator(provider: &str) {
    match provider {
        webgpu::PROVIDER => webgpu::list_software(),
        QNN if !IS_ARM => set_variable("ORT_QNN_ENABLE_CPU_BACKEND", "1"),
        _ => {}
    }
}

/// The provider's device of this kind, or why it has none.
pub fn find(provider: &Attached, kind: DeviceKind) -> Result<Offer, String> {
    let Attached { runtime, name, is_built_in } = provider;
    let listed = runtime.devices(name);
    let none = || runtime.with_logged_errors(format!("{name} finds no {kind} device"));
    let through = |kind| listed.iter().find(|device| device.kind == kind).ok_or_else(none);
    let offer = |maker: Option<&String>, listed_as| {
        let maker = maker.filter(|maker| !maker.is_empty() && kind != DeviceKind::Emulator);
        let name = maker.map(|maker| format!("{maker} {}", kind.to_string().to_uppercase()));
        Offer { device: Device::new(kind, name), listed_as }
    };
    match &**name {
        webgpu::PROVIDER => {
            let device = webgpu::adapter(kind, &listed)?;
            let listed_as = through(DeviceKind::Gpu).or_else(|_| through(DeviceKind::Cpu)).map(|device| device.kind);
            Ok(Offer { device, listed_as: if *is_built_in { None } else { Some(listed_as?) } })
        }
        QNN if !IS_ARM && kind != DeviceKind::Emulator => Err(none()),
        QNN if !IS_ARM && *is_built_in => Ok(offer(None, None)),
        QNN if !IS_ARM => Ok(offer(None, Some(through(DeviceKind::Cpu)?.kind))),
        // Such a provider fails as it starts where its device is missing.
        _ if *is_built_in && (listed.is_empty() || device_of(name).is_some()) => {
            let is_its_kind = device_of(name).unwrap_or(DeviceKind::Other) == kind;
            is_its_kind.then(|| offer(through(kind).ok().map(|device| &device.vendor), None)).ok_or_else(none)
        }
        _ => Ok(offer(Some(&through(kind)?.vendor), Some(kind))),
    }
}

/// Sees to it that the provider uses the device of the request.
pub fn prepare(provider: &str, setup: Setup, request: &Open) -> Result<(Setup, Vec<Finding>)> {
    /// The Snapdragon X Elite. Left to its default target, the emulator fails on transformers.
    const EMULATED_SOC: &str = "60";
    let has = |keys: [&str; 2]| keys.iter().any(|key| request.options.contains_key(*key));
    match provider {
        webgpu::PROVIDER => Ok((setup.with_device_memory(webgpu::MEMORY), webgpu::choose(request.device)?)),
        QNN => {
            let mut setup = setup;
            if !has(["backend_type", "backend_path"]) {
                setup = setup.option("backend_type", if request.device == DeviceKind::Gpu { "gpu" } else { "htp" });
            }
            if request.device == DeviceKind::Emulator && !has(["soc_model", "htp_arch"]) {
                setup = setup.option("soc_model", EMULATED_SOC);
            }
            Ok((setup, Vec::new()))
        }
        _ => Ok((setup, Vec::new())),
    }
}
