//! Providers without a plugin of their own: the one in `--ep-library`, and those built into the user's own runtime.

use std::path::Path;

use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{Capability, DeviceKind, Devices, DevicesFound, OtherProvider, Request};

use super::{Environment, Place};
use crate::machine::Machine;
use crate::store::plugins::Plugin;
use crate::store::runtime::{self, State};

/// Such a provider, as a plugin has found it.
pub struct Found<'a> {
    machine: &'a dyn Machine,
    plugin: &'a Plugin,
    provider: OtherProvider,
    answer: DevicesFound,
}

impl<'a> Found<'a> {
    pub fn in_library(environment: &'a Environment, machine: &'a dyn Machine, path: &Path) -> Result<Self> {
        let library = dunce::canonicalize(path).map_err(|error| Error::unreadable(path, error))?;
        if machine.facts().host.is_some() && !runtime::is_archive(&library) {
            return Err(Error::usage("with --on, --ep-library must be a wheel")
                .advise("A library alone would arrive without those that it needs. Give the wheel for that machine."));
        }
        let plugin = takers(environment).next().ok_or_else(|| {
            Error::unavailable("no installed plugin takes --ep-library")
                .advise("`wmk plugin install --detected` gets the one that does")
        })?;
        let found = Self::ask(environment, machine, plugin, OtherProvider::Library(library));
        found.map_err(|error| error.during(format!("--ep-library {}", path.display())))
    }

    /// None unless the user has brought a runtime. The pinned one has no such provider.
    pub fn built_in(environment: &'a Environment, machine: &'a dyn Machine, name: &str) -> Option<Result<Self>> {
        let is_users_own = |runtime| matches!(machine.state_of(runtime), State::Given { .. });
        let plugin = takers(environment).find(|plugin| plugin.manifest.runtimes.iter().any(is_users_own))?;
        Some(Self::ask(environment, machine, plugin, OtherProvider::BuiltIn(name.to_owned())))
    }

    fn ask(
        environment: &Environment,
        machine: &'a dyn Machine,
        plugin: &'a Plugin,
        provider: OtherProvider,
    ) -> Result<Self> {
        let mut request = Devices::default();
        request.other_provider = Some(provider.clone());
        let answer: DevicesFound = machine.ask(plugin, &Request::Devices(request), environment.limits)?;
        if answer.provider_names.is_empty() {
            return Err(Error::failed(format!("the `{}` plugin did not name the provider", plugin.manifest.name)));
        }
        Ok(Self { machine, plugin, provider, answer })
    }

    pub fn name(&self) -> &str {
        &self.answer.provider_names[0]
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.answer.provider_names.iter().any(|known| known.eq_ignore_ascii_case(name))
    }

    /// With no device named, the first that it offers. One that is neither offered nor missing must be named.
    pub fn on(&self, device: Option<DeviceKind>) -> Result<Place<'a>> {
        let DevicesFound { devices, missing, provider_names, .. } = &self.answer;
        let name = self.name();
        let Some(kind) = device.or(devices.first().and_then(|first| first.kind)) else {
            let error = Error::unavailable(format!("`{name}` finds no device that it runs on"));
            return Err(match missing.contains_key(&DeviceKind::Emulator) {
                true => error.advise("Check that the device's driver is installed."),
                false => error
                    .advise(format!("Install the device's driver. Without it, --ep {name}:emulator runs the model.")),
            });
        };
        if let Some(why) = missing.get(&kind) {
            return Err(Error::unavailable(format!("no {kind} device is available: {why}")));
        }
        let other = Other { provider: self.provider.clone(), names: provider_names.clone() };
        let label = format!("{name}:{kind}");
        Ok(Place { label, other: Some(other), ..Place::of_provider(self.machine, self.plugin, kind) })
    }
}

/// What a place keeps of such a provider.
#[derive(Clone)]
pub struct Other {
    pub provider: OtherProvider,
    pub names: Vec<String>,
}

/// What the user can do to run on a provider that no plugin is for.
pub fn ways_in(environment: &Environment) -> Option<String> {
    let variable = takers(environment).next()?.manifest.runtimes.first()?.env.first()?;
    Some(format!("for another, give its wheel with --ep-library, or set {variable} to a runtime that has it built in"))
}

fn takers(environment: &Environment) -> impl Iterator<Item = &Plugin> {
    environment.plugins.usable.iter().filter(|plugin| plugin.manifest.can(Capability::OtherProviders))
}
