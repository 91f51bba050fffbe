//! The chips that plugins can compile for, and which of them can be checked on this machine.

use std::collections::BTreeMap;

use serde::Serialize;
use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{Capability, Finding, Manifest, Request, Target, Targets, TargetsFound, platform};

use super::Environment;
use super::providers::ScopedOption;
use crate::store::plugins::{Plugin, catalogue};
use crate::store::runtime::{self, State};
use crate::worker;

/// A target of an installed plugin, with the user's options.
#[derive(Clone)]
pub struct Chip<'a> {
    pub plugin: &'a Plugin,
    pub target: &'a Target,
    pub options: BTreeMap<String, String>,
    pub findings: Vec<Finding>,
}

/// A line of `--list-targets`.
#[derive(Serialize)]
pub struct Listed {
    pub name: String,
    pub aliases: Vec<String>,
    pub title: String,
    pub plugin: String,
    /// Whether `wmk check` takes it when no target is named.
    pub default: bool,
    /// Its compiler is here, or is fetched on first use.
    pub available: bool,
    /// Why not, and how to get it.
    pub missing: Option<String>,
}

/// Installed plugins' manifests, then those of the first-party plugins that aren't installed, or are too old to compile.
fn manifests(environment: &Environment) -> impl Iterator<Item = &Manifest> {
    let compiles = |name| environment.plugins.get(name).is_some_and(|it| it.manifest.can(Capability::Compile));
    let absent = catalogue::all().iter().filter(move |known| !compiles(&known.name));
    environment
        .plugins
        .usable
        .iter()
        .map(|plugin| &plugin.manifest)
        .chain(absent)
        .filter(|it| it.can(Capability::Compile))
}

/// Every target. It downloads nothing.
pub fn list(environment: &Environment) -> Vec<Listed> {
    manifests(environment).flat_map(|manifest| list_of(environment, manifest)).collect()
}

pub fn list_of(environment: &Environment, manifest: &Manifest) -> Vec<Listed> {
    let listed = |(target, obstacle): (&Target, Option<Error>)| Listed {
        name: target.name.clone(),
        aliases: target.aliases.clone(),
        title: target.title.clone(),
        plugin: manifest.name.clone(),
        default: target.default,
        available: obstacle.is_none(),
        missing: obstacle.map(|error| error.to_string()),
    };
    manifest.targets.iter().zip(obstacles(environment, manifest)).map(listed).collect()
}

/// For each of the manifest's targets, why it can't be checked. A plugin whose runtimes are here is asked; otherwise the
/// manifest says where the pinned wheels hold the compiler.
fn obstacles(environment: &Environment, manifest: &Manifest) -> Vec<Option<Error>> {
    let ask = |plugin: &Plugin| {
        let (launch, machine) = environment.prepare(plugin)?;
        let mut request = Targets::default();
        request.runtimes = machine.runtimes;
        worker::call::<TargetsFound>(&launch, Request::Targets(request), environment.timeout)
    };
    let found = environment.plugins.require(&manifest.name).and_then(|plugin| {
        if !plugin.manifest.can(Capability::Compile) {
            let error = Error::unavailable(format!("the installed {} plugin is too old to compile", manifest.name));
            return Err(error.advise(format!("update it with `wmk plugin install {}`", manifest.name)));
        }
        runtime::are_at_hand(manifest, &environment.home)
            .then(|| environment.with_sound_runtimes(plugin, || ask(plugin)))
            .transpose()
    });
    let missing_runtime = manifest.runtimes.iter().find_map(|it| match runtime::state(it, &environment.home) {
        State::Missing(why) => Some(why),
        _ => None,
    });
    let obstacle = |target: &Target| {
        let why = match &found {
            Err(error) => return Some(error.clone()),
            Ok(Some(found)) if found.available.contains(&target.name) => return None,
            Ok(Some(found)) => found.missing.get(&target.name).cloned(),
            Ok(None) if target.platforms.contains(&platform()) => Some(missing_runtime.clone()?),
            Ok(None) => target.install.clone(),
        };
        Some(
            wmk_plugin_api::Error::unavailable(
                why.unwrap_or_else(|| format!("its compiler doesn't run on {}", platform())),
            )
            .into(),
        )
    };
    manifest.targets.iter().map(obstacle).collect()
}

/// The targets named, or else each vendor's current chip whose compiler is here. `left_out` gets a finding for the rest.
pub fn choose<'a>(
    environment: &'a Environment,
    names: &[String],
    options: &[String],
    left_out: &mut Vec<Finding>,
) -> Result<Vec<Chip<'a>>> {
    let all: Vec<_> = manifests(environment)
        .flat_map(|it| it.targets.iter().enumerate().map(move |(index, target)| (it, index, target)))
        .collect();
    let named = |name: &String| {
        let answers =
            |target: &Target| target.aliases.iter().chain([&target.name]).any(|it| it.eq_ignore_ascii_case(name));
        all.iter().find(|(.., target)| answers(target)).ok_or_else(|| {
            let known: Vec<_> = all.iter().map(|(.., target)| &*target.name).collect();
            Error::usage(format!("--target {name} is not a known chip"))
                .advise(format!("the targets are: {}", known.join(", ")))
        })
    };
    let wanted: Vec<_> = match names {
        [] => all.iter().filter(|(.., target)| target.default).collect(),
        _ => names.iter().map(named).collect::<Result<_>>()?,
    };
    let (mut chips, mut asked) = (Vec::<Chip>::new(), BTreeMap::new());
    for &(manifest, index, target) in wanted {
        match asked.entry(&manifest.name).or_insert_with(|| obstacles(environment, manifest))[index].clone() {
            Some(error) if names.is_empty() => {
                left_out.push(
                    codes::UNCHECKED_TARGET
                        .raise(format!("{} was left out: {}", target.name, error.message), error.advice_or("")),
                );
            }
            Some(error) => {
                return Err(Error {
                    status: wmk_analysis::error::Status::Unavailable,
                    ..error.during(format!("cannot check {}", target.name))
                });
            }
            None if chips.iter().any(|chip| chip.target.name == target.name) => {}
            None => chips.push(Chip {
                plugin: environment.plugins.require(&manifest.name)?,
                target,
                options: BTreeMap::new(),
                findings: Vec::new(),
            }),
        }
    }
    if chips.is_empty() {
        let reasons = left_out.iter().map(|finding| format!("{} {}", finding.message, finding.advice));
        return Err(reasons.fold(Error::unavailable("no chip's compiler is on this machine"), Error::advise));
    }
    for text in options {
        let option = ScopedOption::parse(text)?;
        let mut own =
            chips.iter_mut().filter(|chip| option.is_for(&chip.target.name, &chip.plugin.manifest)).peekable();
        own.peek().ok_or_else(|| Error::usage(format!("--ep-options {text} is for no target that is checked")))?;
        own.for_each(|chip| option.set(&mut chip.options, &mut chip.findings));
    }
    Ok(chips)
}
