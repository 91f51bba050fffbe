use wmk_testkit::{Outcome, items, sandbox};

use super::{checkout, checks, frozen, library_name};

const OPENVINO_IR: &str = r#"<net name="identity" version="11"><layers>
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="1,4" element_type="f32"/>
<output><port id="0" precision="FP32" names="x"><dim>1</dim><dim>4</dim></port></output></layer>
<layer id="1" name="y" type="Result" version="opset1"><input><port id="0"><dim>1</dim><dim>4</dim></port></input></layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges></net>"#;

/// Checks a first-party plugin as it is shipped: in a folder, with its manifest.
fn passes(name: &str, is_live: bool) {
    let sandbox = sandbox!();
    sandbox
        .write("shipped/plugin.json", wmk_manifest::read(&checkout(&format!("plugins/{name}/plugin.json"))).unwrap());
    std::fs::copy(sandbox.library(name), sandbox.path("shipped").join(library_name(name))).unwrap();
    sandbox.write("identity.xml", OPENVINO_IR);
    let model = if name == "openvino" { "--model identity.xml" } else { "" };
    let live = if is_live { "--live" } else { "" };
    let line = format!("conformance ./shipped --format json --timeout 120 {live} {model}");
    let report = sandbox.run(&line).exits(0).json();
    // What this machine can't check: it has no accelerator, and Intel's compiler is for Windows.
    let excuses = ["doesn't declare", "needs --live", "have cycles", "nothing was cached", "no target has a compiler"];
    for check in items(&report["checks"]).iter().filter(|check| check["status"] == "skipped") {
        assert!(excuses.iter().any(|excuse| check["detail"].as_str().unwrap().contains(excuse)), "{check:#}");
    }
}

macro_rules! first_party {
    ($($test:ident: $name:literal, $is_live:literal;)*) => {$(
        #[test]
        fn $test() {
            passes($name, $is_live);
        }
    )*};
}

first_party! {
    onnxruntime_passes_live: "onnxruntime", true;
    openvino_passes_live: "openvino", true;
    qnn_passes_live: "qnn", true;
    ascend_passes: "ascend", false;
    iree_passes: "iree", false;
    pytorch_passes: "pytorch", false;
    rocm_passes: "rocm", false;
    ryzenai_passes: "ryzenai", false;
    taichi_passes: "taichi", false;
    webgpu_passes: "webgpu", false;
}

#[test]
fn the_frozen_plugin_of_protocol_1_still_passes_and_is_read_right() {
    let sandbox = sandbox!();
    frozen(&sandbox, "plugins");
    let report = sandbox.run("--plugin-dir plugins conformance frozen --format json").exits(0).json();
    assert_eq!(checks(&report, "skipped")[..4], ["layout", "manifest", "sample-answers", "environment"]);
    sandbox.run("--plugin-dir plugins conformance frozen").exits(0).prints("unchecked: no answer is stated");

    sandbox.write("times.txt", "frozen v1\n9000\n7000\nend\n");
    let report = sandbox.run("--plugin-dir plugins analyze times.txt --format json --trace t.json").exits(0).json();
    let profile = &report["profiles"][0];
    let totals: Vec<_> = items(&profile["operators"]).iter().map(|op| op["time_ns"]["total"].as_f64()).collect();
    assert_eq!(totals, [Some(16_000.0), Some(100.0)]);
    assert_eq!(profile["latency_ns"]["max"].as_f64(), Some(9300.0));
    let trace = sandbox.json("t.json").to_string();
    assert!(trace.contains(r#""threads":64"#) && trace.contains("2.5"), "{trace}");
}

#[test]
fn results_come_as_text_json_and_junit_with_the_offending_value() {
    let sandbox = sandbox!();
    frozen(&sandbox, "plugins");
    sandbox.write("mine/cut.txt", "frozen v1\n9000\n");
    let run = |flags| sandbox.run(&format!("--plugin-dir plugins conformance frozen --capture mine {flags}")).exits(1);

    run("--junit junit.xml").prints("FAIL  import").prints("mine: the error \"broken\"").prints("skip  layout");
    let junit = run("--format junit").prints(r#"failures="1""#).says("frozen fails import").stdout;
    assert_eq!(std::fs::read_to_string(sandbox.path("junit.xml")).unwrap(), junit);
    let report = run("--format json").json();
    assert_eq!((&report["passed"], checks(&report, "failed")), (&false.into(), vec!["import"]));
    jsonschema::validate(&sandbox.run("schema conformance").json(), &report).unwrap();
    assert_eq!(sandbox.temp().read_dir().unwrap().count(), 0);
}

#[test]
fn live_checks_without_their_runtime_are_skipped_and_say_why() {
    let sandbox = sandbox!();
    let mut command = sandbox.command("conformance onnxruntime --live --offline --format json".split(' '));
    let report = Outcome::of(command.env("WMK_HOME", sandbox.path("empty"))).exits(0).prints("not been fetched").json();
    assert!(!checks(&report, "passed").iter().any(|id| id.starts_with("live-")));
}

#[test]
fn what_is_not_there_is_bad_usage() {
    let sandbox = sandbox!();
    sandbox.run("conformance nobody").exits(2).says("there is no plugin `nobody`");
    sandbox.run("conformance ./nothing.so").exits(2).says("nothing.so");
    sandbox.run("conformance .").exits(2).says("no plugin.json");
    sandbox.run("conformance onnxruntime --capture gone").exits(2).says("gone");
    sandbox.run("conformance openvino --live --model gone.xml").exits(2).says("gone.xml");
}
