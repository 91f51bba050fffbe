//! Two models on one provider, for `wmk diff`.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use wmk_analysis::accuracy::findings::renew_advice;
use wmk_analysis::codes;
use wmk_analysis::compare::{self, Named, QuantizedSuffixes};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::report::{Comparison, Measure, Operator, Profile, Report};
use wmk_plugin_api::{DeviceKind, Finding};

use super::accuracy::{self, Scrutiny};
use super::import;
use super::profile::{self, Profiled};
use super::rounds::{self, Counts, Series};
use super::session::Pass;
use super::{Environment, Place, Variant, quantise, reveal, sustain};
use crate::system::cleanup::Scratch;

/// Each side is profiled this often, while this many seconds last.
const PROFILED_SESSIONS: usize = 3;
const PROFILING_SECONDS: f64 = 30.0;

pub struct Contest<'a> {
    pub environment: &'a Environment,
    /// Before and after. Their labels are the provider's.
    pub sides: [Variant<'a>; 2],
    /// What the user calls each side.
    pub names: &'a [String; 2],
    pub counts: Counts,
    /// How long each side then runs, for its sustained speed and its energy.
    pub duration: Option<Duration>,
    pub scrutiny: Scrutiny,
    /// Where the first side gives the reference outputs, if not on its own provider.
    pub judge: Option<&'a Place<'a>>,
}

