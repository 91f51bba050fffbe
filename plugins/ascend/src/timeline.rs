//! Tasks as operators, tracks and spans.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wmk_plugin_api::{
    Attribute, Class, Flow, NONE, Profile, Sample, Scope, ScopeKind, Sink, Span, SpanId, Subject, Timebase, Track,
    TrackId, TrackKind, Value,
};

use crate::communication;
use crate::tasks::{self, DETAILS, Launch, NO_START, Task, Tasks};

/// Numbers the signatures in alphabetical order and sorts the tasks by time, so that row order changes nothing.
/// Gives the signatures in their new order, each with its old number.
pub fn sort(tasks: &mut Tasks) -> Vec<(Box<str>, u32)> {
    let mut signatures: Vec<_> = std::mem::take(&mut tasks.signatures).into_iter().collect();
    signatures.sort_unstable();
    let mut renumbered = vec![0; signatures.len()];
    for (new, (_, old)) in (0..).zip(&signatures) {
        renumbered[*old as usize] = new;
    }
    tasks.list.iter_mut().for_each(|task| task.signature = renumbered[task.signature as usize]);
    // Without start times, the file's order is the best guess at the order of execution.
    if tasks.list.iter().any(|task| task.start != NO_START) {
        tasks.list.sort_unstable();
    }
    signatures
}

/// Adds the operators of the devices that `is_wanted` accepts to `profile`. Gives the operator of each such signature.
pub fn add_operators(
    tasks: &Tasks,
    signatures: &[(Box<str>, u32)],
    is_wanted: impl Fn(Option<u32>) -> bool,
    profile: &mut Profile,
) -> Vec<Option<Subject>> {
    let add = |(signature, old): &(Box<str>, u32)| {
        is_wanted(tasks::device(signature)).then(|| {
            let mut operator = tasks::operator_of_signature(signature);
            let means = tasks.counters.iter().zip(tasks.sums(*old));
            operator.metrics =
                means.filter_map(|(counter, sum)| Some((counter.metric.name.clone(), sum.mean()?))).collect();
            profile.add_operator(operator)
        })
    };
    signatures.iter().map(add).collect()
}

/// Sends the tasks whose signatures have an operator in `subjects`.
pub fn send(tasks: &Tasks, subjects: &[Option<Subject>], profile: &mut Profile, sink: &mut Sink) {
    let is_communication = |subject: Subject| {
        subject.as_operator().is_some_and(|index| profile.operators[index].class == Class::Communication)
    };
    let subjects: Vec<_> = subjects.iter().map(|subject| subject.map(|it| (is_communication(it), it))).collect();
    let wanted = || tasks.list.iter().filter_map(|task| Some((task, subjects[task.signature as usize]?)));
    profile.metrics.extend(tasks.counters.iter().map(|counter| counter.metric.clone()));
    profile.findings.extend(tasks.implausible.finding());

    let steps = mark_runs(wanted().map(|(task, _)| task.step), profile);
    let needs_collectives = profile.collectives.is_empty();
    let keys = (!tasks.details.is_empty()).then(|| DETAILS.map(|key| profile.add_string(key)));
    let mut lanes = Lanes::default();
    let has_drivers = profile.operators.iter().any(|operator| tasks::drives_a_collective(&operator.name));
    let hcom: Vec<&Task> = wanted()
        .take_while(|_| has_drivers)
        .filter(|(_, (communicates, subject))| *communicates && is_hcom(profile, *subject))
        .map(|(task, _)| task)
        .collect();
    let mut occurrences: FxHashMap<Subject, u64> = FxHashMap::default();

    for (task, (communicates, subject)) in wanted() {
        let run = steps.binary_search(&task.step).map_or(NONE, |run| run as u32);
        let is_echo = communicates && repeats_a_collective(task, profile.name_of(subject), &hcom);
        if communicates && needs_collectives && !is_echo {
            let (name, count) = (profile.name_of(subject).unwrap_or_default(), occurrences.entry(subject).or_default());
            *count += 1;
            let collective = communication::collective(format!("{name}#{count}"), name, task.duration.unsigned_abs());
            profile.collectives.push(collective);
        }
        if task.start == NO_START {
            sink.sample(Sample::time(subject, task.duration).in_run(run));
            continue;
        }
        let mut span =
            Span::new(subject, lanes.stream(task.stream, communicates, profile), task.start, task.duration).in_run(run);
        span.flags = if is_echo { Span::ECHO } else { 0 };
        let span = sink.span(span);
        if let Some(Some(launch)) = tasks.launches.get(task.row as usize) {
            let from = lanes.launch(launch, profile, sink);
            sink.flow(Flow::new(from, span));
        }
        if let (Some(keys), Some(values)) = (keys, tasks.details.get(task.row as usize)) {
            for (key, value) in keys.into_iter().zip(values).filter_map(|(key, value)| Some((key, (*value)?))) {
                sink.attribute(Attribute::new(span, key, Value::Unsigned(value)));
            }
        }
    }
}

