//! Turns `--ep`, `--device` and `--ep-options` into plugins and devices, and finds out early which are not there.

use std::collections::BTreeMap;

use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{Capability, DeviceKind, DevicesFound, Finding, Manifest, Provider, Request};

use super::Environment;
use crate::store::hardware;
use crate::store::plugins::{Plugin, catalogue, list_or_none};
use crate::store::runtime::{self, State};
use crate::system::console;
use crate::worker;

const ACCELERATORS: [DeviceKind; 2] = [DeviceKind::Npu, DeviceKind::Gpu];

/// A provider on one device.
#[derive(Clone, Debug)]
pub struct ExecutionProvider<'a> {
    pub plugin: &'a Plugin,
    pub device: DeviceKind,
    /// As `--ep` names it, such as `cpu` or `qnn:npu`.
    pub label: String,
    pub options: BTreeMap<String, String>,
    /// What the user should know about how it was chosen.
    pub findings: Vec<Finding>,
}

impl<'a> ExecutionProvider<'a> {
    pub fn new(plugin: &'a Plugin, device: DeviceKind) -> Self {
        let name = provider_of(&plugin.manifest).map_or(&plugin.manifest.name, |provider| &provider.name);
        let label = if *name == device.to_string() { name.clone() } else { format!("{name}:{device}") };
        Self { plugin, device, label, options: BTreeMap::new(), findings: Vec::new() }
    }
}

/// `--ep`, `--device` and `--ep-options`.
#[derive(Clone, Debug, Default)]
pub struct ProviderOptions {
    pub providers: Vec<String>,
    pub device: Option<DeviceKind>,
    pub options: Vec<String>,
}

pub fn parse_device(text: &str) -> Result<DeviceKind, String> {
    let kinds = [DeviceKind::Npu, DeviceKind::Gpu, DeviceKind::Cpu, DeviceKind::Emulator];
    let kind = kinds.into_iter().find(|kind| kind.to_string().eq_ignore_ascii_case(text));
    kind.ok_or_else(|| format!("`{text}` is not a device; the devices are npu, gpu, cpu and emulator"))
}

/// A provider, or the `--ep` that this machine can't serve and why.
pub type Choice<'a> = Result<ExecutionProvider<'a>, (String, Error)>;

/// Bad usage fails the whole; a provider that is merely unavailable fails alone.
pub fn choose<'a>(environment: &'a Environment, wanted: &ProviderOptions) -> Result<Vec<Choice<'a>>> {
    Chooser(environment).choose(wanted)
}

/// Like [`choose`], where a provider that is missing fails the command.
pub fn choose_all<'a>(environment: &'a Environment, wanted: &ProviderOptions) -> Result<Vec<ExecutionProvider<'a>>> {
    choose(environment, wanted)?.into_iter().map(|choice| choice.map_err(|(_, error)| error)).collect()
}

/// The plain CPU provider.
pub fn baseline(environment: &Environment) -> Option<ExecutionProvider<'_>> {
    let (plugin, _) = Chooser(environment).live().find(|(_, provider)| provider.baseline)?;
    Some(ExecutionProvider::new(plugin, DeviceKind::Cpu))
}

struct Chooser<'a>(&'a Environment);

