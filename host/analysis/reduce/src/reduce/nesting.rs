//! How much of each span its children cover.

use wmk_plugin_api::{Capture, ScopeKind, Span, SpanId, Timebase};

use super::trains::{Train, Trains};
use super::union::Union;

/// The children of one span, cut to its bounds.
#[derive(Clone, Copy, Default)]
pub struct Children {
    pub all: Union,
    /// Those that it gives up its time to: all but an engine's tasks.
    pub costly: Union,
}

#[derive(Default)]
pub struct Nesting {
    /// By position: 0 for a span without children, else 1 more than its place in `children`.
    slots: Vec<u32>,
    children: Vec<Children>,
}

impl Nesting {
    /// Takes the spans at these positions, each with the train that it leads. It fails if that doesn't give each
    /// parent's children in order of start.
    pub fn new<'a>(
        capture: &Capture,
        trains: &Trains,
        spans: impl Iterator<Item = (usize, Option<&'a Train>)>,
    ) -> Option<Self> {
        let Capture { profile, events, .. } = capture;
        let counts_cycles = |span: &Span| profile.tracks[span.track.0 as usize].timebase == Timebase::Cycles;
        let mut slots = vec![0; events.spans.len()];
        let mut children = Vec::new();
        let mut last_starts = Vec::new();
        for (span, train) in spans.map(|(position, train)| (&events.spans[position], train)) {
            if span.parent == SpanId::NONE || span.is_echo() {
                continue;
            }
            let Some(position) = events.position(span.parent) else { continue };
            if slots[position] == 0 {
                children.push(Children::default());
                last_starts.push(i64::MIN);
                slots[position] = children.len() as u32;
            }
            let (parent, slot) = (&events.spans[position], slots[position] as usize - 1);
            if parent.track != span.track && counts_cycles(parent) != counts_cycles(span) {
                continue;
            }
            let last_start = train.map_or(span.start, |train| train.last_start);
            if std::mem::replace(&mut last_starts[slot], last_start) > span.start {
                return None;
            }
            let (start, end) = (span.start.max(parent.start), span.end().min(parent.end()));
            children[slot].all.add(start, end);
            if span.subject.as_scope().is_none_or(|scope| profile.scopes[scope].kind != ScopeKind::Task) {
                children[slot].costly.add(start, end);
            }
            if let Some(train) = train {
                children[slot].all.add_cars(span, train, trains.cars(train));
                children[slot].costly.add_cars(span, train, trains.cars(train));
            }
        }
        Some(Self { slots, children })
    }

    /// How many spans have children.
    pub fn parents(&self) -> usize {
        self.children.len()
    }

    /// A number below [`Self::parents`] for the span at `position`, if it has children.
    #[inline]
    pub fn slot(&self, position: usize) -> Option<usize> {
        (*self.slots.get(position)? as usize).checked_sub(1)
    }

    #[inline]
    pub fn children(&self, position: usize) -> Option<&Children> {
        self.slot(position).map(|slot| &self.children[slot])
    }
}
