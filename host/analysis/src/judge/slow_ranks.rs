//! Which ranks the others wait for.
//!
//! A collective ends for everyone at once, so the rank that spends the least time in it arrived last. That happens to
//! some rank every time; a rank is slow only if it happens to it far more often than to the others, and costs them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wmk_plugin_api::Finding;

use crate::codes;
use crate::report::{Nanos, Overall, Profile, SlowRank};
use crate::units::{percent, plural};

// No vendor publishes a rule for this. These values were chosen so that the generated jobs in `tests/ranks.rs`, with
// and without a slow rank and at several levels of noise, are told apart.
/// A rank is clearly late when it is this part of the typical time in the collective behind the others...
const CLEAR_PART: f64 = 0.2;
/// ...or computes for this part longer than they do...
const EXTRA_COMPUTING_PART: f64 = 0.1;
/// ...and either by this many times their own scatter.
const CLEAR_SCATTERS: f64 = 4.0;
/// A slow rank is late in at least this part of its collectives. One long wait is a stall, or a pipeline draining.
const HABITUAL_PART: f64 = 0.25;
/// It then either costs the others this part of their time, and this many times what a typical one of them does...
const COSTLY_PART: f64 = 0.05;
const LOPSIDED: f64 = 3.0;
/// ...or this smaller part, and is late more often than chance allows by this many standard deviations.
const NOTICEABLE_PART: f64 = 0.02;
const BEYOND_CHANCE: f64 = 3.0;

/// One collective or step.
type Collective = Vec<RankTime>;

struct RankTime {
    profile: usize,
    elapsed_ns: Nanos,
    /// The work before it; 0 for a single collective.
    computing_ns: Nanos,
}

#[derive(Clone, Default)]
struct Record {
    compared: u64,
    last_in: u64,
    delay_ns: Nanos,
    /// The others' typical time in the collectives compared.
    typical_ns: Nanos,
    /// The mean and variance of how often it would be last by chance.
    by_chance: (f64, f64),
}

impl Record {
    fn is_slow(&self, whole: Nanos, typical_delay: Nanos) -> bool {
        let last_in = self.last_in as f64;
        let [delay, whole, typical_delay] = [self.delay_ns, whole, typical_delay].map(Nanos::as_f64);
        let (expected, variance) = self.by_chance;
        let is_costly = delay > COSTLY_PART * whole && delay > LOPSIDED * typical_delay;
        let is_steady = delay > NOTICEABLE_PART * whole && last_in > expected + BEYOND_CHANCE * variance.sqrt();
        last_in >= HABITUAL_PART * self.compared as f64 && (is_costly || is_steady)
    }
}

pub fn find(overall: &mut Overall, profiles: &[Profile]) -> Vec<Finding> {
    let collectives = collectives(profiles);
    let by_steps = collectives.is_empty();
    let (collectives, noun) = if by_steps { (steps(profiles), "step") } else { (collectives, "collective") };
    let mut records = vec![Record::default(); profiles.len()];
    collectives.into_iter().for_each(|collective| judge(collective, &mut records));

    let mut delays: Vec<_> =
        records.iter().filter(|record| record.compared > 0).map(|record| record.delay_ns).collect();
    delays.sort_unstable();
    let typical_delay = delays.get(delays.len().saturating_sub(1) / 2).copied().unwrap_or_default();
    let mut slow: Vec<_> = (profiles.iter().zip(&records))
        .filter(|(profile, record)| record.is_slow(step_time(profile).unwrap_or(record.typical_ns), typical_delay))
        .collect();
    // Step totals include sends and receives, so half of the ranks apart from the rest are a stage of a pipeline.
    if by_steps && slow.len() > 1 && slow.len() * 2 >= delays.len() {
        slow.clear();
    }
    slow.sort_by_key(|(_, record)| Reverse(record.delay_ns));

    overall.slow_ranks = (slow.iter())
        .map(|(profile, record)| SlowRank {
            label: profile.label.clone(),
            rank: profile.rank,
            last_in: record.last_in,
            compared: record.compared,
            delay_ns: record.delay_ns,
        })
        .collect();
    slow.iter().take(3).map(|(profile, record)| finding(profile, record, noun)).collect()
}

