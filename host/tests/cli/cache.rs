//! No kept answer is stale, or tells of the machine in place of the model.

use std::fs::File;

use serde_json::Value;
use wmk_onnx::samples;
use wmk_testkit::{Sandbox, items, sandbox};

use crate::faults::{patch, profile, with_case};

const CHECK: &str = "check -m model.onnx --target snapdragon-x-elite";

fn entries(sandbox: &Sandbox) -> Vec<Value> {
    items(&sandbox.run("cache list --format json").exits(0).json()["entries"]).to_vec()
}

#[test]
fn inner_shapes_follow_the_external_weights() {
    let sandbox = with_case("perf/shapes-follow-weights");
    let macs = ["e4", "e30"].map(|folder| {
        let line = format!("perf -m {folder}/m.onnx --ep cpu --profile --iterations 1 --format json");
        sandbox.run(&line).exits(0).json()["model"]["macs"].take()
    });
    assert_eq!(macs, [1280, 9600]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn another_model_of_the_same_size_and_time_gets_its_own_answer() {
    let sandbox = sandbox!();
    let path = sandbox.path("model.onnx");
    let mut net = samples::split_net();
    // A large file's digest is remembered, and a small one's is not.
    net.weights("ballast", &[1 << 19]);
    net.save(&path).unwrap();
    let time = path.metadata().unwrap().modified().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(2100));
    let answer = || {
        let mut report = sandbox.run(&format!("{CHECK} --format json")).exits(0).json();
        (report["profiles"][0]["compiled"]["fit"].take(), report["model"]["sha256"].take())
    };
    let before = answer();
    patch(&path, b"Hardmax", b"Softmax");
    File::options().write(true).open(&path).unwrap().set_modified(time).unwrap();
    let after = answer();
    assert_eq!([&before.0, &after.0], ["split", "whole"]);
    assert_ne!(before.1, after.1);
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_machine_that_runs_out_fails_the_check_and_leaves_no_answer() {
    let sandbox = sandbox!();
    let mut net = wmk_onnx::Builder::new("wide");
    let x = net.input("x", wmk_onnx::ElementType::F32, wmk_onnx::dims![1, 1024]);
    let weights = net.weights("weights", &[1024, 1024]);
    let y = net.node("MatMul", "product", &[&x, &weights]);
    net.output(&y, wmk_onnx::ElementType::F32, wmk_onnx::dims![1, 1024]);
    net.save(sandbox.path("model.onnx")).unwrap();
    // This fetches the runtimes, which the limits would not let through.
    sandbox.run(&format!("{CHECK} --no-cache")).exits(0);
    for (limit, cause) in [("-f 1000", "room for files"), ("-v 500000", "memory")] {
        sandbox.run_after(&format!("ulimit {limit}"), CHECK).exits(4).says(cause);
        assert!(entries(&sandbox).is_empty());
    }
    let compiled = profile(&sandbox, CHECK)["compiled"].take();
    assert!(compiled["fit"] == "whole" && compiled["cached"] == false, "{compiled}");
}

#[test]
fn a_variant_is_listed_remade_when_damaged_and_cleared() {
    let sandbox = crate::precision::with_python();
    samples::conv_net().save(sandbox.path("net.onnx")).unwrap();
    let make = || {
        crate::precision::variant(&sandbox.run("perf -m net.onnx --ep cpu --precision fp16 --iterations 1").exits(0))
    };
    let file = make();
    let whole = std::fs::read(&file).unwrap();
    assert_eq!(entries(&sandbox)[0]["kind"], "variant");
    std::fs::write(&file, "").unwrap();
    assert_eq!(std::fs::read(make()).unwrap(), whole);
    sandbox.run("cache clear").exits(0).prints("1 variant");
    assert!(!file.exists());
}
