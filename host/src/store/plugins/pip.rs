//! A wmk that pip installed, whose plugins are wheels.
//!
//! pip puts the executable in the Python environment's `bin` (`Scripts` on Windows), and each plugin in its
//! `share/wmk/plugins`.

use std::path::PathBuf;

/// Only the `wmk-profiler` wheel writes this. Any wmk in `~/.local/bin` has a `../share/wmk`, which is its data folder.
const MARKER: &str = "installed-by-pip.txt";

/// Where pip puts plugins, if it installed this wmk.
pub fn plugin_folder() -> Option<PathBuf> {
    let executable = std::env::current_exe().ok()?;
    // `pip install --user` on Windows has one more level: `Python\Python312\Scripts`, beside `Python\share`.
    let prefixes = executable.ancestors().skip(2).take(if cfg!(windows) { 2 } else { 1 });
    let shared =
        prefixes.map(|prefix| prefix.join("share").join("wmk")).find(|folder| folder.join(MARKER).is_file())?;
    Some(shared.join("plugins"))
}

/// The command that gets these first-party plugins, separated by commas, if pip installed this wmk.
pub fn install_command(names: &str) -> Option<String> {
    // Until the packages are published, anyone could take their names on a public index.
    plugin_folder().map(|_| format!("pip install --no-index --find-links WHEEL_FOLDER \"wmk-profiler[{names}]\""))
}
