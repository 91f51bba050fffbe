use wmk_damage::transcript::play;
use wmk_damage::{inputs_with, try_copies};

use super::*;

#[test]
fn damaged_models_are_matched_or_refused() {
    assert!(onnx::seeds().iter().all(|seed| onnx::model(seed).is_some()));
    try_copies(&inputs_with("onnx", onnx::seeds()), 100, onnx::check);
}

#[test]
fn damaged_input_data_is_read_or_refused() {
    try_copies(&inputs_with("npz", npz::seeds()), 50, npz::check);
}

#[test]
fn whatever_a_plugin_sends_gives_a_report_that_opens_or_is_refused() {
    try_copies(&inputs_with("protocol", Vec::new()), 50, |input| drop(protocol::check(input, play)));
}

#[test]
fn damaged_reports_are_printed_and_compared_or_refused() {
    let sent = inputs_with("protocol", Vec::new());
    let saved: Vec<_> = sent.values().filter_map(|input| protocol::check(input, play)).collect();
    let other = saved[0].clone();
    try_copies(&inputs_with("report", saved), 30, |input| report::check(input, &other));
}
