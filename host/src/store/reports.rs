//! Saved reports.

use std::path::Path;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::privacy::HomeFolder;
use wmk_analysis::report::Report;

use crate::system::text;

/// The most that a report may hold, once decompressed.
const MAX_REPORT_BYTES: u64 = 2 << 30;
/// As for captures, a gzip file may unpack to this many times its size, or to [`GZIP_RATIO_FROM_BYTES`].
const MAX_GZIP_RATIO: u64 = 500;
const GZIP_RATIO_FROM_BYTES: u64 = 64 << 20;

pub fn is_report(path: &Path) -> bool {
    // Opening a pipe would wait for a writer.
    path.is_file() && text::read(path, 1 << 16).is_ok_and(|head| Report::begins(&head))
}

pub fn read(path: &Path) -> Result<Report> {
    let mut report = Report::parse(&read_text(path)?).map_err(|cause| Error::unreadable(path, cause))?;
    home_folder().restore(&mut report);
    Ok(report)
}

pub fn read_text(path: &Path) -> Result<String> {
    let unreadable = |error| Error::unreadable(path, error);
    let size = path.metadata().map_err(unreadable)?.len();
    if size > MAX_REPORT_BYTES {
        let cause = format!("a report may hold {} GiB; analyse fewer captures at once", MAX_REPORT_BYTES >> 30);
        return Err(Error::unreadable(path, cause));
    }
    let allowed = (size * MAX_GZIP_RATIO).clamp(GZIP_RATIO_FROM_BYTES, MAX_REPORT_BYTES);
    let bytes = text::read_bytes(path, allowed + 1).map_err(unreadable)?;
    if bytes.len() as u64 > allowed {
        let cause = format!("it unpacks to more than {} MiB, the limit for its size; unpack it first", allowed >> 20);
        return Err(Error::unreadable(path, cause));
    }
    text::decode(&bytes).map_err(unreadable)
}

/// The user's home folder, which nothing that wmk writes may name.
pub fn home_folder() -> HomeFolder {
    let home = std::env::home_dir();
    HomeFolder::new(home.iter().cloned().chain(home.iter().flat_map(dunce::canonicalize)))
}
