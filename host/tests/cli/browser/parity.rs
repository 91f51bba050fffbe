//! The page and the terminal give one answer, for every kind of report.

use std::path::Path;

use serde_json::Value;
use wmk_analysis::render::document::{Block, Column, Document};
use wmk_analysis::render::{View, sections, sweep};
use wmk_testkit::{Outcome, Sandbox, items, sandbox};

use super::{plugin_sample, save_filter, save_quantized, save_ranks};
use crate::chromium::{self, Browser};
use crate::sustained::{run_in_tree, while_counting};

const BOTH: &str = "--format json --html page.html";
/// The facts that are an answer. Their first phrase is the answer itself.
const ANSWERS: [&str; 8] = ["Latency", "Verdict", "Speed", "Prefill", "Decode", "Slow rank", "Sustained", "Kept"];

fn terminal(data: &Value, explain: bool) -> Document {
    let data = data.clone();
    if data.get("comparisons").is_some() {
        sections::diff(&serde_json::from_value(data).unwrap(), 10)
    } else if data.get("varied").is_some() {
        sweep::document(&serde_json::from_value(data).unwrap())
    } else {
        sections::report(&serde_json::from_value(data).unwrap(), &View { explain, ..View::default() })
    }
}

/// Without what only sets the two apart in looks.
fn plain(text: &str) -> String {
    text.to_lowercase()
        .replace(['`', '~', '≈'], "")
        .replace('−', "-")
        .replace('_', " ")
        .replace("-bound", " bound")
        .replace("no bottleneck", "none")
}

/// A phrase's leading figure, such as `1.20 ms`. One without a figure stands whole.
fn gist(phrase: &str) -> String {
    let words = Vec::from_iter(phrase.split(' '));
    let has_unit = words.get(1).is_some_and(|unit| ["ns", "µs", "ms", "s"].contains(unit));
    match words[0].parse::<f64>() {
        Ok(_) => words[..=usize::from(has_unit)].join(" "),
        // The page has one decimal where the terminal has two.
        Err(_) if let Some(Ok(share)) = phrase.strip_suffix('%').map(str::parse::<f64>) => format!("{share:.1}%"),
        Err(_) => phrase.to_owned(),
    }
}

/// What the terminal concludes: each finding with its step, each answer, and the figures that lead each table.
fn conclusions(document: &Document) -> Vec<String> {
    let of_block = |block: &Block| match block {
        Block::Finding { message, advice, .. } => vec![message.clone(), advice.clone()],
        Block::Fact { label, phrases } if ANSWERS.contains(label) => vec![gist(&phrases[0])],
        Block::Command(line) => vec![line.clone()],
        Block::Table(table) => {
            let cells = table.columns.iter().zip(&table.rows[0].cells).filter(|_| !table.rows[0].is_minor);
            let figures = cells.filter(|(column, _)| matches!(column, Column::Number(_))).map(|(_, cell)| cell);
            let has_unit =
                |cell: &&String| ["s", "%", "dB"].iter().any(|unit| cell.ends_with(unit)) && !cell.starts_with('±');
            figures.filter(has_unit).map(|cell| gist(cell)).collect()
        }
        _ => Vec::new(),
    };
    document.0.iter().flat_map(of_block).collect()
}

#[track_caller]
fn assert_agree(chromium: &Path, sandbox: &Sandbox, outcome: &Outcome) {
    let data = outcome.json();
    let mut page = Browser::open(chromium, &sandbox.path("page.html"));
    let in_full = plain(&format!("{:?}", terminal(&data, true)).replace("\\\"", "\""));
    for card in page.texts("#advice article > p:first-of-type") {
        let message = card.split_once(": ").map_or(&*card, |(_, rest)| rest);
        assert!(in_full.contains(&plain(message)), "only the page says: {card}");
    }
    let mut shown = String::new();
    let holders = ["profiles", "comparisons"].iter().find_map(|key| data.get(key));
    for index in 0..holders.map_or(1, |all| items(all).len()) {
        page.reload_at(&format!("profile={index}"));
        shown += &page.text("main");
    }
    assert!(!shown.contains('`'), "a backtick shows: {shown}");
    let (shown, conclusions) = (plain(&shown), conclusions(&terminal(&data, false)));
    let missing = Vec::from_iter(conclusions.iter().filter(|it| !shown.contains(&plain(it))));
    assert!(conclusions.len() > 1 && missing.is_empty(), "only the terminal says {missing:#?} of {shown}");

    page.resize(390, 800);
    let overflowing = "[document.documentElement, ...document.querySelectorAll('.figure')]
        .filter((it) => it.scrollWidth > it.clientWidth + 1).map((it) => it.textContent.slice(0, 80))";
    page.bounds("main");
    assert_eq!(page.eval(overflowing), serde_json::json!([]), "on a phone");
}

