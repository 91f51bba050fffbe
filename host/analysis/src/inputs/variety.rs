//! Several seeded samples that differ in kind. One alone can't show that a model ignores signs or a mask.

use std::collections::BTreeMap;
use std::ops::Range;

/// The default is the sample that is timed.
#[derive(Clone, Debug, Default)]
pub struct Variety {
    pub number: u64,
    /// By input, the least and greatest value that the model takes, where a quantiser on that input shows them.
    pub bounds: BTreeMap<String, (f64, f64)>,
}

/// How real numbers are spread.
#[derive(Clone, Copy)]
pub(super) enum Spread {
    /// From 0 to 1, which is safe under a root or as a probability.
    Unit,
    /// From -1 to 1.
    Signed,
    /// As a normalised image or an embedding is.
    Normal,
}

/// Each kind of sample: its reals, and how many quarters of each mask are ones.
const KINDS: [(Spread, u64); 4] = [(Spread::Unit, 4), (Spread::Normal, 3), (Spread::Signed, 2), (Spread::Normal, 4)];

impl Variety {
    /// The numbers of the samples that accuracy is judged on.
    pub const JUDGED: Range<u64> = 0..KINDS.len() as u64;
    /// Those of the same kinds, with other values, that a variant is calibrated on.
    pub const CALIBRATED: Range<u64> = Self::JUDGED.end..2 * Self::JUDGED.end;

    pub(super) fn spread(&self) -> Spread {
        self.kind().0
    }

    /// How many of a mask's `length` places are ones. The rest are padding.
    pub(super) fn unmasked(&self, length: u64) -> u64 {
        (length * self.kind().1).div_ceil(4)
    }

    /// For the input at this position.
    pub(super) fn seed(&self, input: u64) -> u64 {
        self.number << 32 | input
    }

    fn kind(&self) -> (Spread, u64) {
        KINDS[self.number as usize % KINDS.len()]
    }
}

impl Spread {
    pub(super) fn draw(self, random: &mut fastrand::Rng) -> f32 {
        match self {
            Self::Unit => random.f32(),
            Self::Signed => 2.0 * random.f32() - 1.0,
            // Three uniform numbers add up to a bell with a deviation of 1, and no tail past 3.
            Self::Normal => 2.0 * (random.f32() + random.f32() + random.f32()) - 3.0,
        }
    }
}
