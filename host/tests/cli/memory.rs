//! Memory by operator, on the real runtime.

use serde_json::json;
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Sandbox, items, sandbox};

pub const PLANTED: &str = "/middle/Tile";
const PLANTED_BYTES: u64 = 4 * 4096 * 4096;

/// A model of small tensors, but for one of 67 MB in its middle.
pub fn with_large_tensor() -> Sandbox {
    let mut net = Builder::new("planted");
    let x = net.input("x", ElementType::F32, dims![1, 4096]);
    let x = net.node("Tanh", "/first/Tanh", &[&x]);
    let repeats = net.ints("repeats", &[2], &[4096, 1]);
    let x = net.node("Tile", PLANTED, &[&x, &repeats]);
    let x = net.node_with("ReduceMax", "/middle/ReduceMax", &[&x], [("axes", [0].into())]);
    let x = net.node("Sigmoid", "/last/Sigmoid", &[&x]);
    net.output(&x, ElementType::F32, dims![1, 4096]);
    let sandbox = sandbox!();
    net.save(sandbox.path("planted.onnx")).unwrap();
    sandbox
}

#[test]
fn a_planted_large_tensor_is_found_ranked_and_shown() {
    let sandbox = with_large_tensor();
    let perf = "perf --profile -m planted.onnx --ep cpu --iterations 3 --warmup 2 --rank-by memory_bytes -o r.json";
    sandbox.run(perf).exits(0).prints("at the peak, in /middle/").prints("/middle/Tile allocates the most, 67.1 MB");
    let profile = &sandbox.json("r.json")["profiles"][0];
    let operators = items(&profile["operators"]);
    let holds_it = |operator: &serde_json::Value| operator["memory_bytes"].as_u64().unwrap() >= PLANTED_BYTES;
    assert_eq!(Vec::from_iter(operators.iter().map(holds_it)), [true, true, false, false]);
    let planted = operators.iter().find(|operator| operator["name"] == PLANTED).unwrap();
    assert_eq!(planted["allocated_bytes"], PLANTED_BYTES);
    // The tensor's reader has as much in use, or a little more.
    let is_fuller = operators[0]["memory_bytes"].as_u64() > planted["memory_bytes"].as_u64();
    let peak = if is_fuller { &operators[0] } else { planted };
    let expected = json!({"bytes": peak["memory_bytes"], "operator": peak["id"], "largest_allocator": planted["id"]});
    assert_eq!(profile["memory_peak"], expected);

    sandbox.run("analyze r.json --rank-by time_ns --show memory").exits(0).prints("memory_bytes");
    let by_type = sandbox.run("analyze r.json --by type --rank-by allocated_bytes --format csv").exits(0).stdout;
    let first = by_type.lines().nth(1).unwrap();
    assert!(first.contains(",Tile,") && first.ends_with(&format!(",{PLANTED_BYTES}")), "{by_type}");
}
