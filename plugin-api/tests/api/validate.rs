use wmk_plugin_api::*;

/// One run of 100 ns that holds a span and a sample of one operator, with a record of every other kind.
fn valid() -> Capture {
    let mut profile = Profile::new("test", Vec::new());
    profile.runs.count = Some(1);
    let run = profile.add_scope(Scope::new("run", ScopeKind::Run));
    let conv = profile.add_operator(Operator::new("conv", "Conv"));
    profile.operators[0].parent = Some(run);
    let track = profile.add_track(Track::new("queue", TrackKind::Queue, Timebase::Device));
    let key = profile.add_string("key");
    let mut events = Events::default();
    events.spans = vec![Span::new(run, track, 0, 100), Span::new(conv, track, 10, 50).under(SpanId(0)).in_run(0)];
    events.spans[0].id = SpanId(0);
    events.spans[1].id = SpanId(1);
    events.samples = vec![Sample::time(run, 100), Sample::time(conv, 50)];
    events.flows = vec![Flow::new(SpanId(0), SpanId(1))];
    events.attributes = vec![Attribute::new(SpanId(1), key, Value::Text(key))];
    events.counters = vec![CounterSample::new(track, 0, 1.5)];
    Capture::new(profile, events)
}

fn broken_by(change: fn(&mut Capture)) -> Vec<Rule> {
    let mut capture = valid();
    change(&mut capture);
    validate(&capture).into_iter().map(|violation| violation.rule).collect()
}

fn assert_each_breaks(rule: Rule, changes: &[fn(&mut Capture)]) {
    for (index, change) in changes.iter().enumerate() {
        assert_eq!(broken_by(*change), [rule], "change {index}");
    }
}

#[test]
fn a_sound_capture_has_no_violations_and_an_empty_one_has() {
    assert_eq!(broken_by(|_| {}), []);
    assert_each_breaks(Rule::NotEmpty, &[|c| *c = Capture::default()]);
}

#[test]
fn every_kind_of_id_must_resolve() {
    assert_each_breaks(
        Rule::IdsResolve,
        &[
            |c| c.events.spans[1].subject = Subject::operator(1),
            |c| c.events.spans[1].track = TrackId(1),
            |c| c.events.spans[1].parent = SpanId(2),
            |c| c.events.spans[1].parent = SpanId(1),
            |c| c.events.spans[1].run = 1,
            |c| c.events.spans.push(c.events.spans[1]),
            |c| c.events.samples[0].subject = Subject::scope(1),
            |c| c.events.flows[0].to = SpanId::NONE,
            |c| c.events.attributes[0].key = StringId(1),
            |c| c.events.attributes[0] = Attribute::new(SpanId(1), StringId(0), Value::Text(StringId(1))),
            |c| c.events.counters[0].track = TrackId(1),
            |c| c.profile.scopes[0].parent = Some(Subject::scope(0)),
            |c| c.profile.operators[0].parent = Some(Subject::operator(0)),
            |c| {
                (c.events.spans[0].start, c.events.spans[0].duration) = (10, 50);
                c.events.spans[0].parent = SpanId(1);
            },
        ],
    );
}

#[test]
fn values_must_be_in_range() {
    assert_each_breaks(
        Rule::ValuesInRange,
        &[
            |c| c.events.spans[1].duration = -1,
            |c| c.events.spans[0].duration = MAX_DURATION + 1,
            |c| c.events.samples[1].cycles = -2,
            |c| c.events.counters[0].value = f64::NAN,
            |c| c.profile.operators[0].runs = Some(0.0),
        ],
    );
}

#[test]
fn metrics_and_estimates_must_be_declared() {
    assert_each_breaks(
        Rule::UnitsDeclared,
        &[
            |c| c.profile.figures.extend([("watts".to_owned(), 1.0)]),
            |c| c.profile.operators[0].metrics.extend([("watts".to_owned(), 1.0)]),
            |c| c.profile.operators[0].time_basis = TimeBasis::Estimated,
            |c| c.profile.cycle_clock_mhz = Some(1000.0),
        ],
    );
}

#[test]
fn a_child_may_stick_out_by_the_resolution_and_no_more() {
    assert_each_breaks(
        Rule::ChildrenWithinParents,
        &[|c| c.events.spans[1].start = -1, |c| c.events.spans[1].duration = 91],
    );
    assert_eq!(broken_by(|c| (c.events.spans[1].duration, c.profile.tracks[0].resolution) = (91, 1)), []);
}

#[test]
fn parts_may_exceed_the_whole_only_by_rounding_or_overlap() {
    assert_each_breaks(
        Rule::TotalsAddUp,
        &[|c| c.events.samples[1].time_ns = 103, |c| c.profile.whole = Some(Totals::time(1, 40))],
    );
    assert_eq!(broken_by(|c| c.events.samples[1].time_ns = 101), []);
    assert_eq!(broken_by(|c| (c.events.samples[1].time_ns, c.profile.scopes[0].overlapping) = (500, true)), []);
}

#[test]
fn a_violation_counts_every_case_and_shows_the_first() {
    let mut capture = valid();
    capture.events.samples.extend([-7, -8].map(|time| Sample::time(Subject::operator(0), time)));
    let violation = &validate(&capture)[0];
    assert_eq!(violation.count, 2);
    assert!(violation.detail.contains("-7"), "{violation:?}");
}