impl<'a> Chooser<'a> {
    fn choose(&self, wanted: &ProviderOptions) -> Result<Vec<Choice<'a>>> {
        let _span = tracing::info_span!("choose providers").entered();
        let mut choices: Vec<Choice> = Vec::new();
        for asked in &wanted.providers {
            let (name, device) = match asked.split_once(':') {
                Some((name, device)) => (name, Some(parse_device(device).map_err(Error::usage)?)),
                None => (&**asked, None),
            };
            let choice = self.named(name)?.and_then(|plugin| {
                // Beside an accelerator, the baseline is there to be compared with, whatever --device says.
                let is_compared =
                    wanted.providers.len() > 1 && provider_of(&plugin.manifest).is_some_and(|it| it.baseline);
                self.on(plugin, device.or(wanted.device.filter(|_| !is_compared)))
            });
            if !choices.iter().flatten().any(|known| choice.as_ref().is_ok_and(|new| new.label == known.label)) {
                choices.push(choice.map_err(|error| (asked.clone(), error)));
            }
        }
        if wanted.providers.is_empty() {
            choices.push(Ok(self.best(wanted.device)?));
        }
        for option in &wanted.options {
            give_option(option, &mut choices)?;
        }
        Ok(choices)
    }

    fn live(&self) -> impl Iterator<Item = (&'a Plugin, &'a Provider)> + use<'a> {
        self.0.plugins.usable.iter().filter_map(|plugin| Some((plugin, provider_of(&plugin.manifest)?)))
    }

    fn named(&self, name: &str) -> Result<Result<&'a Plugin>> {
        if let Some((plugin, _)) = self.live().find(|(plugin, _)| answers_to(&plugin.manifest, name)) {
            return Ok(Ok(plugin));
        }
        let installed = list_or_none(&self.live().map(|(_, provider)| &provider.name).collect::<Vec<_>>());
        if self.0.plugins.get(name).is_some() {
            return Err(Error::usage(format!(
                "the `{name}` plugin reads captures with `wmk analyze`, and doesn't run models"
            ))
            .advise(format!("installed providers: {installed}")));
        }
        let known = catalogue::all().iter().find(|known| answers_to(known, name));
        match self.0.plugins.why_missing(known.map_or(name, |known| &known.name)) {
            Some(missing) => Ok(Err(missing.advise(format!("installed providers: {installed}")))),
            None => Err(Error::usage(format!("--ep {name} is not a known provider"))
                .advise(format!("installed providers: {installed}"))),
        }
    }

    /// With no device named, the best one found, but never the emulator.
    fn on(&self, plugin: &'a Plugin, device: Option<DeviceKind>) -> Result<ExecutionProvider<'a>> {
        let Provider { name, devices, .. } = provider_of(&plugin.manifest).cloned().unwrap_or_default();
        let kinds = devices.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let is_wanted = |kind: &&DeviceKind| device.map_or(**kind != DeviceKind::Emulator, |device| device == **kind);
        let mut first_failure = None;
        for &kind in devices.iter().filter(is_wanted) {
            // If the user named the device, ask the runtime even when no hardware id matches.
            match self.find(plugin, kind, device.is_some()) {
                Ok(()) => return Ok(ExecutionProvider::new(plugin, kind)),
                Err(error) => first_failure = first_failure.or(Some(error)),
            }
        }
        let mut error = first_failure.unwrap_or_else(|| {
            let asked = device.map_or_else(|| "hardware".to_owned(), |device| device.to_string());
            Error::unavailable(format!("`{name}` doesn't run on {asked}; its devices are: {kinds}"))
        });
        if devices.contains(&DeviceKind::Emulator) && !error.to_string().contains(":emulator") {
            error = error.advise(format!(
                "without the hardware, `wmk check` shows a model's placement, and --ep {name}:emulator runs it"
            ));
        }
        Err(error)
    }

    fn best(&self, device: Option<DeviceKind>) -> Result<ExecutionProvider<'a>> {
        let (mut reasons, mut findings) = (Vec::new(), Vec::new());
        for kind in device.map_or_else(|| [&ACCELERATORS[..], &[DeviceKind::Cpu]].concat(), |kind| vec![kind]) {
            let mut able: Vec<_> = self.live().filter(|(_, provider)| provider.devices.contains(&kind)).collect();
            able.sort_by_key(|(_, provider)| !provider.baseline);
            for (plugin, provider) in able {
                let Err(error) = self.find(plugin, kind, device.is_some()) else {
                    findings.extend(self.npu_without_plugin().filter(|_| device.is_none()));
                    findings.retain(|_| kind != DeviceKind::Npu);
                    return Ok(ExecutionProvider { findings, ..ExecutionProvider::new(plugin, kind) });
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
            .any(|it| it.device == DeviceKind::Npu && hardware::probably_matches(it, self.0.hardware()))
    }

    fn npu_without_plugin(&self) -> Option<Finding> {
        let mut absent =
            catalogue::all().iter().filter(|it| self.0.plugins.get(&it.name).is_none() && it.can(Capability::Live));
        let name = &absent.find(|manifest| self.probably_has_npu(manifest))?.name;
        let message = "This machine probably has an NPU, and its plugin is not installed.";
        Some(codes::UNUSED_NPU.raise(message, format!("Run `{}`.", crate::store::plugins::install_command(name))))
    }

    fn has_hardware(&self, manifest: &Manifest, kind: DeviceKind) -> bool {
        manifest.hardware.iter().any(|family| family.device == kind && hardware::matches(family, self.0.hardware()))
    }

    /// Asks the runtime. Hardware ids are only a hint: they decide only where the user has named no device.
    fn find(&self, plugin: &Plugin, kind: DeviceKind, is_named: bool) -> Result<()> {
        let manifest = &plugin.manifest;
        if !ACCELERATORS.contains(&kind) {
            return Ok(());
        }
        let states: Vec<State> =
            manifest.runtimes.iter().map(|runtime| runtime::state(runtime, &self.0.home)).collect();
        let missing = states.iter().filter_map(|state| if let State::Missing(why) = state { Some(why) } else { None });
        let is_users_own = states.iter().any(|state| matches!(state, State::Given { .. }));
        let families: Vec<_> = manifest.hardware.iter().filter(|it| it.device == kind).map(|it| &*it.name).collect();
        let is_worth_asking = (is_named || is_users_own) && missing.clone().next().is_none();
        if !(families.is_empty() || self.has_hardware(manifest, kind) || is_worth_asking) {
            let error =
                Error::unavailable(format!("this machine shows no {kind} that it runs on ({})", families.join(", ")));
            let by_name = format!(
                "if it has one, install its driver and ask for it by name: --ep {}",
                ExecutionProvider::new(plugin, kind).label
            );
            return Err(missing
                .clone()
                .chain(missing.clone().next().is_none().then_some(&by_name))
                .fold(error, Error::advise));
        }
        let found: DevicesFound = self.0.with_sound_runtimes(plugin, || {
            let (launch, machine) = self.0.prepare(plugin)?;
            worker::call(&launch, Request::Devices(machine), self.0.timeout)
        })?;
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

fn provider_of(manifest: &Manifest) -> Option<&Provider> {
    manifest.provider.as_ref().filter(|_| manifest.can(Capability::Live))
}

fn answers_to(manifest: &Manifest, name: &str) -> bool {
    provider_of(manifest).is_some_and(|provider| {
        [&provider.name, &manifest.name]
            .into_iter()
            .chain(&provider.aliases)
            .any(|known| known.eq_ignore_ascii_case(name))
    })
}

/// One `--ep-options [EP:]KEY=VALUE`.
pub struct ScopedOption<'a> {
    pub scope: Option<&'a str>,
    key: &'a str,
    value: &'a str,
}

impl<'a> ScopedOption<'a> {
    pub fn parse(option: &'a str) -> Result<Self> {
        let malformed = || Error::usage(format!("--ep-options {option} is not of the form [EP:]KEY=VALUE"));
        let (left, value) = option.split_once('=').ok_or_else(malformed)?;
        let (scope, key) = left.rsplit_once(':').map_or((None, left), |(scope, key)| (Some(scope), key));
        if key.is_empty() { Err(malformed()) } else { Ok(Self { scope, key, value }) }
    }

    pub fn is_for(&self, label: &str, manifest: &Manifest) -> bool {
        self.scope.is_none_or(|scope| scope.eq_ignore_ascii_case(label) || answers_to(manifest, scope))
    }

    /// A later option overrides an earlier one, and a finding says so.
    pub fn set(&self, options: &mut BTreeMap<String, String>, findings: &mut Vec<Finding>) {
        let Self { key, value, .. } = *self;
        if let Some(earlier) = options.insert(key.to_owned(), value.to_owned()).filter(|earlier| earlier != value) {
            let message =
                format!("The option {key} was given as {earlier}, and then as {value}. Only {value} was used.");
            findings.push(
                codes::REPEATED_OPTION
                    .raise(message, format!("To compare the two, use `wmk sweep --vary {key}={earlier},{value}`.")),
            );
        }
    }
}

fn give_option(text: &str, choices: &mut [Choice]) -> Result<()> {
    let option = ScopedOption::parse(text)?;
    let mut is_used = choices.iter().any(Result::is_err);
    for provider in choices.iter_mut().flatten().filter(|it| option.is_for(&it.label, &it.plugin.manifest)) {
        option.set(&mut provider.options, &mut provider.findings);
        is_used = true;
    }
    let scope = option.scope.unwrap_or_default();
    is_used
        .then_some(())
        .ok_or_else(|| Error::usage(format!("--ep-options {text} is for `{scope}`, which no --ep names")))
}
