use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::{Value as Json, json};
use wmk_plugin_api::*;

fn trace_of(captures: &[Capture]) -> Vec<Json> {
    let mut parts = vec![Vec::new()];
    for (process, capture) in (0..).zip(captures) {
        super::write_part(parts.push_mut(Vec::new()), capture, process, "the \"label\"").unwrap();
    }
    let mut out = Vec::new();
    super::assemble(parts.iter().map(|part| Ok(&part[..])), &mut out).unwrap();
    serde_json::from_slice::<Json>(&out).unwrap()["traceEvents"].as_array().unwrap().clone()
}

fn ns(value: &Json) -> u64 {
    (value.as_f64().unwrap() * 1000.0).round() as u64
}

/// Track, name, start and duration.
fn slices(trace: &[Json]) -> Vec<(&str, &str, u64, u64)> {
    let track = |slice: &Json| {
        let name = trace.iter().find(|event| event["name"] == "thread_name" && event["tid"] == slice["tid"]);
        name.unwrap()["args"]["name"].as_str().unwrap()
    };
    let slices = trace.iter().filter(|event| event["ph"] == "X");
    slices.map(|slice| (track(slice), slice["name"].as_str().unwrap(), ns(&slice["ts"]), ns(&slice["dur"]))).collect()
}

/// A queue with a scope and an operator to draw on it.
fn queue(timebase: Timebase) -> (Profile, TrackId, Subject, Subject) {
    let mut profile = Profile::default();
    let track = profile.add_track(Track::new("queue", TrackKind::Queue, timebase));
    let scope = profile.add_scope(Scope::new("submit", ScopeKind::Execute));
    let operator = profile.add_operator(Operator::new("gemm", "Gemm"));
    (profile, track, scope, operator)
}

fn capture(profile: Profile, spans: impl IntoIterator<Item = Span>) -> Capture {
    let mut events = Events::default();
    events.spans.extend(spans);
    (0..).zip(&mut events.spans).for_each(|(id, span)| span.id = SpanId(id));
    Capture::new(profile, events)
}

#[test]
fn children_nest_and_concurrent_operators_get_lanes_of_their_own() {
    let (profile, track, scope, gemm) = queue(Timebase::Device);
    let epoch = 1_700_000_000_000_000_001;
    let child = |start, duration| Span::new(gemm, track, epoch + start, duration).under(SpanId(0));
    let spans = [Span::new(scope, track, epoch, 9000), child(0, 5001), child(1000, 20), child(5001, 999)];
    let expected = [
        ("queue", "submit", 0, 9000),
        ("queue", "gemm", 0, 5001),
        ("queue (overlap 1)", "gemm", 1000, 20),
        ("queue", "gemm", 5001, 999),
    ];
    assert_eq!(slices(&trace_of(&[capture(profile, spans)])), expected);
}

#[test]
fn a_child_that_sticks_out_by_rounding_stays_under_its_parent() {
    let (mut profile, track, scope, gemm) = queue(Timebase::Host);
    profile.tracks[0].resolution = 1000;
    let spans = [Span::new(scope, track, 0, 5000), Span::new(gemm, track, 0, 6000).under(SpanId(0))];
    let trace = trace_of(&[capture(profile, spans)]);
    assert_eq!(slices(&trace), [("queue", "submit", 0, 5000), ("queue", "gemm", 0, 5000)]);
    assert_eq!(trace.last().unwrap()["args"], json!({"op_type": "Gemm", "recorded_ns": 6000}));
}

#[test]
fn track_names_say_what_is_emulated_in_cycles_or_without_timestamps() {
    let (mut profile, track, _, gemm) = queue(Timebase::Cycles);
    profile.device = Device::new(DeviceKind::Emulator, None);
    profile.operators[0].totals = Some(Totals::time(3, 70));
    let mut capture = capture(profile, [Span::new(gemm, track, 40, 7)]);
    capture.events.samples = vec![Sample::cycles(gemm, 10), Sample::cycles(gemm, 20)];
    let samples = "[emulated] Operators (durations only, laid end to end; 1 cycle drawn as 1 ns)";
    let expected = [
        ("[emulated] queue (1 cycle drawn as 1 ns)", "gemm", 0, 7),
        (samples, "gemm", 0, 10),
        (samples, "gemm", 10, 20),
        ("[emulated] Operators (durations only, laid end to end; all calls summed)", "gemm", 0, 70),
    ];
    assert_eq!(slices(&trace_of(&[capture])), expected);
}

#[test]
fn flows_counters_and_attributes_are_kept_and_processes_share_no_flow() {
    let (mut profile, track, scope, gemm) = queue(Timebase::Device);
    let memory = profile.add_track(Track::new("memory", TrackKind::Counter, Timebase::Device));
    let (key, text) = (profile.add_string("grid"), profile.add_string("\"8\"\n"));
    let mut capture = capture(profile, [Span::new(scope, track, 100, 5), Span::new(gemm, track, 2100, 9)]);
    capture.events.flows.push(Flow::new(SpanId(0), SpanId(1)));
    capture.events.attributes.push(Attribute::new(SpanId(1), key, Value::Text(text)));
    capture.events.counters.push(CounterSample::new(memory, 600, 2.5));
    let trace = trace_of(&[capture.clone(), capture]);
    let of = |phase: &str| trace.iter().filter(|event| event["ph"] == phase).collect::<Vec<_>>();
    assert_eq!(of("X")[1]["args"]["grid"], "\"8\"\n");
    assert_eq!((ns(&of("s")[0]["ts"]), ns(&of("f")[0]["ts"])), (0, 2000));
    assert_eq!(of("s")[0]["id"], of("f")[0]["id"]);
    assert_ne!(of("s")[0]["id"], of("s")[1]["id"]);
    assert_eq!((ns(&of("C")[0]["ts"]), &of("C")[0]["args"]["value"]), (500, &json!(2.5)));
}

proptest! {
    #[test]
    fn every_span_is_drawn_and_none_partly_overlaps_another_on_its_thread(
        spans in prop::collection::vec((0..60_i64, 0..30_i64, any::<bool>(), 0..40_u32), 1..40),
    ) {
        let (profile, track, scope, gemm) = queue(Timebase::Device);
        let built = (0..).zip(&spans).map(|(id, &(start, duration, is_scope, parent))| {
            let parent = if parent < id { SpanId(parent) } else { SpanId::NONE };
            Span::new(if is_scope { scope } else { gemm }, track, start, duration).under(parent)
        });
        let trace = trace_of(&[capture(profile, built)]);
        let mut threads = BTreeMap::<_, Vec<_>>::new();
        for (track, _, start, duration) in slices(&trace) {
            let (end, earlier) = (start + duration, threads.entry(track).or_default());
            prop_assert!(earlier.iter().all(|&other_end| other_end <= start || end <= other_end));
            earlier.push(end);
        }
        prop_assert_eq!(threads.values().map(Vec::len).sum::<usize>(), spans.len());
    }
}
