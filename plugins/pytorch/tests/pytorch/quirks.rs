//! What real traces of GPUs hold that would mislead.

use wmk_plugin_api::ScopeKind;

use super::*;

fn micros(capture: &Capture, kernel: &str) -> u64 {
    capture.operator_totals(kernel).time_ns.unwrap_or(0) / 1000
}

fn run_micros(capture: &Capture) -> Vec<i64> {
    let is_run = |scope: usize| capture.profile.scopes[scope].kind == ScopeKind::Run;
    let runs = capture.events.spans.iter().filter(|span| span.subject.as_scope().is_some_and(is_run));
    runs.map(|span| span.duration / 1000).collect()
}

fn with_a_wrong_end() -> Capture {
    let mut sketch = Sketch::default();
    sketch.launched("norm", 1, 100, 900).launched("gemm", 5, 120, 200).launched("gemm", 9, 330, 200).read()
}

fn with_lost_kernels() -> Capture {
    let mut sketch = Sketch::default();
    sketch.range("ProfilerStep#3", 0, 1000).launched("gemm", 1, 10, 100).call("cudaLaunchKernel", 5, 2);
    sketch.call("cudaLaunchKernel", 9, 2).events.push((
        "kernel",
        "gemm".into(),
        0.0,
        50.0,
        r#""correlation": 9"#.into(),
    ));
    sketch.read()
}

fn with_earlier_kernels() -> Capture {
    let mut sketch = Sketch::default();
    sketch.range("ProfilerStep#3", 0, 50).kernel("old", 7000, 0, 600).launched("gemm", 1, 600, 400).read()
}

fn with_a_compile() -> Capture {
    let mut sketch = Sketch::default();
    sketch.range("ProfilerStep#1", 0, 100).launched("gemm", 1, 10, 80);
    sketch.range("ProfilerStep#2", 100, 9000).range("compile_inner (dynamo_timed)", 110, 8000);
    sketch.launched("tried", 200, 210, 5000).launched("gemm", 9090, 9095, 80);
    sketch.range("ProfilerStep#3", 9100, 100).launched("gemm", 9101, 9175, 80).read()
}

fn with_a_product(size: u32) -> Capture {
    let mut sketch = Sketch::default();
    sketch.add("cpu_op", "aten::mm", 0, 10, &format!(r#""Input Dims": [[512, 768], [768, {size}]]"#));
    sketch.launched("void cutlass::Kernel2<cutlass_80_tensorop_f16_s16816gemm_f16_nn_align1>(P)", 1, 10, 90).read()
}

pub fn one_of_each() -> [Capture; 5] {
    [with_a_wrong_end(), with_lost_kernels(), with_earlier_kernels(), with_a_compile(), with_a_product(50257)]
}

#[test]
fn a_kernel_that_starts_early_is_charged_from_the_end_of_the_one_before() {
    let mut sketch = Sketch::default();
    let capture = sketch.launched("gemm", 1, 10, 100).launched("norm", 5, 14, 101).launched("act", 9, 18, 100).read();
    assert_eq!(["gemm", "norm", "act"].map(|kernel| micros(&capture, kernel)), [100, 5, 3]);
    assert!(!codes(&capture).contains(&"inconsistent_capture"));
}

#[test]
fn a_kernel_that_outlasts_several_later_ones_is_cut_at_the_next_start() {
    let capture = with_a_wrong_end();
    assert_eq!(["norm", "gemm"].map(|kernel| micros(&capture, kernel)), [20, 400]);
    assert!(codes(&capture).contains(&"inconsistent_capture"));
}

#[test]
fn a_launch_with_no_kernel_or_with_one_at_time_zero_is_a_lost_record() {
    let capture = with_lost_kernels();
    assert_eq!((capture.profile.health.dropped, micros(&capture, "gemm")), (2, 100));
}

#[test]
fn launches_that_are_captured_or_still_queued_have_lost_nothing() {
    let mut sketch = Sketch::default();
    sketch.call("cudaStreamBeginCapture", 1, 1).call("cudaLaunchKernel", 3, 1).call("cudaStreamEndCapture", 5, 1);
    sketch.launched("gemm", 10, 20, 100).call("cudaLaunchKernel", 15, 2);
    assert_eq!(sketch.read().profile.health.dropped, 0);
}

#[test]
fn kernels_launched_before_the_trace_belong_to_no_step() {
    let capture = with_earlier_kernels();
    assert_eq!((capture.profile.operators.len(), run_micros(&capture)), (1, vec![400]));
}

#[test]
fn a_first_kernel_that_stays_queued_waits_for_work_from_before_the_trace() {
    let run = |launch| {
        run_micros(&Sketch::default().range("step[DECODE]", 0, 8100).launched("gemm", launch, 8000, 500).read())
    };
    assert_eq!([run(10), run(7990)], [[500], [8500]]);
}

#[test]
fn a_step_that_compiles_is_left_out_with_all_that_it_launched() {
    let capture = with_a_compile();
    assert_eq!((micros(&capture, "gemm"), capture.profile.operators.len()), (160, 1));
    assert_eq!(run_micros(&capture), [100, 80]);
}

#[test]
fn without_steps_all_is_left_out_until_the_compile_ends() {
    let mut sketch = Sketch::default();
    sketch.range("compile_inner (dynamo_timed)", 0, 8000).launched("tried", 200, 210, 5000);
    let capture = sketch.launched("gemm", 8010, 8020, 80).read();
    assert_eq!((micros(&capture, "gemm"), capture.profile.operators.len()), (80, 1));
}

#[test]
fn an_external_id_names_no_operator_that_was_not_running() {
    let mut sketch = Sketch::default();
    sketch.add("cpu_op", "aten::view", 0, 4, r#""External id": 7"#).add("cpu_op", "aten::mm", 10, 30, "");
    sketch.call("cudaLaunchKernel", 15, 2).add("kernel", "gemm", 30, 9, r#""correlation": 15, "External id": 7"#);
    assert_eq!(sketch.read().profile.operators[0].op_type, "aten::mm");
}

#[test]
fn a_servers_marks_are_runs_and_one_inside_another_counts_once() {
    let mut sketch = Sketch::default();
    sketch.range("execute_8_context_0(0)_generation_8(8)", 0, 100).range("step[DECODE bs=8]", 1, 90);
    sketch.launched("gemm", 5, 10, 50).range("execute_context_0(0)_generation_8(8)", 100, 70);
    let capture = sketch.launched("gemm", 105, 110, 50).read();
    assert_eq!((run_micros(&capture), capture.profile.runs.first_is_warm), (vec![100, 70], true));
}

#[test]
fn a_product_in_a_kernel_for_unaligned_sizes_is_to_be_padded() {
    let advice = |size| with_a_product(size).profile.findings.into_iter().find(|it| it.code == "unaligned_product");
    assert!(advice(50257).unwrap().advice.contains("50264"));
    assert_eq!(advice(50264), None);
}
