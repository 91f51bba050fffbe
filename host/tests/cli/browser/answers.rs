//! The pages of `check`, `--llm`, pipelines, `--accuracy` and `sweep`.

use serde_json::{Value, json};
use wmk_testkit::sandbox;

use super::{draw, operator};
use crate::chromium::{self, Browser};

#[test]
fn a_check_has_a_line_for_each_target_and_one_table_of_causes() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let target = |name: &str, compiled: Value, placement: Value| json!({"label": name, "target": name, "device": {"kind": "npu"}, "compiled": compiled, "placement": placement});
    let on_npu = |nodes: u64| json!([{"device": "npu", "nodes": nodes}]);
    let cause = json!({
        "code": "value_dependent_shapes", "message": "Shapes follow values.", "advice": "Cut the model.", "roots": ["/dp/NonZero"],
        "nodes": 2, "macs_share": 0.25, "op_types": ["Conv"], "modules": ["dec"], "members": ["/dec/a", "/dec/b"],
    });
    let fallbacks = ["/dec/a", "/dec/b"].map(|name| json!({"name": name, "op_type": "Conv", "cause": "dynamic_shape"}));
    let cut = json!({"tensors": ["/flow/out"], "is_after": true, "node": "/dec/a", "macs_share": 0.7});
    let placement =
        json!({"partitions": 3, "devices": on_npu(9), "fallbacks": fallbacks, "causes": [cause], "cut": cut});
    let split = target("split", json!({"fit": "split", "binary_bytes": 2_000_000}), placement);
    let mut whole = target("whole", json!({"fit": "whole"}), json!({"partitions": 1, "devices": on_npu(126)}));
    (whole["device"]["simulated"], whole["latency_ns"]) = (json!(true), json!({"mean": 1.5e6}));
    let refused = target("refused", json!({"fit": "refused", "refusal": "Rank 6 is too high."}), Value::Null);
    let mut page = Browser::open(&chromium, &draw(&sandbox, json!({"profiles": [split, whole, refused]})));

    assert_eq!(page.texts(".fit .value"), ["◐ Split", "✓ Whole on the NPU", "✕ Refused"]);
    assert_eq!(page.texts(".fit .note")[..2], ["2 nodes on the CPU, 3 partitions", "all 126 nodes, 1 partition"]);
    assert_eq!(
        (page.texts(".latency .value"), page.texts("#banner b")),
        (vec!["≈ 1.50 ms".into()], vec!["Simulated".into()])
    );
    assert_eq!(page.texts(".causes td")[1..], ["Conv", "2", "25.0%", "dec"]);
    assert_eq!(page.texts("[data-code=cpu_fallback], [data-code=split_graph], [data-code=dynamic_shapes]"), [""; 0]);
    assert_eq!(page.texts("#placement .names bdi"), ["/flow/out"]);
    assert!(page.text("#setup").contains("Compiled size2.00 MB"));
    page.click(".causes button");
    assert_eq!(page.texts("#detail .names bdi"), ["/dp/NonZero", "/dec/a", "/dec/b", "dec"]);
    page.click("#overview .summary:last-child button");
    assert_eq!(page.text("#placement .refusal"), "Rank 6 is too high.");
}

#[test]
fn an_llm_leads_with_its_phases_and_a_pipeline_shows_each_model() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let phase = |phase: &str, slowest: &str| {
        let operators = [operator(0, slowest, "MatMul", 9)];
        json!({"label": phase, "phase": phase, "latency_ns": {"p50": 4e7}, "operators": operators})
    };
    let llm = json!({"prompt_tokens": 128, "weight_bytes": 90_000_000, "cache_bytes": 5_000_000, "step_bytes": 80_000_000, "memory_gb_per_s": 2.5});
    let report = json!({"llm": llm, "profiles": [phase("prefill", "mlp"), phase("decode", "lm_head")]});
    let mut page = Browser::open(&chromium, &draw(&sandbox, report));
    assert_eq!(page.texts("#llm .value"), ["40.0 ms", "25.0", "90.0 MB", "5.00 MB"]);
    assert_eq!(page.texts("#llm .name"), ["mlp", "lm_head"]);
    assert!(page.text("#llm .limit").contains("Memory traffic holds it back"));
    assert_eq!(page.texts("#overview .latency .rate"), ["3200 tokens/s", "25.0 tokens/s"]);

    let component = |name: &str| json!({"label": name, "component": name, "model": {"name": format!("{name}.onnx")}});
    draw(&sandbox, json!({"profiles": [component("encoder"), component("decoder")]}));
    page.reload_at("profile=1");
    assert_eq!(page.text("h1"), "encoder + decoder");
    assert!(page.text("#setup").contains("Filedecoder.onnx"));
}

