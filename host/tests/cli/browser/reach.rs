//! Everything in a report can be reached from its page.

use serde_json::json;
use wmk_testkit::{items, sandbox};

use super::{analyze, draw, kernel_trace, operator, table_names, timeline_range};
use crate::chromium::{self, Browser};

#[test]
fn search_takes_globs_and_looks_inside_groups_and_advice_opens_its_operators() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let names = [("/layer.1/attn/q", "MatMul"), ("/layer.11/attn/k", "MatMul"), ("/layer.1/mlp/turn", "Transpose")];
    let mut operators =
        Vec::from_iter((0..).zip(names).map(|(id, (name, kind))| operator(id, name, kind, 900 - 100 * u64::from(id))));
    operators[2]["role"] = json!("layout");
    let profile = json!({"runs": {"measured": 20}, "operators": operators});
    let mut page = Browser::open(&chromium, &draw(&sandbox, json!({"profiles": [profile]})));
    let searches: [(&str, &[usize]); 6] = [
        ("*LAYER.1/*", &[0, 2]),
        ("/layer.?/attn/?", &[0]),
        ("mat*", &[0, 1]),
        ("attn*", &[]),
        ("layer.11.attn", &[1]),
        ("matmul /q", &[0]),
    ];
    for (query, found) in searches {
        page.search(query);
        assert_eq!(table_names(&mut page), Vec::from_iter(found.iter().map(|&index| names[index].0)), "{query}");
    }
    page.search("*attn/k");
    page.click("#operators [data-value=type]");
    assert_eq!(
        (table_names(&mut page), page.text("#operators .partly")),
        (vec!["MatMul".into()], "1 of 2 match".into())
    );
    page.click("#operators [data-value=module]");
    assert_eq!(table_names(&mut page), ["layer.11/attn"]);

    page.click("#advice [data-code=layout_changes] .about button");
    assert_eq!(page.text("#detail h2"), "/layer.1/mlp/turn");
}

#[test]
fn a_gap_far_from_the_window_opens_in_the_timeline() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let start = |index: u64| 1000 + index * 2000 + if index > 19_000 { 3_000_001_000 } else { 0 };
    let kernel = |index: u64| (1, format!("kernel_{}", index % 7), start(index), 2000);
    analyze(&sandbox, &kernel_trace(&sandbox, "1_kernel_trace.csv", (0..20_000).map(kernel)));
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    let gap = [38_002_000.0, 3_038_003_000.0];
    assert!(timeline_range(&mut page)[1] < gap[0]);
    page.click("#gaps button");
    let [from, to] = timeline_range(&mut page);
    assert!(from < gap[0] && gap[1] < to, "{from} to {to}");
    assert_eq!(page.texts(".event dd")[1], "3.038003000 s", "the kernel after the gap is selected");
    page.eval("document.querySelector('#timeline .tracks').focus()");
    page.press("ArrowRight");
    let [left, top, width, _] = page.bounds("#timeline .tracks");
    page.drag([left + width / 2.0, top + 14.0], 0.0);
    assert_eq!(page.texts(".event dd")[1], "3.038003000 s", "so it is by a click on the gap");

    page.reload_at("range=3038003001,3038013000");
    page.eval("document.querySelector('#timeline .tracks').focus()");
    page.press("ArrowRight");
    assert_eq!(page.texts(".event dd")[1], "3.038005000 s", "a start has every digit");
}

#[test]
fn the_last_of_many_profiles_has_its_summary_and_its_timeline() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    for capture in 0..10 {
        let kernel = |index: u64| (1, format!("of_{capture}"), 1000 + index * 9000, 100);
        kernel_trace(&sandbox, &format!("job/{capture}/1_kernel_trace.csv"), (0..3).map(kernel));
    }
    let report = analyze(&sandbox, &sandbox.path("job"));
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    page.click("#overview .more");
    assert_eq!(page.texts("#overview .summary").len(), items(&report["profiles"]).len());
    page.click("#overview .summary:last-child button");
    assert_eq!(page.text("#top .name"), "of_9");
    assert_eq!(page.text("#summary .verdict .value"), "Host-bound");
    assert_eq!(page.text("#timeline header .note"), "3 events");
}

#[test]
fn a_diff_has_an_overall_verdict_gates_and_a_table_to_search_and_group() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let row = |name: &str, op_type: &str, change: f64, within_noise: bool| {
        let side = |cost: f64| json!({"operators": [name], "op_type": op_type, "measure": "time_ns", "cost": cost});
        let (module, _) = name.split_once('/').unwrap();
        json!({"name": name, "module": module, "before": side(1e3), "after": side(1e3 + change), "change": change, "within_noise": within_noise})
    };
    let rows = [row("a/fc", "Gemm", 900.0, false), row("b/fc", "Gemm", -200.0, false), row("b/act", "Relu", 5.0, true)];
    let comparison = |verdict: &str| json!({"after": {"label": verdict}, "verdict": verdict, "operators_in": "time_ns", "operators": rows});
    let gates = ["failed", "not_judged", "passed"].map(|status| json!({"name": "--fail-on", "status": status}));
    let diff =
        json!({"verdict": "slower", "gates": gates, "comparisons": [comparison("faster"), comparison("slower")]});
    let mut page = Browser::open(&chromium, &draw(&sandbox, diff));
    assert_eq!(page.text(".overall .value"), "▲ Slower");
    assert_eq!(page.texts("#gates b"), ["✕ Failed", "? Not judged", "✓ Passed"]);
    assert_eq!(page.texts("#changes .minor .wide, #changes .chip"), ["b/act", "within noise"]);
    page.click("#changes [data-value=type]");
    assert_eq!(page.texts("#changes td b"), ["+700 ns", "+5 ns"]);
    page.click("#changes [data-value=module]");
    page.search("relu");
    assert_eq!((table_names(&mut page), page.text("#changes td b")), (vec!["b".into()], "−195 ns".into()));
    page.click("#changes tbody tr");
    assert_eq!(page.texts("#detail .table .name"), ["b/fc", "b/act"]);
}
