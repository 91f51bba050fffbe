//! What "the same answer" means: for `diff`, `--accuracy`, `check`, `sweep`, providers side by side and the self-test.

use super::{describe, worst};
use crate::report::{Accuracy, TensorError};
use crate::units;

/// Reordering sums in 32 bits stays above this SQNR, and 16-bit arithmetic does not.
pub(super) const ROUNDING_DB: f64 = 80.0;
/// An error of 5%, which is beyond what 16-bit arithmetic explains.
const FLOAT_LIMIT_DB: f64 = 26.0;
/// Below this the noise is a tenth of the signal's power, and an output's largest values start to change places.
const QUANTIZED_LIMIT_DB: f64 = 10.0;
/// An error of 1%. Rounding to fp16 alone leaves a model above 50 dB or so.
const OVERFLOW_LIMIT_DB: f64 = 40.0;
/// A sound int8 ResNet-18 keeps 87% of its answers.
const LEAST_AGREEMENT: f64 = 0.85;
/// Among a few samples, one or two near ties can change by chance.
const FEWEST_CHANGED_ROWS: f64 = 2.5;

/// How a candidate's outputs stand to the reference's, the mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// They differ by the order of sums at most.
    Same,
    /// They differ as a lower precision makes them.
    Coarser,
    /// An output has no counterpart, or nothing in it to compare.
    Unknown,
    Broken,
}

pub fn standing(accuracy: &Accuracy) -> Standing {
    accuracy.outputs.iter().map(|output| of_output(accuracy, output)).max().unwrap_or(Standing::Unknown)
}

/// Of the outputs that have figures, the one that stands worst.
pub fn gravest(accuracy: &Accuracy) -> Option<(&TensorError, Standing)> {
    let compared = || accuracy.outputs.iter().filter(|output| output.sqnr_db.is_some());
    let standing = compared().map(|output| of_output(accuracy, output)).max()?;
    Some((worst(compared().filter(|output| of_output(accuracy, output) == standing))?, standing))
}

/// How the outputs are broken, if they are.
pub fn breakage(accuracy: &Accuracy) -> Option<String> {
    let (output, _) = gravest(accuracy).filter(|(_, standing)| *standing == Standing::Broken)?;
    Some(difference(output))
}

/// How the outputs show that a tensor left its number format's range, if they do.
///
/// The limit is stricter than for [`breakage`]: T5's encoder keeps 30 dB on random tokens, and -20 dB on a sentence.
pub fn harm_of_overflow(accuracy: &Accuracy) -> Option<String> {
    let is_beyond_rounding = |output: &&TensorError| {
        !accuracy.quantized && output.equal_share.is_none() && output.sqnr_db.is_some_and(|db| db < OVERFLOW_LIMIT_DB)
    };
    breakage(accuracy).or_else(|| worst(accuracy.outputs.iter().filter(is_beyond_rounding)).map(difference))
}

/// Such as "the output `logits` differs: SQNR 7.0 dB, and the top class is the same in 82% of cases".
pub(super) fn difference(output: &TensorError) -> String {
    let top_class = match output.top1_agreement {
        None | Some(1.0) => String::new(),
        Some(0.0) => ", and the top class is never the same".to_owned(),
        Some(share) => format!(", and the top class is the same in {} of cases", units::percent(share)),
    };
    let unpadded = output.unpadded_sqnr_db.map(|db| format!(" ({db:.1} dB without the padding)")).unwrap_or_default();
    format!("the output `{}` differs: {}{unpadded}{top_class}", output.name, describe(output))
}

fn of_output(accuracy: &Accuracy, output: &TensorError) -> Standing {
    let limit_db = match output.equal_share {
        // An id changes wherever two scores are nearly level, so it is held to what a top class is.
        Some(_) => super::sqnr_db(1.0 - LEAST_AGREEMENT),
        None if accuracy.quantized => QUANTIZED_LIMIT_DB,
        None => FLOAT_LIMIT_DB,
    };
    // A quantiser's ranges suit the real tokens, and nothing reads what it makes of the padding.
    let unpadded_db = output.unpadded_sqnr_db.filter(|_| accuracy.quantized && output.non_finite == 0);
    match unpadded_db.or(output.sqnr_db) {
        None => Standing::Unknown,
        Some(db) if db < limit_db => Standing::Broken,
        // On noise, a classifier's best scores are nearly level, so any rounding changes their order.
        Some(_) if !accuracy.seeded && changes_answers(output) => Standing::Broken,
        Some(..ROUNDING_DB) => Standing::Coarser,
        Some(_) => Standing::Same,
    }
}

fn changes_answers(output: &TensorError) -> bool {
    let Some(agreement) = output.top1_agreement else { return false };
    let changed_rows = (1.0 - agreement) * output.top1_rows.unwrap_or(0) as f64;
    agreement < 0.5 || (agreement < LEAST_AGREEMENT && changed_rows > FEWEST_CHANGED_ROWS)
}
