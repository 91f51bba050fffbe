//! The pass that finds when each track, queue and device was busy.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wmk_plugin_api::{NONE, ScopeKind, Span, SpanId, Timebase, TrackId, TrackKind};

use super::costs::Costs;
use super::exposure::{Exposure, Hidden};
use super::run_edges::RunEdges;
use super::trains::Train;
use super::union::Union;
use super::view::{CYCLES, Placed, TIME, View, measure_of};
use crate::report::{Measure, Nanos, Queue, Shares, Track};
use crate::stats;

const LONGEST_GAPS: usize = 10;

/// Operator spans that share a queue or a device, taken in order of start.
#[derive(Clone, Copy, Default)]
pub struct Lane {
    pub dispatches: u64,
    pub busy: Union,
    gaps: u64,
    idle: u64,
    longest_gap: u64,
    /// The run of the span that reaches furthest.
    run: u32,
}

/// A stretch with no operator running, between the spans with these ids.
pub struct Hole {
    pub length: u64,
    pub before: usize,
    pub after: usize,
}

/// What makes a stretch without operators no gap.
#[derive(Clone, Copy)]
struct Pauses {
    /// wmk made the runs, so the time between two is its own.
    is_live: bool,
    /// Where the latest loading or compiling ended.
    loaded: i64,
}

#[derive(Clone, Default)]
struct TrackUse {
    events: u64,
    busy: Union,
    queue: Lane,
    /// Its place among the devices, unless the host timed it.
    device: Option<usize>,
    /// The end of the last dispatch of the submissions that have begun.
    submitted_until: Option<i64>,
    idle_in_submissions: u64,
}

pub struct Activity {
    /// In the plugin's order.
    tracks: Vec<TrackUse>,
    /// By name and measure.
    pub devices: Vec<(String, Measure, Lane)>,
    /// All devices together, by measure.
    pub overall: [Lane; 2],
    /// Like `overall`, by class.
    exposure: [Exposure; 2],
    /// Of the spans in runs, in nanoseconds.
    pub hidden: Hidden,
    edges: RunEdges,
    /// The longest in nanoseconds, longest first.
    pub holes: Vec<Hole>,
    pauses: Pauses,
    /// The id of the span that reaches furthest in nanoseconds.
    last_to_end: usize,
}

impl Lane {
    /// Returns the idle time before `span`.
    #[inline(always)]
    fn add(&mut self, span: &Span, pauses: Pauses) -> u64 {
        let is_after_gap = self.dispatches > 0 && span.start > self.busy.reach;
        let is_between_runs = span.run != self.run || span.run == NONE;
        let is_pause = (pauses.is_live && is_between_runs) || (span.run != NONE && pauses.loaded > self.busy.reach);
        let gap = if is_after_gap && !is_pause { span.start.abs_diff(self.busy.reach) } else { 0 };
        self.dispatches += 1;
        self.gaps += u64::from(gap > 0);
        self.idle += gap;
        self.longest_gap = self.longest_gap.max(gap);
        if span.end() > self.busy.reach {
            self.run = span.run;
        }
        self.busy.add(span.start, span.end());
        gap
    }

    fn extend(&mut self, train: &Train) {
        self.dispatches += train.len() as u64;
        self.gaps += train.gaps;
        self.idle += train.idle;
        self.longest_gap = self.longest_gap.max(train.longest_gap);
        self.busy.extend(train);
    }

    pub fn span(&self) -> u64 {
        self.busy.length + self.idle
    }
}

impl Pauses {
    /// Whether no stretch after `span` is one, for as long as its run's operators follow it.
    fn are_over_after(self, span: &Span) -> bool {
        if span.run == NONE { !self.is_live } else { self.loaded <= span.end() }
    }
}

impl TrackUse {
    #[inline(always)]
    fn add_event(&mut self, span: &Span) {
        self.events += 1;
        self.busy.add(span.start, span.end());
    }

    /// Takes a gap of the queue that began at `from`.
    #[inline(always)]
    fn add_gap(&mut self, from: i64, gap: u64) {
        if let Some(until) = self.submitted_until.filter(|&until| until > from) {
            self.idle_in_submissions += gap.min(until.abs_diff(from));
        }
    }
}

impl Activity {
    pub fn new(view: &View, is_live: bool) -> Self {
        let mut activity = Self::idle(view, is_live);
        for leader in view.leaders() {
            let has_lead = activity.add(view, &leader);
            if let Some(train) = leader.train
                && !activity.add_whole(view, &leader, train, has_lead)
            {
                leader.followers().for_each(|car| _ = activity.add(view, &car));
            }
        }
        if let Lane { busy, run, dispatches: 1.., .. } = activity.overall[TIME] {
            activity.edges.add_pause(busy.reach..i64::MAX, run, NONE);
        }
        for sample in &view.events.counters {
            let track = &mut activity.tracks[sample.track.0 as usize];
            track.events += 1;
            track.busy.reach = track.busy.reach.max(sample.time);
        }
        activity
    }

