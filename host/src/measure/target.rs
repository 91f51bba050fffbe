//! Turns `--ep`, `--device` and `--ep-options` into plugins and devices, and finds out early which are not there.

use std::collections::BTreeMap;
use std::time::Duration;

use wmk_plugin_api::{Capability, DeviceKind, Devices, DevicesFound, Manifest, Provider, Request};

use crate::error::{Error, Result};
use crate::home::Home;
use crate::plugins::{Plugin, Plugins, catalogue, list_or_none};
use crate::runtime::{self, State};
use crate::{console, hardware, worker};

const ACCELERATORS: [DeviceKind; 2] = [DeviceKind::Npu, DeviceKind::Gpu];

/// A provider on one device.
#[derive(Clone, Debug)]
pub struct Target<'a> {
    pub plugin: &'a Plugin,
    pub device: DeviceKind,
    /// As `--ep` names it, such as `cpu` or `qnn:npu`.
    pub label: String,
    pub options: BTreeMap<String, String>,
}

/// What the user asked for.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Wishes {
    /// A provider to run on, such as cpu, qnn:npu or openvino:gpu; may be repeated [default: the best one found]
    #[arg(long = "ep", value_name = "NAME[:DEVICE]")]
    pub providers: Vec<String>,
    /// The device for providers that name none: npu, gpu, cpu or emulator
    #[arg(long, value_parser = parse_device)]
    pub device: Option<DeviceKind>,
    /// An option for the runtime of every provider, or of one; may be repeated
    #[arg(long = "ep-options", value_name = "[EP:]KEY=VALUE")]
    pub options: Vec<String>,
}

pub fn parse_device(text: &str) -> Result<DeviceKind, String> {
    let kinds = [DeviceKind::Npu, DeviceKind::Gpu, DeviceKind::Cpu, DeviceKind::Emulator];
    let kind = kinds.into_iter().find(|kind| kind.to_string().eq_ignore_ascii_case(text));
    kind.ok_or_else(|| format!("`{text}` is not a device; the devices are npu, gpu, cpu and emulator"))
}

/// A target, or the `--ep` that this machine can't serve and why.
pub type Choice<'a> = Result<Target<'a>, (String, Error)>;

pub struct Chooser<'a> {
    pub plugins: &'a Plugins,
    pub home: &'a Home,
    pub hardware: &'a [String],
    pub offline: bool,
    pub timeout: Duration,
}

