//! A length of time, as a type of its own.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{stats, units};

// Whole nanoseconds, which JSON has as a bare number. Sums and differences stop at the ends of the range, since a
// damaged capture can hold any time. A doc comment here would replace each field's own in the schema.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Nanos(pub u64);

impl Nanos {
    pub const ZERO: Self = Self(0);

    pub fn as_f64(self) -> f64 {
        self.0 as f64
    }

    /// The sum of the times that are known, or none if none is.
    pub fn sum_known(times: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        times.into_iter().flatten().reduce(Add::add)
    }

    /// None if `whole` is zero.
    pub fn share_of(self, whole: Self) -> Option<f64> {
        stats::ratio(self.as_f64(), whole.as_f64())
    }
}

impl From<Duration> for Nanos {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

impl fmt::Display for Nanos {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&units::time(self.as_f64()))
    }
}

impl Add for Nanos {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Nanos {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Nanos {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Nanos {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Nanos {
    fn sum<I: Iterator<Item = Self>>(times: I) -> Self {
        times.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_a_bare_number_in_json_and_never_overflows() {
        assert_eq!(serde_json::to_string(&Nanos(1500)).unwrap(), "1500");
        assert_eq!(Nanos(1500).to_string(), "1.50 µs");
        assert_eq!(Nanos(u64::MAX) + Nanos(1), Nanos(u64::MAX));
        assert_eq!(Nanos(1) - Nanos(2), Nanos::ZERO);
    }
}
