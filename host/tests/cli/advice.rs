//! Takes wmk's advice on small models, on the real runtimes, and sees the finding go.

use serde_json::Value;
use wmk_onnx::samples::{UNSUPPORTED_NODE, split_net};
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{finding, items, sandbox};

const CPU: &str = "--ep cpu --ep-options intra_op_num_threads=1 --iterations 100";

fn profile(model: &Builder, options: &str) -> Value {
    let sandbox = sandbox!();
    sandbox.write("model.onnx", model.to_bytes());
    sandbox.run(&format!("perf --profile -m model.onnx --format json {options}")).exits(0).json()["profiles"][0].take()
}

fn message<'a>(profile: &'a Value, code: &str) -> Option<&'a str> {
    let advice = items(&profile["advice"]).iter().find(|advice| advice["code"] == code);
    assert_eq!(advice.is_some(), finding(profile, code).is_some());
    advice?["message"].as_str()
}

/// Eight steps over a megabyte, each wrapped in what `wrap` adds. A step is one addition, no more work than its
/// wrapping, so the wrapping's share is several times the rule's threshold however busy the machine is.
fn chain(wrap: impl Fn(&mut Builder, &str, String) -> String) -> Builder {
    let mut net = Builder::new("chain");
    let mut x = net.input("x", ElementType::F32, dims![64, 64, 64]);
    for step in 0..8 {
        x = wrap(&mut net, &format!("/step.{step}"), x);
        let shift = net.weights(&format!("shift.{step}"), &[64, 64, 64]);
        x = net.node("Add", &format!("/step.{step}/Add"), &[&x, &shift]);
    }
    net.output(&x, ElementType::F32, dims![64, 64, 64]);
    net
}

#[test]
fn removing_quantise_pairs_removes_their_finding() {
    let with_pairs = chain(|net, step, x| {
        let scale = net.floats(&format!("{step}.scale"), &[], &[0.05]);
        let zero = net.constant(&format!("{step}.zero"), ElementType::U8, &[], vec![128]);
        let quantised = net.node("QuantizeLinear", &format!("{step}/Quantize"), &[&x, &scale, &zero]);
        net.node("DequantizeLinear", &format!("{step}/Dequantize"), &[&quantised, &scale, &zero])
    });
    let before = profile(&with_pairs, CPU);
    assert!(message(&before, "quantize_pairs").is_some_and(|text| text.contains("uantize")), "{before:#}");

    let after = profile(&chain(|_, _, x| x), CPU);
    assert_eq!(message(&after, "quantize_pairs"), None);
}

#[test]
fn removing_transposes_removes_their_finding() {
    let transposing = chain(|net, step, x| {
        // A running sum keeps the runtime from pushing the transposes together and cancelling them itself.
        let x = net.node_with("Transpose", &format!("{step}/Transpose"), &[&x], [("perm", [2, 1, 0].into())]);
        let axis = net.ints(&format!("{step}.axis"), &[], &[0]);
        net.node("CumSum", &format!("{step}/CumSum"), &[&x, &axis])
    });
    let before = profile(&transposing, CPU);
    assert!(message(&before, "layout_changes").is_some_and(|text| text.contains("Transpose")), "{before:#}");

    let after = profile(&chain(|_, _, x| x), CPU);
    assert_eq!(message(&after, "layout_changes"), None);
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn replacing_the_unsupported_node_joins_the_graph() {
    let options = "--ep qnn:emulator --iterations 1 --warmup 0";
    let mut model = split_net();
    let before = profile(&model, options);
    assert!(message(&before, "split_graph").is_some_and(|text| text.contains(UNSUPPORTED_NODE)), "{before:#}");

    let node = model.graph_mut().nodes.iter_mut().find(|node| node.name == UNSUPPORTED_NODE).unwrap();
    node.op_type = "Softmax".to_owned();
    let after = profile(&model, options);
    assert_eq!((message(&after, "split_graph"), finding(&after, "cpu_fallback")), (None, None));
    assert_eq!(after["placement"]["partitions"], 1);
}
