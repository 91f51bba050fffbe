//! Every input here is generated.

use wmk_plugin_api::{Capture, Class, DeviceKind, ErrorKind, Result, Subject, testing};
use wmk_plugin_taichi::Taichi;

const SCOPES: &str = include_str!("../../samples/scopes.txt");
const COUNT: &str = include_str!("../../samples/count.txt");
const TRACE: &str = include_str!("../../samples/trace.txt");

fn analyze(content: impl AsRef<[u8]>) -> Result<Vec<Capture>> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("output"), content).unwrap();
    testing::analyze::<Taichi>(&[folder.path()], folder.path())
}

fn cost(capture: &Capture, name: &str) -> (u64, u64) {
    let totals = capture.operator_totals(name);
    (totals.calls, totals.time_ns.unwrap())
}

fn codes(capture: &Capture) -> Vec<&str> {
    capture.profile.findings.iter().map(|finding| &*finding.code).collect()
}

#[test]
fn each_thread_with_scopes_is_a_profile_ranked_by_self_time() {
    let [worker, main] = &analyze(SCOPES).unwrap()[..] else { panic!("two threads have scopes") };
    assert_eq!(worker.profile.name.as_deref(), Some("thread 7001"));
    assert_eq!(cost(worker, "offload_to_executable"), (2, 600_000));
    assert_eq!(cost(worker, "type_check"), (9, 402_146));
    assert_eq!(worker.profile.scopes[2].parent, Some(Subject::scope(1)));
    assert_eq!(cost(main, "clone module"), (1, 900_000));
    assert_eq!(cost(main, "compile_kernel"), (3, 300_000_000));
    assert!(main.profile.operators.iter().all(|operator| operator.class == Class::Other));
    assert!(codes(worker).is_empty() && codes(main).is_empty());
}

#[test]
fn colours_and_a_powershell_redirect_change_nothing() {
    let coloured = SCOPES.replace('\n', "\r\n\x1b[0m").replace(" [", "\x1b[38;2;000;255;255m [");
    let utf16: Vec<u8> = format!("\u{feff}{coloured}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let operators = |captures: Vec<Capture>| captures.into_iter().map(|one| one.profile.operators).collect::<Vec<_>>();
    assert_eq!(operators(analyze(utf16).unwrap()), operators(analyze(SCOPES).unwrap()));
}

#[test]
fn an_excerpt_that_starts_inside_the_tree_keeps_its_orphans_as_roots() {
    let excerpt: Vec<_> = SCOPES.lines().skip(5).take(4).collect();
    let capture = &analyze(excerpt.join("\n")).unwrap()[0];
    assert_eq!(cost(capture, "type_check"), (9, 402_146));
    assert!(capture.profile.scopes.iter().all(|scope| scope.parent.is_none()));
    assert_eq!(codes(capture), ["truncated"]);
}

#[test]
fn both_kernel_tables_give_the_same_totals() {
    for table in [COUNT, TRACE] {
        let capture = &analyze(table).unwrap()[0];
        assert_eq!(cost(capture, "step_c10_0_kernel_0_range_for"), (2, 6_000_000));
        assert_eq!(cost(capture, "step_c10_0_kernel_1_serial"), (2, 2_000));
        assert_eq!(capture.profile.operators[0].op_type, "range_for");
        assert_eq!(capture.profile.device.kind, Some(DeviceKind::Cpu));
        assert!(codes(capture).is_empty());
    }
}

#[test]
fn many_short_launches_take_the_printed_total() {
    let table = COUNT.replace("0.000 s      2x |    0.001     0.001", "0.021 s  70000x |    0.000     0.000");
    assert_eq!(cost(&analyze(table).unwrap()[0], "step_c10_0_kernel_1_serial"), (70_000, 21_000_000));
}

#[test]
fn launches_printed_in_both_modes_count_once() {
    for output in [format!("{COUNT}{TRACE}"), format!("{TRACE}{COUNT}")] {
        let samples: Vec<_> = analyze(output).unwrap().iter().map(|capture| capture.events.samples.len()).collect();
        assert_eq!(samples, [5]);
    }
    assert_eq!(analyze(format!("{SCOPES}{COUNT}{COUNT}")).unwrap().len(), 4);
}

#[test]
fn a_gpu_trace_may_have_more_columns() {
    let trace = TRACE.replace("X64", "CUDA on Some GPU").replace(" ms ]", " ms |   32 |    0 bytes |  2 blocks ]");
    let capture = &analyze(trace).unwrap()[0];
    assert_eq!(cost(capture, "init_c8_0_kernel_0_range_for"), (1, 1_000_000));
    assert_eq!(capture.profile.device.kind, Some(DeviceKind::Gpu));
    assert_eq!(capture.profile.device.name.as_deref(), Some("Some GPU"));
}

#[test]
fn a_profile_is_found_below_much_other_output() {
    let output = "another frame\n".repeat(9000) + COUNT;
    assert_eq!(cost(&analyze(output).unwrap()[0], "init_c8_0_kernel_0_range_for"), (1, 1_000_000));
}

#[test]
fn bad_rows_and_a_cut_are_reported() {
    let damaged = TRACE.replace("3.500", "-3.500").replace("2.500", "NaN");
    let capture = &analyze(&damaged[..damaged.find("Number").unwrap()]).unwrap()[0];
    assert_eq!((capture.profile.health.records, capture.profile.health.skipped), (5, 2));
    assert_eq!(codes(capture), ["skipped_rows", "truncated"]);

    let damaged = SCOPES.replace("[8 x", "[? x");
    let capture = &analyze(&damaged[..damaged.find("0.600").unwrap()]).unwrap()[0];
    assert_eq!(codes(capture), ["skipped_rows", "truncated"]);
}

#[test]
fn nothing_recorded_is_an_error_and_other_text_is_not_claimed() {
    let error = analyze(">>>>>>>>\n[Profiler thread 1]\n>>>>>>>>\n").unwrap_err();
    assert!(error.kind == ErrorKind::Empty && error.message.contains("scope"), "{error}");
    assert_eq!(analyze("12 ms for [2 x 3] tiles\n").unwrap_err().kind, ErrorKind::NotMine);
}

#[test]
fn damaged_samples_give_a_sound_profile_or_a_refusal() {
    wmk_damage::check_plugin::<Taichi>("taichi");
}

#[test]
fn the_samples_give_their_answers() {
    testing::assert_sample_answers::<Taichi>(tempfile::tempdir().unwrap().path());
}

#[test]
fn only_the_input_librarys_codes_are_raised() {
    let captures = analyze(&COUNT[..COUNT.find("[100.00%]").unwrap()]).unwrap();
    assert_eq!(codes(&captures[0]), ["truncated"]);
    wmk_damage::check_findings::<Taichi>(&captures);
}
