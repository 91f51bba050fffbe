//! Why QNN can't start on a machine with a bad set-up. ONNX Runtime then gives the whole model to the CPU, and its log
//! says little. With 2.7.0, a missing `libcdsprpc.so` and a skel that won't load both give only this:
//!
//! ```text
//! QNN SetupBackend failed Failed to create device. Error: QNN_DEVICE_ERROR_INVALID_CONFIG: Invalid config values
//! ```

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use wmk_ort_session::{check_loads, find_library};
use wmk_plugin_api::{DeviceKind, Error};

/// The NPU, on Linux.
pub const DEVICE_FILE: &str = "/dev/fastrpc-cdsp";
const FAILED_START: &str = "SetupBackend failed ";

/// Something that the machine lacks.
#[derive(Debug, PartialEq)]
pub struct Fault {
    cause: String,
    step: &'static str,
}

impl Fault {
    /// Reads the system loader's reason for refusing one of QNN's libraries.
    pub fn of_loader(reason: &str) -> Option<Self> {
        let lacks = |library: &str| reason.contains(&format!("{library}: cannot open shared object file"));
        let (cause, step) = if let Some(version) = missing_version(reason) {
            (
                format!("QNN needs {version}, and this system's libraries are older"),
                "Use a later system, such as Ubuntu 22.04 or Debian 12.",
            )
        } else if lacks("libatomic.so.1") {
            ("QNN needs libatomic.so.1, which is missing".to_owned(), "Install it, as with `apt install libatomic1`.")
        } else if lacks("libcdsprpc.so") {
            (
                "QNN reaches the NPU through the board's libcdsprpc.so, which is missing".to_owned(),
                "Install the board's FastRPC library, or put its folder in LD_LIBRARY_PATH. If there is only \
                 libcdsprpc.so.1, install its development package too.",
            )
        } else {
            return None;
        };
        Some(Self { cause, step })
    }

    /// Loads what the backend in `folder` would, since it keeps the loader's reason to itself. A process that goes on
    /// to run a model should not call this, as the stub may be another chip's.
    pub fn of_libraries(folder: &Path, device: DeviceKind) -> Option<Self> {
        if !cfg!(target_os = "linux") || device == DeviceKind::Emulator {
            return None;
        }
        let stub = any_stub(folder).filter(|_| device == DeviceKind::Npu);
        let libraries = find_library(folder, "QnnSystem").into_iter().chain(stub);
        libraries.filter_map(|library| check_loads(&library).err()).find_map(|error| Self::of_loader(&error.message))
    }

    /// `None` if the backend in `folder` did start, so that a session's failure has another cause.
    pub fn of_session(logged: &[String], folder: &Path, device: DeviceKind) -> Option<Self> {
        // The emulator needs nothing of the machine, and fails to start only for its options.
        if device == DeviceKind::Emulator {
            return None;
        }
        let (_, reason) = logged.iter().find_map(|line| line.split_once(FAILED_START))?;
        let found = Self::of_loader(reason).or_else(|| Self::of_libraries(folder, device));
        Some(found.or_else(|| Self::of_permission(device)).unwrap_or_else(|| Self::of_backend(reason, device)))
    }

    fn of_permission(device: DeviceKind) -> Option<Self> {
        let is_denied = || std::fs::File::open(DEVICE_FILE).is_err_and(|it| it.kind() == ErrorKind::PermissionDenied);
        (device == DeviceKind::Npu && is_denied()).then(|| Self {
            cause: format!("you may not open the NPU's {DEVICE_FILE}"),
            step: "Join the group that owns it, and log in again.",
        })
    }

    fn of_backend(reason: &str, device: DeviceKind) -> Self {
        // Whether the skel's own error is 1002, 1008 or 14001, the provider passes on only that it made no device.
        let (cause, step) = if device == DeviceKind::Npu && reason.contains("Failed to create device") {
            (
                "the NPU did not start, most likely since it can't load its half of QNN, the Skel library",
                "Unset ADSP_LIBRARY_PATH and DSP_LIBRARY_PATH, leave out `soc_model` and `htp_arch`, and update the \
                 NPU's driver or firmware. On Linux, the system log has FastRPC's own reason.",
            )
        } else if reason.contains("QNN_BACKEND_ERROR_CANNOT_INITIALIZE") {
            (
                "QNN can't start, most likely since it doesn't know this chip",
                "Update the driver, or set WMK_QNN to an onnxruntime-qnn that supports the chip.",
            )
        } else {
            ("QNN can't start", "Update the driver, and unset WMK_QNN to use the version that wmk was tested with.")
        };
        Self { cause: format!("{cause} ({reason})"), step }
    }