#[test]
fn sqnr_is_drawn_along_the_graph_and_a_culprit_opens() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let tensor =
        |(index, db): (usize, f64)| json!({"name": format!("t{index}"), "node": format!("n{index}"), "sqnr_db": db});
    let accuracy = json!({
        "outputs": [{"name": "logits", "sqnr_db": -200.0}],
        "tensors": Value::from_iter([200.0, 40.0, 6.0, 8.0, -200.0].into_iter().enumerate().map(tensor)),
        "culprits": [{"tensor": "t2", "node": "n2", "drop_db": 34.0, "added_noise": 0.25, "cause": "clipping", "advice": "Recalibrate."}],
    });
    let mut fused = operator(0, "fused", "Conv", 5);
    fused["source_nodes"] = json!(["n2"]);
    let mut page =
        Browser::open(&chromium, &draw(&sandbox, json!({"profiles": [{"accuracy": accuracy, "operators": [fused]}]})));
    assert_eq!(page.texts("#accuracy td")[..2], ["logits", "NaN or infinite"]);
    let centres = page.eval(
        "[...document.querySelectorAll('#accuracy circle')].map((it) => [it.cx.baseVal.value, it.cy.baseVal.value])",
    );
    let centres: Vec<[f64; 2]> = serde_json::from_value(centres).unwrap();
    assert!([0, 1, 3, 2, 4].map(|index| centres[index][1]).is_sorted(), "a higher SQNR is drawn higher");
    assert_eq!(centres[5], centres[2], "the culprit is marked on its tensor");
    page.click("#accuracy .target");
    assert!(page.text("#detail").contains("Recalibrate."));
    page.click("#detail .link");
    assert_eq!(page.text("#detail h2"), "fused");

    draw(&sandbox, json!({"comparisons": [{"accuracy": accuracy}]}));
    page.reload_at("");
    page.click("#accuracy .table:last-child button");
    assert_eq!(page.texts("#detail h2, #detail .chip"), ["n2", "Clipping"]);
}

#[test]
fn a_sweep_charts_its_settings_and_calls_a_tie() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let setting = |batch: u32, ep: &str, ms: f64| {
        let latency = json!({"p50": ms * 1e6, "low": ms * 0.9e6, "high": ms * 1.1e6});
        let (values, command) =
            (json!({"batch": batch.to_string(), "ep": ep}), format!("wmk perf --batch {batch} --ep {ep}"));
        json!({"values": values, "command": command, "latency_ns": latency, "samples_per_s": f64::from(batch) * 1e3 / ms, "device": {"emulated": ep == "qnn"}})
    };
    let failed = json!({"values": {"batch": "8", "ep": "cpu"}, "failure": "out of memory\nUse a smaller batch."});
    let settings =
        [setting(1, "cpu", 10.0), setting(2, "cpu", 10.5), setting(4, "cpu", 16.0), failed, setting(1, "qnn", 900.0)];
    let sweep = json!({"varied": ["batch", "ep"], "best": [0, 1], "best_throughput": [2], "interrupted": true, "settings": settings});
    let mut page = Browser::open(&chromium, &draw(&sandbox, sweep));
    assert_eq!(page.texts(".best .value"), ["10.0 ms", "250"]);
    assert_eq!(page.texts(".best .note"), ["A tie: 2 settings can't be told apart", ""]);
    assert_eq!(page.texts("#overview .command")[1], "wmk perf --batch 4 --ep cpu");
    assert_eq!(page.texts("#banner b"), ["Interrupted"]);
    let marks = ["#latency .target", "#latency .whisker", "#latency .ring", "#throughput .ring"];
    assert_eq!(marks.map(|mark| page.texts(mark).len()), [3, 3, 2, 1], "failed and emulated settings aren't drawn");
    assert_eq!(page.texts("#settings .remarks")[4..], ["failedout of memory", "emulated"]);
    page.click("#throughput .target:last-child");
    assert_eq!(page.text("#detail h2"), "batch=4 ep=cpu");
}

#[test]
fn a_fix_shows_its_steps_and_the_trade_with_the_saved_trial_ringed() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let steps = json!([
        {"code": "lower_rank", "nodes": ["/<b>a</b>"], "kept": true, "sqnr_db": 200, "message": "from split to whole"},
        {"code": "cast_around", "message": "it gains nothing by itself"},
    ]);
    let trial =
        |share: f64, db: f64| json!({"title": "t", "raised_macs_share": share, "sqnr_db": db, "kept": db == 35.0});
    let held_out = json!({"samples": 48, "outputs": [{"name": "logits", "sqnr_db": 36.5}]});
    let quantized = json!({"trials": [trial(0.0, 30.0), trial(0.2, 35.0), trial(0.9, 40.0)], "held_out": held_out});
    let fix = json!({"steps": steps, "saved": ["out.onnx"], "quantized": [quantized]});
    let mut page = Browser::open(&chromium, &draw(&sandbox, json!({"fix": fix, "profiles": [{"label": "cpu"}]})));
    assert_eq!(page.texts("#fix .chip"), ["kept", "dropped"]);
    assert_eq!((page.texts("#trade .dot").len(), page.texts("#trade .ring").len()), (3, 1));
    assert!(page.text("#trade").contains("On 48 held-out samples, on the CPUlogits36.5 dB"), "{}", page.text("#trade"));
    page.click("#fix button.link");
    assert_eq!(page.texts("#detail .names bdi"), ["/<b>a</b>"]);
}
