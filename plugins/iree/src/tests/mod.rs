//! Both forms through the plugin's own messages.

mod damage;
mod explain;
mod timing;
mod writer;

use wmk_plugin_api::{Capture, Result, testing};

use crate::Iree;

const BUNDLE: &[u8] = include_bytes!("../../samples/layer.ireeprof");
const EXPORT: &str = include_str!("../../samples/layer.ireeperf.jsonl");

/// Analyzes a folder of files with these contents, whose names say nothing.
fn analyze(contents: &[&[u8]]) -> Result<Vec<Capture>> {
    let folder = tempfile::tempdir().unwrap();
    for (index, content) in contents.iter().enumerate() {
        std::fs::write(folder.path().join(format!("capture-{index}")), content).unwrap();
    }
    testing::analyze::<Iree>(&[folder.path()], folder.path())
}

fn only(content: &[u8]) -> Capture {
    let [capture] = analyze(&[content]).unwrap().try_into().expect("there should be one profile");
    capture
}

fn has_finding(capture: &Capture, code: &str) -> bool {
    capture.profile.findings.iter().any(|finding| finding.code == code)
}

/// The start and duration of each dispatch, and whether it has a parent, in order of time.
fn dispatches(capture: &Capture) -> Vec<(i64, i64, bool)> {
    let spans = capture.events.spans.iter().filter(|span| span.subject.as_operator().is_some());
    let mut dispatches: Vec<_> =
        spans.map(|span| (span.start, span.duration, capture.events.span(span.parent).is_some())).collect();
    dispatches.sort_unstable();
    dispatches
}

#[test]
fn a_bundle_and_its_export_count_once_and_another_bundle_does_not() {
    let other = writer::bundle(&[writer::chunk("dispatch-events", &[writer::dispatch(1, 10, 20)])]);
    let captures = analyze(&[EXPORT.as_bytes(), BUNDLE, &other]).unwrap();
    let read: Vec<_> =
        captures.iter().map(|capture| (&*capture.profile.format, capture.profile.sources.len())).collect();
    assert_eq!(read, [("bundle", 2), ("bundle", 1)]);
}

#[test]
fn the_order_of_an_exports_rows_changes_no_span() {
    let reversed: String = EXPORT.lines().rev().flat_map(|line| [line, "\r\n"]).collect();
    let (capture, expected) = (only(reversed.as_bytes()), only(BUNDLE));
    assert_eq!(dispatches(&capture), dispatches(&expected));
    assert_eq!(capture.profile.queue_operations, expected.profile.queue_operations);
}

#[test]
fn the_samples_give_their_answers() {
    testing::assert_sample_answers::<Iree>(tempfile::tempdir().unwrap().path());
}

#[test]
fn the_manifest_lists_the_codes_that_are_raised() {
    let unnamed = writer::item(88, &[(32, 9), (72, 10), (80, 20)]);
    let lossy = writer::record(2, "queue-events", &[(88, 42)], &[]);
    wmk_damage::check_findings::<Iree>(&[only(&writer::bundle(&[
        writer::chunk("dispatch-events", &[unnamed]),
        lossy,
    ]))]);
}
