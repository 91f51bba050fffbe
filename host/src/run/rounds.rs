//! Runs variants in turn, each time in a fresh worker, so that the machine's drift falls on
//! all alike, and repeats a pass that other work has disturbed.

use std::time::{Duration, Instant};

use wmk_analysis::error::Error;
use wmk_analysis::judge::live;
use wmk_analysis::report::Disturbance;

use super::session::{self, Pass, Session};
use super::{Environment, Variant};
use crate::system::{cleanup, threads};

/// A burst of load is over by the third try; a machine that is still busy then will stay so.
const MOST_REPEATS: u32 = 2;
/// A longer pass has averaged over any burst, and repeating it would try the user's patience.
const LONGEST_REPEATED: Duration = Duration::from_secs(30);
/// A round of this length keeps its variants close in time.
const ROUND_NS: f64 = 2e8;

/// The counts that the user gave.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub warmup: Option<u32>,
    pub iterations: Option<u32>,
    pub rounds: Option<u32>,
}

impl Counts {
    /// One of many short rounds, for a model whose run takes about `run_ns`.
    pub fn short_pass(self, run_ns: f64) -> Pass {
        let fitting = (ROUND_NS / run_ns.max(1.0)) as u32;
        Pass::timed(self.warmup.or(Some((fitting / 3).clamp(1, 20))), self.iterations.or(Some(fitting.clamp(3, 200))))
    }
}

/// One variant's sessions so far.
#[derive(Default)]
pub struct Series {
    pub sessions: Vec<Session>,
    /// What ended it.
    pub failure: Option<Error>,
    /// How many disturbed passes were made again.
    pub repeats: u32,
}

impl Series {
    /// The worst that its sessions met.
    pub fn disturbance(&self) -> Option<Disturbance> {
        let worst = live::worst(self.sessions.iter().flat_map(|session| &session.disturbance))?;
        Some(Disturbance { repeats: self.repeats, ..worst })
    }

    pub fn medians_ns(&self) -> Vec<f64> {
        self.sessions.iter().map(Session::median_ns).collect()
    }

    /// Runs one pass, and again while `is_spoiled` says so and repeats are left.
    pub fn run(
        &mut self,
        environment: &Environment,
        variant: &Variant,
        pass: &Pass,
        is_spoiled: impl Fn(&Session) -> bool,
    ) {
        loop {
            let started = Instant::now();
            match session::run(environment, variant, pass) {
                Ok(session)
                    if is_spoiled(&session) && self.repeats < MOST_REPEATS && started.elapsed() < LONGEST_REPEATED =>
                {
                    tracing::info!("{}: the pass was disturbed, and is made again", variant.label);
                    self.repeats += 1;
                }
                Ok(session) => return self.sessions.push(session),
                Err(_) if cleanup::is_interrupted() => return,
                Err(error) => return self.failure = Some(error),
            }
        }
    }
}

/// Runs rounds until `plan` has no pass for any variant, or the user interrupts.
///
/// `plan` gets every series as it stands before a round, and gives each variant's pass in it, or none to sit it out.
/// Every other round goes backwards, which cancels a steady drift. Different machines take their turns at the same time.
pub fn interleave<'v>(
    environment: &Environment,
    variants: &'v [Variant],
    mut plan: impl FnMut(&[Series]) -> Vec<Option<Pass>>,
) -> Vec<Series> {
    let mut all: Vec<Series> = variants.iter().map(|_| Series::default()).collect();
    for round in 0.. {
        let passes = plan(&all);
        let running = all.iter_mut().zip(variants).zip(passes).filter(|((series, _), _)| series.failure.is_none());
        let mut turns: Vec<_> =
            running.filter_map(|((series, variant), pass)| Some((pass?, series, variant))).collect();
        if turns.is_empty() || cleanup::is_interrupted() {
            break;
        }
        if round % 2 == 1 {
            turns.reverse();
        }
        let hardware = |(.., variant): &(_, _, &'v Variant)| variant.place.hardware();
        threads::map_in_lanes(turns, hardware, |(pass, series, variant)| {
            if !cleanup::is_interrupted() {
                series.run(environment, variant, &pass, Session::is_disturbed);
            }
        });
    }
    all
}
