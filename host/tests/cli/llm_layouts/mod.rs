//! Language models in the layouts that are made for NPUs: their caches, their text, `--precision` and `wmk fix --llm`.

mod models;

use serde_json::{Value, json};
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Sandbox, finding, items, sandbox};

use self::models::{HEAD, Layout, WIDTH, WINDOW};
use crate::precision::with_python;

const QUICK: &str = "--llm --iterations 2 --warmup 1 --format json";
/// One token's keys and values in one layer.
const ROW_BYTES: u64 = 2 * 2 * HEAD * 4;

fn with_model(layout: Layout) -> Sandbox {
    let sandbox = sandbox!();
    models::write(&sandbox, "model", layout);
    sandbox
}

/// Also has the folder `staged`, with chunks of 8 tokens and room for 64.
fn with_pipeline(layout: Layout) -> (Sandbox, Value) {
    let sandbox = with_model(layout);
    let line = "fix --llm -m model --ep cpu --prompt-tokens 8 --context 64 --save staged --format json";
    let report = sandbox.run(line).exits(0).json();
    (sandbox, report)
}

fn perf(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("perf {QUICK} {arguments}")).exits(0).json()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn column<'a>(rows: &'a Value, pointer: &str) -> Vec<&'a Value> {
    items(rows).iter().map(|row| row.pointer(pointer).unwrap_or(&Value::Null)).collect()
}

fn worst_db(profiles: &Value) -> f64 {
    column(profiles, "/accuracy/outputs/0/sqnr_db").into_iter().map(number).fold(f64::MAX, f64::min)
}

#[test]
fn openvino_attends_to_the_prompt_and_to_the_cache() {
    let options = "--ep openvino:cpu --ep-options INFERENCE_PRECISION_HINT=f32 --prompt-tokens 12 --accuracy";
    let report = perf(&with_model(Layout::default()), &format!("-m model {options}"));
    assert_eq!(column(&report["profiles"], "/accuracy/next_tokens/count"), [12, 16]);
    assert!(worst_db(&report["profiles"]) > 80.0, "{report}");
}

#[test]
fn the_rows_of_a_cache_that_are_not_in_use_blame_no_node() {
    let (sandbox, _) = with_pipeline(Layout::default());
    let report = perf(&sandbox, "-m staged --ep openvino:cpu --prompt-tokens 20 --accuracy");
    let decode = &report["profiles"][3];
    assert!(!items(&decode["accuracy"]["tensors"]).is_empty());
    assert!(finding(decode, "accuracy_loss").is_none(), "{}", decode["findings"]);
}

#[test]
fn a_sliding_window_holds_only_its_rows_and_some_slack() {
    let sandbox = with_model(Layout { slides: true, ..Layout::default() });
    for (context, window_rows) in [(4, 4), (200, WINDOW + 16)] {
        let report = perf(&sandbox, &format!("-m model --ep cpu --prompt-tokens 4 --context {context}"));
        assert_eq!(report["llm"]["cache_bytes"], (context + window_rows) * ROW_BYTES);
    }
}

#[test]
fn a_hybrids_state_is_no_context_and_its_cache_is_still_shared() {
    let sandbox = with_model(Layout { is_hybrid: true, ..Layout::default() });
    let llm = &perf(&sandbox, "-m model --ep cpu --prompt-tokens 100")["llm"];
    assert_eq!(llm["cache_bytes"], 2 * 100 * ROW_BYTES + WIDTH * 2 * 4);
    assert_eq!(llm["shared_buffers"], true);
}

