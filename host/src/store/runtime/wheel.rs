//! Unpacks a wheel, and later tells whether its libraries are still as they were unpacked.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use crate::store::fetch;
use crate::system::unpack::Unpacker;

const MAX_UNPACKED_BYTES: u64 = 8 << 30;
const MAX_ENTRIES: usize = 100_000;
/// Lists the size and CRC-32 of each unpacked file.
const INVENTORY: &str = ".wmk-inventory.json";

type Inventory = BTreeMap<PathBuf, (u64, u32)>;

/// The layout is kept, since libraries find their siblings by relative paths.
pub fn unpack(wheel: &Path, folder: &Path) -> io::Result<()> {
    let file = File::open(wheel)?;
    let bar = fetch::progress(Some(file.metadata()?.len()));
    Unpacker::new(folder, MAX_UNPACKED_BYTES, MAX_ENTRIES).zip(BufReader::new(bar.wrap_read(&file)))?;
    let mut archive = zip::ZipArchive::new(BufReader::new(&file))?;
    let mut inventory = Inventory::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        inventory.extend(
            entry.enclosed_name().filter(|_| entry.is_file()).map(|name| (name, (entry.size(), entry.crc32()))),
        );
    }
    if inventory.is_empty() {
        return Err(io::Error::other("it is empty"));
    }
    std::fs::write(folder.join(INVENTORY), serde_json::to_vec(&inventory)?)
}

/// A file that is missing or has changed.
pub fn damaged_file(folder: &Path, look: super::Look) -> Option<PathBuf> {
    let thorough = look == super::Look::EveryByte;
    const LARGE: u64 = 1 << 18;
    let inventory =
        std::fs::read(folder.join(INVENTORY)).ok().and_then(|json| serde_json::from_slice::<Inventory>(&json).ok());
    let Some(inventory) = inventory else { return thorough.then(|| INVENTORY.into()) };
    let crc = |path: &Path| {
        let mut reader = flate2::CrcReader::new(BufReader::with_capacity(1 << 18, File::open(path).ok()?));
        io::copy(&mut reader, &mut io::sink()).ok().map(|_| reader.crc().sum())
    };
    let mut checked = inventory.into_iter().filter(|(_, (size, _))| thorough || *size >= LARGE);
    let found = checked.find(|(name, (size, sum))| {
        let path = folder.join(name);
        !path.metadata().is_ok_and(|file| file.len() == *size) || thorough && crc(&path) != Some(*sum)
    });
    found.map(|(name, _)| name)
}
