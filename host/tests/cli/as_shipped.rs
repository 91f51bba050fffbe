//! Answers hold for the file as an application would load it, and "fits" includes "is right".

use serde_json::json;
use wmk_onnx::{Builder, ElementType, dims, samples};
use wmk_testkit::{Sandbox, finding, sandbox};

use crate::faults::{profile, warnings, with_case};

const CHECK: &str = "check -m model.onnx --target snapdragon-x-elite";

#[test]
fn a_fit_at_dimensions_that_wmk_chose_says_so_and_passes_no_gate() {
    let sandbox = with_case("check/dynamic-as-shipped");
    let shown = sandbox.run(CHECK).exits(0).prints("needs fixed shapes, such as batch=1");
    shown.prints("`wmk fix`").prints("add_free_dimension_override_by_name");
    assert_eq!(warnings(&profile(&sandbox, CHECK)), ["needs_fixed_shapes"]);
    let on_emulator = "perf -m model.onnx --ep qnn:emulator --iterations 1 --warmup 0";
    for command in [CHECK, on_emulator] {
        sandbox.run(&format!("{command} --require-accelerator")).exits(1).says("batch=1");
        for given in ["--dim batch=2", "--batch-size 1"] {
            sandbox.run(&format!("{command} --require-accelerator {given}")).exits(0).prints("Gate passed");
        }
    }
    assert_eq!(finding(&profile(&sandbox, "perf -m model.onnx --ep cpu --iterations 1"), "needs_fixed_shapes"), None);
}

#[test]
fn every_dimension_must_be_given() {
    let sandbox = with_case("check/invalid-shapes");
    let sweep = "sweep -m model.onnx --target snapdragon-x-elite --vary sequence=512,1024 --format json";
    assert!(warnings(&sandbox.run(sweep).exits(0).json()).contains(&"needs_fixed_shapes"));
    assert_eq!(finding(&sandbox.run(&format!("{sweep} --batch-size 1")).exits(0).json(), "needs_fixed_shapes"), None);
    let line = format!("{CHECK} --require-accelerator --dim sequence=512");
    sandbox.run(&line).exits(1).says("batch=1");
    sandbox.run(&format!("{line} --batch-size 1")).exits(0);
}

/// An RMS norm over values of about `size`. Their squares leave fp16 from 256 on.
fn with_rms_norm(size: f32) -> Sandbox {
    let mut net = Builder::new("norm");
    let x = net.input("x", ElementType::F32, dims![1, 4, 32]);
    let (size, epsilon) = (net.floats("size", &[], &[size]), net.floats("epsilon", &[], &[1e-3]));
    let x = net.node("Mul", "/scale/Mul", &[&x, &size]);
    let squares = net.node("Mul", "/norm/Square", &[&x, &x]);
    let mean = net.node_with("ReduceMean", "/norm/Mean", &[&squares], [("axes", [-1].into())]);
    let mean = net.node("Add", "/norm/Add", &[&mean, &epsilon]);
    let root = net.node("Sqrt", "/norm/Sqrt", &[&mean]);
    let y = net.node("Div", "/norm/Div", &[&x, &root]);
    net.output(&y, ElementType::F32, dims![1, 4, 32]);
    let sandbox = sandbox!();
    net.save(sandbox.path("model.onnx")).unwrap();
    sandbox
}

#[test]
fn an_overflow_of_fp16_is_confirmed_on_the_emulator_and_is_in_the_headline() {
    let sandbox = with_rms_norm(4000.0);
    sandbox.run(CHECK).exits(0).prints("wrong results: fp16 overflows at /norm/Square");
    let checked = profile(&sandbox, CHECK);
    assert_eq!(
        (&checked["compiled"]["fit"], &checked["caveats"][0]["code"]),
        (&json!("whole"), &json!("out_of_range"))
    );
    sandbox.run(&format!("{CHECK} --require-accelerator")).exits(1).says("fp16 overflows");
    sandbox.run(&format!("{CHECK} --min-sqnr 30")).exits(1).says("under 30");
}

#[test]
fn an_overflow_that_costs_little_on_seeded_values_is_still_confirmed() {
    // Only the largest squares are cut short, and not by much.
    let checked = profile(&with_rms_norm(400.0), CHECK);
    assert_eq!(warnings(&checked), ["out_of_range"]);
    assert!(checked["accuracy"]["outputs"][0]["sqnr_db"].as_f64() > Some(26.0), "{}", checked["accuracy"]);
}

