//! Models as PyTorch's default exporter writes them, and models with nested nodes, on the real runtimes.

use serde_json::{Value, json};
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Sandbox, items, sandbox};

const WIDTH: u64 = 64;

/// Linear layers in these modules, each with its output width. As in an export, nodes are numbered through the model.
fn exported(layers: &[(&str, u64)]) -> Vec<u8> {
    let mut net = Builder::new("main_graph");
    let (mut x, mut width) = (net.input("x", ElementType::F32, dims![256, WIDTH]), WIDTH);
    for (index, &(module, outputs)) in layers.iter().enumerate() {
        let weights = net.weights(&format!("{module}.weight"), &[width, outputs]);
        x = net.node("MatMul", &format!("node_linear_{index}"), &[&x, &weights]);
        let stack = "File \"/home/someone/net.py\", line 12, in forward\n    x = layer(x)\n  \
                     File \"/lib/site-packages/torch/nn/modules/linear.py\", line 134, in forward";
        net.graph_mut().nodes.last_mut().unwrap().metadata = vec![
            ("pkg.torch.onnx.name_scopes".into(), format!("['', '{module}', 'linear_{index}']")),
            ("pkg.torch.onnx.class_hierarchy".into(), "['Net', 'torch.nn.Linear', 'aten.linear.default']".into()),
            ("pkg.torch.onnx.stack_trace".into(), stack.into()),
        ];
        // An optimiser's node has no metadata.
        (x, width) = (net.node("Sin", &format!("node_Sin_{index}"), &[&x]), outputs);
    }
    net.output(&x, ElementType::F32, dims![256, width]);
    net.to_bytes()
}

fn perf(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("perf --profile --iterations 3 --warmup 1 --format json {arguments}")).exits(0).json()
}

fn with_macs(profile: &Value) -> Vec<(&str, u64)> {
    let rows = items(&profile["operators"]).iter();
    let mut rows: Vec<_> =
        rows.filter_map(|it| Some((it["owned_products"][0].as_str()?, it["macs"].as_u64()?))).collect();
    rows.sort_unstable();
    rows
}

#[test]
fn operators_get_their_module_class_and_line_from_the_metadata() {
    let sandbox = sandbox!();
    sandbox.write("net.onnx", exported(&[("blocks.0.mlp.fc", 32), ("blocks.1.mlp.fc", 48)]));
    let report = perf(&sandbox, "-m net.onnx --ep cpu --ep openvino:cpu --by module");
    for profile in items(&report["profiles"]) {
        let of_node = |name| items(&profile["operators"]).iter().find(|it| it["source_nodes"][0] == name).unwrap();
        let product = of_node("node_linear_1");
        assert_eq!(
            (&product["module"], &product["label"]),
            (&json!("blocks.1/mlp/fc"), &json!("blocks.1/mlp/fc/MatMul"))
        );
        assert_eq!(product["code"], json!({"class": "torch.nn.Linear", "file": "net.py", "line": 12}));
        assert_eq!(of_node("node_Sin_0")["module"], "blocks.0/mlp/fc");
        assert!(items(&profile["groups"]).iter().any(|group| group["name"] == "blocks.1/mlp"));
    }
    assert!(!report.to_string().contains("someone"));
    sandbox.run("analyze artifacts/profiling_report.json --by operator").exits(0).prints("net.py:12");
    let filtered =
        sandbox.run("analyze artifacts/profiling_report.json --filter blocks.1 --format json").exits(0).json();
    assert_eq!(items(&filtered["profiles"][0]["top"]["names"]).len(), 2);
}

