//! `--precision`, with ONNX Runtime's real tools in the Python environment that wmk installs.

use std::io::{Cursor, Write};
use std::path::PathBuf;

use serde_json::Value;
use wmk_onnx::samples::conv_net;
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Outcome, Sandbox, finding, items, sandbox};
use zip::write::SimpleFileOptions;

const QUICK: &str = "--iterations 2 --warmup 1 --format json";
/// Without it, the results depend on whether the CPU has VNNI.
const EXACT: &str = "--ep-options cpu:session.x64quantprecision=1";
const TOKENS: usize = 16;

/// All sandboxes share the environment, as they do the runtimes.
pub fn with_python() -> Sandbox {
    let sandbox = sandbox!();
    std::fs::create_dir_all(sandbox.shared().join("home/python")).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(sandbox.shared().join("home/python"), sandbox.home().join("python")).unwrap();
    sandbox
}

/// The file that a run says it made.
pub fn variant(outcome: &Outcome) -> PathBuf {
    let line = outcome.stderr.lines().find(|line| line.contains(" as ") && line.ends_with(".onnx"));
    line.unwrap_or_else(|| panic!("{}", outcome.stderr)).rsplit_once(": ").unwrap().1.into()
}

/// One layer of self-attention, masked as Transformers' exports are.
fn attention() -> Builder {
    let mut net = Builder::new("attention");
    let x = net.input("x", ElementType::F32, dims![1, TOKENS as u64, 32]);
    let mask = net.input("attention_mask", ElementType::F32, dims![1, TOKENS as u64]);
    let [query, key, value] = ["query", "key", "value"].map(|name| {
        let weights = net.weights(&format!("{name}.weight"), &[32, 32]);
        net.node("MatMul", name, &[&x, &weights])
    });
    let key = net.node_with("Transpose", "transpose", &[&key], [("perm", [0, 2, 1].into())]);
    let scores = net.node("MatMul", "scores", &[&query, &key]);
    let (one, lowest) = (net.floats("one", &[], &[1.0]), net.floats("lowest", &[], &[f32::MIN]));
    let hidden = net.node("Sub", "hidden", &[&one, &mask]);
    let bias = net.node("Mul", "bias", &[&hidden, &lowest]);
    let masked = net.node("Add", "masked", &[&scores, &bias]);
    let weights = net.node("Softmax", "softmax", &[&masked]);
    let context = net.node("MatMul", "context", &[&weights, &value]);
    net.output(&context, ElementType::F32, dims![1, TOKENS as u64, 32]);
    net
}

/// Inputs for [`attention`] from `-scale` to `scale`, with only the first `visible` tokens unmasked.
fn sample(scale: f32, visible: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let x: Vec<f32> = (0..TOKENS * 32).map(|_| (random.f32() * 2.0 - 1.0) * scale).collect();
    let mask: Vec<f32> = (0..TOKENS).map(|token| f32::from(token < visible)).collect();
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, shape, values) in
        [("x", format!("1, {TOKENS}, 32"), x), ("attention_mask", format!("1, {TOKENS}"), mask)]
    {
        let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape}), }}\n");
        archive.start_file(format!("{name}.npy"), SimpleFileOptions::default()).unwrap();
        archive
            .write_all(&[b"\x93NUMPY\x01\0".as_slice(), &[header.len() as u8, 0], header.as_bytes()].concat())
            .unwrap();
        values.iter().for_each(|value| archive.write_all(&value.to_le_bytes()).unwrap());
    }
    archive.finish().unwrap().into_inner()
}

/// Holds the variant that `making` makes against `net.onnx`, on `padded.npz`.
fn assert_sound(sandbox: &Sandbox, making: &str) {
    std::fs::copy(variant(&sandbox.run(making).exits(0)), sandbox.path("variant.onnx")).unwrap();
    let sqnr_db = sqnr_db(&comparison(sandbox, EXACT));
    // A mask that leaks, or that flattens the scores, leaves under 6 dB.
    assert!(sqnr_db > 20.0, "{making}: {sqnr_db}");
}

