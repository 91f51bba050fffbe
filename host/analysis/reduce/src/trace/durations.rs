//! Costs without timestamps, laid end to end on tracks whose names say so.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;

use wmk_plugin_api::{Capture, NONE, Profile, Subject, TimeBasis, Totals};

use super::spans::CYCLES_NOTE;
use super::writer::{Thread, Writer, push_argument};

const END_TO_END: &str = "durations only, laid end to end";

/// One track of costs that can be added up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CostTrack {
    /// A scope's depth; none for operators.
    level: Option<u32>,
    is_total: bool,
    is_estimated: bool,
    in_cycles: bool,
}

impl CostTrack {
    fn name(self) -> String {
        let subjects = self.level.map_or("Operators".to_owned(), |level| format!("Scopes at depth {level}"));
        let notes = [
            (true, END_TO_END),
            (self.is_total, "all calls summed"),
            (self.is_estimated, "estimated"),
            (self.in_cycles, CYCLES_NOTE),
        ];
        let notes: Vec<_> = notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| *note).collect();
        format!("{subjects} ({})", notes.join("; "))
    }
}

struct CostTracks<'a> {
    profile: &'a Profile,
    scope_levels: Vec<u32>,
    /// Each track's thread, and where its last slice ended.
    ends: BTreeMap<CostTrack, (Thread, u64)>,
    arguments: Vec<u8>,
}

pub fn write(writer: &mut Writer, capture: &Capture) -> io::Result<()> {
    let profile = &capture.profile;
    let mut tracks =
        CostTracks { profile, scope_levels: scope_levels(profile), ends: BTreeMap::new(), arguments: Vec::new() };
    for sample in &capture.events.samples {
        let cost = (sample.time_ns.try_into().ok(), sample.cycles.try_into().ok());
        tracks.append(writer, sample.subject, cost, (sample.run != NONE).then_some(sample.run), None)?;
    }
    let scopes = (0..).map(Subject::scope).zip(profile.scopes.iter().map(|scope| &scope.totals));
    let operators = (0..).map(Subject::operator).zip(profile.operators.iter().map(|operator| &operator.totals));
    for (subject, totals) in scopes.chain(operators) {
        if let Some(Totals { calls, time_ns, cycles, .. }) = *totals {
            tracks.append(writer, subject, (time_ns, cycles), None, Some(calls))?;
        }
    }
    write_steps(writer, profile)
}

impl CostTracks<'_> {
    fn append(
        &mut self,
        writer: &mut Writer,
        subject: Subject,
        (time_ns, cycles): (Option<u64>, Option<u64>),
        run: Option<u32>,
        calls: Option<u64>,
    ) -> io::Result<()> {
        let Some(duration) = time_ns.or(cycles) else { return Ok(()) };
        let operator = subject.as_operator().and_then(|index| self.profile.operators.get(index));
        let track = CostTrack {
            level: subject.as_scope().and_then(|index| self.scope_levels.get(index).copied()),
            is_total: calls.is_some(),
            is_estimated: time_ns.is_some() && operator.is_some_and(|it| it.time_basis == TimeBasis::Estimated),
            in_cycles: time_ns.is_none(),
        };
        let (thread, end) = match self.ends.entry(track) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert((writer.add_thread(&track.name())?, 0)),
        };
        self.arguments.clear();
        for (key, value) in [("run", run.map(u64::from)), ("calls", calls), ("cycles", cycles)] {
            value.inspect(|&value| push_argument(&mut self.arguments, key, value));
        }
        writer.slice(subject, *thread, (*end, duration), &self.arguments)?;
        *end = end.saturating_add(duration);
        Ok(())
    }
}

fn scope_levels(profile: &Profile) -> Vec<u32> {
    let mut levels = Vec::with_capacity(profile.scopes.len());
    for scope in &profile.scopes {
        let parent = scope.parent.and_then(Subject::as_scope).and_then(|index| levels.get(index));
        levels.push(parent.map_or(0, |level| level + 1));
    }
    levels
}

fn write_steps(writer: &mut Writer, profile: &Profile) -> io::Result<()> {
    if profile.steps.is_empty() {
        return Ok(());
    }
    let thread = writer.add_thread(&format!("Steps ({END_TO_END})"))?;
    let mut end = 0_u64;
    for step in &profile.steps {
        let parts =
            [("computing", step.computing_ns), ("communication", step.communication_ns), ("free", step.free_ns)];
        let whole = parts.iter().fold(0_u64, |sum, (_, time)| sum.saturating_add(*time));
        let name = step.name.as_ref().map_or("step".to_owned(), |name| format!("step {name}"));
        writer.named_slice(&name, "step", thread, (end, whole))?;
        for (name, time) in parts.into_iter().filter(|(_, time)| *time > 0) {
            writer.named_slice(name, "step", thread, (end, time))?;
            end = end.saturating_add(time);
        }
    }
    Ok(())
}
