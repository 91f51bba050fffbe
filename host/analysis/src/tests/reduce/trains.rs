//! Folding spans into trains must change nothing that anyone can see.

use fastrand::Rng;
use wmk_plugin_api::{Class, Flow, NONE};

use super::*;

/// Runs of operators in a row. One span in `rarity` is given something that may disturb a train.
fn capture(random: &mut Rng, rarity: usize) -> Sketch {
    let mut sketch = Sketch::with_runs(6);
    let tracks = [sketch.queue("queue 0"), sketch.queue("queue 1"), sketch.thread()];
    let operators = ["conv1", "conv2", "relu"].map(|name| sketch.operator(name));
    let copy = sketch.operator_with("copy", |operator| operator.class = Class::Transfer);
    let scopes = [ScopeKind::Run, ScopeKind::Execute, ScopeKind::Load, ScopeKind::HostCall];
    let scopes = scopes.map(|kind| sketch.scope(&format!("{kind:?}"), kind));
    let mut now = 0;
    for stretch in 0..24 {
        let run = if random.usize(..4) == 0 { NONE } else { stretch / 4 };
        let track = tracks[random.usize(..3)];
        let outer = Span::new(scopes[random.usize(..2)], tracks[random.usize(..3)], now, 0).in_run(run);
        let parent = if random.bool() { sketch.add(outer) } else { SpanId::NONE };
        now += random.i64(1..4);
        for _ in 0..random.usize(1..40) {
            let subject = if random.usize(..rarity) == 0 { copy } else { operators[random.usize(..3)] };
            let span = Span::new(subject, track, now, random.i64(1..9)).in_run(run).under(parent);
            sketch.add(span);
            now = span.end() + random.i64(0..3) * random.i64(0..9);
        }
        if let Some(outer) = sketch.events.spans.get_mut(parent.0 as usize) {
            outer.duration = now - outer.start;
        }
    }
    for _ in 0..sketch.events.spans.len() / rarity {
        let other = sketch.events.spans[random.usize(..sketch.events.spans.len())];
        let subject = [copy, operators[0], scopes[2], scopes[3]][random.usize(..4)];
        let stray = Span::new(subject, tracks[random.usize(..3)], other.start, random.i64(0..400)).in_run(other.run);
        match random.usize(..4) {
            0 => sketch.events.flows.push(Flow::new(SpanId(0), other.id)),
            1 => _ = sketch.add(Span::new(subject, other.track, other.start, other.duration / 2).under(other.id)),
            _ => _ = sketch.add(stray),
        }
    }
    sketch
}

fn folded(sketch: &Sketch, batch: usize) -> (Capture, Trains) {
    let mut trains = Trains::default();
    let mut events = sketch.events.clone();
    events.spans.clear();
    sketch.events.spans.chunks(batch).for_each(|batch| trains.fold(batch, &mut events.spans));
    (Capture::new(sketch.profile.clone(), events), trains)
}

#[test]
fn a_capture_reduces_alike_with_trains_and_without() {
    let mut random = Rng::with_seed(1);
    let mut kept_trains = 0;
    for round in 0..400 {
        let sketch = capture(&mut random, [40, 150, 1000][round % 3]);
        let (mut capture, mut trains) = folded(&sketch, random.usize(30..200));
        trains.settle(&mut capture);
        kept_trains += usize::from(trains.spans() > 0);
        let event = Some(random.u64(..300));
        let options = Options { live: random.bool(), window: random.usize(..600), event, ..Options::default() };
        assert_eq!(reduce(&capture, &trains, &options), sketch.reduced(&options), "round {round}");
        trains.unfold(&mut capture);
        assert_eq!(capture.events, sketch.events, "round {round}");
    }
    assert!(kept_trains > 200, "{kept_trains}");
}

#[test]
fn a_fault_in_any_span_is_found_alike_with_trains_and_without() {
    let faults: [fn(&mut Span); 6] = [
        |span| span.subject = Subject::operator(99),
        |span| span.id = SpanId(span.id.0 / 2),
        |span| span.parent = SpanId(9999),
        |span| span.duration = -1,
        |span| span.duration += 2000,
        |span| span.track = TrackId(99),
    ];
    let mut random = Rng::with_seed(2);
    let mut found = 0;
    for round in 0..300 {
        let mut sketch = capture(&mut random, 1000);
        let victim = random.usize(..sketch.events.spans.len());
        faults[round % faults.len()](&mut sketch.events.spans[victim]);
        let (mut capture, mut trains) = folded(&sketch, 100);
        let gravest = |violations: Vec<wmk_plugin_api::Violation>| violations.first().map(|it| (it.rule, it.count));
        let expected = gravest(validate(&Capture::new(sketch.profile, sketch.events)));
        found += usize::from(expected.is_some());
        assert_eq!(gravest(trains.settle(&mut capture)), expected, "round {round}");
    }
    assert!(found > 250, "{found}");
}
