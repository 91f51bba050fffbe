//! How much of each span its children cover.

use wmk_plugin_api::{Capture, ScopeKind, Span, SpanId, Timebase};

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
    /// Takes the spans at `positions`. It fails if that doesn't give each parent's children in order of start.
    pub fn new(capture: &Capture, positions: impl Iterator<Item = usize>) -> Option<Self> {
        let Capture { profile, events, .. } = capture;
        let counts_cycles = |span: &Span| profile.tracks[span.track.0 as usize].timebase == Timebase::Cycles;
        let (mut slots, mut children, mut last_starts) = (vec![0; events.spans.len()], Vec::new(), Vec::new());
        for span in positions.map(|position| &events.spans[position]) {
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
            if std::mem::replace(&mut last_starts[slot], span.start) > span.start {
                return None;
            }
            let (start, end) = (span.start.max(parent.start), span.end().min(parent.end()));
            children[slot].all.add(start, end);
            if span.subject.as_scope().is_none_or(|scope| profile.scopes[scope].kind != ScopeKind::Task) {
                children[slot].costly.add(start, end);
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

    /// The self cost of `span`, which is at `position`.
    #[inline]
    pub fn own(&self, position: usize, span: &Span) -> u64 {
        span.duration.unsigned_abs().saturating_sub(self.children(position).map_or(0, |inner| inner.costly.length))
    }
}