#[test]
fn scaling_the_values_down_mends_it() {
    let sandbox = with_rms_norm(4000.0 / 64.0);
    assert_eq!(warnings(&profile(&sandbox, &format!("{CHECK} --require-accelerator"))), [""; 0]);
    sandbox.run(&format!("{CHECK} --min-sqnr 30")).exits(0).prints("Gate passed");
}

#[test]
fn integers_and_floors_that_the_chip_cannot_hold_are_found_too() {
    for (case, said) in [
        ("accuracy/int64-wraps", "wrong results: 32-bit integers overflow at /bucket/Mul"),
        ("accuracy/fp16-underflow", "wrong results: fp16 underflows at /mel/Clip"),
    ] {
        with_case(case).run(&format!("{CHECK} --input-data samples")).exits(0).prints(said);
    }
}

#[test]
fn a_sound_model_gets_no_warning_and_no_run_on_the_emulator() {
    let fused_norm = with_case("accuracy/fp16-gate-on-cpu");
    std::fs::rename(fused_norm.path("float.onnx"), fused_norm.path("model.onnx")).unwrap();
    let plain = sandbox!();
    samples::conv_net().save(plain.path("model.onnx")).unwrap();
    for sandbox in [fused_norm, plain] {
        let outcome = sandbox.run(&format!("{CHECK} --format json")).exits(0);
        assert!(!outcome.stderr.contains("emulator"), "{}", outcome.stderr);
        assert_eq!(warnings(&outcome.json()["profiles"][0]), [""; 0]);
    }
}

#[test]
fn check_finds_where_accuracy_is_lost_through_the_emulator() {
    let sandbox = with_case("accuracy/fp16-underflow");
    let checked = profile(&sandbox, &format!("{CHECK} --input-data samples --accuracy"));
    assert_eq!(checked["accuracy"]["culprits"][0]["node"], "/mel/Clip");
    assert!(finding(&checked, "emulated_accuracy").is_some());
}

#[test]
fn work_that_seeded_values_decide_is_flagged_until_real_ones_are_given() {
    let sandbox = with_case("perf/seeded-values-set-the-work");
    let line = "perf -m model.onnx --ep cpu --profile --iterations 2 --warmup 0";
    assert!(warnings(&profile(&sandbox, line)).contains(&"work_depends_on_values"));
    assert_eq!(
        finding(&profile(&sandbox, &format!("{line} --input-data picture.npz")), "work_depends_on_values"),
        None
    );
}

#[test]
fn two_checks_are_compared_by_fit_and_size() {
    let sandbox = sandbox!();
    for (name, net) in [("whole", samples::conv_net()), ("split", samples::split_net())] {
        net.save(sandbox.path("model.onnx")).unwrap();
        sandbox.run(&format!("{CHECK} -o {name}.json")).exits(0);
    }
    for (sides, verdict) in [
        ("whole.json whole.json", "same_fit"),
        ("whole.json split.json", "worse_fit"),
        ("split.json whole.json", "better_fit"),
    ] {
        assert_eq!(sandbox.run(&format!("diff {sides} --format json")).exits(0).json()["verdict"], verdict);
    }
    sandbox.run("diff whole.json split.json").prints("Binary");
}

#[test]
fn advice_names_only_flags_that_the_command_has() {
    let sandbox = with_case("accuracy/small-part-erased");
    samples::split_net().save(sandbox.path("split.onnx")).unwrap();
    samples::token_net().save(sandbox.path("model.onnx")).unwrap();
    let quick = "--ep cpu --ep qnn:emulator --rounds 2 --iterations 1 --warmup 0";
    for line in [
        format!("{CHECK} --explain"),
        "check -m split.onnx --target snapdragon-x-elite --target qcs6490 --explain".to_owned(),
        format!("diff float.onnx int8.onnx --accuracy {quick}"),
    ] {
        let help = sandbox.run(&format!("{} --help", line.split(' ').next().unwrap())).stdout;
        let text = sandbox.run(&line).exits(0).stdout;
        // Between backticks, a whole command names flags of its own.
        let is_command =
            |piece: &&str| ["wmk", "python"].contains(&piece.split_whitespace().next().unwrap_or_default());
        let words = text.split('`').filter(|piece| !is_command(piece)).flat_map(str::split_whitespace);
        for flag in words.filter(|word| word.starts_with("--")).map(|word| word.trim_end_matches([',', '.', ';'])) {
            assert!(help.contains(&format!("{flag} ")) || help.contains(&format!("{flag}\n")), "{flag} in:\n{text}");
        }
    }
}
