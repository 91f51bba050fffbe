//! The calls to Windows behind [`super::os`].
#![allow(unsafe_code)]

use std::path::PathBuf;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::Storage::Packaging::Appx::{GetPackagePathByFullName, GetPackagesByPackageFamily};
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

/// The folder of the newest package of a family that is installed for this user.
pub fn package_folder(family: &str) -> Option<PathBuf> {
    const MOST_PACKAGES: usize = 64;
    // Wine has no packages, and Wine 8 aborts a program that asks for them.
    if is_wine() {
        return None;
    }
    let (mut names, mut text) = ([null_mut(); MOST_PACKAGES], [0; MOST_PACKAGES * 128]);
    let (mut count, mut length) = (names.len() as u32, text.len() as u32);
    // SAFETY: the name ends with NUL, and both buffers have the lengths given.
    let status = unsafe {
        GetPackagesByPackageFamily(
            wide(family).as_ptr(),
            &mut count,
            names.as_mut_ptr(),
            &mut length,
            text.as_mut_ptr(),
        )
    };
    // A full name is NAME_VERSION_ARCHITECTURE_RESOURCE_PUBLISHER.
    let version = |name: &String| {
        name.split('_').nth(1).map(|it| it.split('.').map(|part| part.parse().ok()).collect::<Vec<Option<u32>>>())
    };
    let newest = texts(&text).into_iter().filter(|_| status == 0).max_by_key(version)?;
    let mut path = [0; 1024];
    let mut length = path.len() as u32;
    // SAFETY: the name ends with NUL, and the buffer has the length given.
    let status = unsafe { GetPackagePathByFullName(wide(&newest).as_ptr(), &mut length, path.as_mut_ptr()) };
    texts(&path).into_iter().next().filter(|_| status == 0).map(PathBuf::from)
}

fn is_wine() -> bool {
    let system = libloading::os::windows::Library::open_already_loaded("ntdll.dll");
    // SAFETY: the function is looked up, and never called.
    system.is_ok_and(|system| unsafe { system.get::<unsafe extern "C" fn()>(b"wine_get_version\0") }.is_ok())
}

pub fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}

/// The texts in a buffer where each ends with NUL.
pub fn texts(buffer: &[u16]) -> Vec<String> {
    buffer.split(|&unit| unit == 0).take_while(|text| !text.is_empty()).map(String::from_utf16_lossy).collect()
}
