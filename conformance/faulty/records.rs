//! The faults of the profile and its records.

use std::path::Path;

use wmk_plugin_api::*;

use crate::fault;

/// `runs` has a line of `NAME=NANOSECONDS` calls for each run.
pub fn send_profile(runs: &str, path: &Path, sink: &mut Sink) {
    let mut profile = Profile::new("log", vec![path.to_owned()]);
    if fault("empty-profile") {
        return sink.profile(profile);
    }
    profile.device = Device::new(DeviceKind::Emulator, None);
    profile.device.simulated = path.ends_with("schedule.log") && !fault("measured-schedule");
    profile.runs.count = Some(runs.lines().count() as u32);
    let track = profile.add_track(Track::new("queue", TrackKind::Queue, Timebase::Device));
    let whole = profile.add_scope(Scope::new("run", ScopeKind::Run));
    let mut start = 0;
    for (run, line) in (0..).zip(runs.lines()) {
        let calls = line.split(' ').filter_map(|call| call.split_once('='));
        let calls: Vec<_> = calls.map(|(name, time)| (operator(&mut profile, name), nanoseconds(time))).collect();
        let length = if fault("child-outside-parent") { 10 } else { calls.iter().map(|call| call.1).sum() };
        let parent = sink.span(Span::new(whole, track, start, length).in_run(run));
        let parent = if fault("no-parents") { SpanId::NONE } else { parent };
        for (operator, time) in calls.into_iter().step_by(if fault("drops-half") { 2 } else { 1 }) {
            send_call(Span::new(operator, track, start, time).under(parent).in_run(run), sink);
            start += time;
        }
        start += length;
    }
    spoil(&mut profile, sink);
    sink.profile(profile);
}

fn operator(profile: &mut Profile, name: &str) -> Subject {
    let known = profile.operators.iter().position(|operator| operator.name == name);
    known.map(|index| Subject::operator(index as u32)).unwrap_or_else(|| {
        let mut operator = Operator::new(name, "Kernel");
        operator.outputs.push(Shape::new(vec![1], None));
        profile.add_operator(operator)
    })
}

fn nanoseconds(text: &str) -> i64 {
    let time = text.parse::<u32>().map_or(1, i64::from);
    match () {
        () if fault("times-too-large") => time * 1000,
        () if fault("times-too-small") => time / 1000,
        () if fault("times-zero") => 0,
        () => time,
    }
}

fn send_call(span: Span, sink: &mut Sink) {
    for _ in 0..if fault("calls-twice") { 2 } else { 1 } {
        if !fault("samples-only") {
            sink.span(span);
        }
        if fault("samples-only") || fault("span-and-sample") {
            sink.sample(Sample::time(span.subject, span.duration).in_run(span.run));
        }
    }
}

fn spoil(profile: &mut Profile, sink: &mut Sink) {
    let first = Subject::operator(0);
    match &*std::env::var("WMK_FAULT").unwrap_or_default() {
        "dangling-id" => sink.sample(Sample::time(Subject::operator(999), 1)),
        "negative-time" => sink.sample(Sample::time(first, -5)),
        "unrepeatable" => sink.sample(Sample::time(first, std::process::id().into())),
        "undeclared-metric" => profile.figures.extend([("watts".to_owned(), 3.0)]),
        "undeclared-format" => profile.format = "other".to_owned(),
        "parts-exceed-whole" => {
            sink.sample(Sample::time(first, 500));
            profile.whole = Some(Totals::time(1, 100));
        }
        "spans-and-totals" => profile.operators[0].totals = Some(Totals::time(3, 24_000)),
        _ => {}
    }
}
