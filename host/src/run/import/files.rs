//! The files under the paths that a user gave.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;
use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::Finding;

use super::RunNote;

const MAX_FILES: usize = 500_000;
const MAX_DEPTH: usize = 64;

/// Absolute paths, each file once however many links lead to it.
#[derive(Default)]
pub struct Files {
    pub all: BTreeSet<PathBuf>,
    named: BTreeSet<PathBuf>,
    /// Entries that could not be followed.
    pub findings: Vec<Finding>,
}

impl Files {
    pub fn gather(paths: &[PathBuf]) -> Result<Self> {
        let _span = tracing::info_span!("list files").entered();
        let mut files = Self::default();
        let mut seen = BTreeSet::new();
        for given in paths {
            let path = dunce::canonicalize(given).map_err(|error| Error::unreadable(given, error))?;
            if path.is_dir() {
                path.read_dir().map_err(|error| Error::unreadable(given, error))?;
                files.walk(&path, &mut seen)?;
            } else if !path.is_file() {
                return Err(Error::unreadable(given, "it is a device; save its content to a file first"));
            } else if path.to_str().is_none() {
                return Err(Error::unreadable(given, "its path is not Unicode; rename it"));
            } else {
                File::open(&path).map_err(|error| Error::unreadable(given, error))?;
                if seen.insert(path.clone()) {
                    files.all.insert(path.clone());
                }
                files.named.insert(path);
            }
        }
        let twins: BTreeSet<PathBuf> = files.all.iter().filter(|path| files.has_plain_twin(path)).cloned().collect();
        files.all.retain(|path| !twins.contains(path) && !RunNote::is_own_file(path));
        Ok(files)
    }

    /// Whether the user gave this very file, not a folder above it.
    pub fn is_named(&self, path: &Path) -> bool {
        self.named.contains(path)
    }

    pub fn take_named(&mut self, wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        self.named.iter().filter(|path| wanted(path) && self.all.remove(*path)).cloned().collect()
    }

    fn walk(&mut self, folder: &Path, seen: &mut BTreeSet<PathBuf>) -> Result<()> {
        let mut entries = WalkDir::new(folder).follow_links(true).max_depth(MAX_DEPTH).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) if error.loop_ancestor().is_some() => continue,
                Err(error) => {
                    let cause = error.io_error().map(ToString::to_string).unwrap_or_default();
                    self.pass_over(error.path().unwrap_or(folder), &cause);
                    continue;
                }
            };
            let is_new = seen.insert(dunce::canonicalize(entry.path()).unwrap_or_else(|_| entry.path().to_owned()));
            match entry.file_type() {
                kind if kind.is_dir() && !is_new => entries.skip_current_dir(),
                kind if kind.is_dir() && entry.depth() == MAX_DEPTH => self.pass_over(entry.path(), "it is too deep"),
                kind if !kind.is_file() || !is_new => {}
                _ if entry.path().to_str().is_none() => self.pass_over(entry.path(), "its name is not Unicode"),
                _ => drop(self.all.insert(entry.into_path())),
            }
            if seen.len() > MAX_FILES {
                return Err(Error::unreadable(
                    folder,
                    format!("it holds over {MAX_FILES} files; name a folder inside it"),
                ));
            }
        }
        Ok(())
    }

    fn pass_over(&mut self, path: &Path, cause: &str) {
        let message = format!("Skipped {}: {cause}.", path.display());
        self.findings.push(codes::SKIPPED_FILE.raise(message, "If it holds a capture, make it readable."));
    }

    /// Whether this is `x.gz` beside the `x` that it was made from.
    fn has_plain_twin(&self, path: &Path) -> bool {
        let plain = path.with_extension("");
        path.extension().is_some_and(|extension| extension == "gz")
            && self.all.contains(&plain)
            && holds_same(path, &plain).unwrap_or(false)
    }
}

/// Compares the checksum and length at the end of a gzip file with a plain file's.
fn holds_same(gzip: &Path, plain: &Path) -> io::Result<bool> {
    let mut trailer = [0; 8];
    let mut file = File::open(gzip)?;
    file.seek(SeekFrom::End(-8))?;
    file.read_exact(&mut trailer)?;
    let mut reader = flate2::CrcReader::new(File::open(plain)?);
    io::copy(&mut reader, &mut io::sink())?;
    Ok(trailer[..] == [reader.crc().sum().to_le_bytes(), reader.crc().amount().to_le_bytes()].concat())
}
