//! The loaded library, its providers and its log.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::memory::DeviceType;
use wmk_plugin_api::{DeviceKind, Error, Result};

use crate::{bindings, library};

/// A failing provider can log a line for every node; the first ones hold the cause.
const KEPT_LOG_LINES: usize = 256;
const QUOTED_LOG_LINES: usize = 3;

type Log = Arc<Mutex<Vec<(LogLevel, String)>>>;

/// ONNX Runtime, which is loaded once in a process.
pub struct Runtime {
    pub(crate) environment: Environment,
    pub(crate) assignment_api: Option<&'static bindings::AssignmentApi>,
    pub(crate) load_time: Duration,
    library: PathBuf,
    provider_libraries: Mutex<Vec<PathBuf>>,
    version: String,
    log: Log,
}

/// A device that a registered provider offers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ProviderDevice {
    /// The kind of hardware. A provider that plays its accelerator in software offers the CPU.
    pub kind: DeviceKind,
    /// The hardware's maker.
    pub vendor: String,
    /// The hardware's PCI or ACPI device id.
    pub id: u32,
}

impl Runtime {
    /// Loads the library in `folder`, an unpacked wheel or an SDK, with telemetry off. Later calls give the same one.
    pub fn load(folder: &Path) -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Runtime>> = OnceLock::new();
        let library = library::find_library(folder, "onnxruntime").ok_or_else(|| {
            Error::unavailable(format!(
                "{} holds no ONNX Runtime library\nName an unpacked wheel, an SDK or the library itself.",
                folder.display()
            ))
        })?;
        LOADED.get_or_init(|| Self::start(library)).as_ref().map_err(Clone::clone)
    }

    fn start(library: PathBuf) -> Result<Self> {
        let started = Instant::now();
        let unusable = |why: String| Error::unavailable(format!("cannot use {}: {why}", library.display()));
        library::disable_telemetry();
        let inspected = bindings::inspect(library::load(&library)?);
        let (version, assignment_api) = inspected.ok_or_else(|| unusable("it is not ONNX Runtime".to_owned()))?;
        let builder = ort::init_from(&library).map_err(|_| {
            unusable(format!("it is version {version}, and 1.{} or later is needed", ort::MINOR_VERSION))
        })?;

        let log = Log::default();
        let kept = Arc::clone(&log);
        let logger = move |level: LogLevel, _: &str, _: &str, _: &str, message: &str| keep(&kept, level, message);
        let environment = builder.with_name("wmk").with_telemetry(false).with_logger(Arc::new(logger)).build();
        let environment = environment.map_err(|error| unusable(error.to_string()))?;
        environment.set_log_level(LogLevel::Warning);
        let (load_time, provider_libraries) = (started.elapsed(), Mutex::default());
        Ok(Self { environment, assignment_api, load_time, library, provider_libraries, version, log })
    }

    /// The version that the library reports, such as `1.31.1`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The library's file.
    pub fn library(&self) -> &Path {
        &self.library
    }

    /// Whether `provider`, by its long name, is compiled into this build.
    pub fn has_built_in(&self, provider: &str) -> bool {
        self.built_in().iter().any(|name| name == provider)
    }

    /// The long names of the providers that are compiled into this build.
    pub fn built_in(&self) -> Vec<String> {
        bindings::built_in_providers().unwrap_or_default()
    }

    /// The long name of each provider that offers a device, once for each device.
    pub fn offering(&self) -> Vec<String> {
        let devices = bindings::lists_devices(&self.environment).then(|| self.environment.devices());
        devices.into_iter().flatten().filter_map(|device| Some(device.ep().ok()?.to_owned())).collect()
    }

    /// Registers a provider's library under the provider's long name, unless it already offers devices.
    pub fn register(&self, provider: &str, library: &Path) -> Result<()> {
        if !self.devices(provider).is_empty() {
            return Ok(());
        }
        if let Some(folder) = library.parent() {
            library::prepend_library_path(folder);
        }
        match self.environment.register_ep_library(provider, library) {
            Err(error) if !error.message().contains("already registered") => Err(Error::unavailable(format!(
                "ONNX Runtime {} cannot load {}: {}",
                self.version,
                library.display(),
                crate::message::plain(error.message())
            ))),
            _ => {
                self.provider_libraries.lock().unwrap_or_else(PoisonError::into_inner).push(library.to_owned());
                Ok(())
            }
        }
    }

    /// Whether the runtime or a registered provider holds `key` as a string of its own. No call lists their options,
    /// and the user's version may have more than the pinned one. A single word could be anything, so it never counts.
    pub(crate) fn names_option(&self, key: &str) -> bool {
        let string = format!("\0{key}\0");
        let holds = |path: &PathBuf| {
            std::fs::read(path).is_ok_and(|file| memchr::memmem::find(&file, string.as_bytes()).is_some())
        };
        let providers = self.provider_libraries.lock().unwrap_or_else(PoisonError::into_inner);
        key.contains(['.', '_']) && (providers.iter().any(holds) || (key.contains('.') && holds(&self.library)))
    }

    /// The devices that `provider` offers.
    pub fn devices(&self, provider: &str) -> Vec<ProviderDevice> {
        let describe = |(kind, device): (DeviceKind, ort::device::Device)| {
            let hardware = device.hardware_device();
            ProviderDevice { kind, vendor: hardware.vendor().unwrap_or_default().to_owned(), id: hardware.id() }
        };
        self.offered(provider).map(describe).collect()
    }

    pub(crate) fn offered(&self, provider: &str) -> impl Iterator<Item = (DeviceKind, ort::device::Device<'_>)> {
        let devices = bindings::lists_devices(&self.environment).then(|| self.environment.devices());
        devices.into_iter().flatten().filter(move |device| device.ep().is_ok_and(|name| name == provider)).map(
            |device| {
                let kind = match device.hardware_device().ty() {
                    DeviceType::CPU => DeviceKind::Cpu,
                    DeviceType::GPU => DeviceKind::Gpu,
                    DeviceType::NPU => DeviceKind::Npu,
                    DeviceType::FPGA => DeviceKind::Other,
                };
                (kind, device)
            },
        )
    }

    /// The distinct warnings and errors logged so far. A provider that can't start often says why nowhere else.
    pub fn logged(&self) -> Vec<String> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner).iter().map(|(_, line)| line.clone()).collect()
    }

    /// Adds the first logged errors to `message`, unless it already holds them.
    pub fn with_logged_errors(&self, message: String) -> String {
        let log = self.log.lock().unwrap_or_else(PoisonError::into_inner);
        let is_news = |line: &str| !message.contains(line.rsplit(": ").next().unwrap_or(line));
        let errors = log.iter().filter(|(level, line)| is_error(*level) && is_news(line));
        let errors: Vec<&str> = errors.map(|(_, line)| &**line).take(QUOTED_LOG_LINES).collect();
        if errors.is_empty() { message } else { format!("{message} (ONNX Runtime logged: {})", errors.join("; ")) }
    }
}

fn is_error(level: LogLevel) -> bool {
    matches!(level, LogLevel::Error | LogLevel::Fatal)
}

fn keep(log: &Log, level: LogLevel, message: &str) {
    if !is_error(level) && !matches!(level, LogLevel::Warning) {
        return;
    }
    let message = crate::message::plain(message);
    tracing::debug!("ONNX Runtime: {message}");
    let mut log = log.lock().unwrap_or_else(PoisonError::into_inner);
    let has_room = log.iter().filter(|(kept, _)| is_error(*kept) == is_error(level)).count() < KEPT_LOG_LINES;
    if has_room && log.iter().all(|(_, line)| *line != message) {
        log.push((level, message));
    }
}
