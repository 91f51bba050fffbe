//! Live runs of the openvino plugin: on the real runtime's CPU device.

#[cfg(target_os = "linux")]
mod gpu_on_cpu;
#[cfg(target_os = "linux")]
mod npu_stand_in;

use serde_json::Value;
use wmk_onnx::samples::{HEAVY_NODE, conv_net};
use wmk_onnx::{Builder, ElementType, dims};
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
    assert_eq!((&all["runs"]["measured"], &all["runs"]["warmup"]), (&6.into(), &0.into()));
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
fn an_option_that_the_runtime_replaces_in_silence_is_reported() {
    let profile =
        profile(with_models().run(&format!("{ON_CPU} --iterations 2 --ep-options INFERENCE_NUM_THREADS=9999")));
    assert!(finding(&profile, "unknown_option").unwrap()["message"].as_str().unwrap().contains("THREADS=9999"));
}

#[cfg(unix)]
#[test]
fn weights_behind_links_are_read_as_in_the_hugging_face_cache() {
    let sandbox = wmk_testkit::sandbox!();
    let blobs = sandbox.write("blobs/graph", "");
    conv_net().save_with_external_data(&blobs, "weights.bin").unwrap();
    std::fs::rename(sandbox.path("blobs/weights.bin"), sandbox.path("blobs/weights")).unwrap();
    std::fs::create_dir(sandbox.path("snapshot")).unwrap();
    for (blob, link) in [("../blobs/graph", "snapshot/model.onnx"), ("../blobs/weights", "snapshot/weights.bin")] {
        std::os::unix::fs::symlink(blob, sandbox.path(link)).unwrap();
    }
    let profile =
        profile(sandbox.run("perf --profile -m snapshot/model.onnx --ep openvino:cpu --iterations 2 --format json"));
    assert_eq!(operator(&profile, HEAVY_NODE)["op_type"], "Convolution");
}

#[test]
fn a_folder_without_the_runtime_is_named() {
    let sandbox = with_models();
    let mut command = sandbox.command(ON_CPU.split(' '));
    Outcome::of(command.env("WMK_OPENVINO", sandbox.temp())).exits(3).says("openvino_c");
}

#[test]
fn an_operator_that_openvino_cannot_convert_fails_the_run_by_name() {
    let mut net = Builder::new("net");
    let x = net.input("x", ElementType::F32, dims![4, 4]);
    let y = net.node("Det", "determinant", &[&x]);
    net.output(&y, ElementType::F32, dims![]);
    let sandbox = wmk_testkit::sandbox!();
    net.save(sandbox.path("net.onnx")).unwrap();
    sandbox.run("perf -m net.onnx --ep openvino:cpu").exits(4).says("Det").says("--ep cpu");
}
