use wmk_plugin_api::ErrorKind;

use super::*;

fn two_runs() -> Vec<String> {
    [0, 100]
        .into_iter()
        .flat_map(|at| [node(at + 1, 5, "a", "Sin"), node(at + 7, 3, "b", "Cos"), run(at, 20)])
        .collect()
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_runs() {
    let text = file(&two_runs());
    let first_run_ends = text.find("model_run").unwrap() + r#"model_run","args" : {}}"#.len();
    for length in first_run_ends..text.len() - "}\n]\n".len() {
        let trace = read(&text[..length]);
        assert_eq!(self_times(&trace), [("a", 5), ("b", 3)], "cut at {length}");
        assert!(trace.profile.health.truncated && trace.profile.health.skipped == 0, "cut at {length}");
    }
    let message = "The unfinished run is left out (events: 2).";
    assert!(finding(&read(&text[..text.len() - 20]), "truncated").unwrap().ends_with(message));
    assert!(!read(&text).profile.health.truncated);
}

#[test]
fn a_file_cut_in_its_first_run_gives_the_nodes_that_it_has() {
    let text = file(&two_runs());
    let trace = read(&text[..text.find("model_run").unwrap()]);
    assert_eq!((self_times(&trace), trace.profile.runs.count), (vec![("a", 5), ("b", 3)], None));
}

#[test]
fn the_runtimes_limit_is_reported_with_what_it_lost() {
    let mut events = two_runs();
    events[5] = event("Session", 1, 500, 0, "profile_truncated", r#""dropped_event_count" : "42""#);
    let trace = read(file(&events));
    assert_eq!((trace.profile.runs.count, trace.profile.health.dropped), (Some(1), 42));
    assert!(finding(&trace, "truncated").unwrap().contains("ends after 5 events"));
    assert!(finding(&trace, "dropped_records").unwrap().contains("lost the last 42"));
}

#[test]
fn exactly_a_million_events_is_taken_for_the_limit() {
    let mut tally = crate::recording::Tally::default();
    tally.records += 999_999;
    assert!(!crate::findings::is_capped(&tally));
    tally.records += 1;
    assert!(crate::findings::is_capped(&tally));
}

#[test]
fn a_damaged_line_is_counted_and_located() {
    let mut events = two_runs();
    // The start of one event runs into the next, as after a bad copy.
    events[4] = format!("{}{}", &events[4][..events[4].len() - 9], events[4]);
    for parts in [1, 3] {
        let trace = read_in_parts(file(&events), parts).unwrap();
        assert_eq!(self_times(&trace), [("a", 10), ("b", 3)]);
        assert!(finding(&trace, "skipped_rows").unwrap().contains("skipped 1 of 6 records; the first at line 6"));
    }
}

#[test]
fn impossible_times_and_foreign_events_are_counted() {
    let mut events = two_runs();
    events.extend([node(-4, 1, "a", "Sin"), node(4, -1, "a", "Sin"), node(4, i64::MAX, "a", "Sin")]);
    events.push(r#"{"ph": "M", "name": "process_name", "args": {"name": "x"}}"#.to_owned());
    let trace = read(file(&events));
    assert_eq!((trace.profile.health.invalid, trace.profile.health.unknown), (3, 1));
    assert_eq!(self_times(&trace), [("a", 10), ("b", 6)]);
}

#[test]
fn a_profile_with_nothing_in_it_says_why() {
    let error = read_in_parts("", 1).unwrap_err();
    assert!(error.kind == ErrorKind::Broken && error.message.contains("killed"), "{error}");
    let error = read_in_parts(file(&[event("Session", 1, 0, 9, "session_initialization", "")]), 1).unwrap_err();
    assert!(error.kind == ErrorKind::Empty && error.message.contains("no node ran"), "{error}");
}

#[test]
fn events_at_any_times_give_a_valid_profile() {
    let mut random = fastrand::Rng::with_seed(11);
    let mut profiles = 0;
    for _ in 0..300 {
        let any_event = |_| {
            let (thread, start, duration) = (random.i64(1..4), random.i64(0..40), random.i64(0..30));
            match random.u8(..6) {
                0 => event("Session", thread, start, duration, "model_run", ""),
                1 => {
                    event("Kernel", thread, start, duration, "kernel", ["", r#""op_name" : "Conv""#][random.usize(..2)])
                }
                2 => event("Api", thread, start, duration, ["call", "conv&Conv&Shader"][random.usize(..2)], ""),
                3 => node_on("CUDAExecutionProvider", thread, start, duration, "conv", "Conv"),
                _ => node_on(CPU, thread, start, duration, "loop", "Loop"),
            }
        };
        let text = file(&(0..12).map(any_event).collect::<Vec<_>>());
        // Reading validates whatever it gives.
        if let Ok(trace) = read_in_parts(&text[..text.len() - random.usize(..2) * 9], 2) {
            assert!(trace.spans.iter().zip(0..).all(|(span, position)| span.id.0 == position));
            profiles += 1;
        }
    }
    assert!(profiles > 280, "only {profiles} files gave a profile");
}

#[test]
fn a_second_profile_in_the_file_is_counted_and_not_mixed_in() {
    let text = file(&two_runs()) + &file(&[node(1, 5, "other", "Tan"), run(0, 20)]);
    for parts in [1, 3] {
        let trace = read_in_parts(&text, parts).unwrap();
        assert_eq!(self_times(&trace), [("a", 10), ("b", 6)]);
        assert!(trace.profile.health.skipped > 0 && finding(&trace, "skipped_rows").is_some());
    }
}
