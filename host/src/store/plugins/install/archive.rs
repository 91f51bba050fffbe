//! A plugin's zip or tar archive.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;
use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::MANIFEST_FILE;

use crate::store::fetch;
use crate::system::unpack::Unpacker;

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
    unpack_checked(archive, folder).map_err(|error| refuse(error.to_string()))?;
    let files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_name() == MANIFEST_FILE);
    match &files.filter_map(|entry| Some(entry.path().parent()?.to_owned())).collect::<Vec<_>>()[..] {
        [plugin] => Ok(plugin.clone()),
        [] => Err(refuse(format!("it holds no {MANIFEST_FILE}, so it is not a plugin's archive"))),
        all => Err(refuse(format!("it holds {} plugins; unpack it, and install each one's folder", all.len()))),
    }
}

/// Compares the archive with the list of checksums beside it, if that names it.
fn check_sum(archive: &Path) -> io::Result<()> {
    let list = crate::system::text::read(&archive.with_file_name(CHECKSUMS), 1 << 20).unwrap_or_default();
    let mut sums = list.lines().filter_map(|line| line.split_once(' '));
    let listed = sums.find(|(_, name)| archive.file_name() == Some(name.trim_start_matches([' ', '*']).as_ref()));
    match listed {
        Some((sum, _)) if !sum.eq_ignore_ascii_case(&fetch::sha256(File::open(archive)?)?) => {
            Err(io::Error::other(format!("its SHA-256 is not the one in {CHECKSUMS}; download it again")))
        }
        _ => Ok(()),
    }
}

pub fn unpack_checked(archive: &Path, folder: &Path) -> io::Result<()> {
    check_sum(archive)?;
    let file = BufReader::new(File::open(archive)?);
    let mut unpacker = Unpacker::new(folder, MAX_BYTES, MAX_ENTRIES);
    match kind(archive) {
        Some(Kind::Zip) => unpacker.zip(file),
        Some(Kind::Gzip) => unpacker.tar(flate2::read::MultiGzDecoder::new(file)),
        _ => unpacker.tar(file),
    }
}
