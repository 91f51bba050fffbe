//! The QNN provider on Qualcomm's emulator, whose cycles follow the machine's load: no test asserts a ranking.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;
use wmk_onnx::samples::{self, UNSUPPORTED_NODE};
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Outcome, Sandbox, finding, items, sandbox};

const PERF: &str = "perf --ep qnn:emulator --iterations 3 --warmup 1 --format json";

fn with_split_model() -> Sandbox {
    let sandbox = sandbox!();
    samples::split_net().save(sandbox.path("split.onnx")).unwrap();
    sandbox
}

fn profile(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("{PERF} --profile {arguments}")).exits(0).json()["profiles"][0].take()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

/// Each operator's name, type and device.
fn rows(profile: &Value) -> BTreeSet<[&str; 3]> {
    items(&profile["operators"]).iter().map(|row| ["name", "op_type", "device"].map(|key| text(&row[key]))).collect()
}

/// The raw folder of the sandbox's only run.
fn raw_folder(sandbox: &Sandbox) -> PathBuf {
    let run = sandbox.path("artifacts/raw").read_dir().unwrap().next().unwrap().unwrap();
    run.path().join("qnn-emulator")
}

#[test]
fn an_unsupported_node_splits_the_model_and_is_named() {
    let sandbox = with_split_model();
    let profile = profile(&sandbox, "-m split.onnx");
    assert_eq!(profile["placement"]["partitions"], 2);
    assert_eq!([&profile["runs"]["measured"], &profile["runs"]["warmup"]], [3, 1]);
    assert!(profile["device"]["emulated"] == true && finding(&profile, "emulated").is_some());
    let message = text(&finding(&profile, "cpu_fallback").unwrap()["message"]);
    assert!(message.contains(UNSUPPORTED_NODE) && message.contains("not supported"), "{message}");
    assert_eq!(profile["live"]["options"]["htp_performance_mode"], "burst");

    let rows = rows(&profile);
    assert!(rows.contains(&[UNSUPPORTED_NODE, "Hardmax", "cpu"]), "{rows:?}");
    assert_eq!(rows.iter().filter(|[_, op_type, device]| [*op_type, *device] == ["Conv2d", "emulator"]).count(), 2);
    for row in items(&profile["operators"]) {
        assert_eq!(row["calls"], if row["class"] == "transfer" { 6 } else { 3 }, "{row}");
        assert_eq!(row["time_ns"].is_null(), row["device"] == "emulator", "{row}");
        assert_ne!(row["op_type"], "", "{row}");
    }
}

#[test]
fn the_raw_folder_gives_the_same_operators_again() {
    let sandbox = with_split_model();
    let live = profile(&sandbox, "-m split.onnx");
    let mut analyze = sandbox.command(["analyze", "--format", "json", "--model", "split.onnx"]);
    let again = Outcome::of(analyze.arg(raw_folder(&sandbox))).exits(0).json();
    let costs = |profile: &Value| {
        let cost = |row: &Value| ["name", "op_type", "calls", "cycles", "time_ns"].map(|key| row[key].clone());
        items(&profile["operators"]).iter().map(cost).collect::<Vec<_>>()
    };
    assert_eq!(items(&again["profiles"]).len(), 1);
    assert_eq!(costs(&again["profiles"][0]), costs(&live));
    assert_eq!(finding(&again["overall"], "skipped_file"), None);
}

#[test]
fn require_accelerator_fails_on_a_fallback_even_without_profiling() {
    let sandbox = with_split_model();
    for profiling in ["", "--profile"] {
        sandbox.run(&format!("{PERF} -m split.onnx --require-accelerator {profiling}")).exits(1).says(UNSUPPORTED_NODE);
    }
}

#[test]
fn quantising_at_the_boundary_is_a_transfer_and_no_fallback() {
    let mut net = Builder::new("quantised");
    let x = net.input("x", ElementType::F32, dims![1, 64]);
    let (scale, zero) = (net.floats("scale", &[], &[0.05]), net.constant("zero", ElementType::U8, &[], vec![128]));
    let x = net.node("QuantizeLinear", "in/Q", &[&x, &scale, &zero]);
    let x = net.node("DequantizeLinear", "in/DQ", &[&x, &scale, &zero]);
    let x = net.node("Sigmoid", "act", &[&x]);
    let x = net.node("QuantizeLinear", "out/Q", &[&x, &scale, &zero]);
    let y = net.node("DequantizeLinear", "out/DQ", &[&x, &scale, &zero]);
    net.output(&y, ElementType::F32, dims![1, 64]);
    let sandbox = sandbox!();
    net.save(sandbox.path("quantised.onnx")).unwrap();

    for (offload, device) in [(1, "cpu"), (0, "emulator")] {
        let option = format!("--ep-options offload_graph_io_quantization={offload}");
        let profile = profile(&sandbox, &format!("-m quantised.onnx --require-accelerator {option}"));
        assert_eq!(finding(&profile, "cpu_fallback"), None);
        let converts = |row: &&Value| text(&row["op_type"]).to_lowercase().contains("quantize");
        let conversions = items(&profile["operators"]).iter().filter(converts);
        let found: Vec<_> = conversions.map(|row| [text(&row["class"]), text(&row["device"])]).collect();
        assert_eq!(found, [["transfer", device]; 2]);
    }
}

