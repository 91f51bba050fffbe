//! The scores that an attention mask hides.

use std::ops::RangeInclusive;

use super::values::greatest;

/// An attention mask hides a token by adding -1e9 or less to its score, or in the original BERT, -1e4.
pub const MASKS: [RangeInclusive<f64>; 2] = [f64::NEG_INFINITY..=-1e8, -10_500.0..=-9_500.0];
/// Float16 stops such a value at -65504. On the way to a Softmax, nothing but a mask is this low.
pub const MASKS_BEFORE_SOFTMAX: [RangeInclusive<f64>; 1] = [f64::NEG_INFINITY..=-9_500.0];
/// Softmax makes 0 of a score below this, so float16 or a quantiser may raise a hidden one that far and do no harm.
const STILL_HIDDEN: f64 = -10.0;

/// Scores that both sides hide differ by no error, and their size would drown every other element.
pub fn leave_out_masks(masks: &[RangeInclusive<f64>], expected: &mut [f64], found: &mut [f64]) {
    if greatest(expected, found, |a, _| -a) >= -MASKS[1].end() {
        for (a, b) in expected.iter_mut().zip(found) {
            if masks.iter().any(|mask| mask.contains(a)) && *b <= STILL_HIDDEN {
                *a = 0.0;
                *b = 0.0;
            }
        }
    }
}
