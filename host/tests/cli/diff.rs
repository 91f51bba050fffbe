//! `wmk diff`, and the side-by-side of `wmk perf`, on real runtimes. Nothing here depends on how fast they are.

use serde_json::{Value, json};
use wmk_onnx::samples::HEAVY_NODE;
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Sandbox, finding, items};

use crate::perf::{REPORT, with_models};

pub const PLANTED: &str = "/extra/MatMul";
const QUICK: &str = "--iterations 3 --warmup 1 --ep-options intra_op_num_threads=1";

/// Saves `plain.onnx`, and `planted.onnx`, in which one more node has a thousand times the work of the rest.
pub fn save_pair(sandbox: &Sandbox) {
    for (file, is_planted) in [("plain.onnx", false), ("planted.onnx", true)] {
        let mut net = Builder::new("pair");
        let x = net.input("x", ElementType::F32, dims![256, 1]);
        let narrow = net.weights("narrow", &[1, 1024]);
        let mut x = net.node("MatMul", "/first/MatMul", &[&x, &narrow]);
        if is_planted {
            let wide = net.weights("wide", &[1024, 1024]);
            x = net.node("MatMul", PLANTED, &[&x, &wide]);
        }
        let y = net.node("Relu", "/last/Relu", &[&x]);
        net.output(&y, ElementType::F32, dims![256, 1024]);
        net.save(sandbox.path(file)).unwrap();
    }
}

/// Saves a real report again as `name`, with every run taking `ns`.
fn with_latency(sandbox: &Sandbox, name: &str, ns: u64) {
    let mut report = sandbox.json(REPORT);
    report["profiles"][0]["latency_ns"] = json!({"p50": ns, "samples": [ns, ns, ns]});
    sandbox.write(name, report.to_string());
}

fn differing(comparison: &Value) -> Vec<&str> {
    items(&comparison["setup"]).iter().map(|difference| difference["name"].as_str().unwrap()).collect()
}

