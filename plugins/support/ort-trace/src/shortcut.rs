//! The fast path: recognises a line whose texts have been parsed before, and reads only its numbers.
//!
//! Callees and shapes are learnt apart, since a decoder's nodes share new shapes at every token.

use rustc_hash::FxHashMap;

use crate::memory::Allocator;
use crate::pieces::Pieces;
use crate::recording::{Effect, Recording};

/// Bounds the memory that ever-changing texts take.
const MAX_KNOWN: usize = 1 << 16;

/// Sets of `N` texts, with what the full parser made of each.
struct Known<const N: usize, T> {
    entries: Vec<([Box<[u8]>; N], T)>,
    /// By the texts, one to a line.
    positions: FxHashMap<Vec<u8>, usize>,
}

impl<const N: usize, T> Default for Known<N, T> {
    fn default() -> Self {
        Self { entries: Vec::new(), positions: FxHashMap::default() }
    }
}

impl<const N: usize, T> Known<N, T> {
    /// Whether `rests`, which run to the end of their line, start with the texts at `position`.
    #[inline]
    fn is_at(&self, position: usize, rests: [&[u8]; N]) -> bool {
        let texts = &self.entries[position].0;
        rests.iter().zip(texts).all(|(rest, text)| rest.starts_with(text) && rest.is_empty() == text.is_empty())
    }

    fn find(&self, texts: [&[u8]; N]) -> Option<usize> {
        self.positions.get(&texts.join(&b'\n')).copied()
    }

    fn set(&mut self, texts: [&[u8]; N], meaning: T) -> usize {
        let position = *self.positions.entry(texts.join(&b'\n')).or_insert(self.entries.len());
        match self.entries.get_mut(position) {
            Some(entry) => entry.1 = meaning,
            None => self.entries.push((texts.map(Box::from), meaning)),
        }
        position
    }
}

#[derive(Clone, Copy)]
struct Callee {
    /// That of its latest call.
    effect: Effect,
    /// Where that call's shapes are known. None if shapes make no difference to it.
    shapes: Option<usize>,
    /// What followed it last time. Every run repeats the same nodes, so this saves nearly every look-up.
    next: usize,
}

/// The lines that the full parser has read.
#[derive(Default)]
pub(crate) struct Shortcut {
    callees: Known<4, Callee>,
    /// With their ids in the recording.
    shapes: Known<2, u32>,
    previous: usize,
}

impl Shortcut {
    /// Adds the event to the recording if its texts have been [learnt](Self::learn).
    #[inline]
    pub fn repeat(&mut self, pieces: &Pieces, recording: &mut Recording) -> bool {
        let expected = self.callees.entries.get(self.previous).map(|(_, previous)| previous.next);
        let position = expected.filter(|&next| self.callees.is_at(next, pieces.callee));
        let Some(position) = position.or_else(|| self.look_up(pieces)) else { return false };
        self.previous = position;
        let mut callee = self.callees.entries[position].1;
        if callee.shapes.is_some_and(|shapes| !self.shapes.is_at(shapes, pieces.shapes)) {
            let Some(changed) = self.at_other_shapes(callee, pieces, recording) else { return false };
            callee = changed;
            self.callees.entries[position].1 = changed;
        }
        recording.tally.records += 1;
        if let Effect::Span(subject, track) = callee.effect {
            recording.push(subject, track, pieces.start, pieces.duration);
        }
        true
    }

    #[cold]
    fn look_up(&mut self, pieces: &Pieces) -> Option<usize> {
        let position = self.callees.find(pieces.exact_callee()?)?;
        self.callees.entries[self.previous].1.next = position;
        Some(position)
    }

    #[cold]
    fn at_other_shapes(&self, callee: Callee, pieces: &Pieces, recording: &mut Recording) -> Option<Callee> {
        let Effect::Span(subject, track) = callee.effect else { return None };
        let label = recording.variants.get(subject.as_operator()?).label;
        if recording.variants.has_too_many_shapes(label) {
            return Some(Callee { shapes: None, ..callee });
        }
        let position = self.shapes.find(pieces.exact_shapes().filter(|_| !pieces.has_missed_argument())?)?;
        let shapes = self.shapes.entries[position].1;
        let subject = match recording.variants.find(label, shapes) {
            Some(subject) => subject,
            None => recording.add_variant(label, |_| shapes, Allocator::of_line(pieces)?),
        };
        Some(Callee { effect: Effect::Span(subject, track), shapes: Some(position), ..callee })
    }

    /// Remembers what the full parser made of a line, unless that saw an argument which the fast path missed.
    pub fn learn(&mut self, pieces: &Pieces, effect: Effect, recording: &Recording) {
        let texts = pieces.exact_callee().zip(pieces.exact_shapes());
        let Some((callee, shapes)) = texts.filter(|_| !pieces.has_missed_argument()) else { return };
        if self.callees.entries.len().max(self.shapes.entries.len()) == MAX_KNOWN {
            *self = Self::default();
        }
        let variant = match effect {
            Effect::Span(subject, _) => subject.as_operator().map(|variant| recording.variants.get(variant)),
            Effect::Nothing => None,
        };
        let variant = variant.filter(|variant| !recording.variants.has_too_many_shapes(variant.label));
        let shapes = variant.map(|variant| self.shapes.set(shapes, variant.shapes));
        let next = self.callees.find(callee).map_or(0, |known| self.callees.entries[known].1.next);
        self.previous = self.callees.set(callee, Callee { effect, shapes, next });
    }
}
