//! Summaries of samples.

use crate::report::Latency;

/// The spread of some samples. Percentiles interpolate between the two nearest, as NumPy's do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub mean: f64,
    pub min: u64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: u64,
    /// The sample standard deviation; none for a single sample.
    pub std: Option<f64>,
}

/// Summarises `samples` in linear time, and leaves them in another order.
pub fn spread(samples: &mut [u64]) -> Option<Spread> {
    let (mut min, mut max, mut sum) = (*samples.first()?, 0, 0_u128);
    for &sample in &*samples {
        min = min.min(sample);
        max = max.max(sample);
        sum += u128::from(sample);
    }
    let count = samples.len() as f64;
    let mean = sum as f64 / count;
    let squares: f64 = samples.iter().map(|&sample| (sample as f64 - mean).powi(2)).sum();
    let std = (samples.len() > 1).then(|| (squares / (count - 1.0)).sqrt());
    let [p50, p90, p99] = percentiles(samples, [0.5, 0.9, 0.99])?;
    Some(Spread { mean, min, p50, p90, p99, max, std })
}

/// The percentiles at `fractions`, which rise from 0 to 1. It leaves `samples` in another order.
pub fn percentiles<const N: usize>(samples: &mut [u64], fractions: [f64; N]) -> Option<[f64; N]> {
    let last = samples.len().checked_sub(1)?;
    // Each selection leaves the smaller samples to its left, so the next one can skip them.
    let mut settled = 0;
    Some(fractions.map(|fraction| {
        let place = fraction * last as f64;
        let below = (place as usize).clamp(settled, last);
        let (_, &mut low, above) = samples[settled..].select_nth_unstable(below - settled);
        let high = above.iter().copied().min().unwrap_or(low);
        settled = below;
        low as f64 + (high - low) as f64 * (place - below as f64)
    }))
}

/// The median of `samples`, which it leaves in another order.
pub fn median(samples: &mut [u64]) -> Option<f64> {
    percentiles(samples, [0.5]).map(|[median]| median)
}

/// The latency of runs that took `samples` nanoseconds each.
pub fn latency(samples: Vec<u64>) -> Option<Latency> {
    let Spread { mean, min, p50, p90, p99, max, std } = spread(&mut samples.clone())?;
    let [mean, min, p50, p90, p99, max] = [mean, min as f64, p50, p90, p99, max as f64].map(Some);
    Some(Latency { mean, min, p50, p90, p99, max, std, samples })
}

/// A sum that stops at the largest number instead of overflowing.
pub fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

/// The sum of the values that are known, or none if none is.
pub fn sum_known(values: impl IntoIterator<Item = Option<u64>>) -> Option<u64> {
    values.into_iter().flatten().reduce(u64::saturating_add)
}

/// Bounds a figure far above any real one, so that its sums stay finite: JSON has no infinity.
pub fn saturated(figure: f64) -> f64 {
    figure.clamp(-1e30, 1e30)
}

/// `part` over `whole`, or none where there is no whole.
pub fn ratio(part: f64, whole: f64) -> Option<f64> {
    Some(part / whole).filter(|ratio| whole > 0.0 && ratio.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_interpolate_and_samples_keep_their_order() {
        let latency = latency(vec![40, 10, 30, 20]).unwrap();
        assert_eq!([latency.min, latency.p50, latency.p90, latency.max], [10.0, 25.0, 37.0, 40.0].map(Some));
        assert!((latency.std.unwrap() - 12.909_944).abs() < 1e-6);
        assert_eq!(latency.samples, [40, 10, 30, 20]);
    }

    #[test]
    fn one_sample_has_no_deviation_and_none_has_no_latency() {
        let single = latency(vec![7]).unwrap();
        assert_eq!((single.p99, single.std), (Some(7.0), None));
        assert_eq!(latency(Vec::new()), None);
    }

    #[test]
    fn selection_finds_what_sorting_would() {
        let mut samples: Vec<u64> = (0..=1000).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut samples);
        assert_eq!(percentiles(&mut samples, [0.0, 0.5, 0.9, 0.99, 1.0]), Some([0.0, 500.0, 900.0, 990.0, 1000.0]));
    }
}
