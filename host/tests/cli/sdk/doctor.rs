use wmk_testkit::{Outcome, Sandbox, items, sandbox};

use super::{entry, remove_plugins};

/// Runs `line` on a made-up machine that has an Intel NPU and nothing else.
fn with_intel_npu(sandbox: &Sandbox, line: &str) -> Outcome {
    sandbox.write("sys/bus/pci/devices/npu/vendor", "0x8086\n");
    sandbox.write("sys/bus/pci/devices/npu/device", "0x7d1d\n");
    Outcome::of(sandbox.command(line.split(' ')).env("WMK_DEVICE_TREE", sandbox.path("sys"))).exits(0)
}

#[test]
fn detected_installs_the_baseline_and_the_plugins_whose_hardware_is_here() {
    let sandbox = sandbox!();
    with_intel_npu(&sandbox, "plugin install --detected --dry-run").prints("Would install");
    assert!(!sandbox.home().join("plugins").exists());
    with_intel_npu(&sandbox, "plugin install --detected");

    remove_plugins(&sandbox);
    with_intel_npu(&sandbox, "plugin install --detected").prints("is already installed");
    let list = with_intel_npu(&sandbox, "plugin list --format json").json();
    let installed = items(&list["plugins"]).iter().filter(|entry| entry["origin"] == "installed");
    assert_eq!(installed.map(|entry| &entry["name"]).collect::<Vec<_>>(), ["onnxruntime", "openvino"]);
}

#[test]
fn a_missing_plugin_comes_with_the_command_that_gets_it() {
    let sandbox = sandbox!();
    remove_plugins(&sandbox);
    with_intel_npu(&sandbox, "plugin list").prints("Intel NPU").prints("suits this machine: onnxruntime, openvino.");
    with_intel_npu(&sandbox, "doctor").prints("found Intel NPU").prints("`wmk plugin install openvino`");
}

#[test]
fn doctor_asks_for_devices_only_once_the_runtime_is_here() {
    let sandbox = sandbox!();
    let library = std::fs::read(sandbox.library("onnxruntime")).unwrap();
    remove_plugins(&sandbox);
    std::fs::write(sandbox.library("onnxruntime"), library).unwrap();

    let mut command = sandbox.command(["doctor", "--format", "json"]);
    let before = Outcome::of(command.env("WMK_HOME", sandbox.path("empty"))).exits(0).json();
    assert_eq!(entry(&before, "onnxruntime")["runtimes"][0]["state"], "fetchable");
    assert!(entry(&before, "onnxruntime")["devices"].is_null() && !sandbox.path("empty/runtimes").exists());

    let after = sandbox.run("doctor --fetch --format json").exits(0).json();
    assert_eq!(entry(&after, "onnxruntime")["runtimes"][0]["state"], "fetched");
    assert_eq!(entry(&after, "onnxruntime")["devices"][0]["kind"], "cpu");
    sandbox.run("doctor").exits(0).prints("`--ep cpu`");
}
