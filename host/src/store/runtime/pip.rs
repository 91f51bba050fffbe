//! Downloads one wheel with the user's pip, so that their mirror, proxy and certificates apply.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use wmk_plugin_api::{Runtime, Wheel};

use crate::store::python::supervise::supervise_download;

/// Ways to start pip. uv has no `download` of its own, but it can run pip without installing it.
const LAUNCHERS: [&[&str]; 6] = [
    &["python3", "-m", "pip"],
    &["python", "-m", "pip"],
    &["py", "-m", "pip"],
    &["pip3"],
    &["pip"],
    &["uv", "tool", "run", "pip"],
];

/// Downloads the wheel into the new `folder`. Nothing is installed, and none of the package's code runs.
pub fn download(runtime: &Runtime, wheel: &Wheel, folder: &Path, timeout: Duration) -> Result<PathBuf, String> {
    let arguments = arguments(runtime, wheel).ok_or_else(|| format!("`{}` is not the name of a wheel", wheel.file))?;
    fs::create_dir_all(folder).map_err(|error| format!("cannot create {}: {error}", folder.display()))?;
    let works =
        |launcher: &&[&str]| command(launcher, folder).arg("--version").output().is_ok_and(|o| o.status.success());
    let launcher = LAUNCHERS.into_iter().find(works).ok_or("neither pip nor uv is on the PATH; install one of them")?;

    let ending = supervise_download(command(launcher, folder).args(arguments), folder, wheel.size, timeout)
        .map_err(|error| format!("cannot run pip: {error}"))?;
    let file = folder.join(&wheel.file);
    if ending.succeeded() && file.is_file() {
        return Ok(file);
    }
    Err(format!("pip did not deliver {}: it {}\n{}", wheel.file, ending.describe(), ending.last_lines()))
}

/// Asks for the wheel's own tags, whatever the user's Python: `NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORMS.whl`.
fn arguments(runtime: &Runtime, wheel: &Wheel) -> Option<Vec<String>> {
    let mut tags = wheel.file.strip_suffix(".whl").filter(|stem| !stem.contains(['/', '\\']))?.rsplit('-');
    let (platforms, abi, python) = (tags.next()?, tags.next()?, tags.next()?);
    let minor = python.strip_prefix("cp3").filter(|_| abi != "abi3").unwrap_or("12");
    let fixed = ["download", "--no-deps", "--only-binary=:all:", "--no-input", "--progress-bar=off", "--dest=."];
    let mut arguments = Vec::from(fixed.map(String::from));
    arguments.extend(["--implementation=cp".to_owned(), format!("--python-version=3.{minor}")]);
    arguments.extend(platforms.split('.').map(|platform| format!("--platform={platform}")));
    arguments.extend(["--".to_owned(), format!("{}=={}", runtime.name, runtime.version)]);
    Some(arguments)
}

fn command(launcher: &[&str], folder: &Path) -> Command {
    let mut command = Command::new(launcher[0]);
    // `python -m` imports from the working directory, so that must not be the user's.
    command.args(&launcher[1..]).current_dir(folder).stdin(Stdio::null());
    command.env("PIP_DISABLE_PIP_VERSION_CHECK", "1").env("PIP_REQUIRE_VIRTUALENV", "0");
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn asks_for_the_tags_in_the_pinned_name() {
        let mut runtime = Runtime::default();
        runtime.name = "acme-rt".into();
        runtime.version = "2.0".into();
        let mut wheel = Wheel::default();
        wheel.file = "acme_rt-2.0-77-cp313-cp313-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl".into();
        let line = arguments(&runtime, &wheel).unwrap().join(" ");
        let tags = "--python-version=3.13 --platform=manylinux_2_27_x86_64 --platform=manylinux_2_28_x86_64";
        assert!(line.ends_with(&format!("{tags} -- acme-rt==2.0")), "{line}");
        wheel.file = "acme.tar.gz".into();
        assert_eq!(arguments(&runtime, &wheel), None);
    }
}