#[test]
fn a_layer_added_at_the_front_leaves_the_others_paths_alone() {
    let sandbox = sandbox!();
    sandbox.write("old.onnx", exported(&[("up", 512), ("down", 8)]));
    sandbox.write("new.onnx", exported(&[("front", WIDTH), ("up", 512), ("down", 8)]));
    let path_of = |model: &str, node: &str| {
        let report = perf(&sandbox, &format!("-m {model} --ep cpu"));
        items(&report["profiles"][0]["operators"]).iter().find(|it| it["name"] == node).unwrap()["node_paths"].clone()
    };
    assert_eq!(
        [path_of("old.onnx", "node_linear_0"), path_of("new.onnx", "node_linear_1")],
        [json!(["up/MatMul"]), json!(["up/MatMul"])]
    );
}

/// An unnamed product, then another in the branch that `go` picks.
fn branching() -> Vec<u8> {
    let mut net = Builder::new("net");
    let (x, go) = (net.input("x", ElementType::F32, dims![8, WIDTH]), net.input("go", ElementType::BOOL, dims![]));
    let first = net.weights("first", &[WIDTH, WIDTH]);
    let x = net.node("MatMul", "", &[&x, &first]);
    let mut branch = |name: &str, width: u64| {
        let (weights, mut body) = (net.weights(name, &[WIDTH, width]), Builder::new(name));
        let y = body.node("MatMul", "", &[&x, &weights]);
        body.output(&y, ElementType::F32, dims![8, width]);
        body.into()
    };
    let branches = [("then_branch", branch("wide", 32)), ("else_branch", branch("narrow", 4))];
    let y = net.node_with("If", "", &[&go], branches);
    net.output(&y, ElementType::F32, dims![8, -1]);
    net.to_bytes()
}

#[test]
fn unnamed_nodes_in_a_branch_get_rows_of_their_own_and_the_steering_value_is_shown() {
    let sandbox = sandbox!();
    sandbox.write("net.onnx", branching());
    for (flag, value, node, width) in [("", "true", "then", 32), ("--input go=false", "false", "else", 4)] {
        let report = perf(&sandbox, &format!("-m net.onnx --ep cpu {flag}"));
        let node = format!("If_1/{node}_branch/MatMul_0");
        let expected = [(&*node, 8 * WIDTH * width), ("MatMul_0", 8 * WIDTH * WIDTH)];
        assert_eq!(with_macs(&report["profiles"][0]), expected);
        assert_eq!(report["model"]["macs"], 8 * WIDTH * (WIDTH + width));
        assert_eq!(
            (&report["model"]["inputs"][1]["value"], &report["model"]["name"]),
            (&json!(value), &json!("net.onnx"))
        );
    }
    let shown = sandbox.run("analyze artifacts/profiling_report.json").exits(0);
    shown.prints("go bool[] = false").prints("2 nodes and 2 in branches or loops");
}

#[test]
fn each_call_of_a_models_own_function_gets_its_rows() {
    let (sandbox, mut square, mut net) = (sandbox!(), Builder::new("square"), Builder::new("net"));
    let operand = square.input("operand", ElementType::F32, dims![]);
    let product = square.node("MatMul", "", &[&operand, &operand]);
    square.output(&product, ElementType::F32, dims![]);
    net.function("local", "Square", square);
    let mut x = net.input("x", ElementType::F32, dims![WIDTH, WIDTH]);
    for name in ["first", "second"] {
        x = net.node("Square", name, &[&x]);
        net.graph_mut().nodes.last_mut().unwrap().domain = "local".into();
    }
    net.output(&x, ElementType::F32, dims![WIDTH, WIDTH]);
    sandbox.write("net.onnx", net.to_bytes());

    let expected = [("first/MatMul_0", WIDTH.pow(3)), ("second/MatMul_0", WIDTH.pow(3))];
    let report = perf(&sandbox, "-m net.onnx --ep cpu --ep openvino:cpu");
    items(&report["profiles"]).iter().for_each(|profile| assert_eq!(with_macs(profile), expected));
    let again = sandbox.run("analyze artifacts/raw -m net.onnx --format json").exits(0).json();
    items(&again["profiles"]).iter().for_each(|profile| assert_eq!(with_macs(profile), expected));
}
