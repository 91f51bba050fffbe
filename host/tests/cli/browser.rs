//! The page in headless Chromium, used with a mouse and a keyboard. Each figure shown is held to the JSON.

mod address;
mod answers;
mod figures;
mod graph;
mod judgements;
mod looks;
mod parity;
mod place;
mod reach;
mod sustained;
mod timeline;

use std::path::Path;

use serde_json::Value;
use wmk_analysis::render::html;
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Outcome, Sandbox, items, sandbox};

use crate::chromium::{self, Browser};
use crate::diff::{PLANTED, save_pair};
use crate::perf::{REPORT, with_models};

const HOSTILE: &str = "</script><img src=\"pixel.png\" onerror='alert(1)'><!-- \u{202e}lenrek & \"so\" on";

/// Writes `page.html`, and returns the report.
fn analyze(sandbox: &Sandbox, capture: &Path) -> Value {
    let mut command = sandbox.command(["analyze", "--format", "json", "--html", "page.html"]);
    Outcome::of(command.arg(capture)).exits(0).json()
}

fn plugin_sample(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../plugins").join(path)
}

/// Writes `page.html` for a report, a diff or a sweep, for figures that no run here would give for certain.
fn draw(sandbox: &Sandbox, data: Value) -> std::path::PathBuf {
    let mut page = Vec::new();
    if data.get("comparisons").is_some() {
        html::write_diff(&serde_json::from_value(data).unwrap(), &mut page).unwrap();
    } else if data.get("varied").is_some() {
        html::write_sweep(&serde_json::from_value(data).unwrap(), &mut page).unwrap();
    } else {
        let mut report = serde_json::from_value(data).unwrap();
        wmk_analysis::rebuild(&mut report);
        html::write_report(&report, &mut page).unwrap();
    }
    sandbox.write("page.html", page)
}

/// An operator that is called once, for this many microseconds.
fn operator(id: u32, name: &str, op_type: &str, microseconds: u64) -> Value {
    let ns = microseconds * 1000;
    let cost = serde_json::json!({"total": ns, "mean": ns, "per_run": ns});
    serde_json::json!({"id": id, "order": id, "name": name, "op_type": op_type, "calls": 1, "time_ns": cost})
}

/// Writes a rocprofv3 kernel trace of `(queue, name, start, duration)`, and returns its path.
fn kernel_trace(
    sandbox: &Sandbox,
    file: &str,
    kernels: impl Iterator<Item = (u64, String, u64, u64)>,
) -> std::path::PathBuf {
    let header = "Kind,Agent_Id,Queue_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\n".to_owned();
    let row = |(index, (queue, name, start, duration)): (usize, (u64, String, u64, u64))| {
        format!("KERNEL_DISPATCH,1,{queue},{name},{},{start},{}\n", index + 1, start + duration)
    };
    sandbox.write(file, header + &kernels.enumerate().map(row).collect::<String>())
}

/// Saves a model of four like layers, with a NonZero after them that keeps two more nodes off an NPU.
fn save_filter(sandbox: &Sandbox, file: &str) {
    let mut net = Builder::new("filter");
    let mut x = net.input("x", ElementType::F32, dims![8, 64]);
    let scores = net.input("scores", ElementType::F32, dims![8]);
    for layer in 0..4 {
        let weights = net.weights(&format!("weights{layer}"), &[64, 64]);
        x = net.node("MatMul", &format!("/body/layer.{layer}/fc/MatMul"), &[&x, &weights]);
        x = net.node("Tanh", &format!("/body/layer.{layer}/Tanh"), &[&x]);
    }
    let kept = net.node("NonZero", "/head/NonZero", &[&scores]);
    let axis = net.ints("axis", &[1], &[0]);
    let kept = net.node("Squeeze", "/head/Squeeze", &[&kept, &axis]);
    let rows = net.node("Gather", "/head/Gather", &[&x, &kept]);
    net.output(&rows, ElementType::F32, dims!["rows", 64]);
    net.save(sandbox.path(file)).unwrap();
}