#[test]
fn a_precompiled_model_has_the_rows_of_its_source() {
    let sandbox = with_split_model();
    let compiled = sandbox.path("compiled");
    std::fs::create_dir(&compiled).unwrap();
    let mut compile = sandbox.command(format!("{PERF} -m split.onnx --ep-options ep.context_enable=1").split(' '));
    compile.arg(format!("--ep-options=ep.context_file_path={}", compiled.join("model.onnx").display()));
    Outcome::of(compile.arg(format!("--ep-options=framework_op_trace_dir={}", compiled.display()))).exits(0);
    let graph = wmk_onnx::read(compiled.join("model.onnx")).unwrap().graph;
    assert_eq!(graph.nodes.iter().filter(|node| node.op_type == "EPContext").count(), 2);

    let precompiled = profile(&sandbox, "-m compiled/model.onnx");
    assert_eq!(rows(&precompiled), rows(&profile(&sandbox, "-m split.onnx")));
    assert_eq!([&precompiled["placement"]["partitions"], &precompiled["runs"]["measured"]], [2, 3]);

    std::fs::remove_file(compiled.join("qnn_op_trace.json")).unwrap();
    let untraced = profile(&sandbox, "-m compiled/model.onnx");
    assert_eq!(rows(&untraced).len(), rows(&precompiled).len());
    assert!(finding(&untraced, "types_from_names").is_some() && finding(&untraced, "cpu_fallback").is_some());
}

#[test]
fn optrace_keeps_the_binary_log_and_each_partitions_schematic() {
    let sandbox = with_split_model();
    let profile = profile(&sandbox, "-m split.onnx --ep-options profiling_level=optrace");
    assert!(text(&finding(&profile, "optrace").unwrap()["advice"]).contains("qnn-profile-viewer"));
    let raw = raw_folder(&sandbox);
    let files: Vec<_> = raw.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.iter().filter(|path| path.to_string_lossy().ends_with("_schematic.bin")).count(), 2);
    Outcome::of(sandbox.command(["analyze"]).arg(raw.join("profile_qnn.log"))).exits(2).says("qnn-profile-viewer");
}

#[test]
fn a_model_of_which_qnn_takes_no_node_fails_with_the_reason() {
    let mut net = Builder::new("refused");
    let x = net.input("x", ElementType::F32, dims![1, 8]);
    let y = net.node("Hardmax", "only", &[&x]);
    net.output(&y, ElementType::F32, dims![1, 8]);
    let sandbox = sandbox!();
    net.save(sandbox.path("refused.onnx")).unwrap();
    sandbox.run(&format!("{PERF} -m refused.onnx")).exits(4).says("took no node").says("`Hardmax` are not supported");
    assert!(!sandbox.path("artifacts/profiling_report.json").exists());
}

#[test]
fn a_missing_npu_or_gpu_is_never_replaced_by_the_emulator() {
    let sandbox = with_split_model();
    for device in ["npu", "gpu"] {
        sandbox.run(&format!("perf --profile -m split.onnx --ep qnn:{device}")).exits(3).says("qnn:emulator");
    }
    assert!(!sandbox.path("artifacts/profiling_report.json").exists());
}

#[test]
fn a_dimension_without_a_name_is_fixed_before_compiling() {
    let mut net = Builder::new("open");
    let x = net.input("x", ElementType::F32, vec![wmk_onnx::Dim::Unknown, 64.into()]);
    let weights = net.weights("w", &[64, 64]);
    let y = net.node("MatMul", "project", &[&x, &weights]);
    net.output(&y, ElementType::F32, vec![wmk_onnx::Dim::Unknown, 64.into()]);
    let sandbox = sandbox!();
    net.save_with_external_data(sandbox.path("open.onnx"), "open.data").unwrap();
    let profile = profile(&sandbox, "-m open.onnx --batch-size 3 --require-accelerator");
    assert_eq!(items(&profile["operators"]).iter().filter_map(|row| row["macs"].as_u64()).sum::<u64>(), 3 * 64 * 64);
}

#[test]
fn an_option_that_the_provider_ignores_is_a_finding_and_is_not_recorded() {
    let profile = profile(&with_split_model(), "-m split.onnx --ep-options htp_performance_mod=balanced");
    assert!(text(&finding(&profile, "unknown_option").unwrap()["advice"]).contains("`htp_performance_mode`"));
    let options = &profile["live"]["options"];
    assert_eq!((options.get("htp_performance_mod"), text(&options["htp_performance_mode"])), (None, "burst"));
}

#[test]
fn a_float_model_on_a_chip_without_fp16_fails_with_that_cause() {
    let arguments = format!("{PERF} -m split.onnx --ep-options soc_model=35");
    with_split_model().run(&arguments).exits(4).says("no floating-point arithmetic").says("Quantise");
}
