//! `wmk check`, with Qualcomm's real compiler.

use serde_json::{Value, json};
use wmk_onnx::samples::{self, UNSUPPORTED_NODE};
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Outcome, Sandbox, finding, items, sandbox};

const X_ELITE: &str = "--target snapdragon-x-elite";

fn checked(sandbox: &Sandbox, net: &Builder, target: &str) -> Value {
    net.save(sandbox.path("model.onnx")).unwrap();
    sandbox.run(&format!("check -m model.onnx {target} --format json")).exits(0).json()["profiles"][0].take()
}

/// The first cause of `broken`, after checking that `mended`, which follows its advice, fits.
fn cause_that_advice_mends(broken: &Builder, mended: &Builder) -> Value {
    let sandbox = sandbox!();
    let profile = checked(&sandbox, mended, X_ELITE);
    assert_eq!(profile["compiled"]["fit"], "whole", "{}", profile["placement"]);
    checked(&sandbox, broken, X_ELITE)["placement"]["causes"][0].take()
}

fn dense(net: &mut Builder, name: &str, x: &str, width: u64) -> String {
    let weights = net.weights(&format!("{name}.weight"), &[width, width]);
    net.node("MatMul", name, &[x, &weights])
}

#[test]
fn a_model_that_fits_says_so_with_no_time_and_is_then_answered_from_the_cache() {
    let sandbox = sandbox!();
    let profile = checked(&sandbox, &samples::conv_net(), "--target SC8380XP");
    assert_eq!((&profile["target"], &profile["latency_ns"]), (&json!("snapdragon-x-elite"), &Value::Null));
    assert!(profile["compiled"]["binary_bytes"].as_u64() > Some(0) && profile["compiled"]["cached"] == false);
    let again = format!("check -m model.onnx {X_ELITE} --require-accelerator");
    sandbox.run(&again).exits(0).prints("nodes on the NPU, 1 partition").prints("cached now").prints("Gate passed");
    assert_eq!(sandbox.json("artifacts/check_report.json")["profiles"][0]["compiled"]["cached"], true);
    sandbox.run(&format!("{again} --no-cache")).exits(0).prints(" cold");
    sandbox.run(&format!("{again} --ep-options vtcm_mb=2")).exits(0).prints(" cold");
    assert_eq!(items(&sandbox.run("cache list --format json").json()["entries"]).len(), 2);
    sandbox.run("cache clear").exits(0).prints("Deleted 2 compiled models");
    Outcome::of(sandbox.command(again.split(' ')).env("WMK_CACHE_LIMIT_MB", "0")).exits(0).prints(" cold");
    sandbox.run("cache list").prints("0 compiled models");
}

#[test]
fn other_weights_are_another_entry_and_a_half_made_one_is_not_used() {
    let sandbox = sandbox!();
    samples::conv_net().save_with_external_data(sandbox.path("model.onnx"), "weights.bin").unwrap();
    let is_cached = || {
        sandbox.run(&format!("check -m model.onnx {X_ELITE} --format json")).json()["profiles"][0]["compiled"]["cached"]
            == true
    };
    assert_eq!([is_cached(), is_cached()], [false, true]);
    let mut weights = std::fs::read(sandbox.path("weights.bin")).unwrap();
    weights[0] ^= 1;
    sandbox.write("weights.bin", weights);
    assert_eq!([is_cached(), is_cached()], [false, true]);
    let entries = sandbox.home().join("cache/entries").read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries
        .filter(|path| path.extension().is_some_and(|it| it == "json"))
        .for_each(|note| std::fs::remove_file(note).unwrap());
    assert!(!is_cached());
}

