//! Finds or fetches the vendor runtimes that plugins pin.
//!
//! A runtime is the folder or wheel that one of its environment variables names, else the pinned wheel, which is
//! fetched once with the user's pip and unpacked in the home folder.

mod pip;
#[cfg(test)]
mod tests;
mod wheel;

use std::fs::File;
use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};
use wmk_analysis::units;
use wmk_plugin_api::{Manifest, Runtime, Runtimes, Wheel, platform};

use crate::store::cache::{Cache, Stamp};
use crate::store::fetch::{self, Limits, Staging};
use crate::store::home::Home;
use crate::system::console;

/// Where a runtime stands, found without hashing, unpacking or running anything.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum State {
    /// The user's variable names this folder, library or wheel.
    Given { variable: String, path: PathBuf },
    /// The pinned wheel is unpacked here.
    Cached(PathBuf),
    /// The pinned wheel, of this many bytes, is fetched on first use.
    Fetchable { size: u64 },
    /// It cannot be had as things stand. The text says why, and what gets it.
    Missing(String),
}

/// How closely to look for damage.
#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    /// Quick enough for every run.
    LargeFilesSizes,
    EveryByte,
}

pub fn state(runtime: &Runtime, home: &Home) -> State {
    let set = |variable: &String| Some((variable.clone(), std::env::var_os(variable).filter(|v| !v.is_empty())?));
    if let Some((variable, path)) = runtime.env.iter().find_map(set) {
        return given(variable, Path::new(&path));
    }
    #[cfg(windows)]
    if let Some((family, path)) =
        runtime.windows_packages.iter().find_map(|it| Some((it, crate::system::os::package_folder(it)?)))
    {
        return State::Given { variable: format!("the Windows package {family}"), path };
    }
    match runtime.wheels.get(&platform()) {
        Some(wheel) => match home.runtimes().join(entry(&runtime.name, &wheel.sha256)) {
            folder if folder.is_dir() => State::Cached(folder),
            _ => State::Fetchable { size: wheel.size },
        },
        None => State::Missing(format!("{} has no wheel for {}. {}", title(runtime), platform(), other_ways(runtime))),
    }
}

/// The folder of every runtime of a plugin. With `offline`, the error names all that are missing.
pub fn ensure_all(manifest: &Manifest, home: &Home, limits: Limits) -> Result<Runtimes> {
    discard_damaged(manifest, home, Look::LargeFilesSizes);
    // Nothing is downloaded for a plugin that cannot run anyway.
    let obstacles = manifest.runtimes.iter().filter_map(|runtime| match state(runtime, home) {
        State::Missing(reason) => Some(reason),
        State::Fetchable { size } if limits.offline => {
            Some(format!("{} {}", not_offline(runtime, size), other_ways(runtime)))
        }
        _ => None,
    });
    let obstacles: Vec<String> = obstacles.collect();
    if !obstacles.is_empty() {
        return Err(Error::unavailable(obstacles.join("\n")));
    }
    manifest.runtimes.iter().map(|runtime| Ok((runtime.name.clone(), ensure(runtime, home, limits)?))).collect()
}

/// Deletes each fetched runtime whose files have changed, so that it is fetched again. Returns whether there was one.
pub fn discard_damaged(manifest: &Manifest, home: &Home, look: Look) -> bool {
    let discard = |runtime: &&Runtime| {
        let State::Cached(folder) = state(runtime, home) else { return false };
        let Some(file) = wheel::damaged_file(&folder, look) else { return false };
        console::warn(&format!(
            "the fetched {} is damaged ({} has changed), so it is fetched again",
            title(runtime),
            file.display()
        ));
        let entry = folder.file_name().unwrap_or_default().to_string_lossy();
        Staging::begin(&home.runtimes(), &entry).and_then(|bin| std::fs::rename(&folder, bin.path("damaged"))).is_ok()
    };
    manifest.runtimes.iter().filter(discard).count() > 0
}

