use wmk_plugin_api::*;

type Outcome = Result<Result<serde_json::Value>, String>;

const PROFILE: &[u8] = br#"{"profile": {}}"#;
const REPLY: &[u8] = br#"{"reply": {}}"#;

fn collect(call: impl FnOnce(&mut dyn Transport)) -> (Vec<Capture>, Outcome) {
    let mut captures = Vec::new();
    let mut collector = Collector::new(|capture| captures.push(capture));
    call(&mut collector);
    let outcome = collector.finish();
    (captures, outcome)
}

fn sample(time_ns: i64) -> Sample {
    Sample::time(Subject::operator(0), time_ns)
}

#[test]
fn each_profile_owns_the_events_since_the_last_one_or_a_discard() {
    let (captures, outcome) = collect(|transport| {
        let mut sink = Sink::new(transport);
        (0..5000).for_each(|time| sink.sample(sample(time)));
        sink.profile(Profile::default());
        (0..5000).for_each(|time| sink.sample(sample(time)));
        sink.discard();
        sink.sample(sample(7));
        sink.profile(Profile::default());
        transport.message(REPLY);
    });
    assert_eq!(outcome, Ok(Ok(serde_json::json!({}))));
    assert_eq!(captures[0].events.samples, (0..5000).map(sample).collect::<Vec<_>>());
    assert_eq!(captures[1].events.samples, [sample(7)]);
}

#[test]
fn longer_records_unknown_kinds_and_unknown_keys_of_a_later_protocol_are_read_past() {
    // The byte in front also takes the records off their alignment.
    let bytes = [&[0], bytemuck::bytes_of(&sample(1)), &[9; 8], bytemuck::bytes_of(&sample(2)), &[9; 8]].concat();
    let (captures, outcome) = collect(|transport| {
        transport.batch(Sample::KIND, size_of::<Sample>() as u32 + 8, &bytes[1..]);
        transport.batch(99, 0, &bytes);
        transport.message(br#"{"progress": 0.5}"#);
        transport.message(br#"{"profile": {"later": 1, "device": {"kind": "dsp"}}}"#);
        transport.message(REPLY);
    });
    assert!(matches!(outcome, Ok(Ok(_))));
    assert_eq!(captures[0].events.samples, [sample(1), sample(2)]);
    assert_eq!(captures[0].profile.device.kind, Some(DeviceKind::Other));
}

#[test]
fn spans_are_found_by_id_in_whatever_order_they_came() {
    let (captures, _) = collect(|transport| {
        let mut sink = Sink::new(transport);
        for id in [70, 1, 5] {
            let mut span = Span::new(Subject::operator(0), TrackId(0), id.into(), 1);
            span.id = SpanId(id);
            sink.span(span);
        }
        sink.profile(Profile::default());
    });
    let start = |id| captures[0].events.span(SpanId(id)).map(|span| span.start);
    assert_eq!([1, 5, 70, 2, NONE].map(start), [Some(1), Some(5), Some(70), None, None]);
}

#[test]
fn each_breach_of_the_protocol_is_named() {
    let breach = |batch: Option<(u32, usize)>, messages: &[&[u8]]| {
        let (_, outcome) = collect(|transport| {
            if let Some((size, length)) = batch {
                transport.batch(Sample::KIND, size, &vec![0; length]);
            }
            messages.iter().for_each(|message| transport.message(message));
        });
        outcome.unwrap_err()
    };
    assert!(breach(None, &[]).contains("no reply"));
    assert!(breach(None, &[b"{", REPLY]).contains("malformed"));
    assert!(breach(None, &[b"\xff"]).contains("malformed"));
    assert!(breach(None, &[REPLY, REPLY]).contains("after the reply"));
    assert!(breach(None, &[REPLY, PROFILE]).contains("after the reply"));
    assert!(breach(Some((24, 24)), &[REPLY]).contains("no profile after them"));
    for batch in [(0, 24), (8, 24), (24, 25)] {
        assert!(breach(Some(batch), &[PROFILE, REPLY]).contains("a record needs 24"));
    }
}

#[test]
fn the_first_error_stands_and_an_unknown_kind_is_a_failure() {
    let (captures, outcome) = collect(|transport| {
        transport.message(br#"{"error": {"kind": "later", "message": "first"}}"#);
        transport.message(PROFILE);
        transport.message(REPLY);
    });
    assert_eq!(outcome, Ok(Err(Error::failed("first"))));
    assert!(captures.is_empty());
}
