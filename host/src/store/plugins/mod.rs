//! The plugins on this machine, and what is known of those that aren't.

pub mod catalogue;
mod discovery;
pub mod install;
pub mod pip;
pub mod project;
pub mod scaffold;

use std::path::PathBuf;

pub use discovery::{Describe, read_folder};
use serde::Serialize;
use wmk_analysis::error::Error;
use wmk_plugin_api::Manifest;

const LIBRARY_STEM: &str = "wmk_plugin_";

/// The file name of the library of the plugin `name`.
pub fn library_name(name: &str) -> String {
    library_name_on(name, std::env::consts::OS)
}

/// The same on another machine.
pub fn library_name_on(name: &str, platform: &str) -> String {
    let stem = format!("{LIBRARY_STEM}{}", name.replace('-', "_"));
    match platform.split('-').next() {
        Some("windows") => format!("{stem}.dll"),
        Some("macos") => format!("lib{stem}.dylib"),
        _ => format!("lib{stem}.so"),
    }
}

/// Where a plugin was found. An earlier place hides a later one's plugin of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// `--plugin-dir` or `WMK_PLUGIN_PATH`.
    PluginPath,
    BesideExecutable,
    /// The Python environment that pip installed wmk in.
    Pip,
    /// The user's data folder.
    Installed,
}

#[derive(Clone, Debug)]
pub struct Plugin {
    pub manifest: Manifest,
    /// An absolute path.
    pub library: PathBuf,
    pub place: Place,
}

/// A file or folder that looks like a plugin, and can't be used.
#[derive(Clone, Debug)]
pub struct Broken {
    /// Taken from the file's or folder's name.
    pub name: String,
    pub path: PathBuf,
    pub reason: String,
}

/// Made by [`Plugins::discover`].
#[derive(Debug, Default)]
pub struct Plugins {
    /// In order of name.
    pub usable: Vec<Plugin>,
    pub broken: Vec<Broken>,
}

impl Plugins {
    pub fn get(&self, name: &str) -> Option<&Plugin> {
        self.usable.iter().find(|plugin| plugin.manifest.name.eq_ignore_ascii_case(name))
    }

    /// The manifests of the plugins here, then those of the first-party ones.
    pub fn known_manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.usable.iter().map(|plugin| &plugin.manifest).chain(catalogue::all())
    }

    /// The plugin `name`, or why it isn't there.
    pub fn require(&self, name: &str) -> Result<&Plugin, Error> {
        self.get(name).ok_or_else(|| {
            self.why_missing(name).unwrap_or_else(|| {
                let names: Vec<_> = self.usable.iter().map(|plugin| &*plugin.manifest.name).collect();
                Error::usage(format!("there is no plugin `{name}`"))
                    .advise(format!("installed: {}", list_or_none(&names)))
            })
        })
    }

    /// Why a plugin that is known by `name` can't be used.
    pub fn why_missing(&self, name: &str) -> Option<Error> {
        if let Some(broken) = self.broken.iter().find(|broken| broken.name.eq_ignore_ascii_case(name)) {
            return Some(Error::unavailable(&broken.reason));
        }
        let name = &catalogue::all().iter().find(|known| known.name.eq_ignore_ascii_case(name))?.name;
        Some(Error::unavailable(format!("the `{name}` plugin is not installed; run `{}`", install_command(name))))
    }
}

/// The command that gets a first-party plugin.
pub fn install_command(name: &str) -> String {
    pip::install_command(name).unwrap_or_else(|| format!("wmk plugin install {name}"))
}

pub fn list_or_none(names: &[impl AsRef<str>]) -> String {
    if names.is_empty() {
        return "none; `wmk plugin install --detected` gets those that suit this machine".to_owned();
    }
    names.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ")
}

/// By its own name, or by one of its provider's.
pub fn answers_to(manifest: &Manifest, name: &str) -> bool {
    let others = manifest.provider.iter().flat_map(|provider| provider.aliases.iter().chain([&provider.name]));
    others.chain([&manifest.name]).any(|known| known.eq_ignore_ascii_case(name))
}
