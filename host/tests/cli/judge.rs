//! Outputs that a plain SQNR misjudges, and gates that could not have failed.

use serde_json::Value;
use wmk_testkit::{Sandbox, finding, items};

use crate::faults::{patch, profile, warnings, with_case};

const QUICK: &str = "--rounds 2 --iterations 1 --warmup 0";
const ON_EMULATOR: &str = "--ep qnn:emulator --accuracy --iterations 1 --warmup 0";

fn gated(case: &str, reason: &str) -> Sandbox {
    let sandbox = with_case(&format!("gates/{case}"));
    sandbox.run(&format!("diff before.onnx after.onnx --ep cpu --min-sqnr 30 {QUICK}")).exits(1).says(reason);
    sandbox
}

/// The gate fails for `reason`, and passes for a model against itself.
fn assert_told_apart(case: &str, reason: &str) {
    let sandbox = gated(case, reason);
    sandbox.run(&format!("diff before.onnx before.onnx --ep cpu --min-sqnr 30 {QUICK}")).exits(0).prints("Gate passed");
}

#[test]
fn outputs_that_are_all_nan_pass_no_gate() {
    gated("all-nan", "`y` shows nothing: it is NaN");
}

#[test]
fn an_output_that_is_empty_on_the_timed_sample_passes_no_gate() {
    gated("empty-output", "`y` shows nothing: it is empty");
}

#[test]
fn a_masked_class_does_not_drown_the_others() {
    assert_told_apart("masked-class", "`logits` has an SQNR of -6.0 dB");
}

#[test]
fn ids_are_right_or_wrong_and_never_near() {
    assert_told_apart("wrong-ids", "`y` is under 30 dB");
}

#[test]
fn strings_and_sequences_are_compared() {
    assert_told_apart("string-output", "`s`");
    assert_told_apart("sequence-output", "`s[0]`");
}

#[test]
fn seeded_samples_have_both_signs_and_padding() {
    assert_told_apart("sign-ignored", "`y` has an SQNR");
    assert_told_apart("mask-ignored", "`y` has an SQNR");
}

#[test]
fn a_small_part_of_a_concatenated_output_counts_as_much_as_a_large_one() {
    let sandbox = with_case("accuracy/small-part-erased");
    let line = format!("diff float.onnx int8.onnx --ep cpu --input-data samples --accuracy --min-sqnr 30 {QUICK}");
    let diff = sandbox.run(&format!("{line} --format json")).exits(1).json();
    let accuracy = &diff["comparisons"][0]["accuracy"];
    assert_eq!(accuracy["outputs"][0]["part"], "/head/Reshape_1_output_0");
    assert!(accuracy["outputs"][0]["sqnr_db"].as_f64().unwrap() < 1.0, "{accuracy}");
    assert_eq!(accuracy["culprits"][0]["node"], "/head/Concat");
}

