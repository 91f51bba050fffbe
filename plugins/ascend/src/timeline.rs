//! One device's tasks as operators and spans. They are sent in order of time, in any number of batches.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wmk_plugin_api::{Attribute, Flow, NONE, Profile, Sample, Sink, Span, StringId, Subject, Value};

use crate::communication;
use crate::fused::{self, Computing, Work};
use crate::lanes::Lanes;
use crate::tasks::{self, DETAILS, NO_START, Task, Tasks};

/// What the tasks of one signature are calls of.
#[derive(Clone, Copy)]
struct Callee {
    subject: Subject,
    work: Work,
    is_hcom: bool,
    /// A collective can be listed twice: as itself, and as the `AivKernel` or `AicpuKernel` inside it that drives it.
    is_driver: bool,
}

/// What is kept of the tasks that have been sent.
#[derive(Default)]
pub struct Timeline {
    /// Only its operators, scopes, tracks and strings.
    profile: Profile,
    /// By signature; none for another device's.
    callees: Vec<Option<Callee>>,
    lanes: Lanes,
    detail_keys: Option<[StringId; 3]>,
    /// Each marked step is a run. These are their numbers, in order.
    steps: Vec<u32>,
    computing_by_run: Vec<Computing>,
    computing: Computing,
    /// Each call that communicated, with its duration.
    exchanges: Vec<(Subject, i64)>,
    last_hcom: Option<Task>,
    /// A task that starts by this time would have changed what has been sent.
    settled_until: Option<i64>,
}

impl Timeline {
    /// Makes operators of the new signatures, in alphabetical order, if `is_wanted` accepts their devices.
    pub fn add_operators(&mut self, tasks: &Tasks, is_wanted: impl Fn(Option<u32>) -> bool) {
        let mut new = Vec::from_iter(tasks.signatures.iter().zip(0..).skip(self.callees.len()));
        new.sort_unstable();
        self.callees.resize(tasks.signatures.len(), None);
        for (signature, number) in new.into_iter().filter(|(signature, _)| is_wanted(tasks::device(signature))) {
            let operator = tasks::operator_of_signature(signature);
            let work = Work::of(&operator);
            let is_hcom = operator.name.starts_with("hcom_");
            let is_driver = work == Work::Communication && tasks::drives_a_collective(&operator.name);
            let subject = self.profile.add_operator(operator);
            self.callees[number] = Some(Callee { subject, work, is_hcom, is_driver });
        }
    }

    /// How many of `ordered` can be sent, provided that the tasks still to be read go on in order.
    pub fn count_settled(&self, ordered: &[Task]) -> usize {
        let mut count = 0;
        let mut until = None;
        for (position, task) in ordered.iter().enumerate() {
            if Some(task.start) > until {
                count = position;
            }
            until = until.max(Some(self.settled_at(task)));
        }
        count
    }

    /// A task can be sent once all that start by this time are known.
    #[inline]
    fn settled_at(&self, task: &Task) -> i64 {
        if self.callee(task).is_some_and(|callee| callee.is_driver) { middle(task) } else { task.start }
    }

    /// Whether `task` may come after those that have been sent.
    #[inline]
    pub fn can_take(&self, task: &Task) -> bool {
        let keeps_run_numbers = self.steps.last() <= Some(&task.step) || self.steps.binary_search(&task.step).is_ok();
        Some(task.start) > self.settled_until && keeps_run_numbers
    }

    #[inline]
    fn callee(&self, task: &Task) -> Option<Callee> {
        self.callees[task.signature as usize]
    }

