//! The plugin's samples, through the same messages as the host sends.

use std::path::Path;

use wmk_plugin_api::{Capture, Claim, Class, DeviceKind, Manifest, Plugin, testing};
use wmk_plugin_onnxruntime::OnnxRuntime;

fn sample(name: &str) -> Capture {
    let folder = tempfile::tempdir().unwrap();
    testing::write_samples::<OnnxRuntime>(folder.path()).unwrap();
    testing::analyze::<OnnxRuntime>(&[folder.path().join(name)], folder.path()).unwrap().remove(0)
}

fn claims(folder: &Path, name: &str, content: &[u8]) -> Vec<Claim> {
    let path = folder.join(name);
    std::fs::write(&path, content).unwrap();
    OnnxRuntime.probe(&[path]).unwrap()
}

#[test]
fn a_captured_loop_holds_its_body() {
    let Capture { profile, events, .. } = &sample("control_flow");
    assert_eq!((profile.runs.count, profile.device.kind), (Some(3), Some(DeviceKind::Cpu)));
    assert_eq!(profile.findings, []);

    let parents_of = |name: &str| {
        let calls = events.spans.iter().filter(|span| profile.name_of(span.subject) == Some(name));
        calls.map(|span| profile.name_of(events.span(span.parent).unwrap().subject).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(parents_of("repeat"), ["model_run"; 3]);
    assert_eq!(parents_of("project"), ["repeat"; 6]);
    assert_eq!(parents_of("activate"), ["choose"; 6]);

    let branches = profile.operators.iter().filter(|operator| operator.name == "activate");
    let branches: Vec<_> = branches.map(|operator| (&*operator.op_type, &*operator.outputs[0].dims)).collect();
    assert_eq!(branches, [("Relu", &[96, 96][..]), ("Tanh", &[96, 96])]);
}

#[test]
fn gpu_kernels_are_the_operators_and_their_launches_are_not() {
    let capture = sample("gpu_kernels");
    let operators: Vec<_> =
        capture.profile.operators.iter().map(|operator| (&*operator.name, operator.class)).collect();
    let compute = |name| (name, Class::Compute);
    let copy = ("MemcpyDeviceToHost", Class::Transfer);
    assert_eq!(operators, [compute("implicit_gemm"), compute("elementwise"), copy, compute("boxes")]);
    assert_eq!(capture.operator_totals("implicit_gemm").time_ns, Some(600_000));
}

#[test]
fn a_profile_is_claimed_by_content_and_below_a_vendors_claim() {
    let folder = tempfile::tempdir().unwrap();
    let claimed = claims(folder.path(), "notes.txt", OnnxRuntime::SAMPLES[0].1);
    assert!(matches!(&claimed[..], [claim] if claim.priority < Claim::VENDOR));
    let manifest: Manifest = serde_json::from_str(OnnxRuntime::MANIFEST).unwrap();
    assert_eq!(claimed[0].format, manifest.formats[0].id);

    let other_trace = br#"[{"cat": "cpu_op", "name": "model_run", "ph": "X", "ts": 1, "dur": 2}]"#;
    assert_eq!(claims(folder.path(), "onnxruntime_profile_1.json", other_trace), []);
    assert_eq!(claims(folder.path(), "empty.json", b""), []);
}

#[test]
fn damaged_samples_give_a_sound_profile_or_a_refusal() {
    wmk_damage::check_plugin::<OnnxRuntime>("onnxruntime");
}