#[test]
fn an_overflow_that_the_cpu_hides_fails_the_gate() {
    let sandbox = with_case("accuracy/fp16-gate-on-cpu");
    let line = format!("diff float.onnx fp16.onnx --ep cpu --min-sqnr 40 {QUICK}");
    sandbox.run(&line).exits(1).says("in fp16 it overflows at /norm/Pow");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_overflow_that_only_exposing_would_cause_is_no_loss() {
    let sandbox = with_case("accuracy/fp16-gate-on-cpu");
    let profile = profile(&sandbox, &format!("perf -m float.onnx {ON_EMULATOR}"));
    assert!(profile["accuracy"]["outputs"][0]["sqnr_db"].as_f64() > Some(50.0), "{}", profile["accuracy"]);
    assert_eq!(finding(&profile, "accuracy_loss"), None);
}

fn first_culprit(profile: &Value) -> [&Value; 2] {
    ["node", "cause"].map(|field| &profile["accuracy"]["culprits"][0][field])
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_integer_that_passes_32_bits_is_the_culprit() {
    let sandbox = with_case("accuracy/int64-wraps");
    let profile = profile(&sandbox, &format!("perf -m model.onnx --input-data samples {ON_EMULATOR}"));
    assert_eq!(first_culprit(&profile), ["/bucket/Mul", "integer_overflow"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_floor_that_is_zero_in_fp16_is_the_culprit_and_raising_it_mends_that() {
    let sandbox = with_case("accuracy/fp16-underflow");
    let line = format!("perf -m model.onnx --input-data samples {ON_EMULATOR}");
    assert_eq!(first_culprit(&profile(&sandbox, &line)), ["/mel/Clip", "fp16_underflow"]);
    patch(&sandbox.path("model.onnx"), &1e-10_f32.to_le_bytes(), &1e-4_f32.to_le_bytes());
    let mended = profile(&sandbox, &line);
    assert!(mended["accuracy"]["outputs"][0]["sqnr_db"].as_f64() > Some(50.0), "{}", mended["accuracy"]);
    assert!(!warnings(&mended).contains(&"accuracy_loss"));
}

#[test]
fn a_misspelt_array_is_refused_and_never_filled_with_noise() {
    let sandbox = with_case("accuracy/misspelt-input");
    let line = "perf -m model.onnx --ep cpu --precision int8 --input-data samples --accuracy";
    sandbox.run(line).exits(2).says("1.npz has an array `Z`, and the model's input is `z`");
}

#[test]
#[cfg(unix)]
fn a_broken_link_among_the_samples_is_bad_input() {
    let sandbox = with_case("accuracy/small-part-erased");
    std::os::unix::fs::symlink("gone.npz", sandbox.path("samples/9.npz")).unwrap();
    for line in ["diff float.onnx float.onnx --min-sqnr 30", "diff float.onnx float.onnx", "perf -m float.onnx"] {
        sandbox.run(&format!("{line} --ep cpu --input-data samples")).exits(2).says("9.npz");
    }
}

#[test]
fn accuracy_that_compared_nothing_is_a_failure() {
    let sandbox = with_case("gates/sign-ignored");
    wmk_onnx::samples::conv_net().save(sandbox.path("other.onnx")).unwrap();
    sandbox
        .run(&format!("diff before.onnx other.onnx --ep cpu --accuracy {QUICK}"))
        .exits(4)
        .says("compared no tensor");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_setting_that_breaks_the_outputs_cannot_win_a_sweep() {
    let sandbox = with_case("accuracy/fp16-underflow");
    let line = format!("sweep -m model.onnx --input-data samples --vary ep=qnn:emulator,cpu {QUICK}");
    let sweep = sandbox.run(&format!("{line} --format json")).exits(0).json();
    let is_broken: Vec<bool> = items(&sweep["settings"]).iter().map(|setting| setting["broken"].is_string()).collect();
    assert_eq!(is_broken, [true, false], "{sweep}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_tensor_that_cannot_be_exposed_is_left_out_and_the_others_are_compared() {
    use wmk_onnx::{Builder, ElementType, dims};
    // Two RMS norms, written as T5's are. Qualcomm's compiler gives up if the result of their Div is an output.
    let mut net = Builder::new("norms");
    let mut x = net.input("x", ElementType::F32, dims![1, 11, 32]);
    let [one, two, epsilon] = [1.0, 2.0, 1e-3].map(|value| net.floats(&format!("{value}"), &[], &[value]));
    for layer in ["first", "second"] {
        let (weights, gain) =
            (net.weights(&format!("{layer}.w"), &[32, 32]), net.weights(&format!("{layer}.g"), &[32]));
        let wide = net.node("MatMul", &format!("{layer}/MatMul"), &[&x, &weights]);
        let squares = net.node("Pow", &format!("{layer}/Pow"), &[&wide, &two]);
        let mean = net.node_with("ReduceMean", &format!("{layer}/Mean"), &[&squares], [("axes", [-1].into())]);
        let mean = net.node("Add", &format!("{layer}/Add"), &[&mean, &epsilon]);
        let root = net.node("Sqrt", &format!("{layer}/Sqrt"), &[&mean]);
        let factor = net.node("Div", &format!("{layer}/Div"), &[&one, &root]);
        let normed = net.node("Mul", &format!("{layer}/Mul"), &[&wide, &factor]);
        x = net.node("Mul", &format!("{layer}/Gain"), &[&gain, &normed]);
    }
    let weights = net.weights("last.w", &[32, 32]);
    let y = net.node("MatMul", "last", &[&x, &weights]);
    net.output(&y, ElementType::F32, dims![1, 11, 32]);
    let sandbox = wmk_testkit::sandbox!();
    net.save(sandbox.path("model.onnx")).unwrap();
    let profile = profile(&sandbox, &format!("perf -m model.onnx {ON_EMULATOR}"));
    let (left_out, compared): (Vec<_>, Vec<_>) =
        items(&profile["accuracy"]["tensors"]).iter().partition(|tensor| tensor["sqnr_db"].is_null());
    assert_eq!(Vec::from_iter(left_out.iter().map(|tensor| &tensor["node"])), ["first/Div", "second/Div"]);
    assert!(compared.len() >= 14, "{compared:?}");
}
