//! Turns `--ep` and `--device` into places, and finds out early which are not there.

use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{Capability, DeviceKind, Devices, DevicesFound, Finding, Manifest, Provider, Request};

use super::other_providers::{self, Found};
use super::place::{Chosen, PlaceOptions, answers_to, provider_of};
use super::{Environment, Place};
use crate::machine::Machine;
use crate::store::hardware;
use crate::store::plugins::{Plugin, catalogue, list_or_none};
use crate::store::runtime::State;
use crate::system::console;

const ACCELERATORS: [DeviceKind; 2] = [DeviceKind::Npu, DeviceKind::Gpu];

pub fn parse_device(text: &str) -> Result<DeviceKind, String> {
    let kinds = [DeviceKind::Npu, DeviceKind::Gpu, DeviceKind::Cpu, DeviceKind::Emulator];
    let kind = kinds.into_iter().find(|kind| kind.to_string().eq_ignore_ascii_case(text));
    kind.ok_or_else(|| format!("`{text}` is not a device; the devices are npu, gpu, cpu and emulator"))
}

pub(super) fn choose<'a>(
    environment: &'a Environment,
    machine: &'a dyn Machine,
    wanted: &PlaceOptions,
) -> Result<Chosen<'a>> {
    Chooser { environment, machine }.choose(wanted)
}

/// The plain CPU provider of this machine.
pub fn baseline(environment: &Environment) -> Option<Place<'_>> {
    let chooser = Chooser { environment, machine: &*environment.machine };
    let (plugin, _) = chooser.live().find(|(_, provider)| provider.baseline)?;
    Some(chooser.place(plugin, DeviceKind::Cpu))
}

pub fn require_baseline(environment: &Environment) -> Result<Place<'_>> {
    baseline(environment).ok_or_else(|| {
        Error::unavailable("the CPU provider's plugin is not installed").advise("`wmk doctor` shows how to get it.")
    })
}

struct Chooser<'a> {
    environment: &'a Environment,
    machine: &'a dyn Machine,
}

