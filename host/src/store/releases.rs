//! The release's archives for other platforms, from which wmk puts itself on another machine. It downloads none.

use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::Manifest;

use super::cache::{Cache, Key, Kind};
use super::plugins::install::{archive, checkout};
use super::plugins::pip;

/// The wmk of this version for `platform`, unpacked.
pub fn executable(platform: &str, cache: &Cache) -> Result<PathBuf> {
    let name = if platform.starts_with("windows") { "wmk.exe" } else { "wmk" };
    Ok(unpacked(&archive_of_wmk(platform), cache)?.join("wmk").join(name))
}

/// The folder of a plugin's build for `platform`.
pub fn plugin(platform: &str, manifest: &Manifest, cache: &Cache) -> Result<PathBuf> {
    Ok(unpacked(&archive_of_plugin(platform, manifest), cache)?.join("wmk/plugins").join(&manifest.name))
}

/// Whether the archives of wmk and of this plugin are both here.
pub fn has(platform: &str, manifest: &Manifest) -> bool {
    find(&archive_of_wmk(platform)).is_some() && find(&archive_of_plugin(platform, manifest)).is_some()
}

fn archive_of_wmk(platform: &str) -> String {
    file_name(concat!("wmk-", env!("CARGO_PKG_VERSION")), platform)
}

fn archive_of_plugin(platform: &str, Manifest { name, version, .. }: &Manifest) -> String {
    file_name(&format!("wmk-plugin-{name}-{version}"), platform)
}

fn file_name(package: &str, platform: &str) -> String {
    format!("{package}-{platform}.{}", if platform.starts_with("windows") { "zip" } else { "tar.gz" })
}

/// Looks in `WMK_RELEASES` alone if that is set. Else where pip puts them, beside wmk or its folder, and in `dist`.
fn find(file: &str) -> Option<PathBuf> {
    let executable = std::env::current_exe().unwrap_or_default();
    let of_pip = pip::plugin_folder().map(|folder| folder.with_file_name("releases"));
    let beside = executable.ancestors().skip(1).take(2).map(Path::to_owned);
    let folders: Vec<PathBuf> = match std::env::var_os("WMK_RELEASES").filter(|folder| !folder.is_empty()) {
        Some(folder) => vec![folder.into()],
        None => of_pip.into_iter().chain(beside).chain(checkout().map(|root| root.join("dist"))).collect(),
    };
    // The name comes partly from the far machine's own word.
    folders
        .iter()
        .map(|folder| folder.join(file))
        .find(|path| path.ends_with(file) && !file.contains('/') && path.is_file())
}

fn unpacked(file: &str, cache: &Cache) -> Result<PathBuf> {
    let path = find(file).ok_or_else(|| {
        let by_pip = pip::install_command("arm64").filter(|_| file.contains("linux-aarch64"));
        Error::unavailable(format!("it needs {file}, which is not on this machine")).advise(match by_pip {
            Some(command) => format!("Run `{command}`."),
            None => {
                "Set WMK_RELEASES to the folder of the release's archives. In a checkout, tools/release/release.py \
                     builds them."
                    .to_owned()
            }
        })
    })?;
    let unreadable = |error| Error::unreadable(&path, error);
    let key = Key::new(Kind::Release, file, &cache.digest(&path).map_err(unreadable)?);
    Ok(cache.files(key, |folder| archive::unpack_checked(&path, folder).map_err(unreadable))?.0)
}
