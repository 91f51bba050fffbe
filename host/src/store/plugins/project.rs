//! A folder that holds a plugin's source: where its library is, and how to build one.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::MANIFEST_FILE;

use super::discovery::read_json;
use super::library_name;
use crate::store::cache::{Cache, Entry, Key, Kind};
use crate::store::home::Home;
use crate::system::cleanup::{Process, Scratch};

/// The argument, if it could be a plugin's name. Anything with a dot or a separator is a path.
pub fn as_name(argument: &Path) -> Option<&str> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '-' || letter == '_';
    argument.to_str().filter(|text| !text.is_empty() && text.chars().all(is_plain))
}

pub fn is_source(folder: &Path) -> bool {
    ["Cargo.toml", "Makefile", "CMakeLists.txt"].iter().any(|file| folder.join(file).is_file())
}

/// The library in a plugin's folder, or else the newest that a build has left below it.
pub fn library(folder: &Path) -> Result<PathBuf> {
    let file = library_file(folder)?;
    let target = folder.join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
    let builds = [target.join("release"), target.join("debug"), folder.join("build")].map(|dir| dir.join(&file));
    let builds = builds.into_iter().filter(|_| is_source(folder));
    let newest = builds.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).max();
    Some(folder.join(&file)).filter(|path| path.is_file()).or(newest.map(|(_, path)| path)).ok_or_else(|| {
        Error::usage(format!("{} has no {file}; build the plugin first, or name its library", folder.display()))
    })
}

fn library_file(folder: &Path) -> Result<String> {
    let path = folder.join(MANIFEST_FILE);
    if !path.is_file() {
        return Err(Error::usage(format!("{} is not a plugin's folder: it has no {MANIFEST_FILE}", folder.display())));
    }
    let manifest = read_json(&path)?;
    let name = manifest["name"].as_str().and_then(|name| as_name(Path::new(name)));
    name.map(library_name).ok_or_else(|| Error::unreadable(&path, "`name` must be letters, digits, `-` and `_`"))
}

/// Builds a Rust plugin for release, with cargo's progress on standard error, and returns its library.
pub fn build(folder: &Path, home: &Home) -> Result<PathBuf> {
    let file = library_file(folder)?;
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--release", "--lib", "--message-format=json-render-diagnostics"]).current_dir(folder);
    cargo.args(folder.ancestors().any(|folder| folder.join("Cargo.lock").is_file()).then_some("--locked"));
    // The source may be in cargo's own cache, which is no place for a build.
    let target = std::env::var_os("CARGO_TARGET_DIR").and_then(|folder| std::path::absolute(folder).ok());
    let cache = Cache::new(home);
    let entry = target.is_none().then(|| cache.open(Key::new(Kind::Build, "plugins", &()))).transpose()?;
    cargo.arg("--target-dir").args(target.as_deref().or(entry.as_ref().map(Entry::path)));
    let scratch = Scratch::new()?;
    let messages = scratch.path().join("messages.json");
    let started =
        std::fs::File::create(&messages).and_then(|file| Process::spawn(cargo.stdin(Stdio::null()).stdout(file)));
    let cargo = started.map_err(|error| {
        Error::unavailable(format!("cannot run cargo to build the plugin ({error}); install Rust, or use an archive"))
    })?;
    let is_built = cargo.wait(|| {}).success();
    // What cargo did finish saves time after a failed build too.
    if let Some(entry) = entry {
        entry.keep_in_use();
        entry.publish(&())?;
    }
    if !is_built {
        return Err(Error::failed(format!("cargo could not build {}; its messages are above", folder.display())));
    }
    let messages = std::fs::read(messages).unwrap_or_default();
    let messages = serde_json::Deserializer::from_slice(&messages).into_iter::<Value>().map_while(Result::ok);
    let mut files = messages.filter_map(|message| message["filenames"].as_array().cloned()).flatten();
    files
        .find_map(|path| path.as_str().map(PathBuf::from).filter(|path| path.ends_with(&file)))
        .ok_or_else(|| Error::failed(format!("cargo built no {file}; the crate must be a cdylib of that name")))
}
