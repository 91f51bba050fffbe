//! Sessions on the real CPU provider, opened directly. `host/tests/cli/onnxruntime.rs` goes through `wmk`.
#![cfg(target_os = "linux")]

#[path = "../../../support/ort-session/tests/support/requests.rs"]
mod requests;

use requests::{floats, read_floats};
use tempfile::TempDir;
use wmk_onnx::{Builder, ElementType, dims};
use wmk_plugin_api::{DeviceKind, ErrorKind, Open, Plugin, Run, Tensor};
use wmk_plugin_onnxruntime::OnnxRuntime;

fn request(folder: &TempDir, inputs: Vec<Tensor>) -> Open {
    requests::open::<OnnxRuntime>(folder, DeviceKind::Cpu, inputs)
}

/// The outputs of the last of this many runs.
fn outputs_after(runs: usize, request: &Open) -> Vec<Tensor> {
    let (mut session, _) = OnnxRuntime.open(request).unwrap();
    (0..runs).for_each(|_| _ = session.run(&Run::default()).unwrap());
    session.write_outputs(&request.work_dir).unwrap()
}

#[test]
fn each_run_can_have_new_inputs_and_write_hundreds_of_outputs_empty_ones_too() {
    let mut net = Builder::new("chain");
    let (mut x, nothing) = (net.input("x", ElementType::F32, dims![2]), net.input("none", ElementType::F32, dims![0]));
    let one = net.floats("one", &[], &[1.0]);
    for index in 0..300 {
        x = net.node("Add", &format!("add{index}"), &[&x, &one]);
        net.output(&x, ElementType::F32, dims![2]);
    }
    let still_nothing = net.node("Neg", "empty", &[&nothing]);
    net.output(&still_nothing, ElementType::F32, dims![0]);
    let folder = TempDir::new().unwrap();
    let request = request(&folder, vec![floats(&folder, "x", &[2], &[0.0; 2]), floats(&folder, "none", &[0], &[])]);
    net.save(&request.model).unwrap();

    let (mut session, _) = OnnxRuntime.open(&request).unwrap();
    for start in [5.0, -20.0] {
        session.set_inputs(&[floats(&folder, "x", &[2], &[start, 0.0])]).unwrap();
        session.run(&Run::default()).unwrap();
        let outputs = session.write_outputs(&folder.path().join("outputs")).unwrap();
        assert_eq!(read_floats(&outputs[299]), [start + 300.0, 300.0]);
        assert_eq!((&*outputs[300].shape, read_floats(&outputs[300])), (&[0][..], Vec::new()));
    }
    assert_eq!(session.set_inputs(&[floats(&folder, "y", &[1], &[0.0])]).unwrap_err().kind, ErrorKind::Invalid);
}

#[test]
fn an_output_that_shares_its_inputs_buffer_is_the_next_runs_input() {
    let mut net = Builder::new("counter");
    let (past, one) = (net.input("past", ElementType::F32, dims!["past_length"]), net.floats("one", &[], &[1.0]));
    let present = net.node("Add", "present", &[&past, &one]);
    net.output(&present, ElementType::F32, dims!["total_length"]);
    let folder = TempDir::new().unwrap();
    let mut request = request(&folder, vec![floats(&folder, "past", &[2], &[0.0, 10.0])]);
    net.save(&request.model).unwrap();
    assert_eq!(read_floats(&outputs_after(3, &request)[0]), [1.0, 11.0]);

    // The buffer is longer than the sequence so far, as a KV cache is.
    request.dims = [("past_length".to_owned(), 2), ("total_length".to_owned(), 1)].into();
    request.shared_buffers.insert(present, past);
    assert_eq!(read_floats(&outputs_after(3, &request)[0]), [3.0, 13.0]);
}

#[test]
fn external_data_is_read_from_behind_links() {
    let mut net = Builder::new("weighted");
    let x = net.input("x", ElementType::F32, vec![wmk_onnx::Dim::Unknown]);
    let weights = net.floats("weights", &[512], &[3.0; 512]);
    let y = net.node("Mul", "scale", &[&x, &weights]);
    net.output(&y, ElementType::F32, dims![512]);
    let (folder, blobs) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    net.save_with_external_data(blobs.path().join("9a0f"), "model.onnx_data").unwrap();
    std::fs::rename(blobs.path().join("model.onnx_data"), blobs.path().join("77c1")).unwrap();
    for (blob, name) in [("9a0f", "model.onnx"), ("77c1", "model.onnx_data")] {
        std::os::unix::fs::symlink(blobs.path().join(blob), folder.path().join(name)).unwrap();
    }
    let mut request = request(&folder, vec![floats(&folder, "x", &[1], &[2.0])]);
    assert_eq!(read_floats(&outputs_after(1, &request)[0]), [6.0; 512]);

    // A location that names another folder outright is still the runtime's to refuse.
    let inner = request.work_dir.join("inner");
    std::fs::create_dir(&inner).unwrap();
    request.model = inner.join("escapes.onnx");
    net.save_with_external_data(&request.model, "../outside.data").unwrap();
    assert_eq!(OnnxRuntime.open(&request).err().unwrap().kind, ErrorKind::Invalid);
}

#[test]
fn an_fp16_model_is_said_to_run_in_fp32_on_x86_and_a_misspelled_entry_is_not_recorded() {
    let mut net = Builder::new("half");
    let x = net.input("x", ElementType::F32, dims![1, 4]);
    let x = net.node_with("Cast", "narrow", &[&x], [("to", 10.into())]);
    let weights = net.constant("weights", ElementType::F16, &[4, 4], vec![0; 32]);
    let y = net.node("MatMul", "project", &[&x, &weights]);
    net.output(&y, ElementType::F16, dims![1, 4]);
    let folder = TempDir::new().unwrap();
    let mut request = request(&folder, vec![floats(&folder, "x", &[1, 4], &[1.0; 4])]);
    net.save(&request.model).unwrap();
    // The second is a real entry that only the library itself knows.
    let entries = ["session.disable_prepackng", "session.strict_shape_type_inference"];
    request.options = entries.map(|key| (key.to_owned(), "1".to_owned())).into();

    let (_, opened) = OnnxRuntime.open(&request).unwrap();
    assert_eq!(opened.precision.as_deref(), cfg!(target_arch = "x86_64").then_some("fp32"));
    assert!(matches!(&opened.findings[..], [finding] if finding.advice.contains("`session.disable_prepacking`")));
    assert_eq!(entries.map(|key| opened.options.contains_key(key)), [false, true]);
}
