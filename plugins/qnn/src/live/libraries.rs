//! Finds the provider and its backends, and which devices they can really use.

use std::path::{Path, PathBuf};

use wmk_ort_session::{Runtime, find_library};
use wmk_plugin_api::{Device, DeviceKind, Environment, Error, Result, Runtimes, WorkerEnvironment};

use super::startup::{DEVICE_FILE, Fault};
use crate::PROVIDER;

/// Where the NPU looks for its half of QNN, the `Skel` libraries. Its separator is `;` on every system.
const NPU_SEARCH_PATH: &str = "ADSP_LIBRARY_PATH";

/// ONNX Runtime with the provider registered.
pub struct Libraries {
    pub runtime: &'static Runtime,
    /// Holds the provider and its backends.
    pub folder: PathBuf,
    machine: Machine,
}

/// What runs a model on one kind of device.
pub struct Backend {
    pub device: Device,
    /// The kind of device that ONNX Runtime attaches the provider through. The library decides what runs.
    pub listed_as: DeviceKind,
    pub library: PathBuf,
}

#[derive(Clone, Copy)]
struct Machine {
    /// The HTP library drives the NPU here. On any other machine it is the emulator.
    is_arm: bool,
    has_adreno: bool,
}

impl Machine {
    fn new(hardware: &[String]) -> Self {
        let has = |prefix: &str| hardware.iter().any(|id| id.to_ascii_lowercase().starts_with(prefix));
        // Windows on Arm also runs x64 programs, for which the wheel has a second set of libraries.
        let is_arm = cfg!(target_arch = "aarch64") || (cfg!(windows) && has("acpi:qcom"));
        Self { is_arm, has_adreno: ["of:qcom,adreno", "of:qcom,kgsl", "acpi:qcom"].into_iter().any(has) }
    }

    /// The kind among the provider's `listed` devices through which it reaches the device `kind`.
    fn attach_point(self, kind: DeviceKind, listed: &[DeviceKind]) -> Option<DeviceKind> {
        let candidates: &[DeviceKind] = match kind {
            DeviceKind::Emulator => &[DeviceKind::Cpu],
            // On Linux, ONNX Runtime finds GPUs by a PCI vendor id, which an Adreno doesn't have.
            DeviceKind::Gpu if self.has_adreno => &[DeviceKind::Gpu, DeviceKind::Npu, DeviceKind::Cpu],
            _ => &[kind],
        };
        candidates.iter().copied().find(|kind| listed.contains(kind))
    }
}

pub fn environment(request: &Environment) -> WorkerEnvironment {
    let mut environment = WorkerEnvironment::default();
    // Since 2.4 the provider lists the CPU only if asked to. That device runs nothing; it is a place to attach.
    environment.variables.insert("ORT_QNN_ENABLE_CPU_BACKEND".to_owned(), Some("1".to_owned()));
    let provider = find_provider(&request.runtimes, Machine::new(&request.hardware));
    if let Some(folder) = provider.as_deref().ok().and_then(Path::parent) {
        // The provider sets this only where it is absent, so one from Qualcomm's SDK would pair two versions.
        let ours_first = std::env::var(NPU_SEARCH_PATH).ok().map(|users| format!("{};{users}", folder.display()));
        environment.variables.extend(ours_first.map(|path| (NPU_SEARCH_PATH.to_owned(), Some(path))));
        environment.library_paths.extend(cfg!(windows).then(|| folder.to_owned()));
    }
    environment
}

fn folder_of<'a>(runtimes: &'a Runtimes, name: &str) -> Result<&'a PathBuf> {
    runtimes.get(name).ok_or_else(|| Error::unavailable(format!("the {name} runtime is not installed")))
}

fn find_provider(runtimes: &Runtimes, machine: Machine) -> Result<PathBuf> {
    let root = folder_of(runtimes, "onnxruntime-qnn")?;
    let set = Path::new("libs").join(if machine.is_arm { "arm64ec" } else { "amd64" });
    let roots = [root.join("onnxruntime_qnn").join(&set), root.join(&set), root.join("onnxruntime_qnn"), root.clone()];
    roots.iter().find_map(|root| find_library(root, "onnxruntime_providers_qnn")).ok_or_else(|| {
        Error::unavailable(format!(
            "{} holds no QNN provider\nSet WMK_QNN to the onnxruntime-qnn wheel or its unpacked folder, or unset it.",
            root.display()
        ))
    })
}

