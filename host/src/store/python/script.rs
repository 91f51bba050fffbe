//! Runs one of the scripts in `host/python`, which the executable carries. `exchange.py` describes their side.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use wmk_analysis::error::{Error, Result};

use super::supervise::{Sign, Supervised};
use super::{Python, Tool};
use crate::store::fetch;
use crate::system::{console, os};

const SCRIPTS: [(&str, &str); 30] = [
    ("builder.py", include_str!("../../../python/builder.py")),
    ("calibration.py", include_str!("../../../python/calibration.py")),
    ("copies.py", include_str!("../../../python/copies.py")),
    ("evening.py", include_str!("../../../python/evening.py")),
    ("exchange.py", include_str!("../../../python/exchange.py")),
    ("export.py", include_str!("../../../python/export.py")),
    ("form.py", include_str!("../../../python/form.py")),
    ("graphs.py", include_str!("../../../python/graphs.py")),
    ("guards.py", include_str!("../../../python/guards.py")),
    ("infinities.py", include_str!("../../../python/infinities.py")),
    ("layers.py", include_str!("../../../python/layers.py")),
    ("masks.py", include_str!("../../../python/masks.py")),
    ("names.py", include_str!("../../../python/names.py")),
    ("noise.py", include_str!("../../../python/noise.py")),
    ("operands.py", include_str!("../../../python/operands.py")),
    ("opsets.py", include_str!("../../../python/opsets.py")),
    ("outliers.py", include_str!("../../../python/outliers.py")),
    ("parts.py", include_str!("../../../python/parts.py")),
    ("positions.py", include_str!("../../../python/positions.py")),
    ("precision.py", include_str!("../../../python/precision.py")),
    ("preparation.py", include_str!("../../../python/preparation.py")),
    ("preprocess.py", include_str!("../../../python/preprocess.py")),
    ("probes.py", include_str!("../../../python/probes.py")),
    ("qdq.py", include_str!("../../../python/qdq.py")),
    ("quantizer.py", include_str!("../../../python/quantizer.py")),
    ("rounding.py", include_str!("../../../python/rounding.py")),
    ("saturation.py", include_str!("../../../python/saturation.py")),
    ("sensitivity.py", include_str!("../../../python/sensitivity.py")),
    ("trimming.py", include_str!("../../../python/trimming.py")),
    ("widths.py", include_str!("../../../python/widths.py")),
];

/// wmk does all the downloading, so the libraries need no network.
const VARIABLES: [(&str, &str); 4] =
    [("HF_HUB_OFFLINE", "1"), ("HF_HUB_DISABLE_TELEMETRY", "1"), ("ORT_DISABLE_TELEMETRY", "1"), ("PYTHONUTF8", "1")];

const ANSWER_FILE: &str = "answer.json";

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer<T> {
    Done(T),
    Refused {
        message: String,
        advice: String,
    },
    /// An import failed.
    Missing(String),
    Failed(String),
}

/// Changes whenever the scripts or their pins do, and with it the key of what they made.
pub fn fingerprint(tool: Tool) -> String {
    fingerprint_of(&SCRIPTS, tool)
}

fn fingerprint_of(scripts: &[(&str, &str)], tool: Tool) -> String {
    // An export takes minutes, so a change to the quantiser's scripts leaves it alone.
    let is_used = |name: &str| match name {
        "exchange.py" => true,
        "builder.py" => tool == Tool::Builder,
        "export.py" => tool == Tool::Export,
        "preprocess.py" => tool == Tool::Preprocess,
        _ => tool == Tool::Precision,
    };
    let sources = scripts.iter().filter(|(name, _)| is_used(name)).map(|(_, source)| *source);
    fetch::key(sources.collect::<String>() + &tool.requirements().concat())
}

/// A script that answers one request after another, since starting Python takes long.
pub struct Script {
    tool: Tool,
    is_users_python: bool,
    timeout: Duration,
    interpreter: PathBuf,
    folder: PathBuf,
    process: Supervised,
    has_answered: bool,
}

impl Script {
    /// Returns at once. The earlier request must have been answered.
    pub fn ask(&mut self, request: &serde_json::Value) -> Result<()> {
        _ = fs::remove_file(self.folder.join(ANSWER_FILE));
        let path = self.folder.join("request.json");
        fs::write(&path, request.to_string()).map_err(|error| Error::unwritable(&self.folder, error))?;
        self.process.wake();
        Ok(())
    }