    /// As a list of missing devices takes it.
    pub fn on_one_line(&self) -> String {
        format!("{}. {}", self.cause, self.step)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::unavailable(format!("{}\n{}", fault.cause, fault.step))
    }
}

/// The version in the loader's ``version `GLIBC_2.34' not found``.
fn missing_version(reason: &str) -> Option<&str> {
    let (_, rest) = reason.split_once("version `")?;
    rest.split_once("' not found").map(|(version, _)| version)
}

/// Each generation of NPU has a stub, such as `libQnnHtpV73Stub.so`, and all need the same libraries.
fn any_stub(folder: &Path) -> Option<PathBuf> {
    let files = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
    files.filter(|path| path.to_string_lossy().ends_with("Stub.so")).min()
}

/// The logged lines are from QNN 2.51.0 for Linux ARM64, under qemu.
#[cfg(test)]
mod tests {
    use super::*;

    const NO_DEVICE: &str = "QNN SetupBackend failed Failed to create device. Error: QNN_DEVICE_ERROR_INVALID_CONFIG: \
                             Invalid config values";

    fn message(line: &str, folder: &Path, device: DeviceKind) -> Option<String> {
        let error = Error::from(Fault::of_session(&[line.to_owned()], folder, device)?);
        assert_eq!(error.kind, wmk_plugin_api::ErrorKind::Unavailable);
        Some(error.message)
    }

    #[test]
    fn a_backend_that_fails_to_start_gets_a_cause_and_a_step() {
        let no_atomic = "QNN SetupBackend failed Unable to load backend, error: libatomic.so.1: cannot open shared \
                         object file: No such file or directory";
        let unknown_chip = "QNN SetupBackend failed Failed to initialize logging in the backend. Error: \
                            QNN_BACKEND_ERROR_CANNOT_INITIALIZE: Backend failed to initialize";
        for (line, cause, step) in [
            (NO_DEVICE, "Skel", "ADSP_LIBRARY_PATH"),
            (no_atomic, "libatomic.so.1", "libatomic1"),
            (unknown_chip, "this chip", "WMK_QNN"),
        ] {
            let message = message(line, Path::new("absent"), DeviceKind::Npu).unwrap();
            let (first, second) = message.split_once('\n').unwrap();
            assert!(first.contains(cause) && second.contains(step), "{message}");
        }
    }

    #[test]
    fn a_refused_model_and_the_emulator_keep_their_own_errors() {
        assert_eq!(message("Failed to finalize QNN graph", Path::new("absent"), DeviceKind::Npu), None);
        assert_eq!(message(NO_DEVICE, Path::new("absent"), DeviceKind::Emulator), None);
    }

    #[test]
    fn an_old_glibc_is_named_with_the_version_that_is_needed() {
        let reason = "/lib/libc.so.6: version `GLIBC_2.34' not found (required by libonnxruntime_providers_qnn.so)";
        assert!(Fault::of_loader(reason).unwrap().cause.starts_with("QNN needs GLIBC_2.34,"));
        assert_eq!(Fault::of_loader("libQnnSystem.so: invalid ELF header"), None);
    }

    /// An empty library that is linked to another stands in for the stub.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    #[test]
    fn a_missing_dsp_library_is_told_from_a_bad_skel_by_loading_the_stub() {
        let folder = tempfile::tempdir().unwrap();
        let link = |arguments: &[&str]| {
            let mut compiler = std::process::Command::new("cc");
            compiler.current_dir(&folder).args(["-shared", "-x", "c", "/dev/null"]).args(arguments);
            assert!(compiler.status().unwrap().success());
        };
        link(&["-o", "libcdsprpc.so"]);
        link(&["-o", "libQnnHtpV73Stub.so", "-L.", "-Wl,--no-as-needed", "-lcdsprpc"]);
        std::fs::remove_file(folder.path().join("libcdsprpc.so")).unwrap();

        assert!(
            message(NO_DEVICE, folder.path(), DeviceKind::Npu).unwrap().contains("libcdsprpc.so, which is missing")
        );
        assert_eq!(Fault::of_libraries(folder.path(), DeviceKind::Gpu), None);
    }
}
