//! Runs two models in turn, each time in a fresh worker, so that the machine's drift falls on both alike.

use std::collections::HashMap;
use std::time::Instant;

use super::interval::Estimate;
use crate::cleanup::Scratch;
use crate::error::Result;
use crate::import::Importer;
use crate::measure::target::Target;
use crate::measure::{Bench, Purpose};
use crate::report::{Measure, Operator, Profile};
use crate::stats;
use crate::worker::Plan;

/// Rounds end at the first of these pairs of rounds and seconds that they have reached both of.
const ENOUGH_ROUNDS: [(usize, f64); 3] = [(30, 0.0), (8, 60.0), (4, 180.0)];
/// Or once the estimate has settled, but no sooner than this: a few rounds can agree by chance.
const FEWEST_ROUNDS: usize = 8;
/// A short round keeps its two sides close in time.
const ROUND_NS: f64 = 2e8;
const PROFILED_SESSIONS: usize = 3;
const PROFILING_SECONDS: f64 = 30.0;

/// The counts that the user gave.
#[derive(Clone, Copy)]
pub struct Counts {
    pub rounds: Option<u32>,
    pub warmup: Option<u32>,
    pub iterations: Option<u32>,
}

/// Two models on one provider.
pub struct Contest<'a> {
    benches: [&'a Bench<'a>; 2],
    /// What an error calls each side.
    names: [&'a str; 2],
    target: &'a Target<'a>,
    plan: Plan,
}

pub(super) fn are_enough(rounds: &[[f64; 2]], seconds: f64) -> bool {
    let is_settled = || Estimate::interleaved(rounds).is_some_and(|estimate| estimate.is_settled());
    let is_spent = ENOUGH_ROUNDS.iter().any(|&(count, limit)| rounds.len() >= count && seconds >= limit);
    // An even count lets each side go first equally often.
    rounds.len().is_multiple_of(2) && (is_spent || rounds.len() >= FEWEST_ROUNDS && is_settled())
}

impl<'a> Contest<'a> {
    /// Tries both models once, which sizes the rounds and warms the disk's cache.
    pub fn new(benches: [&'a Bench; 2], names: [&'a str; 2], target: &'a Target, counts: Counts) -> Result<Self> {
        let trial = Plan { warmup: Some(1), iterations: Some(1), most_iterations: 1 };
        let contest = Self { benches, names, target, plan: trial };
        let [before, after] = contest.round(0)?;
        let fitting = (ROUND_NS / before.max(after).max(1.0)) as u32;
        let warmup = counts.warmup.or(Some((fitting / 3).clamp(1, 20)));
        let iterations = counts.iterations.or(Some(fitting.clamp(3, 200)));
        Ok(Self { plan: Plan { warmup, iterations, ..trial }, ..contest })
    }

    /// Both sides' median latency in each round.
    pub fn latencies(&self, wanted: Option<u32>) -> Result<Vec<[f64; 2]>> {
        let (started, mut rounds) = (Instant::now(), Vec::new());
        loop {
            rounds.push(self.round(rounds.len())?);
            let by_itself = || are_enough(&rounds, started.elapsed().as_secs_f64());
            if wanted.map_or_else(by_itself, |wanted| rounds.len() >= wanted as usize) {
                return Ok(rounds);
            }
        }
    }

    /// Profiles both sides a few times. Each operator keeps its least time, since other work only ever adds to it.
    pub fn profiles(&self, importer: &mut Importer) -> Result<[Profile; 2]> {
        let (started, scratch) = (Instant::now(), Scratch::new()?);
        let mut profiles = self.in_turn(0, |bench, side| {
            let purpose = Purpose { raw_dir: Some(scratch.folder(&format!("{side}"))?), ..Purpose::default() };
            Ok(bench.measure(self.target, self.profiled_plan(bench), purpose, importer)?.profile)
        })?;
        for session in (1..PROFILED_SESSIONS).take_while(|_| started.elapsed().as_secs_f64() < PROFILING_SECONDS) {
            self.in_turn(session, |bench, side| {
                let raw_dir = scratch.folder(&format!("{side}-{session}"))?;
                let purpose = Purpose { raw_dir: Some(raw_dir.clone()), ..Purpose::default() };
                bench.pass(self.target, self.profiled_plan(bench), purpose)?;
                keep_quicker(&mut profiles[side], importer.read_run(self.target.plugin, &raw_dir)?);
                Ok(())
            })?;
        }
        Ok(profiles)
    }

    /// Both sides' set-up, for a provider that can't profile them.
    pub fn unprofiled(&self, importer: &mut Importer) -> Result<[Profile; 2]> {
        self.in_turn(0, |bench, _| Ok(bench.measure(self.target, self.plan, Purpose::default(), importer)?.profile))
    }

    fn profiled_plan(&self, bench: &Bench) -> Plan {
        let most = bench.plan(None, None, true).most_iterations;
        Plan { iterations: self.plan.iterations.map(|count| count.min(most)), ..self.plan }
    }

    fn round(&self, number: usize) -> Result<[f64; 2]> {
        self.in_turn(number, |bench, _| {
            let mut pass = bench.pass(self.target, self.plan, Purpose::default())?;
            Ok(stats::median(&mut pass.measured.samples_ns).unwrap_or_default())
        })
    }

    /// Does something for both sides. They take turns to go first, which cancels a steady drift.
    fn in_turn<T>(&self, number: usize, mut act: impl FnMut(&Bench, usize) -> Result<T>) -> Result<[T; 2]> {
        let mut act = |side: usize| {
            act(self.benches[side], side)
                .map_err(|error| error.during(format!("{} on {}", self.names[side], self.target.label)))
        };
        let leader = number % 2;
        let mut results = [act(leader)?, act(1 - leader)?];
        results.rotate_left(leader);
        Ok(results)
    }
}

fn keep_quicker(profile: &mut Profile, again: Profile) {
    let key = |operator: &Operator| (operator.name.clone(), operator.op_type.clone(), operator.device);
    let mut others: HashMap<_, _> = again.operators.into_iter().map(|operator| (key(&operator), operator)).collect();
    for operator in profile.operators.iter_mut().filter(|operator| operator.measure == Some(Measure::TimeNs)) {
        let other = others.remove(&key(operator)).and_then(|other| other.time_ns);
        if let Some(quicker) = other.filter(|other| other.per_run < super::align::cost(operator)) {
            operator.time_ns = Some(quicker);
        }
    }
}
