//! Saved reports.

use std::path::Path;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::privacy::HomeFolder;
use wmk_analysis::report::Report;

use crate::system::text;

/// The most that a report may hold, once decompressed.
const MAX_REPORT_BYTES: u64 = 2 << 30;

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
    let too_large = || {
        let cause = format!("a report may hold {} GiB; analyse fewer captures at once", MAX_REPORT_BYTES >> 30);
        Error::unreadable(path, cause)
    };
    if path.metadata().map_err(unreadable)?.len() > MAX_REPORT_BYTES {
        return Err(too_large());
    }
    let bytes = text::read_bytes(path, MAX_REPORT_BYTES + 1).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_REPORT_BYTES {
        return Err(too_large());
    }
    String::from_utf8(bytes).map_err(|_| Error::usage(format!("{} {}", path.display(), wmk_input::NOT_UTF8)))
}

/// The user's home folder, which nothing that wmk writes may name.
pub fn home_folder() -> HomeFolder {
    let home = std::env::home_dir();
    HomeFolder::new(home.iter().cloned().chain(home.iter().flat_map(dunce::canonicalize)))
}
