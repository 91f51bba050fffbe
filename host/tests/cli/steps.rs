//! Steps for Qualcomm's real compiler, as they reach the report. The plugin's own tests take every step.

use serde_json::Value;
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Sandbox, finding, items, sandbox};

fn check(sandbox: &Sandbox, net: &Builder) -> Value {
    net.save(sandbox.path("model.onnx")).unwrap();
    let report = sandbox.run("check -m model.onnx --target snapdragon-x-elite --format json").exits(0).json();
    report["profiles"][0].clone()
}

/// Picks from a boolean mask, which only a Cast makes boolean, and applies the result.
fn masking(picks_on: ElementType) -> Builder {
    let mut net = Builder::new("masking");
    let x = net.input("x", ElementType::F32, dims![2]);
    let mask = net.input("mask", ElementType::I64, dims![2, 4]);
    let mask = net.node_with("Cast", "narrow", &[&mask], [("to", picks_on.0.into())]);
    let places = net.ints("places", &[2, 2], &[0, 1, 1, 3]);
    let picked = net.node("GatherND", "pick", &[&mask, &places]);
    let picked = net.node_with("Cast", "back", &[&picked], [("to", ElementType::BOOL.0.into())]);
    let zero = net.floats("zero", &[], &[0.0]);
    let y = net.node("Where", "apply", &[&picked, &x, &zero]);
    net.output(&y, ElementType::F32, dims![2]);
    net
}

#[test]
fn a_node_that_is_refused_only_on_booleans_says_so_and_is_taken_on_the_type_that_its_step_names() {
    let sandbox = sandbox!();
    let profile = check(&sandbox, &masking(ElementType::BOOL));
    let [fallback] = items(&profile["placement"]["fallbacks"]) else { panic!("{}", profile["placement"]) };
    assert_eq!(fallback["name"], "pick");
    assert_eq!(fallback["refused_type"], "bool");
    assert!(fallback["step"].as_str().unwrap().contains("to int32"), "{fallback}");
    assert_eq!(check(&sandbox, &masking(ElementType::I32))["compiled"]["fit"], "whole");
}

#[test]
fn a_model_of_which_the_compiler_takes_nothing_still_has_its_step() {
    let mut net = Builder::new("old");
    net.opset("", 1);
    let x = net.input("x", ElementType::BOOL, dims![4]);
    let y = net.node("Not", "", &[&x]);
    net.output(&y, ElementType::BOOL, dims![4]);
    let sandbox = sandbox!();
    let profile = check(&sandbox, &net);
    assert_eq!(profile["compiled"]["fit"], "refused");
    let fallback = &profile["placement"]["fallbacks"][0];
    assert!(fallback["step"].as_str().unwrap().contains("opset 7 or later"), "{fallback}");

    net.opset("", 7);
    assert_eq!(check(&sandbox, &net)["compiled"]["fit"], "whole");
}

#[test]
fn a_model_that_folds_to_a_constant_is_not_blamed_on_the_compiler() {
    let mut net = Builder::new("shape");
    let x = net.input("x", ElementType::F32, dims![2, 3]);
    let y = net.node("Shape", "shape", &[&x]);
    net.output(&y, ElementType::I64, dims![2]);
    let profile = check(&sandbox!(), &net);
    assert!(finding(&profile, "nothing_to_run").is_some(), "{}", profile["findings"]);
}
