//! The fast path must give what the general reader gives.

use fearless_simd::{Level, dispatch};

use serde_json::Value;
use wmk_input::Source;

use super::*;
use crate::pieces::Pieces;
use crate::variants::MAX_SHAPES_A_NODE;

/// Runs in which one name has two types and two providers, shapes change, and arguments come in any order.
fn varied_events(runs: i64, lengths: i64) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut events = vec![event("Session", 1, 0, 90, "session_initialization", "")];
    for number in 1..=runs {
        let (thread, at) = (1 + number % 2, number * 100);
        for (position, name) in (0..).zip(["product", "act", "act", r#"\"op_name\" : \"层"#]) {
            let mut args = [
                format!(
                    r#""op_name" : "{}""#,
                    if position == 0 { "MatMul" } else { ["Relu", "Tanh"][random.usize(..2)] }
                ),
                format!(
                    r#""provider" : "{}""#,
                    [CPU, "XnnpackExecutionProvider"][random.usize(..2) * position.min(1) as usize]
                ),
                format!(r#""input_type_shape" : [{{"float":[1,{}]}},{{"int64":[]}}]"#, number % lengths),
                format!(r#""output_type_shape" : [{}]"#, ["", r#"{"float":[4]}"#][random.usize(..2)]),
                format!(r#""thread_scheduling_stats" : {{"main_thread": {{"Run": {}}}}}"#, random.u8(..)),
                format!(r#""mem_requested_in_use_delta" : "{}""#, random.i16(..)),
                format!(r#""mem_in_use_peak" : "{}""#, random.u16(..)),
                format!(r#""mem_bytes_in_use" : {}"#, [r#""4096""#, r#""512""#, "64"][random.usize(..3)]),
            ];
            random.shuffle(&mut args);
            let name = format!("{name}_kernel_time");
            events.push(event("Node", thread, at + position * 20, random.i64(0..20), &name, &args.join(",")));
        }
        events.push(event("Session", thread, at, 90, "model_run", ""));
    }
    events
}

fn read_in_general(text: &str) -> Trace {
    let (recording, losses) = crate::read::read_json(Source::from_bytes("profile.json", text).unwrap(), "*").unwrap();
    Trace::assemble(Session { recording, files: vec![("profile.json".into(), losses)] }).unwrap()
}

#[test]
fn the_shortcut_takes_every_line_that_the_runtime_writes() {
    let is_quick = |line: String| dispatch!(Level::new(), simd => Pieces::of(simd, line.as_bytes()).is_some());
    assert!(varied_events(5, 2).iter().all(|event| is_quick(format!("{event},"))));
}

#[test]
fn any_number_of_parts_gives_the_general_readers_answer() {
    let text = file(&varied_events(150, 3));
    let general = read_in_general(&text);
    assert_eq!((general.profile.runs.count, general.spans.len()), (Some(150), 751));
    for parts in [1, 2, 7, 100] {
        assert_eq!(read_in_parts(&text, parts).unwrap(), general, "{parts} parts");
    }
}

#[test]
fn a_reformatted_file_gives_the_same_answer() {
    let events = varied_events(20, 3);
    let text = file(&events);
    let value: Value = serde_json::from_str(&text).unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let layouts = [
        ("compact", value.to_string().into_bytes()),
        ("pretty", format!("{value:#}").into_bytes()),
        ("wrapped", serde_json::json!({"traceEvents": value}).to_string().into_bytes()),
        ("wrapped by hand", format!("{{\"traceEvents\": {text},\n\"unit\": \"ms\"}}").into_bytes()),
        ("one line", text.replace('\n', "").into_bytes()),
        ("two events a line", text.replace("{}},\n", "{}},").into_bytes()),
        ("some events over two lines", text.replace(r#""op_name" : "Tanh""#, "\n\"op_name\":\"Tanh\"").into_bytes()),
        ("other spacing", text.replace(r#""op_name" : "Tanh""#, r#""op_name":"Tanh""#).into_bytes()),
        ("CRLF under a log line", format!("\u{feff}[ INFO ] done\n{text}").replace('\n', "\r\n").into_bytes()),
        ("UTF-16", utf16),
    ];
    let expected = read(&text);
    for (layout, bytes) in layouts {
        assert_eq!(read_in_parts(bytes, 2).unwrap(), expected, "{layout}");
    }
}

#[test]
fn a_loop_with_too_many_shapes_leaves_its_bodys_operators_as_they_are() {
    let at_length = |start, duration, name: &str, op_type: &str, length: i64| {
        let shapes = format!(r#""input_type_shape" : [{{"float":[{length}]}}],"mem_bytes_in_use" : "{start}""#);
        event(
            "Node",
            1,
            start,
            duration,
            &format!("{name}_kernel_time"),
            &format!(r#""op_name" : "{op_type}",{shapes}"#),
        )
    };
    let one_run = |number: i64| {
        let at = 100 + number * 100;
        [
            at_length(at + 5, 9, "body", "Cos", number % 3),
            at_length(at + 2, 20, "loop", "Loop", number % 300),
            run(at, 30),
        ]
    };
    let loading = event("Session", 1, 0, 90, "session_initialization", "");
    let text = file(&[loading].into_iter().chain((0..900).flat_map(one_run)).collect::<Vec<_>>());
    let general = read_in_general(&text);
    let names = Vec::from_iter(general.profile.operators.iter().map(|operator| &*operator.name));
    assert_eq!(names, ["body", "loop", "body", "body"]);
    for parts in [1, 4, 60] {
        assert_eq!(read_in_parts(&text, parts).unwrap(), general, "{parts} parts");
    }
}

#[test]
fn a_node_with_ever_changing_shapes_is_one_operator_however_it_is_read() {
    let runs = i64::from(MAX_SHAPES_A_NODE) + 40;
    let text = file(&varied_events(runs, runs));
    let general = read_in_general(&text);
    let products: Vec<_> = general.profile.operators.iter().filter(|operator| operator.name == "product").collect();
    assert!(matches!(products[..], [product] if product.inputs.is_empty()));
    assert!(finding(&general, "varying_shapes").is_some());
    assert_eq!(read_in_parts(&text, 9).unwrap(), general);
}
