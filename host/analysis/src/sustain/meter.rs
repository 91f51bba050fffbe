//! Turns a sensor's readings into means, in constant memory.

use serde::{Deserialize, Serialize};
use wmk_plugin_api::SensorQuantity;

use super::Channel;
use crate::stats;

/// A sensor that fails more of its readings than this has not seen the whole pass.
const MOST_MISSES: f64 = 0.2;

/// The sum of some readings.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Of a total, how far it rose. Of a level, the sum of its readings.
    pub amount: f64,
    /// Of a total, the seconds that that took. Of a level, the number of readings.
    pub weight: f64,
    /// How many steps or readings are in `amount`.
    pub steps: u64,
    pub readings: u64,
    /// The times that it couldn't be read.
    pub misses: u64,
    /// The times that it differed from the reading before.
    pub changes: u64,
    pub highest: Option<f64>,
    /// The longest that it was seen not to change.
    pub longest_still_s: f64,
}

impl Tally {
    /// A total's rate, or a level's mean.
    pub fn mean(&self) -> Option<f64> {
        stats::ratio(self.amount, self.weight)
    }

    pub fn has_vanished(&self) -> bool {
        self.misses as f64 > MOST_MISSES * (self.readings + self.misses) as f64
    }

    pub fn sum(parts: &[Self]) -> Self {
        let mut whole = Self::default();
        parts.iter().for_each(|part| whole.add(part));
        whole
    }

    pub fn add(&mut self, other: &Self) {
        self.amount += other.amount;
        self.weight += other.weight;
        self.steps += other.steps;
        self.readings += other.readings;
        self.misses += other.misses;
        self.changes += other.changes;
        self.highest = self.highest.into_iter().chain(other.highest).reduce(f64::max);
        self.longest_still_s = self.longest_still_s.max(other.longest_still_s);
    }
}

/// Follows one sensor through one stretch of time.
pub struct Meter {
    is_total: bool,
    /// An energy counter moves in steps, so its rate is taken from one step to another, and not from the ends.
    moves_in_steps: bool,
    /// The time and value that the next reading is held against.
    mark: Option<(f64, f64)>,
    has_stepped: bool,
}

impl Meter {
    pub fn new(channel: &Channel) -> Self {
        let moves_in_steps = channel.quantity == SensorQuantity::Energy;
        Self { is_total: channel.is_total(), moves_in_steps, mark: None, has_stepped: false }
    }

    /// What a reading adds to a tally.
    pub fn read(&mut self, seconds: f64, value: Option<f64>) -> Tally {
        let Some(value) = value.filter(|value| value.is_finite()).map(stats::saturated) else {
            return Tally { misses: 1, ..Tally::default() };
        };
        let mut tally = Tally { readings: 1, highest: Some(value), ..Tally::default() };
        let mark = self.mark.replace((seconds, value));
        tally.changes = mark.is_some_and(|(_, earlier)| earlier != value).into();
        if !self.is_total {
            return Tally { amount: value, weight: 1.0, steps: 1, ..tally };
        }
        let Some((since, earlier)) = mark else { return tally };
        if self.moves_in_steps && value == earlier {
            self.mark = mark;
            return Tally { longest_still_s: seconds - since, ..tally };
        }
        let is_whole_step = std::mem::replace(&mut self.has_stepped, true) || !self.moves_in_steps;
        // A wrap can't be told from a reset, so a step backwards is left out, with its time.
        match is_whole_step && value >= earlier {
            true => Tally { amount: value - earlier, weight: seconds - since, steps: 1, ..tally },
            false => tally,
        }
    }
}
