//! Confidence intervals for the ratio of two latencies. All work is on logarithms, since noise scales a time.
//!
//! Runs of one process share its luck: its pages, its cores, the machine's load at the time. So the unit of evidence
//! is a process, never a run.

use crate::report::Outcome;
use crate::stats;

/// The least deviation that is assumed between two stored measurements of the same thing: about what repeated runs
/// of one model show on a quiet laptop.
const ASSUMED_DRIFT: f64 = 0.07;
const NORMAL_975: f64 = 1.96;
const NORMAL_995: f64 = 2.58;
/// A smaller change is called none, however sure it is.
const NEGLIGIBLE: f64 = 0.02;
/// To call two sides the same, the whole interval must lie this close.
const EQUIVALENT: f64 = 0.05;

/// Rounds end at the first of these pairs of rounds and seconds that they have reached both of.
const ENOUGH_ROUNDS: [(usize, f64); 3] = [(30, 0.0), (8, 60.0), (4, 180.0)];
/// Or once the estimate has settled, but no sooner than this: a few rounds can agree by chance.
const FEWEST_ROUNDS: usize = 8;

/// Two figures, and the 95% interval of their ratio.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub before: f64,
    pub after: f64,
    /// Half the interval's width, as a logarithm.
    margin: f64,
    /// The margin is the least allowance for drift, and nothing that was seen calls for more.
    is_assumed: bool,
}

impl Estimate {
    /// From two or more rounds, in each of which both sides ran back to back: the 20% trimmed mean of the rounds'
    /// ratios, with Tukey and McLaughlin's interval. Trimming sets aside the rounds that a burst of load hit.
    pub fn interleaved(rounds: &[[f64; 2]]) -> Option<Self> {
        let mut logs: Vec<[f64; 2]> = rounds.iter().map(|round| round.map(|time| time.max(1.0).ln())).collect();
        let ratio = |[before, after]: &[f64; 2]| after - before;
        logs.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
        let cut = logs.len() / 5;
        let kept @ [lowest, .., highest] = &logs[cut..logs.len() - cut] else { return None };

        let (all, trimmed) = (logs.len() as f64, kept.len() as f64);
        let winsorised = || logs.iter().map(|round| ratio(round).clamp(ratio(lowest), ratio(highest)));
        let centre = winsorised().sum::<f64>() / all;
        let squares: f64 = winsorised().map(|value| (value - centre).powi(2)).sum();
        let margin = student_975(kept.len() - 1) * (squares / (trimmed * (trimmed - 1.0))).sqrt();
        let [before, after] = [0, 1].map(|side| (kept.iter().map(|round| round[side]).sum::<f64>() / trimmed).exp());
        Some(Self { before, after, margin, is_assumed: false })
    }

    /// From one process a side, each with its figure and its runs. A machine that was unsteady within a process is
    /// taken to drift as much between them.
    pub fn stored([(before, runs_before), (after, runs_after)]: [(f64, &[u64]); 2]) -> Self {
        if before == after && runs_before == runs_after {
            return Self::exact(before, after);
        }
        Self::apart([(before, deviation(runs_before)), (after, deviation(runs_after))])
    }

    /// From two figures that were measured at different times, each with its deviation as a share of it.
    pub fn apart([(before, first), (after, second)]: [(f64, f64); 2]) -> Self {
        let [first, second] = [first, second].map(|deviation| deviation.max(ASSUMED_DRIFT));
        Self { before, after, margin: NORMAL_975 * first.hypot(second), is_assumed: first.max(second) == ASSUMED_DRIFT }
    }

    /// From figures that would repeat exactly, as a simulator's do.
    pub fn exact(before: f64, after: f64) -> Self {
        Self { before, after, margin: 0.0, is_assumed: false }
    }

    /// With about a 99% interval, for a result that is looked at after every round: each look is a chance to err.
    pub fn for_repeated_looks(self) -> Self {
        Self { margin: self.margin * NORMAL_995 / NORMAL_975, ..self }
    }

    /// The change, and the ends of its interval, where 0.1 is 10% slower.
    pub fn changes(&self) -> [f64; 3] {
        [0.0, -self.margin, self.margin].map(|offset| self.after / self.before * offset.exp() - 1.0)
    }

    pub fn outcome(&self) -> Outcome {
        let [change, low, high] = self.changes();
        let is_equivalent = low >= -EQUIVALENT && high <= EQUIVALENT;
        match change {
            NEGLIGIBLE.. if low > 0.0 => Outcome::Slower,
            _ if change <= -NEGLIGIBLE && high < 0.0 => Outcome::Faster,
            _ if is_equivalent || self.is_assumed && change.abs() < NEGLIGIBLE => Outcome::Unchanged,
            _ => Outcome::Inconclusive,
        }
    }

    /// Whether more rounds would tell little. It asks for precision: stopping at the first significant result would
    /// raise false alarms.
    pub fn is_settled(&self) -> bool {
        self.margin <= (EQUIVALENT / 2.0).max((self.after / self.before).ln().abs() / 3.0)
    }
}

