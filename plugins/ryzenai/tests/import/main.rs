//! Folders of outputs, made from the plugin's generated samples.

use serde_json::{Value, json};
use wmk_plugin_api::{
    Capture, Class, ErrorKind, FallbackCause, Import, NONE, Operator, Plugin, Result, ScopeKind, TimeBasis, testing,
};
use wmk_plugin_ryzenai::RyzenAi;

const TIMER: &str = include_str!("../../samples/record_timer_ts.json");
const TABLE: (&str, &str) = ("dpu_timestamp_info.json", include_str!("../../samples/dpu_timestamp_info.json"));
const REPORT: (&str, &str) = ("cache/key/report.json", include_str!("../../samples/vitisai_ep_report.json"));
const KERNELS: (&str, &str) = ("profile.json", include_str!("../../samples/ort_kernels.json"));
const PARTITIONS: (&str, &str) = ("profile.json", include_str!("../../samples/ort_partitions.json"));

/// It takes 120,000 cycles in the first run, and 60,000 in the other two.
const CONV: &str = "/stem/Relu_output_0_vaip_12";
const RECORDS_A_RUN: usize = 12;

fn timer(content: &str) -> (&str, &str) {
    ("record_timer_ts.json", content)
}

fn edited_timer(edit: impl FnOnce(&mut Vec<Value>)) -> String {
    let mut timer: Value = serde_json::from_str(TIMER).unwrap();
    edit(timer["record_timer_ts"].as_array_mut().unwrap());
    timer.to_string()
}

/// The oldest five records are gone, which leaves half of the first upload.
fn wrapped_timer() -> String {
    edited_timer(|records| {
        records.drain(..5);
        records.rotate_right(7);
    })
}

fn import_with(files: &[(&str, &str)], adjust: impl Fn(&mut Import)) -> Result<Vec<Capture>> {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = files.iter().map(|(name, _)| folder.path().join(name)).collect();
    for (path, (_, content)) in paths.iter().zip(files) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    let [claim] = RyzenAi.probe(&paths)?.try_into().expect("the files should be one claim");
    assert_eq!(claim.files.len(), files.len());
    let mut request = Import::new(claim, folder.path().to_owned());
    adjust(&mut request);
    Ok(testing::import::<RyzenAi>(&request)?.0)
}

fn import(files: &[(&str, &str)]) -> Capture {
    let [capture] = import_with(files, |_| {}).unwrap().try_into().expect("there should be one profile");
    capture
}

fn operator<'a>(capture: &'a Capture, name: &str) -> &'a Operator {
    capture.profile.operators.iter().find(|operator| operator.name == name).expect(name)
}

fn codes(capture: &Capture) -> Vec<&str> {
    capture.profile.findings.iter().map(|finding| &*finding.code).collect()
}

#[test]
fn the_timer_gives_named_layers_in_cycles() {
    let capture = import(&[timer(TIMER), TABLE]);
    assert_eq!((capture.profile.runs.count, capture.profile.runs.first_is_warm), (Some(3), false));
    assert_eq!(capture.operator_totals(CONV).cycles, Some(240_000));
    assert_eq!(operator(&capture, CONV).origin.tensors, ["/stem/Relu_output_0"]);
    assert_eq!(operator(&capture, "image_upload_0").class, Class::Transfer);
    assert_eq!(capture.events.samples.iter().map(|sample| sample.run).collect::<Vec<_>>(), [0, 0, 0, 1, 1, 1, 2, 2, 2]);

    let untimed = "/neck/Concat_output_0_vaip_20";
    assert_eq!((&*operator(&capture, untimed).op_type, capture.operator_totals(untimed).cycles), ("concat-fix", None));
}

#[test]
fn the_clock_is_assumed_given_or_unknown() {
    let assumed = import(&[timer(TIMER), TABLE]);
    assert_eq!((assumed.profile.cycle_clock_mhz, codes(&assumed)), (Some(1000.0), vec!["assumed_clock"]));
    assert_eq!(operator(&assumed, CONV).time_basis, TimeBasis::Estimated);

    let given = import_with(&[timer(TIMER), TABLE], |request| request.clock_mhz = Some(1800.0)).unwrap();
    assert_eq!((given[0].profile.cycle_clock_mhz, codes(&given[0])), (Some(1800.0), vec![]));

    let unknown = import(&[timer(&TIMER.replace("clock_freq_MHz", "other")), TABLE]);
    assert_eq!((unknown.profile.cycle_clock_mhz, codes(&unknown)), (None, vec!["unknown_clock"]));
}

#[test]
fn a_wrapped_buffer_is_unrolled_and_each_layer_counts_its_own_calls() {
    let capture = import(&[timer(&wrapped_timer()), TABLE]);
    assert_eq!(capture.operator_totals(CONV).cycles, Some(240_000));
    // Its last call starts at the end of the file, and ends at the start.
    assert_eq!(capture.operator_totals("image_upload_0").cycles, Some(18_000));
    assert_eq!((operator(&capture, CONV).runs, operator(&capture, "image_upload_0").runs), (Some(3.0), Some(2.0)));
    assert!(capture.profile.runs.first_is_warm && codes(&capture).contains(&"dropped_records"));
    assert!(capture.events.samples.iter().all(|sample| sample.run == NONE));
}

#[test]
fn a_cut_off_timer_gives_what_it_holds() {
    let capture = import(&[timer(&TIMER[..TIMER.len() * 3 / 4]), TABLE]);
    assert_eq!(capture.operator_totals(CONV).cycles, Some(180_000));
    assert!(capture.profile.health.truncated);
}

