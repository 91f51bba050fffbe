//! `--llm`, on small generated decoders and the real runtimes.

use serde_json::{Value, json};
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Sandbox, finding, items, sandbox};

const VOCABULARY: u64 = 100;
const HEAD: u64 = 16;

fn with_tokens(width: u64) -> (Builder, String) {
    let mut net = Builder::new("decoder");
    let ids = net.input("input_ids", ElementType::I64, dims!["batch_size", "sequence_length"]);
    let table = net.weights("embeddings", &[VOCABULARY, width]);
    let tokens = net.node("Gather", "/embed/Gather", &[&table, &ids]);
    (net, tokens)
}

fn name_outputs(net: &mut Builder, names: &[&str]) {
    net.graph_mut().nodes.last_mut().unwrap().outputs = names.iter().map(|&name| name.into()).collect();
}

/// One head of attention over a cache that a Concat extends, as Optimum exports it.
fn plain_decoder() -> Vec<u8> {
    let (mut net, tokens) = with_tokens(HEAD);
    let past =
        net.input("past_key_values.0.key", ElementType::F32, dims!["batch_size", 1, "past_sequence_length", HEAD]);
    let axis = net.ints("heads_axis", &[1], &[1]);
    let new = net.node("Unsqueeze", "/attn/Unsqueeze", &[&tokens, &axis]);
    net.node_with("Concat", "/attn/Concat", &[&past, &new], [("axis", 2.into())]);
    name_outputs(&mut net, &["present.0.key"]);
    let keys = net.node_with("Transpose", "/attn/Transpose", &["present.0.key"], [("perm", [0, 1, 3, 2].into())]);
    let scores = net.node("MatMul", "/attn/MatMul", &[&new, &keys]);
    let mixed = net.node("MatMul", "/attn/MatMul_1", &[&scores, "present.0.key"]);
    let head = net.weights("head", &[HEAD, VOCABULARY]);
    let logits = net.node("MatMul", "/head/MatMul", &[&mixed, &head]);
    net.output(&logits, ElementType::F32, dims!["batch_size", 1, "sequence_length", VOCABULARY]);
    net.output("present.0.key", ElementType::F32, dims!["batch_size", 1, "total_length", HEAD]);
    net.to_bytes()
}

/// Four heads of GroupQueryAttention over one of keys and values, as onnxruntime-genai's builder writes it.
fn fused_decoder() -> Vec<u8> {
    let (mut net, packed) = with_tokens(6 * HEAD);
    net.opset("com.microsoft", 1);
    let mask = net.input("attention_mask", ElementType::I64, dims!["batch_size", "total_sequence_length"]);
    let cache = |length: &str| dims!["batch_size", 1, length, "kv_cache_dim"];
    let [key, value] = ["key", "value"]
        .map(|part| net.input(&format!("past_key_values.0.{part}"), ElementType::F32, cache("past_sequence_length")));
    let one = net.ints("one", &[1], &[1]);
    let count = net.node_with("ReduceSum", "/mask/ReduceSum", &[&mask, &one], [("keepdims", 0.into())]);
    let last = net.node("Sub", "/mask/Sub", &[&count, &one]);
    let [last, count] = [last, count]
        .map(|it| net.node_with("Cast", &format!("{it}/Cast"), &[&it], [("to", ElementType::I32.0.into())]));
    let heads = [("num_heads", 4.into()), ("kv_num_heads", 1.into())];
    net.node_with("GroupQueryAttention", "/attn/GQA", &[&packed, "", "", &key, &value, &last, &count], heads);
    net.graph_mut().nodes.last_mut().unwrap().domain = "com.microsoft".into();
    name_outputs(&mut net, &["mixed", "present.0.key", "present.0.value"]);
    let head = net.weights("head", &[4 * HEAD, VOCABULARY]);
    let logits = net.node("MatMul", "/head/MatMul", &["mixed", &head]);
    net.output(&logits, ElementType::F32, dims!["batch_size", "sequence_length", VOCABULARY]);
    ["present.0.key", "present.0.value"]
        .iter()
        .for_each(|it| net.output(it, ElementType::F32, cache("total_sequence_length")));
    net.to_bytes()
}

pub fn with_decoders() -> Sandbox {
    let sandbox = sandbox!();
    let config = json!({
        "model": {"context_length": 64, "decoder": {"head_size": HEAD}},
        "search": {"past_present_share_buffer": true},
    });
    sandbox.write("plain/model.onnx", plain_decoder());
    sandbox.write("fused/model.onnx", fused_decoder());
    sandbox.write("fused/genai_config.json", config.to_string());
    sandbox
}

fn perf(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("perf --iterations 2 --warmup 1 --format json {arguments}")).exits(0).json()
}

#[test]
fn each_provider_runs_a_prefill_and_a_decode_step() {
    // Fewer tokens can be too quick for OpenVINO's timer.
    let arguments = "-m plain --llm --prompt-tokens 512 --context 2048 --profile --ep cpu --ep openvino:cpu";
    let report = perf(&with_decoders(), arguments);
    let (profiles, llm) = (items(&report["profiles"]), &report["llm"]);
    let labels: Vec<_> = profiles.iter().map(|profile| &profile["label"]).collect();
    assert_eq!(labels, ["cpu prefill", "cpu decode", "openvino:cpu prefill", "openvino:cpu decode"]);
    for (profile, (new, total)) in profiles.iter().zip([(512, 512), (1, 2049)].repeat(2)) {
        assert_eq!(profile["model"]["macs"], new * HEAD * (2 * total + VOCABULARY));
        let tokens = profile["tokens_per_s"].as_f64().unwrap() * profile["latency_ns"]["p50"].as_f64().unwrap() / 1e9;
        assert!((tokens - new as f64).abs() < 1e-6, "{tokens}");
    }
    assert_eq!(llm["time_to_first_token_ns"], profiles[0]["latency_ns"]["p50"]);
    assert_eq!(llm["tokens_per_s"], profiles[1]["tokens_per_s"]);
    assert_eq!((&llm["cache_bytes"], &llm["shared_buffers"]), (&json!(2048 * HEAD * 4), &json!(false)));
    // The head's weights, and the cache read and written. The embeddings are only looked up.
    assert_eq!(llm["step_bytes"], 4 * HEAD * (VOCABULARY + 2 * 2048));
    assert_eq!(llm["decode_is_memory_bound"], false, "it fits in the CPU's caches");
}

