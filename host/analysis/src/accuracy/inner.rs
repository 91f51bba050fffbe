//! The inner tensors of a candidate against those of a reference, over any number of samples.

use std::ops::{Range, RangeInclusive};

use rustc_hash::FxHashSet;
use wmk_onnx::ElementType;

use super::channels::Channels;
use super::masks::{MASKS, MASKS_BEFORE_SOFTMAX, leave_out_masks};
use super::pairs::{self, Pair, Side};
use super::quantizer::QuantizerError;
use super::tally::Tally;
use super::values::{Values, in_blocks};
use super::{culprits, patterns};
use crate::graph::{Shapes, Topology, ValueId};
use crate::report::{Culprit, TensorError};

/// What a tensor is taken to need where no run showed its shape: a million floats.
const ASSUMED_BYTES: u64 = 4 << 20;
/// Float16 has no full precision under this, and some chips take such a number for 0.
const FLOAT16_LEAST_NORMAL: f64 = 6.1e-5;

/// What the candidate's runtime does with a LayerNorm that is written out node by node.
#[derive(Clone, Copy, PartialEq)]
pub enum Fusion {
    /// It computes the same whether or not it fuses those nodes.
    Harmless,
    /// It computes in fp16, but more widely within the fused node. Exposing a tensor there would make it overflow.
    Widens,
}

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
    /// The least of the reference's values that became 0, in a tensor that must not be 0.
    pub flushed: Option<f64>,
    must_not_be_zero: bool,
    /// The reference's values that stand for a hidden token.
    masks: &'static [RangeInclusive<f64>],
    bytes: u64,
}

impl Inner {
    /// Pairs the tensors of floats and of wide integers in two models. `shapes` are the reference's.
    pub fn new(reference: &Topology, shapes: &Shapes, candidate: &Topology, fusion: Fusion) -> Self {
        use ElementType as Type;
        let compared = [Type::F32, Type::F16, Type::BF16, Type::F64, Type::I32, Type::I64, Type::UNDEFINED];
        let norms = patterns::layer_norms(reference).filter(|_| fusion == Fusion::Widens);
        let fused: FxHashSet<ValueId> = norms.flat_map(|norm| norm.inside).collect();
        let is_wanted =
            |value| shapes.element(value).is_none_or(|it| compared.contains(&it)) && !fused.contains(&value);
        let leads_to_softmax = patterns::leads_to_softmax(reference);
        let probe = |pair: Pair| Probe {
            masks: if leads_to_softmax[pair.value] { &MASKS_BEFORE_SOFTMAX } else { &MASKS },
            bytes: shapes.bytes(pair.value).unwrap_or(ASSUMED_BYTES),
            must_not_be_zero: patterns::must_not_be_zero(reference, pair.value),
            pair,
            tally: Tally::default(),
            quantizer_error: QuantizerError::default(),
            channels: Channels::default(),
            flushed: None,
        };
        let probes: Vec<Probe> = pairs::find(reference, candidate, is_wanted).into_iter().map(probe).collect();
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
        let Probe { pair, tally, quantizer_error, channels, flushed, must_not_be_zero, masks, .. } =
            &mut self.probes[pair];
        tally.expect(expected.tensor.element_type);
        channels.expect(&expected.tensor.shape, pair.op_type.contains("Conv"));
        let outcome = in_blocks(expected, found, |offset, expected, found| {
            if tally.differing.is_none() {
                leave_out_masks(masks, expected, found);
            }
            if *must_not_be_zero {
                let lost =
                    expected.iter().zip(&*found).filter(|&(&a, &b)| b == 0.0 && a > 0.0 && a < FLOAT16_LEAST_NORMAL);
                *flushed = lost.map(|(&a, _)| a).chain(*flushed).reduce(f64::min);
            }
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

    /// The type of the node that makes a pair's tensor.
    pub fn op_type(&self, pair: usize) -> &str {
        &self.probes[pair].pair.op_type
    }

    /// Drops what has been added of a pair.
    pub fn forget(&mut self, pair: usize) {
        let probe = &mut self.probes[pair];
        probe.tally = Tally::default();
        probe.quantizer_error = QuantizerError::default();
        probe.channels = Channels::default();
        probe.flushed = None;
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
