//! The timeline of a capture that the report keeps only a part of.

use serde_json::json;
use wmk_testkit::{Sandbox, items, sandbox};

use super::{analyze, kernel_trace, timeline_range};
use crate::chromium::{self, Browser};

/// Writes a rocprofv3 trace of launches `(id, start)` and of kernels `(launch, start)`, which run on a stream.
fn save_launches(sandbox: &Sandbox, launches: &[(u64, u64)], kernels: &[(u64, u64)]) {
    let call = |&(id, start): &(u64, u64)| format!("HIP_RUNTIME_API,hipLaunchKernel,7,7,{id},{start},{}\n", start + 50);
    let calls: String = launches.iter().map(call).collect();
    let header = "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n";
    sandbox.write("job/7_hip_api_trace.csv", header.to_owned() + &calls);
    let kernel = |&(id, start): &(u64, u64)| format!("KERNEL_DISPATCH,1,1,3,gemm,{id},{start},{}\n", start + 1000);
    let header = "Kind,Agent_Id,Queue_Id,Stream_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\n";
    sandbox.write("job/7_kernel_trace.csv", header.to_owned() + &kernels.iter().map(kernel).collect::<String>());
}

/// Clicks the middle of the lane whose name has `word`.
fn click_lane(page: &mut Browser, word: &str) {
    let names = page.texts("#timeline .labels > div");
    let lane = names.iter().position(|name| name.contains(word)).unwrap_or_else(|| panic!("no {word} in {names:?}"));
    let [left, _, width, _] = page.bounds("#timeline .tracks");
    let [_, top, _, _] = page.bounds(&format!("#timeline .labels > :nth-child({})", lane + 1));
    page.drag([left + width / 2.0, top + 14.0], 0.0);
}

#[test]
fn each_counter_that_is_drawn_keeps_its_peaks_and_troughs() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let mut rows = "Correlation_Id,Dispatch_Id,Agent_Id,Queue_Id,Kernel_Name,Counter_Name,Counter_Value,\
        Start_Timestamp,End_Timestamp\n"
        .to_owned();
    for (dispatch, counter) in (1..=301).flat_map(|dispatch| (0..100).map(move |counter| (dispatch, counter))) {
        let value = if dispatch == 101 + counter {
            900
        } else if dispatch == 299 - counter {
            1
        } else {
            50
        };
        let start = dispatch * 1000;
        rows += &format!("{dispatch},{dispatch},1,1,gemm,C{counter},{value},{start},{}\n", start + 900);
    }
    let report = analyze(&sandbox, &sandbox.write("1_counter_collection.csv", rows));
    let counters = items(&report["profiles"][0]["timeline"]["counters"]);
    for counter in counters {
        let values = Vec::from_iter(items(&counter["points"]).iter().map(|point| point[1].as_f64().unwrap()));
        assert!(values.len() >= 100 && values.contains(&900.0), "{counter}");
    }
    assert!(
        counters.iter().filter(|it| items(&it["points"]).iter().any(|point| point[1] == 1.0)).count() + 1
            >= counters.len()
    );
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    let peaks = page.texts("#timeline .peak");
    assert_eq!(peaks.len(), counters.len());
    assert!(peaks.iter().all(|it| it.starts_with("peak 900 in ") && it.ends_with(" of 301 samples")), "{peaks:?}");
    assert_eq!(page.text("#timeline .omitted"), format!("{} more tracks not drawn.", 100 - counters.len()));
}

#[test]
fn a_window_that_opens_inside_a_long_kernel_has_it_and_an_operator_leads_to_its_slowest_call() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let short = |index: u64| (1, "short".to_owned(), 2000 + index * 1000, if index == 19_000 { 1000 } else { 900 });
    // Neither is its operator's slowest call, which would be kept for that reason.
    let long = [(2, "long".to_owned(), 1_000_000, 17_000_000), (2, "long".to_owned(), 18_000_000, 18_000_000)];
    analyze(&sandbox, &kernel_trace(&sandbox, "1_kernel_trace.csv", (0..20_000).map(short).chain(long)));
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    let [from, to] = timeline_range(&mut page);
    assert!(2e6 < from && to < 17e6, "{from} to {to}");
    click_lane(&mut page, "queue 2");
    assert_eq!(page.texts(".event h3 .name, .event .facts > :first-child dd"), ["long", "17.0 ms"]);

    page.click("#top li:nth-child(2) .bar");
    assert_eq!(page.text("#detail .slowest"), "Its slowest call");
    page.click("#detail .slowest");
    assert_eq!(page.texts(".event dd")[..2], ["1.00 µs", "19.000000 ms"]);
}

#[test]
fn a_kernel_leads_to_a_launch_before_the_window_from_its_queue_and_its_stream() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let launches = Vec::from_iter((1..=6000).map(|id| (id, id * 100)));
    save_launches(&sandbox, &launches, &Vec::from_iter((1..=6000).map(|id| (id, 700_000 + id * 1000))));
    let report = analyze(&sandbox, &sandbox.path("job"));
    assert!(items(&report["profiles"][0]["timeline"]["events"]).len() <= 5000);
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    for lane in ["queue", "stream"] {
        page.reload_at("");
        click_lane(&mut page, lane);
        assert_eq!(page.text(".event h3 .name"), "gemm");
        page.click(".event .linked");
        assert_eq!(page.text(".event h3 .name"), "hipLaunchKernel", "from the {lane}");
    }
}

#[test]
fn a_launch_of_many_kernels_counts_them_and_draws_one_curve() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    save_launches(&sandbox, &[(1, 1000)], &Vec::from_iter((0..544).map(|index| (1, 2000 + index * 1000))));
    analyze(&sandbox, &sandbox.path("job"));
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    page.reload_at("event=0");
    assert!(page.text(".event").contains("540 more in this timeline"), "{}", page.text(".event"));
    let curves_of_a_repaint = "(() => {
        let curves = 0;
        CanvasRenderingContext2D.prototype.bezierCurveTo = () => curves++;
        document.querySelector('.theme').click();
        return curves;
    })()";
    assert_eq!(page.eval(curves_of_a_repaint), 1);
}

#[test]
fn a_device_whose_layers_only_wait_is_not_called_busy() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let verdict = |second_task: [f64; 2]| {
        let event = |category: &str, name: &str, [start, length]: [f64; 2]| {
            let args = json!({"Layer type": "Relu"});
            json!({"name": name, "cat": category, "ph": "X", "ts": start, "dur": length, "pid": 0, "tid": 0, "args": args})
        };
        let tasks = [[0.0, 10.0], second_task].map(|span| event("DPU", "relu?t_Relu/cluster_0", span));
        let events = json!([tasks[0], tasks[1], event("Layer", "relu", [0.0, 100.0])]);
        analyze(&sandbox, &sandbox.write("profiling.json", json!({"traceEvents": events}).to_string()));
        Browser::open(&chromium, &sandbox.path("page.html")).text("main")
    };
    assert!(verdict([10.0, 90.0]).contains("kept busy"));
    let stalled = verdict([55.0, 45.0]);
    assert!(stalled.contains("no recorded task for 45.00% of the time") && !stalled.contains("kept busy"), "{stalled}");
}
