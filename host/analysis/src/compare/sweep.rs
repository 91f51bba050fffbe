//! Ranks the settings of a sweep. Each is held against the fastest round by round, so that drift cancels.

use super::interval::Estimate;
use crate::accuracy::Goal;
use crate::report::{GateResult, GateStatus, LatencyInterval, Setting, Sweep};

/// A setting is slower only if its whole interval is above this. The margin also pays for having picked the fastest of
/// several by the same rounds, which flatters it.
const DISTINCT: f64 = 0.03;
/// A setting this far behind, in latency and in throughput, won't catch up.
const CLEAR_LOSS: f64 = 0.25;
/// Rounds before a loser may leave, before the others may end, and at most.
const ROUNDS_TO_LOSE: usize = 3;
const FEWEST_ROUNDS: usize = 6;
const MOST_ROUNDS: usize = 30;
/// After this many seconds, the fewest rounds are enough.
const PATIENCE: f64 = 120.0;

type Figure = fn(&Setting) -> &[f64];
const LATENCY: Figure = |setting| &setting.rounds_ns;
const TIME_PER_SAMPLE: Figure = |setting| &setting.sample_rounds_ns;

/// Emulated time ranks nothing.
fn is_timed(setting: &Setting) -> bool {
    setting.failure.is_none() && !setting.device.emulated && !setting.rounds_ns.is_empty()
}

fn competes(setting: &Setting) -> bool {
    is_timed(setting) && setting.broken.is_none()
}

fn median(values: &[f64]) -> f64 {
    crate::stats::median(&mut values.iter().map(|&value| value as u64).collect::<Vec<_>>()).unwrap_or(f64::MAX)
}

/// Each competing setting against the fastest, which comes first. None where the rounds are too few to compare.
fn against_fastest(settings: &[Setting], figure: Figure) -> Vec<(usize, Option<Estimate>)> {
    let mut order: Vec<usize> = (0..settings.len()).filter(|&index| competes(&settings[index])).collect();
    order.sort_by(|&a, &b| {
        let key = |index: usize| (settings[index].stopped_early, median(figure(&settings[index])));
        key(a).partial_cmp(&key(b)).unwrap_or(std::cmp::Ordering::Equal)
    });
    let estimate = |index: usize| {
        let rounds: Vec<[f64; 2]> =
            figure(&settings[order[0]]).iter().zip(figure(&settings[index])).map(|(a, b)| [*a, *b]).collect();
        match rounds[..] {
            [[fastest, own]] if settings[index].device.simulated => Some(Estimate::exact(fastest, own)),
            _ => Estimate::interleaved(&rounds),
        }
    };
    order.iter().map(|&index| (index, estimate(index))).collect()
}

fn is_behind(estimate: &Option<Estimate>, by: f64) -> bool {
    estimate.is_some_and(|estimate| estimate.for_repeated_looks().changes()[1] > by)
}

/// Marks the clear losers as stopped, and returns whether another round would tell more.
pub fn review(settings: &mut [Setting], seconds: f64) -> bool {
    let [by_latency, by_throughput] = [LATENCY, TIME_PER_SAMPLE].map(|figure| against_fastest(settings, figure));
    let rounds = settings.iter().map(|setting| setting.rounds_ns.len()).max().unwrap_or(0);
    let loses = |ranking: &[(usize, Option<Estimate>)], index| {
        ranking.iter().any(|(it, estimate)| *it == index && is_behind(estimate, CLEAR_LOSS))
    };
    for (index, setting) in settings.iter_mut().enumerate() {
        setting.stopped_early |= rounds >= ROUNDS_TO_LOSE && loses(&by_latency, index) && loses(&by_throughput, index);
    }
    // A setting is settled once it is clearly behind, or known to be within twice the margin of the fastest.
    let is_open = |(index, estimate): &(usize, Option<Estimate>)| {
        let is_level = estimate.is_some_and(|estimate| estimate.changes()[2] <= 2.0 * DISTINCT);
        !settings[*index].stopped_early && !is_level && !is_behind(estimate, 2.0 * DISTINCT)
    };
    let has_time = rounds < MOST_ROUNDS && seconds < PATIENCE;
    // An even count lets each order run equally often.
    rounds < FEWEST_ROUNDS || rounds % 2 == 1 || has_time && by_latency.iter().chain(&by_throughput).any(is_open)
}