impl Contest<'_> {
    /// Returns the comparison, the second side's profile, and the finding that concerns neither side alone.
    pub fn run(&self, suffixes: &QuantizedSuffixes) -> Result<(Comparison, Profile, Option<Finding>)> {
        // One try of each sizes the rounds and warms the disk's cache. Emulated time decides nothing, so there it is all.
        let is_emulated = self.is_emulated();
        let trial = if is_emulated { Pass::once() } else { Pass::trial() };
        let tried = self.rounds(&trial, |done| !done.is_empty())?;
        let mut pass = self.counts.short_pass(tried.iter().flat_map(Series::medians_ns).fold(0.0, f64::max));
        let started = Instant::now();
        let are_enough = |done: &[[f64; 2]]| match self.counts.rounds {
            Some(wanted) => done.len() >= wanted as usize,
            None => compare::are_enough(done, started.elapsed().as_secs_f64()),
        };
        let (plain, rounds_ns) = match is_emulated {
            true => {
                pass = trial;
                (tried, Vec::new())
            }
            false => {
                let all = self.rounds(&pass, are_enough)?;
                let rounds_ns = pairs(&all);
                (all, rounds_ns)
            }
        };

        // The rounds' answer stands, even if the operators behind it can't be had.
        let scratch = Scratch::new()?;
        let mut failure = None;
        let mut profiled = self.profiles(&plain, &pass, &scratch).unwrap_or_else(|error| {
            failure = Some(codes::PROFILING_FAILED.raise(error.message, "`wmk perf --profile` shows more."));
            [None, None]
        });
        let mut combined = [0, 1].map(|side| profile::combine(&self.sides[side], &plain[side], profiled[side].take()));
        for (side, duration) in (0..2).filter_map(|side| Some((side, self.duration?))) {
            sustain::add_to(self.environment, &self.sides[side], duration, &mut combined[side])
                .map_err(|error| self.on(side, error))?;
        }
        let [before, after] = [0, 1].map(|side| {
            let profiles = vec![std::mem::take(&mut combined[side])];
            let mut report = Report { profiles, ..Report::new() };
            reveal::describe(self.environment, &[&self.sides[side]], &mut report);
            Named::new(self.names[side].clone(), report)
        });
        let Some((first, second)) = before.subjects().zip(after.subjects()).next() else {
            unreachable!("each side has one profile")
        };
        let mut comparison = compare::compare([first, second], rounds_ns, suffixes);
        let [first_side, second_side] = &self.sides;
        let reference =
            self.judge.map_or_else(|| first_side.clone(), |place| Variant::new(&first_side.workload, place));
        let name = self.names[0].clone() + &self.judge.map(|place| format!(" on {}", place.label)).unwrap_or_default();
        let (mut accuracy, mut of_accuracy) =
            accuracy::assess(self.environment, [&reference, second_side], name, self.scrutiny, second.profile);
        quantise::try_advice(self.environment, &second_side.workload, &mut accuracy);
        renew_advice(accuracy.as_ref(), &mut of_accuracy);
        comparison.accuracy = accuracy;
        comparison.findings.extend(of_accuracy);
        Ok((comparison, second.profile.clone(), failure))
    }

    fn is_emulated(&self) -> bool {
        self.sides[0].place.device == DeviceKind::Emulator
    }

    fn rounds(&self, pass: &Pass, are_enough: impl Fn(&[[f64; 2]]) -> bool) -> Result<Vec<Series>> {
        let mut all = rounds::interleave(self.environment, &self.sides, |all| {
            let goes_on = all.iter().all(|series| series.failure.is_none()) && !are_enough(&pairs(all));
            vec![goes_on.then(|| pass.clone()); 2]
        });
        let failure = all.iter_mut().enumerate().find_map(|(side, series)| Some(self.on(side, series.failure.take()?)));
        failure.map_or(Ok(all), Err)
    }

    fn on(&self, side: usize, error: Error) -> Error {
        error.during(format!("{} on {}", self.names[side], self.sides[side].label))
    }

    /// Profiles both sides a few times. Each operator keeps its least time, since other work only ever adds to it.
    fn profiles(&self, plain: &[Series], pass: &Pass, scratch: &Scratch) -> Result<[Option<Profiled>; 2]> {
        let read = import::plain_reader(self.environment);
        let started = Instant::now();
        let mut kept = [None::<Profiled>, None];
        let has_time = |&session: &usize| {
            session == 0 || !self.is_emulated() && started.elapsed().as_secs_f64() < PROFILING_SECONDS
        };
        // Someone who asks for few rounds wants a quick answer.
        let sessions =
            self.counts.rounds.map_or(PROFILED_SESSIONS, |rounds| PROFILED_SESSIONS.min(rounds.div_ceil(2) as usize));
        for session in (0..sessions).take_while(has_time) {
            for side in [session % 2, 1 - session % 2] {
                let variant = &self.sides[side];
                let most = profile::most_profiled_runs(self.environment, &variant.workload);
                let mut pass = pass.clone();
                pass.plan.iterations = pass.plan.iterations.map(|count| count.min(most));
                pass.plan.watches_load = false;
                let raw_dir = scratch.folder(&format!("{side}-{session}"))?;
                let again = profile::run_profiled(self.environment, variant, &plain[side], pass, &raw_dir, &read);
                match (&mut kept[side], again.map_err(|error| self.on(side, error))?) {
                    (Some(first), again) => keep_quicker(&mut first.profile, again.profile),
                    (none, first) => *none = Some(first),
                }
            }
        }
        Ok(kept)
    }
}

/// Both sides' median latency in each round.
fn pairs(all: &[Series]) -> Vec<[f64; 2]> {
    all[0].medians_ns().into_iter().zip(all[1].medians_ns()).map(Into::into).collect()
}

fn keep_quicker(profile: &mut Profile, again: Profile) {
    let key = |operator: &Operator| (operator.name.clone(), operator.op_type.clone(), operator.device);
    let mut others: HashMap<_, _> = again.operators.into_iter().map(|operator| (key(&operator), operator)).collect();
    for operator in profile.operators.iter_mut().filter(|operator| operator.measure == Some(Measure::TimeNs)) {
        let other = others.remove(&key(operator)).and_then(|other| other.time_ns);
        if let Some(quicker) =
            other.filter(|other| operator.time_ns.as_ref().is_some_and(|own| other.per_run < own.per_run))
        {
            operator.time_ns = Some(quicker);
        }
    }
}
