//! Tells the machine's own trouble, such as a full disk or too little memory, from a fault of the model.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitStatus;

use wmk_analysis::error::Error;
use wmk_analysis::units;

const FREE_DISK: &str = "Free some room or raise `ulimit -f`. TMPDIR moves temporary files, and WMK_HOME the cache.";
const FREE_MEMORY: &str = "Close other programs, or raise the limit on memory (`ulimit -v`, or the container's).";

/// What C and C++ libraries say when they run out, in lower case.
const SIGNS_OF_DISK: [&str; 4] = ["no space left", "file too large", "quota exceeded", "not enough space on the disk"];
const SIGNS_OF_MEMORY: [&str; 6] = [
    "bad_alloc",
    "bad allocation",
    "cannot allocate memory",
    "failed to allocate memory",
    "failed to map segment",
    "resource temporarily unavailable",
];

/// A disk with less room than this may have cut a file short.
const LEAST_ROOM_BYTES: usize = 1 << 18;

/// A write that failed. For want of room that is a failed run, and otherwise a path that the user must mend.
pub fn unwritable(path: &Path, error: &io::Error) -> Error {
    let failure = Error::unwritable(path, error);
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::FileTooLarge | ErrorKind::QuotaExceeded => {
            Error::failed(failure.message).advise(FREE_DISK)
        }
        _ => failure,
    }
}

/// Vendors' libraries often ignore a failed write, so only a write of our own shows that `folder` had room.
pub fn check_room(folder: &Path) -> Result<(), Error> {
    let written = tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(&vec![1; LEAST_ROOM_BYTES]));
    written.map_err(|error| unwritable(folder, &error))
}

/// The trouble that a failed step's own `words` show.
pub fn trouble_in(words: &str) -> Option<Error> {
    let words = words.to_lowercase();
    let found = |signs: &[&'static str]| signs.iter().copied().find(|sign| words.contains(sign));
    let of_disk = found(&SIGNS_OF_DISK).map(|sign| no_disk(&format!("it said \"{sign}\"")));
    of_disk.or_else(|| found(&SIGNS_OF_MEMORY).map(|sign| no_memory(&format!("it said \"{sign}\""))))
}

/// The trouble that a process's death shows.
#[cfg(unix)]
pub fn trouble_of(ending: ExitStatus) -> Option<Error> {
    use rustix::process::Signal;
    match Signal::from_named_raw(std::os::unix::process::ExitStatusExt::signal(&ending)?)? {
        Signal::XFSZ => Some(no_disk("a file passed the limit on its size")),
        Signal::KILL => Some(no_memory("the system killed the process")),
        Signal::XCPU | Signal::TERM | Signal::HUP | Signal::INT => {
            Some(Error::failed(format!("the process was stopped from outside ({ending})")).advise("Run it again."))
        }
        _ => None,
    }
}

#[cfg(not(unix))]
pub fn trouble_of(ending: ExitStatus) -> Option<Error> {
    const STATUS_NO_MEMORY: i32 = 0xC000_0017_u32.cast_signed();
    (ending.code() == Some(STATUS_NO_MEMORY)).then(|| no_memory("the system ended the process"))
}

/// Under a tight limit on memory a library fails in any way at all, so no failure then says anything of the model.
pub fn tight_memory_limit(limit_bytes: Option<u64>, model_bytes: u64) -> Option<Error> {
    // A runtime with its threads reserves gigabytes of addresses, and a compiler holds several copies of the weights.
    let needed = model_bytes.saturating_mul(8).saturating_add(4 << 30);
    let limit = limit_bytes.filter(|&limit| limit < needed)?;
    Some(no_memory(&format!("a process may use only {}", units::bytes(limit as f64))))
}

#[cfg(unix)]
pub fn memory_limit() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};
    [Resource::As, Resource::Data].into_iter().filter_map(|resource| getrlimit(resource).current).min()
}

#[cfg(not(unix))]
pub fn memory_limit() -> Option<u64> {
    None
}

fn no_disk(evidence: &str) -> Error {
    Error::failed(format!("this machine ran out of room for files: {evidence}")).advise(FREE_DISK)
}

fn no_memory(evidence: &str) -> Error {
    Error::failed(format!("this machine ran out of memory: {evidence}")).advise(FREE_MEMORY)
}
