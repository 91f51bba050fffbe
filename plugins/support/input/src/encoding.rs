//! Text encodings: everything becomes UTF-8.

use std::io::{self, Read};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Utf8,
    Utf16 { big_endian: bool },
}

/// The encoding of a file that begins with `start`, and the length of its byte-order mark.
pub(crate) fn detect(start: &[u8]) -> (Encoding, usize) {
    match start {
        [0xEF, 0xBB, 0xBF, ..] => return (Encoding::Utf8, 3),
        [0xFF, 0xFE, ..] => return (Encoding::Utf16 { big_endian: false }, 2),
        [0xFE, 0xFF, ..] => return (Encoding::Utf16 { big_endian: true }, 2),
        _ => {}
    }
    // Without a mark, UTF-16 shows as printable ASCII with a zero beside each character. Binary files
    // have zeros too, but in pairs.
    let units = start.as_chunks::<2>().0;
    for big_endian in [false, true] {
        let values = || units.iter().map(|&pair| unit(pair, big_endian));
        let ascii = values().filter(|value| matches!(value, 9 | 10 | 13 | 27 | 32..=126)).count();
        if units.len() >= 4 && ascii * 4 >= units.len() * 3 && values().all(|value| value != 0) {
            return (Encoding::Utf16 { big_endian }, 0);
        }
    }
    (Encoding::Utf8, 0)
}

fn unit(pair: [u8; 2], big_endian: bool) -> u16 {
    if big_endian { u16::from_be_bytes(pair) } else { u16::from_le_bytes(pair) }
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

/// Turns a stream of UTF-16 into UTF-8.
pub(crate) struct Utf16Reader<R> {
    inner: R,
    big_endian: bool,
    undecoded: Vec<u8>,
    decoded: io::Cursor<String>,
}

impl<R: Read> Utf16Reader<R> {
    pub(crate) fn new(inner: R, big_endian: bool) -> Self {
        Self { inner, big_endian, undecoded: Vec::new(), decoded: io::Cursor::default() }
    }

    fn refill(&mut self) -> io::Result<()> {
        const CHUNK: u64 = 32 << 10;
        let more_follows = self.inner.by_ref().take(CHUNK).read_to_end(&mut self.undecoded)? as u64 == CHUNK;
        let mut units = self.undecoded.as_chunks::<2>().0;
        if let [complete @ .., last] = units
            && more_follows
            && (0xD800..0xDC00).contains(&unit(*last, self.big_endian))
        {
            units = complete;
        }
        let characters = char::decode_utf16(units.iter().map(|&pair| unit(pair, self.big_endian)));
        self.decoded = io::Cursor::new(characters.map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect());
        let used = units.len() * 2;
        self.undecoded.drain(..used);
        Ok(())
    }
}

impl<R: Read> Read for Utf16Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.position() >= self.decoded.get_ref().len() as u64 {
            self.refill()?;
        }
        self.decoded.read(buffer)
    }
}
