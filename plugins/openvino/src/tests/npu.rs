use super::*;

fn json() -> String {
    sample("npu_trace/profiling.json")
}

fn text() -> String {
    sample("npu_trace/profiling.txt")
}

fn engines(capture: &Capture, name: &str) -> [f64; 3] {
    ["dpu_time_ns", "shave_time_ns", "dma_time_ns"].map(|metric| operator(capture, name).metrics[metric])
}

#[test]
fn a_layer_costs_its_span_and_its_engine_time_is_kept_apart() {
    let capture = only(&[&json()]);
    assert_eq!((time(&capture, "stem"), time(&capture, "scores")), (8_504, 12_000));
    assert_eq!(engines(&capture, "stem"), [11_504.0, 0.0, 2_000.0]);
    assert_eq!(operator(&capture, "scores").metrics["engine_time_ns"], 5_000.0);
}

#[test]
fn the_text_form_rebuilds_spans_from_tasks() {
    let capture = only(&[&text()]);
    assert_eq!((time(&capture, "stem"), time(&capture, "scores")), (8_500, 12_000));
    assert_eq!(engines(&capture, "scores"), [0.0, 4_000.0, 1_000.0]);
}

#[test]
fn both_forms_of_one_inference_count_once_and_another_inference_does_not() {
    assert_eq!(time(&only(&[&text(), &json()]), "stem"), 8_504);
    assert_eq!(analyze(&[&text().replace("16.00", "17.00"), &json()]).unwrap().len(), 2);
}

#[test]
fn keys_may_end_in_a_colon() {
    let capture = only(&[&json().replace(r#""DPU time": "11us 504ns""#, r#""DPU time:": "1ms 5ns""#)]);
    assert_eq!(engines(&capture, "stem")[0], 1_000_005.0);
}

#[test]
fn a_trace_cut_before_its_layers_is_rebuilt_without_counting_variants() {
    let json = json();
    let capture = only(&[&json[..json.find(r#""cat":"Layer""#).unwrap()]]);
    assert_eq!((time(&capture, "stem"), engines(&capture, "stem")[0]), (8_504, 11_504.0));
    assert_eq!(operator(&capture, "stem").op_type, "Convolution");
    assert!(has_finding(&capture, "truncated"));
}

#[test]
fn layers_without_tasks_fall_back_to_engine_time_and_say_so() {
    let text = text();
    let capture = only(&[&text[text.find("Layer:").unwrap()..]]);
    assert_eq!(time(&capture, "stem"), 13_500);
    assert!(has_finding(&capture, "npu_engine_time"));
}

#[test]
fn a_negative_duration_is_counted_and_left_out() {
    let capture = only(&[&text().replace("Time(us): 4.00", "Time(us): -4.00")]);
    assert_eq!((time(&capture, "scores"), capture.profile.health.skipped), (1_000, 1));
}
