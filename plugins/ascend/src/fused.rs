//! Collectives that are fused with arithmetic, such as `MoeDistributeDispatch` and `MatmulAllReduce`.
//!
//! They run on the NPU's own cores, so the vendor's step totals call them computing, although they mostly exchange data
//! and wait for other ranks.

use std::collections::BTreeMap;

use wmk_plugin_api::{Class, Finding, Operator, Profile};

use crate::tasks::{self, NO_START};

const FUSED_COMMUNICATION: &str = "fused_communication";

/// The time that some tasks cover. Tasks without a start are taken not to overlap.
#[derive(Clone, Copy, Default)]
struct Covered {
    time: i64,
    until: i64,
}

impl Covered {
    #[inline]
    fn add(&mut self, start: i64, duration: i64) {
        let end = start.saturating_add(duration);
        let uncovered = if start == NO_START { duration } else { (end - start.max(self.until)).max(0) };
        self.time = self.time.saturating_add(uncovered);
        self.until = self.until.max(end);
    }
}

/// What an operator's time is, to the vendor and in truth.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Computing,
    Fused,
    Communication,
}

impl Work {
    pub fn of(operator: &Operator) -> Self {
        match operator.class {
            Class::Communication if tasks::is_plain_collective(operator) => Self::Communication,
            Class::Communication if tasks::drives_a_collective(&operator.name) => Self::Communication,
            Class::Communication => Self::Fused,
            _ => Self::Computing,
        }
    }
}

/// What the vendor calls computing, and the part of it in which real computing goes on.
#[derive(Clone, Copy, Default)]
pub struct Computing {
    stated: Covered,
    real: Covered,
}

impl Computing {
    /// Tasks must come in order of start.
    #[inline]
    pub fn add(&mut self, work: Work, start: i64, duration: i64) {
        if work == Work::Computing {
            self.real.add(start, duration);
        }
        if work != Work::Communication {
            self.stated.add(start, duration);
        }
    }

    fn fused_share(self) -> f64 {
        if self.stated.time > 0 { 1.0 - self.real.time as f64 / self.stated.time as f64 } else { 0.0 }
    }
}

/// Moves the time in which only fused collectives ran from each step's computing to its communication. It is moved as a
/// share, so that a table with rows missing still gives a sound step.
pub fn count_as_communication(mut all: Computing, by_step: &BTreeMap<u32, Computing>, profile: &mut Profile) {
    if profile.steps.is_empty() || !profile.operators.iter().any(|operator| Work::of(operator) == Work::Fused) {
        return;
    }
    for operator in &profile.operators {
        let time = operator.totals.as_ref().and_then(|totals| totals.time_ns?.try_into().ok());
        all.add(Work::of(operator), NO_START, time.unwrap_or(0));
    }
    for step in &mut profile.steps {
        let own = step.name.as_ref().and_then(|name| by_step.get(&name.parse().ok()?));
        let moved =
            ((step.computing_ns as f64 * own.unwrap_or(&all).fused_share()).round() as u64).min(step.computing_ns);
        step.computing_ns -= moved;
        step.communication_ns += moved;
    }
    let message = format!(
        "{:.0}% of what the vendor's step totals call computing is in fused collectives, and is counted as communication",
        all.fused_share() * 100.0
    );
    let advice = "Their time includes some arithmetic, and the wait for other ranks. `--by type` lists them.";
    profile.findings.push(Finding::info(FUSED_COMMUNICATION, message, advice));
}
