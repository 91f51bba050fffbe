//! What `--ep ryzenai` does without AMD's NPU or SDK. The device tree is a stand-in for the absent hardware.

use std::path::Path;

use wmk_testkit::{Outcome, Sandbox, finding};

use crate::perf::with_models;

fn perf(sandbox: &Sandbox, device: &str, sdk: Option<&Path>) -> Outcome {
    run(sandbox, "perf --profile -m conv.onnx --ep VitisAIExecutionProvider", device, sdk)
}

fn run(sandbox: &Sandbox, line: &str, device: &str, sdk: Option<&Path>) -> Outcome {
    for (file, value) in [("vendor", "0x1022"), ("device", device), ("revision", "0x10"), ("class", "0x118000")] {
        sandbox.write(format!("tree/bus/pci/devices/npu/{file}"), value);
    }
    let mut command = sandbox.command(line.split(' '));
    command.env("WMK_DEVICE_TREE", sandbox.path("tree"));
    command.env_remove("WMK_RYZENAI").env_remove("RYZEN_AI_INSTALLATION_PATH").env_remove("WMK_ONNXRUNTIME");
    command.envs(sdk.map(|sdk| ("RYZEN_AI_INSTALLATION_PATH", sdk)));
    Outcome::of(&mut command)
}

#[test]
fn without_the_sdk_it_says_how_to_get_it() {
    perf(&with_models(), "0x17f0", None).exits(3).says("Ryzen AI").says("RYZEN_AI_INSTALLATION_PATH");
}

#[test]
fn a_run_that_passes_over_the_npu_says_so() {
    let sandbox = with_models();
    let advice = |device| {
        let report = run(&sandbox, "perf -m conv.onnx --iterations 1 --format json", device, None).exits(0).json();
        finding(&report["profiles"][0], "unused_npu").map(|found| found["advice"].to_string())
    };
    assert!(advice("0x17f0").unwrap().contains("--ep ryzenai:npu"));
    std::fs::remove_file(sandbox.library("ryzenai")).unwrap();
    assert!(advice("0x17f0").unwrap().contains("wmk plugin install ryzenai"));
}

#[test]
fn without_the_npu_it_says_so() {
    let sandbox = with_models();
    perf(&sandbox, "0x14e8", Some(&sandbox.path(""))).exits(3).says("no AMD Ryzen AI NPU");
}

#[test]
fn a_runtime_without_the_provider_never_runs_on_the_cpu_instead() {
    let sandbox = with_models();
    let mut fetch = sandbox.command(["perf", "-m", "conv.onnx", "--ep", "cpu", "--iterations", "1"]);
    Outcome::of(fetch.env_remove("WMK_ONNXRUNTIME")).exits(0);
    let fetched = walkdir::WalkDir::new(sandbox.home().join("runtimes")).into_iter().flatten();
    let stock = fetched.map(walkdir::DirEntry::into_path).find(|path| path.ends_with("onnxruntime/capi")).unwrap();

    perf(&sandbox, "0x17f0", Some(&stock)).exits(3).says("has no VitisAI provider");
}
