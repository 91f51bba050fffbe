//! The counters' samples in the timeline: few enough to keep, and true to each curve's peaks and troughs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::view::View;
use crate::report::Counter;

/// Fewer make no curve, so a capture with more counters than there is room for keeps only some of them.
const FEWEST_POINTS: usize = 200;

type Point = (u64, f64);

/// At most `limit` of the samples from the start of each stretch of spans to the span that follows it.
pub fn within(view: &View, stretches: &[Range<usize>], limit: usize) -> Vec<Counter> {
    let start_of = |id: usize| if id < view.span_count { view.span(id).span.start } else { i64::MAX };
    let period = |ids: &Range<usize>| (if ids.start == 0 { i64::MIN } else { start_of(ids.start) })..=start_of(ids.end);
    let periods: Vec<_> = stretches.iter().map(period).collect();
    let mut by_track = BTreeMap::<u32, Vec<Point>>::new();
    for sample in view.events.counters.iter().filter(|it| periods.iter().any(|period| period.contains(&it.time))) {
        let track = view.numbering.track_of[sample.track.0 as usize];
        by_track.entry(track).or_default().push((view.since_origin(sample.track, sample.time), sample.value));
    }
    let mut counters: Vec<_> = by_track.into_iter().map(|(track, points)| Counter { track, points }).collect();
    for counter in &mut counters {
        counter.points.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    }
    if counters.iter().map(|counter| counter.points.len()).sum::<usize>() <= limit {
        return counters;
    }
    let is_flat = |counter: &Counter| counter.points.iter().all(|point| point.1 == counter.points[0].1);
    counters.sort_by_cached_key(|counter| (is_flat(counter), Reverse(counter.points.len())));
    counters.truncate((limit / FEWEST_POINTS).max(1));
    counters.sort_by_key(|counter| counter.track);
    let room = limit / counters.len();
    for counter in counters.iter_mut().filter(|counter| counter.points.len() > room) {
        counter.points = extremes(&counter.points, room);
    }
    counters
}

/// The least and the greatest of each bucket, in order of time.
fn extremes(points: &[Point], room: usize) -> Vec<Point> {
    let of_bucket = |bucket: &[Point]| {
        let by_value = |a: &usize, b: &usize| bucket[*a].1.total_cmp(&bucket[*b].1);
        let ends = [(0..bucket.len()).min_by(by_value), (0..bucket.len()).max_by(by_value)];
        let kept = bucket.iter().enumerate().filter(|(index, _)| ends.contains(&Some(*index)));
        kept.map(|(_, &point)| point).collect::<Vec<_>>()
    };
    points.chunks(points.len().div_ceil((room / 2).max(1))).flat_map(of_bucket).take(room).collect()
}
