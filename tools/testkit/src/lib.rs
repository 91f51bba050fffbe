//! Runs the real `wmk`, with the real plugins, in a folder of a test's own.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX, EXE_SUFFIX};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A new [`Sandbox`], from a test of the package that builds `wmk`.
#[macro_export]
macro_rules! sandbox {
    () => {
        $crate::Sandbox::new(env!("CARGO_BIN_EXE_wmk").as_ref(), env!("CARGO_TARGET_TMPDIR").as_ref())
    };
}

/// A working directory, a data folder, and a copy of `wmk` with every plugin beside it.
///
/// Fetched runtimes are shared by all sandboxes, and stay in cargo's target folder.
pub struct Sandbox {
    root: TempDir,
    shared: PathBuf,
}

impl Sandbox {
    pub fn new(executable: &Path, shared: &Path) -> Self {
        fs::create_dir_all(shared.join("home/runtimes")).unwrap();
        let sandbox = Self { root: TempDir::new_in(shared).unwrap(), shared: shared.to_owned() };
        for folder in ["bin", "home", "temp", "work"] {
            fs::create_dir(sandbox.root.path().join(folder)).unwrap();
        }
        #[cfg(unix)]
        std::os::unix::fs::symlink(shared.join("home/runtimes"), sandbox.home().join("runtimes")).unwrap();

        let link =
            |from: &Path, to: PathBuf| fs::hard_link(from, &to).or_else(|_| fs::copy(from, &to).map(drop)).unwrap();
        link(executable, sandbox.executable());
        // `cargo test` leaves libraries in `deps`; any beside the executable are from an earlier `cargo build`.
        for entry in executable.with_file_name("deps").read_dir().unwrap().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(&format!("{DLL_PREFIX}wmk_plugin_"))
                && name.ends_with(DLL_SUFFIX)
                && !name.contains('-')
            {
                link(&entry.path(), sandbox.root.path().join("bin").join(name));
            }
        }
        sandbox
    }

    pub fn executable(&self) -> PathBuf {
        self.root.path().join(format!("bin/wmk{EXE_SUFFIX}"))
    }

    /// The library of the plugin `name`, beside the executable. It may be deleted, but not written to.
    pub fn library(&self, name: &str) -> PathBuf {
        self.root.path().join(format!("bin/{DLL_PREFIX}wmk_plugin_{name}{DLL_SUFFIX}"))
    }

    /// `WMK_HOME`.
    pub fn home(&self) -> PathBuf {
        if cfg!(unix) { self.root.path() } else { &self.shared }.join("home")
    }

    /// Where `wmk` puts its temporary files.
    pub fn temp(&self) -> PathBuf {
        self.root.path().join("temp")
    }

    /// A folder that outlives the sandbox, for what is slow to build.
    pub fn shared(&self) -> &Path {
        &self.shared
    }

    /// A path in the working directory.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    /// Writes a file in the working directory, with its folders.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A JSON file in the working directory.
    pub fn json(&self, name: impl AsRef<Path>) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// `wmk` with these arguments, for a test that adds to it or starts it by itself.
    pub fn command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = Command::new(self.executable());
        command.args(arguments).current_dir(self.path("")).env("WMK_HOME", self.home()).env("TMPDIR", self.temp());
        command.env("ORT_DISABLE_TELEMETRY", "1").env("HF_HUB_DISABLE_TELEMETRY", "1");
        // Tests run side by side, and would each find the machine busy.
        command.env("WMK_ASSUME_QUIET", "1");
        // Otherwise wmk would find the other platforms' builds in the checkout's `dist`.
        command.env("WMK_RELEASES", self.path("releases"));
        command.env_remove("WMK_PLUGIN_PATH").env_remove("CLICOLOR_FORCE");
        command
    }

    /// Runs `wmk` with the words of `line`.
    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line.split_whitespace()))
    }

    /// As [`run`](Self::run), from a shell that first does `setup`, such as `ulimit -f 32`.
    pub fn run_after(&self, setup: &str, line: &str) -> Outcome {
        let wmk = self.command(line.split_whitespace());
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{setup}; exec \"$0\" \"$@\"")]);
        shell.arg(wmk.get_program()).args(wmk.get_args()).current_dir(self.path(""));
        shell.envs(wmk.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Outcome::of(&mut shell)
    }
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in stderr:\n{}", self.stderr);
        self
    }

    /// Asserts that standard output holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no `{text}` in stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

/// The items of a JSON array.
#[track_caller]
pub fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap_or_else(|| panic!("not an array: {array}"))
}

/// The finding with this code, of a profile or of `overall`.
pub fn finding<'a>(part: &'a Value, code: &str) -> Option<&'a Value> {
    items(&part["findings"]).iter().find(|finding| finding["code"] == code)
}