    /// Sends those of the first `count` tasks that are this device's.
    pub fn send(&mut self, tasks: &Tasks, count: usize, sink: &mut Sink) {
        let batch = &tasks.list[..count];
        self.add_steps(batch);
        if !tasks.details.is_empty() {
            self.detail_keys.get_or_insert_with(|| DETAILS.map(|key| self.profile.add_string(key)));
        }
        let is_hcom = |task: &&Task| self.callee(task).is_some_and(|callee| callee.is_hcom);
        let hcom = Vec::from_iter(self.last_hcom.iter().chain(batch.iter().filter(is_hcom)).copied());
        self.last_hcom = hcom.last().copied();
        // The latest step and its run, which most often are the next task's too.
        let (mut step, mut run) = (NONE, NONE);
        let mut settled_until = self.settled_until;
        for task in batch {
            let Some(callee) = self.callee(task) else { continue };
            if task.step != step {
                step = task.step;
                run = self.steps.binary_search(&step).map_or(NONE, |run| run as u32);
            }
            self.computing.add(callee.work, task.start, task.duration);
            if let Some(of_run) = self.computing_by_run.get_mut(run as usize) {
                of_run.add(callee.work, task.start, task.duration);
            }
            let is_echo = callee.is_driver && is_inside_one(task, &hcom);
            if callee.work != Work::Computing && !is_echo {
                self.exchanges.push((callee.subject, task.duration));
            }
            settled_until = settled_until.max(Some(self.settled_at(task)));
            if task.start == NO_START {
                sink.sample(Sample::time(callee.subject, task.duration).in_run(run));
                continue;
            }
            let track = self.lanes.stream(task.stream, callee.work != Work::Computing, &mut self.profile);
            let mut span = Span::new(callee.subject, track, task.start, task.duration).in_run(run);
            span.flags = if is_echo { Span::ECHO } else { 0 };
            let span = sink.span(span);
            if let Some(Some(launch)) = tasks.launches.get(task.row as usize) {
                let from = self.lanes.launch(launch, &mut self.profile, sink);
                sink.flow(Flow::new(from, span));
            }
            if let (Some(keys), Some(values)) = (self.detail_keys, tasks.details.get(task.row as usize)) {
                for (key, value) in keys.into_iter().zip(values).filter_map(|(key, value)| Some((key, (*value)?))) {
                    sink.attribute(Attribute::new(span, key, Value::Unsigned(value)));
                }
            }
        }
        self.settled_until = settled_until;
    }

    fn add_steps(&mut self, batch: &[Task]) {
        let mut previous = NONE;
        let steps = batch.iter().filter(|task| self.callee(task).is_some()).map(|task| task.step);
        let changes = Vec::from_iter(steps.filter(|&step| std::mem::replace(&mut previous, step) != step));
        self.steps.extend(changes.into_iter().filter(|&step| step != NONE));
        self.steps.sort();
        self.steps.dedup();
        self.computing_by_run.resize(self.steps.len(), Computing::default());
    }

    /// Adds what the tasks show to the rest of their device's profile.
    pub fn finish(mut self, tasks: &Tasks, profile: &mut Profile) {
        if tasks.rows > 0 {
            self.add_metrics(tasks);
            profile.metrics.extend(tasks.counters.iter().map(|counter| counter.metric.clone()));
            profile.findings.extend(tasks.implausible.finding());
            profile.runs.count = (!self.steps.is_empty()).then_some(self.steps.len() as u32);
            // Steps count from 0, so a later first one follows steps that the profiler's schedule left out.
            profile.runs.first_is_warm = self.steps.first().is_some_and(|&first| first > 0);
            if profile.collectives.is_empty() {
                self.list_collectives(profile);
            }
            profile.operators = self.profile.operators;
            profile.scopes = self.profile.scopes;
            profile.tracks = self.profile.tracks;
            profile.strings = self.profile.strings;
        }
        let by_step: BTreeMap<_, _> = self.steps.into_iter().zip(self.computing_by_run).collect();
        fused::count_as_communication(self.computing, &by_step, profile);
    }

    fn add_metrics(&mut self, tasks: &Tasks) {
        for (callee, signature) in self.callees.iter().zip(0..) {
            let Some(operator) = callee.and_then(|callee| self.profile.operator_mut(callee.subject)) else { continue };
            let sums = tasks.counters.iter().zip(tasks.sums(signature));
            let means = sums.filter_map(|(counter, sum)| Some((counter.metric.name.clone(), sum.mean()?)));
            operator.metrics = means.collect();
        }
    }

    fn list_collectives(&self, profile: &mut Profile) {
        let mut occurrences: FxHashMap<Subject, u64> = FxHashMap::default();
        for &(subject, duration) in &self.exchanges {
            let name = self.profile.name_of(subject).unwrap_or_default();
            let count = occurrences.entry(subject).or_default();
            *count += 1;
            let collective = communication::collective(format!("{name}#{count}"), name, duration.unsigned_abs());
            profile.collectives.push(collective);
        }
    }
}

/// Whether a task's middle lies in the last of `others` to have started by then.
fn is_inside_one(task: &Task, others: &[Task]) -> bool {
    let started = &others[..others.partition_point(|other| other.start <= middle(task))];
    started.last().is_some_and(|other| middle(task) <= other.start + other.duration)
}

fn middle(task: &Task) -> i64 {
    task.start + task.duration / 2
}
