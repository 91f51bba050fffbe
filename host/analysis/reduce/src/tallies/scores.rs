//! Tallies an output so that a few huge elements, such as a class that is masked to -1e9, can't drown the others.

use wmk_plugin_api::ElementType;

use super::tally::Tally;
use super::values::greatest;

/// Half of the smallest mask in use, the original BERT's -10,000.
const HUGE: f64 = 5000.0;
/// Huge elements stand apart if each is this many times the largest of the others.
const GAP: f64 = 30.0;
/// A quantiser raises a masked score to the floor of its range, which may lie a little above the lowest real score.
const NEARLY: f64 = 0.9;

pub struct Scores {
    ordinary: Tally,
    huge: Tally,
    /// Among the huge elements: the reference's least magnitude, and each side's greatest value.
    least_magnitude: f64,
    greatest: [f64; 2],
}

impl Default for Scores {
    fn default() -> Self {
        let (ordinary, huge) = Default::default();
        Self { ordinary, huge, least_magnitude: f64::INFINITY, greatest: [f64::NEG_INFINITY; 2] }
    }
}

impl Scores {
    pub fn add(&mut self, element: ElementType, expected: &mut [f64], found: &mut [f64]) {
        self.ordinary.expect(element);
        if self.ordinary.differing.is_some() || greatest(expected, found, |a, _| a.abs()) < HUGE {
            return self.ordinary.add(expected, found);
        }
        let pairs = || expected.iter().copied().zip(found.iter().copied());
        let is_huge = |(a, _): &(f64, f64)| a.abs() >= HUGE;
        for (a, b) in pairs().filter(is_huge) {
            self.least_magnitude = self.least_magnitude.min(a.abs());
            self.greatest[0] = self.greatest[0].max(a);
            self.greatest[1] = self.greatest[1].max(if b.is_nan() { f64::INFINITY } else { b });
        }
        for (tally, takes_huge) in [(&mut self.ordinary, false), (&mut self.huge, true)] {
            let (mut expected, mut found): (Vec<f64>, Vec<f64>) =
                pairs().filter(|it| is_huge(it) == takes_huge).unzip();
            tally.add(&mut expected, &mut found);
        }
    }

    /// The tally that the output is judged by.
    pub fn settle(&self) -> Tally {
        let Self { ordinary, huge, .. } = self;
        let stand_apart = huge.elements > 0 && !ordinary.is_blank() && self.least_magnitude >= GAP * ordinary.peak();
        if !stand_apart {
            return ordinary.merged(huge);
        }
        let [expected, found] = self.greatest;
        let are_still_masked = expected < 0.0 && found <= NEARLY * ordinary.low;
        if are_still_masked || ordinary.noise() >= huge.noise() { ordinary.clone() } else { huge.clone() }
    }
}
