//! Eight characters of a number in one `u64`, the first in the lowest byte, so that they are read without a loop.

const ONES: u64 = u64::from_le_bytes([1; 8]);
/// What [`of`] makes of a decimal point.
pub(crate) const POINT: u64 = (b'.' ^ b'0') as u64;

/// A word in which each digit's byte has the digit's value.
#[inline(always)]
pub(crate) fn of(bytes: [u8; 8]) -> u64 {
    u64::from_le_bytes(bytes) ^ (ONES * u64::from(b'0'))
}

/// The top bit of each byte that is no digit.
#[inline(always)]
pub(crate) fn others(word: u64) -> u64 {
    (((word & (ONES * 0x7F)) + ONES * 0x76) | word) & (ONES * 0x80)
}

/// The number that eight digits spell.
#[inline(always)]
pub(crate) fn value(word: u64) -> u64 {
    let pairs = word.wrapping_mul(10).wrapping_add(word >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    (fours.wrapping_mul(10_000) + (fours >> 32)) & 0xFFFF_FFFF
}

/// What [`millionths`] gives for any other text.
pub(crate) const NOT_PLAIN: u64 = u64::MAX;

/// The millionths of a number such as `0.824`, `75.039` or `1`, which starts with a digit and fills `length` bytes of
/// the word. It has no branch, so the compiler can do several at once.
#[inline(always)]
pub(crate) fn millionths(word: u64, length: u64) -> u64 {
    let in_number = u64::MAX.wrapping_shr(64_u64.wrapping_sub(length << 3) as u32);
    let word = word & in_number;
    // The lowest bit of each byte that is no digit.
    let point = others(word) >> 7;
    let has_one_point_at_most = (point & point.wrapping_sub(1) == 0) & (word & (point * 0xFF) == point * POINT);
    let is_plain = (length.wrapping_sub(1) < 8) & has_one_point_at_most & (point != 1);
    let in_whole = point.wrapping_sub(1) & in_number;
    let whole_bits = (in_whole & (ONES * 8)).wrapping_mul(ONES) >> 56;
    let whole = value(word.wrapping_shl(64_u64.wrapping_sub(whole_bits) as u32));
    // Behind two leading zeros, six digits are left for the fraction.
    let fraction = value((word & !in_whole).wrapping_shr(whole_bits as u32) >> 8 << 16);
    if is_plain { whole * 1_000_000 + fraction } else { NOT_PLAIN }
}
