//! Files that appear whole or not at all.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use wmk_analysis::error::{Error, Result};

use super::resources;

/// New content for a file, written beside it and not yet in its place.
pub struct Staged {
    path: PathBuf,
    /// None where the destination is a device or a pipe, which was written directly.
    file: Option<NamedTempFile>,
}

impl Staged {
    pub fn write(path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Self> {
        let fill = |file: &std::fs::File| {
            let mut writer = BufWriter::with_capacity(1 << 16, file);
            content(&mut writer).and_then(|()| writer.flush())
        };
        let staged = if is_special(path) {
            std::fs::File::create(path)
                .and_then(|file| fill(&file))
                .map(|()| Self { path: path.to_owned(), file: None })
        } else {
            // Writes through a link instead of replacing it.
            let path = dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned());
            temporary_beside(&path).and_then(|file| fill(file.as_file()).map(|()| Self { path, file: Some(file) }))
        };
        staged.map_err(|error| match is_special(path) {
            true => Error::unwritable(path, error),
            false => resources::unwritable(path, &error),
        })
    }

    /// Waits until the content is on the disk, for a file that must outlast a power cut.
    pub fn sync(self) -> Result<Self> {
        let synced = self.file.as_ref().map_or(Ok(()), |file| file.as_file().sync_data());
        synced.map_err(|error| Error::unwritable(&self.path, error))?;
        Ok(self)
    }

    pub fn commit(self) -> Result<()> {
        let Some(file) = self.file else { return Ok(()) };
        file.persist(&self.path).map(drop).map_err(|failure| Error::unwritable(&self.path, failure.error))
    }
}

/// Replaces the file at `path`, and makes its folder if need be.
pub fn write(path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    Staged::write(path, content)?.commit()
}

/// Finds out now whether [`write`] could succeed later.
pub fn check_writable(path: &Path) -> Result<()> {
    if path.is_dir() || path.as_os_str().to_string_lossy().ends_with(std::path::is_separator) {
        return Err(Error::unwritable(path, "it is a folder; give a file's name"));
    }
    if is_special(path) {
        return Ok(());
    }
    temporary_beside(path).map(drop).map_err(|error| Error::unwritable(path, format!("{error}; choose another path")))
}

/// Whether `path` is a device or a pipe, such as `/dev/null`.
pub fn is_special(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    super::cleanup::sweep(folder, |name| name.starts_with(".wmk-") && name.ends_with(".partial"));
    let create = |path: &Path| std::fs::File::create_new(path).inspect(|file| _ = file.try_lock());
    // Opened here, so that the file gets the user's usual permissions and errors don't name it.
    tempfile::Builder::new().prefix(".wmk-").suffix(".partial").make_in(folder, create)
}
