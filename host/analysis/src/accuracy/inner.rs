//! The inner tensors of a candidate against those of a reference, over any number of samples.

use std::ops::{Range, RangeInclusive};

use wmk_onnx::ElementType;

use super::channels::Channels;
use super::culprits;
use super::pairs::{self, Pair, Side};
use super::quantizer::QuantizerError;
use super::tally::Tally;
use super::values::{Values, greatest, in_blocks};
use crate::graph::{Shapes, Topology};
use crate::report::{Culprit, TensorError};

/// What a tensor is taken to need where no run showed its shape: a million floats.
const ASSUMED_BYTES: u64 = 4 << 20;
/// An attention mask hides a token by adding -1e9 or less to its score, or in the original BERT, -1e4.
const MASKS: [RangeInclusive<f64>; 2] = [f64::NEG_INFINITY..=-1e8, -10_500.0..=-9_500.0];
/// Softmax makes 0 of a score below this, so float16 or a quantiser may raise a hidden one that far and do no harm.
const STILL_HIDDEN: f64 = -10.0;

pub struct Inner {
    probes: Vec<Probe>,
    /// Channels matter only where some tensor has one scale for all of them.
    has_quantizers: bool,
}

/// All that is known of one pair of tensors.
pub(super) struct Probe {
    pub pair: Pair,
    pub tally: Tally,
    pub quantizer_error: QuantizerError,
    pub channels: Channels,
    bytes: u64,
}

impl Inner {
    /// Pairs the floating-point tensors of two models. `shapes` are the reference's.
    pub fn new(reference: &Topology, shapes: &Shapes, candidate: &Topology) -> Self {
        let floats = [ElementType::F32, ElementType::F16, ElementType::BF16, ElementType::F64, ElementType::UNDEFINED];
        let may_be_float = |value| shapes.element(value).is_none_or(|element| floats.contains(&element));
        let probe = |pair: Pair| Probe {
            bytes: shapes.bytes(pair.value).unwrap_or(ASSUMED_BYTES),
            pair,
            tally: Tally::default(),
            quantizer_error: QuantizerError::default(),
            channels: Channels::default(),
        };
        let probes: Vec<Probe> = pairs::find(reference, candidate, may_be_float).into_iter().map(probe).collect();
        Self { has_quantizers: probes.iter().any(|probe| probe.pair.quantizer.is_some()), probes }
    }

    /// Splits the pairs into runs of at most `most_bytes` a sample. A larger tensor is alone in its run.
    pub fn groups(&self, most_bytes: u64) -> Vec<Range<usize>> {
        let (mut groups, mut bytes) = (Vec::<Range<usize>>::new(), 0_u64);
        for (index, probe) in self.probes.iter().enumerate() {
            bytes = bytes.saturating_add(probe.bytes);
            match groups.last_mut() {
                Some(pairs) if bytes <= most_bytes => pairs.end += 1,
                _ => {
                    groups.push(index..index + 1);
                    bytes = probe.bytes;
                }
            }
        }
        groups
    }

    /// The tensor of one side's model that holds the values of a pair.
    pub fn tensor(&self, pair: usize, side: Side) -> &str {
        &self.probes[pair].pair.exposed[side as usize]
    }

    /// Adds one sample of a pair.
    pub fn add(&mut self, pair: usize, expected: Values, found: Values) {
        let Probe { pair, tally, quantizer_error, channels, .. } = &mut self.probes[pair];
        channels.expect(&expected.tensor.shape, pair.op_type.contains("Conv"));
        let outcome = in_blocks(expected, found, |offset, expected, found| {
            leave_out_masks(expected, found);
            tally.add(expected, found);
            if let Some(quantizer) = &pair.quantizer {
                quantizer.try_on(expected, quantizer_error);
            }
            if self.has_quantizers {
                channels.add(offset, expected, found);
            }
        });
        tally.problem = tally.problem.take().or(outcome.err());
    }

    /// Records why a pair has no figures.
    pub fn refuse(&mut self, pair: usize, problem: String) {
        self.probes[pair].tally.problem.get_or_insert(problem);
    }

    /// In the reference's order.
    pub fn errors(&self) -> Vec<TensorError> {
        let error = |Probe { pair, tally, .. }: &Probe| TensorError {
            node: Some(pair.node.clone()),
            ..tally.to_error(&pair.name)
        };
        self.probes.iter().map(error).collect()
    }

    /// The worst first.
    pub fn culprits(&self) -> Vec<Culprit> {
        culprits::rank(&self.probes)
    }
}

/// Scores that both sides hide differ by no error, and their size would drown every other element.
fn leave_out_masks(expected: &mut [f64], found: &mut [f64]) {
    if greatest(expected, found, |a, _| -a) >= -MASKS[1].end() {
        for (a, b) in expected.iter_mut().zip(found) {
            if MASKS.iter().any(|mask| mask.contains(a)) && *b <= STILL_HIDDEN {
                (*a, *b) = (0.0, 0.0);
            }
        }
    }
}
