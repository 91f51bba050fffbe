//! The events of a file, or of one part of it, with their texts interned.

use rustc_hash::FxHashMap;
use wmk_plugin_api::{MAX_DURATION, Span, Subject, TrackId};

use crate::event::{Event, Label, Lane, Meaning, Shapes};
use crate::memory::{FirstCall, FirstCalls};

/// A node that ran with more sets of shapes than this, as in token-by-token decoding, is listed without any.
pub(crate) const MAX_SHAPES_A_NODE: u32 = 256;

/// Numbers values in the order that they are first seen.
pub(crate) struct Interned<T> {
    pub values: Vec<T>,
    ids: FxHashMap<T, u32>,
}

impl<T> Default for Interned<T> {
    fn default() -> Self {
        Self { values: Vec::new(), ids: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Interned<T> {
    pub fn id(&mut self, value: T) -> u32 {
        *self.ids.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            (self.values.len() - 1) as u32
        })
    }
}

#[derive(Default)]
pub(crate) struct Recording {
    /// In file order. A subject is an index into `variants`, and a track one into `lanes`.
    pub spans: Vec<Span>,
    pub labels: Interned<Label>,
    /// A label, with the shapes that it ran at.
    pub variants: Interned<(u32, Shapes)>,
    variant_counts: Vec<u32>,
    pub lanes: Interned<Lane>,
    pub first_calls: FirstCalls,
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

impl Recording {
    /// Adds an event, and returns its effect if repeating that is all that an event with the same texts needs.
    pub fn add(&mut self, event: Event) -> Option<Effect> {
        self.records += 1;
        let times = event.times();
        let allocator = event.allocator();
        match event.meaning() {
            Meaning::Timed(texts, lane) => {
                let (label, shapes) = *texts;
                let label = self.labels.id(label);
                let (subject, track) = (self.variant(label, shapes), TrackId(self.lanes.id(lane)));
                if let Some((variant, allocator)) = subject.as_operator().zip(allocator) {
                    self.first_calls.add(variant, FirstCall { position: self.spans.len(), allocator });
                }
                match times {
                    Some((start, duration)) => self.push(subject, track, start, duration),
                    None => self.invalid += 1,
                }
                return matches!(lane, Lane::Thread { .. }).then_some(Effect::Span(subject, track));
            }
            Meaning::Fence => {
                self.has_bare_names = true;
                return Some(Effect::Nothing);
            }
            Meaning::Executor => return Some(Effect::Nothing),
            Meaning::QnnCounter => {}
            Meaning::Capped(lost) => self.capped = Some(self.capped.unwrap_or(0).saturating_add(lost)),
            Meaning::Unknown => self.unknown += 1,
        }
        None
    }

    #[inline]
    pub fn push(&mut self, subject: Subject, track: TrackId, start: i64, duration: i64) {
        // Starts may be times since 1970, but must leave room for the sums that compare them.
        if duration <= MAX_DURATION && start <= i64::MAX / 2 {
            self.spans.push(Span::new(subject, track, start, duration));
        } else {
            self.invalid += 1;
        }
    }

    fn variant(&mut self, label: u32, shapes: Shapes) -> Subject {
        self.variant_counts.resize(self.labels.values.len(), 0);
        let shapes = if self.has_too_many_shapes(label) { Shapes::default() } else { shapes };
        let known = self.variants.values.len();
        let variant = self.variants.id((label, shapes));
        self.variant_counts[label as usize] += u32::from(variant as usize == known);
        Subject::operator(variant)
    }

    pub fn has_too_many_shapes(&self, label: u32) -> bool {
        self.variant_counts[label as usize] > MAX_SHAPES_A_NODE
    }

    /// Appends a later part of the same file.
    pub fn append(&mut self, later: Self) {
        let labels: Vec<u32> = later.labels.values.into_iter().map(|label| self.labels.id(label)).collect();
        let variants = later.variants.values.into_iter();
        let subjects: Vec<_> = variants.map(|(label, shapes)| self.variant(labels[label as usize], shapes)).collect();
        let tracks: Vec<_> = later.lanes.values.into_iter().map(|lane| TrackId(self.lanes.id(lane))).collect();
        for (variant, call) in later.first_calls.in_order() {
            let position = self.spans.len() + call.position;
            self.first_calls.add(subjects[variant].as_operator().unwrap_or(0), FirstCall { position, ..call });
        }
        self.spans.extend(later.spans.into_iter().map(|mut span| {
            span.subject = subjects[variant_of(&span)];
            span.track = tracks[span.track.0 as usize];
            span
        }));
        self.records += later.records;
        self.unknown += later.unknown;
        self.invalid += later.invalid;
        self.capped = self.capped.into_iter().chain(later.capped).reduce(u64::saturating_add);
        self.has_bare_names |= later.has_bare_names;
    }
}

/// The variant that a span of a [`Recording`] is a call of.
#[inline]
pub(crate) fn variant_of(span: &Span) -> usize {
    span.subject.as_operator().unwrap_or(0)
}
