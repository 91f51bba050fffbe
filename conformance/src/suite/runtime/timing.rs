//! Whether a live run's times are in the right unit. The bounds leave room for noise and for any real device, and
//! catch a slip by a factor of 1,000.

use std::time::Duration;

use wmk_plugin_api::{Ran, is_plausible_elapsed};

use super::session::Session;
use crate::bench::{Verdict, require};
use crate::seen::Seen;

/// How many times shorter than its whole a part may be: a run than its call, and all operators than their run. It is
/// under a third of 1,000, so a slip is caught even if the part is really three times the whole, as on parallel engines.
const MAX_SHORTFALL: f64 = 300.0;
/// What any call spends on its JSON, with a margin.
const CALL_OVERHEAD_NS: f64 = 50e3;
/// How many engines may work side by side, so that operators add up to more than their run.
const MAX_PARALLELISM: f64 = 10.0;

fn show(nanoseconds: f64) -> String {
    format!("{:.1?}", Duration::from_nanos(nanoseconds as u64))
}

/// Holds each run's `elapsed_ns` against the time that the host saw its call take.
pub fn clock(session: &Session) -> Verdict {
    // Such a run began in an earlier call, so it is longer than its own.
    let in_flight = f64::from(session.opened.requests_in_flight.unwrap_or(1).max(1));
    let times = |(ran, wall): &(Ran, Duration)| (ran.elapsed_ns as f64 / in_flight, wall.as_nanos() as f64);
    // The first test is the one that `wmk perf` warns by. It allows 5 ms a call, which would hide this short model.
    let agrees = |(stated, wall): (f64, f64)| {
        is_plausible_elapsed(stated, wall, 1) && stated * MAX_SHORTFALL + CALL_OVERHEAD_NS >= wall
    };
    require(session.runs.iter().all(|(ran, _)| ran.elapsed_ns > 0), || "a run took no time".to_owned())?;
    // Other work on the machine can stretch any one call, but a wrong unit spoils them all.
    require(session.runs.iter().map(times).any(agrees), || {
        let (stated, wall) = session.runs.last().map(times).unwrap_or_default();
        format!("`elapsed_ns` says {} for a call that took {}", show(stated), show(wall))
    })
}

/// Holds the operators' time in one run against the time stated for a run.
pub fn totals(session: &Session, seen: &Seen) -> Verdict {
    let elapsed = || session.runs.iter().map(|(ran, _)| ran.elapsed_ns as f64);
    let (quickest, mean) = (elapsed().fold(f64::MAX, f64::min), elapsed().sum::<f64>() / session.runs.len() as f64);
    let operators = seen.quickest_run_ns as f64;
    require(operators <= mean * MAX_PARALLELISM && operators * MAX_SHORTFALL >= quickest, || {
        format!("the operators of one run take {}, and the run takes {}", show(operators), show(quickest))
    })
}
