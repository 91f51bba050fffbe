//! Puts plugins into the data folder, and takes them out.
//!
//! A plugin is put together and tried in a staging folder, then renamed into place. So however an install ends,
//! the plugin there is the old one or the new one, whole.

pub mod archive;
mod source;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub use source::{checkout, find};
use walkdir::WalkDir;
use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{MANIFEST_FILE, Manifest};

use super::discovery::{describe, read_json, read_manifest};
use super::{Describe, library_name, project, read_folder};
use crate::store::fetch::Staging;
use crate::store::home::Home;
use crate::system::cleanup::Scratch;

/// Holds an old version for the moment between two renames, where the system can't swap folders in one step.
const REPLACED: &str = ".replaced";

pub enum Source {
    /// A library, a plugin's folder or an archive.
    Path(PathBuf),
    /// A Rust plugin's source, to be built.
    Crate(PathBuf),
}

pub struct Installed {
    pub manifest: Manifest,
    pub folder: PathBuf,
    pub replaced: Option<Manifest>,
}

pub fn install(source: &Source, home: &Home, ask: Describe) -> Result<Installed> {
    let (Source::Path(path) | Source::Crate(path)) = source;
    let path = &dunce::canonicalize(path).map_err(|error| Error::unreadable(path, error))?;
    tracing::info!("installing from {}", path.display());
    let built = source.needs_building().then(|| project::build(path, home)).transpose()?;

    let staging = lock(home)?;
    let (staged, manifest) = stage(path, built, staging.path("plugin"), ask)?;
    let folder = home.plugins().join(&manifest.name);
    tracing::info!("{} {} loads; moving it to {}", manifest.name, manifest.version, folder.display());
    let replaced = read_manifest(&folder).ok();
    sync(&staged).and_then(|()| swap(&staged, &folder)).map_err(|error| in_use(&folder, &error))?;
    Ok(Installed { manifest, folder, replaced })
}

/// Makes every check of an install, away from the data folder.
pub fn rehearse(path: &Path, ask: Describe) -> Result<Manifest> {
    let path = dunce::canonicalize(path).map_err(|error| Error::unreadable(path, error))?;
    Ok(stage(&path, None, Scratch::new()?.path().join("plugin"), ask)?.1)
}

impl Source {
    pub fn needs_building(&self) -> bool {
        match self {
            Self::Path(path) => path.join("Cargo.toml").is_file() && project::library(path).is_err(),
            Self::Crate(_) => true,
        }
    }
}

/// Puts the plugin together at or below `staged`, and tries it. Returns its folder.
fn stage(path: &Path, built: Option<PathBuf>, mut staged: PathBuf, ask: Describe) -> Result<(PathBuf, Manifest)> {
    if path.is_dir() {
        stage_folder(path, built, &staged, ask)?;
    } else if archive::is_archive(path) {
        staged = archive::unpack_plugin(path, &staged)?;
    } else {
        stage_library(path, &staged, ask)?;
    }
    // The user knows the source's path, and not the staging folder's.
    let [from, to] = [&staged, path].map(|path| path.display().to_string());
    let manifest =
        verify(&staged, ask).map_err(|error| Error { message: error.message.replace(&from, &to), ..error })?;
    Ok((staged, manifest))
}

/// Returns the folder or library removed, if the data folder had one of this name.
pub fn remove(name: &str, home: &Home) -> Result<Option<PathBuf>> {
    let paths = [name.to_owned(), library_name(name)].map(|file| home.plugins().join(file));
    let Some(path) = paths.into_iter().find(|path| path.symlink_metadata().is_ok()) else { return Ok(None) };
    let staging = lock(home)?;
    fs::rename(&path, staging.path("removed")).map_err(|error| in_use(&path, &error))?;
    Ok(Some(path))
}

/// Puts back any plugin whose replacement was interrupted between its two renames.
pub fn recover(home: &Home) {
    for old in home.plugins().join(REPLACED).read_dir().into_iter().flatten().flatten() {
        let folder = home.plugins().join(old.file_name());
        // Whatever fails here is tried again by the next command.
        let _ = if folder.exists() { discard(&old.path(), home) } else { fs::rename(old.path(), folder) };
    }
}

/// Renames first, so that half of a folder can never be taken for an old version.
fn discard(folder: &Path, home: &Home) -> io::Result<()> {
    let bin = tempfile::Builder::new().prefix(".old-").tempdir_in(home.plugins())?;
    fs::rename(folder, bin.path().join("plugin"))
}

fn lock(home: &Home) -> Result<Staging> {
    Staging::begin(&home.plugins(), "plugins").map_err(|error| Error::unwritable(&home.plugins(), error))
}