fn comparison(sandbox: &Sandbox, options: &str) -> Value {
    let line = format!("diff net.onnx variant.onnx --ep cpu --input-data padded.npz {QUICK} {options}");
    sandbox.run(line.trim_end()).json()["comparisons"][0].take()
}

fn sqnr_db(comparison: &Value) -> f64 {
    comparison["accuracy"]["outputs"][0]["sqnr_db"].as_f64().unwrap()
}

#[test]
fn each_precision_is_made_once_and_seeded_calibration_is_flagged() {
    let sandbox = with_python();
    conv_net().save_with_external_data(sandbox.path("net.onnx"), "net.data").unwrap();
    sandbox.write("config.json", "{}");
    for precision in ["fp16", "int8", "w8a16"] {
        let line = format!("perf -m net.onnx --ep cpu --precision {precision} {QUICK}");
        let outcome = sandbox.run(&line).exits(0).says("Making net.onnx");
        let report: Value = outcome.json();
        assert_eq!(report["model"]["precision"], precision);
        assert_eq!(finding(&report["profiles"][0], "seeded_calibration").is_some(), precision != "fp16");
        assert!(variant(&outcome).with_file_name("config.json").is_file());
        assert!(!sandbox.run(&format!("{line} --offline")).exits(0).stderr.contains("Making"));
        std::fs::copy(variant(&outcome), sandbox.path("variant.onnx")).unwrap();
    }
    sandbox.run("perf -m variant.onnx --ep cpu --precision int8").exits(2).says("it is w8a16 already");
}

#[test]
fn attention_calibrated_without_padding_still_masks() {
    let sandbox = with_python();
    attention().save(sandbox.path("net.onnx")).unwrap();
    sandbox.write("full.npz", sample(4.0, TOKENS));
    sandbox.write("padded.npz", sample(4.0, 4));
    for precision in ["fp16", "int8"] {
        assert_sound(
            &sandbox,
            &format!("perf -m net.onnx --ep cpu --input-data full.npz --precision {precision} {QUICK}"),
        );
    }
    // QNN's form quantises the mask and the Softmax too.
    #[cfg(target_arch = "x86_64")]
    assert_sound(
        &sandbox,
        "check -m net.onnx --target qcs6490 --require-accelerator --input-data full.npz --precision int8",
    );
}

#[test]
fn every_sample_of_a_folder_widens_the_ranges() {
    let sandbox = with_python();
    attention().save(sandbox.path("net.onnx")).unwrap();
    sandbox.write("samples/faint.npz", sample(0.1, TOKENS));
    sandbox.write("samples/loud.npz", sample(4.0, TOKENS));
    sandbox.write("padded.npz", sample(4.0, 4));
    assert_sound(&sandbox, &format!("perf -m net.onnx --ep cpu --input-data samples --precision int8 {QUICK}"));
}

#[test]
fn saturation_is_named_on_the_cpus_where_it_costs_accuracy_and_its_option_mends_it() {
    let sandbox = with_python();
    attention().save(sandbox.path("net.onnx")).unwrap();
    sandbox.write("padded.npz", sample(4.0, 4));
    assert_sound(&sandbox, &format!("perf -m net.onnx --ep cpu --input-data padded.npz --precision int8 {QUICK}"));
    let [plain, exact] = ["", EXACT].map(|options| comparison(&sandbox, options));
    let saturates = sqnr_db(&plain) < sqnr_db(&exact) - 3.0;
    let names_the_option = |found: &Value| found["advice"].as_str().unwrap().contains(EXACT);
    assert_eq!(finding(&plain, "int8_saturation").map(names_the_option), saturates.then_some(true), "{plain}");
    assert!(finding(&exact, "int8_saturation").is_none());
}

