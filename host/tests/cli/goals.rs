//! Quantising to a goal, the free steps, `--keep`, and `--min-agreement`.

use serde_json::Value;
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Sandbox, items};

use crate::precision::{variant, with_python};
use crate::samples::npy;

const WIDTH: u64 = 32;
const INT8: &str = "-m net.onnx --input-data samples --precision int8 --format json";
const QUICK: &str = "--ep cpu --iterations 1 --warmup 0";

/// Four dense layers. `weak` adds a large offset that `mend` takes away again, so 8 bits between them hold little.
fn classifier() -> Builder {
    let mut net = Builder::new("classifier");
    let mut x = net.input("x", ElementType::F32, dims![1, WIDTH]);
    let mut random = fastrand::Rng::with_seed(3);
    for (layer, offset) in [("first", 0.0), ("weak", 40.0), ("mend", 0.0), ("last", 0.0)] {
        let mut values: Vec<f32> = (0..WIDTH * WIDTH).map(|_| (random.f32() - 0.5) * 0.6).collect();
        for row in values.chunks_mut(WIDTH as usize).filter(|_| layer == "mend") {
            let (left, right) = row.split_at_mut(WIDTH as usize / 2);
            right.iter_mut().zip(left).for_each(|(right, left)| *right = -*left);
        }
        let weights = net.floats(&format!("{layer}.weight"), &[WIDTH, WIDTH], &values);
        let bias = net.floats(&format!("{layer}.bias"), &[WIDTH], &[offset; WIDTH as usize]);
        x = net.node_with("Gemm", &format!("/{layer}/Gemm"), &[&x, &weights, &bias], [("transB", 1.into())]);
        if matches!(layer, "first" | "mend") {
            x = net.node("Tanh", &format!("/{layer}/Tanh"), &[&x]);
        }
    }
    net.graph_mut().nodes.last_mut().unwrap().outputs[0] = "logits".to_owned();
    net.output("logits", ElementType::F32, dims![1, WIDTH]);
    net
}

fn write_samples(sandbox: &Sandbox, folder: &str, count: u64, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    for index in 0..count {
        let values = Vec::from_iter((0..WIDTH).map(|_| random.f32() * 2.0 - 0.5));
        sandbox.write(format!("{folder}/{index:03}.npy"), npy(&[1, WIDTH], &values));
    }
}

fn with_samples(count: u64) -> Sandbox {
    let sandbox = with_python();
    classifier().save(sandbox.path("net.onnx")).unwrap();
    write_samples(&sandbox, "samples", count, 1);
    write_samples(&sandbox, "others", 40, 2);
    sandbox
}

/// On samples that wmk has never been given.
fn sqnr_on_others(sandbox: &Sandbox, file: &str) -> f64 {
    let exact = "--ep-options session.x64quantprecision=1";
    let diff =
        sandbox.run(&format!("diff net.onnx {file} --input-data others --rounds 2 {QUICK} {exact} --format json"));
    diff.exits(0).json()["comparisons"][0]["accuracy"]["outputs"][0]["sqnr_db"].as_f64().unwrap()
}