fn in_use(path: &Path, error: &io::Error) -> Error {
    Error::unwritable(path, format!("{error}; if another wmk is using the plugin, let it finish"))
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let copied = fs::create_dir_all(to.parent().unwrap_or(to)).and_then(|()| fs::copy(from, to));
    copied.map(drop).map_err(|error| Error::usage(format!("cannot copy {}: {error}", from.display())))
}

fn stage_folder(folder: &Path, built: Option<PathBuf>, staged: &Path, ask: Describe) -> Result<()> {
    let library = built.map_or_else(|| project::library(folder), Ok)?;
    if project::is_source(folder) {
        // Only a build fills in the parts that first-party manifests share.
        if read_json(&folder.join(MANIFEST_FILE))?.to_string().contains("\"$include\"") {
            return stage_library(&library, staged, ask);
        }
        copy(&folder.join(MANIFEST_FILE), &staged.join(MANIFEST_FILE))?;
        return copy(&library, &staged.join(library.file_name().unwrap_or_default()));
    }
    let is_visible = |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    for entry in WalkDir::new(folder).min_depth(1).follow_links(true).into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|error| Error::unreadable(folder, error))?;
        if let (true, Ok(name)) = (entry.file_type().is_file(), entry.path().strip_prefix(folder)) {
            copy(entry.path(), &staged.join(name))?;
        }
    }
    Ok(())
}

fn stage_library(library: &Path, staged: &Path, ask: Describe) -> Result<()> {
    if library.ends_with(MANIFEST_FILE) {
        return stage_folder(library.parent().unwrap_or(library), None, staged, ask);
    }
    copy(library, &staged.join(library_name(&describe(library, ask)?.name)))?;
    // Kept as the plugin wrote it, with any fields that only a later wmk knows.
    let manifest = ask(library)?;
    let path = staged.join(MANIFEST_FILE);
    fs::write(&path, format!("{manifest:#}\n")).map_err(|error| Error::unwritable(&path, error))
}

/// Checks protocol and platform before any of the plugin's code runs, then that the library loads and agrees.
fn verify(staged: &Path, ask: Describe) -> Result<Manifest> {
    let (manifest, library) = read_folder(staged)?;
    let described = describe(&library, ask)?;
    let [filed, said] = [&manifest, &described].map(|manifest| format!("{} {}", manifest.name, manifest.version));
    if filed != said {
        let staged = staged.display();
        return Err(Error::usage(format!(
            "{staged}: {MANIFEST_FILE} is of {filed}, but the library is {said}; rebuild it"
        )));
    }
    Ok(manifest)
}

/// Without this, a power cut could leave the new name on files that are not yet written.
fn sync(folder: &Path) -> io::Result<()> {
    let files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    // Windows syncs only a file that is open for writing, which a read-only one can't be.
    let open = |entry: walkdir::DirEntry| fs::File::options().read(true).write(cfg!(windows)).open(entry.path()).ok();
    files.filter_map(open).try_for_each(|file| file.sync_all())
}

fn swap(staged: &Path, folder: &Path) -> io::Result<()> {
    if folder.symlink_metadata().is_err() {
        return fs::rename(staged, folder);
    }
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if renameat_with(CWD, staged, CWD, folder, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
    }
    swap_in_steps(staged, folder)
}

fn swap_in_steps(staged: &Path, folder: &Path) -> io::Result<()> {
    let old = set_aside(folder)?;
    match fs::rename(staged, folder) {
        // The old version goes with the staging folder; failing that, with `recover`.
        Ok(()) => fs::rename(old, staged).or(Ok(())),
        Err(error) => fs::rename(old, folder).and(Err(error)),
    }
}

fn set_aside(folder: &Path) -> io::Result<PathBuf> {
    let shelf = folder.with_file_name(REPLACED);
    let old = shelf.join(folder.file_name().unwrap_or_default());
    fs::create_dir_all(shelf).and_then(|()| fs::rename(folder, &old)).map(|()| old)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_swap_in_steps_that_stops_anywhere_leaves_one_whole_version() {
        for (steps, expected) in [(1, "old"), (2, "new"), (3, "new")] {
            let root = tempfile::tempdir().unwrap();
            let home = Home::at(root.path().to_owned());
            let (staged, folder) = (root.path().join("staged"), home.plugins().join("acme"));
            for (place, version) in [(&staged, "new"), (&folder, "old")] {
                fs::create_dir_all(place).unwrap();
                fs::write(place.join("version"), version).unwrap();
            }
            match steps {
                1 => set_aside(&folder).map(drop),
                2 => set_aside(&folder).and_then(|_| fs::rename(&staged, &folder)),
                _ => swap_in_steps(&staged, &folder),
            }
            .unwrap();
            recover(&home);
            assert_eq!(fs::read_to_string(folder.join("version")).unwrap(), expected);
            assert_eq!(home.plugins().join(REPLACED).read_dir().unwrap().count(), 0);
        }
    }
}
