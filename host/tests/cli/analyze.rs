//! `wmk analyze`: which files it reads, and what it says of those that it doesn't. The captures are generated here.

use std::io::Write;

use serde_json::{Value, json};
use wmk_testkit::{finding, items, sandbox};

/// An ONNX Runtime profile in which each run calls each of `nodes` (name, type, microseconds) once. The first run
/// takes ten times as long.
pub fn ort_profile(runs: u64, nodes: &[(&str, &str, u64)]) -> String {
    let event = |category: &str, name: &str, start: u64, length: u64, args: Value| json!({"cat": category, "pid": 1, "tid": 7, "dur": length, "ts": start, "ph": "X", "name": name, "args": args});
    let mut events = vec![event("Session", "session_initialization", 0, 900, json!({}))];
    let mut now = 1000;
    for run in 0..runs {
        let start = now;
        for (index, (name, op_type, length)) in nodes.iter().enumerate() {
            let length = length * if run == 0 { 10 } else { 1 } + run;
            let args = json!({
                "op_name": op_type, "provider": "CPUExecutionProvider", "node_index": index.to_string(),
                "input_type_shape": [{"float": [1, 64]}], "output_type_shape": [{"float": [1, 64]}],
            });
            events.push(event("Node", &format!("{name}_kernel_time"), now + 5, length, args));
            now += length + 5;
        }
        events.push(event("Session", "model_run", start, now + 5 - start, json!({})));
        now += 100;
    }
    format!("[\n{}\n]\n", events.iter().map(Value::to_string).collect::<Vec<_>>().join(",\n"))
}

pub const NODES: [(&str, &str, u64); 5] = [
    ("/encoder/layer.0/attention/MatMul", "MatMul", 900),
    ("/encoder/layer.0/attention/Softmax", "Softmax", 200),
    ("/encoder/layer.1/attention/MatMul", "MatMul", 700),
    ("/encoder/layer.1/attention/Softmax", "Softmax", 150),
    ("/head/Tanh", "Tanh", 50),
];

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_first_of_three_runs_is_left_out_unless_warmup_says_otherwise() {
    let sandbox = sandbox!();
    sandbox.write("any name", ort_profile(3, &NODES));
    let total = |options: &str| {
        let mut command = sandbox.command(["analyze", "any name", "--format=json"]);
        let report = wmk_testkit::Outcome::of(command.args(options.split_whitespace())).exits(0).json();
        report["profiles"][0]["operators"][0]["time_ns"]["total"].as_u64().unwrap() / 1000
    };
    assert_eq!([total(""), total("--warmup 0"), total("--warmup 2")], [901 + 902, 9000 + 901 + 902, 902]);
    assert!(!sandbox.path("artifacts").exists());
}

#[test]
fn a_folder_is_searched_and_the_same_data_gzipped_counts_once() {
    let sandbox = sandbox!();
    let profile = ort_profile(3, &NODES);
    sandbox.write("in/a/profile.json", &profile);
    sandbox.write("in/a/profile.json.gz", gzip(&profile));
    sandbox.write("in/b/deep/profile.json.gz", gzip(&ort_profile(4, &NODES)));
    sandbox.write("in/notes.txt", "nothing to see");
    let report = sandbox.run("analyze in in/a --format json").exits(0).json();
    assert_eq!(items(&report["profiles"]).iter().map(|it| &it["runs"]["measured"]).collect::<Vec<_>>(), [2, 3]);
    assert_eq!(items(&report["unread_files"]).len(), 1);
    sandbox.run("analyze in").exits(0).prints("notes.txt");
}

#[cfg(unix)]
#[test]
fn a_walk_survives_link_loops_dead_links_and_pipes() {
    use std::os::unix::fs::symlink;
    let sandbox = sandbox!();
    sandbox.write("in/profile.json", ort_profile(3, &NODES));
    symlink(".", sandbox.path("in/loop")).unwrap();
    symlink("profile.json", sandbox.path("in/twin.json")).unwrap();
    symlink("gone", sandbox.path("in/dead")).unwrap();
    symlink("self", sandbox.path("in/self")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(sandbox.path("in/pipe")).status().unwrap().success());
    let report = sandbox.run("analyze in --format json").exits(0).json();
    assert_eq!(items(&report["profiles"]).len(), 1);
    assert!(finding(&report["overall"], "skipped_file").unwrap()["message"].as_str().unwrap().contains("dead"));
    sandbox.run("analyze in/pipe").exits(2).says("nothing is writing to it");
}

