//! `wmk perf` on real runtimes, with models that the tests generate.

use serde_json::Value;
use wmk_onnx::samples::{self, HEAVY_NODE};
use wmk_testkit::{Sandbox, finding, items, sandbox};

pub const REPORT: &str = "artifacts/profiling_report.json";

/// A sandbox with `conv.onnx`, which has one heavy operator, and `tokens.onnx`, which has dynamic shapes.
pub fn with_models() -> Sandbox {
    let sandbox = sandbox!();
    samples::conv_net().save(sandbox.path("conv.onnx")).unwrap();
    samples::token_net().save(sandbox.path("tokens.onnx")).unwrap();
    sandbox
}

fn sum(rows: &Value, pointer: &str) -> f64 {
    items(rows).iter().filter_map(|row| row.pointer(pointer)?.as_f64()).sum()
}

#[test]
fn cpu_and_openvino_rank_the_planted_operator_first() {
    let sandbox = with_models();
    // One thread, so that a busy machine can't hold up a light operator's helper for longer than the heavy one takes.
    let threads = "--ep-options cpu:intra_op_num_threads=1 --ep-options openvino:threads=1";
    let line = format!("perf --profile -m conv.onnx --ep cpu --ep openvino:cpu --iterations 200 {threads}");
    sandbox.run(&line).exits(0).prints(HEAVY_NODE).prints(REPORT);
    let report = sandbox.json(REPORT);
    assert_eq!(items(&report["profiles"]).len(), 2);
    for profile in items(&report["profiles"]) {
        let first = profile["operators"][0]["name"].as_str().unwrap();
        assert!(first.starts_with(HEAVY_NODE), "{} ranks {first} first", profile["label"]);
        assert_eq!(profile["device"]["kind"], "cpu");
        assert_eq!(profile["device"]["emulated"], false);
    }
}

#[test]
fn every_provider_adds_up_and_records_its_set_up() {
    let sandbox = with_models();
    let line = "perf --profile -m tokens.onnx --dim sequence_length=8 --ep cpu --ep openvino:cpu --ep qnn:emulator";
    let report = sandbox.run(&format!("{line} --iterations 4 --warmup 2 --top 3 --format json")).exits(0).json();
    assert_eq!(report, sandbox.json(REPORT));
    assert_eq!(report["model"]["dims"], serde_json::json!({"batch_size": 1, "sequence_length": 8}));
    assert_eq!(report["model"]["sha256"].as_str().unwrap().len(), 64);
    let schema = jsonschema::validator_for(&sandbox.run("schema").exits(0).json()).unwrap();
    assert_eq!(schema.iter_errors(&report).map(|error| error.to_string()).collect::<Vec<_>>(), [""; 0]);

    for profile in items(&report["profiles"]) {
        let label = &profile["label"];
        assert_eq!(profile["runs"], serde_json::json!({"measured": 4, "warmup": 2, "cold": false}), "{label}");
        assert_eq!(items(&profile["latency_ns"]["samples"]).len(), 4, "{label}");
        assert!(profile["live"]["profiling_overhead"].is_f64() && profile["live"]["compile_ns"].is_u64(), "{label}");
        assert!(!profile["versions"].as_object().unwrap().is_empty(), "{label}");
        assert_eq!(finding(profile, "emulated").is_some(), label == "qnn:emulator");

        let top: Value = items(&profile["operators"])[..3].into();
        assert!((sum(&top, "/share") + profile["top"]["remainder"]["share"].as_f64().unwrap() - 1.0).abs() < 1e-9);
        let budget = &profile["budget"];
        let parts = sum(&budget["parts"], "/time_ns") - budget["overlap_ns"].as_f64().unwrap();
        assert_eq!(parts, budget["total_ns"].as_f64().unwrap(), "{label}");

        let raw_dir = profile["live"]["raw_dir"].as_str().unwrap().rsplit_once("artifacts").unwrap().1;
        let again = sandbox.run(&format!("analyze artifacts{raw_dir} --format json")).exits(0).json();
        let costs = |profile: &Value| {
            let cost = |operator: &Value| ["name", "calls", "time_ns", "cycles"].map(|key| operator[key].clone());
            items(&profile["operators"]).iter().map(cost).collect::<Vec<_>>()
        };
        assert_eq!(costs(&again["profiles"][0]), costs(profile), "{label}");
    }
}

