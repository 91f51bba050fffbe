//! Builds one of wmk's own Python environments, with uv or else with venv and pip. The user's index settings apply.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use wmk_analysis::error::{Error, Result};

use super::supervise::{Ending, supervise};
use super::{Tool, interpreter_in};
use crate::store::fetch::Staging;
use crate::system::cleanup::Scratch;
use crate::system::console;

/// Where the pinned PyTorch's usual wheel brings 3.5 GB of CUDA, which an export never uses.
pub const USUAL_TORCH_HAS_CUDA: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// The versions that every pinned package has wheels for.
const VERSIONS: &str = ">=3.11,<3.15";
const VERSION_CHECK: &str = "import sys; sys.exit(not (3, 11) <= sys.version_info[:2] < (3, 15))";
const PRINT_PLATFORM: &str = "import sysconfig; print(sysconfig.get_platform())";
const INTERPRETERS: [&str; 7] = ["python3", "python", "py", "python3.14", "python3.13", "python3.12", "python3.11"];

/// Makes `destination` whole, or not at all.
pub fn install(tool: Tool, destination: &Path, timeout: Duration) -> Result<()> {
    let unwritable = |error| Error::unwritable(destination, error).advise("WMK_HOME moves the data folder.");
    let staging = Staging::begin(destination.parent().unwrap_or(destination), tool.name()).map_err(unwritable)?;
    if interpreter_in(destination).is_file() {
        return Ok(());
    }
    let scratch = Scratch::within(&staging.path(""), "")?;
    let environment = scratch.path().join("environment");
    let installer = Installer { tool, folder: scratch.path(), python: &interpreter_in(&environment), timeout };
    let has_uv = installer.succeeds("uv", &["--version"]);
    if has_uv {
        installer.run(
            "Creating an environment",
            "uv",
            &["venv", "--no-project", "--python", VERSIONS, "environment"],
        )?;
    } else {
        installer.run("Creating an environment", installer.base_python()?, &["-m", "venv", "environment"])?;
    }
    console::note(&format!("Installing {} in {}", tool.download(), destination.display()));
    let tries_cpu_torch = USUAL_TORCH_HAS_CUDA && std::env::var_os("WMK_CPU_TORCH").is_none_or(|on| on != "0");
    if let Some(Err(error)) =
        (matches!(tool, Tool::Builder | Tool::Export) && tries_cpu_torch).then(|| installer.cpu_torch(has_uv))
    {
        tracing::debug!("{error}");
        console::note("PyTorch's CPU-only build can't be had, so its usual build is installed (4 GB)");
    }
    installer.packages(has_uv, &tool.requirements())?;
    // What is there has lost its interpreter, as when the system's Python is upgraded.
    let _ = fs::remove_dir_all(destination);
    // Only an environment's console scripts remember its path, and wmk uses none of them.
    fs::rename(&environment, destination).map_err(unwritable)
}

/// What to do about a failed installation, for a Python of this `platform`.
fn next_step(tool: Tool, platform: &str) -> &'static str {
    if tool == Tool::Export && platform.contains("win-arm64") {
        return "PyTorch's usual wheels leave out ARM64 Python on Windows. Install the x64 Python, which runs there too, \
                and put it first on the PATH. Or export on another machine.";
    }
    "Check the network and your pip or uv settings, or name your own Python with --python."
}

struct Installer<'a> {
    tool: Tool,
    folder: &'a Path,
    /// The new environment's interpreter.
    python: &'a Path,
    timeout: Duration,
}

impl Installer<'_> {
    fn base_python(&self) -> Result<&'static str> {
        INTERPRETERS.into_iter().find(|python| self.succeeds(python, &["-c", VERSION_CHECK])).ok_or_else(|| {
            let flag = self.tool.flag();
            Error::unavailable(format!("--{flag} needs Python 3.11 to 3.14 or uv, and the PATH has neither"))
                .advise("Install one of them, or name an environment that has the packages with --python.")
        })
    }

    /// uv knows where PyTorch keeps its CPU-only builds, and pip doesn't.
    fn cpu_torch(&self, has_uv: bool) -> Result<()> {
        const STEP: &str = "Installing PyTorch's CPU-only build";
        let mut arguments =
            vec!["pip", "install", "--python=environment", "--only-binary=:all:", "--torch-backend=cpu"];
        arguments.extend(self.tool.requirements().into_iter().filter(|pin| pin.starts_with("torch")));
        if has_uv {
            return self.run(STEP, "uv", &arguments);
        }
        self.packages(false, &["uv"])?;
        self.run(STEP, self.python.with_file_name("uv"), &arguments)
    }

    /// Wheels only, so that no package's build script runs.
    fn packages(&self, has_uv: bool, pins: &[&str]) -> Result<()> {
        let (program, start): (&OsStr, &[&str]) = match has_uv {
            true => ("uv".as_ref(), &["pip", "install", "--python=environment"]),
            false => (self.python.as_ref(), &["-m", "pip", "install", "--no-input", "--no-compile", "--no-user"]),
        };
        self.run("Installing packages", program, &[start, &["--only-binary=:all:"], pins].concat())
    }

    /// That of the new environment's Python, such as `win-arm64`. Windows on Arm also runs an x64 one.
    fn platform(&self) -> String {
        let asked = self.start("Looking at Python", self.python, &["-c", PRINT_PLATFORM]);
        asked.map(|ending| ending.last_lines()).unwrap_or_default()
    }

    fn succeeds(&self, program: &str, arguments: &[&str]) -> bool {
        self.start("Looking for Python", program, arguments).is_ok_and(|ending| ending.succeeded())
    }

    fn run(&self, step: &str, program: impl AsRef<OsStr>, arguments: &[&str]) -> Result<()> {
        let failure = |cause: String| {
            Error::unavailable(format!("cannot set up the Python environment for --{}: {cause}", self.tool.flag()))
        };
        let ending = self.start(step, program, arguments).map_err(|error| failure(error.to_string()))?;
        if ending.succeeded() {
            return Ok(());
        }
        let error = failure(format!("{} {}", step.to_lowercase(), ending.describe())).advise(ending.last_lines());
        Err(error.advise(format!("Nothing was kept. {}", next_step(self.tool, &self.platform()))))
    }

    fn start(&self, step: &str, program: impl AsRef<OsStr>, arguments: &[&str]) -> std::io::Result<Ending> {
        let mut command = Command::new(program);
        command.args(arguments).env("PIP_DISABLE_PIP_VERSION_CHECK", "1");
        // Packages that Python finds there would count as installed, and be missing later.
        command.env_remove("PYTHONPATH");
        supervise(&mut command, self.folder, step, self.timeout)
    }
}

#[test]
fn an_export_on_windows_on_arm_asks_for_the_x64_python_and_not_for_the_network() {
    assert!(next_step(Tool::Export, "| win-arm64").contains("x64 Python"));
    for (tool, platform) in [(Tool::Export, "| win-amd64"), (Tool::Precision, "| win-arm64")] {
        assert!(next_step(tool, platform).contains("network"));
    }
}
