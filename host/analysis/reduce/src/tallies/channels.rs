//! Signal and error by channel. One huge channel makes a tensor's SQNR look good while it costs the others their levels.

use super::values::sum;

/// With fewer channels, there is no typical one. More are a vocabulary or a flattened image, and would take memory.
const CHANNELS: std::ops::RangeInclusive<u64> = 4..=1 << 15;
/// An outlier's values are this many times those of the median channel, which then loses over 3 of its bits.
const OUTLIER_FACTOR: f64 = 10.0;

#[derive(Debug, Default)]
pub struct Channels {
    /// How many consecutive elements belong to one channel.
    stride: u64,
    signal: Vec<f64>,
    error: Vec<f64>,
}

/// Channels far larger than the rest.
#[derive(Clone, Copy, Debug)]
pub struct Outliers {
    pub largest: usize,
    /// The root mean square of the largest, over that of the median channel.
    pub factor: f64,
    /// The noise of the other channels together.
    pub noise_of_rest: f64,
}

impl Channels {
    /// Gets ready for a sample. Channels are the second axis of an image or a convolution's result, and else the last.
    pub fn expect(&mut self, shape: &[u64], is_convolved: bool) {
        let axis = if shape.len() > 3 || is_convolved { 1 } else { shape.len().saturating_sub(1) };
        let count = shape.get(axis).filter(|count| CHANNELS.contains(count)).map_or(0, |&count| count as usize);
        self.stride = shape.iter().skip(axis + 1).fold(1, |stride, &size| stride.saturating_mul(size));
        self.signal.resize(count, 0.0);
        self.error.resize(count, 0.0);
    }

    pub fn add(&mut self, mut offset: u64, mut expected: &[f64], mut found: &[f64]) {
        let count = self.signal.len() as u64;
        while count > 0 && !expected.is_empty() {
            let channel = offset / self.stride % count;
            // The next run of elements is either in consecutive channels, or all in one.
            let run = if self.stride == 1 { count - channel } else { self.stride - offset % self.stride };
            let (channel, length) = (channel as usize, run.min(expected.len() as u64) as usize);
            let (first, second) = (&expected[..length], &found[..length]);
            if self.stride == 1 {
                let totals = self.signal[channel..].iter_mut().zip(&mut self.error[channel..]);
                for ((signal, error), (a, b)) in totals.zip(first.iter().zip(second)) {
                    *signal += a * a;
                    *error += (a - b) * (a - b);
                }
            } else {
                self.signal[channel] += sum(first, second, |a, _| a * a);
                self.error[channel] += sum(first, second, |a, b| (a - b) * (a - b));
            }
            offset += length as u64;
            expected = &expected[length..];
            found = &found[length..];
        }
    }

    pub fn outliers(&self) -> Option<Outliers> {
        // A channel that a Relu has switched off is not typical of anything.
        let mut live: Vec<f64> = self.signal.iter().copied().filter(|&signal| signal > 0.0).collect();
        live.sort_by(f64::total_cmp);
        let (median, most) = (*live.get(live.len() / 2)?, *live.last()?);
        let limit = median * OUTLIER_FACTOR.powi(2);
        let rest = self.signal.iter().zip(&self.error).filter(|&(&signal, _)| signal < limit);
        let (signal, error) = rest.fold((0.0, 0.0), |sums, (signal, error)| (sums.0 + signal, sums.1 + error));
        let largest = self.signal.iter().position(|&signal| signal == most)?;
        (most >= limit).then(|| Outliers { largest, factor: (most / median).sqrt(), noise_of_rest: error / signal })
    }
}