#[test]
fn without_profile_only_latency_is_measured_and_on_the_cpu_where_there_is_no_accelerator() {
    let sandbox = with_models();
    let mut command = sandbox.command("perf -m tokens.onnx --batch-size 2 --iterations 5".split(' '));
    command.env("WMK_DEVICE_TREE", sandbox.path(""));
    wmk_testkit::Outcome::of(&mut command)
        .exits(0)
        .prints("batch_size=2")
        .prints("sequence_length=128")
        .prints("median");
    let report = sandbox.json(REPORT);
    assert_eq!(report["profiles"][0]["plugin"], "onnxruntime");
    assert!(items(&report["profiles"][0]["operators"]).is_empty());
    assert!(!sandbox.path("artifacts/raw").exists());
}

#[test]
fn a_model_with_external_data_runs() {
    let sandbox = sandbox!();
    std::fs::create_dir(sandbox.path("modèle à part")).unwrap();
    samples::conv_net().save_with_external_data(sandbox.path("modèle à part/m.onnx"), "m.data").unwrap();
    let arguments =
        ["perf", "--profile", "-m", "modèle à part/m.onnx", "--ep=CPUExecutionProvider", "--ep=OpenVINO:CPU"];
    wmk_testkit::Outcome::of(sandbox.command(arguments).arg("--iterations=2")).exits(0).prints(HEAVY_NODE);
}

#[test]
fn the_last_two_reports_are_kept_with_their_raw_folders() {
    let sandbox = with_models();
    for iterations in 1..=3 {
        sandbox.run(&format!("perf --profile -m conv.onnx --ep cpu --iterations {iterations}")).exits(0);
    }
    let runs = |name: &str| sandbox.json(name)["profiles"][0]["runs"]["measured"].clone();
    assert_eq!([runs(REPORT), runs("artifacts/profiling_report.prev.json")], [3, 2]);
    assert_eq!(sandbox.path("artifacts/raw").read_dir().unwrap().count(), 2);
    std::fs::rename(sandbox.path("artifacts"), sandbox.path("moved")).unwrap();
    sandbox.run("analyze moved/profiling_report.prev.json --trace trace.json").exits(0);
    assert_eq!(sandbox.temp().read_dir().unwrap().count(), 0);
}

#[test]
fn one_provider_failing_keeps_the_results_of_the_others() {
    let sandbox = with_models();
    std::fs::remove_file(sandbox.library("openvino")).unwrap();
    let outcome = sandbox.run("perf --profile -m conv.onnx --ep openvino:cpu --ep cpu --iterations 2");
    outcome.exits(3).says("wmk plugin install openvino").prints(HEAVY_NODE);
    let report = sandbox.json(REPORT);
    assert_eq!(report["profiles"][0]["label"], "cpu");
    assert_eq!(report["failures"][0]["subject"], "openvino:cpu");
    assert_eq!(finding(&report["overall"], "provider_failed").unwrap()["severity"], "error");
}

#[test]
fn bad_input_gets_its_status_and_leaves_the_previous_report() {
    let sandbox = with_models();
    sandbox.run("perf -m conv.onnx --ep cpu --iterations 1").exits(0);
    let before = sandbox.json(REPORT);
    sandbox.write("empty.onnx", "");
    sandbox.write("corrupt.onnx", &samples::conv_net().to_bytes()[..999]);
    let cases = [
        ("-m ./missing.onnx --ep cpu", 2, "missing.onnx"),
        ("-m empty.onnx --ep cpu", 2, "empty"),
        ("-m corrupt.onnx --ep cpu", 2, "corrupt.onnx"),
        ("-m conv.onnx --ep cuda", 2, "installed providers: cpu, openvino, qnn, ryzenai"),
        ("-m conv.onnx --ep qnn:tpu", 2, "npu, gpu, cpu and emulator"),
        ("-m conv.onnx --ep rocm", 2, "wmk analyze"),
        ("-m conv.onnx --ep cpu --device npu", 3, "doesn't run on npu"),
        ("-m conv.onnx --ep qnn", 3, "qnn:emulator"),
        ("-m conv.onnx --ep qnn:npu", 3, "npu"),
        ("-m conv.onnx --ep openvino:npu", 3, "npu"),
        ("-m conv.onnx --ep cpu --ep-options qnn:a=b", 2, "no --ep names"),
        ("-m tokens.onnx --ep cpu --dim width=3", 2, "sequence_length"),
        ("-m conv.onnx --ep cpu --output conv.onnx/report.json", 2, "cannot write"),
        ("-m conv.onnx --ep cpu --output conv.onnx", 2, "would replace an input"),
        ("-m conv.onnx --ep cpu --iterations 0", 2, "--iterations"),
    ];
    for (arguments, status, text) in cases {
        let mut command = sandbox.command(["perf", "--profile"].into_iter().chain(arguments.split(' ')));
        wmk_testkit::Outcome::of(command.env("WMK_DEVICE_TREE", sandbox.path(""))).exits(status).says(text);
        assert_eq!(sandbox.json(REPORT), before, "{arguments}");
    }
}

