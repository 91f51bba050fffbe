//! Where a plugin that is asked for by name can be had. wmk downloads no plugins.

use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{MANIFEST_FILE, platform};

use super::Source;
use crate::store::plugins::{Place, Plugins, library_name, pip, project};

/// Looks in `from` if it is given. Otherwise: among the plugins found outside the data folder, for an archive beside
/// wmk or its folder, then in the source that wmk was built from.
pub fn find(name: &str, from: Option<&Path>, plugins: &Plugins) -> Result<Source> {
    let archive = format!("wmk-plugin-{name}-VERSION-{}", platform());
    if let Some(folder) = from {
        folder.read_dir().map_err(|error| Error::unreadable(folder, error))?;
        return within(folder, name).ok_or_else(|| {
            Error::unavailable(format!("{} has neither plugins/{name} nor an archive {archive}", folder.display()))
        });
    }
    if let Some(plugin) = plugins.get(name).filter(|plugin| plugin.place != Place::Installed) {
        let folder = plugin.library.parent().filter(|folder| folder.join(MANIFEST_FILE).is_file());
        return Ok(Source::Path(folder.unwrap_or(&plugin.library).to_owned()));
    }
    let executable = std::env::current_exe().unwrap_or_default();
    let beside = executable.ancestors().skip(1).take(2).find_map(|folder| newest_archive(folder, name));
    beside.map(Source::Path).or_else(|| within(checkout()?, name)).ok_or_else(|| {
        if let Some(command) = pip::install_command(name) {
            return Error::unavailable(format!("pip installed this wmk, so the `{name}` plugin comes as a wheel"))
                .advise(format!("run `{command}`"));
        }
        let why = match checkout() {
            Some(folder) => format!("the source that wmk was built from is no longer in {}", folder.display()),
            None => "its archive is not beside wmk".to_owned(),
        };
        Error::unavailable(format!("cannot get the `{name}` plugin: {why}"))
            .advise(format!("give its archive ({archive}), or --from with a folder of archives or a checkout of wmk"))
    })
}

/// Release archives leave the builder's path out, since it means nothing on another machine.
pub fn checkout() -> Option<&'static Path> {
    const HOST: Option<&str> = match option_env!("WMK_RELEASE") {
        Some(_) => None,
        None => Some(env!("CARGO_MANIFEST_DIR")),
    };
    Path::new(HOST?).parent()
}

fn within(folder: &Path, name: &str) -> Option<Source> {
    let own = [folder.join("plugins").join(name), folder.join(name)];
    match own.into_iter().find(|own| own.join(MANIFEST_FILE).is_file()) {
        Some(own) if own.join("Cargo.toml").is_file() => Some(Source::Crate(own)),
        Some(own) if project::library(&own).is_ok() => Some(Source::Path(own)),
        _ => {
            let library = Some(folder.join(library_name(name))).filter(|library| library.is_file());
            newest_archive(folder, name).or(library).map(Source::Path)
        }
    }
}

fn newest_archive(folder: &Path, name: &str) -> Option<PathBuf> {
    let (prefix, suffix) = (format!("wmk-plugin-{name}-"), format!("-{}", platform()));
    let versioned = folder.read_dir().ok()?.flatten().filter_map(|entry| {
        let file = entry.file_name().into_string().ok()?;
        let stem = file.strip_suffix(".tar.gz").or(file.strip_suffix(".zip"))?;
        Some((semver::Version::parse(stem.strip_prefix(&prefix)?.strip_suffix(&suffix)?).ok()?, entry.path()))
    });
    versioned.max().map(|(_, path)| path)
}
