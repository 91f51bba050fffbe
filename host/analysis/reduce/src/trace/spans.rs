//! Events with timestamps: spans, the flows between them, and counters.

use std::cmp::Reverse;
use std::io::{self, Write};

use wmk_plugin_api::{Capture, NONE, Span, Timebase, Track, TrackId, Value};

use super::lanes::Lanes;
use super::writer::{Thread, Writer, json, push_argument};

pub const CYCLES_NOTE: &str = "1 cycle drawn as 1 ns";

const UNPLACED: u32 = u32::MAX;

pub fn write(writer: &mut Writer, capture: &Capture) -> io::Result<()> {
    let Capture { profile, events, .. } = capture;
    let (origins, arguments) = (Origins::of(capture), Arguments::of(capture));
    let mut lane_of = vec![UNPLACED; events.spans.len()];
    let mut threads = vec![Vec::<Thread>::new(); profile.tracks.len()];
    let mut text = Vec::new();

    let order = drawing_order(capture);
    for positions in order.chunk_by(|&a, &b| events.spans[a as usize].track == events.spans[b as usize].track) {
        let id = events.spans[positions[0] as usize].track;
        let (track, threads) = (track_of(capture, id), &mut threads[id.0 as usize]);
        let mut lanes = Lanes::default();
        for &position in positions {
            let span = &events.spans[position as usize];
            let (start, end) = bounds(capture, span);
            let parent = events.position(span.parent).filter(|&parent| events.spans[parent].track == id);
            let parent_lane = parent.map(|parent| lane_of[parent]).filter(|&lane| lane != UNPLACED);
            let lane = lanes.place(span, (start, end), parent_lane.map(|lane| lane as usize));
            if lane == threads.len() {
                threads.push(writer.add_thread(&lane_name(track, lane))?);
            }
            lane_of[position as usize] = lane as u32;

            text.clear();
            arguments.write(span, &mut text)?;
            if track.timebase == Timebase::Cycles {
                push_argument(&mut text, "cycles", span.duration.unsigned_abs());
            } else if end - start != span.duration {
                push_argument(&mut text, "recorded_ns", span.duration.unsigned_abs());
            }
            writer.slice(span.subject, threads[lane], (origins.since(track, start), end.abs_diff(start)), &text)?;
        }
    }

    for flow in &events.flows {
        let [from, to] = [flow.from, flow.to].map(|id| {
            let position = events.position(id)?;
            let span = &events.spans[position];
            let thread = threads[span.track.0 as usize][lane_of[position] as usize];
            Some((thread, origins.since(track_of(capture, span.track), bounds(capture, span).0)))
        });
        if let Some((from, to)) = from.zip(to) {
            writer.flow(from, to)?;
        }
    }
    write_counters(writer, capture, &origins)
}

fn write_counters(writer: &mut Writer, capture: &Capture, origins: &Origins) -> io::Result<()> {
    let names =
        |track: &Track| (json(writer.title(&lane_name(track, 0))), json(track.unit.as_deref().unwrap_or("value")));
    let names: Vec<_> = capture.profile.tracks.iter().map(names).collect();
    capture.events.counters.iter().try_for_each(|sample| {
        let (name, unit) = &names[sample.track.0 as usize];
        writer.counter(name, unit, origins.since(track_of(capture, sample.track), sample.time), sample.value)
    })
}

/// A validated capture has every track that its events name.
fn track_of(capture: &Capture, id: TrackId) -> &Track {
    &capture.profile.tracks[id.0 as usize]
}

fn lane_name(track: &Track, lane: usize) -> String {
    let mut name = track.name.clone();
    if lane > 0 {
        name += &format!(" (overlap {lane})");
    }
    if track.timebase == Timebase::Cycles {
        name += &format!(" ({CYCLES_NOTE})");
    }
    name
}

/// By track, then start, with whatever may enclose a span before it.
fn drawing_order(capture: &Capture) -> Vec<u32> {
    let spans = &capture.events.spans;
    let mut order: Vec<u32> = (0..spans.len() as u32).collect();
    order.sort_by_key(|&position| {
        let span = &spans[position as usize];
        let (start, end) = bounds(capture, span);
        (span.track, start, Reverse(end), span.subject.as_operator().is_some())
    });
    order
}

/// Where a span is drawn: cut to its parent, where only the rounding of timestamps makes it stick out.
fn bounds(capture: &Capture, span: &Span) -> (i64, i64) {
    let (start, end) = (span.start, span.end());
    let Some(parent) = capture.events.span(span.parent).filter(|parent| parent.track == span.track) else {
        return (start, end);
    };
    let resolution = track_of(capture, span.track).resolution;
    let cut = |time: i64| time.max(parent.start).min(parent.end());
    let is_rounding = [start, end].iter().all(|&time| cut(time).abs_diff(time) <= resolution);
    if is_rounding { (cut(start), cut(end)) } else { (start, end) }
}

/// The first moment on each clock. Viewers read times as doubles, which can't hold nanoseconds since 1970.
struct Origins {
    ns: i64,
    cycles: i64,
}

impl Origins {
    fn of(capture: &Capture) -> Self {
        let mut origins = Self { ns: i64::MAX, cycles: i64::MAX };
        let spans = capture.events.spans.iter().map(|span| (span.track, span.start));
        for (track, time) in spans.chain(capture.events.counters.iter().map(|sample| (sample.track, sample.time))) {
            let is_cycles = track_of(capture, track).timebase == Timebase::Cycles;
            let origin = if is_cycles { &mut origins.cycles } else { &mut origins.ns };
            *origin = time.min(*origin);
        }
        origins
    }

    fn since(&self, track: &Track, time: i64) -> u64 {
        time.abs_diff(if track.timebase == Timebase::Cycles { self.cycles } else { self.ns })
    }
}

/// Each span's run and attributes.
struct Arguments<'a> {
    capture: &'a Capture,
    /// Positions of the attributes, by span.
    order: Vec<u32>,
}

impl<'a> Arguments<'a> {
    fn of(capture: &'a Capture) -> Self {
        let attributes = &capture.events.attributes;
        let mut order: Vec<u32> = (0..attributes.len() as u32).collect();
        order.sort_by_key(|&position| attributes[position as usize].span);
        Self { capture, order }
    }

    fn write(&self, span: &Span, out: &mut Vec<u8>) -> io::Result<()> {
        if span.run != NONE {
            push_argument(out, "run", span.run.into());
        }
        let attribute = |position: &u32| &self.capture.events.attributes[*position as usize];
        let string = |index: u32| self.capture.profile.strings.get(index as usize);
        let first = self.order.partition_point(|position| attribute(position).span < span.id);
        for attribute in self.order[first..].iter().map(attribute).take_while(|attribute| attribute.span == span.id) {
            serde_json::to_writer(&mut *out, &string(attribute.key.0).map_or("", String::as_str))?;
            out.push(b':');
            match attribute.value() {
                Some(Value::Text(text)) => serde_json::to_writer(&mut *out, &string(text.0))?,
                Some(Value::Signed(number)) => write!(out, "{number}")?,
                Some(Value::Unsigned(number)) => write!(out, "{number}")?,
                Some(Value::Float(number)) => serde_json::to_writer(&mut *out, &number)?,
                _ => out.extend_from_slice(b"null"),
            }
            out.push(b',');
        }
        Ok(())
    }
}
