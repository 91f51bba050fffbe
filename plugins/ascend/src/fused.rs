//! Collectives that are fused with arithmetic, such as `MoeDistributeDispatch` and `MatmulAllReduce`.
//!
//! They run on the NPU's own cores, so the vendor's step totals call them computing, although they mostly exchange data
//! and wait for other ranks.

use std::collections::BTreeMap;

use wmk_plugin_api::{Class, Finding, Operator, Profile, Subject};

use crate::tasks::{self, NO_START, Task, Tasks};

const FUSED_COMMUNICATION: &str = "fused_communication";

/// The time that some tasks cover. Tasks without a start are taken not to overlap.
#[derive(Clone, Copy, Default)]
struct Covered {
    time: f64,
    until: i64,
}

impl Covered {
    /// Tasks must come in order of start.
    fn add(&mut self, start: i64, duration: i64) {
        let end = start.saturating_add(duration);
        self.time += if start == NO_START { duration } else { (end - start.max(self.until)).max(0) } as f64;
        self.until = self.until.max(end);
    }
}

/// What the vendor calls computing, and the part of it in which real computing goes on.
#[derive(Clone, Copy, Default)]
struct Computing {
    stated: Covered,
    real: Covered,
}

impl Computing {
    fn add(&mut self, operator: &Operator, start: i64, duration: i64) {
        if operator.class != Class::Communication {
            self.real.add(start, duration);
        }
        if operator.class != Class::Communication || is_fused(operator) {
            self.stated.add(start, duration);
        }
    }

    fn fused_share(self) -> f64 {
        if self.stated.time > 0.0 { 1.0 - self.real.time / self.stated.time } else { 0.0 }
    }
}

fn is_fused(operator: &Operator) -> bool {
    operator.class == Class::Communication
        && !tasks::is_plain_collective(operator)
        && !tasks::drives_a_collective(&operator.name)
}

/// Moves the time in which only fused collectives ran from each step's computing to its communication. It is moved as a
/// share, so that a table with rows missing still gives a sound step.
pub fn count_as_communication(tasks: &Tasks, subjects: &[Option<Subject>], profile: &mut Profile) {
    if profile.steps.is_empty() || !profile.operators.iter().any(is_fused) {
        return;
    }
    let (mut all, mut by_step) = (Computing::default(), BTreeMap::<u32, Computing>::new());
    for &Task { start, duration, signature, step, .. } in &tasks.list {
        let Some(index) = subjects[signature as usize].and_then(Subject::as_operator) else { continue };
        all.add(&profile.operators[index], start, duration);
        by_step.entry(step).or_default().add(&profile.operators[index], start, duration);
    }
    for operator in &profile.operators {
        let time = operator.totals.as_ref().and_then(|totals| totals.time_ns?.try_into().ok());
        all.add(operator, NO_START, time.unwrap_or(0));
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
