//! Finds the provider and its backends, and which devices they can really use.

use std::path::{Path, PathBuf};

use wmk_ort_session::{Runtime, find_library};
use wmk_plugin_api::{Device, DeviceKind, Error, Result, Runtimes};

use crate::PROVIDER;

/// ONNX Runtime with the provider registered.
pub struct Libraries {
    pub runtime: &'static Runtime,
    /// Holds the provider and its backends.
    folder: PathBuf,
    on_snapdragon: bool,
}

/// What runs a model on one kind of device.
pub struct Target {
    pub device: Device,
    /// The kind that ONNX Runtime lists the device as.
    pub listed_as: DeviceKind,
    pub backend: PathBuf,
}

impl Libraries {
    pub fn load(runtimes: &Runtimes, hardware: &[String]) -> Result<Self> {
        let folder_of = |name: &str| {
            runtimes.get(name).ok_or_else(|| Error::unavailable(format!("the {name} runtime is not installed")))
        };
        // Windows on Arm also runs x64 programs, for which the wheel has a second set of libraries.
        let is_qualcomm = |id: &String| id.to_ascii_lowercase().starts_with("acpi:qcom");
        let on_snapdragon = cfg!(target_arch = "aarch64") || (cfg!(windows) && hardware.iter().any(is_qualcomm));
        let root = folder_of("onnxruntime-qnn")?;
        let set = Path::new("libs").join(if on_snapdragon { "arm64ec" } else { "amd64" });
        let roots =
            [root.join("onnxruntime_qnn").join(&set), root.join(&set), root.join("onnxruntime_qnn"), root.clone()];
        let provider = roots.iter().find_map(|root| find_library(root, "onnxruntime_providers_qnn")).ok_or_else(|| {
            Error::unavailable(format!(
                "{} holds no QNN provider; set WMK_QNN to the onnxruntime-qnn wheel or its unpacked folder, or unset it",
                root.display()
            ))
        })?;
        let runtime = Runtime::load(folder_of("onnxruntime")?)?;
        runtime.register(PROVIDER, &provider)?;
        Ok(Self { runtime, folder: provider.parent().unwrap_or(root).to_owned(), on_snapdragon })
    }

    /// The device of this kind, or why there is none.
    pub fn target(&self, kind: DeviceKind) -> Result<Target, String> {
        let (listed_as, stem, name) = match kind {
            DeviceKind::Npu => (kind, "QnnHtp", "Qualcomm Hexagon NPU"),
            DeviceKind::Gpu => (kind, "QnnGpu", "Qualcomm Adreno GPU"),
            DeviceKind::Emulator => (DeviceKind::Cpu, "QnnHtp", "Qualcomm HTP emulator"),
            _ => return Err(format!("QNN has no {kind} device; use qnn:npu, qnn:gpu or qnn:emulator")),
        };
        // One library is the NPU's backend on Arm and the emulator on x86, so the host decides what would run.
        // The provider may list an NPU on x86 too, as a target to compile for.
        let is_emulator = kind == DeviceKind::Emulator;
        if is_emulator && self.on_snapdragon {
            return Err("Qualcomm's HTP emulator runs on x86-64 machines only; use `--ep qnn:npu`".to_owned());
        }
        if !is_emulator && !self.on_snapdragon {
            return Err(format!(
                "this machine has no {name}; run on a Snapdragon, or try the model with `--ep qnn:emulator`"
            ));
        }
        if self.runtime.devices(PROVIDER).iter().all(|device| device.kind != listed_as) {
            let why = format!("the QNN provider finds no {name}; install or update its driver");
            return Err(self.runtime.with_logged_errors(why));
        }
        let backend = find_library(&self.folder, stem).ok_or_else(|| {
            format!("{} holds no {stem} library; copy it there from Qualcomm's SDK", self.folder.display())
        })?;
        Ok(Target { device: Device::new(kind, Some(name.to_owned())), listed_as, backend })
    }

    /// The versions that the wheel states. The provider itself reports 0.1.0 in every release.
    pub fn versions(&self) -> Vec<(String, String)> {
        let read = |folder: &Path| std::fs::read_to_string(folder.join("build_and_package_info.py")).ok();
        let text = self.folder.ancestors().take(3).find_map(read).unwrap_or_default();
        let version = |line: &str| {
            let (key, value) = line.split_once('=')?;
            let name = match key.trim() {
                "__version__" => "onnxruntime-qnn",
                "qnn_version" => "qnn",
                _ => return None,
            };
            Some((name.to_owned(), value.trim().trim_matches(['\'', '"']).to_owned()))
        };
        text.lines().filter_map(version).collect()
    }
}