#[test]
fn offline_says_which_runtime_is_missing() {
    let sandbox = with_models();
    let mut command = sandbox.command("perf -m conv.onnx --ep openvino:cpu --offline".split(' '));
    command.env("WMK_HOME", sandbox.path("empty")).env_remove("WMK_OPENVINO").env_remove("INTEL_OPENVINO_DIR");
    wmk_testkit::Outcome::of(&mut command).exits(3).says("openvino").says("--offline");
}

#[test]
fn require_accelerator_fails_on_the_cpu_alone() {
    let outcome = with_models().run("perf -m conv.onnx --ep cpu --iterations 1 --require-accelerator");
    outcome.exits(1).says("everything ran on the CPU");
}

#[test]
#[cfg(target_os = "linux")]
fn a_busy_machine_is_said_at_the_top_of_every_format() {
    use std::sync::atomic::{AtomicBool, Ordering};

    let (sandbox, is_done) = (with_models(), AtomicBool::new(false));
    let outcome = std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let mut command =
            sandbox.command("perf --profile -m conv.onnx --ep cpu --ep-options threads=1 --iterations 20".split(' '));
        let output = command.env_remove("WMK_ASSUME_QUIET").output();
        is_done.store(true, Ordering::Relaxed);
        wmk_testkit::Outcome::from(output.unwrap()).exits(0)
    });
    assert!(
        outcome.stdout.starts_with("! busy_machine. The machine was busy: other programs kept"),
        "{}",
        outcome.stdout
    );
    let live = &sandbox.json(REPORT)["profiles"][0]["live"];
    assert!(live["disturbance"]["repeats"] == 2 && live["profiling_overhead"].is_null(), "{live}");
    assert!(sandbox.run(&format!("analyze {REPORT} --format md")).stdout.starts_with("> **busy_machine"));
    assert!(
        sandbox
            .run(&format!("analyze {REPORT} --format jsonl"))
            .stdout
            .lines()
            .next()
            .unwrap()
            .contains(r#""busy_machine":true"#)
    );
    sandbox.run(&format!("analyze {REPORT} --format csv")).says("busy_machine");
}

#[test]
fn the_count_of_runs_follows_the_nodes_that_a_loop_executes() {
    use wmk_onnx::{Builder, ElementType, dims};

    let mut body = Builder::new("body");
    body.input("turn", ElementType::I64, Vec::new());
    let (go_on, state) =
        (body.input("go_on", ElementType::BOOL, Vec::new()), body.input("state", ElementType::F32, dims![4]));
    let (go_on, state) = (body.node("Identity", "again", &[&go_on]), body.node("Tanh", "step", &[&state]));
    body.output(&go_on, ElementType::BOOL, Vec::new());
    body.output(&state, ElementType::F32, dims![4]);
    let mut net = Builder::new("loop");
    let (x, turns) = (net.input("x", ElementType::F32, dims![4]), net.ints("turns", &[], &[5000]));
    let y = net.node_with("Loop", "loop", &[&turns, "", &x], [("body", body.into())]);
    net.output(&y, ElementType::F32, dims![4]);
    let sandbox = with_models();
    net.save(sandbox.path("loop.onnx")).unwrap();
    let report = sandbox.run("perf --profile -m loop.onnx --ep cpu --format json").exits(0).json();
    assert!(report["profiles"][0]["runs"]["measured"].as_u64() <= Some(12), "{}", report["profiles"][0]["runs"]);
}
