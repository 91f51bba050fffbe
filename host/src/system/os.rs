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

#[cfg(windows)]
pub use super::windows::*;