#[test]
fn a_split_model_is_a_result_with_one_table_of_causes_and_gates_that_need_no_times() {
    let sandbox = sandbox!();
    samples::split_net().save(sandbox.path("split.onnx")).unwrap();
    samples::conv_net().save(sandbox.path("whole.onnx")).unwrap();
    let split = format!("check -m split.onnx {X_ELITE} -o split.json");
    let text = sandbox.run(&split).exits(0).prints("2 partitions").prints("unsupported operator").stdout;
    assert_eq!(text.matches("didn't take this Hardmax").count(), 1, "{text}");
    sandbox.run(&format!("{split} --format csv")).prints(&format!("{UNSUPPORTED_NODE},Hardmax,unsupported_operator"));
    sandbox.run(&format!("{split} --require-accelerator")).exits(1).says(UNSUPPORTED_NODE);

    sandbox.run(&format!("check -m whole.onnx {X_ELITE} --target snapdragon-8-elite -o whole.json")).exits(0);
    for gate in ["--fail-on fallback", "--fail-on partitions", "--fail-on missing", "--require-accelerator"] {
        sandbox.run(&format!("diff whole.json split.json {gate}")).exits(1).prints("Gate failed");
    }
    let diff = sandbox.run("diff whole.json split.json --fail-over 5 --format json").exits(0).json();
    assert_eq!(
        (&diff["gates"][0]["status"], &diff["findings"][0]["code"]),
        (&json!("not_judged"), &json!("unpaired_profile"))
    );
    assert!(finding(&diff["comparisons"][0], "partitions_changed").is_some());
    sandbox.run("diff split.json split.json --fail-on fallback,partitions,missing,inconclusive").exits(0);
}

#[test]
fn a_rank_that_is_too_high_is_named() {
    let with_shape = |shape: &[i64], perm: wmk_onnx::Attribute| {
        let mut net = Builder::new("rank");
        let x = net.input("x", ElementType::F32, dims![4, 16]);
        let x = dense(&mut net, "first", &x, 16);
        let (folded, flat) = (net.ints("folded", &[shape.len() as u64], shape), net.ints("flat", &[2], &[4, 16]));
        let x = net.node("Reshape", "fold", &[&x, &folded]);
        let x = net.node_with("Transpose", "shuffle", &[&x], [("perm", perm)]);
        let x = net.node("Reshape", "unfold", &[&x, &flat]);
        let x = dense(&mut net, "second", &x, 16);
        net.output(&x, ElementType::F32, dims![4, 16]);
        net
    };
    let broken = with_shape(&[2, 2, 2, 2, 2, 2], [0, 1, 3, 2, 5, 4].into());
    let cause = cause_that_advice_mends(&broken, &with_shape(&[4, 2, 2, 2, 2], [0, 2, 1, 4, 3].into()));
    assert!(cause["message"].as_str().unwrap().contains("have rank 6, and the NPU takes at most 5"), "{cause}");
}

#[test]
fn shapes_that_depend_on_values_are_traced_to_their_root_and_cut_off() {
    let tail = |mut net: Builder, x: &str| {
        let x = dense(&mut net, "/tail/first", x, 64);
        let x = net.node("Relu", "/tail/Relu", &[&x]);
        let x = dense(&mut net, "/tail/second", &x, 64);
        net.output(&x, ElementType::F32, dims!["kept", 64]);
        net
    };
    let mut broken = Builder::new("filter");
    let (x, scores) =
        (broken.input("x", ElementType::F32, dims![8, 64]), broken.input("scores", ElementType::F32, dims![8]));
    let x = broken.node("Tanh", "/head/Tanh", &[&x]);
    let kept = broken.node("NonZero", "/head/NonZero", &[&scores]);
    let axis = broken.ints("axis", &[1], &[0]);
    let kept = broken.node("Squeeze", "/head/Squeeze", &[&kept, &axis]);
    let rows = broken.node("Gather", "/head/Gather", &[&x, &kept]);
    let broken = tail(broken, &rows);
    let mut after_the_cut = Builder::new("tail");
    let x = after_the_cut.input(&rows, ElementType::F32, dims![8, 64]);
    let cause = cause_that_advice_mends(&broken, &tail(after_the_cut, &x));
    assert_eq!(
        (&cause["code"], &cause["roots"], &cause["macs_share"]),
        (&json!("value_dependent_shapes"), &json!(["/head/NonZero"]), &json!(1.0))
    );
    assert_eq!(checked(&sandbox!(), &broken, X_ELITE)["placement"]["cut"]["tensors"], json!([rows]));
}