/// Saves `float.onnx`, and two copies with a quantiser after its product: `sound.onnx`, and `broken.onnx`, which clips.
fn save_quantized(sandbox: &Sandbox) {
    for (file, scale) in [("float.onnx", None), ("sound.onnx", Some(0.04)), ("broken.onnx", Some(1e-4))] {
        let mut net = Builder::new("quantized");
        let x = net.input("x", ElementType::F32, dims![16, 64]);
        let weights = net.weights("weights", &[64, 64]);
        let mut y = net.node("MatMul", "/fc/MatMul", &[&x, &weights]);
        if let Some(scale) = scale {
            let (scale, zero) =
                (net.floats("scale", &[], &[scale]), net.constant("zero", ElementType::I8, &[], vec![0]));
            y = net.node("QuantizeLinear", "/fc/q", &[&y, &scale, &zero]);
            y = net.node("DequantizeLinear", "/fc/dq", &[&y, &scale, &zero]);
        }
        let y = net.node("Tanh", "/act/Tanh", &[&y]);
        net.output(&y, ElementType::F32, dims![16, 64]);
        net.save(sandbox.path(file)).unwrap();
    }
}

/// Writes the steps and the collectives of three Ascend ranks into `job`. The others wait 400 µs a step for rank 1.
fn save_ranks(sandbox: &Sandbox) {
    for rank in 0..3 {
        let waiting = if rank == 1 { 0 } else { 400 };
        let folder = format!("job/rank{rank}_ascend_pt");
        let header = "Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free,Stage,Bubble\n";
        let row = |step: u32| format!("{step},{0},{1},0,{1},50,1000,0\n", 900 - waiting, 50 + waiting);
        let steps = header.to_owned() + &(1..=4).map(row).collect::<String>();
        sandbox.write(format!("{folder}/ASCEND_PROFILER_OUTPUT/step_trace_time.csv"), steps);
        let wait_ms = f64::from(waiting) / 1e3;
        let times =
            serde_json::json!({"Elapse Time(ms)": wait_ms + 0.05, "Transit Time(ms)": 0.05, "Wait Time(ms)": wait_ms});
        let step = |step: u32| {
            let operation = format!("hcom_allReduce__1_{step}_1@1");
            (format!("step{step}"), serde_json::json!({"collective": {operation: {"Communication Time Info": times}}}))
        };
        let traffic = Value::from_iter((1..=4).map(step));
        sandbox.write(format!("{folder}/ASCEND_PROFILER_OUTPUT/communication.json"), traffic.to_string());
        sandbox.write(format!("{folder}/profiler_info_{rank}.json"), format!(r#"{{"rank_id": {rank}}}"#));
    }
}

fn table_names(page: &mut Browser) -> Vec<String> {
    page.texts(".clickable tbody .wide .name")
}

/// Asserts that `shown`, such as `≈ 12.3 ms` or `41.0%`, is `expected` to the digits that it has.
#[track_caller]
fn assert_shows(shown: &str, expected: &Value) {
    let text = shown.trim_start_matches(['≈', ' ', '+', '<']).replace('−', "-").replace(',', "");
    let (number, unit) = text.split_at(text.find(|c| !"-.0123456789".contains(c)).unwrap_or(text.len()));
    let scales = [("%", 0.01), ("µs", 1e3), ("ms", 1e6), ("s", 1e9), ("k cyc", 1e3), ("M cyc", 1e6), ("G cyc", 1e9)];
    let scale = scales.iter().find(|(name, _)| *name == unit.trim()).map_or(1.0, |(_, scale)| *scale);
    let last_digit = 0.1_f64.powi(number.split_once('.').map_or(0, |(_, decimals)| decimals.len() as i32));
    let slack = if shown.starts_with('<') { 1.0 } else { 0.5001 };
    let error = number.parse::<f64>().unwrap() - expected.as_f64().unwrap() / scale;
    assert!(error.abs() <= last_digit * slack, "the page shows {shown} for {expected}");
}

fn strings(rows: &Value, key: &str) -> Vec<String> {
    items(rows).iter().map(|row| row[key].as_str().unwrap().to_owned()).collect()
}

fn shown_name(operator: &Value) -> &str {
    operator["label"].as_str().or(operator["name"].as_str()).unwrap()
}

#[track_caller]
fn assert_top_matches(page: &mut Browser, profile: &Value) {
    let top = &items(&profile["operators"])[..items(&profile["top"]["names"]).len()];
    assert_eq!(page.texts("#top .bar .name"), Vec::from_iter(top.iter().map(shown_name)));
    let (costs, shares) = (page.texts("#top .bar .number:not(.share)"), page.texts("#top .bar .share"));
    for ((cost, share), operator) in costs.iter().zip(shares).zip(items(&profile["operators"])) {
        assert_shows(cost, &operator[operator["measure"].as_str().unwrap()]["per_run"]);
        assert_shows(&share, &operator["share"]);
    }
}

fn timeline_range(page: &mut Browser) -> [f64; 2] {
    let range =
        page.eval("['from', 'to'].map((end) => Number(document.querySelector('#timeline .range').dataset[end]))");
    serde_json::from_value(range).unwrap()
}

#[test]
fn a_live_run_can_be_sorted_searched_grouped_and_opened() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = with_models();
    sandbox
        .run("perf --profile -m conv.onnx --ep cpu --ep openvino:cpu --iterations 20 --top 4")
        .exits(0)
        .prints("profiling_report.html");
    let report = sandbox.json(REPORT);
    let (profile, operators) = (&report["profiles"][0], &report["profiles"][0]["operators"]);
    let mut page = Browser::open(&chromium, &sandbox.path("artifacts/profiling_report.html"));

    let latencies = page.texts("#overview .latency .value");
    (0..2).for_each(|index| assert_shows(&latencies[index], &report["profiles"][index]["latency_ns"]["p50"]));
    assert_top_matches(&mut page, profile);
    assert_shows(&page.text("#top .rest .number"), &profile["top"]["remainder"]["share"]);
    assert_shows(&page.text("#providers td.contest .cost"), &report["side_by_side"]["layers"][0]["parts"][0]["cost"]);
    assert_eq!(page.texts("#latency circle").len(), 20);
    assert_eq!(
        page.texts("#efficiency .bubble").len(),
        items(operators).iter().filter(|it| it["efficiency"]["gflops"].as_f64() > Some(0.0)).count()
    );
    assert_eq!(page.texts("#banner, #ranks, #queues"), [""; 0]);

    let names = table_names;
    assert_eq!(names(&mut page), Vec::from_iter(items(operators).iter().map(shown_name)));
    page.click("#operators [data-key=per_run] button");
    page.click("#operators [data-key=per_run] button");
    assert_eq!(names(&mut page).last().unwrap(), shown_name(&operators[0]));
    page.press("/");
    page.type_text("HEAVY");
    let heavy = items(operators).iter().find(|it| it["source_nodes"][0] == wmk_onnx::samples::HEAVY_NODE).unwrap();
    assert_eq!(names(&mut page), [shown_name(heavy)]);

    page.click("#operators tbody tr");
    assert_eq!(Value::from(page.texts("#detail .names bdi")), heavy["source_nodes"]);
    assert_shows(&page.text("#detail .tiles .value"), &heavy["time_ns"]["per_run"]);
    page.press("Escape");
    assert_eq!(page.texts("#detail"), [""; 0]);
    page.click("#operators [data-value=module]");
    assert_eq!(names(&mut page), ["body/heavy"]);

    page.click("#hierarchy [aria-label^='body,']");
    assert_eq!(page.texts("#hierarchy .crumbs button"), ["Model", "body"]);
    page.press("Enter");
    assert!(page.texts("#hierarchy .icicle .idle").len() == 1, "zooming out shows [unaccounted] again");

    page.click("#picker [data-value='1']");
    assert_top_matches(&mut page, &report["profiles"][1]);
    assert_eq!(names(&mut page), ["body/heavy"], "another provider keeps the search and the grouping");
    page.click("#operators tbody tr");
    page.click("#detail .table button");
    assert!(page.text("#detail").contains("Shapes"), "OpenVINO gives no shapes, but the model does");
    page.reload_at("profile=1&by=type");
    assert_eq!(names(&mut page), strings(&report["profiles"][1]["op_types"], "name"));

    page.click("#providers .table:last-child .wide button");
    assert_eq!(page.text("#detail h2"), report["side_by_side"]["layers"][0]["name"]);
    assert_eq!(page.texts("#detail .part > h3"), strings(&report["profiles"], "label"));
    page.press("Escape");
    page.resize(800, 900);
    assert_eq!(page.eval("document.documentElement.scrollWidth <= innerWidth"), true);
}

#[test]
fn qnn_captures_show_cycles_caveats_and_the_split() {
    let Some(chromium) = chromium::find() else { return };
    let (sandbox, samples) = (sandbox!(), plugin_sample("qnn/samples"));
    let report = analyze(&sandbox, &samples.join("npu.csv"));
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    assert_top_matches(&mut page, &report["profiles"][0]);
    assert_eq!(page.texts("#banner b"), ["Estimated"]);
    assert_eq!(page.texts("#timeline, #efficiency, #providers"), [""; 0]);
    drop(page);

    let report = analyze(&sandbox, &samples.join("split"));
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    assert_eq!(page.texts("#banner b"), ["Emulated"]);
    assert_eq!(page.texts("#order .labels b"), ["Emulator", "CPU"]);
    assert!(page.text("#order .note").ends_with("2 changes of device"), "the fallback lies between the partitions");
    assert!(page.text("#placement").contains("Hardmax"));
    page.eval("document.querySelector('#order canvas').focus()");
    ["Home", "Enter"].into_iter().for_each(|key| page.press(key));
    let first = items(&report["profiles"][0]["operators"]).iter().min_by_key(|it| it["order"].as_u64()).unwrap();
    assert_eq!(page.text("#detail h2"), shown_name(first));
}

#[test]
fn a_rocm_timeline_zooms_and_links_launches_and_names_stay_text() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let database = rusqlite::Connection::open(sandbox.path("trace.rpd")).unwrap();
    let tables = [
        ("string(id, string)", "(1, 'KernelExecution'), (2, 'hipLaunchKernel'), (3, 'gemm'), (4, ?1), (5, '')"),
        (
            "op(id, gpuId, queueId, start, end, description_id, opType_id)",
            "(1,0,0,20000,60000,3,1), (2,0,0,90000,110000,4,1)",
        ),
        ("api(id, pid, tid, start, end, apiName_id, args_id)", "(1,7,7,10000,15000,2,5), (2,7,7,70000,78000,2,5)"),
        ("api_ops(api_id, op_id)", "(1, 1), (2, 2)"),
    ];
    for (table, rows) in tables {
        database.execute(&format!("CREATE TABLE rocpd_{table}"), []).unwrap();
        let names = rusqlite::params_from_iter(rows.contains('?').then_some(HOSTILE));
        database.execute(&format!("INSERT INTO rocpd_{table} VALUES {rows}"), names).unwrap();
    }
    let report = analyze(&sandbox, &sandbox.path("trace.rpd"));
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    assert_top_matches(&mut page, &report["profiles"][0]);
    assert_eq!(page.texts("#top .bar .name"), ["gemm", HOSTILE]);
    assert_eq!(page.text("#overview .verdict .value"), "Host-bound");
    assert_shows(&page.texts("#queues td")[4], &report["profiles"][0]["queues"][0]["max_gap_ns"]);

    // `gemm` runs from 10 to 50 µs of the 100 in view.
    let queue = page.texts("#timeline .labels > div").iter().position(|name| name.contains("queue")).unwrap();
    let [left, _, width, _] = page.bounds("#timeline .tracks");
    let [_, top, _, _] = page.bounds(&format!("#timeline .labels > :nth-child({})", queue + 1));
    page.drag([left + width * 0.3, top + 14.0], 0.0);
    assert_eq!((page.text(".event h3 .name"), page.text(".event dd")), ("gemm".to_owned(), "40.0 µs".to_owned()));
    page.press("ArrowRight");
    assert_eq!(page.text(".event h3 .name"), HOSTILE);
    page.click(".event .linked");
    assert_eq!(
        (page.text(".event h3 .name"), page.text(".event dd")),
        ("hipLaunchKernel".to_owned(), "8.00 µs".to_owned())
    );

    let [from, to] = timeline_range(&mut page);
    page.click("#timeline [aria-label='Zoom in']");
    let [zoomed_from, zoomed_to] = timeline_range(&mut page);
    assert!(((to - from) / (zoomed_to - zoomed_from) - 2.0).abs() < 1e-6);
    let [left, top, width, _] = page.bounds("#timeline .tracks");
    page.drag([left + 100.0, top + 10.0], width / 10.0);
    let moved = zoomed_from - timeline_range(&mut page)[0];
    assert!((moved / (zoomed_to - zoomed_from) - 0.1).abs() < 0.005, "a drag moved the view by {moved}");
    page.press("0");
    assert_eq!(timeline_range(&mut page), [from, to]);

    page.click("#top li:nth-child(2) .bar");
    assert_eq!(page.text("#detail h2"), HOSTILE);
    assert_eq!(page.eval("document.querySelector('#detail h2 .mark').dataset.code"), "U+202E");
    assert_eq!(page.eval("document.images.length + document.scripts.length"), 3);
}

