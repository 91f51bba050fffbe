//! Runs one of the scripts in `host/python`, which the executable carries. `exchange.py` describes their side.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use wmk_analysis::error::{Error, Result};

use super::supervise::supervise;
use super::{Python, Tool};
use crate::store::fetch;

const SCRIPTS: [(&str, &str); 27] = [
    ("builder.py", include_str!("../../../python/builder.py")),
    ("calibration.py", include_str!("../../../python/calibration.py")),
    ("copies.py", include_str!("../../../python/copies.py")),
    ("evening.py", include_str!("../../../python/evening.py")),
    ("exchange.py", include_str!("../../../python/exchange.py")),
    ("export.py", include_str!("../../../python/export.py")),
    ("form.py", include_str!("../../../python/form.py")),
    ("graphs.py", include_str!("../../../python/graphs.py")),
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
    ("qdq.py", include_str!("../../../python/qdq.py")),
    ("quantizer.py", include_str!("../../../python/quantizer.py")),
    ("rounding.py", include_str!("../../../python/rounding.py")),
    ("saturation.py", include_str!("../../../python/saturation.py")),
    ("sensitivity.py", include_str!("../../../python/sensitivity.py")),
    ("widths.py", include_str!("../../../python/widths.py")),
];

/// wmk does all the downloading, so the libraries need no network.
const VARIABLES: [(&str, &str); 4] =
    [("HF_HUB_OFFLINE", "1"), ("HF_HUB_DISABLE_TELEMETRY", "1"), ("ORT_DISABLE_TELEMETRY", "1"), ("PYTHONUTF8", "1")];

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

impl Python<'_> {
    /// Runs `tool`'s script on `request`, in the empty `folder`.
    pub fn run<T: DeserializeOwned>(&self, tool: Tool, request: &serde_json::Value, folder: &Path) -> Result<T> {
        let interpreter = self.interpreter(tool)?;
        for (name, text) in SCRIPTS.into_iter().chain([("request.json", &*request.to_string())]) {
            fs::write(folder.join(name), text).map_err(|error| Error::unwritable(folder, error))?;
        }
        let mut command = Command::new(&interpreter);
        // Not even byte code is written into the user's environment, and wmk's own ignores the user's packages.
        command.args(if self.named.is_some() { ["-B"].as_slice() } else { &["-E", "-s"] });
        command.arg("-c").arg(format!("import exchange; exchange.serve('{}')", tool.name()));
        // The quantiser multiplies no large matrices, and starting a thread for each core costs more than its work.
        command.envs((tool == Tool::Precision).then_some(("OPENBLAS_NUM_THREADS", "1")));
        command.envs(VARIABLES).env_remove("PYTHONSAFEPATH");
        let ending = supervise(&mut command, folder, "Starting Python", self.timeout).map_err(|error| {
            Error::unavailable(format!("cannot start the Python {}: {error}", interpreter.display()))
                .advise("Check --python and WMK_PYTHON.")
        })?;
        let answer = fs::read(folder.join("answer.json")).ok().and_then(|text| serde_json::from_slice(&text).ok());
        match answer {
            Some(Answer::Done(answer)) => Ok(answer),
            Some(Answer::Refused { message, advice }) => Err(Error::usage(message).advise(advice)),
            Some(Answer::Missing(cause)) => Err(self.lacks_package(tool, &interpreter, &cause)),
            Some(Answer::Failed(cause)) => {
                Err(Error::failed(format!("{cause:.1000}")).advise("-vv shows Python's whole output."))
            }
            None => Err(Error::failed(format!("Python {}", ending.describe())).advise(ending.last_lines())),
        }
    }

    fn lacks_package(&self, tool: Tool, interpreter: &Path, cause: &str) -> Error {
        let pins = tool.requirements().join(" ");
        Error::unavailable(format!("{} lacks a package: {cause:.500}", interpreter.display())).advise(
            match self.named {
                Some(_) => format!("wmk doesn't change your environment. Leave out --python, or install: {pins}"),
                None => "Name an environment that has it with --python.".to_owned(),
            },
        )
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
