//! Sending runs while the file is read must give what assembling all of it at once gives.

use wmk_plugin_api::{Collector, Sink};

use super::*;
use crate::variants::MAX_SHAPES_A_NODE;

const CHUNK_BYTES: [u64; 3] = [1, 700, 5000];

/// Holds the host's capture against the whole file's, and returns the share of its spans that were sent early.
fn share_sent_early(text: impl AsRef<[u8]>, chunk_bytes: u64) -> f64 {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let mut captures = Vec::new();
    let mut collector = Collector::new(|capture| captures.push(capture));
    let mut sink = Sink::new(&mut collector);
    let trace = crate::early::read(file.path(), chunk_bytes, &mut sink).unwrap();
    let held = trace.spans.len();
    trace.send(&mut sink);
    Trace::read(file.path()).unwrap().send(&mut sink);

    let [early, whole] = &captures[..] else { panic!("{} profiles", captures.len()) };
    assert_eq!(early, whole, "chunks of {chunk_bytes} bytes");
    1.0 - held as f64 / whole.events.spans.len() as f64
}

/// A run at `number` times 100 µs, with a loop and a node on another thread.
fn one_run(number: i64, length: i64) -> Vec<String> {
    let at = number * 100;
    let args = format!(r#""provider" : "{CPU}","op_name" : "MatMul","input_type_shape" : [{{"float":[{length}]}}]"#);
    vec![
        event("Node", 1, at + 2, 9, "product_kernel_time", &args),
        node(at + 21, 5, "body", "Relu"),
        node(at + 27, 5, "body", "Relu"),
        node(at + 20, 15, "loop", "Loop"),
        node_on(CPU, 3, at + 40, number % 7, "aside", "Cos"),
        run(at, 90),
    ]
}

fn runs(numbers: std::ops::Range<i64>) -> Vec<String> {
    numbers.flat_map(|number| one_run(number, 1 + number / 40)).collect()
}

#[test]
fn nearly_all_of_a_plain_profile_is_sent_as_it_is_read() {
    let loading = [event("Session", 1, 0, 90, "session_initialization", ""), node(91, 3, "folded", "Add")];
    let text = file(&[&loading[..], &runs(1..100)].concat());
    for chunk_bytes in CHUNK_BYTES {
        assert!(share_sent_early(&text, chunk_bytes) > 0.9);
        assert!(share_sent_early(&text[..text.len() - 300], chunk_bytes) > 0.9, "cut off");
    }
}

#[test]
fn so_is_a_file_that_must_be_decoded() {
    let text = format!("\u{feff}{}", file(&runs(0..2000)));
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(share_sent_early(utf16, 1) > 0.5);
}

#[test]
fn a_decoders_runs_wait_until_its_node_is_known_to_have_too_many_shapes() {
    let tokens = 2 * i64::from(MAX_SHAPES_A_NODE);
    let text = file(&(0..tokens).flat_map(|token| one_run(token, token)).collect::<Vec<_>>());
    for chunk_bytes in CHUNK_BYTES {
        assert!(share_sent_early(&text, chunk_bytes) > 0.9);
    }
}

#[test]
fn runs_that_overlap_after_a_warm_up_are_held_and_the_warm_up_stays_sent() {
    let on_two_threads = |at| {
        let [first, second] = [1, 2].map(|thread| node_on(CPU, thread, at + 20, 9, "body", "Relu"));
        [first, second, event("Session", 2, at + 5, 50, "model_run", ""), run(at, 90)]
    };
    let mut events = runs(0..60);
    events.extend((60..70).flat_map(|number| on_two_threads(number * 100)));
    assert!(share_sent_early(file(&events), 1) > 0.5);
    // The node of an unfinished run doesn't join the other thread's.
    events.truncate(60 * 6 + 3);
    assert!(share_sent_early(file(&events), 1) > 0.5);
}

#[test]
fn what_was_sent_is_taken_back_if_the_rest_of_the_file_contradicts_it() {
    let many_shapes = (60..400).flat_map(|number| one_run(number, number)).collect();
    let endings = [
        ("a node of an earlier run", vec![node_on(CPU, 4, 150, 5, "late", "Sin")]),
        ("a run that began early", vec![event("Session", 2, 50, 9000, "model_run", "")]),
        ("a run before its nodes", vec![run(9000, 90), node(9001, 5, "body", "Relu"), node(9010, 5, "body", "Relu")]),
        ("a kernel", vec![event("Kernel", -1, 9000, 5, "shader", "")]),
        ("a GPU", vec![node_on("CUDAExecutionProvider", 1, 9001, 5, "conv", "Conv"), run(9000, 90)]),
        ("too many shapes", many_shapes),
        ("another layout", vec![node(9001, 5, "body", "Relu").replace(r#""args""#, "\n\"args\""), run(9000, 90)]),
    ];
    for ((what, ending), chunk_bytes) in endings.iter().flat_map(|ending| CHUNK_BYTES.map(|bytes| (ending, bytes))) {
        assert_eq!(share_sent_early(file(&[&runs(0..60), &ending[..]].concat()), chunk_bytes), 0.0, "{what}");
    }
}

#[test]
fn one_event_moved_anywhere_gives_the_whole_files_answer() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut streamed = 0;
    for _ in 0..200 {
        let mut events = runs(0..12);
        let moved = events.remove(random.usize(..events.len()));
        if random.bool() {
            events.insert(random.usize(..events.len()), moved);
        }
        streamed += usize::from(share_sent_early(file(&events), random.u64(1..900)) > 0.0);
    }
    assert!((50..190).contains(&streamed), "{streamed} of 200 were sent early");
}
