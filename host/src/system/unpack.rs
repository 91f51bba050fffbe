//! Unpacks zip and tar archives. It makes plain files and folders and nothing else, so no entry can lead another out of
//! the folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

enum Entry {
    Folder,
    File { mode: u32 },
    Other,
}

pub struct Unpacker<'a> {
    folder: &'a Path,
    /// The most bytes and files that the archive may hold.
    limits: (u64, usize),
    bytes: u64,
    entries: usize,
}

impl<'a> Unpacker<'a> {
    pub fn new(folder: &'a Path, most_bytes: u64, most_files: usize) -> Self {
        Self { folder, limits: (most_bytes, most_files), bytes: 0, entries: 0 }
    }

    pub fn zip(&mut self, file: impl Read + io::Seek) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(file)?;
        for index in 0..archive.len() {
            let mut file = archive.by_index(index)?;
            let entry = match (file.is_dir(), file.is_symlink()) {
                (_, true) => Entry::Other,
                (true, _) => Entry::Folder,
                _ => Entry::File { mode: file.unix_mode().unwrap_or(0) },
            };
            let name = String::from_utf8_lossy(file.name_raw()).into_owned();
            self.write(&name, entry, &mut file)?;
        }
        Ok(())
    }

    pub fn tar(&mut self, stream: impl Read) -> io::Result<()> {
        let mut archive = tar::Archive::new(stream.take(2 * self.limits.0));
        for file in archive.entries()? {
            let mut file = file?;
            let entry = match file.header().entry_type() {
                tar::EntryType::XGlobalHeader => continue,
                tar::EntryType::Directory => Entry::Folder,
                tar::EntryType::Regular => Entry::File { mode: file.header().mode()? },
                _ => Entry::Other,
            };
            let (name, before) = (String::from_utf8_lossy(&file.path_bytes()).into_owned(), self.bytes);
            self.write(&name, entry, &mut file)?;
            if self.bytes - before < file.size() {
                return Err(io::Error::other(format!("it is cut off in `{name}`; download it again")));
            }
        }
        // Gzip's checksum comes after the last entry.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
    }

    fn write(&mut self, name: &str, entry: Entry, content: &mut dyn Read) -> io::Result<()> {
        let path = enclosed(self.folder, name)
            .ok_or_else(|| io::Error::other(format!("its entry `{name}` would be written outside its folder")))?;
        match entry {
            Entry::Other => return Err(io::Error::other(format!("its entry `{name}` is a link or a device"))),
            Entry::Folder => fs::create_dir_all(path)?,
            Entry::File { mode } => {
                fs::create_dir_all(path.parent().unwrap_or(self.folder))?;
                self.bytes += io::copy(&mut content.take(self.limits.0 + 1 - self.bytes), &mut create(&path, mode)?)?;
            }
        }
        self.entries += 1;
        match self.bytes > self.limits.0 || self.entries > self.limits.1 {
            true => Err(io::Error::other(format!(
                "it holds more than {} GiB or {} files",
                self.limits.0 >> 30,
                self.limits.1
            ))),
            false => Ok(()),
        }
    }
}

/// Holds names to Windows' rules on every platform, where a part may name a drive, and ends lose dots and spaces.
fn enclosed(folder: &Path, name: &str) -> Option<PathBuf> {
    let mut parts = name.split(['/', '\\']).filter(|part| !matches!(*part, "" | "."));
    let start = (!name.starts_with(['/', '\\'])).then(|| folder.to_owned())?;
    parts.try_fold(start, |path, part| (!part.contains(':') && !part.ends_with(['.', ' '])).then(|| path.join(part)))
}

fn create(path: &Path, mode: u32) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o644 | (mode & 0o111));
    #[cfg(not(unix))]
    let _ = mode;
    options.write(true).create_new(true).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_within_the_folder_are_accepted() {
        let folder = Path::new("staged");
        assert_eq!(enclosed(folder, "./acme//lib.so"), Some(folder.join("acme").join("lib.so")));
        for name in ["../x", "a/../../x", "/x", r"\x", r"..\x", r"C:\x", "a/C:x", "a/.. /x"] {
            assert_eq!(enclosed(folder, name), None, "{name}");
        }
    }
}