fn assert_all_agree(sandbox: &Sandbox, lines: &[&str]) {
    let Some(chromium) = chromium::find() else { return };
    for line in lines {
        assert_agree(&chromium, sandbox, &sandbox.run(&format!("{line} {BOTH}")));
    }
}

#[test]
fn of_perf_check_and_fix() {
    let sandbox = sandbox!();
    save_filter(&sandbox, "filter.onnx");
    let lines = [
        "perf --profile -m filter.onnx --ep cpu --ep openvino:cpu --ep qnn:emulator --iterations 3 --warmup 1",
        "check -m filter.onnx --target snapdragon-x-elite --require-accelerator",
        "fix -m filter.onnx --target snapdragon-x-elite --save fixed",
    ];
    assert_all_agree(&sandbox, &lines);
}

#[test]
fn of_captures_and_ranks() {
    let sandbox = sandbox!();
    save_ranks(&sandbox);
    assert_all_agree(&sandbox, &["analyze job"]);
    let Some(chromium) = chromium::find() else { return };
    for sample in ["rocm/samples/rocprofv3", "qnn/samples/split", "qnn/samples/qhas.json", "openvino/samples/npu_trace"]
    {
        let mut command = sandbox.command(["analyze"].into_iter().chain(BOTH.split(' ')));
        assert_agree(&chromium, &sandbox, &Outcome::of(command.arg(plugin_sample(sample))));
    }
}

#[test]
fn of_a_language_model_on_two_providers() {
    let sandbox = crate::llm::with_decoders();
    // With fewer tokens, a fast CPU runs every operator in under the microsecond that OpenVINO's timer can see.
    let sizes = "--prompt-tokens 512 --context 2048";
    let line = format!("perf -m plain --llm {sizes} --profile --ep cpu --ep openvino:cpu --iterations 2");
    let Some(chromium) = chromium::find() else { return };
    assert_agree(&chromium, &sandbox, &sandbox.run(&format!("{line} {BOTH}")).exits(0));
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    assert_eq!(page.texts("#providers .fastest").len(), 2, "one for each phase");
    assert_eq!(page.texts("#providers td.wide"), ["cpu", "openvino:cpu"]);
}

#[test]
fn of_a_sustained_run() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = crate::memory::with_large_tensor();
    let perf = format!("perf --profile -m planted.onnx --ep cpu --iterations 2 --duration 2 {BOTH}");
    assert_agree(&chromium, &sandbox, &while_counting(&sandbox, || run_in_tree(&sandbox, &perf)));
}

#[test]
fn of_diffs_and_a_sweep() {
    let sandbox = sandbox!();
    save_quantized(&sandbox);
    crate::diff::save_pair(&sandbox);
    let lines = [
        "diff plain.onnx planted.onnx --rounds 2 --iterations 3",
        "diff float.onnx sound.onnx --accuracy --rounds 2 --iterations 3",
        "diff float.onnx broken.onnx --accuracy --rounds 2 --iterations 3",
        "sweep -m float.onnx --vary ep=cpu,openvino:cpu --iterations 3",
    ];
    assert_all_agree(&sandbox, &lines);
}

#[test]
fn of_a_time_halfway_between_two_figures() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let run = |start: u64, duration: u64| {
        let args = serde_json::json!({"op_name": "Relu", "provider": "CPUExecutionProvider", "node_index": "0"});
        [("Node", "relu_kernel_time", start + 1, duration), ("Session", "model_run", start, 800)].map(
            |(cat, name, ts, dur)| {
                serde_json::json!({"cat": cat, "name": name, "ph": "X", "pid": 1, "tid": 1, "ts": ts, "dur": dur,
                    "args": args})
            },
        )
    };
    let events = Value::from([run(0, 702), run(1000, 703)].concat());
    std::fs::write(sandbox.path("profile.json"), events.to_string()).unwrap();
    sandbox.run(&format!("analyze profile.json --warmup 0 {BOTH}")).exits(0);
    let shown = Browser::open(&chromium, &sandbox.path("page.html")).text("#operators");
    assert_eq!(wmk_analysis::units::time(702_500.0), "702 µs");
    assert!(shown.contains("702 µs"), "{shown}");
}