#[test]
fn a_reversed_pair_is_counted_and_left_out() {
    let capture = import(&[timer(&edited_timer(|records| records[7]["cycle"] = json!(5_000_000_001_u64))), TABLE]);
    assert_eq!((capture.operator_totals(CONV).cycles, capture.profile.health.invalid), (Some(120_000), 1));
}

#[test]
fn another_models_timer_is_a_profile_of_its_own_without_names() {
    let other = edited_timer(|records| {
        let layers = records.iter_mut().filter(|record| matches!(record["id"].as_u64().unwrap() >> 20, 2 | 3));
        layers.for_each(|record| record["id"] = json!(record["id"].as_u64().unwrap() + 1024));
    });
    let captures = import_with(&[("record_timer_ts_1.json", &other), timer(TIMER), TABLE, REPORT], |_| {}).unwrap();
    assert_eq!(captures[0].operator_totals(CONV).cycles, Some(240_000));
    assert_eq!(captures[1].operator_totals("group 8 layer 1").cycles, Some(240_000));
    assert!(codes(&captures[1]).contains(&"unnamed_layers") && captures[1].profile.placement.is_none());
}

#[test]
fn the_report_tells_the_boundary_from_a_fallback() {
    let placement = import(&[timer(TIMER), TABLE, REPORT]).profile.placement.unwrap();
    assert_eq!((placement.partitions, placement.accelerator_nodes), (Some(1), Some(6)));
    let inner = placement.fallbacks.iter().filter(|fallback| fallback.cause != FallbackCause::Boundary);
    let inner: Vec<_> = inner.map(|fallback| &*fallback.name).collect();
    assert_eq!((inner, placement.fallbacks.len()), (vec!["pooled_dq", "/head/Softmax_output_0", "scores_q"], 5));
}

#[test]
fn kernel_events_come_before_the_timer() {
    let capture = import(&[KERNELS, timer(TIMER), TABLE, REPORT]);
    let totals = capture.operator_totals(CONV);
    assert_eq!((totals.calls, totals.time_ns, totals.cycles), (3, Some(150_000), None));
    assert_eq!(codes(&capture), [""; 0]);
    assert_eq!(operator(&capture, "dequantize_scores").class, Class::Transfer);
}

#[test]
fn the_timers_layers_replace_the_partition() {
    let capture = import(&[PARTITIONS, timer(TIMER), TABLE, REPORT]);
    let profile = &capture.profile;
    assert_eq!(capture.operator_totals(CONV).cycles, Some(240_000));
    assert_eq!(capture.operator_totals("/head/Softmax").time_ns, Some(36_000));
    assert!(profile.operators.iter().all(|operator| !operator.graph_level));
    let parent = operator(&capture, CONV).parent.and_then(|parent| parent.as_scope()).unwrap();
    assert_eq!(profile.scopes[parent].kind, ScopeKind::Dispatch);
    // The layers' 360,000 cycles fit into the partition's 300 microseconds only at this clock or more.
    assert_eq!(profile.cycle_clock_mhz, Some(1200.0));
}

#[test]
fn warm_up_that_survives_in_a_wrapped_buffer_is_left_out() {
    let content = edited_timer(|records| {
        records.drain(..RECORDS_A_RUN);
        records.rotate_right(5);
    });
    let calls = |warmup| {
        let captures = import_with(&[PARTITIONS, timer(&content), TABLE], |request| request.warmup = Some(warmup));
        captures.unwrap()[0].operator_totals(CONV).calls
    };
    assert_eq!([calls(1), calls(2)], [2, 1]);
}

#[test]
fn without_layers_the_partitions_are_shown_and_that_is_said() {
    let launches_only = edited_timer(|records| records.retain(|record| record["id"].as_u64().unwrap() >> 20 >= 10));
    for files in [&[PARTITIONS][..], &[PARTITIONS, timer(&launches_only)], &[timer(&launches_only)]] {
        let capture = import(files);
        assert_eq!(capture.profile.operators.iter().filter(|operator| operator.graph_level).count(), 1);
        assert!(capture.profile.findings.iter().any(|finding| finding.message.contains("layer detail is unavailable")));
    }
}

#[test]
fn files_without_times_say_what_is_missing() {
    let no_records = r#"{"header": {}, "record_timer_ts": [ ]}"#;
    for (files, hint) in [(&[TABLE][..], "record_timer_ts.json"), (&[timer(no_records), TABLE], "ml_timeline")] {
        let error = import_with(files, |_| {}).unwrap_err();
        assert!(error.kind == ErrorKind::Empty && error.message.contains(hint), "{error}");
    }
}

#[test]
fn damaged_samples_give_a_sound_profile_or_a_refusal() {
    wmk_damage::check_plugin::<RyzenAi>("ryzenai");
}

#[test]
fn a_profile_of_the_cpu_alone_is_left_to_another_plugin() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["baseline.json", "record_timer_ts.json"].map(|name| folder.path().join(name));
    std::fs::write(&paths[0], PARTITIONS.1.replace("VitisAIExecutionProvider", "CPUExecutionProvider")).unwrap();
    std::fs::write(&paths[1], TIMER).unwrap();
    let [claim] = RyzenAi.probe(&paths).unwrap().try_into().unwrap();
    assert_eq!(claim.files, paths[1..]);
}

#[test]
fn each_sample_reads_as_its_stated_answer() {
    testing::assert_sample_answers::<RyzenAi>(tempfile::tempdir().unwrap().path());
}

#[test]
fn a_full_buffer_gives_its_layers_in_the_order_of_execution() {
    let order = |content: &str| {
        let Capture { profile, events, .. } = import_with(&[timer(content), TABLE], |_| {}).unwrap().remove(0);
        events.samples[..3].iter().map(|call| profile.name_of(call.subject).unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(order(&wrapped_timer()), order(TIMER));
}
