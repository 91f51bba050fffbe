//! The compiler's simulated schedule. The sample's timeline, in microseconds:
//!
//! ```text
//! 0-2 housekeeping   1-13 embed's look-up   13-70 head's transfers   98-100 the output's transfer
//! 13-33 conv computes   29-40 act computes   70-98 head computes
//! ```

use wmk_plugin_api::{ScopeKind, Severity, TimeBasis};

use super::*;

pub fn schedule() -> String {
    sample("npu_schedule/compileTimeScheduleTrace.json")
}

#[test]
fn each_instant_goes_to_the_layers_that_compute_or_else_to_those_that_transfer() {
    let capture = only(&[&schedule()]);
    let times = ["embed", "conv", "act", "head", "scores/sink_port_0"].map(|name| time(&capture, name));
    assert_eq!(times, [12_000, 16_000 + 2_000, 2_000 + 7_000, 30_000 + 28_000, 2_000]);
    let housekeeping = capture.profile.scopes.iter().find(|scope| scope.kind == ScopeKind::Dispatch).unwrap();
    assert_eq!(housekeeping.totals.as_ref().unwrap().time_ns, Some(100_000 - times.iter().sum::<u64>()));
    assert!(capture.profile.operators.iter().all(|operator| operator.name != "fetch_dma"));
}

#[test]
fn layers_are_listed_in_the_order_that_they_finish_and_not_that_of_their_prefetches() {
    let capture = only(&[&schedule()]);
    let names: Vec<_> = capture.profile.operators.iter().map(|operator| &*operator.name).collect();
    assert_eq!(names, ["embed", "conv", "act", "head", "scores", "scores/sink_port_0"]);
}

#[test]
fn it_is_marked_as_simulated_and_a_measured_trace_is_not() {
    let capture = only(&[&schedule()]);
    assert!(capture.profile.device.simulated && !has_finding(&capture, "npu_layer_spans"));
    assert!(capture.profile.operators.iter().all(|operator| operator.time_basis == TimeBasis::Estimated));
    let measured = only(&[&schedule().replace("SIM", "OK")]);
    assert_eq!((measured.profile.device.simulated, time(&measured, "head")), (false, 85_000));
}

#[test]
fn engine_times_spills_and_precisions_are_kept() {
    let capture = only(&[&schedule()]);
    let head = operator(&capture, "head");
    let figures = ["dpu_time_ns", "dma_time_ns", "transfer_only_ns", "spill_bytes"].map(|name| head.metrics[name]);
    assert_eq!(figures, [28_000.0, 57_000.0, 30_000.0, 4096.0]);
    assert_eq!(capture.profile.figures["transfer_only_ns"], 12_000.0 + 30_000.0 + 2_000.0);
    let precisions = ["conv", "head", "embed"].map(|name| operator(&capture, name).precision.as_deref());
    assert_eq!(precisions, [Some("int8"), Some("fp16"), None]);
}

#[test]
fn a_layer_without_a_cost_is_untimed_and_named_and_a_prefetch_is_no_such_task() {
    let capture = only(&[&schedule()]);
    assert_eq!(operator(&capture, "scores").totals, None);
    let found = finding(&capture, "not_estimated");
    assert!(found.severity == Severity::Warning && found.message.ends_with(" in scores (Softmax)"), "{found:?}");
}

#[test]
fn the_cost_models_holes_are_flagged_where_they_matter() {
    let capture = only(&[&schedule()]);
    assert!(finding(&capture, "lookup_overestimated").message.starts_with("12%"));
    assert!(finding(&capture, "npu_waits_for_memory").message.starts_with("for 30%"));
    assert!(!has_finding(&capture, "shave_estimates"));

    let long_kernel = only(&[&schedule().replace(r#""ts":29.000, "dur":11.000"#, r#""ts":29.000, "dur":41.000"#)]);
    assert!(finding(&long_kernel, "shave_estimates").message.starts_with("39%"));
    assert!(!has_finding(&long_kernel, "npu_waits_for_memory"));
}

#[test]
fn int8_is_advised_only_for_layers_in_float() {
    let advice = |text: &str| finding(&only(&[text]), "npu_waits_for_memory").advice.clone();
    assert!(advice(&schedule()).contains("int8"));
    assert!(!advice(&schedule().replace("xf16", "xui8")).contains("int8"));
}

#[test]
fn names_are_read_as_the_compiler_wrote_them_without_escapes() {
    let name = r#"a"b\n?c\"#;
    let text = schedule().replace(r#""name":"head"#, &format!(r#""name":"{name}"#));
    assert_eq!(time(&only(&[&text]), name), 58_000);

    let mut saved_again: serde_json::Value = serde_json::from_str(&schedule().replace("head", r"a\\b")).unwrap();
    saved_again["note"] = "a library escapes its names".into();
    assert_eq!(time(&only(&[&saved_again.to_string()]), r"a\b"), 58_000);
}

#[test]
fn a_name_that_the_compiler_cut_is_one_layer_under_its_whole_name() {
    let name = "n".repeat(300);
    let text = schedule().replace("conv?", &format!("{name}?")).replace(r#""conv""#, &format!("\"{}\"", &name[..255]));
    let capture = only(&[&text]);
    assert_eq!((time(&capture, &name), capture.profile.operators.len()), (18_000, 6));
    assert_eq!(operator(&capture, &name).metrics["dpu_time_ns"], 38_000.0);
}

#[test]
fn a_schedule_cut_before_its_status_is_known_by_its_housekeeping_or_said_to_be_doubtful() {
    let text = schedule();
    let cut = &text[..text.find("\"workpoint\"").unwrap()];
    assert_eq!(time(&only(&[cut]), "head"), 58_000);
    let doubtful = only(&[&cut.replace("fetch_dma", "fetch")]);
    assert!(!doubtful.profile.device.simulated && has_finding(&doubtful, "maybe_simulated"));
}

#[test]
fn a_look_ups_index_conversion_is_no_missing_cost() {
    let capture = only(&[&schedule().replace("scores?t_Softmax", "embed?t_Gather")]);
    assert!(!has_finding(&capture, "not_estimated"));
}

#[test]
fn a_fused_attention_block_is_not_called_a_matrix_product() {
    let capture = only(&[&schedule().replace("head?t_MatMul/cluster", "head?t_MatMul/attention_pattern/qk/cluster")]);
    assert_eq!(operator(&capture, "head").op_type, "ScaledDotProductAttention");
}
