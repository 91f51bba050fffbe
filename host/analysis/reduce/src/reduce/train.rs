//! Operators that follow one another on one track while nothing else runs, as most do. They are added up in one tight
//! loop, and every lane then takes them in one step.

use wmk_plugin_api::Span;

use super::view::{Placed, View};

/// The spans behind a leading one. They share its track, run, parent and class.
#[derive(Clone, Copy, Default)]
pub struct Train {
    pub spans: usize,
    pub end: i64,
    pub busy: u64,
    /// The part of `busy` that they don't give up to children.
    pub own: u64,
    pub gaps: u64,
    pub idle: u64,
    pub longest_gap: u64,
}

impl Train {
    /// Calls `each` with every span that joins, and the idle time before it.
    #[inline(always)]
    pub fn behind(view: &View, leader: Placed, mut each: impl FnMut(Placed, u64)) -> Self {
        let kind = |span: &Span| (span.track, span.run, span.parent, span.flags, view.class(span.subject));
        let leading_kind = kind(leader.span);
        let mut train = Self { end: leader.span.end(), ..Self::default() };
        for placed in view.spans_in(leader.id + 1..view.order.len()) {
            let span = placed.span;
            if span.start < train.end || span.duration == 0 || kind(span) != leading_kind {
                break;
            }
            let gap = span.start.abs_diff(train.end);
            train.spans += 1;
            train.end = span.end();
            train.busy += span.duration.unsigned_abs();
            train.own += view.nesting.own(placed.position, span);
            train.gaps += u64::from(gap > 0);
            train.idle += gap;
            train.longest_gap = train.longest_gap.max(gap);
            each(placed, gap);
        }
        train
    }
}
