//! Text files as people save them. `wmk-input` unpacks and decodes them, as it does for the plugins.

use std::io::{self, Read};
use std::path::Path;

use wmk_input::{NOT_UTF8, Source};

/// The first `limit` bytes of a file's text. What isn't UTF-8 in them is replaced.
pub fn read(path: &Path, limit: u64) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read_bytes(path, limit)?).into_owned())
}

pub fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Source::open_io(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What to say of a file that begins as text in an encoding that wmk doesn't read.
pub fn wrong_encoding(path: &Path) -> Option<String> {
    let Ok(head) = read_bytes(path, 4 << 10) else { return unmarked_utf16(path) };
    let is_text = head.iter().all(|byte| !byte.is_ascii_control() || b"\t\n\r\x1b".contains(byte));
    let is_invalid = str::from_utf8(&head).is_err_and(|error| error.error_len().is_some());
    (is_text && is_invalid).then(|| format!("{} {NOT_UTF8}", path.display()))
}

/// The same for the one encoding in which no plugin can tell even a file's format.
pub fn unmarked_utf16(path: &Path) -> Option<String> {
    let error = Source::open_io(path).err().filter(|error| error.kind() == io::ErrorKind::InvalidData)?;
    Some(format!("{}: {error}", path.display()))
}
