//! The order of spans, which gives each its id.

use std::cmp::{Ordering, Reverse};

use wmk_plugin_api::Span;

use super::numbering::Numbering;

/// The positions of `spans` by start, then the longer first, then by track and name.
///
/// Files are nearly in this order already, but for parents that are written after their children. So one pass keeps
/// the spans that are in order, and only the strays are sorted and merged back in.
pub fn by_start(spans: &[Span], numbering: &Numbering) -> Vec<u32> {
    let rest = |position: u32| {
        let span = &spans[position as usize];
        (
            Reverse(span.duration),
            numbering.key(span.subject),
            numbering.track_of[span.track.0 as usize],
            span.run,
            span.flags,
        )
    };
    let compare = |a: (i64, u32), b: (i64, u32)| a.0.cmp(&b.0).then_with(|| (rest(a.1), a.1).cmp(&(rest(b.1), b.1)));

    let mut order = Vec::with_capacity(spans.len());
    let mut strays = Vec::new();
    let mut last = None;
    for (position, span) in (0..).zip(spans) {
        let entry = (span.start, position);
        if last.is_none_or(|last: (i64, u32)| last.0 < span.start || compare(last, entry) == Ordering::Less) {
            order.push(position);
            last = Some(entry);
        } else {
            strays.push(entry);
        }
    }
    strays.sort_unstable_by(|&a, &b| compare(a, b));

    let mut kept = order.len();
    order.resize(spans.len(), 0);
    for (earlier_strays, &stray) in strays.iter().enumerate().rev() {
        let is_before = |&position: &u32| compare((spans[position as usize].start, position), stray) == Ordering::Less;
        let place = partition_from_end(&order[..kept], is_before);
        order.copy_within(place..kept, place + earlier_strays + 1);
        order[place + earlier_strays] = stray.1;
        kept = place;
    }
    order
}

/// As `partition_point`, in steps that double, for a point that is likely to be near the end.
fn partition_from_end(sorted: &[u32], is_before: impl Fn(&u32) -> bool) -> usize {
    let mut step = 1;
    while step < sorted.len() && !is_before(&sorted[sorted.len() - step]) {
        step *= 2;
    }
    let from = sorted.len().saturating_sub(step);
    from + sorted[from..].partition_point(is_before)
}
