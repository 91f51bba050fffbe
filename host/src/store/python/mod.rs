//! The Python tools behind `--export`, `--precision` and `--input-data`: their environments, and the scripts that drive them.

mod install;
mod script;
pub(super) mod supervise;

use std::path::{Path, PathBuf};
use std::time::Duration;

use wmk_analysis::error::{Error, Result};

pub use self::script::{Script, fingerprint};
use crate::store::fetch;
use crate::store::home::Home;

const BUILDER_PINS: &str = include_str!("../../../python/builder.txt");
const PRECISION_PINS: &str = include_str!("../../../python/precision.txt");
const EXPORT_PINS: &str = include_str!("../../../python/export.txt");
const PREPROCESS_PINS: &str = include_str!("../../../python/preprocess.txt");

/// A script, and the packages that it needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    /// onnxruntime-genai's, which needs a later Transformers than Optimum allows.
    Builder,
    Export,
    Precision,
    Preprocess,
}

impl Tool {
    /// Also the name of its script.
    fn name(self) -> &'static str {
        match self {
            Self::Builder => "builder",
            Self::Export => "export",
            Self::Precision => "precision",
            Self::Preprocess => "preprocess",
        }
    }

    /// The option that needs it.
    fn flag(self) -> &'static str {
        match self {
            Self::Builder => "export",
            Self::Preprocess => "input-data",
            _ => self.name(),
        }
    }

    fn requirements(self) -> Vec<&'static str> {
        let lists: &[&str] = match self {
            Self::Builder => &[BUILDER_PINS],
            Self::Export => &[PRECISION_PINS, EXPORT_PINS],
            Self::Precision => &[PRECISION_PINS],
            Self::Preprocess => &[PREPROCESS_PINS],
        };
        lists.iter().flat_map(|pins| pins.lines()).collect()
    }

    /// What its environment holds and costs. The sizes are those of the pinned wheels.
    pub fn download(self) -> &'static str {
        match self {
            Self::Precision => "ONNX Runtime's Python tools (about 50 MB)",
            Self::Preprocess => "Transformers' preprocessors (about 50 MB)",
            Self::Builder => "PyTorch and onnxruntime-genai (about 350 MB, or 4 GB if PyTorch comes with CUDA)",
            Self::Export if install::USUAL_TORCH_HAS_CUDA => {
                "PyTorch and Optimum (about 300 MB, or 4 GB if PyTorch's CPU-only build can't be had)"
            }
            Self::Export => "PyTorch and Optimum (about 250 MB)",
        }
    }
}

/// Where the tools run.
#[derive(Clone, Copy)]
pub struct Python<'a> {
    pub home: &'a Home,
    /// The user's interpreter or environment, which wmk never changes.
    pub named: Option<&'a Path>,
    pub offline: bool,
    /// How long a step may go without a sign of life.
    pub timeout: Duration,
}

impl Python<'_> {
    /// Whether `tool` can run without a download.
    pub fn is_ready(&self, tool: Tool) -> bool {
        self.named.is_some() || self.installed(tool).is_some()
    }

    /// The interpreter for `tool`. Without one, wmk's own environment is installed now.
    pub fn interpreter(&self, tool: Tool) -> Result<PathBuf> {
        if let Some(named) = self.named {
            return named_interpreter(named);
        }
        if let Some(installed) = self.installed(tool) {
            return Ok(installed);
        }
        if self.offline {
            let message = format!("--{} needs {}, and --offline forbids a download", tool.flag(), tool.download());
            return Err(Error::unavailable(message).advise("Run once without it, or name your own with --python."));
        }
        install::install(tool, &self.environment(tool), self.timeout)?;
        Ok(interpreter_in(&self.environment(tool)))
    }

    /// The export's environment holds the quantiser's packages too.
    fn installed(&self, tool: Tool) -> Option<PathBuf> {
        let able = [tool].into_iter().chain((tool == Tool::Precision).then_some(Tool::Export));
        able.map(|tool| interpreter_in(&self.environment(tool))).find(|path| path.is_file())
    }

    /// Named after its pins, so that new pins get a new environment.
    fn environment(&self, tool: Tool) -> PathBuf {
        let pins = fetch::key(tool.requirements().join(" "));
        self.home.root().join("python").join(format!("{}-{pins:.12}", tool.name()))
    }
}

fn interpreter_in(environment: &Path) -> PathBuf {
    environment.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" })
}

/// `named` is an interpreter, an environment's folder, or a command on the `PATH`.
fn named_interpreter(named: &Path) -> Result<PathBuf> {
    if named.components().count() == 1 && !named.exists() {
        return Ok(named.to_owned());
    }
    // Conda on Windows has its interpreter at the top. Links stay unresolved, or Python would miss its environment.
    let found = [named.to_owned(), interpreter_in(named), named.join("python.exe")].into_iter().find(|p| p.is_file());
    found.and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
        Error::unavailable(format!("there is no Python at {}", named.display()))
            .advise("Give --python (or WMK_PYTHON) an interpreter, or the folder of a virtual environment.")
    })
}
