use serde_json::Value;

use super::{findings, source};
use crate::limits::MAX_NESTING;
use crate::{Lenient, Unit, json};

const TRACE: &str = r#"{"skip": ["]\"", {}], "runs": [{"events": [1, {"a": "}\\"}]}, {"events": [[2],]}]}"#;

fn events(text: &str) -> (Vec<String>, bool) {
    let mut found = Vec::new();
    let losses = json::walk(source(text), &["runs/*/events/*"], |item| {
        found.push(format!("{} {}", item.keys()[1], item.text()));
        Ok(())
    });
    (found, losses.unwrap().is_cut())
}

#[test]
fn a_walk_finds_values_by_place_below_log_lines() {
    let (found, cut) = events(&format!("[ INFO ] done\n// note\n{TRACE}\nbye"));
    assert_eq!(found, ["0 1", r#"0 {"a": "}\\"}"#, "1 [2]"]);
    assert!(!cut);
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_values() {
    let all = events(TRACE).0;
    for length in 1..TRACE.len() {
        let (found, cut) = events(&TRACE[..length]);
        assert!(cut && all.starts_with(&found), "{length}");
    }
    assert_eq!(events(&TRACE[..TRACE.len() - 4]).0, all);
}

#[test]
fn a_bad_value_far_into_a_file_is_placed_by_line() {
    let text = format!("[\n{}{{\"a\":\n nope}}]", "{\"a\": \"some text\"},\n".repeat(30_000));
    let losses = json::walk(source(text), &["*"], |item| {
        item.parse_or_skip::<Value>();
        Ok(())
    });
    let message = "skipped_rows: sample: skipped 1 of 30001 records; the first at line 30003: expected ident";
    assert_eq!(findings(&losses.unwrap()), [message]);
}

#[test]
fn broken_syntax_gets_its_path_line_and_cause() {
    let error = json::walk(source("[{}\n{}]"), &["*"], |_| Ok(())).unwrap_err();
    assert!(error.to_string().contains("sample: line 2, byte 4: not valid JSON: expected `,` or `]`"), "{error}");
}

#[test]
fn deep_nesting_is_refused() {
    let error = json::read::<Value>(source("[".repeat(MAX_NESTING + 1))).unwrap_err();
    assert!(error.to_string().contains("nested more than"), "{error}");
}

#[test]
fn numbers_are_exact_and_may_be_text() {
    let values: Vec<Lenient> = json::read(source(r#"["1.5", 1764246877073569.641, null]"#)).unwrap();
    let nanos: Vec<_> = values.iter().map(|value| value.0?.nanos(Unit::Micros)).collect();
    assert_eq!(nanos, [Some(1_500), Some(1_764_246_877_073_569_641), None]);
}

#[test]
fn each_further_document_is_counted() {
    for between in ["", ",", "\n", "\r\n\u{feff}", "\n[ INFO ] second run\n"] {
        let text = format!("[{{}}, {{}}]\n{between}[{{}}]{between}{{\"cut\": ");
        let losses = json::walk(source(text), &["*"], |_| Ok(())).unwrap();
        assert_eq!((losses.records(), losses.skipped(), losses.is_cut()), (4, 2, false), "{between:?}");
        assert!(findings(&losses)[0].contains("another JSON document starts here"));
    }
    assert!(json::read::<Value>(source("{} {}")).unwrap_err().message.contains("more than one JSON document"));
    assert!(json::read::<Value>(source("{}\n[ INFO ] done\n")).is_ok());
}

#[test]
fn brackets_and_escapes_in_strings_are_passed_wherever_they_fall() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut text = |length| {
        String::from_iter((0..length).map(|_| random.choice("\"\\[]{}abcdefghij".chars().collect::<Vec<_>>()).unwrap()))
    };
    let values: Vec<Value> =
        (0..4000).map(|at| serde_json::json!([text(at % 150), {text(3): [text(at % 7)]}])).collect();
    let mut found = Vec::new();
    let _ = json::walk(source(serde_json::to_vec(&values).unwrap()), &["*"], |item| {
        found.push(item.parse::<Value>()?);
        Ok(())
    });
    assert!(found == values);
}
