//! The chips that plugins can compile for, and which of them can be checked on this machine.

use std::collections::BTreeMap;

use serde::Serialize;
use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result, Status};
use wmk_plugin_api::{Capability, Manifest, Request, Target, Targets, TargetsFound};

use super::place::Chosen;
use super::{Environment, Place};
use crate::machine::Machine;
use crate::machine::remote::wine::{self, Wine};
use crate::store::plugins::catalogue;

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
    let listed = |(target, compiler): (&Target, Result<Compiler>)| Listed {
        name: target.name.clone(),
        aliases: target.aliases.clone(),
        title: target.title.clone(),
        plugin: manifest.name.clone(),
        default: target.default,
        available: compiler.is_ok(),
        missing: compiler.err().map(|error| error.to_string()),
    };
    manifest.targets.iter().zip(compilers(environment, &*environment.machine, manifest)).map(listed).collect()
}

/// Where a target's compiler runs.
#[derive(Clone, Copy)]
enum Compiler {
    OnTheMachine,
    UnderWine,
}

/// For each of the manifest's targets, its compiler, or why there is none.
fn compilers(environment: &Environment, machine: &dyn Machine, manifest: &Manifest) -> Vec<Result<Compiler>> {
    let may_use_wine = Wine::is_possible() && machine.facts().host.is_none();
    let is_installed = environment.plugins.get(&manifest.name).is_some_and(|it| it.manifest.can(Capability::Compile));
    let compiler = |(target, obstacle): (&Target, Option<Error>)| match obstacle {
        None => Ok(Compiler::OnTheMachine),
        Some(_) if may_use_wine && is_installed && is_only_for_windows(target) => {
            match &Wine::missing_steps(manifest)[..] {
                [] => Ok(Compiler::UnderWine),
                steps => Err(Error::unavailable("its compiler exists only for Windows, so wmk runs it under Wine")
                    .advise(format!("For that, {}.", steps.join(", and ")))),
            }
        }
        Some(error) => Err(error),
    };
    manifest.targets.iter().zip(obstacles(environment, machine, manifest)).map(compiler).collect()
}

fn is_only_for_windows(target: &Target) -> bool {
    target.platforms.iter().any(|it| it == wine::PLATFORM) && !target.platforms.contains(&wmk_plugin_api::platform())
}

/// For each of the manifest's targets, why the machine can't check it. A plugin whose runtimes are here is asked; otherwise the
/// manifest says where the pinned wheels hold the compiler.
fn obstacles(environment: &Environment, machine: &dyn Machine, manifest: &Manifest) -> Vec<Option<Error>> {
    let platform = &machine.facts().platform;
    let found = environment.plugins.require(&manifest.name).and_then(|plugin| {
        if !plugin.manifest.can(Capability::Compile) {
            let error = Error::unavailable(format!("the installed {} plugin is too old to compile", manifest.name));
            return Err(error.advise(format!("update it with `wmk plugin install {}`", manifest.name)));
        }
        let ask = || machine.ask::<TargetsFound>(plugin, &Request::Targets(Targets::default()), environment.limits);
        machine.has_runtimes(manifest).then(ask).transpose()
    });
    let missing_runtimes = machine.missing_runtimes(manifest);
    let obstacle = |target: &Target| {
        let why = match &found {
            Err(error) => return Some(error.clone()),
            Ok(Some(found)) if found.available.contains(&target.name) => return None,
            Ok(Some(found)) => found.missing.get(&target.name).cloned(),
            Ok(None) if target.platforms.contains(platform) => Some(missing_runtimes.first()?.clone()),
            Ok(None) => target.install.clone(),
        };
        Some(
            wmk_plugin_api::Error::unavailable(
                why.unwrap_or_else(|| format!("its compiler doesn't run on {platform}")),
            )
            .into(),
        )
    };
    manifest.targets.iter().map(obstacle).collect()
}

/// The targets named, or else each vendor's current chip whose compiler is here.
pub(super) fn choose<'a>(
    environment: &'a Environment,
    machine: &'a dyn Machine,
    names: &[String],
) -> Result<Chosen<'a>> {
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
    let mut chosen = Chosen::default();
    let mut asked = BTreeMap::new();
    for &(manifest, index, target) in wanted {
        match asked.entry(&manifest.name).or_insert_with(|| compilers(environment, machine, manifest))[index].clone() {
            Err(error) if names.is_empty() => {
                let message = format!("{} was left out: {}", target.name, error.message);
                chosen.left_out.push(codes::UNCHECKED_TARGET.raise(message, error.advice_or("")));
            }
            Err(error) => {
                return Err(Error {
                    status: Status::Unavailable,
                    ..error.during(format!("cannot check {}", target.name))
                });
            }
            Ok(_) if chosen.places.iter().any(|place| place.label == target.name) => {}
            Ok(compiler) => {
                let plugin = environment.plugins.require(&manifest.name)?;
                let machine = match compiler {
                    Compiler::OnTheMachine => Ok(machine),
                    Compiler::UnderWine => environment.wine(),
                };
                match machine {
                    Ok(machine) => chosen.places.push(Place::of_chip(machine, plugin, target)),
                    Err(error) => chosen.failures.push((target.name.clone(), error)),
                }
            }
        }
    }
    if chosen.places.is_empty() && chosen.failures.is_empty() {
        let reasons = chosen.left_out.iter().map(|finding| format!("{} {}", finding.message, finding.advice));
        return Err(reasons.fold(Error::unavailable("no chip's compiler is on this machine"), Error::advise));
    }
    Ok(chosen)
}
