//! The runtime sets its thread's denormal mode only in a process's first session, so this test has a process to itself.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[path = "../../support/ort-session/tests/support/requests.rs"]
mod requests;

use wmk_onnx::{Builder, ElementType, dims};
use wmk_plugin_api::{DeviceKind, Manifest, Plugin, Run};
use wmk_plugin_onnxruntime::OnnxRuntime;

#[test]
fn the_manifests_option_makes_the_kernels_take_denormals_for_zero() {
    let mut net = Builder::new("amplify");
    let (x, gain) = (net.input("x", ElementType::F32, dims![2]), net.floats("gain", &[], &[1e30]));
    let y = net.node("Mul", "amplify", &[&x, &gain]);
    net.output(&y, ElementType::F32, dims![2]);
    let folder = tempfile::tempdir().unwrap();
    let x = requests::floats(&folder, "x", &[2], &[1e-40, 1.0]);
    let mut request = requests::open::<OnnxRuntime>(&folder, DeviceKind::Cpu, vec![x]);
    net.save(&request.model).unwrap();
    let manifest: Manifest = serde_json::from_str(OnnxRuntime::MANIFEST).unwrap();
    let option = manifest.provider.unwrap().flush_denormals.unwrap();
    request.options.extend(option.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())));

    let (mut session, opened) = OnnxRuntime.open(&request).unwrap();
    session.run(&Run::default()).unwrap();
    assert_eq!(requests::read_floats(&session.write_outputs(folder.path()).unwrap()[0]), [0.0, 1e30]);
    assert_eq!(opened.findings, []);
}
