//! Source nodes and efficiency, on the real runtimes.

use serde_json::{Value, json};
use wmk_onnx::samples::{CONV_NET_MACS, HEAVY_NODE};
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Sandbox, finding, items, sandbox};

use crate::perf::with_models;

const PROVIDERS: &str = if cfg!(target_arch = "x86_64") {
    "--ep cpu --ep openvino:cpu --ep qnn:emulator"
} else {
    "--ep cpu --ep openvino:cpu"
};
/// Of `tokens.onnx`, for each token.
const TOKEN_MACS: u64 = 4 * 32 * 64;

fn perf(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("perf --profile --iterations 2 --warmup 1 --format json {arguments}")).exits(0).json()
}

fn analyze(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("analyze --format json {arguments}")).exits(0).json()
}

fn macs(profile: &Value) -> u64 {
    items(&profile["operators"]).iter().filter_map(|operator| operator["macs"].as_u64()).sum()
}

#[test]
fn every_provider_accounts_for_the_models_work() {
    let report = perf(&with_models(), &format!("-m conv.onnx {PROVIDERS}"));
    assert_eq!(report["model"]["macs"], CONV_NET_MACS);
    for profile in items(&report["profiles"]) {
        let (label, coverage) = (&profile["label"], &profile["source_coverage"]);
        assert_eq!(macs(profile), CONV_NET_MACS, "{label}: {coverage}");
        let heavy: Vec<_> =
            items(&profile["operators"]).iter().filter(|it| it["owned_products"] == json!([HEAVY_NODE])).collect();
        assert_eq!((heavy.len(), &heavy[0]["macs"]), (1, &json!(32 * 32 * 32 * 32 * 49)), "{label}");
        assert_eq!(heavy[0]["efficiency"]["bytes"], 4 * (2 * 32 * 32 * 32 + 32 * 32 * 49 + 32), "{label}");
        assert_eq!(heavy[0]["efficiency"]["gflops"].is_null(), label == "qnn:emulator");
    }
}

#[test]
fn a_capture_is_annotated_at_the_shapes_that_it_ran_at_and_never_at_guessed_ones() {
    let sandbox = with_models();
    let live = perf(&sandbox, "-m tokens.onnx --ep cpu --ep openvino:cpu --batch-size 2 --dim sequence_length=48");
    let raw = |index: usize| {
        sandbox
            .path("artifacts/raw")
            .read_dir()
            .unwrap()
            .flatten()
            .find(|run| run.path().is_dir())
            .unwrap()
            .path()
            .join(["onnxruntime-cpu", "openvino-cpu"][index])
    };
    for (index, name) in ["ort", "openvino"].into_iter().enumerate() {
        assert_eq!(macs(&live["profiles"][index]), 96 * TOKEN_MACS);
        std::fs::rename(raw(index), sandbox.path(name)).unwrap();
        assert_eq!(macs(&analyze(&sandbox, &format!("{name} -m tokens.onnx"))["profiles"][0]), 96 * TOKEN_MACS);
        std::fs::remove_file(sandbox.path(name).join("wmk-run.json")).unwrap();
    }
    // Without the run's note, only ONNX Runtime's own file shows the shapes.
    assert_eq!(analyze(&sandbox, "ort -m tokens.onnx")["model"]["macs"], 96 * TOKEN_MACS);
    let unknown = analyze(&sandbox, "openvino -m tokens.onnx");
    assert_eq!((&unknown["model"]["macs"], macs(&unknown["profiles"][0])), (&Value::Null, 0));
    assert!(
        finding(&unknown["profiles"][0], "unknown_shapes").unwrap()["advice"]
            .to_string()
            .contains("--dim sequence_length=N")
    );
    let told = analyze(&sandbox, "openvino -m tokens.onnx --batch-size 2 --dim sequence_length=48");
    assert_eq!(macs(&told["profiles"][0]), 96 * TOKEN_MACS);

    let other_model = analyze(&sandbox, "ort -m conv.onnx");
    assert_eq!(finding(&other_model["profiles"][0], "unplaced_operators").unwrap()["severity"], "warning");
}

#[test]
fn inner_shapes_are_cached_and_are_null_where_they_cannot_be_had() {
    let sandbox = with_models();
    let runs_on_cpu = || {
        let line = "perf --profile -m tokens.onnx --ep openvino:cpu --iterations 2 --format json -v";
        let outcome = sandbox.run(line).exits(0);
        assert_eq!(outcome.json()["model"]["macs"], 128 * TOKEN_MACS);
        outcome.stderr.contains("inner shapes: ")
    };
    assert_eq!([runs_on_cpu(), runs_on_cpu()], [true, false]);

    std::fs::remove_file(sandbox.library("onnxruntime")).unwrap();
    let report = perf(&sandbox, "-m tokens.onnx --ep openvino:cpu --batch-size 2");
    let profile = &report["profiles"][0];
    assert!(report["model"]["macs"].is_null() && finding(profile, "unknown_shapes").is_some());
    assert!(!items(&profile["operators"][0]["source_nodes"]).is_empty());
}