impl<'a> Chooser<'a> {
    /// Bad usage fails the whole; a provider that is merely unavailable fails alone.
    pub fn choose(&self, wishes: &Wishes) -> Result<Vec<Choice<'a>>> {
        let _span = tracing::info_span!("choose providers").entered();
        let mut choices: Vec<Choice> = Vec::new();
        for wish in &wishes.providers {
            let (name, device) = match wish.split_once(':') {
                Some((name, device)) => (name, Some(parse_device(device).map_err(Error::usage)?)),
                None => (&**wish, None),
            };
            let choice = self.named(name)?.and_then(|plugin| {
                // Beside an accelerator, the baseline is there to be compared with, whatever --device says.
                let is_compared =
                    wishes.providers.len() > 1 && provider_of(&plugin.manifest).is_some_and(|it| it.baseline);
                self.on(plugin, device.or(wishes.device.filter(|_| !is_compared)))
            });
            if !choices.iter().flatten().any(|known| choice.as_ref().is_ok_and(|new| new.label == known.label)) {
                choices.push(choice.map_err(|error| (wish.clone(), error)));
            }
        }
        if wishes.providers.is_empty() {
            choices.push(Ok(self.best(wishes.device)?));
        }
        for option in &wishes.options {
            give_option(option, &mut choices)?;
        }
        Ok(choices)
    }

    /// The plain CPU provider.
    pub fn baseline(&self) -> Option<Target<'a>> {
        let (plugin, _) = self.live().find(|(_, provider)| provider.baseline)?;
        Some(target(plugin, DeviceKind::Cpu))
    }

    fn live(&self) -> impl Iterator<Item = (&'a Plugin, &'a Provider)> + use<'a> {
        self.plugins.usable.iter().filter_map(|plugin| Some((plugin, provider_of(&plugin.manifest)?)))
    }

    fn named(&self, name: &str) -> Result<Result<&'a Plugin>> {
        if let Some((plugin, _)) = self.live().find(|(plugin, _)| answers_to(&plugin.manifest, name)) {
            return Ok(Ok(plugin));
        }
        let installed = list_or_none(&self.live().map(|(_, provider)| &provider.name).collect::<Vec<_>>());
        if self.plugins.get(name).is_some() {
            return Err(Error::usage(format!(
                "the `{name}` plugin reads captures with `wmk analyze`, and doesn't run models\ninstalled providers: {installed}"
            )));
        }
        let known = catalogue::all().iter().find(|known| answers_to(known, name));
        match self.plugins.why_missing(known.map_or(name, |known| &known.name)) {
            Some(missing) => Ok(Err(Error::unavailable(format!("{missing}\ninstalled providers: {installed}")))),
            None => Err(Error::usage(format!("--ep {name} is not a known provider\ninstalled providers: {installed}"))),
        }
    }

    /// With no device named, the best one found, but never the emulator.
    fn on(&self, plugin: &'a Plugin, device: Option<DeviceKind>) -> Result<Target<'a>> {
        let Provider { name, devices, .. } = provider_of(&plugin.manifest).cloned().unwrap_or_default();
        let kinds = devices.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let is_wanted = |kind: &&DeviceKind| device.map_or(**kind != DeviceKind::Emulator, |device| device == **kind);
        let mut first_failure = None;
        for &kind in devices.iter().filter(is_wanted) {
            // Only a device asked for by name is worth a runtime's word against the hardware's ids.
            match self.find(plugin, kind, device.is_some()) {
                Ok(()) => return Ok(target(plugin, kind)),
                Err(error) => first_failure = first_failure.or(Some(error)),
            }
        }
        let mut error = first_failure.unwrap_or_else(|| {
            let asked = device.map_or_else(|| "hardware".to_owned(), |device| device.to_string());
            Error::unavailable(format!("`{name}` doesn't run on {asked}; its devices are: {kinds}"))
        });
        if devices.contains(&DeviceKind::Emulator) && !error.message.contains(":emulator") {
            error.message += &format!("\nto check a model's placement without the hardware, use --ep {name}:emulator");
        }
        Err(error)
    }

    fn best(&self, device: Option<DeviceKind>) -> Result<Target<'a>> {
        let mut reasons = Vec::new();
        for kind in device.map_or_else(|| [&ACCELERATORS[..], &[DeviceKind::Cpu]].concat(), |kind| vec![kind]) {
            let mut able: Vec<_> = self.live().filter(|(_, provider)| provider.devices.contains(&kind)).collect();
            able.sort_by_key(|(_, provider)| !provider.baseline);
            for (plugin, provider) in able {
                let Err(error) = self.find(plugin, kind, device.is_some()) else { return Ok(target(plugin, kind)) };
                let reason = format!("{}:{kind}: {}", provider.name, error.message.lines().next().unwrap_or_default());
                if device.is_none() && self.has_hardware(&plugin.manifest, kind) {
                    console::warn(&format!("passing over {reason}"));
                }
                reasons.push(reason);
            }
        }
        if reasons.is_empty() {
            reasons.push("`wmk plugin install --detected` gets the plugins that suit this machine".to_owned());
        }
        let wanted = device.map_or_else(|| "device".to_owned(), |kind| kind.to_string());
        Err(Error::unavailable(format!("no installed plugin finds a usable {wanted}\n{}", reasons.join("\n"))))
    }

    fn has_hardware(&self, manifest: &Manifest, kind: DeviceKind) -> bool {
        manifest.hardware.iter().any(|family| family.device == kind && hardware::matches(family, self.hardware))
    }

    /// Asks the runtime, unless that would mean downloading it for hardware that this machine doesn't show.
    fn find(&self, plugin: &Plugin, kind: DeviceKind, is_named: bool) -> Result<()> {
        let manifest = &plugin.manifest;
        if !ACCELERATORS.contains(&kind) {
            return Ok(());
        }
        let states: Vec<State> = manifest.runtimes.iter().map(|runtime| runtime::state(runtime, self.home)).collect();
        let is_at_hand = states.iter().all(|state| matches!(state, State::Given { .. } | State::Cached(_)));
        let is_users_own = states.iter().any(|state| matches!(state, State::Given { .. }));
        let families: Vec<_> = manifest.hardware.iter().filter(|it| it.device == kind).map(|it| &*it.name).collect();
        if !(families.is_empty() || self.has_hardware(manifest, kind) || is_at_hand && (is_named || is_users_own)) {
            let mut message = format!("this machine shows no {kind} that it runs on ({})", families.join(", "));
            let missing: Vec<_> = states
                .iter()
                .filter_map(|state| if let State::Missing(why) = state { Some(&**why) } else { None })
                .collect();
            message += &match missing.is_empty() {
                true => "\nif it has one, install its driver, then run `wmk doctor --fetch` to let the runtime look"
                    .to_owned(),
                false => format!("\n{}", missing.join("\n")),
            };
            return Err(Error::unavailable(message));
        }

        let mut request = Devices::default();
        request.runtimes = runtime::ensure_all(manifest, self.home, self.offline)?;
        request.hardware = self.hardware.to_vec();
        let found: DevicesFound = worker::call(&plugin.library, Request::Devices(request), self.timeout)?;
        if found.devices.iter().any(|device| device.kind == Some(kind)) {
            return Ok(());
        }
        let why = found.missing.get(&kind).map_or("`wmk doctor` shows what the runtime finds", |why| why);
        Err(Error::unavailable(format!("no {kind} device is available: {why}")))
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

fn target(plugin: &Plugin, device: DeviceKind) -> Target<'_> {
    let name = provider_of(&plugin.manifest).map_or(&plugin.manifest.name, |provider| &provider.name);
    let label = if *name == device.to_string() { name.clone() } else { format!("{name}:{device}") };
    Target { plugin, device, label, options: BTreeMap::new() }
}

/// Gives `[EP:]KEY=VALUE` to the targets that it is for. A later option overrides an earlier one.
fn give_option(option: &str, choices: &mut [Choice]) -> Result<()> {
    let malformed = || Error::usage(format!("--ep-options {option} is not of the form [EP:]KEY=VALUE"));
    let (left, value) = option.split_once('=').ok_or_else(malformed)?;
    let (scope, key) = left.rsplit_once(':').map_or((None, left), |(scope, key)| (Some(scope), key));
    if key.is_empty() {
        return Err(malformed());
    }
    let is_for = |target: &Target| {
        scope
            .is_none_or(|scope| scope.eq_ignore_ascii_case(&target.label) || answers_to(&target.plugin.manifest, scope))
    };
    let mut is_used = choices.iter().any(Result::is_err);
    for target in choices.iter_mut().flatten().filter(|target| is_for(target)) {
        target.options.insert(key.to_owned(), value.to_owned());
        is_used = true;
    }
    let scope = scope.unwrap_or_default();
    is_used
        .then_some(())
        .ok_or_else(|| Error::usage(format!("--ep-options {option} is for `{scope}`, which no --ep names")))
}
