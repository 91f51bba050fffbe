//! Finds the four arguments that tell one call of a node from another, in one vectorised pass over a line.
//!
//! The runtime writes arguments in another order on every line, so a branch on where one lies, or on which one it is,
//! would be mispredicted. That is why this code computes with bits and indices where `if` would be more usual.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

pub(crate) const KEYS: [&[u8]; 4] =
    [br#""op_name""#, br#""provider""#, br#""input_type_shape""#, br#""output_type_shape""#];
/// A key that only the start of an event has.
const PHASE_KEY: &[u8] = br#","ph""#;

/// The bytes that one `u64` has a bit for.
const WINDOW: usize = 64;
/// From the space before a colon to the second character of the value.
const REACH: usize = 4;

/// For each of [`KEYS`], the rest of `event` from its value on; empty if it has none. `None` if another event starts.
#[inline(always)]
pub(crate) fn find<S: Simd>(simd: S, event: &[u8]) -> Option<[&[u8]; 4]> {
    // The first place takes every other argument.
    let mut values: [&[u8]; 6] = [&[]; 6];
    for_each_text_argument(simd, event, |at| {
        let (before, after) = event.split_at(at);
        values[key_number(before)] = &after[" : ".len()..];
    });
    let [_, op_name, provider, inputs, outputs, phase] = values;
    phase.is_empty().then_some([op_name, provider, inputs, outputs])
}

/// Which of [`KEYS`] and [`PHASE_KEY`] the text ends with, counting from 1; or 0.
#[inline(always)]
fn key_number(text: &[u8]) -> usize {
    // The name that comes first is too short for this only in a line that is not the runtime's.
    let Some(&tail) = text.last_chunk() else { return 0 };
    let tail = u128::from_be_bytes(tail);
    let ends_with = |key: &[u8]| {
        let key = &key[key.len().saturating_sub(16)..];
        let mask = u128::MAX >> (128 - 8 * key.len());
        usize::from(tail & mask == key.iter().fold(0, |bits, &byte| bits << 8 | u128::from(byte)))
    };
    let [op_name, provider, inputs, outputs] = KEYS;
    ends_with(op_name)
        + 2 * ends_with(provider)
        + 3 * ends_with(inputs)
        + 4 * ends_with(outputs)
        + 5 * ends_with(PHASE_KEY)
}

/// Calls `visit` with the position of each ` : ` whose value is a word or a list.
#[inline(always)]
fn for_each_text_argument<S: Simd>(simd: S, text: &[u8], mut visit: impl FnMut(usize)) {
    /// Windows whose marks are gathered before any is visited. A line has about 15.
    const WINDOWS: usize = 32;
    for block in (0..text.len()).step_by(WINDOWS * WINDOW) {
        let (mut marks, mut marked_windows) = ([0; WINDOWS], 0_u32);
        for (window, start) in (block..text.len()).step_by(WINDOW).take(WINDOWS).enumerate() {
            marks[window] = mark_window(simd, text, start);
            marked_windows |= u32::from(marks[window] != 0) << window;
        }
        while marked_windows != 0 {
            let window = marked_windows.trailing_zeros() as usize;
            visit(block + window * WINDOW + marks[window].trailing_zeros() as usize);
            marks[window] &= marks[window] - 1;
            marked_windows ^= u32::from(marks[window] == 0) << window;
        }
    }
}

/// A bit for each such ` : ` in the window at `start`.
#[inline(always)]
fn mark_window<S: Simd>(simd: S, text: &[u8], start: usize) -> u64 {
    match (text[start..].first_chunk(), text.last_chunk()) {
        (Some(window), _) => mark(simd, window),
        // The last window overlaps the one before it.
        (None, Some(window)) => mark(simd, window).unbounded_shr((start + WINDOW + REACH - text.len()) as u32),
        (None, None) => mark(simd, &std::array::from_fn(|at| text.get(start + at).copied().unwrap_or(0))),
    }
}

/// Words and lists are the only values whose second character is above `9`: `"Conv"` and `[{`, not `"4096"` or `{"`.
#[inline(always)]
fn mark<S: Simd>(simd: S, window: &[u8; WINDOW + REACH]) -> u64 {
    let spaces = u8x64::from_slice(simd, &window[..WINDOW]).simd_eq(b' ');
    let colons = u8x64::from_slice(simd, &window[1..][..WINDOW]).simd_eq(b':');
    let texts = u8x64::from_slice(simd, &window[REACH..]).simd_gt(b'9');
    (spaces & colons & texts).to_bitmask()
}

#[cfg(test)]
fn find_here(event: &[u8]) -> Option<[&[u8]; 4]> {
    fearless_simd::dispatch!(fearless_simd::Level::new(), simd => find(simd, event))
}

#[test]
fn each_value_is_found_at_any_position_in_a_line_of_any_length() {
    for (before, after) in (0..2200).step_by(7).flat_map(|before| [0, 1, 30, 63, 64].map(|after| (before, after))) {
        let (before, after) = ("x".repeat(before), " ".repeat(after));
        let line = format!(r#"{before}","args" : {{"size" : "12","output_type_shape" : [],"op_name" : "If"{after}"#);
        let [op_name, provider, inputs, outputs] = find_here(line.as_bytes()).unwrap();
        assert!(op_name.starts_with(b"\"If\"") && outputs.starts_with(b"[]"), "{line}");
        assert!(provider.is_empty() && inputs.is_empty());
        assert_eq!(find_here(format!(r#"{line},"ph" : "X""#).as_bytes()), None);
    }
}
