use serde_json::json;
use wmk_plugin_api::{Attribute, CounterSample, Flow, Value};

use super::*;

/// A load, then `runs` runs of nine operators: ten spans a run.
fn session(runs: u32) -> Sketch {
    let mut sketch = Sketch::with_runs(runs);
    let (track, add) = (sketch.thread(), sketch.operator("add"));
    let [load, run] = [sketch.scope("load", ScopeKind::Load), sketch.scope("run", ScopeKind::Run)];
    sketch.add(Span::new(load, track, 500, 400));
    for index in 0..runs {
        let start = 1000 + i64::from(index) * 100;
        let parent = sketch.add(Span::new(run, track, start, 95).in_run(index));
        for step in 0..9 {
            sketch.add(Span::new(add, track, start + step * 10, 8).in_run(index).under(parent));
        }
    }
    sketch
}

fn runs_in_window(sketch: &Sketch, window: usize) -> Vec<Option<u32>> {
    let timeline = sketch.reduced(&Options { window, ..Options::default() }).profile.timeline.unwrap();
    assert!(timeline.events.windows(2).all(|pair| pair[0].id + 1 == pair[1].id));
    timeline.events.iter().map(|event| event.run).collect()
}

#[test]
fn the_window_starts_after_loading_and_warmup() {
    assert_eq!(runs_in_window(&session(3), 1000), [[Some(1); 10], [Some(2); 10]].concat());
}

#[test]
fn a_long_capture_gives_whole_runs_from_its_middle() {
    assert_eq!(runs_in_window(&session(101), 25), [[Some(49); 10], [Some(50); 10]].concat());
}

#[test]
fn a_window_smaller_than_a_run_is_still_bounded() {
    for window in 1..12 {
        assert!((1..=window).contains(&runs_in_window(&session(5), window).len()));
    }
}

#[test]
fn a_gap_outside_the_window_keeps_its_edges_and_the_call_that_covers_it() {
    let mut sketch = Sketch::default();
    let (queue, thread, kernel) = (sketch.queue("queue"), sketch.thread(), sketch.operator("kernel"));
    let wait = sketch.scope("wait", ScopeKind::Wait);
    sketch.add(Span::new(wait, thread, 9000, 5600));
    for index in 0..1000 {
        sketch.add(Span::new(kernel, queue, index * 10 + if index < 950 { 0 } else { 5000 }, 10));
    }
    let profile = sketch.reduced(&Options { window: 100, ..Options::default() }).profile;
    let (gap, events) = (&profile.host.unwrap().gaps[0], profile.timeline.unwrap().events);
    assert!(events.len() <= 100 && events.is_sorted_by(|a, b| a.id < b.id));
    let has = |id: u64| events.iter().any(|event| event.id == id);
    assert!([500, gap.before_event - 1, gap.before_event, gap.after_event, gap.after_event + 1].into_iter().all(has));
    assert!(events.iter().any(|event| event.duration == 5600) && !has(800));
}

#[test]
fn an_event_has_its_arguments_and_links() {
    let mut sketch = session(1);
    let key = sketch.profile.add_string("grid");
    sketch.events.attributes.push(Attribute::new(SpanId(1), key, Value::Unsigned(64)));
    sketch.events.flows.extend([Flow::new(SpanId(0), SpanId(1)), Flow::new(SpanId(1), SpanId(3))]);
    let event = sketch.reduced(&Options { event: Some(1), ..Options::default() }).event.unwrap();
    assert_eq!((&*event.kind, event.timestamp, event.start, event.self_duration), ("run", 1000, 500, 23));
    assert_eq!(event.arguments["grid"], json!(64));
    let links: Vec<_> = event.linked.iter().map(|link| (&*link.relation, link.id)).collect();
    assert_eq!(links, [("launched_by", 0), ("launches", 3)]);
}

#[test]
fn counter_samples_are_numbered_after_the_spans() {
    let mut sketch = session(1);
    let power = sketch.profile.add_track(Track::new("power", TrackKind::Counter, Timebase::Host));
    sketch.events.counters.extend([CounterSample::new(power, 1050, 9.5), CounterSample::new(power, 1010, 4.0)]);
    let reduced = |id| sketch.reduced(&Options { event: Some(id), window: 50, ..Options::default() });
    let event = reduced(12).event.unwrap();
    assert_eq!((&*event.kind, event.start, &event.arguments["value"]), ("counter", 550, &json!(9.5)));
    assert_eq!(reduced(13).event, None);
    assert_eq!(reduced(0).profile.timeline.unwrap().counters[0].points, [(510, 4.0), (550, 9.5)]);
}
