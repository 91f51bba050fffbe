//! The calls to Windows behind [`super::os`].
#![allow(unsafe_code)]

use std::path::PathBuf;

use wildmatch::WildMatch;
use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SEM_NOOPENFILEERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::Power::{GetSystemPowerStatus, SYSTEM_POWER_STATUS};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetProcessTimes, GetSystemTimes};

use super::load::CpuTimes;

/// The most memory that this process has had resident.
pub fn peak_memory_bytes() -> Option<u64> {
    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    // SAFETY: the structure has the size given.
    let is_filled =
        unsafe { K32GetProcessMemoryInfo(GetCurrentProcess(), &mut counters, size_of_val(&counters) as u32) };
    (is_filled != 0).then_some(counters.PeakWorkingSetSize as u64).filter(|&bytes| bytes > 0)
}

/// Keeps Windows from answering a crash or a missing DLL with a dialog, at which a worker would wait.
pub fn fail_without_dialogs() {
    // SAFETY: it takes and returns plain flags.
    unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX) };
}

/// Whether the machine is on mains power, and whether its battery saver is on.
pub fn power_status() -> Option<(bool, bool)> {
    let mut status = SYSTEM_POWER_STATUS::default();
    // SAFETY: the pointer is to a local of the right type.
    let is_filled = unsafe { GetSystemPowerStatus(&mut status) };
    (is_filled != 0 && status.ACLineStatus <= 1).then_some((status.ACLineStatus == 1, status.SystemStatusFlag == 1))
}

/// Windows tells no steal time.
pub fn cpu_times() -> Option<CpuTimes> {
    let [mut idle, mut kernel, mut user, mut created, mut exited, mut own_kernel, mut own_user] =
        [FILETIME::default(); 7];
    // SAFETY: each pointer is to a local of the right type.
    let is_filled = unsafe {
        GetSystemTimes(&mut idle, &mut kernel, &mut user) != 0
            && GetProcessTimes(GetCurrentProcess(), &mut created, &mut exited, &mut own_kernel, &mut own_user) != 0
    };
    let seconds = |time: FILETIME| (u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)) as f64 / 1e7;
    let cores = std::thread::available_parallelism().ok()?.get() as u32;
    // The system's kernel time includes its idle time.
    let busy = seconds(kernel) + seconds(user) - seconds(idle);
    is_filled.then(|| CpuTimes { cores, busy, own: seconds(own_kernel) + seconds(own_user), stolen: None })
}

/// The folder of the newest package that is installed for this user, of a family that matches `pattern`.
pub fn package_folder(pattern: &str) -> Option<PathBuf> {
    // Win32 finds packages only by a family's exact name, and WindowsApps can't be listed.
    const PACKAGES: &str =
        r"Software\Classes\Local Settings\Software\Microsoft\Windows\CurrentVersion\AppModel\Repository\Packages";
    let pattern = WildMatch::new_case_insensitive(pattern);
    let packages = windows_registry::CURRENT_USER.open(PACKAGES).ok()?;
    let installed = packages.keys().ok()?.filter_map(|full_name| {
        let (_, version) = family_and_version(&full_name).filter(|(family, _)| pattern.matches(family))?;
        let folder = PathBuf::from(packages.open(&full_name).ok()?.get_string("PackageRootFolder").ok()?);
        folder.is_dir().then_some((version, folder))
    });
    installed.max().map(|(_, folder)| folder)
}

/// A full name is `NAME_VERSION_ARCHITECTURE_RESOURCE_PUBLISHER`, and its family is `NAME_PUBLISHER`.
fn family_and_version(full_name: &str) -> Option<(String, Vec<u32>)> {
    let [name, version, _, _, publisher] = full_name.split('_').collect::<Vec<_>>()[..] else { return None };
    let version = version.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    Some((format!("{name}_{publisher}"), version))
}

pub fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}

/// The texts in a buffer where each ends with NUL.
pub fn texts(buffer: &[u16]) -> Vec<String> {
    buffer.split(|&unit| unit == 0).take_while(|text| !text.is_empty()).map(String::from_utf16_lossy).collect()
}
