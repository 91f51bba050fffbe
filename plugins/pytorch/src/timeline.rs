//! A recording as a profile: runs, host events on their threads, and kernels on their streams.
//!
//! Where the trace has device work, that is what gets ranked, and PyTorch's operators are calls on the host. Where it
//! has none, the operators themselves are ranked, by self time.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use wmk_plugin_api::{
    Attribute, Flow, NONE, Operator, Profile, Scope, ScopeKind, Sink, Span, SpanId, StringId, Subject, TimeBasis,
    Timebase, Track, TrackId, TrackKind, Value,
};

use crate::collectives::{self, Collectives};
use crate::compiling::{self, Compiles};
use crate::launches::{self, Launch};
use crate::lost::{self, Earlier, Unanswered};
use crate::memory::Levels;
use crate::nesting::Nesting;
use crate::recording::{DETAILS, HostEvent, HostKind, Recording};
use crate::steps::{self, Runs};
use crate::streams::{self, Cuts};
use crate::{explanations, findings, operators};

/// A recording, with what was worked out from it.
pub struct Timeline {
    pub recording: Recording,
    pub nesting: Nesting,
    /// One for each device event.
    pub launches: Vec<Launch>,
    pub runs: Runs,
    pub compiles: Compiles,
    pub earlier: Option<Earlier>,
    pub unseen_work: Option<Range<i64>>,
    pub unanswered: Unanswered,
    pub cuts: Cuts,
    pub memory: Levels,
}

/// Sends the events, and adds all that they refer to to `profile`.
pub fn send(recording: Recording, machine_has_gpus: bool, profile: &mut Profile, sink: &mut Sink) {
    let timeline = Timeline::of(recording);
    profile.health.dropped = timeline.unanswered.lost as u64;
    profile.findings.extend(findings::of(&timeline, machine_has_gpus));
    profile.explanations = explanations::of(&timeline);

    let mut sender =
        Sender { timeline: &timeline, profile, sink, strings: FxHashMap::default(), thread_ids: FxHashSet::default() };
    sender.send_runs();
    sender.send_host_events();
    sender.send_device_events();
    sender.send_pauses("left out for compiling", &timeline.compiles.periods);
    sender.send_pauses("work from before the trace", timeline.unseen_work.as_slice());
    if timeline.has_launches_without_kernels() {
        profile.operators.iter_mut().for_each(|operator| operator.time_basis = TimeBasis::Host);
    }
}

impl Timeline {
    fn of(mut recording: Recording) -> Self {
        let untimed = lost::remove_untimed(&mut recording);
        steps::settle(&mut recording);
        let compiles = compiling::leave_out(&mut recording);
        let cuts = streams::settle(&mut recording);
        let nesting = Nesting::of(&mut recording);
        let mut launches = launches::of(&recording, &nesting);
        let earlier = lost::remove_earlier(&mut recording, &mut launches);
        let mut unanswered = lost::unanswered(&recording, &nesting, &launches);
        unanswered.lost = unanswered.lost.max(untimed);
        let left_out = earlier.iter().map(|it| &it.period).chain(&compiles.device_work);
        let mut runs = Runs::of(&recording, &launches, &Vec::from_iter(left_out.cloned()));
        let is_explained = |unseen: &Range<i64>| runs.periods.first().is_none_or(|first| first.0 > unseen.start);
        let unseen_work = lost::unseen_work(&recording, &launches).filter(|unseen| !is_explained(unseen));
        if let Some(((start, end), unseen)) = runs.periods.first_mut().zip(unseen_work.as_ref()) {
            *start = unseen.end.min(*end);
        }
        let memory = Levels::of(&recording, recording.device.is_empty());
        Self { recording, nesting, launches, runs, compiles, earlier, unseen_work, unanswered, cuts, memory }
    }

    pub fn is_on_cpu(&self) -> bool {
        self.recording.device.is_empty()
    }

    /// The program used a GPU, but the profiler got nothing back from it.
    pub fn has_launches_without_kernels(&self) -> bool {
        let is_launch = |event: &HostEvent| {
            event.kind == HostKind::RuntimeCall && self.recording.signatures[event.signature].name.contains("Launch")
        };
        self.is_on_cpu() && self.recording.host.iter().any(is_launch)
    }

