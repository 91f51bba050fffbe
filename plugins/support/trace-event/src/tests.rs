//! All inputs here are generated.

use crate::{Document, read};

/// Each event as its name, its times and its argument `a`.
fn events(text: &str) -> (Vec<String>, Document) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    let mut events = Vec::new();
    let document = read(file.path(), &["rank"], |event| {
        events.push(format!("{} {:?} {}", event.name.text(), event.times_or_skip(), event.arg("a").json()));
    });
    (events, document.unwrap())
}

const EVENTS: &str = r#"[{}, {"args": {"b": {"a": "}"}, "a": [1,"]"]}, "name": "µ \"x\"", "ph": "X",
    "ts": "1764246877073569.641", "dur": 2
    , "pid": 5}, {"ph": "M", "name": "process_name", "pid": "5", "args": {"name": "GPU"}}]"#;

#[test]
fn a_bare_array_and_an_object_give_the_same_events() {
    let expected = [r#"µ "x" Some((1764246877073569641, 2000)) [1,"]"]"#];
    assert_eq!(events(EVENTS).0, expected);
    let (found, document) = events(&format!(r#"{{"other": [{{"ph": "X"}}], "traceEvents": {EVENTS}, "rank": 3}}"#));
    assert_eq!(found, expected);
    assert_eq!((&*document.processes["5"], &document.header["rank"]), ("GPU", &3.into()));
    assert_eq!(document.losses.skipped(), 0);
}

#[test]
fn values_that_are_not_json_cost_an_event_nothing() {
    let (found, _) = events(r#"[{"ph": "X", "name": "C:\model.py", "ts": 1, "dur": 2, "args": {"a": inf}}]"#);
    assert_eq!(found, [r"C:\model.py Some((1000, 2000)) inf"]);
}

#[test]
fn bad_events_are_counted_and_spoil_no_others() {
    let (found, document) =
        events(r#"[{"ts": 1, "dur": -2}, 7, {"ts" 1}, {"ts": 1 "dur": 1}, {"ts": }, {"ts": 1, "dur": 0}, {"ts"#);
    assert_eq!(found, [" None ", " Some((1000, 0)) "]);
    assert_eq!((document.losses.skipped(), document.losses.is_cut()), (5, true));
}

#[test]
fn a_bare_quote_in_a_name_and_an_argument_with_no_value_cost_nothing() {
    for name in [r#"say "hi(4): f"#, r#"f("a", "b")"#, r#"ends with ""#, r#"a "[b", c"d"#] {
        let event =
            |args| format!("{{\n\"ph\": \"X\", \"name\": \"{name}\",\n\"ts\": 1, \"dur\": 2, \"args\": {{{args}}}}}");
        let (found, document) = events(&format!("[{},\n{}]", event(r#""b": , "a": 7"#), event(r#""a": 7, "b": "#)));
        assert_eq!(found, vec![format!("{name} Some((1000, 2000)) 7"); 2]);
        assert_eq!((document.losses.skipped(), document.losses.is_cut()), (0, false));
    }
}
