//! Finds spans that run inside another and name no parent. The host would count their time in both.

use std::cmp::Reverse;

use wmk_plugin_api::{Capture, Span, SpanId, TrackKind};

pub fn find_missing_parents(capture: &Capture) -> Option<String> {
    let mut spans: Vec<&Span> =
        capture.events.spans.iter().filter(|span| span.duration > 0 && !span.is_echo()).collect();
    spans.sort_unstable_by_key(|span| (span.track, span.start, Reverse(span.duration)));
    spans.chunk_by(|a, b| a.track == b.track).find_map(|spans| on_track(capture, spans))
}

/// `spans` are those of one track, by start and with the longer first.
fn on_track(capture: &Capture, spans: &[&Span]) -> Option<String> {
    let profile = &capture.profile;
    let track = &profile.tracks[spans[0].track.0 as usize];
    let resolution = i64::try_from(track.resolution).unwrap_or(i64::MAX);
    let (mut open, mut orphans): (Vec<&Span>, Vec<_>) = Default::default();
    for &span in spans {
        while open.pop_if(|outer| outer.end().saturating_sub(resolution) <= span.start).is_some() {}
        if let Some(&outer) = open.last() {
            // Spans that overlap in part ran side by side, so on this track lying inside another says nothing.
            if span.end() > outer.end().saturating_add(resolution) {
                return None;
            }
            let is_operator = span.subject.as_operator().is_some();
            if is_operator && span.parent == SpanId::NONE && span.duration < outer.duration {
                orphans.push((span, outer));
            }
        }
        open.push(span);
    }
    let &(inner, outer) = orphans.first()?;
    // A thread does one thing at a time. On a queue, a short kernel may now and then run beside a long one.
    let is_nesting = track.kind == TrackKind::Thread || 4 * orphans.len() >= spans.len();
    let name = |span: &Span| profile.name_of(span.subject).unwrap_or_default();
    is_nesting.then(|| {
        format!(
            "on the track `{}`, `{}` at {} lies inside `{}` and has no parent ({} in all); \
             name its parent, or give work that runs side by side a track of its own",
            track.name,
            name(inner),
            inner.start,
            name(outer),
            orphans.len()
        )
    })
}
