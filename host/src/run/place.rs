//! Where a model runs or is compiled: a provider on one device, or a named chip, on some machine.

use std::collections::BTreeMap;
use std::path::PathBuf;

use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{Capability, DeviceKind, Finding, Manifest, Provider, Target};

use super::other_providers::Other;
use crate::machine::Machine;
use crate::store::plugins::Plugin;

/// The places that the user asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlaceOptions {
    /// As `--ep` names them. With none, the best that is found.
    pub providers: Vec<String>,
    pub device: Option<DeviceKind>,
    /// A further provider's library or wheel.
    pub library: Option<PathBuf>,
    /// Chips to compile for, in place of providers. An empty list stands for each vendor's current one.
    pub chips: Option<Vec<String>>,
    /// The machines that they are on, as `--on` names them. With none, this one.
    pub hosts: Vec<String>,
    /// Each `[NAME:]KEY=VALUE`.
    pub options: Vec<String>,
}

#[derive(Clone)]
pub struct Place<'a> {
    pub machine: &'a dyn Machine,
    pub plugin: &'a Plugin,
    /// The provider that the plugin runs in place of its own.
    pub other: Option<Other>,
    pub device: DeviceKind,
    /// Where it is set, the model is compiled for this chip and nothing is timed.
    pub chip: Option<&'a Target>,
    /// As `--ep` or `--target` names it, such as `cpu`, `qnn:npu` or `lunar-lake`.
    pub label: String,
    /// Its host, where the request has several.
    pub shown_host: Option<String>,
    pub options: BTreeMap<String, String>,
    /// What the user should know about how it was chosen.
    pub findings: Vec<Finding>,
}

/// The places that were found, and what is to be said of the others.
#[derive(Clone, Default)]
pub struct Chosen<'a> {
    pub places: Vec<Place<'a>>,
    /// Each provider that was named and can't be used, and why.
    pub failures: Vec<(String, Error)>,
    /// For each vendor's current chip that can't be checked.
    pub left_out: Vec<Finding>,
}

impl<'a> Place<'a> {
    pub fn of_provider(machine: &'a dyn Machine, plugin: &'a Plugin, device: DeviceKind) -> Self {
        let name = provider_of(&plugin.manifest).map_or(&plugin.manifest.name, |provider| &provider.name);
        let label = if *name == device.to_string() { name.clone() } else { format!("{name}:{device}") };
        Self {
            machine,
            plugin,
            other: None,
            device,
            chip: None,
            label,
            shown_host: None,
            options: BTreeMap::new(),
            findings: Vec::new(),
        }
    }

    pub fn of_chip(machine: &'a dyn Machine, plugin: &'a Plugin, chip: &'a Target) -> Self {
        Self { chip: Some(chip), label: chip.name.clone(), ..Self::of_provider(machine, plugin, DeviceKind::Npu) }
    }

    /// What the manifest says of its provider. That is nothing for another provider.
    pub fn provider(&self) -> Option<&'a Provider> {
        self.plugin.manifest.provider.as_ref().filter(|_| self.other.is_none())
    }

    /// Whether it is an NPU, or plays one.
    pub fn is_npu(&self) -> bool {
        let has_npu = self.provider().is_some_and(|provider| provider.devices.contains(&DeviceKind::Npu));
        self.device == DeviceKind::Npu || (self.device == DeviceKind::Emulator && has_npu)
    }

    fn answers_to(&self, name: &str) -> bool {
        match &self.other {
            Some(other) => other.names.iter().any(|known| known.eq_ignore_ascii_case(name)),
            None => answers_to(&self.plugin.manifest, name),
        }
    }

    /// Tells it from the request's other places.
    pub fn name(&self) -> String {
        self.shown_host.as_ref().map_or_else(|| self.label.clone(), |host| format!("{} on {host}", self.label))
    }

    /// Places with the same hardware must take turns.
    pub fn hardware(&self) -> Option<&'a str> {
        self.machine.facts().host.as_deref()
    }

    /// Its options aside.
    pub fn is_same(&self, other: &Place) -> bool {
        self.label == other.label && self.hardware() == other.hardware()
    }

    /// The emulator that plays its chip, if the plugin has one.
    pub fn emulator(&self) -> Option<Self> {
        let mut emulator = Self::of_provider(self.machine, self.plugin, DeviceKind::Emulator);
        emulator.options = self.chip?.emulator_options.clone()?;
        emulator.options.extend(self.options.clone());
        Some(emulator)
    }

    /// Whether a model's results can be had there. A chip without an emulator only compiles.
    pub fn can_compute(&self) -> bool {
        self.chip.is_none() || self.emulator().is_some()
    }

    /// A later option overrides an earlier one, and a finding says so.
    fn set_option(&mut self, key: &str, value: &str) {
        if let Some(earlier) = self.options.insert(key.to_owned(), value.to_owned()).filter(|earlier| earlier != value)
        {
            self.findings.push(codes::REPEATED_OPTION.raise(
                format!("The option {key} was given as {earlier}, and then as {value}. Only {value} was used."),
                format!("To compare the two, use `wmk sweep --vary {key}={earlier},{value}`."),
            ));
        }
    }
}

impl Chosen<'_> {
    /// Gives one `--ep-options [NAME:]KEY=VALUE` to the places that it is for.
    pub fn give_option(&mut self, option: &str) -> Result<()> {
        let malformed = || Error::usage(format!("--ep-options {option} is not of the form [EP:]KEY=VALUE"));
        let (left, value) = option.split_once('=').ok_or_else(malformed)?;
        let (scope, key) = left.rsplit_once(':').map_or((None, left), |(scope, key)| (Some(scope), key));
        if key.is_empty() {
            return Err(malformed());
        }
        let is_for =
            |place: &Place| scope.is_none_or(|name| name.eq_ignore_ascii_case(&place.label) || place.answers_to(name));
        // It may be for a provider that has failed.
        if self.failures.is_empty() && !self.places.iter().any(is_for) {
            let scope = scope.unwrap_or_default();
            return Err(Error::usage(match self.places.iter().any(|place| place.chip.is_some()) {
                true => format!("--ep-options {option} is for no target that is checked"),
                false => format!("--ep-options {option} is for `{scope}`, which no --ep names"),
            }));
        }
        self.places.iter_mut().filter(|place| is_for(place)).for_each(|place| place.set_option(key, value));
        Ok(())
    }

    /// For a command that takes no provider that can't be used.
    pub fn require_all(&self) -> Result<()> {
        self.failures.first().map_or(Ok(()), |(_, error)| Err(error.clone()))
    }
}

pub fn provider_of(manifest: &Manifest) -> Option<&Provider> {
    manifest.provider.as_ref().filter(|_| manifest.can(Capability::Live))
}

pub fn answers_to(manifest: &Manifest, name: &str) -> bool {
    provider_of(manifest).is_some_and(|provider| {
        let mut names = [&provider.name, &manifest.name].into_iter().chain(&provider.aliases);
        names.any(|known| known.eq_ignore_ascii_case(name))
    })
}
