//! Searching 64 bytes at a time, where matches are too close together to repay a call to `memchr` for each.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

/// Where `chunk` has `byte`: bit `n` stands for byte `n`.
#[inline(always)]
pub(crate) fn mark<S: Simd>(chunk: u8x64<S>, byte: u8) -> u64 {
    chunk.simd_eq(byte).to_bitmask()
}

/// Given the quotes, the bytes from each opening quote up to its closing one: `01000100` gives `01111000`.
#[inline(always)]
pub(crate) fn between_pairs(quotes: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |inside, shift| inside ^ inside << shift)
}
