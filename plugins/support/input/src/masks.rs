//! Searching 64 bytes at a time, where matches are too close together to repay a call to `memchr` for each.

use wide::u8x16;

/// The bytes that pass `test`: bit `n` stands for byte `n`.
#[inline(always)]
pub(crate) fn mark(chunk: &[u8; 64], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let parts = chunk.as_chunks().0.iter().rev();
    parts.fold(0, |marks, &bytes| marks << 16 | u64::from(test(u8x16::from_array(bytes)).to_bitmask()))
}

/// Given the quotes, the bytes from each opening quote up to its closing one: `01000100` gives `01111000`.
#[inline(always)]
pub(crate) fn between_pairs(quotes: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |inside, shift| inside ^ inside << shift)
}