#[test]
fn two_models_run_in_rounds_and_the_added_operator_is_named_first() {
    let sandbox = with_models();
    save_pair(&sandbox);
    let diff =
        sandbox.run(&format!("diff plain.onnx planted.onnx --ep cpu --rounds 3 {QUICK} --format json")).exits(0).json();
    let comparison = &diff["comparisons"][0];
    assert_eq!((items(&comparison["rounds_ns"]).len(), &comparison["change"]["drift_measured"]), (3, &json!(true)));
    assert_eq!(
        (&comparison["operators"][0]["name"], &comparison["operators"][0]["status"]),
        (&json!(PLANTED), &json!("added"))
    );
    assert_eq!(differing(comparison), ["model", "model SHA-256", "nodes", "multiply-accumulates"]);
    let schema = jsonschema::validator_for(&sandbox.run("schema diff").exits(0).json()).unwrap();
    assert_eq!(schema.iter_errors(&diff).map(|error| error.to_string()).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(sandbox.temp().read_dir().unwrap().count(), 0);
}

#[test]
fn with_no_arguments_the_last_two_runs_are_compared() {
    let sandbox = with_models();
    let perf = |length| {
        sandbox.run(&format!("perf --profile -m tokens.onnx --ep cpu --dim sequence_length={length} {QUICK}")).exits(0)
    };
    perf(8);
    sandbox.run("diff").exits(2).says("profiling_report.prev.json is missing");
    perf(16);
    sandbox.run("diff").exits(0).prints("drift not measured").prints("i64[1×8]").prints("i64[1×16]");
    sandbox.run("diff --format markdown").exits(0).prints("| Differs in | Before | After |");

    // A model against a report runs as the report's did.
    let diff = sandbox.run(&format!("diff {REPORT} tokens.onnx {QUICK} --format json")).exits(0).json();
    assert_eq!(differing(&diff["comparisons"][0]), [""; 0]);
    assert!(finding(&diff["comparisons"][0], "drift_not_measured").is_some());
}

#[test]
fn the_gate_sets_the_exit_status() {
    let sandbox = with_models();
    sandbox.run(&format!("perf -m conv.onnx --ep cpu {QUICK}")).exits(0);
    for (name, ns) in [("base.json", 1_000_000), ("near.json", 1_120_000), ("slow.json", 2_000_000)] {
        with_latency(&sandbox, name, ns);
    }
    sandbox
        .run("diff base.json slow.json --fail-over 10 -o out.json")
        .exits(1)
        .says("100.0% slower")
        .prints("Gate failed");
    assert_eq!(sandbox.json("out.json")["verdict"], "slower");
    sandbox.run("diff base.json slow.json").exits(0);
    sandbox.run("diff base.json slow.json --fail-over 150%").exits(0);
    sandbox.run("diff base.json near.json --fail-over 10").exits(0).prints("within the noise");
    sandbox.run("diff slow.json base.json --fail-over 10").exits(0).prints("faster");
    sandbox.run("diff base.json base.json --fail-over 0").exits(0).prints("unchanged");
}

#[test]
fn bad_usage_is_refused_before_anything_is_overwritten() {
    let sandbox = with_models();
    sandbox.run(&format!("perf -m conv.onnx --ep cpu {QUICK}")).exits(0);
    sandbox.run("diff conv.onnx").exits(2).says("AFTER");
    sandbox.run("diff conv.onnx missing.json").exits(2).says("missing.json");
    sandbox.run("diff conv.onnx conv.onnx --fail-over=-3").exits(2).says("percentage");
    sandbox.run("diff conv.onnx tokens.onnx --html conv.onnx").exits(2).says("would replace");
    sandbox.run(&format!("diff conv.onnx conv.onnx -o {REPORT}")).exits(2).says("would replace");
    sandbox.run(&format!("diff {REPORT} {REPORT} --ep cpu")).exits(2).says("neither side");
    sandbox.run(&format!("diff {REPORT} conv.onnx --rounds 4")).exits(2).says("both sides");
}

#[test]
fn providers_are_aligned_through_nodes_and_their_outputs_compared() {
    let sandbox = with_models();
    let line = "perf --profile -m conv.onnx --ep cpu --ep openvino:cpu --iterations 3";
    sandbox.run(line).exits(0).prints("Side by side").prints("openvino:cpu against cpu");
    let table = &sandbox.json(REPORT)["side_by_side"];
    let heavy = items(&table["layers"]).iter().find(|layer| layer["name"] == HEAVY_NODE).unwrap();
    assert!(items(&heavy["parts"]).iter().all(|part| part["cost"].as_f64().unwrap() > 0.0), "{heavy}");
    let output = &table["providers"][1]["outputs"][0];
    assert_eq!((&table["reference"], &output["name"]), (&json!("cpu"), &json!("logits")));
    assert!(output["cosine_similarity"].as_f64().unwrap() > 0.99, "{output}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_emulator_wins_nothing_and_is_compared_by_shares() {
    let sandbox = with_models();
    wmk_onnx::samples::split_net().save(sandbox.path("split.onnx")).unwrap();
    let perf = |options: &str| sandbox.run(&format!("perf --profile -m split.onnx --iterations 2 {options}")).exits(0);
    // The CPU is not among the providers, so it is run once for its outputs.
    perf("--ep openvino:cpu --ep qnn:emulator");
    let table = &sandbox.json(REPORT)["side_by_side"];
    assert_eq!((&table["providers"][1]["wins"], &table["reference"]), (&Value::Null, &json!("cpu")));
    assert!(items(&table["layers"]).iter().all(|layer| layer["winner"].is_null()));

    perf("--ep cpu -o cpu.json");
    perf("--ep qnn:emulator -o qnn.json");
    let diff = sandbox.run("diff cpu.json qnn.json --fail-over 10 --format json").exits(0).json();
    let comparison = &diff["comparisons"][0];
    assert!(finding(comparison, "shares_only").is_some() && finding(comparison, "emulated").is_some());
    assert!(items(&comparison["operators"]).iter().all(|row| row["change"].is_null()));
    let first = items(&comparison["operators"]).iter().find(|row| row["name"] == "/first/Conv").unwrap();
    assert_eq!((&diff["verdict"], &first["changed_device"]), (&json!("inconclusive"), &json!(true)));
}

#[test]
fn a_dimension_that_only_one_model_leaves_open_can_be_set() {
    let sandbox = wmk_testkit::sandbox!();
    for (file, rows) in [("open.onnx", wmk_onnx::Dim::from("rows")), ("fixed.onnx", 8.into())] {
        let mut net = wmk_onnx::Builder::new("net");
        let x = net.input("x", wmk_onnx::ElementType::F32, vec![rows.clone()]);
        let y = net.node("Relu", "act", &[&x]);
        net.output(&y, wmk_onnx::ElementType::F32, vec![rows]);
        net.save(sandbox.path(file)).unwrap();
    }
    let diff = "diff open.onnx fixed.onnx --ep cpu --rounds 2 --iterations 2";
    sandbox.run(&format!("{diff} --dim rows=8")).exits(0);
    sandbox.run(&format!("{diff} --dim columns=8")).exits(2).says("columns");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn emulated_time_decides_nothing_and_a_node_that_left_the_npu_is_a_warning() {
    let sandbox = wmk_testkit::sandbox!();
    let mut on_npu = wmk_onnx::samples::split_net();
    on_npu.graph_mut().nodes[2].op_type = "Softmax".to_owned();
    on_npu.save(sandbox.path("on.onnx")).unwrap();
    wmk_onnx::samples::split_net().save(sandbox.path("off.onnx")).unwrap();
    let line = "diff on.onnx off.onnx --ep qnn:emulator --fail-over 10";
    sandbox
        .run(&format!("{line} -o diff.json"))
        .exits(0)
        .prints("Gate not judged")
        .prints("left the emulated NPU for the CPU");
    let diff = sandbox.json("diff.json");
    assert_eq!((diff["verdict"].as_str(), diff["gate"]["judged"].as_bool()), (Some("inconclusive"), Some(false)));
    assert!(wmk_testkit::finding(&diff["comparisons"][0], "moved_device").is_some());
    sandbox.run(&format!("{line} --fail-on fallback")).exits(1).says("1 more Hardmax node");
}

#[test]
fn a_gate_that_cannot_judge_says_so_and_fails_only_on_request() {
    let sandbox = crate::perf::with_models();
    for batch in [1, 64] {
        sandbox
            .run(&format!("perf -m tokens.onnx --ep cpu --batch-size {batch} --iterations 5 -o {batch}.json"))
            .exits(0);
    }
    let diff =
        sandbox.run("diff 1.json 64.json --fail-over 10 --format json").exits(0).prints("different batch sizes").json();
    assert!(wmk_testkit::finding(&diff["comparisons"][0], "different_batch").is_some());
    let mut close = sandbox.json("1.json");
    close["profiles"][0]["latency_ns"]["p50"] =
        (close["profiles"][0]["latency_ns"]["p50"].as_f64().unwrap() * 1.01).into();
    sandbox.write("close.json", close.to_string());
    sandbox
        .run("diff 1.json close.json --fail-over 5")
        .exits(0)
        .prints("Gate not judged")
        .prints("stored reports can't rule out");
    sandbox
        .run("diff 1.json close.json --fail-over 5 --fail-on inconclusive")
        .exits(1)
        .says("--fail-over could not judge");
}

#[test]
fn a_pipeline_that_lost_a_component_fails_the_gate_and_a_corrupt_one_is_named() {
    let sandbox = wmk_testkit::sandbox!();
    let net = wmk_onnx::samples::conv_net().to_bytes();
    for file in ["old/a", "old/b", "old/c", "new/a", "new/b"] {
        sandbox.write(format!("{file}.onnx"), &net);
    }
    for side in ["old", "new"] {
        sandbox.run(&format!("perf -m {side} --ep cpu --iterations 1 -o {side}.json")).exits(0);
    }
    sandbox.run("diff old.json new.json --fail-on fallback").exits(1).says("has no result for");
    sandbox.run("diff new.json old.json --fail-on fallback").exits(0);

    sandbox.write("new/c.onnx", &net[..net.len() / 2]);
    let said = sandbox.run("diff old new --ep cpu").exits(2).says("c.onnx").stderr;
    assert!(!said.contains("no capture"), "{said}");
}
