//! The plugin's samples, through the same messages as the host sends.

use std::collections::BTreeSet;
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
    assert_eq!(operators, [compute("conv"), compute("relu"), copy, compute("boxes")]);
    assert_eq!(capture.operator_totals("conv").time_ns, Some(600_000));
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

#[test]
fn each_sample_reads_as_its_stated_answer() {
    testing::assert_sample_answers::<OnnxRuntime>(tempfile::tempdir().unwrap().path());
}

#[test]
fn the_files_of_single_runs_in_a_folder_are_one_profile() {
    let folder = tempfile::tempdir().unwrap();
    let text = std::str::from_utf8(OnnxRuntime::SAMPLES[1].1).unwrap();
    let first_run: Vec<_> = text.lines().skip(2).take(8).collect();
    let one_run = format!("[\n{}\n]\n", first_run.join("\n").trim_end_matches(','));
    (0..3).for_each(|run| std::fs::write(folder.path().join(format!("run_{run}.json")), &one_run).unwrap());
    let captures = testing::analyze::<OnnxRuntime>(&[folder.path()], folder.path()).unwrap();
    assert_eq!((captures.len(), captures[0].profile.runs.count), (1, Some(3)));
    assert_eq!(captures[0].operator_totals("conv").time_ns, Some(900_000));
}

#[test]
fn the_manifest_lists_exactly_the_codes_that_can_be_raised() {
    let manifest: Manifest = serde_json::from_str(OnnxRuntime::MANIFEST).unwrap();
    let listed: BTreeSet<_> = manifest.findings.iter().map(|finding| &*finding.code).collect();
    assert_eq!(listed, wmk_ort_trace::codes::ALL.into_iter().chain([wmk_ort_session::UNKNOWN_OPTION]).collect());
}
