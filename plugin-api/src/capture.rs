//! A profile together with its events, as the host receives it.

use std::ops::Range;

use crate::{Attribute, CounterSample, Flow, Profile, Sample, Span, SpanId, Subject, Timebase, Totals};

/// Every record of one profile.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Events {
    /// In order of id.
    pub spans: Vec<Span>,
    /// In the order sent.
    pub samples: Vec<Sample>,
    /// In the order sent.
    pub flows: Vec<Flow>,
    /// In the order sent.
    pub attributes: Vec<Attribute>,
    /// In the order sent.
    pub counters: Vec<CounterSample>,
}

impl Events {
    /// Where the span `id` is in `spans`.
    #[inline]
    pub fn position(&self, id: SpanId) -> Option<usize> {
        match self.spans.get(id.0 as usize) {
            Some(span) if span.id == id => Some(id.0 as usize),
            _ if id == SpanId::NONE => None,
            _ => self.search(id, self.likely_positions(id)).or_else(|| self.search(id, 0..self.spans.len())),
        }
    }

    /// Ids with gaps are mostly spread evenly, and a search of all spans misses the cache at each step.
    fn likely_positions(&self, id: SpanId) -> Range<usize> {
        const REACH: usize = 8;
        let ids = self.spans.last().map_or(1, |last| u64::from(last.id.0) + 1);
        let guess = (u64::from(id.0) * self.spans.len() as u64 / ids) as usize;
        guess.saturating_sub(REACH)..self.spans.len().min(guess.saturating_add(REACH))
    }

    fn search(&self, id: SpanId, among: Range<usize>) -> Option<usize> {
        Some(among.start + self.spans.get(among)?.binary_search_by_key(&id, |span| span.id).ok()?)
    }

    /// The span `id`.
    #[inline]
    pub fn span(&self, id: SpanId) -> Option<&Span> {
        self.position(id).map(|position| &self.spans[position])
    }
}

/// A profile and its events.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Capture {
    /// Names and totals.
    pub profile: Profile,
    /// Single calls.
    pub events: Events,
}

impl Capture {
    /// Pairs a profile with its events, and puts the spans in order of id.
    pub fn new(profile: Profile, mut events: Events) -> Self {
        if !events.spans.is_sorted_by_key(|span| span.id) {
            events.spans.sort_unstable_by_key(|span| span.id);
        }
        Self { profile, events }
    }

    /// The cost of all operators called `name`, over every run and with their children. It is meant for tests.
    pub fn operator_totals(&self, name: &str) -> Totals {
        let operators = &self.profile.operators;
        let is_named = |subject: Subject| {
            subject.as_operator().and_then(|index| operators.get(index)).is_some_and(|operator| operator.name == name)
        };
        let mut sum = Totals::default();
        let mut add = |calls: u64, time_ns: Option<u64>, cycles: Option<u64>| {
            let plus = |a: Option<u64>, b: Option<u64>| b.map(|b| a.unwrap_or(0).saturating_add(b)).or(a);
            sum.calls = sum.calls.saturating_add(calls);
            sum.time_ns = plus(sum.time_ns, time_ns);
            sum.cycles = plus(sum.cycles, cycles);
        };
        for totals in operators.iter().filter(|operator| operator.name == name).flat_map(|operator| &operator.totals) {
            add(totals.calls, totals.time_ns, totals.cycles);
        }
        for sample in self.events.samples.iter().filter(|sample| is_named(sample.subject)) {
            add(1, sample.time_ns.try_into().ok(), sample.cycles.try_into().ok());
        }
        for span in self.events.spans.iter().filter(|span| is_named(span.subject) && !span.is_echo()) {
            match self.profile.tracks.get(span.track.0 as usize).map(|track| track.timebase) {
                Some(Timebase::Cycles) => add(1, None, span.duration.try_into().ok()),
                _ => add(1, span.duration.try_into().ok(), None),
            }
        }
        sum
    }
}
