//! Text files as people save them: gzipped, or redirected by PowerShell into UTF-16.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// The text in the first `limit` bytes of a file, once it is decompressed.
pub fn read(path: &Path, limit: u64) -> io::Result<String> {
    decode(&read_bytes(path, limit)?)
}

pub fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut file = BufReader::new(File::open(path)?);
    let mut bytes = Vec::new();
    if file.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        flate2::bufread::MultiGzDecoder::new(file).take(limit).read_to_end(&mut bytes)?;
    } else {
        file.take(limit).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// UTF-8, unless a byte-order mark says otherwise.
pub fn decode(bytes: &[u8]) -> io::Result<String> {
    io::read_to_string(
        DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes),
    )
}
