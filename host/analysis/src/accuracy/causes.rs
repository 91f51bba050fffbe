//! Why a node loses accuracy, where the numbers show it, and what to do about it.

use super::channels::Outliers;
use super::inner::Probe;
use super::number;
use super::pairs::Weights;
use super::quantizer::Quantizer;
use super::range::{FLOAT16_MAX, Hazard};
use crate::report::Culprit;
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
        (_, Some(outliers)) if accounts_for_most(evidence.by_outliers) => outlier_channel(probe, outliers),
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

fn explained(cause: Option<&str>, message: String, advice: impl Into<String>) -> Culprit {
    Culprit { cause: cause.map(str::to_owned), message, advice: advice.into(), ..Culprit::default() }
}

fn non_finite(Probe { tally, .. }: &Probe) -> Culprit {
    let (message, advice) = match tally.became_non_finite {
        0 => (
            format!("The reference first has NaN or infinities here, in {}.", plural(tally.non_finite, "element")),
            "Mend the reference or its inputs first: nothing after this node can be judged.",
        ),
        count => (
            format!("It makes the first NaN or infinities, in {}, from finite inputs.", plural(count, "element")),
            "Keep this node and its inputs in float32. Look for a divisor or an epsilon that rounds to 0, or a sum that overflows.",
        ),
    };
    explained(Some("non_finite"), message, advice)
}

fn poor_quantizer(probe: &Probe, quantizer: &Quantizer, outliers: Option<Outliers>) -> Culprit {
    let Probe { tally, quantizer_error, .. } = probe;
    let span = |low: f64, high: f64| format!("{} to {}", number(low), number(high));
    let (range, values) = (span(quantizer.low, quantizer.high), span(tally.low, tally.high));
    let excess = (quantizer.high - quantizer.low) / (tally.high - tally.low);
    match outliers {
        _ if quantizer_error.clipping > quantizer_error.total / 2.0 => explained(
            Some("clipping"),
            format!("Its values span {values}, and its quantiser clips them to {range}."),
            "Recalibrate on inputs like these, so that the range covers the values.",
        ),
        _ if excess >= TOO_WIDE => explained(
            Some("range_too_wide"),
            format!("Its quantiser covers {range}, {} times the span of its values, {values}.", number(excess)),
            "Recalibrate on inputs like these. If a rare value widened the range, calibrate by percentile.",
        ),
        Some(outliers) => outlier_channel(probe, outliers),
        None => explained(
            None,
            format!(
                "Its range fits its values, {values}, but steps of {} are coarse for most of them.",
                number(quantizer.scale)
            ),
            format!("{}, or calibrate by percentile.", more_bits(probe)),
        ),
    }
}

fn outlier_channel(probe: &Probe, Outliers { largest, factor, .. }: Outliers) -> Culprit {
    let first = match probe.pair.weights {
        Weights::OneScale => "Quantise its weights by channel. ",
        _ => "",
    };
    explained(
        Some("outlier_channel"),
        format!(
            "Channel {largest} is {} times the size of a typical one, and one scale must cover both.",
            number(factor)
        ),
        format!("{first}{}, or even out its channels first (cross-layer equalisation, SmoothQuant).", more_bits(probe)),
    )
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
    let advice = match pair.weights {
        Weights::OneScale | Weights::ScaleByChannel if is_scaled_wrongly => {
            "Check the scales of its weights and its bias, or quantise them again.".to_owned()
        }
        Weights::OneScale => "Its weights have one scale: quantise them by channel.".to_owned(),
        Weights::ScaleByChannel => "Give its weights and its inputs more bits, or leave this node in float.".to_owned(),
        Weights::Absent if pair.quantizer.is_some() => "Keep this node and its inputs at 16 bits.".to_owned(),
        Weights::Absent => {
            "Check that it has the same weights and attributes on both sides. If so, keep it at a higher precision."
                .to_owned()
        }
    };
    explained(None, message, advice)
}

fn more_bits(Probe { pair, .. }: &Probe) -> String {
    let what = if pair.is_model_input { "input" } else { "node" };
    let format = if pair.quantizer.is_some_and(|it| it.bits < 16) { "at 16 bits" } else { "in float" };
    format!("Keep this {what} {format}")
}