#[test]
fn a_file_that_nothing_reads_is_explained() {
    let sandbox = sandbox!();
    sandbox.write("notes.txt", "nothing to see");
    sandbox.write("empty.json", "");
    sandbox.write("profile.json", ort_profile(3, &NODES));
    sandbox.run("analyze notes.txt").exits(2).says("not in a format that wmk reads").says("plugin list --formats");
    sandbox.run("analyze empty.json").exits(2).says("is empty");
    sandbox.run("analyze gone.json").exits(2).says("cannot read gone.json");
    sandbox.run("analyze profile.json notes.txt").exits(2).says("notes.txt").prints("Softmax");
    sandbox.run("analyze profile.json --plugin nonesuch").exits(2).says("installed: ascend");
    sandbox.run("analyze profile.json --plugin iree").exits(2);
    sandbox.run("analyze profile.json --output profile.json").exits(2).says("would replace an input");

    std::fs::remove_file(sandbox.library("onnxruntime")).unwrap();
    sandbox.run("analyze profile.json").exits(3).says("wmk plugin install onnxruntime");

    sandbox.write("mixed/profile.json", ort_profile(4, &NODES));
    sandbox.write("mixed/qhas.json", include_str!("../../../plugins/qnn/samples/qhas.json"));
    let report = sandbox.run("analyze mixed --format json").exits(0).json();
    let advice = finding(&report["overall"], "missing_plugin").unwrap()["advice"].as_str().unwrap();
    assert!(advice.contains("wmk plugin install onnxruntime"), "{advice}");
}

#[test]
fn a_saved_report_is_shown_again_and_needs_its_sources_only_for_events() {
    let sandbox = sandbox!();
    let source = sandbox.write("profile.json", ort_profile(4, &NODES));
    let first = sandbox.run("analyze profile.json --output saved.json --format json").exits(0).json();
    assert_eq!(sandbox.run("analyze saved.json --format json").exits(0).json(), first);
    let all_runs = sandbox.run("analyze saved.json --warmup 0 --format json").exits(0).json();
    assert_eq!(all_runs["profiles"][0]["runs"]["measured"], 4);
    sandbox.run("analyze saved.json --event 0").exits(0).prints("session_initialization");
    sandbox.run("analyze saved.json --event 999").exits(2).says("no event 999");

    std::fs::remove_file(source).unwrap();
    sandbox.write("saved.gz", gzip(&first.to_string()));
    let by_type = sandbox.run("analyze saved.gz --by type --top 1 --format json").exits(0).json();
    assert_eq!(by_type["profiles"][0]["groups"][0]["name"], "MatMul");
    assert_eq!(by_type["profiles"][0]["top"]["remainder"]["count"], 4);
    sandbox.run("analyze saved.json --trace trace.json").exits(2).says("profile.json is gone");
}

#[test]
fn self_profile_is_off_unless_asked_for() {
    let sandbox = sandbox!();
    sandbox.write("profile.json", ort_profile(3, &NODES));
    assert_eq!(sandbox.run("analyze profile.json").exits(0).stderr, "");
    sandbox.run("analyze profile.json --self-profile").exits(0).says("      import ").says("[unaccounted]");
}

#[test]
fn text_in_another_encoding_is_named() {
    let sandbox = sandbox!();
    let profile = ort_profile(4, &NODES);
    sandbox.write("mixed/wide.json", profile.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    sandbox.run("analyze mixed/wide.json").exits(2).says("UTF-16 without a byte-order mark");
    sandbox.run("analyze mixed").exits(2).says("UTF-16 without a byte-order mark");
    sandbox.write("mixed/profile.json", &profile);
    sandbox.run("analyze mixed").exits(0).prints("UTF-16");

    let latin1: Vec<u8> = profile.replace("Softmax", "Softmáx").chars().map(|letter| letter as u8).collect();
    sandbox.write("latin1.json", latin1);
    sandbox.run("analyze latin1.json").exits(2).says("is not UTF-8, but perhaps Latin-1");
}
