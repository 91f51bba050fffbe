//! Makes one profile of a session, and of the other files that describe it.

mod executions;

use std::collections::HashMap;

use wmk_input::codes::TRUNCATED;
use wmk_plugin_api::{Device, DeviceKind, Finding, Placement, Profile, Scope, ScopeKind, Sink, Subject, Totals};

use self::executions::Builder;
use crate::log::{Backend, Execution, Load, Log, Schedule, Session};
use crate::op_trace::OpTrace;
use crate::qhas::Summary;
use crate::timeline::Timeline;
use crate::{codes, placement};

/// A session, and what was found to belong to it.
pub struct Recording<'a> {
    pub log: &'a Log,
    pub session: &'a Session,
    pub name: Option<String>,
    pub trace: Option<&'a OpTrace>,
    pub summaries: Vec<&'a Summary>,
    pub timeline: Option<Timeline>,
}

/// The part of `time_ns` that `cycles` are of `all_cycles`.
pub fn share(time_ns: u64, cycles: u64, all_cycles: u64) -> u64 {
    (u128::from(time_ns) * u128::from(cycles)).checked_div(all_cycles.into()).unwrap_or(0) as u64
}

impl Recording<'_> {
    pub fn send(mut self, sink: &mut Sink) {
        let session = self.session;
        let mut timeline = self.timeline.take();
        let mut schedule = match &timeline {
            Some(timeline) => {
                Schedule::follow(session, &timeline.calls.iter().map(|call| call.run).collect::<Vec<_>>())
            }
            None => Schedule::infer(session),
        };
        let dropped_run = schedule.drop_cut_run();
        let mut placement = match &mut timeline {
            Some(timeline) => timeline.place(self.trace),
            None => self.placement(&schedule),
        };
        placement.accelerator_nodes = self.trace.and_then(|trace| trace.supported_nodes);

        let (mut profile, mut partitions) = (Profile::default(), Vec::new());
        if let Some(mut timeline) = timeline {
            timeline.open_partitions(schedule.run_count());
            timeline.spans.into_iter().for_each(|span| _ = sink.span(span));
            profile = timeline.profile;
            partitions = timeline.calls.iter().map(|call| call.subject).collect();
        }
        profile.placement = Some(placement);
        profile.runs.count = Some(schedule.run_count());
        self.describe(&mut profile);
        self.report_losses(&mut profile, &schedule, dropped_run);
        add_loads(&mut profile, &session.loads);
        if partitions.is_empty() && schedule.graph_count() > 1 {
            let message =
                format!("Each run executes {} QNN graphs, and the log has nothing else.", schedule.graph_count());
            let advice =
                "If the CPU runs nodes between them, put ONNX Runtime's profile of the same session beside it.";
            profile.findings.push(Finding::info(codes::PARTITIONS, message, advice));
        }

        let executions = &session.executions[..schedule.runs.len()];
        let mut builder = Builder::new(&self, profile, executions, sink);
        builder.add_executions(&schedule, &partitions);
        let profile = builder.finish();
        sink.profile(profile);
    }

    fn placement(&self, schedule: &Schedule) -> Placement {
        let mut placement = Placement::default();
        placement.partitions = schedule.graph_count().try_into().ok();
        placement.fallbacks = self.trace.map(placement::refused).unwrap_or_default();
        placement
    }

    fn describe(&self, profile: &mut Profile) {
        profile.format = self.log.format.to_owned();
        profile.name.clone_from(&self.name);
        profile.sources.retain(|path| *path != self.log.path);
        profile.sources.insert(0, self.log.path.clone());
        profile.sources.extend(self.trace.into_iter().flat_map(OpTrace::files).cloned());
        profile.sources.extend(self.summaries.iter().map(|summary| summary.path.clone()));
        profile.versions.extend(self.log.versions.clone());
        let kind = match self.session.backend() {
            Backend::Htp if self.session.is_emulated() => Some(DeviceKind::Emulator),
            Backend::Htp => Some(DeviceKind::Npu),
            Backend::Cpu => Some(DeviceKind::Cpu),
            Backend::Timed => self.trace.and_then(|trace| trace.device),
        };
        profile.device = kind.map(|kind| Device::new(kind, None)).unwrap_or_default();
        if let Some(first) = self.summaries.first() {
            first.add_figures(profile);
        }
    }

    fn report_losses(&self, profile: &mut Profile, schedule: &Schedule, dropped_run: bool) {
        let (log, path) = (self.log, self.log.path.display());
        log.losses.report(&mut profile.health, &mut profile.findings);
        profile.health.unknown += log.unknown;
        if schedule.is_cut {
            profile.health.truncated = true;
            profile.findings.retain(|finding| finding.code != TRUNCATED);
            let outcome = if dropped_run { "which is left out" } else { "of which only the start is there" };
            let message = format!("{path}: the capture ends in the middle of a run, {outcome}");
            let advice = "Copy the files again, or let the program exit normally when you capture.";
            profile.findings.push(Finding::warning(TRUNCATED, message, advice));
        }
        let executions = &self.session.executions[..schedule.runs.len()];
        let lacks_cycles = |execution: &&Execution| {
            execution.is_whole() && execution.busy_cycles.is_some_and(|all| all.abs_diff(execution.cost()) > all / 100)
        };
        let mismatched = executions.iter().filter(lacks_cycles).count();
        if mismatched > 0 && log.losses.skipped() == 0 {
            let all = executions.len();
            let message = format!("{path}: in {mismatched} of {all} executions, the nodes don't add up to QNN's total");
            let advice = "Rows may have been removed or reordered. Use the file as QNN wrote it.";
            profile.findings.push(Finding::warning(codes::CYCLES_MISMATCH, message, advice));
        }
        if let [only] = executions
            && !only.is_whole()
        {
            profile.whole = only.busy_cycles.filter(|&all| all >= only.cost()).map(|all| Totals::cycles(1, all));
        }
    }
}

/// Puts QNN's compile stages within ONNX Runtime's own, where that is known.
fn add_loads(profile: &mut Profile, loads: &[Load]) {
    let outer = profile.scopes.iter().position(|scope| scope.name == "session_initialization");
    let mut indexes = HashMap::new();
    let mut add = |name: &str, parent: Option<Subject>, time_ns: u64| {
        let subject = *indexes.entry((name.to_owned(), parent)).or_insert_with(|| {
            let mut scope = Scope::new(name, ScopeKind::Load);
            scope.parent = parent;
            profile.add_scope(scope)
        });
        if let Some(scope) = profile.scope_mut(subject) {
            accumulate(&mut scope.totals, Some(time_ns), None);
        }
        subject
    };
    for load in loads {
        let parent = add(&load.name, outer.map(|index| Subject::scope(index as u32)), load.time_ns);
        load.steps.iter().for_each(|(name, time_ns)| _ = add(name, Some(parent), *time_ns));
    }
}

fn accumulate(totals: &mut Option<Totals>, time_ns: Option<u64>, cycles: Option<u64>) {
    let totals = totals.get_or_insert_default();
    let plus = |sum: Option<u64>, more: Option<u64>| more.map(|more| more.saturating_add(sum.unwrap_or(0)));
    totals.calls += 1;
    totals.time_ns = plus(totals.time_ns, time_ns);
    totals.cycles = plus(totals.cycles, cycles);
}
