//! Finds the runtime and the provider in AMD's SDK or in Windows ML's package, and says what they need to load.

use std::path::{Path, PathBuf};

use wmk_ort_session::{Runtime, Setup, check_loads, find_library};
use wmk_plugin_api::{DeviceKind, Error, Result, Runtimes, WorkerEnvironment};

use super::junction;
use super::plan::{REPORT_FILE, XRT_INI_FILE};
use crate::PROVIDER;

/// The library with the provider's factory. Some of Windows ML's packages have the factory in [`BACK_END`] instead.
const PROVIDER_LIBRARY: &str = "onnxruntime_providers_vitisai";
const BACK_END: &str = "onnxruntime_vitisai_ep";
/// The SDK's full build. The one in `deployment` can't compile BF16 models, and on Linux it is for LLMs.
const FULL_BUILDS: [&str; 2] = ["onnxruntime/bin", "onnxruntime/lib"];
/// Where the BF16 compiler and its runtime lie in the `site-packages` of the SDK's Python environment.
const BF16_LIBRARIES: [&str; 2] = ["flexml/flexml_extras/lib", "flexmlrt/lib"];
/// Where AMD's packages install XRT on Linux.
const XRT_PREFIX: &str = "/opt/xilinx/xrt";

pub(super) struct Sdk<'a> {
    pub root: PathBuf,
    /// For a `root` that holds the provider alone, as Windows ML's package does.
    separate_runtime: Option<&'a Path>,
}

impl<'a> Sdk<'a> {
    pub fn find(runtimes: &'a Runtimes) -> Result<Self> {
        let root = runtimes.get("ryzen-ai").ok_or_else(|| {
            Error::unavailable("the Ryzen AI SDK was not found\nInstall it, and set RYZEN_AI_INSTALLATION_PATH.")
        })?;
        let root = junction::without_spaces(root, &std::env::temp_dir(), junction::create);
        Ok(Self { root, separate_runtime: runtimes.get("onnxruntime").map(PathBuf::as_path) })
    }

    fn library(&self, stem: &str) -> Option<PathBuf> {
        let full_build = FULL_BUILDS.iter().find_map(|folder| find_library(&self.root.join(folder), stem));
        full_build.or_else(|| find_library(&self.root, stem))
    }

    /// `variable` reads the user's environment.
    pub fn environment(&self, variable: impl Fn(&str) -> Option<PathBuf>) -> WorkerEnvironment {
        let mut environment = WorkerEnvironment::default();
        let mut set = |name: &str, value: String| environment.variables.insert(name.to_owned(), Some(value));
        set("XLNX_ONNX_EP_REPORT_FILE", REPORT_FILE.to_owned());
        // This is relative to the working directory, which has such a file only in a profiled run.
        set("XRT_INI_PATH", XRT_INI_FILE.to_owned());
        // On Linux, XRT's `setup.sh` sets this variable and the library path.
        let xrt = Some(variable("XILINX_XRT").unwrap_or_else(|| XRT_PREFIX.into())).filter(|xrt| xrt.is_dir());
        xrt.iter().for_each(|xrt| _ = set("XILINX_XRT", xrt.display().to_string()));

        // The SDK's environment is a conda environment on Windows, and the SDK's own folder on Linux.
        let pythons = variable("CONDA_PREFIX").into_iter().chain([self.root.clone()]);
        let bf16 =
            pythons.flat_map(|prefix| site_packages(&prefix)).flat_map(|it| BF16_LIBRARIES.map(|lib| it.join(lib)));
        let own =
            ["onnxruntime", BACK_END].into_iter().filter_map(|stem| Some(self.library(stem)?.parent()?.to_owned()));
        environment.library_paths =
            bf16.chain(own).chain(xrt.map(|xrt| xrt.join("lib"))).filter(|it| it.is_dir()).collect();
        environment.library_paths.dedup();
        environment
    }

    /// Loads ONNX Runtime, and finds the provider in it or beside it.
    pub fn load(&self) -> Result<(&'static Runtime, Setup)> {
        let own = self.library("onnxruntime");
        let runtime = Runtime::load(own.as_deref().or(self.separate_runtime).unwrap_or(&self.root))?;
        if runtime.has_built_in(PROVIDER) {
            return Ok((runtime, Setup::built_in(PROVIDER)));
        }
        let mut outcome = Err(Error::unavailable(format!(
            "{} has no VitisAI provider\nSet RYZEN_AI_INSTALLATION_PATH to AMD's Ryzen AI SDK.",
            self.root.display()
        )));
        for library in [PROVIDER_LIBRARY, BACK_END].into_iter().filter_map(|stem| self.library(stem)) {
            outcome = outcome.or_else(|_| runtime.register(PROVIDER, &library));
        }
        outcome?;
        if !lists_npu(runtime) {
            let cause = runtime.with_logged_errors("the VitisAI provider finds no NPU".to_owned());
            return Err(Error::unavailable(format!("{cause}\nInstall AMD's NPU driver.")));
        }
        Ok((runtime, Setup::registered(PROVIDER, DeviceKind::Npu)))
    }

    /// The runtime names a built-in provider without loading it. This loads its back end, and XRT with it.
    pub fn check_back_end(&self) -> Result<()> {
        self.library(BACK_END).as_deref().map_or(Ok(()), check_loads)
    }
}

pub(super) fn lists_npu(runtime: &Runtime) -> bool {
    runtime.devices(PROVIDER).iter().any(|device| device.kind == DeviceKind::Npu)
}

fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let versions = prefix.join("lib").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let versions =
        versions.filter(|path| path.file_name().is_some_and(|it| it.to_string_lossy().starts_with("python3")));
    versions.chain([prefix.join("Lib")]).map(|folder| folder.join("site-packages")).collect()
}