fn names(array: &Value) -> Vec<&str> {
    items(array).iter().map(|name| name.as_str().unwrap()).collect()
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_chip_gets_16_bits_where_the_noise_is_and_is_judged_on_unseen_samples() {
    let sandbox = with_samples(128);
    let line = format!("fix {INT8} --target qcs6490 --min-sqnr 28 --save out.onnx");
    let report = sandbox.run(&line).exits(0).json();
    let quantized = &report["fix"]["quantized"][0];
    assert_eq!(names(&report["fix"]["raised"]), ["/weak/Gemm", "/mend/Gemm"], "{quantized}");
    assert!(items(&quantized["trials"])[0]["sqnr_db"].as_f64() < Some(25.0), "{quantized}");
    assert_eq!(items(&quantized["trials"]).iter().find(|it| it["kept"] == true).unwrap()["raised_macs_share"], 0.5);
    assert_eq!(
        [&quantized["calibration_samples"], &quantized["search_samples"], &quantized["held_out"]["samples"]],
        [32; 3]
    );
    let on_emulator = &report["profiles"][0];
    assert_eq!((&on_emulator["compiled"]["fit"], &on_emulator["accuracy"]["samples"]), (&"whole".into(), &32.into()));
    assert!(sqnr_on_others(&sandbox, "out.onnx") > 28.0);
    // Every trial is known by now.
    assert!(!sandbox.run(&line).exits(0).stderr.contains("Making"));
    let same = "diff net.onnx out.onnx --input-data others --ep qnn:emulator --against-cpu --min-sqnr 28 --format json";
    assert_eq!(sandbox.run(same).exits(0).json()["comparisons"][0]["accuracy"]["reference"], "net.onnx on cpu");
}

#[test]
fn a_cpu_gets_float_by_its_profile_and_a_goal_beyond_reach_says_how_near_it_came() {
    let sandbox = with_samples(64);
    let report = sandbox.run(&format!("fix {INT8} --ep cpu --min-sqnr 28 --save out.onnx")).exits(0).json();
    assert_eq!(report["fix"]["quantized"][0]["costs"], "profile");
    assert!(names(&report["fix"]["raised"]).contains(&"/weak/Gemm"), "{}", report["fix"]);
    assert!(!report["profiles"].to_string().contains("float_in_quantized_model"));
    assert!(sqnr_on_others(&sandbox, "out.onnx") > 28.0);

    let pinned = format!("fix {INT8} --ep cpu --min-sqnr 28 --keep weak=int8 --save best.onnx");
    let report = sandbox.run(&pinned).exits(1).says("dB, under 28, over 16 samples").json();
    assert!(report["fix"]["reached"] == false && !names(&report["fix"]["raised"]).contains(&"/weak/Gemm"));
    assert!(sqnr_on_others(&sandbox, "best.onnx") < 28.0);
}

#[test]
fn an_easy_goal_takes_one_trial_and_is_still_judged_on_held_out_samples() {
    let sandbox = with_samples(128);
    let fix = |db: u32| sandbox.run(&format!("fix {INT8} --ep cpu --min-sqnr {db} --save out.onnx")).exits(0).json();
    let easy = fix(3);
    let quantized = &easy["fix"]["quantized"][0];
    assert_eq!((items(&quantized["trials"]).len(), &quantized["search_samples"]), (1, &8.into()), "{quantized}");
    assert_eq!(quantized["held_out"]["samples"], 32);
    assert_eq!(easy["profiles"][0]["accuracy"], quantized["held_out"]);
    assert!(sqnr_on_others(&sandbox, "out.onnx") > 3.0);
    assert_eq!(fix(28)["fix"]["quantized"][0]["search_samples"], 32);
}

#[test]
fn trimmed_ranges_gain_where_one_value_in_millions_is_large() {
    const SIZE: u64 = 1 << 21;
    let sandbox = with_python();
    let mut net = Builder::new("tail");
    let x = net.input("x", ElementType::F32, dims![1, 1, SIZE]);
    let one = net.floats("one", &[1, 1, 1], &[1.0]);
    let x = net.node("Exp", "/Exp", &[&x]);
    let x = net.node("Conv", "/Conv", &[&x, &one]);
    let y = net.node("Tanh", "/Tanh", &[&x]);
    net.output(&y, ElementType::F32, dims![1, 1, SIZE]);
    net.save(sandbox.path("net.onnx")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for (folder, index) in ["samples", "others"].into_iter().flat_map(|it| (0..2).map(move |index| (it, index))) {
        let mut values = Vec::from_iter((0..SIZE).map(|_| -2.0 * random.f32()));
        values[0] = 0.7;
        sandbox.write(format!("{folder}/{index}.npy"), npy(&[1, 1, SIZE], &values));
    }
    let report = sandbox.run(&format!("fix {INT8} --ep cpu --keep Exp=fp32 --save out.onnx")).exits(0).json();
    let steps = items(&report["fix"]["steps"]);
    assert!(steps.iter().any(|step| step["code"] == "trim_ranges" && step["kept"] == true), "{steps:?}");
    assert!(sqnr_on_others(&sandbox, "out.onnx") > steps[0]["sqnr_db"].as_f64().unwrap() + 0.5, "{steps:?}");
}

#[test]
fn a_lone_layer_that_is_kept_in_float_runs_in_float() {
    let sandbox = with_samples(8);
    let report = sandbox.run(&format!("perf {INT8} {QUICK} --profile --keep weak=fp32")).exits(0).json();
    let is_weak = |row: &&Value| names(&row["source_nodes"]).contains(&"/weak/Gemm");
    let rows = &report["profiles"][0]["operators"];
    assert_eq!(items(rows).iter().find(is_weak).unwrap()["precision"], "fp32", "{rows}");
}

#[test]
fn an_sqnr_that_is_met_passes_although_wmk_would_call_the_answers_wrong() {
    let sandbox = with_samples(64);
    let report = sandbox.run(&format!("fix {INT8} --ep cpu --min-sqnr 3 --save out.onnx")).exits(0).json();
    assert!(items(&report["fix"]["raised"]).is_empty() && report["fix"]["reached"] == true, "{}", report["fix"]);
    sandbox.run(&format!("fix {INT8} --ep cpu --save other.onnx")).exits(1).says("--min-sqnr");
}

#[test]
fn goals_that_the_samples_cannot_show_are_refused() {
    let sandbox = with_samples(20);
    let fix =
        |options: &str| sandbox.run(&format!("fix -m net.onnx --precision int8 --ep cpu --save out.onnx {options}"));
    fix("--input-data samples --min-agreement 99").exits(2).says("20 samples can't show").says("at least 200");
    fix("--min-sqnr 20").exits(2).says("--input-data");
    fix("--input-data samples --min-agreement 0.99").exits(2).says("such as 99");
    fix("--input-data samples --keep layer9=fp32").exits(2).says("`/first/Gemm`");
    assert!(!sandbox.path("out.onnx").exists());
}

#[test]
fn agreement_gates_diff_and_sweep() {
    let sandbox = with_samples(200);
    std::fs::copy(variant(&sandbox.run(&format!("perf {INT8} {QUICK}")).exits(0)), sandbox.path("int8.onnx")).unwrap();
    let diff = |rest: &str| sandbox.run(&format!("diff net.onnx {rest} --rounds 2 {QUICK}"));
    diff("int8.onnx --input-data samples --min-agreement 50").exits(0).prints("of 200 answers");
    diff("int8.onnx --input-data samples --min-agreement 99").exits(1).says("under 99.0%");
    diff("net.onnx --input-data others --min-agreement 99").exits(1).says("it takes 100");

    let sweep = |values: &str| {
        let rest = format!("--input-data samples --min-agreement 98 --rounds 2 {QUICK} --format json");
        sandbox.run(&format!("sweep -m net.onnx --vary {values} {rest}"))
    };
    let both = sweep("precision=fp32,int8").exits(0).json();
    assert!(both["best"] == serde_json::json!([0]) && both["settings"][1]["agreement"].as_f64() < Some(0.98), "{both}");
    sweep("precision=int8").exits(1).says("0 of 1 setting");
}

#[test]
fn the_advice_for_a_culprit_is_a_flag_that_gains_what_it_says() {
    let sandbox = with_samples(32);
    let before = sandbox.run(&format!("perf {INT8} {QUICK} --accuracy")).exits(0);
    std::fs::copy(variant(&before), sandbox.path("before.onnx")).unwrap();
    let report = before.json();
    let advice = items(&report["profiles"][0]["accuracy"]["culprits"]).iter().filter_map(|it| it["advice"].as_str());
    let flags =
        Vec::from_iter(advice.filter(|text| text.starts_with("Add `--keep")).filter_map(|it| it.split('`').nth(1)));
    assert!(!flags.is_empty(), "{}", report["profiles"][0]["accuracy"]["culprits"]);
    for flag in flags {
        let after = sandbox.run(&format!("perf {INT8} {QUICK} --accuracy {flag}")).exits(0);
        std::fs::copy(variant(&after), sandbox.path("after.onnx")).unwrap();
        assert!(sqnr_on_others(&sandbox, "after.onnx") > sqnr_on_others(&sandbox, "before.onnx") + 0.5, "{flag}");
    }
}

/// Two convolutions on bright pictures. The channels between them differ a hundredfold, which the second one undoes.
fn uneven() -> Builder {
    let mut net = Builder::new("uneven");
    let x = net.input("x", ElementType::F32, dims![1, 8, 8, 8]);
    let mut random = fastrand::Rng::with_seed(5);
    let size = |channel: u64| if channel == 0 { 30.0 } else { 0.3 };
    let first = Vec::from_iter((0..8 * 72).map(|index| (random.f32() - 0.45) * size(index / 72)));
    let second = Vec::from_iter((0..8 * 72).map(|index| (random.f32() - 0.5) / size(index / 9 % 8)));
    let [first, second] = [("first", first), ("second", second)].map(|(name, it)| net.floats(name, &[8, 8, 3, 3], &it));
    let x = net.node("Conv", "/a/Conv", &[&x, &first]);
    let x = net.node("Relu", "/a/Relu", &[&x]);
    let y = net.node("Conv", "/b/Conv", &[&x, &second]);
    net.output(&y, ElementType::F32, dims![1, 8, 4, 4]);
    net
}

#[test]
fn free_steps_are_taken_in_any_command_where_they_help() {
    let sandbox = with_python();
    uneven().save(sandbox.path("net.onnx")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for (folder, index) in
        ["samples", "others"].into_iter().flat_map(|folder| (0..24).map(move |index| (folder, index)))
    {
        let values = Vec::from_iter((0..512).map(|_| 1.0 + random.f32()));
        sandbox.write(format!("{folder}/{index}.npy"), npy(&[1, 8, 8, 8], &values));
    }
    let report = sandbox.run(&format!("fix {INT8} --ep cpu --save out.onnx")).exits(0).json();
    let steps = items(&report["fix"]["steps"]);
    let is_kept = |code: &str| steps.iter().any(|step| step["code"] == code && step["kept"] == true);
    assert!(is_kept("correct_biases") && is_kept("even_channels"), "{steps:?}");
    let plain_db = steps[0]["sqnr_db"].as_f64().unwrap();
    std::fs::copy(variant(&sandbox.run(&format!("perf {INT8} {QUICK}")).exits(0)), sandbox.path("perf.onnx")).unwrap();
    for file in ["out.onnx", "perf.onnx"] {
        assert!(sqnr_on_others(&sandbox, file) > plain_db + 6.0, "{file}: {steps:?}");
    }
}
