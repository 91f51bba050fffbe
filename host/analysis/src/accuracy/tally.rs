//! The running totals of one tensor against the reference's, over all samples.

use super::sqnr_db;
use super::values::{greatest, sum};
use crate::report::{OutputDistance, TensorError};
use crate::stats::ratio;

#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    /// The sum of the squares of the reference's values.
    pub signal: f64,
    /// The sum of the squares of the differences.
    pub error: f64,
    /// The sum of the squares of the candidate's values.
    pub found: f64,
    product: f64,
    pub elements: u64,
    pub largest_error: f64,
    /// The ends of the reference's values. Like a quantiser's range, they include 0.
    pub low: f64,
    pub high: f64,
    /// The largest magnitude among the candidate's finite values.
    pub found_peak: f64,
    /// Elements that are NaN or infinite on one side, and not the same on the other.
    pub non_finite: u64,
    /// Those of them that are finite in the reference.
    pub became_non_finite: u64,
    /// Why some sample couldn't be compared.
    pub problem: Option<String>,
}

impl Tally {
    /// Adds a block. Elements that aren't finite are counted, then set to 0 on both sides, which leaves them out of sums.
    pub fn add(&mut self, expected: &mut [f64], found: &mut [f64]) {
        let squared_error = |a: f64, b: f64| (a - b) * (a - b);
        let mut error = sum(expected, found, squared_error);
        if !error.is_finite() {
            self.take_non_finite(expected, found);
            error = sum(expected, found, squared_error);
        }
        self.error += error;
        self.elements += expected.len() as u64;
        self.signal += sum(expected, found, |a, _| a * a);
        self.found += sum(expected, found, |_, b| b * b);
        self.product += sum(expected, found, |a, b| a * b);
        self.largest_error = self.largest_error.max(greatest(expected, found, |a, b| (a - b).abs()));
        self.low = self.low.min(-greatest(expected, found, |a, _| -a));
        self.high = self.high.max(greatest(expected, found, |a, _| a));
        self.found_peak = self.found_peak.max(greatest(expected, found, |_, b| b.abs()));
    }

    fn take_non_finite(&mut self, expected: &mut [f64], found: &mut [f64]) {
        for (a, b) in expected.iter_mut().zip(found).filter(|(a, b)| !a.is_finite() || !b.is_finite()) {
            self.non_finite += u64::from(a != b && !(a.is_nan() && b.is_nan()));
            if a.is_finite() {
                self.became_non_finite += 1;
                // A value that overflowed is the evidence for why.
                (self.low, self.high) = (self.low.min(*a), self.high.max(*a));
            }
            (*a, *b) = (0.0, 0.0);
        }
    }

    /// The largest magnitude among the reference's finite values.
    pub fn peak(&self) -> f64 {
        self.high.max(-self.low)
    }

    /// The power of the error over that of the reference. Infinite where either side alone isn't finite.
    pub fn noise(&self) -> f64 {
        match self.error {
            _ if self.non_finite > 0 || self.error.is_infinite() => f64::INFINITY,
            0.0 => 0.0,
            error => error / self.signal,
        }
    }

    pub fn cosine(&self) -> Option<f64> {
        let cosine = ratio(self.product, self.signal.sqrt() * self.found.sqrt());
        cosine.filter(|it| it.is_finite()).map(|it| it.clamp(-1.0, 1.0))
    }

    pub fn to_error(&self, name: &str) -> TensorError {
        let named = TensorError { name: name.to_owned(), problem: self.problem.clone(), ..TensorError::default() };
        if self.problem.is_some() {
            return named;
        }
        TensorError {
            sqnr_db: Some(sqnr_db(self.noise())),
            cosine_similarity: self.cosine(),
            max_absolute_error: Some(self.largest_error),
            non_finite: self.non_finite,
            ..named
        }
    }

    pub fn to_distance(&self, name: &str) -> OutputDistance {
        let TensorError { name, cosine_similarity, max_absolute_error, non_finite, problem, .. } = self.to_error(name);
        let relative = if self.error == 0.0 { Some(0.0) } else { ratio(self.error.sqrt(), self.signal.sqrt()) };
        let relative_error = relative.filter(|_| problem.is_none());
        OutputDistance { name, relative_error, max_absolute_error, cosine_similarity, non_finite, problem }
    }
}
