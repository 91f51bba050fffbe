//! Live runs of the openvino plugin: on the real runtime's CPU device, and on a stand-in for the NPU.

use serde_json::Value;
use wmk_onnx::samples::HEAVY_NODE;
use wmk_testkit::{Outcome, finding, items};

use crate::perf::{REPORT, with_models};

const ON_CPU: &str = "perf --profile -m conv.onnx --ep openvino:cpu --format json";

fn operator<'a>(profile: &'a Value, prefix: &str) -> &'a Value {
    let is_it =
        |operator: &&Value| operator["name"].as_str().unwrap().starts_with(prefix) && operator["op_type"] != "Reorder";
    items(&profile["operators"]).iter().find(is_it).unwrap_or_else(|| panic!("no {prefix} in {profile}"))
}

fn profile(outcome: Outcome) -> Value {
    outcome.exits(0).json()["profiles"][0].take()
}

#[test]
fn cpu_layers_are_averages_without_percentiles_and_fit_in_the_run() {
    let profile = profile(with_models().run(&format!("{ON_CPU} --iterations 6 --warmup 3")));
    let heavy = operator(&profile, HEAVY_NODE);
    assert_eq!(
        (&heavy["time_basis"], &heavy["calls"], &heavy["op_type"]),
        (&"averaged".into(), &6.into(), &"Convolution".into())
    );
    assert!(heavy["time_ns"]["p50"].is_null(), "{heavy}");
    assert_eq!(profile["budget"]["overlap_ns"], 0);
    assert_eq!(profile["live"]["options"]["PERFORMANCE_HINT"], "LATENCY");
    assert!(profile["versions"]["openvino"].as_str().unwrap().starts_with("2026.4.1"));
}

#[test]
fn the_raw_folder_can_be_read_again_with_its_warmup_left_in() {
    let sandbox = with_models();
    let warm = profile(sandbox.run(&format!("{ON_CPU} --iterations 4 --warmup 2")));
    let all = profile(sandbox.run("analyze artifacts/raw --warmup 0 --format json"));
    assert_eq!(all["runs"], serde_json::json!({"measured": 6, "warmup": 0}));
    let total = |profile| operator(profile, HEAVY_NODE)["time_ns"]["total"].as_u64().unwrap();
    assert!(total(&all) > total(&warm));
}

#[test]
fn options_reach_the_runtime_and_are_recorded_as_it_reports_them() {
    let options =
        "--ep-options performance_hint=THROUGHPUT --ep-options NUM_STREAMS=2 --ep-options INFERENCE_PRECISION_HINT=f32";
    let profile = profile(with_models().run(&format!("{ON_CPU} --iterations 8 {options}")));
    let (live, streams) = (&profile["live"], &profile["live"]["options"]["NUM_STREAMS"]);
    assert_eq!((&live["options"]["PERFORMANCE_HINT"], &live["precision"]), (&"THROUGHPUT".into(), &"fp32".into()));
    // A machine with one core has one stream, whatever is asked.
    assert_eq!(finding(&profile, "warmup_included").is_some(), streams != "1");
}

#[test]
fn a_refused_option_a_missing_device_and_zero_counters_each_fail_in_their_own_way() {
    let sandbox = with_models();
    sandbox.run(&format!("{ON_CPU} --ep-options NO_SUCH_KEY=1")).exits(2).says("NO_SUCH_KEY");
    sandbox.run(&format!("{ON_CPU} --ep-options DEVICE_ID=7")).exits(3).says("DEVICE_ID=7");
    sandbox.run(&format!("{ON_CPU} --iterations 2 --ep-options PERF_COUNT=NO")).exits(4).says("all zero");
    assert!(!sandbox.path(REPORT).exists());
}

#[test]
fn a_folder_without_the_runtime_is_named() {
    let sandbox = with_models();
    let mut command = sandbox.command(ON_CPU.split(' '));
    Outcome::of(command.env("WMK_OPENVINO", sandbox.temp())).exits(3).says("openvino_c");
}

#[cfg(target_os = "linux")]
mod npu_stand_in {
    use std::process::Command;

    use wmk_testkit::Sandbox;

    use super::*;

    fn run(sandbox: &Sandbox, arguments: &str) -> Outcome {
        let source = sandbox.write("stand-in/npu.c", include_str!("openvino/npu_stand_in.c"));
        let library = source.with_file_name("libopenvino_c.so");
        Outcome::of(Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source])).exits(0);
        let mut command = sandbox.command(format!("perf --profile -m conv.onnx --format json {arguments}").split(' '));
        Outcome::of(command.env("WMK_OPENVINO", sandbox.path("stand-in")))
    }

    #[test]
    fn rows_are_true_samples_ranked_by_span_with_engine_time_apart() {
        let profile = profile(run(&with_models(), "--ep openvino:npu --warmup 2 --iterations 3 --require-accelerator"));
        assert_eq!((&profile["device"]["kind"], &profile["live"]["precision"]), (&"npu".into(), &"fp16".into()));
        assert_eq!(profile["versions"]["npu_driver"], "1");
        let [conv, softmax] = items(&profile["operators"]) else { panic!("{profile}") };
        assert_eq!((&conv["time_basis"], &conv["device"]), (&"measured".into(), &"npu".into()));
        let times = ["min", "p50", "max", "total"].map(|figure| conv["time_ns"][figure].as_f64().unwrap());
        assert_eq!(times, [300_000.0, 400_000.0, 500_000.0, 1_200_000.0]);
        assert_eq!(softmax["metrics"]["engine_time_ns"], 900_000.0);
    }

    #[test]
    fn a_model_compiled_for_another_device_is_refused() {
        run(&with_models(), "--ep openvino:npu --ep-options STAND_IN_DEVICE=CPU").exits(4).says("not the npu");
    }

    #[test]
    fn a_device_that_the_runtime_does_not_list_is_never_replaced() {
        run(&with_models(), "--ep openvino:gpu").exits(3).says("finds no GPU");
    }
}

#[test]
fn an_operator_that_openvino_cannot_convert_fails_the_run_by_name() {
    let mut net = wmk_onnx::Builder::new("net");
    let x = net.input("x", wmk_onnx::ElementType::F32, wmk_onnx::dims![4, 4]);
    let y = net.node("Det", "determinant", &[&x]);
    net.output(&y, wmk_onnx::ElementType::F32, wmk_onnx::dims![]);
    let sandbox = wmk_testkit::sandbox!();
    net.save(sandbox.path("net.onnx")).unwrap();
    sandbox.run("perf -m net.onnx --ep openvino:cpu").exits(4).says("Det").says("--ep cpu");
}
