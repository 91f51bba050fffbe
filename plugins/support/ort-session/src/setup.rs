//! A plugin's choice of provider, and its defaults.

use std::collections::BTreeMap;

use wmk_plugin_api::DeviceKind;

use crate::KnownOptions;

/// The long name of ONNX Runtime's own CPU provider.
pub const CPU_PROVIDER: &str = "CPUExecutionProvider";

/// Which provider runs the model, and with which defaults. The user's options override them.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub(crate) provider: String,
    /// The device of a registered provider; none for one that is compiled in.
    pub(crate) device: Option<DeviceKind>,
    pub(crate) provider_options: BTreeMap<String, String>,
    pub(crate) config: BTreeMap<String, String>,
    pub(crate) known_options: Option<KnownOptions>,
    pub(crate) checks_own_placement: bool,
    pub(crate) may_go_unlisted: bool,
    pub(crate) device_memory: &'static [&'static str],
}

impl Setup {
    /// ONNX Runtime's own CPU provider.
    pub fn cpu() -> Self {
        Self::registered(CPU_PROVIDER, DeviceKind::Cpu)
    }

    /// The first device of this kind among [`Runtime::devices`](crate::Runtime::devices).
    pub fn registered(provider: &str, device: DeviceKind) -> Self {
        Self { device: Some(device), ..Self::built_in(provider) }
    }

    /// A provider that is compiled into the library, by its long name.
    pub fn built_in(provider: &str) -> Self {
        Self {
            provider: provider.to_owned(),
            device: None,
            provider_options: BTreeMap::new(),
            config: BTreeMap::new(),
            known_options: None,
            checks_own_placement: false,
            may_go_unlisted: false,
            device_memory: &[],
        }
    }

    /// Sets an option of the provider.
    pub fn option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.provider_options.insert(key.into(), value.into());
        self
    }

    /// Sets a configuration entry of the session, such as `session.disable_cpu_ep_fallback`.
    pub fn config(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.config.insert(key.into(), value.into());
        self
    }

    /// Lists the provider's options, so that one which it would ignore is reported and not recorded as in effect.
    pub fn knowing(self, options: KnownOptions) -> Self {
        Self { known_options: Some(options), ..self }
    }

    /// Accepts a runtime before 1.24, which doesn't tell where nodes run. The session then opens with no placement,
    /// and the plugin must find other proof that its provider is at work.
    pub fn checking_own_placement(self) -> Self {
        Self { checks_own_placement: true, ..self }
    }

    /// For a built-in provider that may want channels last. ONNX Runtime 1.27 then lists few of its nodes, or none, so
    /// the placement names only those on the CPU.
    pub fn with_unlisted_nodes(self) -> Self {
        Self { may_go_unlisted: true, ..self }
    }

    /// Names the device's memory, in each spelling that a version of the runtime has. Runs can then keep tensors there.
    pub fn with_device_memory(self, names: &'static [&'static str]) -> Self {
        Self { device_memory: names, ..self }
    }

    pub(crate) fn is_cpu(&self) -> bool {
        self.provider == CPU_PROVIDER
    }
}