#[test]
fn ascend_ranks_stand_side_by_side() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    for rank in 0..3 {
        let (computing, free) = (900 - 300 * rank, 50 + 300 * rank);
        let header = "Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free,Stage,Bubble";
        let steps = format!("{header}\n1,{computing},50,0,50,{free},1000,0\n");
        sandbox.write(format!("job/rank{rank}_ascend_pt/ASCEND_PROFILER_OUTPUT/step_trace_time.csv"), steps);
        sandbox
            .write(format!("job/rank{rank}_ascend_pt/profiler_info_{rank}.json"), format!(r#"{{"rank_id": {rank}}}"#));
    }
    let report = analyze(&sandbox, &sandbox.path("job"));
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    assert_eq!(page.texts("#ranks tbody .name"), strings(&report["profiles"], "label"));
    assert_eq!(page.texts("#ranks .stack .work"), ["Computing 90.0%", "Computing 60.0%", "Computing 30.0%"]);
    assert_eq!(page.texts("#ranks td:last-child"), ["Compute-bound", "Host-bound", "Host-bound"]);
    assert_eq!(
        page.text("#overview .stack .idle"),
        format!("Idle {:.1}%", report["overall"]["shares"]["free"].as_f64().unwrap())
    );
    assert_eq!(page.texts("#top, #operators, #hierarchy, #order, #timeline"), [""; 0]);
    page.click("#ranks tr:nth-child(3) button");
    assert_eq!(page.text("#picker [aria-pressed=true]"), report["profiles"][2]["label"]);
    assert_eq!(page.text("#summary .verdict .value"), "Host-bound");
    assert_eq!(page.texts("#findings [data-code=host_bound]").len(), 1);
}

#[test]
fn a_diff_shows_its_verdict_and_bars_of_change() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    save_pair(&sandbox);
    let line = "diff plain.onnx planted.onnx --ep cpu --rounds 2 --iterations 3 --format json --html page.html";
    let diff = sandbox.run(line).exits(0).json();
    let comparison = &diff["comparisons"][0];
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    assert!(page.text(".verdict").to_lowercase().contains(diff["verdict"].as_str().unwrap()));
    assert_shows(page.text(".change .value").trim_end_matches('%'), &comparison["change"]["percent"]);
    assert_eq!(page.texts("#changes td.wide"), strings(&comparison["operators"], "name"));
    assert_shows(&page.text("#changes td b"), &comparison["operators"][0]["change"]);
    assert_eq!(page.texts("#latency .dot").len(), 4);
    page.click("#changes [data-value=Added]");
    assert_eq!(page.texts("#changes td.wide"), [PLANTED]);
    page.click("#changes td.wide button");
    assert_eq!(page.texts("#detail .part > h3"), ["After"]);
}

#[test]
fn a_large_capture_opens_from_compressed_data_and_says_that_its_timeline_is_a_window() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let kernel = |index: u64| (1, format!("kernel_{}", index % 6000), 1000 + index * 9000, 100 + index % 6000);
    let capture = kernel_trace(&sandbox, "1_kernel_trace.csv", (0..30_000).map(kernel));
    let report = analyze(&sandbox, &capture);
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    assert_eq!(page.eval("document.getElementById('data').dataset.encoding"), "gzip+base64");
    assert_top_matches(&mut page, &report["profiles"][0]);
    assert!(page.text("#timeline header .note").contains("of the capture's 30,000 events"));
    page.click("#operators [data-key=name] button");
    assert_eq!(page.texts("#operators tbody .wide")[..3], ["kernel_0", "kernel_1", "kernel_2"]);
    assert!(page.text("#operators footer .note").starts_with("6,000 operators, 15 shown"));
}
