//! The facts about this machine that bear on a measurement.

use serde::{Deserialize, Serialize};
use wmk_analysis::report::Machine;

use crate::store::hardware;
use crate::store::home::Home;
use crate::system::resources;

/// What stays the same while wmk runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Facts {
    /// As `--on` names it, less any user name. None for this machine's own hardware.
    pub host: Option<String>,
    /// wmk's data folder there.
    pub home: String,
    /// As wheels and plugins name it, such as `linux-x86_64`.
    pub platform: String,
    /// The ids of its devices.
    pub hardware: Vec<String>,
    /// Without VNNI, an x86 CPU adds each pair of uint8 × int8 products in 16 bits, where the sum may not fit.
    pub saturates_int8: bool,
    /// The most that one process may take.
    pub memory_limit_bytes: Option<u64>,
}

impl Facts {
    pub(super) fn of_this_machine(home: &Home) -> Self {
        Self {
            host: None,
            home: home.root().display().to_string(),
            platform: wmk_plugin_api::platform(),
            hardware: hardware::scan(),
            saturates_int8: lacks_vnni(),
            memory_limit_bytes: resources::memory_limit(),
        }
    }
}

pub(super) fn describe() -> Machine {
    with_details(Machine {
        os: std::env::consts::OS.to_owned(),
        arch: std::env::consts::ARCH.to_owned(),
        logical_cores: std::thread::available_parallelism().ok().map(|cores| cores.get() as u64),
        ..Machine::default()
    })
}

fn lacks_vnni() -> bool {
    #[cfg(target_arch = "x86_64")]
    return !is_x86_feature_detected!("avxvnni") && !is_x86_feature_detected!("avx512vnni");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

fn power_source(is_on_mains: bool) -> String {
    if is_on_mains { "mains" } else { "battery" }.to_owned()
}

#[cfg(not(windows))]
fn with_details(machine: Machine) -> Machine {
    use std::path::Path;

    let read = |path: &Path| std::fs::read_to_string(path).ok().map(|text| text.trim_matches(['\0', '\n']).to_owned());
    let field = |path: &str, key: &str, separator: char| {
        let text = read(path.as_ref())?;
        let (_, value) =
            text.lines().filter_map(|line| line.split_once(separator)).find(|(name, _)| name.trim() == key)?;
        Some(value.trim().trim_matches('"').to_owned())
    };
    let supplies = Path::new("/sys/class/power_supply").read_dir().into_iter().flatten().flatten();
    // A mouse's battery has the scope `Device`.
    let supplies =
        supplies.map(|entry| entry.path()).filter(|supply| read(&supply.join("scope")).as_deref() != Some("Device"));
    let is_draining: Vec<bool> =
        supplies.map(|supply| read(&supply.join("status")).as_deref() == Some("Discharging")).collect();
    let profiles = ["/sys/firmware/acpi/platform_profile", "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"];
    Machine {
        os_version: field("/etc/os-release", "PRETTY_NAME", '='),
        cpu: field("/proc/cpuinfo", "model name", ':').or_else(|| read("/proc/device-tree/model".as_ref())),
        power_source: (!is_draining.is_empty()).then(|| power_source(!is_draining.contains(&true))),
        power_profile: profiles.into_iter().find_map(|path| read(path.as_ref())),
        ..machine
    }
}

#[cfg(windows)]
fn with_details(machine: Machine) -> Machine {
    let power = crate::system::os::power_status();
    Machine {
        cpu: std::env::var("PROCESSOR_IDENTIFIER").ok(),
        power_source: power.map(|(is_on_mains, _)| power_source(is_on_mains)),
        power_profile: power.and_then(|(_, is_saving)| is_saving.then(|| "battery saver".to_owned())),
        ..machine
    }
}
