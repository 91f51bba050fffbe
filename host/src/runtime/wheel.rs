//! Unpacks a wheel, which is a zip file. Its layout is kept, since libraries find their siblings by relative paths.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use crate::fetch;

const MAX_UNPACKED_BYTES: u64 = 8 << 30;
const MAX_ENTRIES: usize = 100_000;

pub enum Fault {
    Archive(String),
    Disk(io::Error),
}

pub fn unpack(wheel: &Path, folder: &Path) -> Result<(), Fault> {
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(wheel).map_err(damaged)?)).map_err(damaged)?;
    let total =
        (0..archive.len()).try_fold(0_u64, |sum, i| archive.by_index_raw(i).map(|e| sum.saturating_add(e.size())));
    let total = total.map_err(damaged)?;
    if total > MAX_UNPACKED_BYTES || !(1..=MAX_ENTRIES).contains(&archive.len()) {
        return Err(damaged("it is empty, or holds more than 8 GiB or 100,000 files"));
    }
    let bar = fetch::progress(Some(total));
    let mut buffer = vec![0; 1 << 18];
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        let Some(name) = entry.enclosed_name() else { return Err(damaged("a path in it leads out of its folder")) };
        if entry.is_dir() {
            continue;
        }
        // A link is written as a plain file, as pip does, so no later entry can be led through it.
        let mut file = create(&folder.join(name), entry.unix_mode()).map_err(Fault::Disk)?;
        let mut left = entry.size();
        let mut entry = bar.wrap_read(entry);
        loop {
            let count = entry.read(&mut buffer).map_err(damaged)?;
            if count == 0 {
                break;
            }
            left = left.checked_sub(count as u64).ok_or_else(|| damaged("a file is larger than it says"))?;
            file.write_all(&buffer[..count]).map_err(Fault::Disk)?;
        }
    }
    Ok(())
}

fn create(path: &Path, mode: Option<u32>) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o666 | (mode.unwrap_or(0) & 0o111));
    #[cfg(not(unix))]
    let _ = mode;
    options.write(true).create(true).truncate(true).open(path)
}

fn damaged(reason: impl ToString) -> Fault {
    Fault::Archive(reason.to_string())
}