#[test]
fn a_product_in_a_loop_counts_for_each_turn_and_unnamed_nodes_are_matched() {
    let mut body = Builder::new("body");
    body.input("turn", ElementType::I64, dims![]);
    let going = body.input("going", ElementType::BOOL, dims![]);
    let state = body.input("state", ElementType::F32, dims![4, 16]);
    let (going, state) = (body.node("Identity", "again", &[&going]), body.node("MatMul", "step", &[&state, "w"]));
    body.output(&going, ElementType::BOOL, dims![]);
    body.output(&state, ElementType::F32, dims![4, 16]);
    let mut net = Builder::new("net");
    let (x, w, turns) =
        (net.input("x", ElementType::F32, dims![4, 16]), net.weights("w", &[16, 16]), net.ints("turns", &[], &[5]));
    let x = net.node("MatMul", "", &[&x, &w]);
    let y = net.node_with("Loop", "", &[&turns, "", &x], [("body", body.into())]);
    net.output(&y, ElementType::F32, dims![4, 16]);
    let sandbox = sandbox!();
    net.save(sandbox.path("loop.onnx")).unwrap();

    let report = perf(&sandbox, "-m loop.onnx --ep cpu --ep openvino:cpu");
    assert_eq!(report["model"]["macs"], 6 * 1024);
    assert_eq!(items(&report["profiles"]).iter().map(macs).collect::<Vec<_>>(), [6 * 1024; 2]);
    assert_eq!(report["profiles"][0]["source_coverage"]["unplaced_operators"], 0);
}

#[test]
fn scalars_and_converted_outputs_run_and_are_placed_on_openvino() {
    let mut net = Builder::new("net");
    let (x, scale) = (net.input("x", ElementType::F32, dims!["batch", 256]), net.input("s", ElementType::F32, dims![]));
    let weights = net.weights("w", &[256, 256]);
    let x = net.node("MatMul", "project", &[&x, &weights]);
    let x = net.node("Mul", "scale", &[&x, &scale]);
    let sum = net.node_with("ReduceSum", "sum", &[&x], [("keepdims", 0.into())]);
    let best = net.node_with("ArgMax", "best", &[&x], [("axis", 1.into())]);
    net.output(&sum, ElementType::F32, dims![]);
    net.output(&best, ElementType::I64, dims!["batch", 1]);
    let sandbox = sandbox!();
    net.save(sandbox.path("net.onnx")).unwrap();

    let report = perf(&sandbox, "-m net.onnx --ep cpu --ep openvino:cpu --batch-size 64");
    assert_eq!(report["profiles"][1]["source_coverage"]["unplaced_operators"], 0, "{}", report["profiles"][1]);
    assert_eq!(items(&report["side_by_side"]["providers"][1]["outputs"]).len(), 2);
}

#[test]
fn in_a_model_without_names_each_product_has_its_own_operator() {
    let mut net = Builder::new("net");
    let mut x = net.input("x", ElementType::F32, dims![1, 8, 8, 8]);
    for (name, shape) in [("a", [16, 8, 1, 1]), ("b", [4, 16, 1, 1])] {
        let weights = net.weights(name, &shape);
        x = net.node("Conv", "", &[&x, &weights]);
        x = net.node("Relu", "", &[&x]);
    }
    x = net.node("Flatten", "", &[&x]);
    for (name, shape) in [("c", [256, 24]), ("d", [24, 10])] {
        let weights = net.weights(name, &shape);
        x = net.node("MatMul", "", &[&x, &weights]);
        x = net.node("Tanh", "", &[&x]);
    }
    net.output(&x, ElementType::F32, dims![1, 10]);
    let sandbox = sandbox!();
    net.save(sandbox.path("net.onnx")).unwrap();

    for profile in items(&perf(&sandbox, &format!("-m net.onnx {PROVIDERS}"))["profiles"]) {
        let mut each: Vec<_> = items(&profile["operators"]).iter().filter_map(|it| it["macs"].as_u64()).collect();
        each.sort_unstable();
        assert_eq!(each, [240, 4096, 6144, 8192], "{}", profile["label"]);
    }
}

#[test]
fn a_recurrence_belongs_to_the_layers_that_ran_it_and_has_no_rate_where_two_share_it() {
    for (direction, directions) in [("forward", 1), ("bidirectional", 2)] {
        let mut net = Builder::new("net");
        let x = net.input("x", ElementType::F32, dims![16, 2, 32]);
        let (w, r) = (net.weights("w", &[directions, 192, 32]), net.weights("r", &[directions, 192, 64]));
        let y =
            net.node_with("GRU", "gru", &[&x, &w, &r], [("hidden_size", 64.into()), ("direction", direction.into())]);
        net.output(&y, ElementType::F32, dims![16, directions, 2, 64]);
        let sandbox = sandbox!();
        net.save(sandbox.path("net.onnx")).unwrap();

        let profile = &perf(&sandbox, "-m net.onnx --ep openvino:cpu")["profiles"][0];
        let layers = items(&profile["operators"]).iter().filter(|it| it["op_type"] == "GRUSequence");
        assert_eq!(layers.filter(|it| it["source_nodes"] == json!(["gru"])).count() as u64, directions);
        let owner = items(&profile["operators"]).iter().find(|it| !it["macs"].is_null()).unwrap();
        assert_eq!((&owner["op_type"], &owner["macs"]), (&json!("GRUSequence"), &json!(32 * directions * 192 * 96)));
        assert_eq!(owner["efficiency"]["gflops"].is_null(), directions == 2);
    }
}