fn one_layer(name: &str) -> Builder {
    let mut net = Builder::new(name);
    let y = dense(&mut net, name, "x", 16);
    net.output(&y, ElementType::F32, dims![4, 16]);
    net
}

fn with_input(mut net: Builder) -> Builder {
    net.input("x", ElementType::F32, dims![4, 16]);
    net
}

#[test]
fn a_merged_decoder_is_refused_for_its_if() {
    let mut merged = with_input(Builder::new("merged"));
    let flag = merged.input("use_cache_branch", ElementType::BOOL, dims![1]);
    // QNN takes a simple If. In a merged decoder the two branches' caches differ in length, so it has no one shape.
    let mut fresh = Builder::new("fresh");
    let weights = fresh.weights("fresh.weight", &[16, 32]);
    let y = fresh.node("MatMul", "fresh", &["x", &weights]);
    fresh.output(&y, ElementType::F32, dims![4, 32]);
    let branches = [("then_branch", one_layer("past").into()), ("else_branch", fresh.into())];
    let y = merged.node_with("If", "optimum::if", &[&flag], branches);
    merged.output(&y, ElementType::F32, dims![4, "length"]);
    let cause = cause_that_advice_mends(&merged, &with_input(one_layer("past")));
    assert_eq!((&cause["code"], &cause["roots"]), (&json!("control_flow"), &json!(["optimum::if"])));
    assert!(cause["advice"].as_str().unwrap().contains("decoder_with_past_model.onnx"));
}

#[test]
fn dynamic_quantisation_is_one_cause() {
    let mut net = with_input(Builder::new("dynamic"));
    net.node("DynamicQuantizeLinear", "quantize", &["x"]);
    net.graph_mut().nodes[0].outputs = ["q", "scale", "zero"].map(String::from).into();
    let weights = net.constant("w", ElementType::I8, &[16, 16], vec![1; 256]);
    let y = net.node("MatMulInteger", "product", &["q", &weights, "zero"]);
    let y = net.node_with("Cast", "cast", &[&y], [("to", 1.into())]);
    let y = net.node("Mul", "rescale", &[&y, "scale"]);
    net.output(&y, ElementType::F32, dims![4, 16]);
    let cause = cause_that_advice_mends(&net, &with_input(one_layer("product")));
    assert_eq!((&cause["code"], &cause["roots"]), (&json!("dynamic_quantization"), &json!(["quantize"])));
}

#[test]
fn a_float_model_on_a_chip_without_fp16_is_refused_for_that() {
    let profile = checked(&sandbox!(), &samples::conv_net(), "--target qcs6490");
    assert_eq!(
        (&profile["compiled"]["fit"], &profile["placement"]["causes"][0]["code"]),
        (&json!("refused"), &json!("needs_quantization"))
    );
    assert!(finding(&profile, "model_refused").is_some());
}

#[test]
#[cfg(target_os = "linux")]
fn a_target_without_its_compiler_is_left_out_unless_it_was_named() {
    let sandbox = sandbox!();
    samples::conv_net().save(sandbox.path("model.onnx")).unwrap();
    let report = sandbox.run("check -m model.onnx --format json").exits(0).json();
    assert_eq!(
        (items(&report["profiles"]).len(), &report["overall"]["findings"][0]["code"]),
        (1, &json!("unchecked_target"))
    );
    sandbox.run("check -m model.onnx --target lunar-lake").exits(3).says("Wine");
    sandbox.run("check -m model.onnx --target pentium").exits(2).says("snapdragon-x-elite");
    sandbox.run("check --list-targets").exits(0).prints("qcs6490").prints("Not here: meteor-lake");
}
