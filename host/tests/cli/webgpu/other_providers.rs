//! Providers that the user brings: WebGPU's and QNN's as plugin providers, and WebGPU's built into a runtime.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Outcome, Sandbox, finding};

use super::{PERF, with_vulkan};
use crate::perf::with_models;

/// WebGPU's plugin provider, which no plugin pins.
pub fn plugin_wheel(sandbox: &Sandbox) -> &'static Path {
    static WHEEL: OnceLock<PathBuf> = OnceLock::new();
    WHEEL.get_or_init(|| {
        let folder = sandbox.shared().join("webgpu-provider");
        let wheel = || Some(folder.read_dir().ok()?.next()?.ok()?.path());
        wheel().unwrap_or_else(|| {
            let mut pip = Command::new("python3");
            pip.args(["-m", "pip", "download", "--no-deps", "onnxruntime-ep-webgpu==0.5.0", "--dest"]).arg(&folder);
            Outcome::of(&mut pip).exits(0);
            wheel().unwrap()
        })
    })
}

/// The fetched runtime that holds a file whose name starts so, and that file.
fn fetched(sandbox: &Sandbox, provider: &str, file: &str) -> (PathBuf, PathBuf) {
    sandbox.run(&format!("perf -m conv.onnx --ep {provider} --iterations 1")).exits(0);
    let runtimes = sandbox.shared().join("home/runtimes");
    let pinned =
        runtimes.read_dir().unwrap().flatten().filter(|it| it.file_name().to_string_lossy().starts_with("onnx"));
    let with_file = |folder: PathBuf| {
        let mut files = walkdir::WalkDir::new(&folder).into_iter().flatten();
        Some((folder.clone(), files.find(|it| it.file_name().to_string_lossy().starts_with(file))?.into_path()))
    };
    pinned.map(|it| it.path()).find_map(with_file).unwrap()
}

#[test]
fn a_wheel_runs_beside_the_cpu_and_its_times_are_said_to_be_the_hosts() {
    let Some(sandbox) = with_vulkan() else { return };
    let library = format!("--ep-library {}", plugin_wheel(&sandbox).display());
    let places = "--ep webgpu:emulator --ep cpu --ep-options cpu:threads=1";
    let report = sandbox.run(&format!("{PERF} -m conv.onnx {library} {places}")).exits(0).json();
    let (gpu, cpu) = (&report["profiles"][0], &report["profiles"][1]);
    assert_eq!([&gpu["label"], &gpu["plugin"], &cpu["label"]], ["webgpu:emulator", "onnxruntime", "cpu"]);
    assert_eq!([&gpu["live"]["options"]["threads"], &cpu["live"]["options"]["threads"]], ["auto", "1"]);
    assert_eq!([&gpu["operators"][0]["device"], &gpu["operators"][0]["time_basis"]], ["emulator", "host"]);
    assert!(finding(gpu, "host_times").is_some());

    let unasked = sandbox.run_after("export VK_LOADER_DRIVERS_SELECT='*lvp*'", &format!("perf -m conv.onnx {library}"));
    unasked.exits(3).says("--ep webgpu:emulator");
}

#[test]
fn a_library_alone_names_its_provider() {
    let sandbox = with_models();
    let (_, library) = fetched(&sandbox, "qnn:emulator", "libonnxruntime_providers_qnn");
    let report = sandbox.run(&format!("{PERF} -m conv.onnx --ep-library {}", library.display())).exits(0).json();
    let profile = &report["profiles"][0];
    assert_eq!((&profile["label"], &profile["device"]["emulated"]), (&"qnn:emulator".into(), &true.into()));
    assert!(finding(profile, "host_times").is_some() && finding(profile, "graph_level_only").is_some());
}

#[test]
fn fix_fits_a_model_to_a_librarys_provider() {
    let sandbox = with_models();
    let (_, library) = fetched(&sandbox, "qnn:emulator", "libonnxruntime_providers_qnn");
    let mut net = Builder::new("refused");
    let x = net.input("x", ElementType::F32, dims![8, 64]);
    let weights = net.weights("weights", &[64, 64]);
    let product = net.node("MatMul", "product", &[&x, &weights]);
    let y = net.node("Softsign", "squash", &[&product]);
    net.output(&y, ElementType::F32, dims![8, 64]);
    net.save(sandbox.path("refused.onnx")).unwrap();

    let on_it = format!("--ep-library {} --format json", library.display());
    let require = |model: &str| sandbox.run(&format!("perf -m {model} --iterations 1 --require-accelerator {on_it}"));
    require("refused.onnx").exits(1);
    let report = sandbox.run(&format!("fix -m refused.onnx --save fixed.onnx {on_it}")).exits(0).json();
    assert_eq!(report["profiles"][0]["label"], "qnn:emulator");
    require("fixed.onnx").exits(0);
}

#[test]
fn a_provider_built_into_the_users_runtime_can_be_named() {
    let Some(sandbox) = with_vulkan() else { return };
    let (runtime, _) = fetched(&sandbox, "webgpu:emulator", "libonnxruntime.so.1.27");
    let own = format!("export WMK_ONNXRUNTIME='{}'", runtime.display());
    let report = sandbox.run_after(&own, &format!("{PERF} -m conv.onnx --ep WebGpuExecutionProvider:emulator"));
    let profile = &report.exits(0).json()["profiles"][0];
    assert_eq!([&profile["plugin"], &profile["operators"][0]["time_basis"]], ["onnxruntime", "measured"]);
    sandbox.run_after(&own, "perf -m conv.onnx --ep cuda").exits(2).says("it has WebGpuExecutionProvider");
}

#[test]
fn a_provider_that_takes_no_node_or_is_not_there_gives_no_result() {
    let sandbox = with_models();
    let (runtime, _) = fetched(&sandbox, "cpu", "libonnxruntime.so.1.3");
    let own = format!("export WMK_ONNXRUNTIME='{}'", runtime.display());
    sandbox.run_after(&own, "perf -m conv.onnx --ep azure").exits(4).says("took no node");
    sandbox.run("perf -m conv.onnx --ep cuda").exits(2).says("WMK_ONNXRUNTIME");
    sandbox.run("perf -m conv.onnx --ep-library conv.onnx").exits(2).says("no plugin provider");
    sandbox.run(&format!("perf -m conv.onnx --ep-library {}", runtime.display())).exits(2).says("a whole ONNX Runtime");
}

#[test]
fn the_tutorials_plugin_of_a_provider_passes_conformance_and_profiles() {
    let Some(sandbox) = with_vulkan() else { return };
    let built = Path::new(env!("CARGO_BIN_EXE_wmk")).with_file_name("examples").join("libwmk_plugin_acme.so");
    std::fs::copy(built, sandbox.library("acme")).expect("`cargo test --workspace` builds the example");
    let (runtime, _) = fetched(&sandbox, "cpu", "libonnxruntime.so.1.3");
    let setup =
        format!("export WMK_ONNXRUNTIME='{}' ACME_EP='{}'", runtime.display(), plugin_wheel(&sandbox).display());
    sandbox.run_after(&setup, "conformance acme --live --timeout 120").exits(0).prints("pass  live-operators");
    let report = sandbox.run_after(&setup, &format!("{PERF} -m conv.onnx --ep acme:emulator")).exits(0).json();
    assert_eq!(report["profiles"][0]["plugin"], "acme");
}
