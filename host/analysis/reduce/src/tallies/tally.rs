//! The running totals of one tensor against the reference's, over all samples.

use wmk_plugin_api::ElementType;

use super::sqnr_db;
use super::values::{greatest, sum};
use crate::report::TensorError;
use crate::stats::ratio;

#[derive(Clone, Debug, Default)]
pub struct Tally {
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
    /// Elements that are the same NaN or infinity on both sides.
    both_non_finite: u64,
    /// For ids, flags and strings, how many elements differ. One that is off by 1 is as wrong as any other.
    pub differing: Option<u64>,
    /// Why some sample couldn't be compared.
    pub problem: Option<String>,
}

impl Tally {
    /// Adds a block. Elements that aren't finite are counted, then set to 0 on both sides, which leaves them out of sums.
    pub fn add(&mut self, expected: &mut [f64], found: &mut [f64]) {
        if let Some(differing) = &mut self.differing {
            *differing += sum(expected, found, |a, b| f64::from(a != b)) as u64;
        }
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

    /// Counts differences, and not their size, if the reference's elements are of a type that holds ids.
    pub fn expect(&mut self, element: ElementType) {
        use ElementType::*;
        if matches!(element, I32 | I64 | U32 | U64 | Bool | String) {
            self.differing.get_or_insert(0);
        }
    }

    /// The totals of both tallies' elements.
    pub fn merged(&self, other: &Self) -> Self {
        Self {
            signal: self.signal + other.signal,
            error: self.error + other.error,
            found: self.found + other.found,
            product: self.product + other.product,
            elements: self.elements + other.elements,
            largest_error: self.largest_error.max(other.largest_error),
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            found_peak: self.found_peak.max(other.found_peak),
            non_finite: self.non_finite + other.non_finite,
            became_non_finite: self.became_non_finite + other.became_non_finite,
            both_non_finite: self.both_non_finite + other.both_non_finite,
            differing: self.differing.into_iter().chain(other.differing).reduce(|a, b| a + b),
            problem: self.problem.clone().or(other.problem.clone()),
        }
    }

    /// Whether no element was a number on either side.
    pub fn is_blank(&self) -> bool {
        self.elements == self.both_non_finite
    }

    fn take_non_finite(&mut self, expected: &mut [f64], found: &mut [f64]) {
        for (a, b) in expected.iter_mut().zip(found).filter(|(a, b)| !a.is_finite() || !b.is_finite()) {
            let is_same = a == b || (a.is_nan() && b.is_nan());
            self.non_finite += u64::from(!is_same);
            self.both_non_finite += u64::from(is_same);
            if a.is_finite() {
                self.became_non_finite += 1;
                // A value that overflowed is the evidence for why.
                self.low = self.low.min(*a);
                self.high = self.high.max(*a);
            }
            *a = 0.0;
            *b = 0.0;
        }
    }

    /// The largest magnitude among the reference's finite values.
    pub fn peak(&self) -> f64 {
        self.high.max(-self.low)
    }

    /// The power of the error over that of the reference. Infinite where either side alone isn't finite.
    pub fn noise(&self) -> f64 {
        if self.non_finite > 0 { f64::INFINITY } else { self.finite_noise() }
    }

    /// The same, less the elements that aren't finite.
    pub fn finite_noise(&self) -> f64 {
        match (self.differing, self.error) {
            (_, 0.0) => 0.0,
            (Some(differing), _) => differing as f64 / self.elements as f64,
            (_, f64::INFINITY) => f64::INFINITY,
            (_, error) => error / self.signal,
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
        let equal_share =
            self.differing.and_then(|differing| Some(1.0 - ratio(differing as f64, self.elements as f64)?));
        let has_sizes = self.differing.is_none();
        TensorError {
            sqnr_db: Some(sqnr_db(self.noise())),
            equal_share,
            cosine_similarity: self.cosine().filter(|_| has_sizes),
            max_absolute_error: has_sizes.then_some(self.largest_error),
            non_finite: self.non_finite,
            ..named
        }
    }
}
