//! A capture with its events in order, which every pass reads.

use std::ops::Range;

use wmk_plugin_api::{
    Capture, Class, CounterSample, Events, Operator, Profile, Sample, ScopeKind, Span, Subject, Timebase, Track,
    TrackId,
};

use super::nesting::{Children, Nesting};
use super::numbering::Numbering;
use super::runs::RunPlan;
use super::trains::{Car, Train, Trains};
use super::{Options, order, side_by_side};
use crate::report::Measure;

/// The measures that a capture can have. Arrays with a figure for each are in this order.
pub const MEASURES: [Measure; 2] = [Measure::TimeNs, Measure::Cycles];
pub const TIME: usize = Measure::TimeNs as usize;
pub const CYCLES: usize = Measure::Cycles as usize;

pub struct View<'a> {
    pub profile: &'a Profile,
    pub events: &'a Events,
    pub numbering: Numbering,
    /// Cars included. A span's place in order of start is its id; counter samples are numbered after them.
    pub span_count: usize,
    /// Positions in `events.spans`, in order of start.
    order: Vec<u32>,
    /// The id of each of those. Empty without trains, where it is its place.
    ids: Vec<u32>,
    trains: &'a Trains,
    /// By position, the train that a span leads.
    led: Vec<Option<&'a Train>>,
    pub nesting: Nesting,
    pub runs: RunPlan,
    /// The first timestamp in each measure.
    origins: [i64; 2],
    /// Each operator's, packed so that a pass over millions of spans stays in the cache.
    classes: Vec<Class>,
    has_one_class: bool,
}

/// A span, with its id and what belongs to it.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub id: usize,
    pub span: Span,
    pub children: Option<&'a Children>,
    /// The train that it leads, if any, and the cars of that.
    pub train: Option<&'a Train>,
    pub cars: &'a [Car],
}

impl<'a> Placed<'a> {
    /// Its self cost.
    #[inline(always)]
    pub fn own(&self) -> u64 {
        self.span.duration.unsigned_abs().saturating_sub(self.children.map_or(0, |inner| inner.costly.length))
    }

    /// The span of the car at `place` behind it.
    #[inline(always)]
    fn car(&self, place: usize) -> Self {
        let span = self.cars[place].span(&self.span, place);
        Self { id: self.id + 1 + place, span, children: None, train: None, cars: &[] }
    }

    /// The spans of its cars.
    #[inline(always)]
    pub fn followers(self) -> impl Iterator<Item = Self> {
        (0..self.cars.len()).map(move |place| self.car(place))
    }
}

impl<'a> View<'a> {
    pub fn new(capture: &'a Capture, trains: &'a Trains, options: &Options) -> Self {
        let Capture { profile, events, .. } = capture;
        let numbering = Numbering::new(profile);
        let led = trains.by_position(events);
        let with_train = |position: usize| (position, led.get(position).copied().flatten());
        // Siblings are nearly always written in order, so nesting need not wait for the order of all spans.
        let count = events.spans.len();
        let as_written = || Nesting::new(capture, trains, (0..count).map(with_train));
        let (nesting, order) = side_by_side(count, as_written, || order::by_start(&events.spans, &numbering));
        let in_order = || Nesting::new(capture, trains, order.iter().map(|&position| with_train(position as usize)));
        let nesting = nesting.or_else(in_order).unwrap_or_default();
        let mut view = Self {
            profile,
            events,
            numbering,
            span_count: count + trains.spans(),
            ids: ids(&order, &led),
            order,
            trains,
            led,
            nesting,
            runs: RunPlan::new(capture, options.warmup),
            origins: [0; 2],
            classes: profile.operators.iter().map(|operator| operator.class).collect(),
            has_one_class: profile.operators.is_sorted_by(|a, b| a.class == b.class),
        };
        view.origins = MEASURES.map(|measure| view.first_timestamp(measure).unwrap_or(0));
        view
    }

    fn first_timestamp(&self, measure: Measure) -> Option<i64> {
        self.profile.tracks.iter().find(|track| measure_of(track) == measure)?;
        let first_span = self.leaders().map(|placed| placed.span).find(|span| self.measure(span.track) == measure);
        let counters = self.events.counters.iter().filter(|sample| self.measure(sample.track) == measure);
        counters.map(|sample| sample.time).chain(first_span.map(|span| span.start)).min()
    }

