//! What this machine has of each plugin, and the step that gets whatever is missing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use wmk_analysis::error::Result;
use wmk_plugin_api::{Capability, Device, DeviceKind, Devices, DevicesFound, Manifest, Request, Runtime};

use super::Environment;
use crate::machine::Machine;
use crate::store::hardware;
use crate::store::plugins::{Place, Plugin, catalogue};
use crate::store::runtime::State;
use crate::worker;

#[derive(Serialize)]
pub struct Survey {
    pub version: &'static str,
    pub platform: String,
    /// With `--on`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub home: String,
    /// Those that are here, then the first-party ones that aren't.
    pub plugins: Vec<Entry>,
    pub broken: Vec<BrokenEntry>,
}

#[derive(Serialize)]
pub struct Entry {
    pub name: String,
    pub version: String,
    pub description: String,
    pub installed: bool,
    pub origin: Option<Place>,
    pub library: Option<String>,
    /// The name for `--ep`, if it runs models.
    pub provider: Option<String>,
    /// It is the CPU baseline, or its hardware is here.
    pub recommended: bool,
    pub hardware: Vec<HardwareEntry>,
    pub runtimes: Vec<RuntimeEntry>,
    /// What its runtime finds; null until the plugin is asked.
    pub devices: Option<Vec<Device>>,
    pub missing_devices: BTreeMap<DeviceKind, String>,
    /// The chips that it compiles for; empty until the plugin is asked.
    pub targets: Vec<super::targets::Listed>,
    /// Why the plugin couldn't answer.
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct HardwareEntry {
    pub name: String,
    pub device: DeviceKind,
    pub present: bool,
}

#[derive(Serialize)]
pub struct RuntimeEntry {
    pub name: String,
    pub version: String,
    pub license: String,
    #[serde(flatten)]
    pub state: RuntimeState,
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum RuntimeState {
    Given { variable: String, path: String },
    Fetched { path: String },
    Fetchable { size: u64 },
    Missing { reason: String },
}

#[derive(Serialize)]
pub struct BrokenEntry {
    pub name: String,
    pub path: String,
    pub reason: String,
}

/// Whether `wmk plugin install --detected` gets the plugin.
pub fn is_recommended(manifest: &Manifest, ids: &[String]) -> bool {
    manifest.provider.as_ref().is_some_and(|provider| provider.baseline)
        || manifest.hardware.iter().any(|family| hardware::probably_matches(family, ids))
}

fn text(path: impl Into<PathBuf>) -> String {
    path.into().display().to_string()
}

impl Survey {
    /// Reads manifests and the list of devices, and runs no plugin.
    pub fn take(environment: &Environment) -> Self {
        let Environment { plugins, machine, .. } = environment;
        let here = plugins.usable.iter().map(|plugin| Entry::new(&plugin.manifest, Some(plugin), &**machine));
        let absent = catalogue::all().iter().filter(|known| plugins.get(&known.name).is_none());
        let broken = plugins.broken.iter().map(|broken| BrokenEntry {
            name: broken.name.clone(),
            path: text(&broken.path),
            reason: broken.reason.clone(),
        });
        Self {
            version: env!("CARGO_PKG_VERSION"),
            platform: machine.facts().platform.clone(),
            host: machine.facts().host.clone(),
            home: machine.facts().home.clone(),
            plugins: here.chain(absent.map(|manifest| Entry::new(manifest, None, &**machine))).collect(),
            broken: broken.collect(),
        }
    }

    /// Loads every plugin in a worker, all at once, and asks those whose runtimes are here for their devices.
    pub fn ask(&mut self, environment: &Environment) {
        std::thread::scope(|scope| {
            for (entry, plugin) in self.plugins.iter_mut().zip(&environment.plugins.usable) {
                scope.spawn(move || {
                    match devices(environment, plugin) {
                        Ok(Some(found)) => {
                            entry.devices = Some(found.devices);
                            entry.missing_devices = found.missing;
                        }
                        Ok(None) => {}
                        Err(error) => entry.error = Some(error.to_string()),
                    }
                    entry.targets = super::targets::list_of(environment, &plugin.manifest);
                });
            }
        });
    }
}

fn devices(environment: &Environment, plugin: &Plugin) -> Result<Option<DevicesFound>> {
    tracing::info!("asking {} for its devices", plugin.manifest.name);
    if !plugin.manifest.can(Capability::Live) || !environment.machine.has_runtimes(&plugin.manifest) {
        return worker::describe(&plugin.library).map(|_| None);
    }
    environment.machine.ask(plugin, &Request::Devices(Devices::default()), environment.limits).map(Some)
}

impl Entry {
    fn new(manifest: &Manifest, plugin: Option<&Plugin>, machine: &dyn Machine) -> Self {
        let ids = &machine.facts().hardware;
        let hardware = manifest.hardware.iter().map(|family| HardwareEntry {
            name: family.name.clone(),
            device: family.device,
            present: hardware::matches(family, ids),
        });
        Self {
            name: manifest.name.clone(),
            version: manifest.version.to_string(),
            description: manifest.description.clone(),
            installed: plugin.is_some(),
            origin: plugin.map(|plugin| plugin.place),
            library: plugin.map(|plugin| text(&plugin.library)),
            provider: manifest.provider.as_ref().map(|provider| provider.name.clone()),
            recommended: is_recommended(manifest, ids),
            hardware: hardware.collect(),
            runtimes: manifest.runtimes.iter().map(|runtime| RuntimeEntry::new(runtime, machine)).collect(),
            devices: None,
            missing_devices: BTreeMap::new(),
            targets: Vec::new(),
            error: None,
        }
    }

    /// The names of its device families that are here.
    pub fn present_hardware(&self) -> Vec<&str> {
        self.hardware.iter().filter(|family| family.present).map(|family| &*family.name).collect()
    }
}

impl RuntimeEntry {
    fn new(runtime: &Runtime, machine: &dyn Machine) -> Self {
        let state = match machine.state_of(runtime) {
            State::Given { variable, path } => RuntimeState::Given { variable, path: text(path) },
            State::Cached(path) => RuntimeState::Fetched { path: text(path) },
            State::Fetchable { size } => RuntimeState::Fetchable { size },
            State::Missing(reason) => RuntimeState::Missing { reason },
        };
        Self { name: runtime.name.clone(), version: runtime.version.clone(), license: runtime.license.clone(), state }
    }
}