    /// Waits for it, and shows the script's steps meanwhile.
    pub fn answer<T: DeserializeOwned>(&mut self) -> Result<T> {
        let title = if self.has_answered { "Working in Python" } else { "Starting Python" };
        self.has_answered = true;
        let path = self.folder.join(ANSWER_FILE);
        let look = || if path.exists() { Sign::Done } else { Sign::None };
        let ending = self.process.watch(self.timeout, &console::progress(title.to_owned()), look);
        let ending = ending.map_err(|error| Error::failed(format!("cannot read Python's output: {error}")))?;
        match fs::read(path).ok().and_then(|text| serde_json::from_slice(&text).ok()) {
            Some(Answer::Done(answer)) => Ok(answer),
            Some(Answer::Refused { message, advice }) => Err(Error::usage(message).advise(advice)),
            Some(Answer::Missing(cause)) => Err(self.lacks_package(&cause)),
            Some(Answer::Failed(cause)) => {
                Err(Error::failed(format!("{cause:.1000}")).advise("-vv shows Python's whole output."))
            }
            None => Err(Error::failed(format!("Python {}", ending.describe())).advise(ending.last_lines())),
        }
    }

    fn lacks_package(&self, cause: &str) -> Error {
        let pins = self.tool.requirements().join(" ");
        let advice = match self.is_users_python {
            true => format!("wmk doesn't change your environment. Leave out --python, or install: {pins}"),
            false => "Name an environment that has it with --python.".to_owned(),
        };
        Error::unavailable(format!("{} lacks a package: {cause:.500}", self.interpreter.display())).advise(advice)
    }
}

impl Python<'_> {
    /// Runs `tool`'s script on one request, in the empty `folder`.
    pub fn run<T: DeserializeOwned>(&self, tool: Tool, request: &serde_json::Value, folder: &Path) -> Result<T> {
        let mut script = self.start(tool, folder)?;
        script.ask(request)?;
        script.answer()
    }

    /// Starts `tool`'s script in the empty `folder`, which must outlast it.
    pub fn start(&self, tool: Tool, folder: &Path) -> Result<Script> {
        let interpreter = self.interpreter(tool)?;
        for (name, text) in SCRIPTS {
            fs::write(folder.join(name), text).map_err(|error| Error::unwritable(folder, error))?;
        }
        let mut command = Command::new(&interpreter);
        // Not even byte code is written into the user's environment, and wmk's own ignores the user's packages.
        command.args(if self.named.is_some() { ["-B"].as_slice() } else { &["-E", "-s"] });
        command.arg("-c").arg(format!("import exchange; exchange.serve('{}')", tool.name()));
        if tool == Tool::Precision {
            // It multiplies no large matrices, and starting a thread for each core costs more than its work.
            command.env("OPENBLAS_NUM_THREADS", "1");
            os::use_huge_pages(&mut command);
        }
        command.envs(VARIABLES).env_remove("PYTHONSAFEPATH");
        let process = Supervised::start(&mut command, folder).map_err(|error| {
            Error::unavailable(format!("cannot start the Python {}: {error}", interpreter.display()))
                .advise("Check --python and WMK_PYTHON.")
        })?;
        let is_users_python = self.named.is_some();
        Ok(Script {
            tool,
            is_users_python,
            timeout: self.timeout,
            interpreter,
            folder: folder.to_owned(),
            process,
            has_answered: false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_script_changes_the_key_of_what_it_makes() {
        for (changed, expected) in [("export.py", [true, false]), ("qdq.py", [false, true]), ("exchange.py", [true; 2])]
        {
            let edited = SCRIPTS.map(|(name, source)| (name, if name == changed { "pass" } else { source }));
            let differs =
                [Tool::Export, Tool::Precision].map(|tool| fingerprint_of(&edited, tool) != fingerprint(tool));
            assert_eq!(differs, expected, "{changed}");
        }
    }

    #[test]
    fn every_script_is_carried_and_so_is_in_a_fingerprint() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/python")).unwrap().flatten();
        let mut names: Vec<_> = files.map(|file| file.file_name().to_string_lossy().into_owned()).collect();
        names.retain(|name| name.ends_with(".py"));
        names.sort();
        assert_eq!(names, SCRIPTS.map(|(name, _)| name));
    }
}