fn collectives(profiles: &[Profile]) -> Vec<Collective> {
    let mut collectives = BTreeMap::<&str, Collective>::new();
    for (index, profile) in profiles.iter().enumerate() {
        let operations = profile.communication.iter().flat_map(|traffic| &traffic.operations);
        for operation in operations.filter(|operation| !operation.point_to_point) {
            let time = RankTime { profile: index, elapsed_ns: Nanos(operation.elapsed_ns), computing_ns: Nanos::ZERO };
            collectives.entry(&operation.id).or_default().push(time);
        }
    }
    collectives.into_values().filter(|collective| is_of_one_job(collective, profiles)).collect()
}

/// Without single collectives, a step's exposed communication stands for them all.
fn steps(profiles: &[Profile]) -> Vec<Collective> {
    let mut collectives = BTreeMap::<Option<&str>, Collective>::new();
    for (index, profile) in profiles.iter().enumerate().filter(|(_, profile)| profile.rank.is_some()) {
        for step in &profile.steps {
            let [elapsed_ns, computing_ns] = [step.communication_ns, step.computing_ns].map(Nanos);
            let time = RankTime { profile: index, elapsed_ns, computing_ns };
            collectives.entry(step.name.as_deref()).or_default().push(time);
        }
    }
    collectives.into_values().filter(|collective| is_of_one_job(collective, profiles)).collect()
}

/// A rank that is there twice shows that the profiles are of several jobs, which didn't wait for each other.
fn is_of_one_job(collective: &Collective, profiles: &[Profile]) -> bool {
    let mut ranks: Vec<_> = collective.iter().map(|it| profiles[it.profile].rank.ok_or(it.profile)).collect();
    ranks.sort_unstable();
    ranks.len() > 1 && ranks.windows(2).all(|pair| pair[0] != pair[1])
}

/// Compares the ranks that may be late with the half that was there first.
fn judge(collective: Collective, records: &mut [Record]) {
    let (typical, margin) = punctual(collective.iter().map(|it| Reverse(it.elapsed_ns)), |it| it.0, CLEAR_PART);
    // Much of a step's communication is transit, beside which even a long wait looks small.
    let (work, work_margin) = punctual(collective.iter().map(|it| it.computing_ns), |it| it, EXTRA_COMPUTING_PART);
    let chance = 1.0 / collective.len() as f64;
    for time in collective {
        let record = &mut records[time.profile];
        record.by_chance = (record.by_chance.0 + chance, record.by_chance.1 + chance * (1.0 - chance));
        record.compared += 1;
        record.typical_ns += typical;
        let by_waiting = Some(typical - time.elapsed_ns).filter(|ns| ns.as_f64() > margin);
        let by_work = Some(time.computing_ns - work).filter(|ns| ns.as_f64() > work_margin);
        // The others can't have waited for longer than they communicated.
        if let Some(delay @ Nanos(1..)) = by_waiting.max(by_work).map(|delay| delay.min(typical)) {
            record.last_in += 1;
            record.delay_ns += delay;
        }
    }
}

/// The median of times that sort from the earliest rank to the latest, and how far from it a rank is clearly late.
fn punctual<T: Ord + Copy>(
    times: impl Iterator<Item = T>,
    nanos: impl Fn(T) -> Nanos,
    clear_part: f64,
) -> (Nanos, f64) {
    let mut times: Vec<T> = times.collect();
    times.sort_unstable();
    let middle = (times.len() - 1) / 2;
    let (typical, quartile) = (nanos(times[middle]), nanos(times[middle / 2]));
    (typical, (clear_part * typical.as_f64()).max(CLEAR_SCATTERS * typical.0.abs_diff(quartile.0) as f64))
}

fn step_time(profile: &Profile) -> Option<Nanos> {
    let steps = profile.steps.iter().flat_map(|step| [step.computing_ns, step.communication_ns, step.free_ns]);
    Nanos::sum_known(steps.map(Nanos).map(Some))
}

fn finding(profile: &Profile, record: &Record, noun: &str) -> Finding {
    let share = step_time(profile).and_then(|whole| record.delay_ns.share_of(whole));
    let message = format!(
        "The other ranks wait for {}: it arrived clearly last in {} of {}, which cost them {}{}.",
        profile.label,
        record.last_in,
        plural(record.compared, noun),
        record.delay_ns,
        share.map_or(String::new(), |share| format!(" ({} of the steps)", percent(share))),
    );
    let advice = "Compare its shares with theirs. More computing means more work or a slower device; more free time \
                  means that its host is slow to load data or to launch.";
    codes::SLOW_RANK.raise(message, advice)
}
