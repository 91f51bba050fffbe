//! Unpacks a plugin's zip or tar archive. It makes plain files and folders and nothing else, so no entry can lead
//! another out of the folder.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;
use wmk_plugin_api::MANIFEST_FILE;

use crate::error::{Error, Result};
use crate::fetch;

const MAX_BYTES: u64 = 2 << 30;
const MAX_ENTRIES: usize = 10_000;
const CHECKSUMS: &str = "SHA256SUMS";

enum Kind {
    Zip,
    Gzip,
    Tar,
}

/// By content; by name only for a damaged archive, so that it is reported as one.
fn kind(path: &Path) -> Option<Kind> {
    let mut head = Vec::new();
    File::open(path).ok()?.take(512).read_to_end(&mut head).ok()?;
    match (&head[..], path.extension().and_then(|extension| extension.to_str())) {
        ([b'P', b'K', ..], _) => Some(Kind::Zip),
        ([0x1f, 0x8b, ..], _) => Some(Kind::Gzip),
        _ if head.get(257..262) == Some(b"ustar") => Some(Kind::Tar),
        (_, Some("zip")) => Some(Kind::Zip),
        (_, Some("gz" | "tgz")) => Some(Kind::Gzip),
        _ => None,
    }
}

pub fn is_archive(path: &Path) -> bool {
    kind(path).is_some()
}

/// Unpacks `archive` into `folder`, and returns the plugin's folder within that.
pub fn unpack_plugin(archive: &Path, folder: &Path) -> Result<PathBuf> {
    let refuse = |why: String| Error::usage(format!("cannot install {}: {why}", archive.display()));
    check_sum(archive).and_then(|()| unpack(archive, folder)).map_err(|error| refuse(error.to_string()))?;
    let files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_name() == MANIFEST_FILE);
    match &files.filter_map(|entry| Some(entry.path().parent()?.to_owned())).collect::<Vec<_>>()[..] {
        [plugin] => Ok(plugin.clone()),
        [] => Err(refuse(format!("it holds no {MANIFEST_FILE}, so it is not a plugin's archive"))),
        all => Err(refuse(format!("it holds {} plugins; unpack it, and install each one's folder", all.len()))),
    }
}

/// Compares the archive with the list of checksums beside it, if that names it.
fn check_sum(archive: &Path) -> io::Result<()> {
    let list = crate::report::read_text(&archive.with_file_name(CHECKSUMS), 1 << 20).unwrap_or_default();
    let mut sums = list.lines().filter_map(|line| line.split_once(' '));
    let listed = sums.find(|(_, name)| archive.file_name() == Some(name.trim_start_matches([' ', '*']).as_ref()));
    match listed {
        Some((sum, _)) if !sum.eq_ignore_ascii_case(&fetch::sha256(File::open(archive)?)?) => {
            Err(io::Error::other(format!("its SHA-256 is not the one in {CHECKSUMS}; download it again")))
        }
        _ => Ok(()),
    }
}

fn unpack(archive: &Path, folder: &Path) -> io::Result<()> {
    let file = BufReader::new(File::open(archive)?);
    let mut unpacker = Unpacker { folder, bytes: 0, entries: 0 };
    match kind(archive) {
        Some(Kind::Zip) => unpacker.zip(file),
        Some(Kind::Gzip) => unpacker.tar(flate2::read::MultiGzDecoder::new(file)),
        _ => unpacker.tar(file),
    }
}

enum Entry {
    Folder,
    File { mode: u32 },
    Other,
}

struct Unpacker<'a> {
    folder: &'a Path,
    bytes: u64,
    entries: usize,
}

impl Unpacker<'_> {
    fn zip(&mut self, file: BufReader<File>) -> io::Result<()> {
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

    fn tar(&mut self, stream: impl Read) -> io::Result<()> {
        let mut archive = tar::Archive::new(stream.take(2 * MAX_BYTES));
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
        let path = enclosed(self.folder, name).ok_or_else(|| {
            io::Error::other(format!("its entry `{name}` would be written outside the plugin's folder"))
        })?;
        match entry {
            Entry::Other => return Err(io::Error::other(format!("its entry `{name}` is a link or a device"))),
            Entry::Folder => fs::create_dir_all(path)?,
            Entry::File { mode } => {
                fs::create_dir_all(path.parent().unwrap_or(self.folder))?;
                self.bytes += io::copy(&mut content.take(MAX_BYTES + 1 - self.bytes), &mut create(&path, mode)?)?;
            }
        }
        self.entries += 1;
        match self.bytes > MAX_BYTES || self.entries > MAX_ENTRIES {
            true => Err(io::Error::other(format!("it holds more than 2 GiB or {MAX_ENTRIES} files"))),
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
