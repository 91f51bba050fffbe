//! The model's graph.

use serde_json::{Value, json};
use wmk_testkit::{items, sandbox};

use super::{HOSTILE, assert_shows, draw, operator, save_filter};
use crate::chromium::{self, Browser};

/// The boxes that are closed, as a screen reader names them.
fn boxes(page: &mut Browser) -> Vec<String> {
    serde_json::from_value(page.eval("[...document.querySelectorAll('#graph .box')].map((it) => it.ariaLabel)"))
        .unwrap()
}

fn named(start: &str) -> String {
    format!("#graph [aria-label^='{start}']")
}

fn focused(page: &mut Browser) -> Value {
    page.eval("document.activeElement.title")
}

/// Asserts that no box lies on another, and that no edge runs through one.
#[track_caller]
fn assert_is_tidy(page: &mut Browser) {
    let clashes = "(() => {
        const boxes = [...document.querySelectorAll('#graph .box')].map((it) => it.getBoundingClientRect());
        const points = [...document.querySelectorAll('#graph .edge > :first-child')].flatMap((path) =>
            Array.from({ length: 40 }, (_, step) =>
                path.getPointAtLength(path.getTotalLength() * step / 40).matrixTransform(path.getScreenCTM())));
        const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        const holds = (box, { x, y }) => x > box.left + 1 && x < box.right - 1 && y > box.top + 1 && y < box.bottom - 1;
        return boxes.filter((a) => boxes.some((b) => overlap(a, b)) || points.some((it) => holds(a, it))).length;
    })()";
    assert_eq!(page.eval(clashes), 0);
}

#[test]
fn a_stored_check_shows_where_the_model_leaves_the_npu_and_why() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    save_filter(&sandbox, "filter.onnx");
    sandbox.run("check -m filter.onnx --target snapdragon-x-elite -o check.json").exits(0);
    let graphs = sandbox.json("check.json")["graphs"].to_string();
    assert!(!graphs.contains("weights0") && !graphs.contains("filter.onnx"), "it names no weight and no file");
    std::fs::remove_file(sandbox.path("filter.onnx")).unwrap();
    sandbox.run("analyze check.json --html page.html").exits(0);
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    let shown = boxes(&mut page);
    for expected in ["body/layer.0 … layer.3, 4 times, 8 nodes, NPU", "Gather, CPU, leaves the NPU"] {
        assert!(shown.iter().any(|it| it == expected), "{expected} is not in {shown:?}");
    }
    assert_eq!(page.texts("#graph .times"), ["×4"]);
    assert_eq!(page.texts("#graph .box:has(.cause) .title"), ["NonZero"]);
    assert_eq!(page.texts("#graph .edge.border").len(), 2, "to the module, and in it");
    assert_is_tidy(&mut page);
    page.click(&named("NonZero"));
    assert_eq!(page.text("#detail h2"), "/head/NonZero");
    assert!(page.text("#detail").contains("A root causeValue dependent shapes"), "{}", page.text("#detail"));

    let mut older = sandbox.json("check.json");
    older.as_object_mut().unwrap().remove("graphs").unwrap();
    sandbox.write("older.json", older.to_string());
    sandbox.run("analyze older.json --html page.html").exits(0);
    page.reload_at("node=3&open=node:0:3");
    assert_eq!((page.texts("#graph, #detail").len(), page.texts("#placement").len()), (0, 1));
}