#[test]
fn a_cache_that_grows_is_carried_through_each_step() {
    let sandbox = with_decoders();
    sandbox.write("plain/config.json", json!({"vocab_size": VOCABULARY}).to_string());
    let report = perf(&sandbox, "-m plain --llm --prompt-tokens 4 --ep cpu --precision int8 --accuracy");
    let decode = &report["profiles"][1]["accuracy"];
    assert_eq!(decode["next_tokens"]["count"], 16);
    assert!((30.0..60.0).contains(&decode["outputs"][0]["sqnr_db"].as_f64().unwrap()), "{decode}");
}

#[test]
fn a_genai_folder_gives_the_caches_width_and_shares_its_buffers() {
    let sandbox = with_decoders();
    let report = perf(&sandbox, "-m fused --llm --prompt-tokens 8 --context 20 --profile --ep cpu");
    assert_eq!(
        (&report["llm"]["shared_buffers"], &report["llm"]["cache_bytes"]),
        (&json!(true), &json!(2 * 20 * HEAD * 4))
    );
    let decode = &report["profiles"][1];
    let attention = items(&decode["operators"]).iter().find(|it| it["op_type"] == "GroupQueryAttention").unwrap();
    assert_eq!(attention["macs"], 2 * 4 * HEAD * 21);
    // In heads: the packed input, the whole cache, the result and the cache's one new row. Then two lengths.
    assert_eq!(attention["efficiency"]["bytes"], 4 * (HEAD * (6 + 2 * 21 + 4 + 2) + 2));
    assert!(finding(decode, "separate_cache_buffers").is_none());

    let text = sandbox.run("analyze artifacts/profiling_report.json").exits(0);
    text.prints("to the first token")
        .prints("tokens/s")
        .prints("updated in place")
        .prints("KV cache: 2 x f32[1x1x21x16]");
}

#[test]
fn a_cache_that_cannot_be_shared_as_the_config_asks_is_said_to_be_copied() {
    let sandbox = with_decoders();
    std::fs::copy(sandbox.path("fused/genai_config.json"), sandbox.path("plain/genai_config.json")).unwrap();
    let report = perf(&sandbox, "-m plain --llm --ep cpu");
    assert!(finding(&report["profiles"][1], "separate_cache_buffers").is_some());
    // The defaults yield to the model's 64 positions.
    assert_eq!((&report["llm"]["prompt_tokens"], &report["llm"]["context"]), (&json!(64), &json!(63)));
}

#[test]
fn without_the_flag_a_model_with_a_cache_gets_a_hint() {
    let report = perf(&with_decoders(), "-m fused --ep cpu");
    assert!(finding(&report["profiles"][0], "kv_cache").unwrap()["advice"].as_str().unwrap().contains("--llm"));
    assert_eq!((&report["llm"], &report["model"]["dims"]["kv_cache_dim"]), (&Value::Null, &json!(HEAD)));
}

#[test]
fn lengths_and_models_that_do_not_suit_are_refused() {
    let sandbox = with_decoders();
    sandbox.write("encoder.onnx", wmk_onnx::samples::token_net().to_bytes());
    sandbox.run("perf -m encoder.onnx --llm --ep cpu").exits(2).says("no KV cache");
    sandbox.run("perf -m fused --llm --context 64 --ep cpu").exits(2).says("Use --context 63 or less");
    sandbox.run("perf -m fused --llm --prompt-tokens 65 --ep cpu").exits(2).says("positions for 64 tokens");
    sandbox.run("perf -m fused --llm --dim sequence_length=3 --ep cpu").exits(2).says("two values");
    sandbox.run("perf -m fused --context 8 --ep cpu").exits(2).says("--llm");
}

#[test]
fn an_error_from_a_run_lists_the_guessed_dimensions() {
    let sandbox = with_decoders();
    std::fs::remove_file(sandbox.path("fused/genai_config.json")).unwrap();
    sandbox.run("perf -m fused --llm --ep cpu").exits(4).says("kv_cache_dim=64");
}

#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn check_compiles_both_phases_and_a_cache_that_grows_is_not_whole() {
    let report = with_decoders().run("check -m plain --llm --target snapdragon-x-elite --format json").exits(0).json();
    let phases: Vec<_> = items(&report["profiles"]).iter().map(|profile| &profile["phase"]).collect();
    assert_eq!(phases, ["prefill", "decode"]);
    assert_eq!((&report["llm"]["context"], &report["llm"]["tokens_per_s"]), (&json!(128), &Value::Null));
    let fits: Vec<_> = items(&report["profiles"]).iter().map(|profile| &profile["compiled"]["fit"]).collect();
    assert_eq!(fits, ["whole", "split"]);
    assert_eq!(report["llm"]["can_generate"], false);
    let message = finding(&report["profiles"][1], "growing_cache").unwrap()["message"].as_str().unwrap();
    assert!(message.contains("a cache of 128 tokens and returns one of 129"), "{message}");
}
