//! The length of a union of intervals.

use wmk_plugin_api::Span;

use super::trains::{Car, Train};

/// Takes intervals in order of start.
#[derive(Clone, Copy, Debug)]
pub struct Union {
    /// The latest end so far.
    pub reach: i64,
    pub length: u64,
}

impl Default for Union {
    fn default() -> Self {
        Self { reach: i64::MIN, length: 0 }
    }
}

impl Union {
    /// Takes a train whose leader was the last to be added, and reached furthest.
    #[inline]
    pub fn extend(&mut self, train: &Train) {
        self.length += train.busy;
        self.reach = train.end;
    }

    /// Takes the cars behind `leader`, which was the last to be added.
    pub fn add_cars(&mut self, leader: &Span, train: &Train, cars: &[Car]) {
        if self.reach == leader.end() {
            self.extend(train);
        } else if self.reach < train.end {
            let spans = cars.iter().enumerate().map(|(place, car)| car.span(leader, place));
            spans.for_each(|span| self.add(span.start, span.end()));
        }
    }

    #[inline]
    pub fn add(&mut self, start: i64, end: i64) {
        if end > self.reach && end >= start {
            // The pieces are disjoint stretches of an `i64`, so their sum fits.
            self.length += end.abs_diff(start.max(self.reach));
            self.reach = end;
        }
    }
}