#[test]
fn the_keyboard_opens_a_repeat_down_to_an_operator_and_a_link_brings_that_back() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    save_filter(&sandbox, "filter.onnx");
    let report =
        sandbox.run("perf --profile -m filter.onnx --iterations 3 --format json --html page.html").exits(0).json();
    let operators = items(&report["profiles"][0]["operators"]);
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    let in_body = operators.iter().filter(|row| row["module"].as_str().is_some_and(|it| it.starts_with("body")));
    let cost: f64 = in_body.map(|row| row["time_ns"]["per_run"].as_f64().unwrap()).sum();
    assert_shows(page.text("#graph .repeat .says > span").split(" · ").next().unwrap(), &json!(cost));

    assert_eq!(page.texts("#graph .viewport [tabindex='0']").len(), 1);
    page.eval(&format!("document.querySelector(\"{}\").focus()", named("x")));
    for (key, then) in [
        ("ArrowDown", "body/layer.0 … layer.3"),
        ("Enter", "body/layer.0 … layer.3"),
        ("ArrowDown", "layer.0"),
        ("ArrowDown", "layer.1"),
        ("Enter", "layer.1"),
        ("ArrowDown", "fc/MatMul"),
    ] {
        page.press(key);
        assert_eq!(focused(&mut page), then, "after {key}");
    }
    page.press("Enter");
    assert_eq!(page.text("#detail .names bdi"), "/body/layer.1/fc/MatMul");
    page.press("Escape");
    assert_eq!(focused(&mut page), "fc/MatMul");
    assert_is_tidy(&mut page);

    page.click("#graph [data-value=precision]");
    (0..3).for_each(|_| page.click("#graph [aria-label='Zoom in']"));
    page.wait_until("location.hash.includes(',1.953')");
    let view = |page: &mut Browser| {
        let height = page.eval("document.querySelector('.viewport').scrollHeight");
        (boxes(page), page.texts("#graph [aria-current] .title"), height)
    };
    let scrolled = |page: &mut Browser| page.eval("document.querySelector('.viewport').scrollTop").as_f64().unwrap();
    let (sent, top, address) = (view(&mut page), scrolled(&mut page), page.eval("location.href"));
    page.visit(address.as_str().unwrap());
    assert_eq!(view(&mut page), sent);
    assert!(top > 100.0 && (scrolled(&mut page) - top).abs() < 3.0, "{top}");
    page.eval("document.querySelector('#graph [aria-current]').focus()");
    page.press("Backspace");
    assert_eq!(
        page.eval("[document.activeElement.title, document.activeElement.ariaExpanded]"),
        json!(["layer.1", "false"])
    );

    page.reload_at("search=layer.3/fc");
    page.click("#operators tbody tr");
    page.click("#detail .in-graph");
    assert_eq!(
        page.texts("#graph .path li, #graph [aria-current] .title"),
        ["MatMul", "body/layer.0 … layer.3", "layer.3"]
    );
}

#[test]
fn a_fix_marks_the_nodes_that_it_made() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    wmk_onnx::samples::split_net().save(sandbox.path("split.onnx")).unwrap();
    sandbox.run("fix -m split.onnx --target snapdragon-x-elite --save fixed.onnx --html page.html").exits(0);
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    assert!(page.text("#graph .marks").contains("Rewrite operator"));
    page.click("#graph .marks button");
    page.click("#graph [aria-current]");
    assert!(page.text("#detail h2").starts_with(wmk_onnx::samples::UNSUPPORTED_NODE));
    assert!(page.text("#detail").contains("Changed by wmk fix: rewrite operator"));
}

#[test]
fn a_flat_model_opens_in_stretches_down_to_its_culprit_and_names_stay_text() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let node = |index: usize| {
        let reads = [1, 2 + index % 5].into_iter().filter_map(|back| index.checked_sub(back));
        let op_type = if index == 333 { HOSTILE.to_owned() } else { format!("Op{}", index * index % 41) };
        json!({"name": format!("n{index}"), "op_type": op_type, "reads": Value::from_iter(reads)})
    };
    let tensors = [("n100", 50.0), ("n333", 3.0)].map(|(node, db)| json!({"name": node, "node": node, "sqnr_db": db}));
    let accuracy = json!({"tensors": tensors, "culprits": [{"tensor": "n333", "node": "n333", "added_noise": 0.5}]});
    let mut timed = operator(0, "n7", "Op8", 5);
    timed["source_nodes"] = json!(["n7"]);
    let graphs = json!([{"nodes": Value::from_iter((0..1200).map(node))}]);
    let report = json!({"model": {}, "graphs": graphs, "profiles": [{"accuracy": accuracy, "operators": [timed]}]});
    let mut page = Browser::open(&chromium, &draw(&sandbox, report));
    assert!(boxes(&mut page).len() <= 40);
    assert_eq!(page.texts("#graph .tools [aria-pressed]"), ["Error", "Time"]);
    assert!(page.text("#graph .box:has(.culprit)").contains("3.0 dB"));
    page.click("#graph .marks button");
    assert_eq!(page.text("#graph [aria-current] .title"), HOSTILE);
    assert_is_tidy(&mut page);
    page.resize(500, 900);
    (0..3).for_each(|_| page.click("#graph [aria-label='Zoom in']"));
    let [left, top, ..] = page.bounds("#graph [aria-current]");
    let across = "document.querySelector('.viewport').scrollLeft";
    let before = page.eval(across).as_f64().unwrap();
    page.drag([left + 100.0, top + 10.0], 10.0);
    assert!((before - page.eval(across).as_f64().unwrap() - 10.0).abs() <= 1.0, "a drag pans");
    assert_eq!(page.texts("#detail"), [""; 0], "and is no click");
    page.resize(1280, 900);
    page.click("#graph [aria-current]");
    page.click("#detail .facts button");
    assert!(page.text("#detail").contains("Its tensor"));
}