    /// Returns whether the span is a device's work that reaches further than any before it.
    #[inline(always)]
    fn add(&mut self, view: &View, placed: &Placed) -> bool {
        let span = &placed.span;
        let track = &mut self.tracks[span.track.0 as usize];
        track.add_event(span);
        match view.scope_kind(span.subject).filter(|_| view.measure(span.track) == Measure::TimeNs) {
            Some(ScopeKind::Run) if view.counts(span) => self.edges.add_run(span),
            Some(ScopeKind::Load) => self.pauses.loaded = self.pauses.loaded.max(span.end()),
            _ => {}
        }
        let (Some(device), Some(class)) = (track.device, view.class(span.subject)) else { return false };
        if !view.counts(span) {
            return false;
        }

        let queue_reach = track.queue.busy.reach;
        let gap = track.queue.add(span, self.pauses);
        track.add_gap(queue_reach, gap);
        track.submitted_until = track.submitted_until.max(submission_end(view, span.parent));

        let (_, measure, lane) = &mut self.devices[device];
        lane.add(span, self.pauses);
        let measure = *measure as usize;
        self.exposure[measure].add(span, class);
        let Lane { busy: Union { reach, .. }, run, dispatches, .. } = self.overall[measure];
        let length = self.overall[measure].add(span, self.pauses);
        let reaches_furthest = span.end() > reach;
        if measure == TIME {
            if length == 0 && span.start > reach {
                let ended = if dispatches > 0 && run != span.run { run } else { NONE };
                self.edges.add_pause(reach..span.start, ended, span.run);
            }
            if span.run != NONE {
                self.hidden.add(span, class, placed.own());
            }
            keep_if_long(&mut self.holes, Hole { length, before: self.last_to_end, after: placed.id });
            self.last_to_end = if reaches_furthest { placed.id } else { self.last_to_end };
        }
        reaches_furthest
    }

    /// Adds a train in one step, by its sums. Returns false, and adds nothing, if its cars must be seen one by one.
    fn add_whole(&mut self, view: &View, leader: &Placed, train: &Train, has_lead: bool) -> bool {
        let span = &leader.span;
        let track = &mut self.tracks[span.track.0 as usize];
        let device = track.device.filter(|_| view.counts(span));
        if let Some((device, class)) = device.zip(view.class(span.subject)) {
            let (_, measure, lane) = &mut self.devices[device];
            let measure = *measure as usize;
            let submitted_until = track.submitted_until.filter(|&until| until > span.end());
            let is_uniform = has_lead
                && self.pauses.are_over_after(span)
                && submitted_until.is_none_or(|until| until >= train.last_start)
                && (measure != TIME || !is_long(&self.holes, train.longest_gap))
                && view.all_are(leader.cars, class);
            if !is_uniform {
                return false;
            }
            track.idle_in_submissions += submitted_until.map_or(0, |_| train.idle);
            for lane in [&mut track.queue, lane, &mut self.overall[measure]] {
                lane.extend(train);
            }
            self.exposure[measure].extend(train, class);
            if measure == TIME {
                self.last_to_end = leader.id + train.len();
            }
            if measure == TIME && span.run != NONE {
                self.hidden.extend(train, class);
            }
        }
        track.events += train.len() as u64;
        track.busy.add_cars(span, train, leader.cars);
        true
    }

    fn idle(view: &View, is_live: bool) -> Self {
        let tracks = &view.profile.tracks;
        let device_of = |track: &wmk_plugin_api::Track| {
            let name = track.device.as_ref().or(view.profile.device.name.as_ref());
            let name = name.map_or("device", String::as_str).to_owned();
            (track.timebase != Timebase::Host).then_some((name, measure_of(track)))
        };
        let mut devices: BTreeMap<_, usize> = tracks.iter().filter_map(device_of).map(|key| (key, 0)).collect();
        devices.values_mut().enumerate().for_each(|(place, value)| *value = place);
        let unused = |track| TrackUse { device: device_of(track).map(|key| devices[&key]), ..TrackUse::default() };
        Self {
            tracks: tracks.iter().map(unused).collect(),
            devices: devices.into_keys().map(|(name, measure)| (name, measure, Lane::default())).collect(),
            overall: Default::default(),
            exposure: Default::default(),
            hidden: Hidden::default(),
            edges: RunEdges::default(),
            holes: Vec::new(),
            pauses: Pauses { is_live: is_live && view.runs.are_marked(), loaded: i64::MIN },
            last_to_end: 0,
        }
    }

