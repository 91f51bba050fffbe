//! No figure misleads: each has its right name, and each share names its whole.

use serde_json::{Value, json};
use wmk_testkit::{Outcome, items, sandbox};

use super::{analyze, assert_shows, draw, operator, plugin_sample, table_names};
use crate::chromium::{self, Browser};

#[test]
fn a_ranking_metric_is_never_called_time_or_cycles() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let mut command = sandbox.command("analyze --rank-by dram_read_bytes --format json --html page.html".split(' '));
    let report = Outcome::of(command.arg(plugin_sample("qnn/samples/qhas.json"))).exits(0).json();
    let first = &report["profiles"][0]["operators"][0];
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    assert_eq!(page.text("#top h2"), "Highest in dram_read_bytes");
    assert_eq!(page.text("#operators [data-key=share]"), "Share of dram_read_bytes");
    assert!(page.text("#overview .verdict .caption").ends_with("highest in dram_read_bytes"));
    assert_shows(&page.text("#top .share"), &first["share"]);
    page.click("#top .bar");
    assert_eq!(page.texts("#detail .tiles .caption")[1], "Of dram_read_bytes");
    let text = page.texts("#overview, #top, #types, #operators").concat();
    for wrong in ["Slowest", "Costliest", "of operator cycles", "of operator time"] {
        assert!(!text.contains(wrong), "{wrong}");
    }
}

#[test]
fn a_shape_group_lists_each_operator_that_was_called_with_its_shapes() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let call = |(index, (name, size, duration)): (usize, (&str, u64, u64))| {
        let args =
            json!({"op_name": "Relu", "provider": "CPUExecutionProvider", "input_type_shape": [{"float": [size]}]});
        let name = format!("{name}_kernel_time");
        json!({"cat": "Node", "name": name, "ph": "X", "pid": 1, "tid": 1, "ts": index * 100, "dur": duration, "args": args})
    };
    let calls = [("both", 64, 90), ("both", 8, 9), ("small", 8, 5), ("both", 2, 1)];
    let capture = sandbox.write("profile.json", Value::from_iter(calls.into_iter().enumerate().map(call)).to_string());
    analyze(&sandbox, &capture);
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    page.click("#operators [data-value=shape]");
    assert_eq!(table_names(&mut page), ["Relu [64]", "Relu [8]", "Relu [2]"]);
    for (row, members) in [&["both"][..], &["both", "small"], &["both"]].into_iter().enumerate() {
        page.click(&format!("#operators tbody tr:nth-child({})", row + 1));
        assert_eq!(page.texts("#detail .table .name"), members);
    }
}

#[test]
fn shares_name_their_wholes_and_a_gap_is_not_blamed_on_a_sliver() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let gap =
        |overlap: u64| json!({"duration_ns": 50_000, "host_calls": [{"name": "hipMalloc", "overlap_ns": overlap}]});
    let scope = |name: &str, depth: u32, total: u64| json!({"name": name, "depth": depth, "total": total});
    let parts = ["operators", "unaccounted"].map(|kind| json!({"kind": kind, "time_ns": 100_000, "share": 0.5}));
    let profile = json!({
        "runs": {"measured": 1},
        "operators": [operator(0, "conv", "Conv", 80), operator(1, "add", "Add", 20)],
        "budget": {"total_ns": 200_000, "parts": parts},
        "scopes": [scope("run", 0, 100), scope("loop", 1, 80), scope("tasks", 2, 246)],
        "queues": [{"name": "queue 1", "max_gap_ns": 70_000}],
        "host": {"gaps": [gap(10), gap(40_000)]},
    });
    let mut page = Browser::open(&chromium, &draw(&sandbox, json!({"profiles": [profile]})));
    assert_eq!(page.text("#overview .verdict .note"), "80.0% of operator time");
    assert_eq!(page.text("#top .heads"), "share of operator time");
    assert!(!page.text("#overview").contains("40.0%"), "Conv has one share on the page");
    assert_eq!(page.texts("#hierarchy i"), ["100 ns", "80 ns · 80.0% of run", "246 ns · summed over parallel calls"]);
    assert_eq!(
        page.texts("#gaps td:last-child"),
        ["no recorded call covers a tenth of it", "hipMallocfor 80.0% of the gap"]
    );
    assert_eq!((page.text("#gaps td"), page.texts("#queues td").swap_remove(4)), ("50.0 µs".into(), "70.0 µs".into()));
}