/// Changes whenever the runtime in `folder` does.
pub fn fingerprint(folder: &Path, home: &Home) -> String {
    /// An SDK keeps its libraries no deeper than this.
    const LIBRARY_DEPTH: usize = 6;
    // A fetched one's name holds its wheel's digest. The user may update their own in place.
    if let Ok(name) = folder.strip_prefix(home.runtimes()) {
        return name.display().to_string();
    }
    let is_library = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.split('.').skip(1).any(|ending| matches!(ending, "so" | "dll" | "dylib"))
    };
    let files = walkdir::WalkDir::new(folder).max_depth(LIBRARY_DEPTH).sort_by_file_name().into_iter().flatten();
    let libraries = files.map(walkdir::DirEntry::into_path).filter(is_library);
    libraries.map(|path| format!("{:?}", (Stamp::of(&path).ok(), path))).collect()
}

/// The runtime's folder, fetching and unpacking it if need be.
fn ensure(runtime: &Runtime, home: &Home, limits: Limits) -> Result<PathBuf> {
    match state(runtime, home) {
        State::Given { path, .. } if is_wheel(&path) => unpack_given(runtime, &path, home),
        State::Given { path, .. } | State::Cached(path) => Ok(path),
        State::Missing(reason) => Err(Error::unavailable(reason)),
        State::Fetchable { .. } => pinned(runtime, &platform(), home, limits),
    }
}

/// The folder of the wheel that is pinned for `platform`, which need not be this machine's.
pub fn pinned(runtime: &Runtime, platform: &str, home: &Home, limits: Limits) -> Result<PathBuf> {
    let wheel = wheel_for(runtime, platform)?;
    if limits.offline && !home.runtimes().join(entry(&runtime.name, &wheel.sha256)).is_dir() {
        return Err(Error::unavailable(not_offline(runtime, wheel.size)).advise(other_ways_to(runtime, wheel)));
    }
    fetch_pinned(runtime, wheel, home, |runtime, wheel, folder| pip::download(runtime, wheel, folder, limits.timeout))
}

/// Moves in the pinned wheel, as another machine has unpacked it.
pub fn adopt(runtime: &Runtime, unpacked: &Path, home: &Home) -> Result<PathBuf> {
    let folder = home.runtimes().join(entry(&runtime.name, &wheel_for(runtime, &platform())?.sha256));
    match std::fs::create_dir_all(home.runtimes()).and_then(|()| std::fs::rename(unpacked, &folder)) {
        Err(error) if !folder.is_dir() => Err(Error::unwritable(&folder, error)),
        _ => Ok(folder),
    }
}

fn wheel_for<'a>(runtime: &'a Runtime, platform: &str) -> Result<&'a Wheel> {
    let missing = || Error::unavailable(format!("{} has no wheel for {platform}", title(runtime)));
    runtime.wheels.get(platform).ok_or_else(missing)
}

fn given(variable: String, path: &Path) -> State {
    // Workers run in another folder, so a relative path would be lost on them.
    match dunce::canonicalize(path) {
        Ok(_) => State::Given { variable, path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()) },
        Err(error) => State::Missing(format!(
            "{variable} names {}, which cannot be opened: {error}. Correct the variable, or unset it.",
            path.display()
        )),
    }
}

fn is_wheel(path: &Path) -> bool {
    path.is_file() && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("whl"))
}

/// Goes by content, since a file that was copied to another machine has lost its name.
pub fn is_archive(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| zip::ZipArchive::new(file).is_ok())
}

/// The folder of the wheel that `--ep-library` names.
pub fn unpack_provider(wheel: &Path, home: &Home) -> Result<PathBuf> {
    let mut provider = Runtime::default();
    "provider".clone_into(&mut provider.name);
    unpack_given(&provider, wheel, home)
}

fn unpack_given(runtime: &Runtime, path: &Path, home: &Home) -> Result<PathBuf> {
    let cannot = |reason: String| Error::unavailable(format!("cannot use {}: {reason}", path.display()));
    let digest = Cache::new(home).digest(path).map_err(|error| cannot(error.to_string()))?;
    // Another version is the user's choice, but the pinned file with other contents is a damaged one.
    if let Some(pinned) = runtime.wheels.values().find(|wheel| path.ends_with(&wheel.file)) {
        check_digest(pinned, &digest).map_err(cannot)?;
    }
    fill(home, &entry(&runtime.name, &digest), |_| Ok(path.to_owned())).map_err(cannot)
}

