//! Why a node loses accuracy, where the numbers show it, and what to do about it.

use super::channels::Outliers;
use super::inner::Probe;
use super::number;
use super::pairs::Weights;
use super::quantizer::Quantizer;
use super::range::{FLOAT16_MAX, Hazard};
use crate::report::{Culprit, LossCause, Remedy};
use crate::units::plural;

/// A range this many times that of the values wastes 2 bits, which a choice of calibration samples doesn't explain.
const TOO_WIDE: f64 = 4.0;
/// Values this many times too large or too small were scaled wrongly, not rounded.
const WRONG_GAIN: f64 = 2.0;

/// The noise that a node adds, by three accounts. Each is from 0 to 1.
pub(super) struct Evidence {
    /// What its own quantiser does to the reference's values.
    pub by_quantizer: f64,
    /// How far its noise is above what its inputs' noise explains.
    pub rise: f64,
    /// The rise at later nodes, for which its outlier channels are to blame.
    pub by_outliers: f64,
    /// The rise at later nodes, for which its tiny values that became 0 are to blame.
    pub by_underflow: f64,
    /// It makes NaN or infinities from sound inputs.
    pub is_first_non_finite: bool,
    /// The noise of its worst input.
    pub incoming: f64,
}

impl Evidence {
    pub fn added(&self) -> f64 {
        let accounts = [self.by_quantizer, self.rise, self.by_outliers, self.by_underflow];
        accounts.into_iter().fold(f64::from(self.is_first_non_finite), f64::max)
    }
}

/// A culprit with its cause, message and advice.
pub(super) fn explain(probe: &Probe, evidence: &Evidence) -> Culprit {
    let accounts_for_most = |noise: f64| noise >= evidence.added() / 2.0;
    match (&probe.pair.quantizer, probe.channels.outliers()) {
        _ if overflows_integers(probe) => Hazard::IntegerOverflow.explain(Some(probe.tally.peak())),
        _ if overflows_float16(probe) => Hazard::Fp16Overflow.explain(Some(probe.tally.peak())),
        _ if evidence.by_underflow > 0.0 => Hazard::Fp16Underflow.explain(probe.flushed),
        _ if evidence.is_first_non_finite => non_finite(probe),
        (Some(quantizer), outliers) if accounts_for_most(evidence.by_quantizer) => {
            poor_quantizer(probe, quantizer, outliers)
        }
        (_, Some(outliers)) if accounts_for_most(evidence.by_outliers) => outlier_channel(outliers),
        _ => unexplained(probe, evidence),
    }
}

/// Past its largest number, float16 gives infinity. Qualcomm's stops at twice that number instead.
pub(super) fn overflows_float16(Probe { pair, tally, .. }: &Probe) -> bool {
    let is_saturated = (0.999 * FLOAT16_MAX..=2.001 * FLOAT16_MAX).contains(&tally.found_peak)
        && tally.found_peak < 0.99 * tally.peak()
        && pair.quantizer.is_none();
    let is_infinite = tally.became_non_finite > 0 && tally.found_peak <= 2.001 * FLOAT16_MAX;
    tally.peak() > FLOAT16_MAX && (is_infinite || is_saturated)
}

/// A chip with 32-bit integers wraps them around, or stops at their end.
pub(super) fn overflows_integers(Probe { tally, .. }: &Probe) -> bool {
    let end = -f64::from(i32::MIN);
    tally.differing > Some(0) && tally.peak() >= end && tally.found_peak <= end
}

pub(super) fn explained(cause: Option<LossCause>, message: String, remedy: Remedy) -> Culprit {
    Culprit { cause, message, remedy, ..Culprit::default() }
}

fn non_finite(Probe { tally, .. }: &Probe) -> Culprit {
    let (message, remedy) = match tally.became_non_finite {
        0 => (
            format!("The reference first has NaN or infinities here, in {}.", plural(tally.non_finite, "element")),
            Remedy::MendReference,
        ),
        count => (
            format!("It makes the first NaN or infinities, in {}, from finite inputs.", plural(count, "element")),
            Remedy::KeepInFloat32,
        ),
    };
    explained(Some(LossCause::NonFinite), message, remedy)
}

fn poor_quantizer(probe: &Probe, quantizer: &Quantizer, outliers: Option<Outliers>) -> Culprit {
    let Probe { tally, quantizer_error, .. } = probe;
    let span = |low: f64, high: f64| format!("{} to {}", number(low), number(high));
    let (range, values) = (span(quantizer.low, quantizer.high), span(tally.low, tally.high));
    let excess = (quantizer.high - quantizer.low) / (tally.high - tally.low);
    match outliers {
        _ if quantizer_error.clipping > quantizer_error.total / 2.0 => explained(
            Some(LossCause::Clipping),
            format!("Its values span {values}, and its quantiser clips them to {range}."),
            Remedy::WidenRange,
        ),
        _ if excess >= TOO_WIDE => explained(
            Some(LossCause::RangeTooWide),
            format!("Its quantiser covers {range}, {} times the span of its values, {values}.", number(excess)),
            Remedy::NarrowRange,
        ),
        Some(outliers) => outlier_channel(outliers),
        None => explained(
            None,
            format!(
                "Its range fits its values, {values}, but steps of {} are coarse for most of them.",
                number(quantizer.scale)
            ),
            Remedy::SearchForBits,
        ),
    }
}

fn outlier_channel(Outliers { largest, factor, .. }: Outliers) -> Culprit {
    let factor = number(factor);
    let message =
        format!("Channel {largest} is {factor} times the size of a typical one, and one scale must cover both.");
    explained(Some(LossCause::OutlierChannel), message, Remedy::SearchForBits)
}

fn unexplained(probe: &Probe, evidence: &Evidence) -> Culprit {
    let Probe { pair, tally, .. } = probe;
    let gain = (tally.found / tally.signal).sqrt();
    let is_scaled_wrongly = gain.is_finite() && !(WRONG_GAIN.recip()..WRONG_GAIN).contains(&gain);
    let after = super::sqnr_db(tally.noise());
    let mut message = match evidence.incoming {
        0.0 => format!("Its inputs are exact, and its result has an SQNR of {after:.1} dB."),
        incoming => format!("SQNR falls from {:.1} dB at its inputs to {after:.1} dB.", super::sqnr_db(incoming)),
    };
    if is_scaled_wrongly {
        message += &format!(" Its values are {} times the size of the reference's.", number(gain));
    }
    if pair.unseen_products > 0 {
        let layers = plural(pair.unseen_products as u64, "earlier layer");
        message += &format!(" The cause may be in {layers}, whose tensors the models don't share.");
    }
    let remedy = match pair.weights {
        Weights::OneScale | Weights::ScaleByChannel if is_scaled_wrongly => Remedy::CheckScales,
        Weights::OneScale => Remedy::QuantizeByChannel,
        Weights::ScaleByChannel => Remedy::SearchForBits,
        Weights::Absent if pair.quantizer.is_some() => Remedy::SearchForBits,
        Weights::Absent => Remedy::CheckAttributes,
    };
    explained(None, message, remedy)
}