/// Each marked step is a run. Gives the steps' numbers in order.
fn mark_runs(steps: impl Iterator<Item = u32>, profile: &mut Profile) -> Vec<u32> {
    let mut previous = NONE;
    let changes = steps.filter(|&step| std::mem::replace(&mut previous, step) != step && step != NONE);
    let steps: Vec<u32> = changes.collect::<BTreeSet<_>>().into_iter().collect();
    profile.runs.count = (!steps.is_empty()).then_some(steps.len() as u32);
    // Steps count from 0, so a later first one follows steps that the profiler's schedule left out.
    profile.runs.first_is_warm = steps.first().is_some_and(|&first| first > 0);
    steps
}

fn is_hcom(profile: &Profile, subject: Subject) -> bool {
    profile.name_of(subject).is_some_and(|name| name.starts_with("hcom_"))
}

/// A collective can be listed twice: as itself, and as the `AivKernel` or `AicpuKernel` inside it that drives it.
fn repeats_a_collective(task: &Task, name: Option<&str>, hcom: &[&Task]) -> bool {
    let middle = task.start + task.duration / 2;
    let started = &hcom[..hcom.partition_point(|outer| outer.start <= middle)];
    name.is_some_and(tasks::drives_a_collective)
        && started.last().is_some_and(|outer| middle <= outer.start + outer.duration)
}

#[derive(Default)]
struct Lanes {
    streams: FxHashMap<(u32, bool), TrackId>,
    /// The last task's, which is most often the next one's too.
    latest_stream: Option<((u32, bool), TrackId)>,
    threads: FxHashMap<u32, TrackId>,
    calls: FxHashMap<String, Subject>,
    /// One call can queue several tasks.
    launches: FxHashMap<(u32, i64), SpanId>,
}

impl Lanes {
    /// A stream is the device's queue. A collective uses several, so the table gives it no stream's id.
    #[inline]
    fn stream(&mut self, id: u32, communicates: bool, profile: &mut Profile) -> TrackId {
        let key = (id, communicates && id == NONE);
        if let Some((_, track)) = self.latest_stream.filter(|&(latest, _)| latest == key) {
            return track;
        }
        let track = *self.streams.entry(key).or_insert_with(|| {
            let name = match (id, communicates) {
                (NONE, true) => "communication".to_owned(),
                (NONE, false) => "compute".to_owned(),
                _ => format!("stream {id}"),
            };
            profile.add_track(Track::new(name, TrackKind::Queue, Timebase::Device))
        });
        self.latest_stream = Some((key, track));
        track
    }

    fn launch(&mut self, launch: &Launch, profile: &mut Profile, sink: &mut Sink) -> SpanId {
        *self.launches.entry((launch.thread, launch.start)).or_insert_with(|| {
            let thread = || Track::new(format!("thread {}", launch.thread), TrackKind::Thread, Timebase::Host);
            let track = *self.threads.entry(launch.thread).or_insert_with(|| profile.add_track(thread()));
            let call = self.calls.entry(launch.name.clone());
            let call = *call.or_insert_with_key(|name| profile.add_scope(Scope::new(name, ScopeKind::HostCall)));
            sink.span(Span::new(call, track, launch.start, launch.duration))
        })
    }
}
