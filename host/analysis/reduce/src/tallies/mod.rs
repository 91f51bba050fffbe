//! Running totals over the elements of two tensors, from which their errors are worked out.

pub mod channels;
pub mod masks;
pub mod quantizer;
pub mod scores;
pub mod tally;
pub mod top_classes;
pub mod values;

use crate::report::IDENTICAL_DB;

pub fn sqnr_db(noise: f64) -> f64 {
    (-10.0 * noise.log10()).clamp(-IDENTICAL_DB, IDENTICAL_DB) + 0.0
}
