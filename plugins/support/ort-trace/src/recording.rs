//! The events of a file, or those that one thread has read of it, with their texts interned.

use std::mem::take;

use wmk_plugin_api::{MAX_DURATION, NONE, Span, Subject, TrackId};

use crate::event::{Event, Label, Lane, Meaning, Shapes};
use crate::memory::{Allocator, FirstCall, FirstCalls};
use crate::variants::{Interned, Variant, Variants, variant_of};

#[derive(Default)]
pub(crate) struct Recording {
    /// In file order. A subject is an index into `variants`, and a track one into `lanes`.
    pub spans: Vec<Span>,
    /// How many came before those, and have been sent on.
    pub earlier_spans: usize,
    pub variants: Variants,
    pub lanes: Interned<Lane>,
    pub first_calls: FirstCalls,
    pub tally: Tally,
}

/// What a file's events showed, beside their spans.
#[derive(Default)]
pub(crate) struct Tally {
    pub records: u64,
    pub unknown: u64,
    pub invalid: u64,
    /// The events that the runtime says it lost.
    pub capped: Option<u64>,
    /// The file is from a version that writes names without escaping them.
    pub has_bare_names: bool,
}

/// What a later event with the same texts adds to a recording.
#[derive(Clone, Copy)]
pub(crate) enum Effect {
    Span(Subject, TrackId),
    Nothing,
}

/// What a recording has gained since it last handed on, in its own numbering.
pub(crate) struct Addition {
    spans: Vec<Span>,
    labels: Vec<Label>,
    shapes: Vec<Shapes>,
    variants: Vec<Variant>,
    lanes: Vec<Lane>,
    first_calls: FirstCalls,
    tally: Tally,
}

/// From the numbers of a recording that hands on, to those of the one that takes its additions.
#[derive(Default)]
pub(crate) struct Renumbering {
    labels: Vec<u32>,
    shapes: Vec<u32>,
    subjects: Vec<Subject>,
    tracks: Vec<TrackId>,
}

impl Recording {
    /// Adds an event, and returns its effect if repeating that is all that an event with the same texts needs.
    pub fn add(&mut self, event: Event) -> Option<Effect> {
        self.tally.records += 1;
        let times = event.times();
        let allocator = event.allocator();
        match event.meaning() {
            Meaning::Timed(texts, lane) => {
                let (label, shapes) = *texts;
                let label = self.variants.labels.id(label);
                let subject = self.add_variant(label, |known| known.id(shapes), allocator);
                let track = TrackId(self.lanes.id(lane));
                match times {
                    Some((start, duration)) => self.push(subject, track, start, duration),
                    None => self.tally.invalid += 1,
                }
                return matches!(lane, Lane::Thread { .. }).then_some(Effect::Span(subject, track));
            }
            Meaning::Fence => {
                self.tally.has_bare_names = true;
                return Some(Effect::Nothing);
            }
            Meaning::Executor => return Some(Effect::Nothing),
            Meaning::QnnCounter => {}
            Meaning::Capped(lost) => self.tally.add(Tally { capped: Some(lost), ..Tally::default() }),
            Meaning::Unknown => self.tally.unknown += 1,
        }
        None
    }

    /// As [`Variants::add`], for the call that is pushed next.
    pub fn add_variant(
        &mut self,
        label: u32,
        shapes: impl FnOnce(&mut Interned<Shapes>) -> u32,
        allocator: Option<Allocator>,
    ) -> Subject {
        let subject = self.variants.add(label, shapes);
        if let Some(allocator) = allocator {
            self.add_first_call(subject, FirstCall { position: self.spans.len(), allocator });
        }
        subject
    }

    /// Past the limit on shapes, which call counts as the first would depend on the thread that read it.
    fn add_first_call(&mut self, subject: Subject, call: FirstCall) {
        let variant = subject.as_operator().unwrap_or(0);
        if !self.variants.is_past_limit(variant) {
            self.first_calls.add(variant, call);
        }
    }

    #[inline]
    pub fn push(&mut self, subject: Subject, track: TrackId, start: i64, duration: i64) {
        // Starts may be times since 1970, but must leave room for the sums that compare them.
        if duration <= MAX_DURATION && start <= i64::MAX / 2 {
            self.spans.push(Span::new(subject, track, start, duration));
        } else {
            self.tally.invalid += 1;
        }
    }

    /// Gives up its events, but keeps its numbering for those to come.
    pub fn hand_on(&mut self) -> Addition {
        Addition {
            spans: take(&mut self.spans),
            labels: self.variants.labels.hand_on(),
            shapes: self.variants.shapes.hand_on(),
            variants: self.variants.all.hand_on(),
            lanes: self.lanes.hand_on(),
            first_calls: take(&mut self.first_calls),
            tally: take(&mut self.tally),
        }
    }

    /// Appends a later part of the same session. `ids` has seen all earlier additions from the same source.
    pub fn append(&mut self, later: Addition, ids: &mut Renumbering) {
        ids.labels.extend(later.labels.into_iter().map(|label| self.variants.labels.id(label)));
        ids.shapes.extend(later.shapes.into_iter().map(|shapes| self.variants.shapes.id(shapes)));
        ids.tracks.extend(later.lanes.into_iter().map(|lane| TrackId(self.lanes.id(lane))));
        for Variant { label, shapes, .. } in later.variants {
            let shapes = ids.shapes.get(shapes as usize).copied().unwrap_or(NONE);
            ids.subjects.push(self.variants.add(ids.labels[label as usize], |_| shapes));
        }
        for (variant, call) in later.first_calls.in_order() {
            let position = self.earlier_spans + self.spans.len() + call.position;
            self.add_first_call(ids.subjects[variant], FirstCall { position, ..call });
        }
        self.spans.extend(later.spans.into_iter().map(|mut span| {
            span.subject = ids.subjects[variant_of(&span)];
            span.track = ids.tracks[span.track.0 as usize];
            span
        }));
        self.tally.add(later.tally);
    }
}

impl Tally {
    fn add(&mut self, later: Self) {
        self.records += later.records;
        self.unknown += later.unknown;
        self.invalid += later.invalid;
        self.capped = self.capped.into_iter().chain(later.capped).reduce(u64::saturating_add);
        self.has_bare_names |= later.has_bare_names;
    }
}
