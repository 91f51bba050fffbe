//! Live runs on ONNX Runtime's CPU provider.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{finding, items};

use crate::perf::with_models;

const PERF: &str = "perf --profile --ep cpu --iterations 3 --warmup 1 --format json";

fn types(report: &Value) -> BTreeSet<&str> {
    items(&report["profiles"][0]["op_types"]).iter().filter_map(|row| row["op_type"].as_str()).collect()
}

#[test]
fn session_options_take_effect_and_are_recorded() {
    let sandbox = with_models();
    let fused = sandbox.run(&format!("{PERF} -m conv.onnx")).exits(0).json();
    assert!(!types(&fused).contains("Relu"), "{:?}", types(&fused));

    let options = "--ep-options optimization=none --ep-options threads=1 --ep-options execution_mode=parallel";
    let plain = sandbox.run(&format!("{PERF} -m conv.onnx {options}")).exits(0).json();
    assert!(types(&plain).contains("Relu"));
    assert_eq!(plain["profiles"][0]["runs"]["measured"], 3);
    let recorded = plain["profiles"][0].to_string();
    assert!(recorded.contains(r#""optimization":"none""#) && recorded.contains(r#""threads":"1""#), "{recorded}");
}

#[test]
fn a_bad_option_is_refused_with_the_choices() {
    let sandbox = with_models();
    sandbox.run(&format!("{PERF} -m conv.onnx --ep-options optimization=max")).exits(2).says("none, basic");
    sandbox.run(&format!("{PERF} -m conv.onnx --ep-options thread=2")).exits(2).says("no option `thread`");
}

#[test]
fn a_model_that_only_the_runtime_can_fault_is_bad_input() {
    let sandbox = with_models();
    let mut net = Builder::new("unknown_operator");
    let x = net.input("x", ElementType::F32, dims![1, 4]);
    let y = net.node("NoSuchOperator", "mystery", &[&x]);
    net.output(&y, ElementType::F32, dims![1, 4]);
    net.save(sandbox.path("odd.onnx")).unwrap();
    sandbox.run(&format!("{PERF} -m odd.onnx")).exits(2).says("NoSuchOperator");
}

#[test]
fn a_failing_inference_names_the_node() {
    let sandbox = with_models();
    let mut net = Builder::new("bad_reshape");
    let x = net.input("x", ElementType::F32, dims![1, 4]);
    let indices = net.node("NonZero", "positions", &[&x]);
    let shape = net.ints("shape", &[1], &[7]);
    let y = net.node("Reshape", "misfit", &[&indices, &shape]);
    net.output(&y, ElementType::I64, dims![7]);
    net.save(sandbox.path("fails.onnx")).unwrap();
    sandbox.run(&format!("{PERF} -m fails.onnx")).exits(4).says("misfit");
}

#[test]
fn a_folder_without_the_runtime_is_named() {
    let sandbox = with_models();
    sandbox.write("not-a-runtime/readme.txt", "");
    let mut command = sandbox.command(["perf", "-m", "conv.onnx", "--ep", "cpu"]);
    command.env("WMK_ONNXRUNTIME", sandbox.path("not-a-runtime"));
    wmk_testkit::Outcome::of(&mut command).exits(3).says("holds no ONNX Runtime library");
}

#[test]
fn a_node_is_averaged_over_the_runs_that_called_it_and_not_over_replays() {
    let run = |at: u32| json!({"cat": "Session", "name": "model_run", "ts": at, "dur": 900});
    let node = |at: u32, duration: u32| {
        let args = json!({"op_name": "Conv", "provider": "CUDAExecutionProvider"});
        json!({"cat": "Node", "name": "conv_kernel_time", "ts": at, "dur": duration, "args": args})
    };
    let mut events = vec![node(1, 800), run(0), node(1001, 200), run(1000)];
    events.extend((2..12).map(|number| run(number * 1000)));
    let sandbox = wmk_testkit::sandbox!();
    sandbox.write("profile.json", Value::from(events).to_string());
    for (warmup, expected) in [("", 200e3), ("--warmup 0", 500e3)] {
        let report = sandbox.run(&format!("analyze profile.json --format json {warmup}")).exits(0).json();
        let profile = &report["profiles"][0];
        assert!((profile["operators"][0]["time_ns"]["per_run"].as_f64().unwrap() - expected).abs() < 1.0);
        assert!(finding(profile, "graph_replay").is_some());
    }
}
