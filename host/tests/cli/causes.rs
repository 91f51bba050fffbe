//! What keeps a model off the NPU, where the operator itself is sound.

use serde_json::Value;
use wmk_testkit::{Sandbox, items};

use crate::faults::{profile, with_case};

const CHECK: &str = "check -m model.onnx --target snapdragon-x-elite";

/// The one cause of a case, which is to have this code.
#[track_caller]
fn only_cause(sandbox: &Sandbox, code: &str) -> Value {
    let mut placement = profile(sandbox, CHECK)["placement"].take();
    let codes: Vec<&Value> = items(&placement["causes"]).iter().map(|cause| &cause["code"]).collect();
    assert_eq!(codes, [code], "{placement:#}");
    placement["causes"][0].take()
}

#[track_caller]
fn assert_holds(cause: &Value, field: &str, text: &str) {
    assert!(cause[field].as_str().unwrap().contains(text), "{cause:#}");
}

#[test]
fn shapes_at_which_the_model_runs_nowhere_are_blamed_and_no_operator() {
    let sandbox = with_case("check/invalid-shapes");
    assert_holds(&only_cause(&sandbox, "invalid_shapes"), "advice", "sequence=128");
    assert_eq!(profile(&sandbox, &format!("{CHECK} --dim sequence=512"))["compiled"]["fit"], "whole");
}

#[test]
fn weights_that_are_also_inputs_are_one_cause() {
    let cause = only_cause(&with_case("check/weights-as-inputs"), "weights_as_inputs");
    assert_holds(&cause, "advice", "`wmk fix`");
}

#[test]
fn signed_activations_are_one_cause() {
    let cause = only_cause(&with_case("check/signed-activations"), "signed_activations");
    assert_holds(&cause, "advice", "QUInt8");
}

#[test]
fn a_form_that_is_made_for_the_cpu_is_one_cause() {
    let cause = only_cause(&with_case("check/cpu-only-form"), "cpu_form");
    assert_holds(&cause, "advice", "QDQ");
}

#[test]
fn an_operator_that_is_refused_for_one_type_shows_its_types() {
    let cause = only_cause(&with_case("check/boolean-operand"), "element_type");
    assert_holds(&cause, "message", "bool, int64 → bool");
    assert_holds(&cause, "advice", "Cast");
}

#[test]
fn the_step_follows_from_the_compilers_reason() {
    let cause = only_cause(&with_case("check/step-ignores-the-reason"), "unsupported_operator");
    assert_holds(&cause, "advice", "axis 1");
}

#[test]
fn a_node_that_was_left_in_float_is_not_called_unsupported() {
    use wmk_onnx::{Builder, ElementType, dims};
    let mut net = Builder::new("half");
    let x = net.input("x", ElementType::F32, dims![1, 8]);
    let (scale, zero) = (net.floats("scale", &[], &[0.01]), net.constant("zero", ElementType::U8, &[], vec![0]));
    let rounded = |net: &mut Builder, name: &str, value: &str| {
        let quantized = net.node("QuantizeLinear", &format!("{name}.q"), &[value, &scale, &zero]);
        net.node("DequantizeLinear", &format!("{name}.dq"), &[&quantized, &scale, &zero])
    };
    let x = rounded(&mut net, "x", &x);
    let sum = net.node("Add", "sum", &[&x, &x]);
    let sum = rounded(&mut net, "sum", &sum);
    let y = net.node("Mul", "square", &[&sum, &sum]);
    net.output(&y, ElementType::F32, dims![1, 8]);
    let sandbox = wmk_testkit::sandbox!();
    net.save(sandbox.path("model.onnx")).unwrap();
    let cause = profile(&sandbox, "check -m model.onnx --target qcs6490")["placement"]["causes"][0].take();
    assert_eq!(cause["code"], "needs_quantization");
    assert_holds(&cause, "message", "square");
}

#[test]
fn a_float_model_for_a_chip_without_fp16_shows_its_other_causes_too() {
    let sandbox = with_case("gates/empty-output");
    let checked = profile(&sandbox, "check -m before.onnx --target qcs6490");
    let codes: Vec<&Value> = items(&checked["placement"]["causes"]).iter().map(|cause| &cause["code"]).collect();
    assert!(
        ["needs_quantization", "value_dependent_shapes"].iter().all(|code| codes.iter().any(|it| it == code)),
        "{codes:?}"
    );
}

#[test]
fn a_failure_of_the_whole_graph_has_the_compilers_error_and_no_node() {
    use wmk_onnx::{Builder, ElementType, dims};
    let mut net = Builder::new("wide");
    let x = net.input("x", ElementType::F32, dims![1, 4_000_000]);
    let y = net.node("Softmax", "softmax", &[&x]);
    net.output(&y, ElementType::F32, dims![1, 4_000_000]);
    let sandbox = wmk_testkit::sandbox!();
    net.save(sandbox.path("model.onnx")).unwrap();
    let cause = only_cause(&sandbox, "compiler_error");
    assert_holds(&cause, "message", "MEM_ALLOC");
    assert!(items(&cause["roots"]).is_empty(), "{cause}");
}