/// Whether two models have run enough interleaved rounds, after this many seconds.
pub fn are_enough(rounds: &[[f64; 2]], seconds: f64) -> bool {
    let is_settled = || Estimate::interleaved(rounds).is_some_and(|estimate| estimate.is_settled());
    let is_spent = ENOUGH_ROUNDS.iter().any(|&(count, limit)| rounds.len() >= count && seconds >= limit);
    // An even count lets each side go first equally often.
    rounds.len().is_multiple_of(2) && (is_spent || rounds.len() >= FEWEST_ROUNDS && is_settled())
}

/// The deviation of the runs' logarithms, from their 10th and 90th percentiles.
fn deviation(runs: &[u64]) -> f64 {
    const NORMAL_10_TO_90: f64 = 2.563;
    let range = stats::percentiles(&mut runs.to_vec(), [0.1, 0.9]);
    range.map_or(0.0, |[low, high]| (high.max(1.0) / low.max(1.0)).ln() / NORMAL_10_TO_90)
}

/// The 97.5th percentile of Student's t, to within 0.5%.
fn student_975(freedom: usize) -> f64 {
    let series = || NORMAL_975 + 2.4 / freedom as f64 + 3.0 / (freedom as f64).powi(2);
    [12.706, 4.303, 3.182, 2.776].get(freedom - 1).copied().unwrap_or_else(series)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const TRIALS: u64 = 1000;

    fn normal(rng: &mut Rng) -> f64 {
        (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0
    }

    /// A busy machine: its speed wanders, each process has its own luck, and one in twenty is hit by a burst.
    fn measure(seed: u64, slowdown: f64, luck: f64) -> Estimate {
        let (mut rng, mut level, mut rounds) = (Rng::with_seed(seed), 2e7, Vec::new());
        loop {
            level *= (0.2 * normal(&mut rng)).exp();
            let mut process = |factor| {
                let burst = if rng.u8(..20) == 0 { 2.5 } else { 1.0 };
                level * factor * burst * (luck * normal(&mut rng)).exp()
            };
            rounds.push([process(1.0), process(1.0 + slowdown)]);
            if are_enough(&rounds, 0.0) {
                return Estimate::interleaved(&rounds).unwrap();
            }
        }
    }

    fn rate(holds: impl Fn(u64) -> bool) -> f64 {
        (0..TRIALS).filter(|&seed| holds(seed)).count() as f64 / TRIALS as f64
    }

    fn trips_a_gate_of_ten_percent(estimate: Estimate) -> bool {
        matches!(estimate.changes(), [change, low, _] if change > 0.1 && low > 0.0)
    }

    #[test]
    fn a_model_against_itself_seldom_trips_the_gate_however_noisy_the_machine() {
        for luck in [0.02, 0.1, 0.3] {
            let alarms = rate(|seed| trips_a_gate_of_ten_percent(measure(seed, 0.0, luck)));
            assert!(alarms < 0.04, "{alarms} at {luck}");
        }
    }

    #[test]
    fn a_slowdown_of_thirty_percent_is_caught_on_a_busy_machine() {
        assert!(rate(|seed| trips_a_gate_of_ten_percent(measure(seed, 0.3, 0.1))) > 0.97);
    }

    #[test]
    fn the_interval_holds_the_true_change_about_as_often_as_it_claims() {
        let covered =
            rate(|seed| matches!(measure(seed, 0.05, 0.1).changes(), [_, low, high] if low < 0.05 && 0.05 < high));
        assert!((0.92..0.98).contains(&covered), "{covered}");
    }

    #[test]
    fn equal_sides_are_unchanged_on_a_quiet_machine_and_inconclusive_on_a_wild_one() {
        assert!(rate(|seed| measure(seed, 0.0, 0.01).outcome() == Outcome::Unchanged) > 0.95);
        assert!(rate(|seed| measure(seed, 0.0, 0.3).outcome() == Outcome::Inconclusive) > 0.9);
    }

    #[test]
    fn without_trimming_it_is_the_paired_t_interval() {
        let rounds = [0.1, 0.2, 0.3_f64].map(|log| [1e6, 1e6 * log.exp()]);
        let estimate = Estimate::interleaved(&rounds).unwrap();
        assert!((estimate.changes()[0] - 0.2_f64.exp_m1()).abs() < 1e-9);
        assert!((estimate.margin - 4.303 * 0.1 / 3_f64.sqrt()).abs() < 1e-9);
        assert_eq!(Estimate::interleaved(&rounds[..1]), None);
        assert!((student_975(5) / 2.571 - 1.0).abs() < 0.005 && (student_975(30) / 2.042 - 1.0).abs() < 0.005);
    }

    #[test]
    fn stored_sides_are_allowed_to_drift_however_steady_their_runs() {
        let outcome = |after: u64| Estimate::stored([(1000.0, &[1000; 500]), (after as f64, &[after; 500])]).outcome();
        let expected = [Outcome::Faster, Outcome::Unchanged, Outcome::Inconclusive, Outcome::Slower];
        assert_eq!([700, 1010, 1150, 1300].map(outcome), expected);
    }

    #[test]
    fn unsteady_stored_runs_widen_the_allowance() {
        let unsteady: Vec<u64> = (600..1400).collect();
        assert_eq!(Estimate::stored([(1000.0, &unsteady), (1300.0, &[1300])]).outcome(), Outcome::Inconclusive);
        assert_eq!(Estimate::stored([(1000.0, &unsteady), (1000.0, &unsteady)]).outcome(), Outcome::Unchanged);
    }
}