#[test]
fn a_pipelines_stages_and_chunks_add_up_to_its_phases() {
    let (sandbox, _) = with_pipeline(Layout::default());
    let report = perf(&sandbox, "-m staged --ep cpu --prompt-tokens 20 --context 30");
    let (profiles, llm) = (&report["profiles"], &report["llm"]);
    let labels = ["cpu embeddings prefill", "cpu prefill", "cpu embeddings decode", "cpu decode"];
    assert_eq!(column(profiles, "/label"), labels);
    assert_eq!(column(profiles, "/stage/runs"), [3, 3, 1, 1]);
    let times: Vec<f64> = column(profiles, "/latency_ns/p50").into_iter().map(number).collect();
    let is_near = |value: &Value, expected: f64| (number(value) / expected - 1.0).abs() < 1e-9;
    assert!(is_near(&llm["time_to_first_token_ns"], 3.0 * (times[0] + times[1])), "{report}");
    assert!(is_near(&llm["tokens_per_s"], 1e9 / (times[2] + times[3])), "{report}");
    assert!(is_near(&profiles[1]["stage"]["share"], times[1] / (times[0] + times[1])), "{report}");
    assert_eq!([&llm["capacity"], &llm["cache_bytes"]], [64, 2 * 30 * ROW_BYTES]);

    sandbox.run("perf --llm -m staged --ep cpu --context 64").exits(2).says("Use --context 63 or less");
    sandbox.run("perf -m staged/decode.onnx --ep cpu --iterations 1").exits(0);
    std::fs::remove_file(sandbox.path("staged/decode.onnx")).unwrap();
    sandbox.run("perf --llm -m staged --ep cpu").exits(2).says("lists the stage `decode.onnx`");
    sandbox.write("staged/genai_config.json", "{,}");
    sandbox.run("perf --llm -m staged --ep cpu").exits(2).says("Mend that file");
}

#[test]
fn a_prefill_file_and_a_decode_file_are_both_run() {
    let (sandbox, _) = with_pipeline(Layout::default());
    for name in ["genai_config.json", "embeddings.onnx"] {
        std::fs::remove_file(sandbox.path("staged").join(name)).unwrap();
    }
    let report = perf(&sandbox, "-m staged --ep cpu --prompt-tokens 16");
    assert_eq!(column(&report["profiles"], "/component"), ["prefill", "decode"]);
    assert_eq!(report["llm"]["prompt_chunks"], 2);
}

#[test]
fn a_sweep_gives_both_phases_of_each_setting() {
    let (sandbox, _) = with_pipeline(Layout::default());
    let sweep =
        sandbox.run(&format!("sweep {QUICK} -m staged --ep cpu --vary context=8,60 --rounds 2")).exits(0).json();
    for setting in items(&sweep["settings"]) {
        let step_ns = 1e9 / number(&setting["tokens_per_s"]);
        assert!((step_ns / number(&setting["latency_ns"]["p50"]) - 1.0).abs() < 1e-3, "{setting}");
        assert!(number(&setting["time_to_first_token_ns"]) > 0.0);
    }
    sandbox.run(&format!("diff {QUICK} staged staged --ep cpu --rounds 2 --min-agreement 90")).exits(0);
}

#[test]
fn a_fixed_window_gives_the_originals_logits_through_chunks_and_steps() {
    let (_, report) = with_pipeline(Layout { slides: true, ..Layout::default() });
    let step = &report["fix"]["steps"][0];
    assert_eq!(step["code"], "fix_cache");
    assert!(number(&step["sqnr_db"]) > 100.0, "{step}");
}

#[test]
fn a_cache_that_is_lost_shows_in_the_decode_steps_and_their_text() {
    let sandbox = with_python();
    models::write(&sandbox, "model", Layout::default());
    models::write(&sandbox, "broken", Layout { forgets: true, ..Layout::default() });
    // Two tokens fit the broken model's window, so only its later steps can differ.
    sandbox.write("lines.txt", "w5 w7\nw9 w3\n");
    let line = format!("diff {QUICK} model broken --ep cpu --rounds 2 --input-data lines.txt --min-agreement 90");
    let diff = sandbox.run(&line).exits(1).json();
    let [prefill, decode] = column(&diff["comparisons"], "/accuracy/next_tokens")[..] else { panic!("{diff}") };
    assert_eq!([&prefill["count"], &decode["count"]], [4, 32]);
    assert!(number(&prefill["kl_divergence"]) < 1e-9 && number(&decode["kl_divergence"]) > 0.1, "{diff}");
    let text = &decode["texts"][1];
    assert_eq!(text["prompt"], "w9 w3");
    assert_ne!(text["reference"], text["candidate"]);
    assert_eq!(perf(&sandbox, "-m model --ep cpu --input-data lines.txt")["llm"]["prompt_tokens"], 2);
}

