//! Text encodings: everything becomes UTF-8.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The encoding of a file that begins with `start`, and the length of its byte-order mark.
pub(crate) fn detect(start: &[u8]) -> (&'static Encoding, usize) {
    Encoding::for_bom(start).unwrap_or_else(|| (unmarked_utf16(start).unwrap_or(UTF_8), 0))
}

/// Without a mark, UTF-16 shows as mostly printable ASCII with a zero beside each character. Binary files have zeros
/// too, but in pairs.
fn unmarked_utf16(start: &[u8]) -> Option<&'static Encoding> {
    let pairs = start.as_chunks::<2>().0;
    let is_text = |unit: fn([u8; 2]) -> u16| {
        let ascii = pairs.iter().filter(|&&pair| matches!(unit(pair), 9 | 10 | 13 | 27 | 32..=126)).count();
        pairs.len() >= 4 && ascii * 4 >= pairs.len() * 3 && !pairs.contains(&[0, 0])
    };
    is_text(u16::from_le_bytes).then_some(UTF_16LE).or_else(|| is_text(u16::from_be_bytes).then_some(UTF_16BE))
}

/// Bytes as text. Those that aren't UTF-8 are read as Latin-1, which keeps different names different.
pub(crate) fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| {
        let mut text = String::with_capacity(error.as_bytes().len());
        for chunk in error.as_bytes().utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().copied().map(char::from));
        }
        text
    })
}
