//! What wmk leaves behind, gives away and logs, and how saved reports combine.

use std::io::{Read, Write};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use wmk_testkit::{Outcome, Sandbox, finding, items, sandbox};

use crate::perf::{REPORT, with_models};
use crate::sdk::checkout;

const QUICK: &str = "--iterations 4 --warmup 2";

fn qnn_log() -> Vec<u8> {
    std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen/1.0/raw/qnn-emulator/profile.csv")).unwrap()
}

fn double_costs(json: &mut Value) {
    match json {
        Value::Object(fields) => {
            for (key, value) in fields {
                match (&**key, value.as_f64()) {
                    ("per_run" | "mean" | "p50", Some(cost)) => *value = json!(2.0 * cost),
                    _ => double_costs(value),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(double_costs),
        _ => {}
    }
}

#[test]
fn a_view_option_never_reaches_a_gate() {
    let sandbox = sandbox!();
    sandbox.write("qhas.json", std::fs::read(checkout("plugins/qnn/samples/qhas.json")).unwrap());
    sandbox.run("analyze qhas.json -o plain.json").exits(0);
    for view in ["--top 3", "--rank-by time_ns", "--filter nothing --by type"] {
        let mut report = sandbox.run(&format!("analyze qhas.json {view} --format json")).exits(0).json();
        report["profiles"][0]["latency_ns"] = Value::Null;
        double_costs(&mut report);
        sandbox.write("slow.json", report.to_string());
        sandbox.run("diff plain.json slow.json --fail-over 10").exits(1);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn side_by_side_follows_its_profiles_when_they_are_read_again_or_merged() {
    let sandbox = with_models();
    for (name, model) in [("a", "conv.onnx"), ("b", "tokens.onnx --dim sequence_length=4")] {
        sandbox.run(&format!("perf --profile -m {model} --ep cpu --ep qnn:emulator {QUICK} -o {name}.json")).exits(0);
    }
    let report = sandbox.run("analyze a.json --warmup 0 --format json").exits(0).json();
    let layer = &report["side_by_side"]["layers"][0]["parts"][0];
    let rows = items(&report["profiles"][0]["operators"])
        .iter()
        .filter(|row| items(&layer["operators"]).contains(&row["name"]));
    let cost: f64 = rows.map(|row| row["time_ns"]["per_run"].as_f64().unwrap()).sum();
    assert!((layer["cost"].as_f64().unwrap() - cost).abs() < 1e-6, "{layer} and {cost}");

    sandbox.run("analyze a.json b.json").exits(0).prints("(emulated)");
    let merged = sandbox.run("analyze a.json b.json --format json").json();
    assert_eq!(
        (&merged["profiles"][0]["label"], &merged["profiles"][2]["model"]["name"]),
        (&json!("cpu (conv.onnx)"), &json!("tokens.onnx"))
    );
}

#[test]
fn merged_reports_are_labelled_by_the_option_that_differs() {
    let sandbox = with_models();
    for threads in [1, 2] {
        sandbox
            .run(&format!("perf -m conv.onnx --ep cpu --ep-options threads={threads} {QUICK} -o {threads}.json"))
            .exits(0);
    }
    let merged = sandbox.run("analyze 1.json 2.json --format json").exits(0).json();
    assert_eq!(
        (&merged["profiles"][1]["label"], &merged["model"]["name"]),
        (&json!("cpu (threads=2)"), &json!("conv.onnx"))
    );
}

/// The smallest document that reaches the schema's `target`, with `leaf` there.
fn reaching(schema: &Value, at: &Value, target: &str, leaf: &Value, depth: usize) -> Option<Value> {
    let deeper = |at: &Value| (depth < 20).then(|| reaching(schema, at, target, leaf, depth + 1)).flatten();
    if let Some(name) = at["$ref"].as_str().and_then(|path| path.strip_prefix("#/$defs/")) {
        return if name == target { Some(leaf.clone()) } else { deeper(&schema["$defs"][name]) };
    }
    let mut fields = at["properties"].as_object().into_iter().flatten();
    let in_field = fields.find_map(|(key, field)| Some(json!({ key: deeper(field)? })));
    let in_items = || at.get("items").and_then(deeper).map(|item| json!([item]));
    in_field.or_else(in_items).or_else(|| at["anyOf"].as_array()?.iter().find_map(deeper))
}

#[test]
fn every_enum_of_the_report_takes_a_later_versions_value() {
    let schema = sandbox!().run("schema report").json();
    let enums =
        schema["$defs"].as_object().unwrap().iter().filter(|(_, it)| it.get("enum").or(it.get("oneOf")).is_some());
    let mut count = 0;
    for (name, _) in enums {
        let mut report = reaching(&schema, &schema, name, &json!("from_the_future"), 0)
            .unwrap_or_else(|| panic!("{name} is not reached"));
        report["schema_version"] = json!("1.99.0");
        let mut report =
            wmk_analysis::report::Report::parse(&report.to_string()).unwrap_or_else(|error| panic!("{name}: {error}"));
        wmk_analysis::rebuild(&mut report);
        count += 1;
    }
    assert!(count > 15, "{count}");
}

#[test]
#[cfg(unix)]
fn the_home_folder_reaches_no_output_even_through_a_link() {
    let sandbox = sandbox!();
    sandbox.write("alice/captures/whole/profile.csv", qnn_log());
    sandbox.write("alice/captures/broken/profile.csv", &qnn_log()[..150]);
    sandbox.write("alice/captures/notes.txt", "hello");
    std::os::unix::fs::symlink(sandbox.path("alice"), sandbox.path("link")).unwrap();
    let run =
        |line: &str| Outcome::of(sandbox.command(line.split(' ')).env("HOME", sandbox.path("link"))).exits(0).stdout;
    let printed = run("analyze link/captures -o out.json --html out.html --explain")
        + &run("diff link/captures out.json --format json");
    let written = ["out.json", "out.html"].map(|name| std::fs::read_to_string(sandbox.path(name)).unwrap());
    assert!(written[0].contains("Skipped: ") && written[0].contains("~/captures/broken"), "{}", written[0]);
    for text in written.iter().chain([&printed]) {
        assert!(!text.contains("/alice") && !text.contains("/link/"), "{text}");
    }
    run("analyze out.json --trace trace.json");
}

#[test]
fn every_command_logs_its_steps_when_asked() {
    let sandbox = with_models();
    sandbox.write("profile.csv", qnn_log());
    sandbox.run(&format!("perf -m conv.onnx --ep cpu {QUICK} -v")).says("cpu: 4 runs, median");
    sandbox.run(&format!("diff conv.onnx conv.onnx --ep cpu --rounds 2 {QUICK} -vv")).says("starting a worker");
    sandbox.run("analyze profile.csv -v").says("qnn reads ");
    sandbox.run("doctor -v").says("asking onnxruntime for its devices");
    sandbox.run("plugin install taichi -v").exits(0).says("installing from ");
}

#[test]
fn an_earlier_page_and_the_leftovers_of_killed_runs_are_cleared() {
    let sandbox = with_models();
    sandbox.run(&format!("perf --profile -m conv.onnx --ep cpu {QUICK}")).exits(0);
    let abandoned =
        [sandbox.write("artifacts/.wmk-abc123.partial", "{"), sandbox.home().join("models/.partial/x/.tmp1")];
    std::fs::create_dir_all(&abandoned[1]).unwrap();
    std::fs::write(abandoned[1].with_file_name("lock"), "").unwrap();
    let long_ago = SystemTime::now() - Duration::from_secs(60);
    std::fs::File::options().write(true).open(&abandoned[0]).unwrap().set_modified(long_ago).unwrap();
    #[cfg(unix)]
    let _in_use = ["wmk-scratch-killed", "wmk-scratch-live"].map(|name| {
        std::fs::create_dir(sandbox.temp().join(name)).unwrap();
        let folder = std::fs::File::open(sandbox.temp().join(name)).unwrap();
        folder.set_modified(long_ago).unwrap();
        name.ends_with("live").then(|| folder.lock().map(|()| folder).unwrap())
    });
    sandbox.run(&format!("perf -m tokens.onnx --ep cpu {QUICK}")).exits(0);
    assert!(!sandbox.path(REPORT).with_extension("html").exists() && abandoned.iter().all(|path| !path.exists()));
    #[cfg(unix)]
    assert_eq!(
        Vec::from_iter(sandbox.temp().read_dir().unwrap().map(|it| it.unwrap().file_name())),
        ["wmk-scratch-live"]
    );
}

#[test]
#[cfg(unix)]
fn a_capture_is_read_from_a_pipe() {
    let sandbox = sandbox!();
    let mut command = sandbox.command(["analyze", "/dev/stdin", "--format=json"]);
    let mut wmk = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    wmk.stdin.take().unwrap().write_all(&qnn_log()).unwrap();
    assert_eq!(Outcome::from(wmk.wait_with_output().unwrap()).exits(0).json()["profiles"][0]["plugin"], "qnn");
}

#[test]
fn tags_and_the_runs_identity_are_in_every_row() {
    let sandbox = with_models();
    let line = format!(
        "perf --profile -m conv.onnx --ep cpu {QUICK} --tag commit=1a2b --format jsonl --ep-options threads=2 --ep-options threads=1"
    );
    let (rows, report) = (sandbox.run(&line).exits(0).stdout, sandbox.json(REPORT));
    for row in rows.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let run = json!([row["run_id"], row["created"], row["tags"], row["model_name"], row["provider"]]);
        assert_eq!(
            run,
            json!([report["run_id"].as_str().unwrap(), report["created"], {"commit": "1a2b"}, "conv.onnx", "cpu"])
        );
    }
    assert!(finding(&report["profiles"][0], "repeated_option").is_some());
}

fn archived(sandbox: &Sandbox) -> Vec<(String, String)> {
    let mut zip = zip::ZipArchive::new(std::fs::File::open(sandbox.path("wmk-self-test.zip")).unwrap()).unwrap();
    let count = zip.len();
    let read = |index| {
        let (mut file, mut text) = (zip.by_index(index).unwrap(), String::new());
        file.read_to_string(&mut text).unwrap();
        (String::from_utf8_lossy(file.name_raw()).into_owned(), text)
    };
    (0..count).map(read).collect()
}

#[test]
fn the_self_test_checks_each_device_and_its_archive_names_no_folder() {
    let sandbox = sandbox!();
    let result = sandbox.run("doctor --fetch --self-test --format json").exits(0).json();
    let checks: Vec<_> =
        items(&result["checks"]).iter().filter(|it| it["provider"] == "openvino:cpu").map(|it| &it["name"]).collect();
    assert_eq!(checks, ["runs", "placement", "times", "outputs"]);
    let files = archived(&sandbox);
    assert!(files.iter().any(|(name, _)| name == "raw/onnxruntime-cpu/ort_profile.json"));
    for (name, text) in files {
        assert!(!text.contains(&*sandbox.shared().to_string_lossy()), "{name}: {text}");
    }
}

#[test]
fn a_self_test_without_runtimes_names_the_option_that_gets_them() {
    let sandbox = sandbox!();
    let empty = format!("export WMK_HOME='{}'", sandbox.path("empty").display());
    sandbox.run_after(&empty, "doctor --self-test").exits(3).says("Add --fetch");
}

#[test]
fn the_manual_lists_every_finding_once() {
    use wmk_plugin_api::Severity;
    struct Row {
        code: String,
        severity: Severity,
        meaning: String,
        plugins: Vec<String>,
    }
    let row = |code: &str, severity: Severity, meaning: &str, plugins: Vec<String>| Row {
        code: code.to_owned(),
        severity,
        meaning: meaning.to_owned(),
        plugins,
    };
    let mut rows: Vec<Row> =
        wmk_analysis::codes::ALL.iter().map(|it| row(it.name, it.severity, it.meaning, Vec::new())).collect();
    let of_the_host = rows.len();
    let mut manifests: Vec<_> =
        checkout("plugins").read_dir().unwrap().map(|entry| entry.unwrap().path().join("plugin.json")).collect();
    manifests.sort();
    for json in manifests.iter().flat_map(|path| wmk_manifest::read(path)) {
        let manifest: wmk_plugin_api::Manifest = serde_json::from_str(&json).unwrap();
        for finding in &manifest.findings {
            match rows.iter_mut().find(|row| row.code == finding.code) {
                Some(row) => {
                    row.severity = row.severity.min(finding.severity);
                    row.plugins.push(manifest.name.clone());
                }
                None => rows.push(row(&finding.code, finding.severity, &finding.meaning, vec![manifest.name.clone()])),
            }
        }
    }
    let table = |title: &str, rows: &[Row]| {
        let line = |row: &Row| {
            let severity = json!(row.severity);
            format!(
                "| `{}` | {} | {} | {} |\n",
                row.code,
                severity.as_str().unwrap(),
                row.meaning,
                row.plugins.join(", ")
            )
        };
        let lines: String = rows.iter().map(line).collect();
        format!(
            "\n## {title}\n\n| Code | Highest severity | Meaning | Plugins that raise it |\n|---|---|---|---|\n{lines}"
        )
    };
    let tables =
        table("The host's codes", &rows[..of_the_host]) + &table("The plugins' own codes", &rows[of_the_host..]);
    let path = checkout("docs/findings.md");
    let page = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let expected = page[..page.find("\n## ").unwrap_or(page.len())].to_owned() + &tables;
    if std::env::var_os("WMK_UPDATE_SCHEMAS").is_some() {
        std::fs::write(&path, &expected).unwrap();
    } else {
        assert!(page == expected, "findings.md is stale: run this test with WMK_UPDATE_SCHEMAS=1");
    }
}

/// Folders may import only those after them in this list.
#[test]
fn the_hosts_folders_import_only_downwards() {
    let layers = ["command", "run", "machine", "worker", "store", "system"];
    for (index, layer) in layers.iter().enumerate() {
        for file in
            walkdir::WalkDir::new(checkout("host/src").join(layer)).into_iter().map(|entry| entry.unwrap().into_path())
        {
            let source = std::fs::read_to_string(&file).unwrap_or_default();
            let upwards = layers[..index].iter().find(|above| source.contains(&format!("crate::{above}")));
            assert_eq!(upwards, None, "{}", file.display());
        }
    }
}
