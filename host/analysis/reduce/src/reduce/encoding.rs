//! A reduced capture as one line, for its way from the worker.
//!
//! The operators are about half of a large one. They stand apart, behind a tab, so that two threads can share the work.

use serde::de::Error as _;

use super::{Reduced, SPANS_TO_AN_OPERATOR, side_by_side};

/// Compact JSON has none.
const SEPARATOR: char = '\t';
/// About what an operator's row takes.
const OPERATOR_BYTES: usize = 500;

impl Reduced {
    /// The line, in pieces to write one after another.
    pub fn encode(&mut self) -> serde_json::Result<[Vec<u8>; 2]> {
        let operators = std::mem::take(&mut self.profile.operators);
        let work = operators.len() * SPANS_TO_AN_OPERATOR;
        let (rest, rows) = side_by_side(work, || serde_json::to_vec(self), || serde_json::to_vec(&operators));
        self.profile.operators = operators;
        let mut rest = rest?;
        rest.push(SEPARATOR as u8);
        Ok([rest, rows?])
    }

    pub fn decode(line: &str) -> serde_json::Result<Self> {
        let (rest, operators) = line.split_once(SEPARATOR).ok_or_else(|| serde_json::Error::custom("no operators"))?;
        let work = operators.len() / OPERATOR_BYTES * SPANS_TO_AN_OPERATOR;
        let (rest, operators) = side_by_side(work, || serde_json::from_str(rest), || serde_json::from_str(operators));
        let mut reduced: Self = rest?;
        reduced.profile.operators = operators?;
        Ok(reduced)
    }
}