fn fetch_pinned(
    runtime: &Runtime,
    wheel: &Wheel,
    home: &Home,
    download: impl FnOnce(&Runtime, &Wheel, &Path) -> std::result::Result<PathBuf, String>,
) -> Result<PathBuf> {
    let get = |staging: &Staging| {
        let (title, size) = (title(runtime), units::bytes(wheel.size as f64));
        console::note(&format!("Fetching {title} with pip, once ({size}; licence: {})", runtime.license));
        let file = download(runtime, wheel, &staging.path("download"))?;
        check_digest(wheel, &File::open(&file).and_then(fetch::sha256).map_err(|error| error.to_string())?)?;
        Ok(file)
    };
    fill(home, &entry(&runtime.name, &wheel.sha256), get).map_err(|reason| {
        Error::unavailable(format!("cannot fetch {}: {reason}", title(runtime))).advise(other_ways_to(runtime, wheel))
    })
}

/// Makes the cache entry from the wheel that `get` finds, unless it is there or another process makes it first.
fn fill(
    home: &Home,
    entry: &str,
    get: impl FnOnce(&Staging) -> std::result::Result<PathBuf, String>,
) -> std::result::Result<PathBuf, String> {
    let (parent, folder) = (home.runtimes(), home.runtimes().join(entry));
    let unwritable = |error| format!("cannot write in {}: {error} (WMK_HOME moves that folder)", parent.display());
    if folder.is_dir() {
        return Ok(folder);
    }
    let staging = Staging::begin(&parent, entry).map_err(unwritable)?;
    if !folder.is_dir() {
        let unpacked = staging.path("unpacked");
        wheel::unpack(&get(&staging)?, &unpacked).map_err(|error| match error.raw_os_error() {
            Some(_) => unwritable(error),
            None => format!("the wheel is damaged: {error}"),
        })?;
        std::fs::rename(&unpacked, &folder).or_else(|e| if folder.is_dir() { Ok(()) } else { Err(unwritable(e)) })?;
    }
    Ok(folder)
}

fn check_digest(wheel: &Wheel, digest: &str) -> std::result::Result<(), String> {
    if digest.eq_ignore_ascii_case(&wheel.sha256) {
        return Ok(());
    }
    Err(format!("the SHA-256 of {} is {digest}, not the pinned {}; nothing was unpacked", wheel.file, wheel.sha256))
}

/// The name of a wheel's folder. Both parts come from a manifest, so neither may hold a path.
fn entry(name: &str, sha256: &str) -> String {
    let text = format!("{name}-{sha256:.12}").to_ascii_lowercase();
    text.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-")
}

pub fn title(runtime: &Runtime) -> String {
    format!("{} {}", runtime.name, runtime.version).trim_end().to_owned()
}

fn not_offline(runtime: &Runtime, size: u64) -> String {
    let size = units::bytes(size as f64);
    format!("{} ({size}) has not been fetched, and --offline forbids that. Run once without it.", title(runtime))
}

/// The runtime's variable can name only this platform's wheel.
fn other_ways_to(runtime: &Runtime, wheel: &Wheel) -> String {
    match runtime.wheels.get(&platform()) == Some(wheel) {
        true => other_ways(runtime),
        false => {
            format!("With no network, set PIP_NO_INDEX to 1 and PIP_FIND_LINKS to a folder that has {}.", wheel.file)
        }
    }
}

fn other_ways(runtime: &Runtime) -> String {
    match (runtime.wheels.get(&platform()), runtime.env.first(), &runtime.install) {
        (Some(wheel), Some(variable), _) => format!("Or set {variable} to a copy of {}.", wheel.file),
        (None, _, Some(install)) => install.clone(),
        (None, Some(variable), None) => format!("Install it, and set {variable} to its folder."),
        _ => String::new(),
    }
}
