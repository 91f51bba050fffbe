//! Live runs against a STAND-IN for OpenVINO on a machine with an NPU. No NPU is involved.

use std::process::Command;

use wmk_testkit::Sandbox;

use super::*;

fn run(sandbox: &Sandbox, arguments: &str) -> Outcome {
    let source = sandbox.write("stand-in/npu.c", include_str!("npu_stand_in.c"));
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
fn a_boolean_input_is_fed_to_the_u8_tensor_that_holds_it() {
    let sandbox = with_models();
    let mut net = Builder::new("net");
    let mask = net.input("image", ElementType::BOOL, dims![1, 3, 32, 32]);
    let inverted = net.node("Not", "not", &[&mask]);
    net.output(&inverted, ElementType::BOOL, dims![1, 3, 32, 32]);
    net.save(sandbox.path("conv.onnx")).unwrap();
    run(&sandbox, "--ep openvino:npu --iterations 2 --ep-options STAND_IN_BOOLEAN=YES").exits(0);
    run(&sandbox, "--ep openvino:npu --iterations 2").exits(2).says("wants F32");
}

#[test]
fn under_the_throughput_hint_its_four_requests_queue_for_the_one_device() {
    let profile =
        profile(run(&with_models(), "--ep openvino:npu --iterations 4 --ep-options PERFORMANCE_HINT=THROUGHPUT"));
    let message = finding(&profile, "queued_requests").unwrap()["message"].as_str().unwrap();
    assert!(message.starts_with("4 requests were in flight on 1 stream"), "{message}");
}

#[test]
fn a_model_compiled_for_another_device_is_refused() {
    run(&with_models(), "--ep openvino:npu --ep-options STAND_IN_DEVICE=CPU").exits(4).says("not the npu");
}

#[test]
fn a_device_that_the_runtime_does_not_list_is_never_replaced() {
    run(&with_models(), "--ep openvino:gpu").exits(3).says("finds no GPU");
}
