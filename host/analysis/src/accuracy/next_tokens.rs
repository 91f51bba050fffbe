//! Holds two language models' predictions against each other, one place in the text at a time.

use std::path::PathBuf;

use wmk_plugin_api::{ElementType, Tensor};

use super::{Outputs, Values};
use crate::report::{Accuracy, NextTokens};
use crate::stats::ratio;

const NAME: &str = "logits";

/// A score for each token of the vocabulary, as a tensor's file holds them.
#[derive(Clone)]
pub struct Logits {
    pub element: ElementType,
    pub bytes: Vec<u8>,
}

impl Logits {
    fn tensor(&self) -> Tensor {
        let length = self.bytes.len() / self.element.size().unwrap_or(1);
        Tensor::new(NAME, self.element, vec![1, length as u64], PathBuf::new())
    }

    fn numbers(&self) -> Vec<f64> {
        let mut numbers = Vec::new();
        // Bytes in memory can't fail to be read.
        let _ = Values { tensor: &self.tensor(), bytes: &mut &self.bytes[..] }.for_each(|it| numbers.extend(it));
        numbers
    }

    /// The first of the likeliest tokens.
    pub fn best(&self) -> u64 {
        let better = |best: (u64, f64), next: (u64, f64)| if next.1 > best.1 { next } else { best };
        (0..).zip(self.numbers()).fold((0, f64::NEG_INFINITY), better).0
    }

    fn log_probabilities(&self) -> Vec<f64> {
        let numbers = self.numbers();
        let greatest = numbers.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let log_sum = numbers.iter().map(|it| (it - greatest).exp()).sum::<f64>().ln() + greatest;
        numbers.into_iter().map(|it| it - log_sum).collect()
    }
}

fn kl_divergence(expected: &Logits, found: &Logits) -> f64 {
    let pairs = expected.log_probabilities().into_iter().zip(found.log_probabilities());
    pairs.filter(|(p, _)| *p != f64::NEG_INFINITY).map(|(p, q)| p.exp() * (p - q)).sum()
}

/// Fills in `outputs` and `next_tokens`. Each pair has the reference's logits first.
pub fn compare(pairs: &[[&Logits; 2]]) -> Accuracy {
    let mut outputs = Outputs::default();
    for [expected, found] in pairs {
        outputs.add(
            Values { tensor: &expected.tensor(), bytes: &mut &expected.bytes[..] },
            Values { tensor: &found.tensor(), bytes: &mut &found.bytes[..] },
        );
    }
    let outputs = outputs.errors();
    let next_tokens = outputs.first().and_then(|logits| {
        let sum: f64 = pairs.iter().map(|[expected, found]| kl_divergence(expected, found)).sum();
        Some(NextTokens {
            count: logits.top1_rows?,
            agreement: logits.top1_agreement?,
            kl_divergence: ratio(sum, pairs.len() as f64).filter(|it| it.is_finite()).map(|it| it.max(0.0)),
            texts: Vec::new(),
        })
    });
    Accuracy { outputs, next_tokens, ..Accuracy::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logits(probabilities: [f32; 2], offset: f32) -> Logits {
        let bytes = probabilities.iter().flat_map(|it| (it.ln() + offset).to_le_bytes()).collect();
        Logits { element: ElementType::F32, bytes }
    }

    #[test]
    fn divergence_is_from_the_reference_and_ignores_an_offset() {
        let (expected, shifted, other) = (logits([0.8, 0.2], 0.0), logits([0.8, 0.2], 5.0), logits([0.4, 0.6], 0.0));
        let found = compare(&[[&expected, &shifted], [&expected, &other]]).next_tokens.unwrap();
        let of_second = 0.8 * 2.0_f64.ln() - 0.2 * 3.0_f64.ln();
        assert_eq!((found.count, found.agreement, other.best()), (2, 0.5, 1));
        assert!((found.kl_divergence.unwrap() - of_second / 2.0).abs() < 1e-6, "{found:?}");
    }
}
