//! The protobuf wire format, read from a seekable stream. Protobuf crates decode from memory, weights and all.

use std::io::{BufReader, Read, Seek};

use crate::Error;

const MAX_DEPTH: u32 = 200;
const MAX_TEXT_BYTES: u64 = 1 << 20;
const MAX_KEPT_BYTES: u64 = 1 << 30;

/// One field of a message. The payload of a `Span` is still unread.
#[derive(Clone, Copy)]
pub enum Field {
    Varint(u64),
    Fixed32(u32),
    Fixed64(u64),
    Span(u64),
}

pub struct Reader<R> {
    stream: BufReader<R>,
    position: u64,
    depth: u32,
    kept_bytes: u64,
}

impl<R: Read + Seek> Reader<R> {
    pub fn new(stream: BufReader<R>) -> Self {
        Self { stream, position: 0, depth: 0, kept_bytes: 0 }
    }

    /// Calls `visit` with each field of a message of `length` bytes, and seeks past whatever it leaves unread.
    pub fn message(
        &mut self,
        length: u64,
        mut visit: impl FnMut(&mut Self, u64, Field) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.depth == MAX_DEPTH {
            return Err(Error::Limit("messages are nested more than 200 deep"));
        }
        self.depth += 1;
        let end = self.position + length;
        while self.position < end {
            let offset = self.position;
            let key = self.varint(end)?;
            let field = match (key >> 3, key & 7) {
                (0, _) => return Err(Error::Corrupt { offset, reason: "a field numbered zero" }),
                (_, 0) => Field::Varint(self.varint(end)?),
                (_, 1) => Field::Fixed64(u64::from_le_bytes(self.array(end)?)),
                (_, 2) => Field::Span(self.varint(end)?),
                (_, 5) => Field::Fixed32(u32::from_le_bytes(self.array(end)?)),
                _ => return Err(Error::Corrupt { offset, reason: "an unknown kind of field" }),
            };
            let payload = if let Field::Span(length) = field { length } else { 0 };
            if payload > end - self.position {
                return Err(Error::Truncated { offset });
            }
            let next = self.position + payload;
            visit(self, key >> 3, field)?;
            self.stream.seek_relative((next - self.position).cast_signed())?;
            self.position = next;
        }
        self.depth -= 1;
        Ok(())
    }

    /// The offset of the next unread byte.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Calls `visit` with each integer of a repeated field, packed or not.
    pub fn varints(&mut self, field: Field, mut visit: impl FnMut(u64)) -> Result<(), Error> {
        match field {
            Field::Varint(value) => visit(value),
            Field::Span(length) => {
                let end = self.position + length;
                while self.position < end {
                    visit(self.varint(end)?);
                    self.keep(8)?;
                }
            }
            Field::Fixed32(_) | Field::Fixed64(_) => {}
        }
        self.keep(8)
    }

    pub fn bytes(&mut self, length: u64) -> Result<Vec<u8>, Error> {
        if length > MAX_TEXT_BYTES {
            return Err(Error::Limit("a name is longer than 1 MiB"));
        }
        self.elements(length)
    }

    /// As [`bytes`](Self::bytes), for a payload that may be longer than any name.
    pub fn elements(&mut self, length: u64) -> Result<Vec<u8>, Error> {
        self.keep(length + 32)?;
        let mut bytes = vec![0; length as usize];
        self.stream.read_exact(&mut bytes)?;
        self.position += length;
        Ok(bytes)
    }

    pub fn text(&mut self, length: u64) -> Result<String, Error> {
        let bytes = self.bytes(length)?;
        Ok(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }

    /// Pushes `item`, counting its memory: two bytes of a file can ask for a structure a hundred times that size.
    pub fn push<T>(&mut self, list: &mut Vec<T>, item: T) -> Result<(), Error> {
        self.keep(2 * size_of::<T>() as u64)?;
        list.push(item);
        Ok(())
    }

    fn keep(&mut self, bytes: u64) -> Result<(), Error> {
        self.kept_bytes += bytes;
        if self.kept_bytes > MAX_KEPT_BYTES {
            return Err(Error::Limit("the graph alone would take more than 1 GiB of memory"));
        }
        Ok(())
    }

    fn varint(&mut self, end: u64) -> Result<u64, Error> {
        let offset = self.position;
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array(end)?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Error::Corrupt { offset, reason: "an integer of more than 64 bits" })
    }

    fn array<const N: usize>(&mut self, end: u64) -> Result<[u8; N], Error> {
        if end - self.position < N as u64 {
            return Err(Error::Truncated { offset: self.position });
        }
        let mut bytes = [0; N];
        self.stream.read_exact(&mut bytes)?;
        self.position += N as u64;
        Ok(bytes)
    }
}