impl Libraries {
    pub fn load(runtimes: &Runtimes, hardware: &[String]) -> Result<Self> {
        let machine = Machine::new(hardware);
        let mut provider = find_provider(runtimes, machine)?;
        let runtime = Runtime::load(folder_of(runtimes, "onnxruntime")?)?;
        let explain = |error: Error| Fault::of_loader(&error.message).map_or(error, Error::from);
        runtime.register(PROVIDER, &provider).map_err(explain)?;
        provider.pop();
        Ok(Self { runtime, folder: provider, machine })
    }

    /// An x64 program takes the x64 libraries even on a Snapdragon, since those hold the compiler for named chips.
    pub fn for_compiling(runtimes: &Runtimes) -> Result<Self> {
        Self::load(runtimes, &[])
    }

    /// The backend for this kind of device, or why there is none.
    pub fn backend(&self, kind: DeviceKind) -> Result<Backend, String> {
        let (stem, name) = match kind {
            DeviceKind::Npu => ("QnnHtp", "Qualcomm Hexagon NPU"),
            DeviceKind::Gpu => ("QnnGpu", "Qualcomm Adreno GPU"),
            DeviceKind::Emulator => ("QnnHtp", "Qualcomm HTP emulator"),
            _ => return Err(format!("QNN has no {kind} device; use qnn:npu, qnn:gpu or qnn:emulator")),
        };
        // The provider may list an NPU on x86 too, as a target to compile for.
        let is_emulator = kind == DeviceKind::Emulator;
        if is_emulator && self.machine.is_arm {
            return Err("Qualcomm's HTP emulator runs on x86-64 machines only; use `--ep qnn:npu`".to_owned());
        }
        if !is_emulator && !self.machine.is_arm {
            return Err(format!(
                "this machine has no {name}; run on a Snapdragon, or try the model with `--ep qnn:emulator`"
            ));
        }
        let listed: Vec<_> = self.runtime.devices(PROVIDER).iter().map(|device| device.kind).collect();
        let listed_as = self.machine.attach_point(kind, &listed).ok_or_else(|| {
            let step = match cfg!(target_os = "linux") && kind == DeviceKind::Npu {
                true => format!("install the board's FastRPC driver and DSP firmware, which give {DEVICE_FILE}"),
                false => "install or update its driver".to_owned(),
            };
            self.runtime.with_logged_errors(format!("the QNN provider finds no {name}; {step}"))
        })?;
        let library = find_library(&self.folder, stem).ok_or_else(|| {
            format!("{} holds no {stem} library; copy it there from Qualcomm's SDK", self.folder.display())
        })?;
        Ok(Backend { device: Device::new(kind, Some(name.to_owned())), listed_as, library })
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

/// The ids and the lists of devices stand in for a Snapdragon's.
#[test]
fn an_adreno_is_reached_through_whichever_device_is_listed_and_an_npu_only_through_its_own() {
    use DeviceKind::{Cpu, Gpu, Npu};
    let snapdragon = Machine::new(&["of:qcom,adreno".to_owned()]);
    assert_eq!(snapdragon.attach_point(Gpu, &[Cpu, Npu]), Some(Npu));
    assert_eq!(snapdragon.attach_point(Gpu, &[Cpu]), Some(Cpu));
    assert_eq!(snapdragon.attach_point(Npu, &[Cpu, Gpu]), None);
    assert_eq!(Machine::new(&["of:arm,mali-valhall".to_owned()]).attach_point(Gpu, &[Cpu]), None);
}

/// Empty files stand in for the Windows x64 wheel's.
#[cfg(target_arch = "x86_64")]
#[test]
fn an_x64_program_takes_the_arm64ec_libraries_only_to_reach_a_snapdragons_devices() {
    use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
    let wheel = tempfile::tempdir().unwrap();
    for set in ["amd64", "arm64ec"] {
        let folder = wheel.path().join("onnxruntime_qnn/libs").join(set);
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(format!("{DLL_PREFIX}onnxruntime_providers_qnn{DLL_SUFFIX}")), "").unwrap();
    }
    let runtimes = Runtimes::from([("onnxruntime-qnn".to_owned(), wheel.path().to_owned())]);
    let folder = |machine| find_provider(&runtimes, machine).unwrap().with_file_name("");
    assert!(folder(Machine { is_arm: true, has_adreno: true }).ends_with("arm64ec"));
    assert!(folder(Machine::new(&[])).ends_with("amd64"));
}
