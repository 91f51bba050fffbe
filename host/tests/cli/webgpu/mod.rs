//! Live runs on WebGPU, through software Vulkan.

mod other_providers;

use std::sync::LazyLock;

use serde_json::Value;
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Sandbox, finding, items};

pub use self::other_providers::plugin_wheel;
use crate::perf::with_models;

const PERF: &str = "perf --profile --iterations 3 --warmup 1 --format json";

/// None without software Vulkan that WebGPU takes, unless WMK_REQUIRE_VULKAN is set.
pub fn with_vulkan() -> Option<Sandbox> {
    static WHY_NOT: LazyLock<Option<String>> = LazyLock::new(|| {
        let outcome = with_models().run("perf -m conv.onnx --ep webgpu:emulator --iterations 1");
        (outcome.status == Some(3)).then_some(outcome.stderr)
    });
    let Some(why) = &*WHY_NOT else { return Some(with_models()) };
    assert!(std::env::var_os("WMK_REQUIRE_VULKAN").is_none(), "{why}");
    eprintln!("skipped: {why}");
    None
}

/// A product whose time is nearly all the device's, behind a node that WebGPU takes only with an option.
fn write_product(sandbox: &Sandbox) {
    let mut net = Builder::new("product");
    let ids = net.input("ids", ElementType::I64, dims![256]);
    let axes = net.ints("axes", &[1], &[0]);
    let ids = net.node("Unsqueeze", "/ids/Unsqueeze", &[&ids, &axes]);
    let x = net.input("x", ElementType::F32, dims![512, 512]);
    let weights = net.weights("w", &[512, 512]);
    let y = net.node("MatMul", "/dense/MatMul", &[&x, &weights]);
    net.output(&y, ElementType::F32, dims![512, 512]);
    net.output(&ids, ElementType::I64, dims![1, 256]);
    net.save(sandbox.path("product.onnx")).unwrap();
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("not a number: {value}"))
}

#[test]
fn a_profile_has_the_kernels_own_times_their_nodes_and_the_right_answer() {
    let Some(sandbox) = with_vulkan() else { return };
    let report = sandbox.run(&format!("{PERF} -m conv.onnx --ep webgpu:emulator --accuracy")).exits(0).json();
    let profile = &report["profiles"][0];
    assert_eq!((&profile["device"]["emulated"], &profile["verdict"]), (&Value::Bool(true), &Value::Null));
    let slowest = &profile["operators"][0];
    assert_eq!([&slowest["device"], &slowest["time_basis"]], ["emulator", "measured"]);
    assert!(items(&profile["operators"]).iter().any(|row| row["source_nodes"][0] == wmk_onnx::samples::HEAVY_NODE));
    assert!(number(&profile["accuracy"]["outputs"][0]["sqnr_db"]) > 80.0);
    assert_eq!(finding(profile, "host_times"), None);

    let again = sandbox.run(&format!("analyze {} --format json", profile["live"]["raw_dir"].as_str().unwrap()));
    assert_eq!(again.exits(0).json()["profiles"][0]["device"], profile["device"]);
}

#[test]
fn a_run_with_its_tensors_on_the_device_is_timed_until_the_device_is_done() {
    let Some(sandbox) = with_vulkan() else { return };
    write_product(&sandbox);
    let report = sandbox.run(&format!("{PERF} -m product.onnx --ep webgpu:emulator")).exits(0).json();
    let profile = &report["profiles"][0];
    let on_device = &profile["live"]["on_device_latency_ns"];
    assert_eq!(items(&on_device["samples"]).len(), 3);
    // Queueing alone takes a few hundredths of this kernel's time.
    assert!(number(&on_device["max"]) > number(&profile["operators"][0]["time_ns"]["min"]) / 5.0, "{on_device}");
}

#[test]
fn the_option_that_is_advised_for_a_node_on_the_cpu_moves_it() {
    let Some(sandbox) = with_vulkan() else { return };
    write_product(&sandbox);
    let line = "perf -m product.onnx --ep webgpu:emulator --iterations 1";
    sandbox.run(line).exits(0).prints("1 node on the CPU").prints("enableInt64=1");
    sandbox.run(&format!("{line} --ep-options enableInt64=1")).exits(0).prints("everything on the emulated GPU");
}

#[test]
fn software_never_runs_unasked_or_passes_for_a_gpu() {
    let Some(sandbox) = with_vulkan() else { return };
    let only_software = "export VK_LOADER_DRIVERS_SELECT='*lvp*'";
    for provider in ["webgpu", "webgpu:gpu"] {
        let outcome = sandbox.run_after(only_software, &format!("perf -m conv.onnx --ep {provider}"));
        outcome.exits(3).says("--ep webgpu:emulator");
    }
}

#[test]
fn without_a_driver_the_error_says_what_to_install() {
    let outcome = with_models().run_after("export VK_ICD_FILENAMES=none", "perf -m conv.onnx --ep webgpu:emulator");
    outcome.exits(3).says("mesa-vulkan-drivers");
}

#[test]
fn the_plugin_passes_conformance_live() {
    let Some(sandbox) = with_vulkan() else { return };
    sandbox.run("conformance webgpu --live --timeout 120").exits(0).prints("pass  live-device-tensors");
}
