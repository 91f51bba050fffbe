//! What people and programs read. `INSTA_UPDATE=always cargo test` renews the snapshots.

use serde_json::Value;
use unicode_width::UnicodeWidthStr;
use wmk_testkit::sandbox;

use crate::analyze::{NODES, ort_profile};

#[test]
fn each_view_reads_as_it_should() {
    let sandbox = sandbox!();
    sandbox.write("profile.json", ort_profile(4, &NODES));
    let views = [
        "--top 3",
        "--by type",
        "--by module --fold",
        "--by shape --filter MatMul",
        "--by scope --top 3",
        "--by track",
        "--explain",
        "--event 2",
        "--top 3 --format markdown",
        "--top 2 --format csv",
    ];
    let shown = |view| {
        format!("$ wmk analyze {view}\n{}", sandbox.run(&format!("analyze profile.json {view}")).exits(0).stdout)
    };
    insta::assert_snapshot!(views.map(shown).join("\n"));
}

#[test]
fn repeated_layers_are_added_up_unless_one_stands_out() {
    let sandbox = sandbox!();
    let layers = [
        ("intermediate/dense/MatMul/MatMulAddFusion", "Gemm", 1000),
        ("output/dense/MatMul/MatMulAddFusion", "Gemm", 800),
        ("attention/output/LayerNorm/LayerNormalization/SkipLayerNormFusion", "SkipLayerNormalization", 200),
    ];
    let name = |block, layer| format!("/encoder/layer.{block}/{layer}");
    let mut nodes = Vec::from_iter((0..6).flat_map(|block| layers.map(|it| (name(block, it.0), it.1, it.2))));
    nodes[5].2 = 2200;
    nodes.push(("/pooler/Tanh".to_owned(), "Tanh", 1000));
    let nodes = Vec::from_iter(nodes.iter().map(|(name, op_type, micros)| (&**name, *op_type, *micros)));
    sandbox.write("profile.json", ort_profile(4, &nodes));
    let shown = ["", " --top 4"].map(|view| sandbox.run(&format!("analyze profile.json{view}")).exits(0).stdout);
    insta::assert_snapshot!(shown.join("\n"));
}

#[test]
fn a_plugins_routine_note_waits_for_explain_in_a_stored_report_too() {
    let sandbox = sandbox!();
    let capture = concat!(env!("CARGO_MANIFEST_DIR"), "/../plugins/openvino/samples/npu_trace");
    let report = wmk_testkit::Outcome::of(&mut sandbox.command(["analyze", capture, "--format", "json"])).json();
    sandbox.write("report.json", report.to_string());
    let findings = wmk_testkit::items(&report["profiles"][0]["findings"]);
    assert!(findings.iter().any(|finding| finding["code"] == "npu_layer_spans" && finding["routine"] == true));
    for (options, is_shown) in [("", false), (" --format markdown", false), (" --explain", true)] {
        let text = sandbox.run(&format!("analyze report.json{options}")).exits(0).stdout;
        assert_eq!(text.contains("ranked by their span"), is_shown, "{text}");
    }
}

#[test]
fn hostile_names_stay_harmless_text() {
    let sandbox = sandbox!();
    let long = "/very/long".repeat(40);
    let names =
        ["=cmd|' /C calc'!A0", "\u{1b}[2J\u{7}wipe", "<img src=x>|*b*\nnext", "\u{202e}txet", "漢字の名前", &long];
    sandbox.write("profile.json", ort_profile(2, &names.map(|name| (name, name, 100))));
    let shown = |options: &str| {
        let mut command = sandbox.command(format!("analyze profile.json {options}").split(' '));
        wmk_testkit::Outcome::of(command.env("CLICOLOR_FORCE", if options.ends_with("scope") { "1" } else { "" }))
            .exits(0)
            .stdout
    };
    assert!(!shown("--by scope").contains("\u{1b}[2J"));
    for options in ["--explain", "--by type", "--format markdown --explain", "--format csv"] {
        let text = shown(options);
        assert!(!text.contains(|c: char| c == '\u{202e}' || c.is_control() && c != '\n'), "{options}:\n{text}");
        assert!(options.contains("format") || text.lines().all(|line| line.width() <= 100), "{options}:\n{text}");
        assert!(!options.contains("markdown") || !text.contains("<img") && !text.contains("|*b*"), "{text}");
        assert!(!options.contains("csv") || text.contains(",'=cmd") && !text.contains(",=cmd"), "{text}");
    }
    let report: Value = serde_json::from_str(&shown("--format json")).unwrap();
    assert!(
        names
            .iter()
            .all(|name| wmk_testkit::items(&report["profiles"][0]["operators"]).iter().any(|it| it["name"] == *name))
    );
}

#[test]
fn jsonl_gives_one_typed_row_a_line() {
    let sandbox = sandbox!();
    sandbox.write("profile.json", ort_profile(4, &NODES));
    let text = sandbox.run("analyze profile.json --format jsonl").exits(0).stdout;
    let rows: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let count = |kind: &str| rows.iter().filter(|row| row["type"] == kind).count();
    assert_eq!(["report", "profile", "operator", "op_type", "health"].map(count), [1, 1, 5, 3, 1]);
    assert!(rows.iter().all(|row| row["type"].is_string()));
}

#[test]
fn csv_warns_on_standard_error_that_a_capture_is_cut_off() {
    let sandbox = sandbox!();
    let profile = ort_profile(4, &NODES);
    sandbox.write("profile.json", &profile[..profile.len() - 500]);
    sandbox.run("analyze profile.json --format csv").exits(0).says("truncated").prints("Softmax");
}