#[test]
fn a_variant_is_scored_on_samples_that_it_was_not_calibrated_on() {
    let sandbox = with_python();
    attention().save(sandbox.path("net.onnx")).unwrap();
    for index in 1..=8 {
        sandbox.write(format!("samples/{index}.npz"), sample(index as f32, TOKENS));
    }
    let judged = |data: &str| {
        sandbox.run(&format!("perf -m net.onnx --ep cpu --precision w8a16 --accuracy --input-data {data} {QUICK}"))
    };
    let profile = judged("samples").exits(0).says("calibrated on 6 samples").json()["profiles"][0].take();
    assert_eq!(profile["accuracy"]["samples"], 2);
    assert_eq!(finding(&profile, "scored_on_calibration"), None);
    assert!(finding(&judged("samples/1.npz").exits(0).json()["profiles"][0], "scored_on_calibration").is_some());

    sandbox.write("samples/5.npz", sample(f32::INFINITY, TOKENS));
    judged("samples").exits(2).says("5.npz holds NaN or an infinity");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_mask_that_was_clipped_on_purpose_is_no_culprit_against_fp16() {
    let sandbox = with_python();
    attention().save(sandbox.path("net.onnx")).unwrap();
    sandbox.write("padded.npz", sample(1.0, TOKENS / 2));
    let made = sandbox.run("check -m net.onnx --target snapdragon-x-elite --precision int8 --input-data padded.npz");
    std::fs::copy(variant(&made.exits(0).prints("· int8")), sandbox.path("variant.onnx")).unwrap();
    let line =
        format!("diff net.onnx variant.onnx --ep qnn:emulator --accuracy --input-data padded.npz --rounds 2 {QUICK}");
    let compared = sandbox.run(&line).exits(0).json()["comparisons"][0].take();
    assert!(items(&compared["accuracy"]["tensors"]).iter().any(|tensor| tensor["name"] == "masked_output_0"));
    assert_eq!(finding(&compared, "accuracy_loss"), None);
}

#[test]
fn a_precision_that_breaks_the_outputs_cannot_win_a_sweep() {
    let sandbox = with_python();
    attention().save(sandbox.path("net.onnx")).unwrap();
    // The second is kept back to score on, and lies far outside the ranges of the first.
    sandbox.write("samples/1.npz", sample(0.01, TOKENS));
    sandbox.write("samples/2.npz", sample(10.0, TOKENS));
    let line = format!("sweep -m net.onnx --ep cpu --vary precision=fp32,int8 --input-data samples --rounds 2 {QUICK}");
    let sweep = sandbox.run(&line).exits(0).json();
    assert!(sweep["settings"][1]["broken"].is_string(), "{sweep}");
    assert_eq!([&sweep["best"], &sweep["best_throughput"]], [&serde_json::json!([0]); 2]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_variant_for_an_npu_has_the_given_sizes_written_in_and_keeps_its_label() {
    let sandbox = with_python();
    wmk_onnx::samples::token_net().save(sandbox.path("net.onnx")).unwrap();
    let check = "check --target snapdragon-x-elite --require-accelerator --format json";
    let made =
        sandbox.run(&format!("{check} -m net.onnx --precision int8 --batch-size 1 --dim sequence_length=8")).exits(0);
    std::fs::copy(variant(&made), sandbox.path("shipped.onnx")).unwrap();
    for outcome in [made, sandbox.run(&format!("{check} -m shipped.onnx")).exits(0)] {
        let profile = outcome.json()["profiles"][0].take();
        assert_eq!(finding(&profile, "needs_fixed_shapes"), None);
        assert_eq!(profile["precision"], "int8");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_silent_python_still_shows_progress_and_ends_when_wmk_is_killed() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = with_python();
    conv_net().save(sandbox.path("net.onnx")).unwrap();
    // The real script waits for ever in its first import, after it has said which process it is.
    sandbox.write(
        "stuck/onnxruntime.py",
        "import os, time\nopen(os.environ['PID_FILE'], 'w').write(str(os.getpid()))\ntime.sleep(600)\n",
    );
    sandbox.write("stuck/numpy.py", "import onnxruntime\n");
    let python = sandbox.write("python", "#!/bin/sh\nexec python3 \"$@\"\n");
    std::fs::set_permissions(&python, std::fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = sandbox.command("perf -m net.onnx --ep cpu --precision fp16 --python ./python".split(' '));
    command.env("PYTHONPATH", sandbox.path("stuck")).env("PID_FILE", sandbox.path("id"));
    let mut wmk = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut log = std::io::BufRead::lines(std::io::BufReader::new(wmk.stderr.take().unwrap())).map(Result::unwrap);
    assert!(log.any(|line| line.contains("Starting Python (at ")));
    let id: u32 = crate::resilience::wait_for(|| std::fs::read_to_string(sandbox.path("id")).ok()?.parse().ok());
    wmk.kill().unwrap();
    wmk.wait().unwrap();
    // A process that has ended has no command line, even before it is reaped.
    crate::resilience::wait_for(|| {
        std::fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default().is_empty().then_some(())
    });
}

#[test]
fn a_transformers_biased_products_run_in_integers() {
    let mut net = attention();
    let (weights, bias) = (net.weights("dense.weight", &[32, 32]), net.weights("dense.bias", &[32]));
    // With a fixed shape, the MatMul and the Add would be one Gemm before the quantiser sees them.
    let free = net.input("free", ElementType::F32, dims!["batch", 8, 32]);
    let product = net.node("MatMul", "dense", &[&free, &weights]);
    let sum = net.node("Add", "dense.add", &[&bias, &product]);
    let activated = net.node("Erf", "activation", &[&sum]);
    net.output(&activated, ElementType::F32, dims!["batch", 8, 32]);
    let sandbox = with_python();
    net.save(sandbox.path("net.onnx")).unwrap();
    let report = sandbox.run(&format!("perf -m net.onnx --ep cpu --precision int8 --profile {QUICK}")).exits(0).json();
    let types: Vec<_> = items(&report["profiles"][0]["operators"]).iter().map(|row| &row["op_type"]).collect();
    assert!(types.iter().any(|&it| it == "QGemm") && types.iter().all(|&it| it != "Gemm"), "{types:?}");
}

#[test]
fn a_pipeline_gets_a_variant_of_each_component() {
    let sandbox = with_python();
    sandbox.write("parts/encoder.onnx", conv_net().to_bytes());
    sandbox.write("parts/decoder.onnx", attention().to_bytes());
    let report = sandbox.run(&format!("perf -m parts --ep cpu --precision fp16 {QUICK}")).exits(0).json();
    let described = |profile: &Value| format!("{} {}", profile["component"], profile["model"]["precision"]);
    let profiles: Vec<_> = items(&report["profiles"]).iter().map(described).collect();
    assert_eq!(profiles, [r#""encoder" "fp16""#, r#""decoder" "fp16""#]);
}

#[test]
#[cfg(unix)]
fn a_missing_python_or_package_is_explained_and_leaves_nothing() {
    let sandbox = sandbox!();
    conv_net().save(sandbox.path("net.onnx")).unwrap();
    let line = "perf -m net.onnx --ep cpu --precision int8";
    sandbox.run("perf -m net.onnx --ep cpu --iterations 1").exits(0);
    let with = |name, value| Outcome::of(sandbox.command(line.split(' ')).env(name, value));
    sandbox.run(&format!("{line} --offline")).exits(3).says("--offline forbids");
    with("PATH", "").exits(3).says("needs Python 3.11");
    with("WMK_PYTHON", "absent/python").exits(3).says("there is no Python at");
    let installs = walkdir::WalkDir::new(sandbox.home().join("python")).into_iter().flatten();
    assert!(installs.filter(|entry| entry.file_type().is_file()).all(|entry| entry.file_name() == "lock"));

    let venv =
        std::process::Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(sandbox.path("bare")).status();
    assert!(venv.unwrap().success());
    sandbox.run(&format!("{line} --python bare")).exits(3).says("No module named").says("onnxruntime==");
}

#[test]
fn a_variant_with_a_layer_norm_fits_the_npu_whole() {
    let mut net = Builder::new("norm");
    let x = net.input("x", ElementType::F32, dims![1, 8, 32]);
    let [weights, scale, bias] =
        [("w", &[32, 32][..]), ("scale", &[32]), ("bias", &[32])].map(|(name, shape)| net.weights(name, shape));
    let y = net.node("MatMul", "product", &[&x, &weights]);
    let y = net.node("LayerNormalization", "norm", &[&y, &scale, &bias]);
    net.output(&y, ElementType::F32, dims![1, 8, 32]);
    let sandbox = with_python();
    net.save(sandbox.path("norm.onnx")).unwrap();
    sandbox.run("check -m norm.onnx --precision w8a16 --target snapdragon-x-elite --require-accelerator").exits(0);
}
