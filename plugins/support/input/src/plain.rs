//! A plain file for readers that can't take a stream, such as SQLite.

use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use wmk_plugin_api::{Error, Result};

use crate::Source;

/// The file itself or, if it is gzipped, an unpacked copy that is removed on drop.
pub struct PlainFile {
    original: PathBuf,
    copy: Option<TempPath>,
    cut: bool,
}

impl PlainFile {
    /// Unpacks `path` into `work_folder` if it has to be.
    pub fn new(path: &Path, work_folder: &Path) -> Result<Self> {
        let mut source = Source::open(path)?;
        if !source.is_gzip() {
            return Ok(Self { original: path.to_owned(), copy: None, cut: false });
        }
        let failed = |error: std::io::Error| {
            Error::broken(format!("{}: cannot be unpacked into {}: {error}", path.display(), work_folder.display()))
        };
        let mut copy = tempfile::NamedTempFile::new_in(work_folder).map_err(failed)?;
        let mut buffer = Vec::new();
        while source.append_to(&mut buffer, 1 << 20)? > 0 {
            copy.write_all(&buffer).map_err(failed)?;
            buffer.clear();
        }
        Ok(Self { original: path.to_owned(), copy: Some(copy.into_temp_path()), cut: source.is_cut() })
    }

    /// The path to open.
    pub fn path(&self) -> &Path {
        self.copy.as_deref().unwrap_or(&self.original)
    }

    /// Whether the gzip file was cut off.
    pub fn is_cut(&self) -> bool {
        self.cut
    }
}