#[test]
fn untimed_nodes_on_the_cpu_break_the_accelerators_lane() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let report = |upload: &str| {
        let mut operators =
            json!([operator(0, "conv", "Conv", 9), operator(1, upload, "upload", 1), operator(2, "fc", "Gemm", 5)]);
        (0..3).for_each(|index| operators[index]["device"] = json!("npu"));
        operators[1]["role"] = json!("input");
        let fallbacks = ["softmax_out", "cast_out"].map(|name| json!({"name": name, "cause": "unsupported"}));
        let placement = json!({"partitions": 2, "fallbacks": fallbacks});
        json!({"profiles": [{"device": {"kind": "npu"}, "operators": operators, "placement": placement}]})
    };
    let mut page = Browser::open(&chromium, &draw(&sandbox, report("softmax_out_upload_0")));
    assert_eq!(page.texts("#order .labels > div"), ["NPU3 operators", "CPU2 untimed nodes"]);
    assert!(page.text("#order .note").ends_with("2 partitions; 2 changes of device"));

    draw(&sandbox, report("nothing_tells_where"));
    page.reload_at("");
    assert_eq!(page.texts("#order .labels b"), ["NPU", "CPU"]);
    assert!(page.text("#order .note").ends_with("2 partitions"));
}

#[test]
fn a_kernel_is_shared_among_its_modules_and_shown_by_its_label() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let mut operators = json!([operator(0, "gemm", "", 40), operator(1, "Relu_output_0_nchwc", "Conv", 60)]);
    let part = |module: &str, ns: u64| json!({"module": module, "calls": 1, "time_ns": {"total": ns, "per_run": ns}});
    operators[0]["module_costs"] = json!([part("layer.0/mlp/fc", 30_000), part("head", 10_000)]);
    let code = json!({"class": "torch.nn.Conv2d", "file": "net.py", "line": 12});
    for (key, value) in
        [("label", json!("stem")), ("module", json!("head")), ("precision", json!("int8")), ("code", code)]
    {
        operators[1][key] = value;
    }
    let mut page = Browser::open(&chromium, &draw(&sandbox, json!({"profiles": [{"operators": operators}]})));
    assert_eq!(table_names(&mut page), ["stem", "gemm"]);
    page.click("#top .bar");
    let detail = page.text("#detail");
    assert!(
        ["Relu_output_0_nchwc", "int8", "torch.nn.Conv2d", "net.py:12"].iter().all(|it| detail.contains(it)),
        "{detail}"
    );
    page.click("#operators [data-value=module]");
    assert_eq!(table_names(&mut page), ["head", "layer.0/mlp"]);
    assert_eq!(page.texts("#operators td.gauge"), ["70.0%", "30.0%"]);
}

#[test]
fn caveats_come_first_and_none_is_cut() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let warning = |code: &str| json!({"code": code, "severity": "warning", "message": code, "advice": "Mend it."});
    let trust = ["noisy_measurement", "outlier_calls", "outside_operators", "profiling_distortion"];
    let busy =
        json!({"label": "busy", "live": {"disturbance": {"is_disturbed": true, "other_cores": 1.5, "cores": 2}}});
    let calm = json!({
        "label": "calm",
        "findings": Value::from_iter(["a", "b", "c", "d"].into_iter().chain(trust).map(warning)),
        "latency_ns": {"p50": 1e6, "samples": [1_000_000, 1_000_000], "min": 1e6, "max": 1e6},
        "live": {"samples_per_s": 4000.0, "profiling_overhead": 0.02, "overhead_within_noise": true},
        "budget": {"total_ns": 1000, "parts": [{"kind": "profiling", "time_ns": 1000, "share": 1.0}]},
    });
    let copying = json!({"label": "copying", "shares": {"computing": 95.0, "free": 5.0}, "copying_share": 0.9});
    let idle = json!({"label": "idle", "shares": {"computing": 7.0, "communication": 72.0, "free": 21.0}});
    let mut page = Browser::open(&chromium, &draw(&sandbox, json!({"profiles": [calm, busy, copying, idle]})));
    assert_eq!(page.text("#banner b"), "Busy machine");
    assert!(page.text("#banner span").starts_with("busy: "));
    let codes = page.eval("[...document.querySelectorAll('#advice article')].map((it) => it.dataset.code)");
    assert_eq!((&items(&codes)[..4], items(&codes).len()), (&trust.map(Value::from)[..], 7));
    assert_eq!(page.text("#overview .rate"), "4000 samples/s");
    assert_eq!(page.text("#overview .legend"), "Profiling1.00 µs (100.0%)");
    assert_eq!(page.text("#latency .note"), "Without profiling; profiling adds nothing beyond the noise");
    assert_eq!(page.texts("#overview .verdict .value"), ["Transfer-bound", "Host-bound"]);
    assert!(page.text("#overview .aside").contains("72"));
}