    /// Every span but the cars, in order of id.
    #[inline]
    pub fn leaders(&self) -> impl Iterator<Item = Placed<'_>> {
        (0..self.order.len()).map(|place| self.leader(place))
    }

    /// As [`Self::leaders`], from the first that starts at `start` or later.
    pub fn leaders_from(&self, start: i64) -> impl Iterator<Item = Placed<'_>> {
        let earlier = self.order.partition_point(|&position| self.events.spans[position as usize].start < start);
        (earlier..self.order.len()).map(|place| self.leader(place))
    }

    #[inline(always)]
    fn leader(&self, place: usize) -> Placed<'_> {
        let position = self.order[place] as usize;
        let train = self.led.get(position).copied().flatten();
        Placed {
            id: self.ids.get(place).map_or(place, |&id| id as usize),
            span: self.events.spans[position],
            children: self.nesting.children(position),
            train,
            cars: train.map_or(&[], |train| self.trains.cars(train)),
        }
    }

    /// The place in `order` of the span `id`, or of its leader.
    fn place_of(&self, id: usize) -> usize {
        if self.ids.is_empty() { id } else { self.ids.partition_point(|&leader| leader as usize <= id) - 1 }
    }

    pub fn span(&self, id: usize) -> Placed<'_> {
        let leader = self.leader(self.place_of(id));
        if leader.id == id { leader } else { leader.car(id - leader.id - 1) }
    }

    /// Every span, in order of id.
    pub fn spans(&self) -> impl Iterator<Item = Placed<'_>> {
        self.spans_in(0..self.span_count)
    }

    pub fn spans_in(&self, ids: Range<usize>) -> impl Iterator<Item = Placed<'_>> {
        let leaders = (self.place_of(ids.start)..self.order.len()).map(|place| self.leader(place));
        let spans = leaders.flat_map(|leader| [leader].into_iter().chain(leader.followers()));
        spans.skip_while(move |placed| placed.id < ids.start).take_while(move |placed| placed.id < ids.end)
    }

    /// The counter samples, in order of id.
    pub fn counter_samples(&self) -> Vec<&'a CounterSample> {
        let key = |sample: &CounterSample| (sample.time, self.numbering.track_of[sample.track.0 as usize]);
        let mut samples: Vec<_> = self.events.counters.iter().collect();
        samples.sort_unstable_by(|a, b| key(a).cmp(&key(b)).then(a.value.total_cmp(&b.value)));
        samples
    }

    /// Whether the span's cost counts: it is no echo, and not in a warm-up run.
    #[inline]
    pub fn counts(&self, span: &Span) -> bool {
        !span.is_echo() && self.runs.is_measured(span.run)
    }

    #[inline]
    pub fn track(&self, track: TrackId) -> &'a Track {
        &self.profile.tracks[track.0 as usize]
    }

    #[inline]
    pub fn measure(&self, track: TrackId) -> Measure {
        measure_of(self.track(track))
    }

    /// A timestamp of `track`, counted from the profile's first event.
    pub fn since_origin(&self, track: TrackId, timestamp: i64) -> u64 {
        timestamp.abs_diff(self.origins[self.measure(track) as usize])
    }

    pub fn name(&self, subject: Subject) -> &'a str {
        self.profile.name_of(subject).unwrap_or_default()
    }

    #[inline]
    pub fn operator(&self, subject: Subject) -> Option<&'a Operator> {
        subject.as_operator().map(|index| &self.profile.operators[index])
    }

    #[inline]
    pub fn class(&self, subject: Subject) -> Option<Class> {
        subject.as_operator().map(|index| self.classes[index])
    }

    /// Whether each of `cars` is of that class.
    pub fn all_are(&self, cars: &[Car], class: Class) -> bool {
        self.has_one_class || cars.iter().all(|car| self.classes[car.operator as usize] == class)
    }

    #[inline]
    pub fn scope_kind(&self, subject: Subject) -> Option<ScopeKind> {
        subject.as_scope().map(|index| self.profile.scopes[index].kind)
    }

    /// The time of `cycles`, if the profile names a clock.
    pub fn estimate_ns(&self, cycles: u64) -> Option<u64> {
        self.profile.cycle_clock_mhz.map(|mhz| (cycles as f64 * 1000.0 / mhz).round() as u64)
    }
}

/// The id of the span at each place in `order`, with room for the cars between. Empty without trains.
fn ids(order: &[u32], led: &[Option<&Train>]) -> Vec<u32> {
    let lengths =
        order.iter().map_while(|&position| Some(1 + led.get(position as usize)?.map_or(0, Train::len) as u32));
    lengths.scan(0, |next, length| Some(std::mem::replace(next, *next + length))).collect()
}

pub fn measure_of(track: &Track) -> Measure {
    if track.timebase == Timebase::Cycles { Measure::Cycles } else { Measure::TimeNs }
}

/// A sample's cost in each measure that it has.
pub fn costs_of(sample: &Sample) -> [Option<u64>; 2] {
    [sample.time_ns, sample.cycles].map(|cost| cost.try_into().ok())
}

/// Adds to a cost that may not be known yet.
#[inline]
pub fn add_to(total: &mut Option<u64>, cost: u64) {
    *total = Some(total.unwrap_or(0).saturating_add(cost));
}
