//! The release's Windows build under Wine, for compilers that exist only for Windows.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::Manifest;

use super::messages::{ARGUMENT, GREETING};
use super::peer::Peer;
use super::{Build, Route};
use crate::store::cache::Cache;
use crate::store::home::Home;
use crate::store::plugins::pip;
use crate::store::releases;
use crate::system::{cleanup, console};

pub const PLATFORM: &str = "windows-x86_64";

pub struct Wine {
    pub home: Home,
    pub cache: Cache,
}

impl Wine {
    /// Whether this machine is one that Wine can stand in for Windows on.
    pub fn is_possible() -> bool {
        cfg!(all(target_os = "linux", target_arch = "x86_64"))
    }

    /// What the user must still do before a plugin runs under Wine.
    pub fn missing_steps(manifest: &Manifest) -> Vec<String> {
        let wine = program().is_none().then(|| "install Wine, as with `apt install wine`".to_owned());
        let command = pip::install_command("wine").unwrap_or_else(|| "tools/release/for-wine".to_owned());
        let has_build = releases::has(PLATFORM, manifest);
        let build = (!has_build).then(|| format!("get wmk's Windows build, with `{command}` or in WMK_RELEASES"));
        wine.into_iter().chain(build).collect()
    }
}

impl Route for Wine {
    fn host(&self) -> Option<String> {
        None
    }

    fn stand_in(&self) -> Option<String> {
        Some("Wine".to_owned())
    }

    fn open(&self, timeout: Duration) -> Result<(Peer, Build)> {
        let wine = program().ok_or_else(|| Error::unavailable("`wine` is not on the PATH"))?;
        let executable = releases::executable(PLATFORM, &self.cache)?;
        let far_home = self.home.under_wine();
        // A prefix of wmk's own leaves the user's Windows programs and settings alone.
        let prefix = far_home.root().join("prefix");
        if !prefix.exists() {
            console::note(&format!("Setting up Wine, once, in {}", prefix.display()));
            cleanup::create_private(far_home.root())?;
        }
        let mut command = Command::new(wine);
        command.arg(&executable).arg(ARGUMENT).current_dir(far_home.root());
        // These name this system's libraries.
        let variables =
            crate::store::plugins::catalogue::all().iter().flat_map(|it| &it.runtimes).flat_map(|it| &it.env);
        variables.map(String::as_str).chain(["WMK_PLUGIN_PATH"]).for_each(|name| _ = command.env_remove(name));
        command.env("WMK_HOME", windows_path(far_home.root())).env("WINEPREFIX", prefix);
        // It holds a library that older versions of Wine lack.
        command.env("WINEPATH", windows_path(&executable.with_file_name("wine")));
        // Without the overrides, Wine asks in a window whether to install .NET and a browser.
        command.env("WINEDLLOVERRIDES", "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=");
        command.env("WINEDEBUG", "-all").env("LC_ALL", "C.UTF-8").env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
        let mut peer =
            Peer::start(&mut command).map_err(|error| Error::unavailable(format!("cannot run it: {error}")))?;
        match peer.lines_until(&[GREETING], timeout) {
            Some(_) => Ok((peer, Build::Release)),
            None => Err(Error::unavailable("it could not start wmk's Windows build")
                .advise(peer.refusal().words)
                .advise("wmk needs Wine 8 or later, for 64 bits.")),
        }
    }
}

fn program() -> Option<PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH")?).collect();
    let mut candidates = ["wine64", "wine"].into_iter().flat_map(|name| folders.iter().map(move |it| it.join(name)));
    candidates.find(|path| path.is_absolute() && path.is_file())
}

/// Wine shows this system's files as the drive Z.
fn windows_path(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}
