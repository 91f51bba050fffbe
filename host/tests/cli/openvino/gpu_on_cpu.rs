//! OpenVINO's real GPU plugin, on a CPU's OpenCL that passes for a GPU. No GPU is involved. `.ci/openvino-gpu` installs
//! that OpenCL and runs these tests.

use std::path::PathBuf;
use std::process::Command;

use wmk_testkit::Sandbox;

use super::*;

fn run(sandbox: &Sandbox, arguments: &str) -> Outcome {
    let opencl = PathBuf::from(std::env::var_os("WMK_TEST_OPENCL").expect("run these tests with .ci/openvino-gpu"));
    let source = sandbox.write("stand-in/gpu.c", include_str!("cpu_as_gpu.c"));
    let library = source.with_extension("so");
    let mut compile = Command::new("cc");
    compile
        .args(["-shared", "-fPIC", "-I"])
        .arg(opencl.join("include"))
        .arg("-o")
        .args([&library, &source])
        .arg("-ldl");
    Outcome::of(&mut compile).exits(0);
    // That OpenCL needs its own threading library, which is newer than OpenVINO's.
    let preloaded = [library, opencl.join("lib/libtbb.so.12"), opencl.join("lib/libOpenCL.so.1")];
    let mut command = sandbox.command(format!("perf --ep openvino:gpu --format json {arguments}").split(' '));
    command.env("LD_PRELOAD", std::env::join_paths(preloaded).unwrap());
    Outcome::of(command.env("OCL_ICD_VENDORS", opencl.join("etc/OpenCL/vendors")))
}

#[test]
#[ignore = "needs an OpenCL for CPUs"]
fn the_heavy_layer_ranks_first_in_fp16_when_compiled_and_when_loaded_from_the_cache() {
    let sandbox = with_models();
    let [cold, cached] =
        [(); 2].map(|()| profile(run(&sandbox, "--profile -m conv.onnx --iterations 4 --require-accelerator")));
    for profile in [&cold, &cached] {
        let first = &profile["operators"][0];
        assert_eq!(items(&first["source_nodes"])[0], HEAVY_NODE, "{first}");
        assert_eq!(
            (&first["device"], &first["precision"], &first["calls"]),
            (&"gpu".into(), &"fp16".into(), &4.into())
        );
    }
    assert_eq!((&cold["live"]["compile_cached"], &cached["live"]["compile_cached"]), (&false.into(), &true.into()));
    assert_eq!(cold["live"]["options"], cached["live"]["options"]);
}

#[test]
#[ignore = "needs an OpenCL for CPUs"]
fn a_last_layer_that_is_timed_in_the_outputs_row_is_no_transfer() {
    let mut net = Builder::new("net");
    let x = net.input("x", ElementType::F16, dims![16, 256]);
    let weights = net.constant("weights", ElementType::F16, &[256, 256], [0x00, 0x1c].repeat(256 * 256));
    let y = net.node("MatMul", "dense", &[&x, &weights]);
    net.output(&y, ElementType::F16, dims![16, 256]);
    let sandbox = wmk_testkit::sandbox!();
    net.save(sandbox.path("net.onnx")).unwrap();
    let profile = profile(run(&sandbox, "--profile -m net.onnx --iterations 4"));
    let first = &profile["operators"][0];
    assert_eq!((&first["op_type"], &first["class"]), (&"FullyConnected".into(), &"compute".into()), "{first}");
    assert_eq!(first["source_nodes"], serde_json::json!(["dense"]));
}

#[test]
#[ignore = "needs an OpenCL for CPUs"]
fn a_layer_on_the_host_fails_the_gate_with_and_without_profiling() {
    let mut net = Builder::new("net");
    let boxes = net.input("boxes", ElementType::F32, dims![1, 64, 4]);
    let scores = net.input("scores", ElementType::F32, dims![1, 2, 64]);
    let most = net.ints("most", &[1], &[8]);
    let kept = net.node("NonMaxSuppression", "nms", &[&boxes, &scores, &most]);
    net.output(&kept, ElementType::I64, dims!["kept", 3]);
    let sandbox = wmk_testkit::sandbox!();
    net.save(sandbox.path("net.onnx")).unwrap();
    for flags in ["--iterations 2", "--iterations 2 --profile"] {
        let report = run(&sandbox, &format!("-m net.onnx --require-accelerator {flags}")).exits(1).json();
        let fallbacks = items(&report["profiles"][0]["placement"]["fallbacks"]);
        assert!(matches!(fallbacks, [only] if only["op_type"] == "NonMaxSuppression"), "{fallbacks:?}");
    }
}

#[test]
#[ignore = "needs an OpenCL for CPUs"]
fn under_the_throughput_hint_requests_queue_for_its_streams() {
    let options = "--ep-options PERFORMANCE_HINT=THROUGHPUT";
    let profile = profile(run(&with_models(), &format!("--profile -m conv.onnx --iterations 8 {options}")));
    assert!(finding(&profile, "queued_requests").is_some(), "{profile}");
}
