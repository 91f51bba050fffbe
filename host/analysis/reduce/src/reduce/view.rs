//! A capture with its events in order, which every pass reads.

use std::ops::Range;

use wmk_plugin_api::{
    Capture, Class, CounterSample, Events, Operator, Profile, Sample, ScopeKind, Span, Subject, Timebase, Track,
    TrackId,
};

use super::nesting::Nesting;
use super::numbering::Numbering;
use super::runs::RunPlan;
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
    /// Positions in `events.spans`. A span's place here is its id; counter samples are numbered after them.
    pub order: Vec<u32>,
    pub nesting: Nesting,
    pub runs: RunPlan,
    /// The first timestamp in each measure.
    origins: [i64; 2],
    /// Each operator's, packed so that a pass over millions of spans stays in the cache.
    classes: Vec<Class>,
}

/// A span, with its id and its position in the capture.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub id: usize,
    pub position: usize,
    pub span: &'a Span,
}

impl<'a> View<'a> {
    pub fn new(capture: &'a Capture, options: &Options) -> Self {
        let Capture { profile, events, .. } = capture;
        let numbering = Numbering::new(profile);
        // Siblings are nearly always written in order, so nesting need not wait for the order of all spans.
        let count = events.spans.len();
        let (nesting, order) =
            side_by_side(count, || Nesting::new(capture, 0..count), || order::by_start(&events.spans, &numbering));
        let in_order = || Nesting::new(capture, order.iter().map(|&position| position as usize));
        let (nesting, runs) = (nesting.or_else(in_order).unwrap_or_default(), RunPlan::new(capture, options.warmup));
        let classes = profile.operators.iter().map(|operator| operator.class).collect();
        let mut view = Self { profile, events, numbering, order, nesting, runs, origins: [0; 2], classes };
        view.origins = MEASURES.map(|measure| view.first_timestamp(measure).unwrap_or(0));
        view
    }

    fn first_timestamp(&self, measure: Measure) -> Option<i64> {
        self.profile.tracks.iter().find(|track| measure_of(track) == measure)?;
        let first_span = self.spans().map(|placed| placed.span).find(|span| self.measure(span.track) == measure);
        let counters = self.events.counters.iter().filter(|sample| self.measure(sample.track) == measure);
        counters.map(|sample| sample.time).chain(first_span.map(|span| span.start)).min()
    }

    #[inline]
    pub fn span(&self, id: usize) -> Placed<'a> {
        let position = self.order[id] as usize;
        Placed { id, position, span: &self.events.spans[position] }
    }

    /// Every span, in order of id.
    #[inline]
    pub fn spans(&self) -> impl Iterator<Item = Placed<'a>> {
        self.spans_in(0..self.order.len())
    }

    #[inline]
    pub fn spans_in(&self, ids: Range<usize>) -> impl Iterator<Item = Placed<'a>> {
        let spans = &self.events.spans[..];
        let placed = move |(id, &position)| Placed { id, position: position as usize, span: &spans[position as usize] };
        ids.clone().zip(&self.order[ids]).map(placed)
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

    #[inline]
    pub fn scope_kind(&self, subject: Subject) -> Option<ScopeKind> {
        subject.as_scope().map(|index| self.profile.scopes[index].kind)
    }

    /// The time of `cycles`, if the profile names a clock.
    pub fn estimate_ns(&self, cycles: u64) -> Option<u64> {
        self.profile.cycle_clock_mhz.map(|mhz| (cycles as f64 * 1000.0 / mhz).round() as u64)
    }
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
