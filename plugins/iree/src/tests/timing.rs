use wmk_plugin_api::Totals;

use super::writer::*;
use super::*;

/// Two dispatches of 100 and 51 ticks in one submission.
fn on_device(clocks: &[Vec<u8>]) -> Capture {
    only(&bundle(&[
        chunk("host-execution-events", &[host_span(DISPATCH, 1, 5, 9)]),
        chunk("dispatch-events", &[dispatch(1, 1_100, 1_200), dispatch(1, 1_300, 1_351)]),
        chunk("queue-device-events", &[device_execute(1, 1_050, 1_351)]),
        chunk("clock-correlations", clocks),
    ]))
}

#[test]
fn ticks_become_time_through_the_first_and_last_clock_sample() {
    // 19.2 MHz, or 52.083 ns a tick. The sample in the middle is off the line, and must not count.
    let capture =
        on_device(&[clock(1, 3, 1_000, 5_000_000), clock(2, 3, 1_001, 5_000_999), clock(3, 3, 20_200, 6_000_000)]);
    assert_eq!(dispatches(&capture), [(5_005_208, 5_208, true), (5_015_625, 2_656, true)]);
    let fit = &capture.profile.clock_fits[0];
    assert_eq!((fit.samples, fit.frequency_hz), (3, Some(19_200_000.0)));
}

#[test]
fn without_a_clock_fit_ticks_stay_cycles_and_the_user_is_told() {
    let (first, unaligned) = (clock(1, 3, 1_000, 5_000), clock(2, 3 | 16, 2_000, 6_000));
    for clocks in [vec![], vec![first.clone()], vec![first.clone(), unaligned], vec![first, clock(2, 3, 1_000, 6_000)]]
    {
        let capture = on_device(&clocks);
        assert_eq!(capture.operator_totals("kernel"), Totals::cycles(2, 151));
        assert!(has_finding(&capture, "no_clock_fit"));
    }
}

#[test]
fn host_spans_stand_in_where_no_device_dispatch_is_valid() {
    let capture = only(&bundle(&[
        chunk("dispatch-events", &[dispatch(1, 0, 50), dispatch(1, 60, 50)]),
        chunk("host-execution-events", &[host_span(DISPATCH, 1, 5, 9)]),
    ]));
    assert_eq!((capture.operator_totals("kernel"), capture.profile.health.invalid), (Totals::time(1, 4), 2));
}

#[test]
fn negative_reversed_and_huge_times_are_counted_and_left_out() {
    let spans =
        [(10, 30), (u64::MAX, 5), (50, 40), (1, 1 << 60)].map(|(start, end)| host_span(DISPATCH, 1, start, end));
    let capture = only(&bundle(&[chunk("host-execution-events", &spans)]));
    assert_eq!((dispatches(&capture), capture.profile.health.invalid), (vec![(10, 20, false)], 3));
}

#[test]
fn a_dispatch_belongs_to_its_own_submission_and_only_if_it_lies_within() {
    let spans = [
        (DISPATCH, 1, 10, 20),
        (DISPATCH, 2, 12, 14),
        (EXECUTE, 1, 5, 30),
        (DISPATCH, 1, 21, 25),
        (DISPATCH, 1, 28, 40),
    ];
    let spans = spans.map(|(operation, submission, start, end)| host_span(operation, submission, start, end));
    let capture = only(&bundle(&[chunk("host-execution-events", &spans)]));
    assert_eq!(dispatches(&capture), [(10, 10, true), (12, 2, false), (21, 4, true), (28, 12, false)]);
}

#[test]
fn only_memory_that_a_pool_backed_is_released_from_it() {
    let event = |(kind, allocation, bytes)| item(160, &[(4, kind), (8, 8), (32, allocation), (104, bytes)]);
    let events =
        [(3, 1, 100), (4, 1, 100), (3, 2, 70), (5, 2, 70), (6, 3, 0), (3, 3, 50), (4, 3, 50), (10, 4, 9), (9, 5, 7)];
    let spans = chunk("host-execution-events", &[host_span(DISPATCH, 1, 5, 9)]);
    let memory = only(&bundle(&[spans, chunk("memory-events", &events.map(event))])).profile.memory.remove(0);
    let marks = ["pool_reserved", "pool_materialized", "buffer"].map(|name| memory.high_water_bytes[name]);
    assert_eq!((marks, memory.pool_waits), ([170, 150, 7], Some(1)));
}