#[test]
fn only_the_weights_are_quantised_and_each_bit_gains_six_decibels() {
    let sandbox = with_model(Layout::default());
    let [int4, int8] = ["int4", "int8"].map(|precision| {
        let report = perf(&sandbox, &format!("-m model --ep cpu --prompt-tokens 8 --accuracy --precision {precision}"));
        assert_eq!(report["model"]["precision"], precision);
        worst_db(&report["profiles"])
    });
    assert!(int4 > 8.0 && int8 > int4 + 15.0, "{int4} {int8}");
    let kept = perf(&sandbox, "-m model --ep cpu --accuracy --precision int4 --keep *=fp32");
    assert_eq!(worst_db(&kept["profiles"]), 200.0);
}

#[test]
fn int4_takes_a_gemm_with_its_bias_and_a_tied_matrix_of_any_size() {
    let mut net = Builder::new("dense");
    let x = net.input("x", ElementType::F32, dims![3, 40]);
    let (weights, bias) = (net.weights("weights", &[50, 40]), net.floats("bias", &[50], &[0.3; 50]));
    let hidden = net.node_with("Gemm", "", &[&x, &weights, &bias], [("transB", 1.into())]);
    let table = net.weights("table", &[7, 50]);
    let tied = net.node("Transpose", "", &[&table]);
    let y = net.node("MatMul", "", &[&hidden, &tied]);
    net.output(&y, ElementType::F32, dims![3, 7]);
    let sandbox = sandbox!();
    sandbox.write("dense.onnx", net.to_bytes());
    let line = "perf -m dense.onnx --ep cpu --iterations 1 --precision int4 --accuracy --profile --format json";
    let report = sandbox.run(line).exits(0).json();
    let types = column(&report["profiles"][0]["operators"], "/op_type");
    assert_eq!(types.iter().filter(|&&op_type| op_type == "MatMulNBits").count(), 2);
    assert!((17.0..30.0).contains(&worst_db(&report["profiles"])), "{report}");
}

#[test]
fn amds_operators_are_said_to_need_its_provider() {
    let mut net = Builder::new("amd");
    net.opset("com.ryzenai", 1);
    let x = net.input("x", ElementType::F32, dims![1, 4]);
    let y = net.node("SSMLP", "mlp", &[&x]);
    net.graph_mut().nodes[0].domain = "com.ryzenai".into();
    net.output(&y, ElementType::F32, dims![1, 4]);
    let sandbox = sandbox!();
    sandbox.write("amd.onnx", net.to_bytes());
    sandbox.run("perf -m amd.onnx --ep cpu").exits(3).says("RyzenAILightExecutionProvider");
}

#[test]
fn fix_refuses_what_it_cannot_stage_and_saves_nothing() {
    let sandbox = with_model(Layout { is_hybrid: true, ..Layout::default() });
    models::write(&sandbox, "plain", Layout::default());
    sandbox.run("fix --llm -m model --ep cpu --save out").exits(2).says("hybrid");
    sandbox.run("fix --llm -m plain --ep cpu --save out --context 300").exits(2).says("to 256");
    sandbox.run("fix --llm -m plain --ep cpu --save out.onnx").exits(2).says("takes a folder");
    sandbox.run("fix --llm -m plain --ep cpu --save plain").exits(2).says("would replace");
    assert!(!sandbox.path("out/genai_config.json").exists());
}

#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn attention_needs_an_option_and_fix_saves_a_folder_that_is_whole_and_safe_in_fp16() {
    const CHIP: &str = "--llm --target snapdragon-x-elite --format json";
    let sandbox = with_model(Layout { is_loud: true, ..Layout::default() });
    let before = sandbox.run(&format!("check {CHIP} -m model --prompt-tokens 8")).exits(0).json();
    let causes = column(&before["profiles"][1]["placement"]["causes"], "/code");
    assert!(causes.contains(&&json!("needs_option")), "{causes:?}");

    let line = format!("fix {CHIP} -m model --prompt-tokens 8 --context 32 --min-agreement 90 --save npu");
    let report = sandbox.run(&line).exits(0).json();
    let steps = ["rewrite_operator", "rescale_residuals", "fix_cache", "set_option"];
    assert_eq!(column(&report["fix"]["steps"], "/code"), steps);
    assert!(worst_db(&report["profiles"]) > 30.0, "{report}");

    let after = sandbox.run(&format!("check {CHIP} -m npu --require-accelerator")).exits(0).json();
    assert_eq!(column(&after["profiles"], "/placement/partitions"), [1, 1]);
    assert!(finding(&after["profiles"][1], "config_applied").is_some());
    assert_eq!(after["llm"]["can_generate"], true);
}
