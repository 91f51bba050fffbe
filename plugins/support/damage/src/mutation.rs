//! Damage that mostly leaves a file's syntax whole, and so gets past the parser to the arithmetic behind it.

use std::ops::Range;

use fastrand::Rng;

/// The edges of each integer type, also as micro- and milliseconds, and of the longest duration.
const NUMBERS: &str = "0 0 1 2 -1 0.5 -0.0 65536 2147483647 2147483648 4294967294 4294967295 4294967296 \
    9007199254 9007199254740 9007199254740992 9007199254740993 9223372036854 9223372036854775 4611686018427387904 \
    9223372036854775807 9223372036854775807 -9223372036854775808 18446744073709551615 18446744073709551615 \
    1e19 1.7e308 -1.7e308 5e-324 1e-9 NaN inf null";

const WORDS: [&str; 12] = ["", "", "é", "漢字", "\u{301}", "İ", "/", "_", ":", " ", "\\u001b[", "\\n"];

/// A copy of `input` with one to four changes, which `seed` decides.
pub fn mutate(input: &[u8], seed: u64) -> Vec<u8> {
    let (mut bytes, random) = (input.to_vec(), &mut Rng::with_seed(seed));
    for _ in 0..[1, 1, 2, 4][random.usize(..4)] {
        change(&mut bytes, random);
    }
    bytes
}

fn change(bytes: &mut Vec<u8>, random: &mut Rng) -> Option<()> {
    let number = random.choice(NUMBERS.split(' ').collect::<Vec<_>>())?.as_bytes();
    let at = random.choice(0..bytes.len())?;
    let line = around(bytes, at, |byte| byte != b'\n');
    let line = line.start..bytes.len().min(line.end + 1);
    match random.u8(..16) {
        0..4 => replace([next_number(bytes, at)?], number, bytes),
        // Sums overflow only if several rows are huge.
        4..8 => replace(same_field(bytes, next_number(bytes, at)?), number, bytes),
        8 => {
            let other = bytes[next_number(bytes, random.usize(..bytes.len()))?].to_vec();
            replace([next_number(bytes, at)?], &other, bytes);
        }
        9 => {
            let other = bytes[around(bytes, random.usize(..bytes.len()), is_in_word)].to_vec();
            replace([around(bytes, at, is_in_word)], &other, bytes);
        }
        10 => replace([around(bytes, at, is_in_word)], random.choice(WORDS)?.as_bytes(), bytes),
        11 => replace([line], b"", bytes),
        12 => {
            let (copy, to) = (bytes[line].to_vec(), around(bytes, random.usize(..bytes.len()), |byte| byte != b'\n'));
            bytes.splice(to.start..to.start, copy);
        }
        13 => bytes.truncate(at),
        14 => bytes.iter_mut().skip(at).take(8).for_each(|byte| *byte = 0xFF),
        _ => bytes[at] = random.u8(..),
    }
    Some(())
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn is_in_number(byte: u8) -> bool {
    byte.is_ascii_digit() || byte == b'.'
}

/// The longest run of bytes that pass, around `at`.
fn around(bytes: &[u8], at: usize, passes: impl Fn(u8) -> bool) -> Range<usize> {
    let before = bytes[..at].iter().rev().take_while(|&&byte| passes(byte)).count();
    at - before..at + bytes[at..].iter().take_while(|&&byte| passes(byte)).count()
}

/// The first number or `null` from `from` on.
fn next_number(bytes: &[u8], from: usize) -> Option<Range<usize>> {
    (from..bytes.len()).find_map(|at| match bytes[at] {
        b'0'..=b'9' => Some(around(bytes, at, is_in_number)),
        b'n' if bytes[at..].starts_with(b"null") => Some(at..at + 4),
        _ => None,
    })
}

/// Every number that follows the same key as `number`, or stands in the same column.
fn same_field(bytes: &[u8], number: Range<usize>) -> Vec<Range<usize>> {
    let key = &bytes[number.start.saturating_sub(7)..number.start];
    let is_keyed = key.contains(&b':') || key.contains(&b'=');
    let column = |at: usize| {
        let line = bytes[..at].iter().rev().take(1000).take_while(|&&byte| byte != b'\n');
        line.filter(|byte| b",;| ".contains(byte)).count()
    };
    let own_column = column(number.start);
    let all = std::iter::successors(next_number(bytes, 0), |last| next_number(bytes, last.end));
    let is_alike = |at: usize| if is_keyed { bytes[..at].ends_with(key) } else { column(at) == own_column };
    all.filter(|other| is_alike(other.start)).collect()
}

/// `places` are in order.
fn replace(places: impl AsRef<[Range<usize>]>, with: &[u8], bytes: &mut Vec<u8>) {
    for place in places.as_ref().iter().rev() {
        bytes.splice(place.clone(), with.iter().copied());
    }
}
