//! The few bindings to the operating system that the standard library lacks.
#![allow(unsafe_code)]

// SAFETY: every C runtime has `_exit`, with this signature and no precondition.
unsafe extern "C" {
    /// Ends the process at once. `std::process::exit` would run vendors' exit handlers, which may hang.
    #[link_name = "_exit"]
    pub safe fn exit_at_once(status: i32) -> !;
}

/// The most memory that this process has had resident.
#[cfg(not(windows))]
pub fn peak_memory_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    kibibytes.trim().parse::<u64>().ok()?.checked_mul(1024)
}

/// The most memory that this process has had resident.
#[cfg(windows)]
pub fn peak_memory_bytes() -> Option<u64> {
    // PROCESS_MEMORY_COUNTERS: two 32-bit fields, then the peak working set and seven more sizes.
    let mut counters = [0_usize; 9];
    // SAFETY: -1 is the current process's handle, and the buffer has the size given.
    let is_filled = unsafe { K32GetProcessMemoryInfo(-1, counters.as_mut_ptr(), size_of_val(&counters) as u32) };
    (is_filled != 0).then_some(counters[1] as u64).filter(|&bytes| bytes > 0)
}

/// Keeps Windows from answering a crash or a missing DLL with a dialog, at which a worker would wait.
#[cfg(windows)]
pub fn fail_without_dialogs() {
    const NO_CRITICAL_ERROR_CRASH_OR_OPEN_FILE_BOX: u32 = 0x8003;
    // SAFETY: it takes and returns plain flags.
    unsafe { SetErrorMode(NO_CRITICAL_ERROR_CRASH_OR_OPEN_FILE_BOX) };
}

/// Whether the machine is on mains power, and whether its battery saver is on.
#[cfg(windows)]
pub fn power_status() -> Option<(bool, bool)> {
    // SYSTEM_POWER_STATUS: four bytes (line status, battery flags, charge, battery saver), then two 32-bit times.
    let mut status = [0_u32; 3];
    // SAFETY: the buffer has the structure's size and alignment.
    let is_filled = unsafe { GetSystemPowerStatus(status.as_mut_ptr()) };
    let [line, _, _, saver] = status[0].to_ne_bytes();
    (is_filled != 0 && line <= 1).then_some((line == 1, saver == 1))
}

#[cfg(windows)]
#[link(name = "kernel32")]
unsafe extern "system" {
    fn K32GetProcessMemoryInfo(process: isize, counters: *mut usize, size: u32) -> i32;
    fn SetErrorMode(mode: u32) -> u32;
    fn GetSystemPowerStatus(status: *mut u32) -> i32;
}