    /// The runs are sent first and the host events next, so their ids follow from their indices.
    fn id_of_host_event(&self, index: u32) -> SpanId {
        if index == NONE { SpanId::NONE } else { SpanId(self.runs.steps.len() as u32 + index) }
    }

    fn in_module(&self, mut operator: Operator, module: u32) -> Operator {
        operator.module = self.nesting.module_paths.get(module as usize).cloned();
        operator
    }
}

struct Sender<'a, 'b> {
    timeline: &'a Timeline,
    profile: &'a mut Profile,
    sink: &'a mut Sink<'b>,
    strings: FxHashMap<&'a str, StringId>,
    thread_ids: FxHashSet<&'a str>,
}

impl<'a> Sender<'a, '_> {
    fn send_runs(&mut self) {
        let runs = &self.timeline.runs;
        let Some(first) = runs.steps.first() else { return };
        self.profile.runs.count = Some(runs.steps.len() as u32);
        // A server has long been running when its profiler is started.
        let is_served = first.number.is_none() && !self.timeline.recording.serving_steps.is_empty();
        self.profile.runs.first_is_warm = is_served || first.number.is_some_and(|number| number > 0);
        let scope = self.profile.add_scope(Scope::new(if is_served { "step" } else { "ProfilerStep" }, ScopeKind::Run));
        let track = self.profile.add_track(Track::new("steps", TrackKind::Other, Timebase::Host));
        for (run, &(start, end)) in (0..).zip(&runs.periods) {
            let duration = (end - start).min(wmk_plugin_api::MAX_DURATION);
            self.sink.span(Span::new(scope, track, start, duration).in_run(run));
        }
    }

    /// They are loading to the host, which then doesn't take the hole that they leave for idle time.
    fn send_pauses(&mut self, name: &str, periods: &[Range<i64>]) {
        if periods.is_empty() {
            return;
        }
        let scope = self.profile.add_scope(Scope::new(name, ScopeKind::Load));
        let track = self.profile.add_track(Track::new(name, TrackKind::Other, Timebase::Host));
        for period in periods {
            let duration = (period.end - period.start).min(wmk_plugin_api::MAX_DURATION);
            self.sink.span(Span::new(scope, track, period.start, duration));
        }
    }

    fn send_host_events(&mut self) {
        let timeline = self.timeline;
        let Timeline { recording, nesting, runs, .. } = timeline;
        let is_on_cpu = timeline.is_on_cpu();
        let gloo = recording.signatures.values.iter().map(|signature| collectives::of_annotation(&signature.name));
        let gloo: Vec<_> = gloo.map(|kind| kind.filter(|_| is_on_cpu)).collect();
        let (mut subjects, mut scopes) = (FxHashMap::default(), FxHashMap::default());
        let (mut tracks, mut collectives) = (vec![None; recording.threads.values.len()], Collectives::default());

        for (event, place) in recording.host.iter().zip(&nesting.places) {
            let (signature, collective) = (&recording.signatures[event.signature], &gloo[event.signature as usize]);
            let is_ranked = is_on_cpu && (event.kind == HostKind::Operator || collective.is_some());
            let module = is_ranked.then_some(place.module);
            let subject: Subject = *subjects.entry((event.signature, module)).or_insert_with(|| match module {
                Some(module) => self.profile.add_operator(timeline.in_module(operators::on_cpu(signature), module)),
                None => *scopes
                    .entry(&signature.name)
                    .or_insert_with(|| self.profile.add_scope(Scope::new(&signature.name, ScopeKind::HostCall))),
            });
            self.note_memory(subject, Some(event));
            let track = *tracks[event.thread as usize].get_or_insert_with(|| self.add_thread(event.thread));
            let run = runs.at(event.start);
            let parent = if place.parent == NONE {
                self.step_around(event, run)
            } else {
                timeline.id_of_host_event(place.parent)
            };
            let span = self.sink.span(Span::new(subject, track, event.start, event.duration).in_run(run).under(parent));
            if let Some(kind) = collective {
                collectives.add(kind, runs.number(run), event.duration);
            }
            if recording.with_details {
                self.send_details(span, [("Input Dims", &*signature.dims), ("Input type", &*signature.types)]);
            }
        }
        self.profile.collectives.extend(collectives.list);
    }

    /// Memory is allocated on the host's clock, so a kernel has that of the `call` that launched it.
    fn note_memory(&mut self, subject: Subject, call: Option<&HostEvent>) {
        let call = call.filter(|_| !self.timeline.memory.is_empty());
        if let Some((call, operator)) = call.zip(self.profile.operator_mut(subject)) {
            self.timeline.memory.note(call, operator);
        }
    }

    /// On the CPU, a step holds the work of its own thread. Beside a GPU, a run's time is that of its kernels instead.
    fn step_around(&self, event: &HostEvent, run: u32) -> SpanId {
        let Runs { steps, periods } = &self.timeline.runs;
        let holds = steps.get(run as usize).zip(periods.get(run as usize)).is_some_and(|(step, &(start, end))| {
            step.thread == event.thread && start <= event.start && event.end() <= end
        });
        if holds && self.timeline.is_on_cpu() { SpanId(run) } else { SpanId::NONE }
    }

    /// A trace of several processes can repeat a thread's id, and a track's name must be unique.
    fn add_thread(&mut self, thread: u32) -> TrackId {
        let id = &self.timeline.recording.threads[thread];
        let name = if self.thread_ids.insert(id) { format!("thread {id}") } else { format!("thread {id} ({thread})") };
        let mut track = Track::new(name, TrackKind::Thread, Timebase::Host);
        track.resolution = self.timeline.nesting.resolution_ns.unsigned_abs();
        self.profile.add_track(track)
    }

    fn send_device_events(&mut self) {
        let timeline = self.timeline;
        let Timeline { recording, launches, runs, .. } = timeline;
        let kinds: Vec<_> = recording.kernels.values.iter().map(collectives::of_kernel).collect();
        let (mut subjects, mut collectives) = (FxHashMap::default(), Collectives::default());
        let mut tracks = vec![None; recording.streams.values.len()];

        for (event, launch) in recording.device.iter().zip(launches) {
            let signature = recording.host.get(launch.operator as usize).map(|operator| operator.signature);
            let subject =
                *subjects.entry((event.kernel, signature, launch.module, launch.is_main)).or_insert_with(|| {
                    let launched_by = signature.map(|signature| &recording.signatures[signature]);
                    let operator = operators::on_gpu(&recording.kernels[event.kernel], launched_by, launch.is_main);
                    self.profile.add_operator(timeline.in_module(operator, launch.module))
                });
            self.note_memory(subject, recording.host.get(launch.operator as usize));
            let track = *tracks[event.stream as usize].get_or_insert_with(|| self.add_stream(event.stream));
            let run = runs.of_launch(recording, launch).unwrap_or_else(|| runs.at(event.start));
            let span = self.sink.span(Span::new(subject, track, event.start, event.duration).in_run(run));
            if launch.call != NONE {
                self.sink.flow(Flow::new(timeline.id_of_host_event(launch.call), span));
            }
            if let Some(kind) = &kinds[event.kernel as usize] {
                collectives.add(kind, runs.number(run), event.duration);
            }
            if let Some(values) = recording.details.values.get(event.details as usize) {
                self.send_details(span, DETAILS.into_iter().zip(values.iter().map(String::as_str)));
            }
        }
        self.profile.collectives.extend(collectives.list);
    }

    /// A stream is the nearest that a trace comes to the device's queue.
    fn add_stream(&mut self, stream: u32) -> TrackId {
        let stream = &self.timeline.recording.streams[stream];
        let device = format!("GPU {}", stream.device);
        let mut track = Track::new(format!("{device} stream {}", stream.id), TrackKind::Queue, Timebase::Device);
        track.device = Some(device);
        self.profile.add_track(track)
    }

    fn send_details(&mut self, span: SpanId, details: impl IntoIterator<Item = (&'a str, &'a str)>) {
        for (key, text) in details.into_iter().filter(|(_, text)| !text.is_empty()) {
            let value = text.parse().map_or_else(|_| Value::Text(self.string(text)), Value::Unsigned);
            let key = self.string(key);
            self.sink.attribute(Attribute::new(span, key, value));
        }
    }

    /// A reformatted file has line breaks inside its arrays.
    fn string(&mut self, text: &'a str) -> StringId {
        let on_one_line =
            || text.split_whitespace().collect::<Vec<_>>().join(" ").replace("[ ", "[").replace(" ]", "]");
        *self.strings.entry(text).or_insert_with(|| self.profile.add_string(on_one_line()))
    }
}
