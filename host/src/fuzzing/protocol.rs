//! The host's side of an import, from a plugin's messages and batches to the trace and the printed report.

use serde::de::IgnoredAny;
use wmk_analysis::reduce::{self, Reduced};
use wmk_analysis::render::{self, Format, trace};
use wmk_analysis::report::Report;
use wmk_plugin_api::{Capture, Transport};

use crate::worker::intake;

/// How a plugin would send an input.
pub type Play = fn(&[u8], &mut dyn Transport);

/// Analyses and prints what `play` sends, and returns the saved report.
pub fn check(input: &[u8], play: Play) -> Option<Vec<u8>> {
    let mut captures = Vec::new();
    // Profiles are reduced as they come, whatever the call ends with.
    drop(intake::collect(|transport| play(input, transport), |capture, trains| captures.push((capture, trains))));
    captures.retain_mut(|(capture, trains)| trains.settle(capture).iter().all(|violation| !violation.rule.is_fatal()));

    let choices = &mut super::choices(input);
    let mut report = Report::new();
    for (index, (mut capture, mut trains)) in captures.into_iter().enumerate() {
        let warmup = [None, None, Some(0), Some(1), Some(u32::MAX)][choices.usize(..5)];
        let (live, window, event) = (choices.bool(), [0, 3, 5000][choices.usize(..3)], Some(choices.u64(..12)));
        let reduced =
            reduce::reduce(&capture, &trains, &reduce::Options { warmup, live, window, event, ..<_>::default() });
        trains.unfold(&mut capture);
        check_trace(&capture);
        let Reduced { mut profile, event } = as_received(reduced);
        profile.label = format!("profile {index}");
        if let Some(detail) = &event {
            let events = [render::Event { profile: &profile.label, emulated: false, detail }];
            for format in [Format::Text, Format::Csv] {
                render::write_events(&events, format, &mut std::io::sink()).expect("an event should print");
            }
        }
        report.profiles.push(profile);
    }
    let saved = super::report::analyse_and_print(report, choices)?;
    Report::parse(&String::from_utf8_lossy(&saved)).expect("a saved report should open");
    Some(saved)
}

fn as_received(reduced: Reduced) -> Reduced {
    let mut decoder = reduce::Decoder::default();
    let mut received = None;
    let mut receive = |line: &[u8]| received = decoder.add(&String::from_utf8_lossy(line)).expect("it should parse");
    reduced.encode(&mut receive).expect("a worker should send a profile");
    *received.expect("the parent should receive it")
}

fn check_trace(capture: &Capture) {
    let mut json = b"[0".to_vec();
    trace::write_part(&mut json, capture, 1, "label").expect("a trace should be written");
    json.push(b']');
    serde_json::from_slice::<IgnoredAny>(&json).expect("a trace should be JSON");
}
