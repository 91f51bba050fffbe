use wmk_plugin_api::ErrorKind;

use super::writer::*;
use super::*;

fn one_dispatch() -> Vec<u8> {
    chunk("host-execution-events", &[host_span(DISPATCH, 1, 5, 9)])
}

#[test]
fn losses_unknown_chunks_and_a_failed_session_reach_the_health() {
    let lossy = record(2, "queue-events", &[(80, 1), (88, 42)], &[]);
    let capture = only(&bundle_ending(15, &[one_dispatch(), lossy, chunk("later-kind", &[vec![1, 2, 3]])]));
    let health = &capture.profile.health;
    assert_eq!((health.records, health.dropped, health.unknown, health.truncated), (6, 42, 1, false));
    assert!(health.failure.as_ref().unwrap().contains("DATA_LOSS") && has_finding(&capture, "dropped_records"));
}

#[test]
fn longer_items_of_a_later_version_are_read_across_the_buffers_edge() {
    let spans: Vec<_> = (1..=3).map(|at| item(100_001, &[(4, DISPATCH), (40, 1), (104, at), (112, at + 7)])).collect();
    assert_eq!(only(&bundle(&[chunk("host-execution-events", &spans)])).operator_totals("kernel").time_ns, Some(21));
}

#[test]
fn a_cut_file_gives_what_it_holds_and_says_so() {
    for whole in [BUNDLE, EXPORT.as_bytes()] {
        let mut profiles = 0;
        for length in (200..whole.len() - 1).step_by(whole.len() / 90) {
            match analyze(&[&whole[..length]]) {
                Ok(captures) => {
                    assert!(has_finding(&captures[0], "truncated"), "cut at {length}");
                    profiles += 1;
                }
                Err(error) => assert!(error.message.contains("capture-0"), "{error}"),
            }
        }
        assert!(profiles > 10);
    }
}

#[test]
fn a_session_that_crashed_is_read_up_to_its_last_record() {
    let mut crashed = bundle(&[one_dispatch()]);
    let end = crashed.len() - record(3, "session", &[], &[]).len();
    crashed[16..24].fill(0);
    crashed[end..].fill(0);
    let capture = only(&crashed);
    assert_eq!((dispatches(&capture).len(), capture.profile.health.truncated), (1, true));
}

#[test]
fn any_damaged_byte_gives_a_valid_profile_or_an_error_that_names_the_file() {
    let clocks = chunk("clock-correlations", &[clock(1, 3, 1, 1), clock(2, 3, 9, 99)]);
    let whole = bundle(&[one_dispatch(), clocks, chunk("dispatch-events", &[dispatch(1, 2, 3)])]);
    for at in 4..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 0xFF;
        if let Err(error) = analyze(&[&damaged]) {
            assert!(error.message.contains("capture-0"), "byte {at}: {error}");
        }
    }
}

#[test]
fn unusable_bundles_say_what_to_do() {
    let mut later = bundle(&[one_dispatch()]);
    later[4] = 2;
    for (bytes, kind, says) in [
        (bundle(&[]), ErrorKind::Empty, "host-execution"),
        (later, ErrorKind::NeedsConversion, "iree-profile export"),
        (bundle(&[chunk("dispatch-events", &[item(40, &[])])]), ErrorKind::Broken, "40 bytes"),
    ] {
        let error = analyze(&[&bytes]).unwrap_err();
        assert!(error.kind == kind && error.message.contains(says), "{error:?}");
    }
}

#[test]
fn damaged_samples_give_a_sound_profile_or_a_refusal() {
    wmk_damage::check_plugin::<Iree>("iree");
}