    /// The shares, and the part of the computing share in which only copies ran. They come from the vendor's step
    /// totals, else from the union of the device's spans if those hold most of the operators' cost.
    pub fn shares(&self, view: &View, costs: &Costs) -> (Option<Shares>, Option<f64>) {
        let (_, steps) = view.runs.split_steps(&view.profile.steps);
        let of_steps = [
            stats::sum(steps.iter().map(|step| step.computing_ns)),
            stats::sum(steps.iter().map(|step| step.communication_ns)),
            stats::sum(steps.iter().map(|step| step.free_ns)),
        ];
        let of_spans = |measure: usize| {
            let exposure = &self.exposure[measure];
            let at_edges = if measure == TIME { self.edges.idle() } else { 0 };
            let parts = [exposure.computing(), exposure.communicating(), self.overall[measure].idle + at_edges];
            let copying = stats::ratio(exposure.copying() as f64, exposure.computing() as f64);
            (costs.without_timestamps(view, measure) <= costs.in_spans[measure]).then_some((parts, copying))
        };
        let mut sources = [Some((of_steps, None)), of_spans(TIME), of_spans(CYCLES)].into_iter().flatten();
        // A simulator's schedule has no host to wait for, so its shares would say nothing.
        let found = sources.find(|(parts, _)| *parts != [0; 3] && !view.profile.device.simulated);
        let Some((parts, copying)) = found else { return (None, None) };
        let whole: f64 = parts.iter().map(|&part| part as f64).sum();
        (Some(Shares::rounded(parts.map(|part| part as f64 * 100.0 / whole))), copying)
    }

    /// How long any operator but communication was running, by true timestamps.
    pub fn computing_ns(&self) -> u64 {
        self.exposure[TIME].computing()
    }

    /// How long only copies ran, if true timestamps show that.
    pub fn copying_ns(&self) -> Option<Nanos> {
        (self.overall[TIME].dispatches > 0).then(|| Nanos(self.exposure[TIME].copying()))
    }

    /// From the first event to the last end, in nanoseconds if any event has them.
    pub fn duration(&self, view: &View) -> u64 {
        let used = (0..).map(TrackId).zip(&self.tracks).filter(|(_, used)| used.events > 0);
        let ends = used.map(|(track, used)| (Reverse(view.measure(track)), view.since_origin(track, used.busy.reach)));
        ends.max().map_or(0, |(_, end)| end)
    }

    pub fn queues(&self, view: &View) -> Vec<Queue> {
        let tracks = view.numbering.tracks.iter().map(|&index| (&view.profile.tracks[index], &self.tracks[index]));
        tracks
            .filter(|(track, used)| track.timebase == Timebase::Device && used.queue.dispatches > 0)
            .map(|(track, used)| Queue {
                name: track.name.clone(),
                dispatches: used.queue.dispatches,
                submissions: track.submissions,
                span_ns: Nanos(used.queue.span()),
                busy_ns: Nanos(used.queue.busy.length),
                gaps: used.queue.gaps,
                gap_ns: Nanos(used.queue.idle),
                max_gap_ns: Nanos(used.queue.longest_gap),
                gap_in_submissions_ns: used.submitted_until.map(|_| Nanos(used.idle_in_submissions)),
            })
            .collect()
    }

    pub fn tracks(&self, view: &View) -> Vec<Track> {
        let tracks = view.numbering.tracks.iter().map(|&index| (&view.profile.tracks[index], &self.tracks[index]));
        tracks
            .map(|(track, used)| Track {
                name: track.name.clone(),
                kind: track.kind,
                timebase: track.timebase,
                unit: track.unit.clone(),
                events: used.events,
                busy: (track.kind != TrackKind::Counter).then_some(used.busy.length),
            })
            .collect()
    }
}

#[inline(always)]
fn is_long(holes: &[Hole], length: u64) -> bool {
    length > holes.get(LONGEST_GAPS - 1).map_or(0, |last| last.length)
}

#[inline(always)]
fn keep_if_long(holes: &mut Vec<Hole>, hole: Hole) {
    if is_long(holes, hole.length) {
        holes.insert(holes.partition_point(|other| other.length >= hole.length), hole);
        holes.truncate(LONGEST_GAPS);
    }
}

/// Where the last child of `parent` ends, if that is a submission.
fn submission_end(view: &View, parent: SpanId) -> Option<i64> {
    let position = view.events.position(parent)?;
    let is_submission = view.scope_kind(view.events.spans[position].subject) == Some(ScopeKind::Execute);
    view.nesting.children(position).filter(|_| is_submission).map(|children| children.costly.reach)
}
