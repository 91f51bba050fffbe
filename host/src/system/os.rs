//! The few bindings to the operating system that the standard library lacks.
#![allow(unsafe_code)]

// SAFETY: every C runtime has `_exit`, with this signature and no precondition.
unsafe extern "C" {
    /// Ends the process at once. `std::process::exit` would run vendors' exit handlers, which may hang.
    #[link_name = "_exit"]
    pub safe fn exit_at_once(status: i32) -> !;
}

/// Makes a write past `ulimit -f` an error, where it would end the process. Unlike an ignored signal, a handler isn't
/// passed on to workers, whose death by it shows what happened.
#[cfg(unix)]
pub fn survive_file_size_limit() {
    extern "C" fn do_nothing(_: i32) {}
    unsafe extern "C" {
        fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
    }
    // SAFETY: this is `signal`'s signature, and the handler touches nothing.
    unsafe { signal(rustix::process::Signal::XFSZ.as_raw(), do_nothing) };
}

/// Spares a process that fills much memory most of its page faults.
pub fn use_huge_pages(process: &mut std::process::Command) {
    tune_allocator(process, "glibc.malloc.hugetlb=1");
}

/// The same for lists that grow. Up to 8 MiB they stay on the heap, since a mapping that is moved loses its huge pages.
/// The heap keeps twice that in hand, or each chunk of a file would have its pages cleared anew.
pub fn use_huge_pages_for_lists(process: &mut std::process::Command) {
    let settings = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=0x800000:glibc.malloc.trim_threshold=0x1000000";
    tune_allocator(process, settings);
}

/// Only glibc heeds it, and the user's own tuning stands.
fn tune_allocator(process: &mut std::process::Command, settings: &str) {
    if std::env::var_os("GLIBC_TUNABLES").is_none() {
        process.env("GLIBC_TUNABLES", settings);
    }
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
