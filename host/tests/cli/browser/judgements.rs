//! The page blames, ranks and sums as the figures warrant.

use serde_json::{Value, json};
use wmk_testkit::sandbox;

use super::{analyze, draw, operator, save_filter, save_quantized, save_ranks};
use crate::chromium::{self, Browser};

#[test]
fn a_sound_model_has_no_culprit_and_a_broken_one_leads_with_its_outputs() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    save_quantized(&sandbox);
    let diff = |after: &str| {
        sandbox.run(&format!("diff float.onnx {after} --accuracy --rounds 2 --iterations 2 --html page.html")).exits(0)
    };
    diff("sound.onnx").prints("No node adds enough to be at fault");
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    assert_eq!(page.texts("#accuracy .culprit"), [""; 0]);
    assert!(page.text("#accuracy .acquittal").starts_with("No node adds enough to be at fault"));
    assert!(!page.text("main").contains("Wrong outputs") && !page.text("#accuracy").contains("At fault"));

    diff("broken.onnx").prints("but the output");
    page.reload_at("");
    assert_eq!(page.texts("#accuracy .rank"), ["1"]);
    assert_eq!(page.texts("#banner p:first-child b, #overview .verdict .value"), ["Wrong outputs", "✕ Wrong outputs"]);
    assert_eq!(page.text("#depth .card h2"), "Accuracy");
    assert!(page.text("#advice [data-code=accuracy_loss]").contains("/fc/MatMul"));
}

#[test]
fn a_node_whose_sqnr_rises_is_not_said_to_fall() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let culprits = json!([{"tensor": "t", "node": "n", "drop_db": -0.7, "added_noise": 0.001}]);
    let accuracy = json!({"tensors": [{"name": "t", "sqnr_db": 30.0}], "culprits": culprits});
    let mut page = Browser::open(&chromium, &draw(&sandbox, json!({"comparisons": [{"accuracy": accuracy}]})));
    page.click("#accuracy .table button");
    assert!(page.text("#detail").contains("by nothing") && !page.text("body").contains("0.7 dB"));
}

#[test]
fn the_top_advice_of_several_providers_names_the_root_cause() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    save_filter(&sandbox, "filter.onnx");
    let perf = "perf --profile -m filter.onnx --ep cpu --ep qnn:emulator --iterations 1 --warmup 0 --html page.html";
    sandbox.run(perf).exits(0);
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    let card = page.text("#advice [data-code=value_dependent_shapes]");
    assert!(card.contains("starting at /head/NonZero"), "{card}");
    assert_eq!(page.texts("#advice :is([data-code=cpu_fallback], [data-code=dynamic_shapes])"), [""; 0]);
}

#[test]
fn each_noisy_provider_has_its_warning_and_the_fastest_is_named() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let provider = |label: String, ns: u64| {
        let latency = json!({"p50": 3 * ns, "samples": Vec::from_iter((1..=5).map(|run| run * ns))});
        json!({"label": label, "live": {}, "latency_ns": latency})
    };
    let providers =
        |count: u32| Value::from_iter((0..count).map(|at| provider(format!("ep{at}"), 100_u64.pow(at + 1))));
    let model = json!({"name": "someone/tiny-net:onnx/model.onnx"});
    let mut page = Browser::open(&chromium, &draw(&sandbox, json!({"model": model, "profiles": providers(2)})));
    assert_eq!(page.texts("#advice [data-code=noisy_measurement] p b"), ["ep0: ", "ep1: "]);
    assert_eq!(page.text("#providers .fastest"), "ep0 is the fastest: ep1 takes 100 times as long.");
    assert_eq!(page.text("h1"), "someone/tiny-net");
    assert!(page.text("#setup").contains("someone/tiny-net:onnx/model.onnx"));

    draw(&sandbox, json!({"profiles": providers(5)}));
    page.reload_at("");
    assert_eq!(page.text("#advice .also"), "The like holds for ep3, ep4.");

    draw(&sandbox, json!({"profiles": [provider("a".into(), 100), provider("b".into(), 110)]}));
    page.reload_at("");
    assert!(page.text("#providers .fastest").contains("too close to tell apart"));
}

#[test]
fn a_diff_says_what_it_holds_back_as_noise() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let row = |name: &str, change: f64, is_noise: bool| json!({"name": name, "before": {}, "after": {}, "change": change, "within_noise": is_noise});
    let rows = [row("firm", -2e6, false), row("huge", -7e6, true), row("large", -5e6, true)];
    let diff = json!({"comparisons": [{"operators_in": "time_ns", "operators": rows}]});
    let note = Browser::open(&chromium, &draw(&sandbox, diff)).text("#changes .held-back");
    assert!(note.ends_with("2 operators, together -12.0 ms. The largest is huge, at -7.00 ms."), "{note}");
}

#[test]
fn an_operator_has_one_share_in_a_cut_off_list_and_a_search_sums_only_its_matches() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let operators = [operator(0, "/attention/MatMul", "MatMul", 90), operator(1, "/attention/Softmax", "Softmax", 10)];
    let report = json!({"profiles": [{"operators": operators, "unlisted_share": 0.5}]});
    let mut page = Browser::open(&chromium, &draw(&sandbox, report));
    assert_eq!(page.text("#operators td.gauge"), "45.0%");
    assert_eq!(page.text("#hierarchy [aria-label^=MatMul] i"), "90.0 µs · 45.0% of operator time");
    page.reload_at("by=module&search=softmax");
    assert!(page.text("#operators footer").contains("(5.0% of operator time)"), "{}", page.text("#operators footer"));
}

#[test]
fn ranks_wait_by_the_step_and_the_slow_one_is_named() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    save_ranks(&sandbox);
    analyze(&sandbox, &sandbox.path("job"));
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    assert_eq!(page.texts("#ranks th.number"), ["Mean step", "Waiting, a step"]);
    assert_eq!(page.texts("#ranks tr:first-child td.number"), ["1.00 ms", "400 µs"]);
    assert_eq!(page.text("#overview .straggler .value"), "Rank 1");
}

#[test]
fn a_sweep_draws_numbers_in_their_order() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let setting = |context: u32| json!({"values": {"context": context.to_string()}, "latency_ns": {"p50": context}});
    let sweep = json!({"varied": ["context"], "settings": ([16, 512, 64].map(setting))});
    let mut page = Browser::open(&chromium, &draw(&sandbox, sweep));
    assert_eq!(page.texts("#latency text.middle:not(.title, .glyph)"), ["16", "64", "512"]);
    let points = page.eval("[...document.querySelector('#latency .trend').points].map(({ x, y }) => [x, -y])");
    let points: Vec<[f64; 2]> = serde_json::from_value(points).unwrap();
    assert!(points.len() == 3 && points.is_sorted_by(|a, b| a[0] < b[0] && a[1] < b[1]), "{points:?}");
}
