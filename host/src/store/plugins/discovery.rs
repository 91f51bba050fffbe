//! Finds plugins without loading them into this process.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};

use semver::Version;
use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{MANIFEST_FILE, Manifest, PROTOCOL, platform};

use super::{Broken, LIBRARY_STEM, Place, Plugin, Plugins, library_name, pip};
use crate::store::cache::{Cache, Key, Kind, Stamp};
use crate::store::home::Home;

/// Asks a library for its manifest. That takes a worker, so the layer above provides it.
pub type Describe = fn(&Path) -> Result<serde_json::Value>;

const MAX_MANIFEST_BYTES: u64 = 1 << 20;

impl Plugins {
    /// Looks in `plugin_dirs`, `WMK_PLUGIN_PATH`, beside the executable, where pip puts them, then in the data folder.
    pub fn discover(plugin_dirs: &[PathBuf], home: &Home, ask: Describe) -> Result<Self> {
        let _span = tracing::info_span!("find plugins").entered();
        if let Some(missing) = plugin_dirs.iter().find(|dir| !dir.is_dir()) {
            return Err(Error::usage(format!("--plugin-dir {} is not a folder", missing.display())));
        }
        let variable = std::env::var_os("WMK_PLUGIN_PATH").unwrap_or_default();
        // An empty entry would mean the current directory, where anyone may have left a library.
        let named = std::env::split_paths(&variable).filter(|dir| !dir.as_os_str().is_empty());
        let named = plugin_dirs.iter().cloned().chain(named).map(|dir| (dir, Place::PluginPath));
        let beside = std::env::current_exe().ok().and_then(|exe| Some(exe.parent()?.to_owned()));
        let beside = beside.into_iter().flat_map(|dir| [dir.clone(), dir.join("plugins")]);
        let places = named.chain(beside.map(|dir| (dir, Place::BesideExecutable)));
        // After `pip install --user` on Linux, pip's folder is the data folder.
        let of_pip = pip::plugin_folder().filter(|dir| *dir != home.plugins());
        let places = places.chain(of_pip.map(|dir| (dir, Place::Pip)));

        let mut plugins = Self::default();
        for (dir, place) in places.chain([(home.plugins(), Place::Installed)]) {
            for (name, path) in candidates(&dir) {
                plugins.add(name, path, place, home, ask);
            }
        }
        plugins.usable.sort_by(|a, b| a.manifest.name.cmp(&b.manifest.name));
        Ok(plugins)
    }

    fn add(&mut self, name: String, path: PathBuf, place: Place, home: &Home, ask: Describe) {
        if self.broken.iter().any(|broken| broken.path == path) {
            return;
        }
        let found = match path.is_dir() {
            true => read_folder(&path),
            false if self.get(&name).is_some() => return,
            false => describe_once(&path, home, ask).map(|manifest| (manifest, path.clone())),
        };
        match found {
            Ok((manifest, _)) if self.get(&manifest.name).is_some() => {}
            Ok((manifest, library)) => self.usable.push(Plugin { manifest, library, place }),
            Err(error) => self.broken.push(Broken { name, path, reason: error.to_string() }),
        }
    }
}

/// The plugin folders and bare libraries in `dir`, or `dir` itself if it is a plugin's folder.
fn candidates(dir: &Path) -> Vec<(String, PathBuf)> {
    let Ok(dir) = dunce::canonicalize(dir) else { return Vec::new() };
    let name_of = |path: &Path| {
        let file = path.file_name()?.to_str()?;
        // An install under way has a name that begins with a dot.
        if path.join(MANIFEST_FILE).is_file() {
            return (*path == dir || !file.starts_with('.')).then(|| file.to_owned());
        }
        Some(file.strip_prefix(DLL_PREFIX)?.strip_prefix(LIBRARY_STEM)?.strip_suffix(DLL_SUFFIX)?.to_owned())
    };
    let mut paths: Vec<PathBuf> = match dir.join(MANIFEST_FILE).is_file() {
        true => vec![dir.clone()],
        false => dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect(),
    };
    paths.sort();
    paths.into_iter().filter_map(|path| Some((name_of(&path)?, path))).collect()
}

/// The manifest and library of an installed plugin's folder.
pub fn read_folder(folder: &Path) -> Result<(Manifest, PathBuf)> {
    let manifest = read_manifest(folder)?;
    let library = folder.join(library_name(&manifest.name));
    if !library.is_file() {
        return Err(Error::unavailable(format!("{} is missing; install the plugin again", library.display())));
    }
    Ok((manifest, library))
}

pub(super) fn read_manifest(folder: &Path) -> Result<Manifest> {
    check(read_json(&folder.join(MANIFEST_FILE))?, folder)
}

pub(super) fn read_json(path: &Path) -> Result<serde_json::Value> {
    let text = crate::system::text::read(path, MAX_MANIFEST_BYTES).map_err(|error| Error::unreadable(path, error))?;
    serde_json::from_str(&text).map_err(|error| Error::unreadable(path, error))
}

/// Asks a library, in a worker, for its manifest.
pub(super) fn describe(library: &Path, ask: Describe) -> Result<Manifest> {
    let answer = ask(library).map_err(|error| {
        let path = library.display().to_string();
        if error.message.contains(&path) { error } else { error.during(path) }
    })?;
    check(answer, library)
}

/// Reads the protocol's version before the rest, which a later major version may lay out differently.
fn check(json: serde_json::Value, path: &Path) -> Result<Manifest> {
    let refuse = |why: String| Error::unavailable(format!("{} is not a usable plugin: {why}", path.display()));
    let protocol = json.get("protocol").and_then(|version| Version::parse(version.as_str()?).ok());
    if let Some(theirs) = protocol.filter(|theirs| theirs.major != PROTOCOL.major) {
        let older = if theirs > PROTOCOL { "wmk" } else { "the plugin" };
        return Err(refuse(format!(
            "it speaks protocol {theirs}, and this wmk speaks {}.x; update {older}",
            PROTOCOL.major
        )));
    }
    let manifest: Manifest =
        serde_json::from_value(json).map_err(|error| refuse(format!("its manifest is malformed: {error}")))?;
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_';
    if manifest.name.is_empty() || !manifest.name.chars().all(is_plain) {
        return Err(refuse(format!("its name, {:?}, may hold only a-z, 0-9, `-` and `_`", manifest.name)));
    }
    match &manifest.platform {
        Some(theirs) if *theirs != platform() => {
            Err(refuse(format!("it was built for {theirs}, and this machine is {}", platform())))
        }
        _ => Ok(manifest),
    }
}

fn describe_once(library: &Path, home: &Home, ask: Describe) -> Result<Manifest> {
    let stamp = Stamp::of(library).map_err(|error| Error::unreadable(library, error))?;
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    let key = Key::new(Kind::Manifest, &name, &(&name, stamp, PROTOCOL));
    Cache::new(home).answer(&key, || describe(library, ask))
}
