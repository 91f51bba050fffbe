use super::*;

const TRACE: &str = include_str!("../../samples/trace_view.json");

fn spans(capture: &Capture) -> Vec<(&str, i64, i64, u32)> {
    let name = |subject| capture.profile.name_of(subject).unwrap();
    capture.events.spans.iter().map(|span| (name(span.subject), span.start, span.duration, span.run)).collect()
}

#[test]
fn the_timeline_gives_the_tasks_of_the_table() {
    let (capture, table) = (only(&[("any", TRACE)]), sample_rank());
    assert_eq!(spans(&capture), spans(&table));
    assert_eq!((&*product(&capture).op_type, capture.profile.collectives.len()), ("MatMulV2", 2));
}

#[test]
fn the_table_beside_it_wins_unless_it_is_unusable() {
    let (table, other) = (sample("kernel_details.csv"), TRACE.replace("Python", "CANN"));
    let beside =
        |table| [("kernel_details.csv", table), ("trace_view.json", TRACE), ("msprof_20260101000000.json", &*other)];
    assert_eq!(only(&beside(&table)), only(&[("kernel_details.csv", &table)]));
    let (captures, imported) = import(&beside("")).unwrap();
    assert_eq!((captures[0].operator_totals(PRODUCT).calls, imported.findings.len()), (2, 1));
}

#[test]
fn cut_off_before_its_processes_are_named_it_still_gives_its_operators() {
    let capture = only(&[("any", &TRACE[..TRACE.find("process_name").unwrap()])]);
    assert_eq!((capture.operator_totals(PRODUCT).time_ns, codes(&capture)), (Some(100_000), vec!["truncated"]));
}

#[test]
fn each_device_is_a_profile() {
    let second = TRACE.replace("72101", "72102").replace("72165", "72166");
    let both = format!("{},{}", TRACE.trim_end().trim_end_matches(']'), second.trim_start_matches('['));
    assert_eq!(names(&import(&[("any", both)]).unwrap().0), ["device 5", "device 6"]);
}
