//! Reads two tensors side by side, a block at a time, so that neither is ever in memory as a whole.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Read};

use wmk_plugin_api::{ElementType, Tensor};

/// The elements of a block. Two blocks stay in a processor's first cache while several passes go over them.
const BLOCK: usize = 1024;
/// Independent running totals, which a compiler turns into vector instructions.
const LANES: usize = 8;

/// A tensor of one sample, and where its bytes come from.
pub struct Values<'a> {
    pub tensor: &'a Tensor,
    pub bytes: &'a mut dyn Read,
}

impl Values<'_> {
    fn read(&mut self, buffer: &mut [u8], into: &mut [f64]) -> Result<(), String> {
        use ElementType::*;
        let element = self.tensor.element_type;
        if element == String {
            return self.read_strings(into).map_err(unreadable);
        }
        let bytes = &mut buffer[..into.len() * element.size().ok_or("its element type is unknown")?];
        self.bytes.read_exact(bytes).map_err(unreadable)?;
        match element {
            F64 => decode(bytes, into, f64::from_le_bytes),
            F32 => decode(bytes, into, |it| f32::from_le_bytes(it).into()),
            F16 => decode(bytes, into, |it| half::f16::from_le_bytes(it).into()),
            Bf16 => decode(bytes, into, |it| half::bf16::from_le_bytes(it).into()),
            I8 => decode(bytes, into, |it| i8::from_le_bytes(it).into()),
            I16 => decode(bytes, into, |it| i16::from_le_bytes(it).into()),
            I32 => decode(bytes, into, |it| i32::from_le_bytes(it).into()),
            I64 => decode(bytes, into, |it| i64::from_le_bytes(it) as f64),
            U16 => decode(bytes, into, |it| u16::from_le_bytes(it).into()),
            U32 => decode(bytes, into, |it| u32::from_le_bytes(it).into()),
            U64 => decode(bytes, into, |it| u64::from_le_bytes(it) as f64),
            _ => decode(bytes, into, |[byte]| byte.into()),
        }
        Ok(())
    }

    /// A string stands as its hash, which tells as much as its bytes do of whether two are equal.
    fn read_strings(&mut self, into: &mut [f64]) -> io::Result<()> {
        for value in into {
            let (mut length, mut text) = ([0; 8], Vec::new());
            self.bytes.read_exact(&mut length)?;
            self.bytes.take(u64::from_le_bytes(length)).read_to_end(&mut text)?;
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&text);
            *value = if text.is_empty() { 0.0 } else { (hash >> (64 - f64::MANTISSA_DIGITS)) as f64 };
        }
        Ok(())
    }

    /// Calls `each` with the values, a block at a time.
    pub fn for_each(mut self, mut each: impl FnMut(&[f64])) -> Result<(), String> {
        let count = element_count(self.tensor);
        let (mut buffer, mut block) = ([0; BLOCK * size_of::<f64>()], [0.0; BLOCK]);
        for offset in (0..count).step_by(BLOCK) {
            let block = &mut block[..(count - offset).min(BLOCK as u64) as usize];
            self.read(&mut buffer, block)?;
            each(block);
        }
        Ok(())
    }
}

fn unreadable(error: io::Error) -> String {
    format!("it could not be read: {error}")
}

fn element_count(tensor: &Tensor) -> u64 {
    tensor.shape.iter().fold(1, |count: u64, &size| count.saturating_mul(size))
}

fn decode<const SIZE: usize>(bytes: &[u8], into: &mut [f64], element: impl Fn([u8; SIZE]) -> f64) {
    for (value, bytes) in into.iter_mut().zip(bytes.as_chunks().0) {
        *value = element(*bytes);
    }
}

/// Calls `each` with a block's offset, the reference's values and the candidate's. Fails with why they can't be compared.
pub fn in_blocks(
    mut expected: Values,
    mut found: Values,
    mut each: impl FnMut(u64, &mut [f64], &mut [f64]),
) -> Result<(), String> {
    if found.tensor.shape != expected.tensor.shape {
        return Err(format!("its shape is {:?}, not {:?}", found.tensor.shape, expected.tensor.shape));
    }
    let count = element_count(expected.tensor);
    let (mut buffer, mut first, mut second) = ([0; BLOCK * size_of::<f64>()], [0.0; BLOCK], [0.0; BLOCK]);
    for offset in (0..count).step_by(BLOCK) {
        let length = (count - offset).min(BLOCK as u64) as usize;
        expected.read(&mut buffer, &mut first[..length])?;
        found.read(&mut buffer, &mut second[..length])?;
        each(offset, &mut first[..length], &mut second[..length]);
    }
    Ok(())
}

/// The sum of `term` over two blocks of one length.
pub(super) fn sum(first: &[f64], second: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    fold(first, second, 0.0, term, |a, b| a + b)
}

/// The greatest `term` over two blocks of one length, which hold no NaN.
pub(super) fn greatest(first: &[f64], second: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    fold(first, second, f64::NEG_INFINITY, term, |a, b| if a > b { a } else { b })
}

fn fold(
    first: &[f64],
    second: &[f64],
    start: f64,
    term: impl Fn(f64, f64) -> f64,
    join: impl Fn(f64, f64) -> f64,
) -> f64 {
    let ((first, first_rest), (second, second_rest)) = (first.as_chunks::<LANES>(), second.as_chunks::<LANES>());
    let mut lanes = [start; LANES];
    for (a, b) in first.iter().zip(second) {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], term(a[lane], b[lane]));
        }
    }
    first_rest.iter().zip(second_rest).map(|(&a, &b)| term(a, b)).chain(lanes).fold(start, join)
}