impl<'a> Chooser<'a> {
    fn choose(&self, wanted: &PlaceOptions) -> Result<Chosen<'a>> {
        let _span = tracing::info_span!("choose providers").entered();
        let mut chosen = Chosen::default();
        let library = wanted.library.as_ref().map(|path| Found::in_library(self.environment, self.machine, path));
        let library = library.transpose()?;
        let in_library = |name: &str| library.as_ref().filter(|found| found.answers_to(name));
        let is_named =
            wanted.providers.iter().any(|asked| in_library(asked.split(':').next().unwrap_or(asked)).is_some());
        let unnamed = library.as_ref().filter(|_| !is_named).map(|found| found.name().to_owned());
        let providers: Vec<String> = unnamed.into_iter().chain(wanted.providers.iter().cloned()).collect();
        for asked in &providers {
            let (name, device) = match asked.split_once(':') {
                Some((name, device)) => (name, Some(parse_device(device).map_err(Error::usage)?)),
                None => (&**asked, None),
            };
            let choice = match in_library(name) {
                Some(found) => found.on(device.or(wanted.device)),
                None if let Some(found) = self.built_in(name) => found?.on(device.or(wanted.device)),
                None => self.named(name)?.and_then(|plugin| {
                    // Beside an accelerator, the baseline is there to be compared with, whatever --device says.
                    let is_compared =
                        providers.len() > 1 && provider_of(&plugin.manifest).is_some_and(|it| it.baseline);
                    self.on(plugin, device.or(wanted.device.filter(|_| !is_compared)))
                }),
            };
            match choice {
                Ok(place) if chosen.places.iter().any(|known| known.label == place.label) => {}
                Ok(place) => chosen.places.push(place),
                Err(error) => chosen.failures.push((asked.clone(), error)),
            }
        }
        if providers.is_empty() {
            chosen.places.push(self.best(wanted.device)?);
        }
        Ok(chosen)
    }

    fn place(&self, plugin: &'a Plugin, device: DeviceKind) -> Place<'a> {
        Place::of_provider(self.machine, plugin, device)
    }

    fn live(&self) -> impl Iterator<Item = (&'a Plugin, &'a Provider)> + use<'a> {
        self.environment.plugins.usable.iter().filter_map(|plugin| Some((plugin, provider_of(&plugin.manifest)?)))
    }

    /// An installed plugin comes first for a name, and a missing one is named where the runtime can't stand in for it.
    fn built_in(&self, name: &str) -> Option<Result<Found<'a>>> {
        if self.environment.plugins.get(name).is_some() || self.live().any(|(it, _)| answers_to(&it.manifest, name)) {
            return None;
        }
        let has_plugin = catalogue::all().iter().any(|known| answers_to(known, name));
        Found::built_in(self.environment, self.machine, name).filter(|found| found.is_ok() || !has_plugin)
    }

    fn named(&self, name: &str) -> Result<Result<&'a Plugin>> {
        if let Some((plugin, _)) = self.live().find(|(plugin, _)| answers_to(&plugin.manifest, name)) {
            return Ok(Ok(plugin));
        }
        let installed = list_or_none(&self.live().map(|(_, provider)| &provider.name).collect::<Vec<_>>());
        if self.environment.plugins.get(name).is_some() {
            return Err(Error::usage(format!(
                "the `{name}` plugin reads captures with `wmk analyze`, and doesn't run models"
            ))
            .advise(format!("installed providers: {installed}")));
        }
        let known = catalogue::all().iter().find(|known| answers_to(known, name));
        match self.environment.plugins.why_missing(known.map_or(name, |known| &known.name)) {
            Some(missing) => Ok(Err(missing.advise(format!("installed providers: {installed}")))),
            None => {
                let error = Error::usage(format!("--ep {name} is not a known provider"))
                    .advise(format!("installed providers: {installed}"));
                Err(other_providers::ways_in(self.environment).into_iter().fold(error, Error::advise))
            }
        }
    }

    /// With no device named, the best one found, but never the emulator.
    fn on(&self, plugin: &'a Plugin, device: Option<DeviceKind>) -> Result<Place<'a>> {
        let Provider { name, devices, .. } = provider_of(&plugin.manifest).cloned().unwrap_or_default();
        let kinds = devices.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let is_wanted = |kind: &&DeviceKind| device.map_or(**kind != DeviceKind::Emulator, |device| device == **kind);
        let mut first_failure = None;
        for &kind in devices.iter().filter(is_wanted) {
            // If the user named the device, ask the runtime even when no hardware id matches.
            match self.find(plugin, kind, device.is_some()) {
                Ok(()) => return Ok(self.place(plugin, kind)),
                Err(error) => first_failure = first_failure.or(Some(error)),
            }
        }
        let mut error = first_failure.unwrap_or_else(|| {
            let asked = device.map_or_else(|| "hardware".to_owned(), |device| device.to_string());
            Error::unavailable(format!("`{name}` doesn't run on {asked}; its devices are: {kinds}"))
        });
        if devices.contains(&DeviceKind::Emulator) && !error.to_string().contains(":emulator") {
            error = error.advise(match plugin.manifest.can(Capability::Compile) {
                true => format!(
                    "without the hardware, `wmk check` shows a model's placement, and --ep {name}:emulator runs it"
                ),
                false => format!("without the hardware, --ep {name}:emulator runs the model in software"),
            });
        }
        Err(error)
    }

    fn best(&self, device: Option<DeviceKind>) -> Result<Place<'a>> {
        let (mut reasons, mut findings) = (Vec::new(), Vec::new());
        for kind in device.map_or_else(|| [&ACCELERATORS[..], &[DeviceKind::Cpu]].concat(), |kind| vec![kind]) {
            let mut able: Vec<_> = self.live().filter(|(_, provider)| provider.devices.contains(&kind)).collect();
            able.sort_by_key(|(_, provider)| !provider.baseline);
            for (plugin, provider) in able {
                let Err(error) = self.find(plugin, kind, device.is_some()) else {
                    findings.extend(self.npu_without_plugin().filter(|_| device.is_none()));
                    findings.retain(|_| kind != DeviceKind::Npu);
                    return Ok(Place { findings, ..self.place(plugin, kind) });
                };
                let reason = format!("{}:{kind}: {}", provider.name, error.message);
                if device.is_none() && self.has_hardware(&plugin.manifest, kind) {
                    console::warn_once(&format!("passing over {reason}"));
                }
                if kind == DeviceKind::Npu && self.probably_has_npu(&plugin.manifest) {
                    let message = format!("This machine probably has an NPU, which this run did not use ({reason}).");
                    let advice = format!(
                        "Ask for it by name, with `--ep {}:npu`. `wmk doctor` shows what is missing.",
                        provider.name
                    );
                    findings.push(codes::UNUSED_NPU.raise(message, advice));
                }
                reasons.push(reason);
            }
        }
        if reasons.is_empty() {
            reasons.push("`wmk plugin install --detected` gets the plugins that suit this machine".to_owned());
        }
        let wanted = device.map_or_else(|| "device".to_owned(), |kind| kind.to_string());
        Err(Error::unavailable(format!("no installed plugin finds a usable {wanted}")).advise(reasons.join("\n")))
    }

    fn probably_has_npu(&self, manifest: &Manifest) -> bool {
        manifest
            .hardware
            .iter()
            .any(|it| it.device == DeviceKind::Npu && hardware::probably_matches(it, &self.machine.facts().hardware))
    }

    fn npu_without_plugin(&self) -> Option<Finding> {
        let mut absent = catalogue::all()
            .iter()
            .filter(|it| self.environment.plugins.get(&it.name).is_none() && it.can(Capability::Live));
        let name = &absent.find(|manifest| self.probably_has_npu(manifest))?.name;
        let message = "This machine probably has an NPU, and its plugin is not installed.";
        Some(codes::UNUSED_NPU.raise(message, format!("Run `{}`.", crate::store::plugins::install_command(name))))
    }

    fn has_hardware(&self, manifest: &Manifest, kind: DeviceKind) -> bool {
        manifest
            .hardware
            .iter()
            .any(|family| family.device == kind && hardware::matches(family, &self.machine.facts().hardware))
    }

    /// Asks the runtime. Hardware ids are only a hint: they decide only where the user has named no device.
    fn find(&self, plugin: &'a Plugin, kind: DeviceKind, is_named: bool) -> Result<()> {
        let manifest = &plugin.manifest;
        if !ACCELERATORS.contains(&kind) {
            return Ok(());
        }
        let machine = self.machine;
        let missing = machine.missing_runtimes(manifest);
        let is_users_own = manifest.runtimes.iter().any(|it| matches!(machine.state_of(it), State::Given { .. }));
        let families: Vec<_> = manifest.hardware.iter().filter(|it| it.device == kind).map(|it| &*it.name).collect();
        let is_worth_asking = (is_named || is_users_own) && missing.is_empty();
        if !(families.is_empty() || self.has_hardware(manifest, kind) || is_worth_asking) {
            let error =
                Error::unavailable(format!("this machine shows no {kind} that it runs on ({})", families.join(", ")));
            let by_name = format!(
                "if it has one, install its driver and ask for it by name: --ep {}",
                self.place(plugin, kind).label
            );
            let steps = if missing.is_empty() { vec![by_name] } else { missing };
            return Err(steps.into_iter().fold(error, Error::advise));
        }
        let found: DevicesFound =
            machine.ask(plugin, &Request::Devices(Devices::default()), self.environment.limits)?;
        tracing::info!(
            "{} finds {:?}",
            manifest.name,
            found.devices.iter().filter_map(|it| it.kind).collect::<Vec<_>>()
        );
        if found.devices.iter().any(|device| device.kind == Some(kind)) {
            return Ok(());
        }
        let why = found.missing.get(&kind).map_or("`wmk doctor` shows what the runtime finds", |why| why);
        Err(wmk_plugin_api::Error::unavailable(format!("no {kind} device is available: {why}")).into())
    }
}