/// Fills in each setting's figures, and the best ones.
pub fn conclude(sweep: &mut Sweep) {
    for setting in sweep.settings.iter_mut().filter(|setting| is_timed(setting)) {
        let p50 = median(&setting.rounds_ns);
        let spread = Estimate::interleaved(&Vec::from_iter(setting.rounds_ns.iter().map(|&round| [p50, round])));
        let ends = spread
            .filter(|_| setting.rounds_ns.len() >= ROUNDS_TO_LOSE)
            .map(|it| it.changes().map(|change| p50 * (1.0 + change)));
        setting.latency_ns =
            Some(LatencyInterval { p50, low: ends.map(|it| it[1].min(p50)), high: ends.map(|it| it[2].max(p50)) });
        setting.samples_per_s = crate::stats::ratio(1e9, median(&setting.sample_rounds_ns));
    }
    [sweep.best, sweep.best_throughput] = [LATENCY, TIME_PER_SAMPLE].map(|figure| {
        // A simulator repeats exactly, so any difference that shows in three digits is one.
        let margin = |index: usize| if sweep.settings[index].device.simulated { 0.001 } else { DISTINCT };
        let ranking = against_fastest(&sweep.settings, figure).into_iter();
        let level = ranking
            .filter(|(index, estimate)| !sweep.settings[*index].stopped_early && !is_behind(estimate, margin(*index)));
        level.map(|(index, _)| index).collect()
    });
    super::energy::conclude(sweep);
}

/// Orders the settings by a figure of which less is better. Those that lack it, or break the outputs, come last.
pub fn rank(sweep: &mut Sweep, figure: fn(&Setting) -> Option<f64>) {
    let key =
        |&index: &usize| Some(&sweep.settings[index]).filter(|it| competes(it)).and_then(figure).unwrap_or(f64::MAX);
    let mut order: Vec<usize> = (0..sweep.settings.len()).collect();
    order.sort_by(|a, b| key(a).total_cmp(&key(b)));
    sweep.ranking = order;
}

/// It passes if some setting meets every goal, since a sweep is a search for one. None without goals.
pub fn gate(settings: &[Setting], goals: &[Goal]) -> Option<GateResult> {
    let name = Vec::from_iter(goals.iter().map(|goal| goal.flag())).join(" and ");
    let sound = settings.iter().filter(|setting| setting.failure.is_none() && setting.broken.is_none()).count();
    let status = if sound > 0 { GateStatus::Passed } else { GateStatus::Failed };
    let message = format!("it is met by {sound} of {}", crate::units::plural(settings.len() as u64, "setting"));
    (!goals.is_empty()).then(|| GateResult::new(&name, status, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sweeps settings with these true latencies and batch sizes, each round off by up to `noise`.
    fn swept(truths: &[(f64, f64)], noise: f64, seed: u64) -> Sweep {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut sweep = Sweep { settings: vec![Setting::default(); truths.len()], ..Sweep::default() };
        while review(&mut sweep.settings, 0.0) {
            let drift = 1.0 + random.f64();
            for (setting, (latency, batch)) in sweep.settings.iter_mut().zip(truths).filter(|(it, _)| !it.stopped_early)
            {
                let round = latency * drift * (1.0 + noise * (random.f64() * 2.0 - 1.0));
                setting.rounds_ns.push(round);
                setting.sample_rounds_ns.push(round / batch);
            }
        }
        conclude(&mut sweep);
        sweep
    }

    #[test]
    fn identical_settings_tie_and_a_fifth_faster_wins() {
        let ties = (0..100).filter(|&seed| swept(&[(1e6, 1.0); 3], 0.1, seed).best.len() == 3).count();
        let wins = (0..100).filter(|&seed| swept(&[(1e6, 1.0), (8e5, 1.0), (1e6, 1.0)], 0.1, seed).best == [1]).count();
        assert!(ties >= 95 && wins >= 95, "{ties} ties, {wins} wins");
    }

    #[test]
    fn only_a_setting_that_loses_on_both_counts_leaves_early() {
        let sweep = swept(&[(1e6, 1.0), (3e6, 8.0), (9e6, 2.0)], 0.02, 1);
        assert_eq!((&sweep.best[..], &sweep.best_throughput[..]), (&[0][..], &[1][..]));
        assert_eq!(Vec::from_iter(sweep.settings.iter().map(|it| it.rounds_ns.len())), [6, 6, 3]);
    }
}
