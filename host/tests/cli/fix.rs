//! `wmk fix`, with Qualcomm's real compiler and emulator.

use serde_json::Value;
use wmk_onnx::samples::{UNSUPPORTED_NODE, conv_net, split_net, token_net};
use wmk_onnx::{Builder, Edit, ElementType, dims};
use wmk_testkit::{Sandbox, items, sandbox};

use crate::faults::{profile, with_case};

const CHIP: &str = "--target snapdragon-x-elite";

fn fix(sandbox: &Sandbox, options: &str, status: i32) -> Value {
    let line = format!("fix -m model.onnx {CHIP} --format json --save {options}");
    sandbox.run(&line).exits(status).json()
}

fn kept(report: &Value) -> Vec<&str> {
    let kept = items(&report["fix"]["steps"]).iter().filter(|step| step["kept"] == true);
    kept.map(|step| step["code"].as_str().unwrap()).collect()
}

fn is_whole_as_it_is(sandbox: &Sandbox, file: &str) -> bool {
    let profile = profile(sandbox, &format!("check -m {file} {CHIP}"));
    profile["compiled"]["fit"] == "whole" && items(&profile["caveats"]).is_empty()
}

#[test]
fn the_remedy_that_check_names_makes_a_whole_file_and_leaves_the_original() {
    let sandbox = sandbox!();
    split_net().save(sandbox.path("model.onnx")).unwrap();
    let original = std::fs::read(sandbox.path("model.onnx")).unwrap();
    sandbox.run(&format!("check -m model.onnx {CHIP}")).exits(0).prints("`wmk fix`");
    let report = fix(&sandbox, "out.onnx --compiled", 0);
    assert_eq!(kept(&report), ["rewrite_operator"]);
    assert_eq!(report["fix"]["steps"][0]["nodes"][0], UNSUPPORTED_NODE);
    assert!(is_whole_as_it_is(&sandbox, "out.onnx"));
    let saved = items(&report["fix"]["saved"]);
    assert!(saved.len() > 1 && saved.iter().all(|path| sandbox.path(path.as_str().unwrap()).is_file()), "{saved:?}");
    let compiled = saved[1..].iter().filter_map(Value::as_str).find(|path| path.ends_with(".onnx")).unwrap();
    assert!(wmk_onnx::read(sandbox.path(compiled)).unwrap().graph.nodes.iter().any(|it| it.op_type == "EPContext"));
    let names = wmk_onnx::read(sandbox.path("out.onnx")).unwrap().graph.nodes.into_iter().map(|node| node.name);
    assert_eq!(names.filter(|name| [UNSUPPORTED_NODE, "/first/Conv", "/second/Conv"].contains(&&**name)).count(), 3);
    sandbox.run(&format!("fix -m model.onnx {CHIP} --save ./model.onnx")).exits(2);
    assert_eq!(std::fs::read(sandbox.path("model.onnx")).unwrap(), original);
}

#[test]
fn dimensions_are_written_in() {
    let sandbox = sandbox!();
    token_net().save(sandbox.path("model.onnx")).unwrap();
    assert_eq!(kept(&fix(&sandbox, "out.onnx --dim sequence_length=24", 0))[0], "fix_shapes");
    assert_eq!(wmk_onnx::read(sandbox.path("out.onnx")).unwrap().graph.inputs[0].shape, Some(dims![1, 24]));
    assert!(is_whole_as_it_is(&sandbox, "out.onnx"));
}

#[test]
fn the_cases_that_are_easy_to_misjudge_come_out_whole() {
    for (case, step) in [("check/weights-as-inputs", "weights_to_constants"), ("check/boolean-operand", "cast_around")]
    {
        let sandbox = with_case(case);
        let report = fix(&sandbox, "out.onnx", 0);
        assert!(kept(&report).contains(&step), "{case}: {}", report["fix"]);
        assert!(is_whole_as_it_is(&sandbox, "out.onnx"), "{case}");
    }
}

#[test]
fn a_floor_that_underflows_is_raised_and_says_that_it_changes_results() {
    let report = fix(&with_case("accuracy/fp16-underflow"), "out.onnx --input-data samples", 0);
    let step = items(&report["fix"]["steps"]).iter().find(|step| step["code"] == "raise_floor").unwrap();
    assert!(step["kept"] == true && step["changes_results"].is_string(), "{step}");
}

#[test]
fn a_norm_that_overflows_is_rescaled_and_holds_on_the_emulator() {
    let mut net = Builder::new("norm");
    let x = net.input("x", ElementType::F32, dims![1, 8, 32]);
    let (large, two, epsilon) =
        (net.floats("large", &[], &[3000.0]), net.floats("two", &[], &[2.0]), net.floats("e", &[], &[1e-3]));
    let x = net.node("Mul", "grow", &[&x, &large]);
    let squares = net.node("Pow", "squares", &[&x, &two]);
    let mean = net.node_with("ReduceMean", "mean", &[&squares], [("axes", [-1].into())]);
    let floored = net.node("Add", "floor", &[&mean, &epsilon]);
    let root = net.node("Sqrt", "root", &[&floored]);
    let y = net.node("Div", "normalise", &[&x, &root]);
    net.output(&y, ElementType::F32, dims![1, 8, 32]);
    let sandbox = sandbox!();
    net.save(sandbox.path("model.onnx")).unwrap();
    sandbox.run(&format!("check -m model.onnx {CHIP} --min-sqnr 40")).exits(1);
    assert_eq!(kept(&fix(&sandbox, "out.onnx --min-sqnr 40", 0)), ["rescale_norms"]);
}

/// Picks the rows whose first value is positive, and then does most of the work on them.
fn picking() -> Builder {
    let mut net = Builder::new("picking");
    let x = net.input("x", ElementType::F32, dims![64, 32]);
    let (first, zero) = (net.ints("first", &[], &[0]), net.floats("zero", &[], &[0.0]));
    let scores = net.node_with("Gather", "scores", &[&x, &first], [("axis", 1.into())]);
    let is_positive = net.node("Greater", "is_positive", &[&scores, &zero]);
    let mut rows = net.node_with("Compress", "pick", &[&x, &is_positive], [("axis", 0.into())]);
    for layer in ["a", "b", "c"] {
        let weights = net.weights(&format!("{layer}.weight"), &[32, 32]);
        rows = net.node("MatMul", &format!("{layer}/MatMul"), &[&rows, &weights]);
        rows = net.node("Tanh", &format!("{layer}/Tanh"), &[&rows]);
    }
    net.output(&rows, ElementType::F32, dims!["rows", 32]);
    net
}

#[test]
fn shapes_that_depend_on_values_are_cut_off_and_the_parts_say_how_they_join() {
    let sandbox = sandbox!();
    picking().save(sandbox.path("model.onnx")).unwrap();
    assert!(kept(&fix(&sandbox, "out --pad-to 64", 0)).contains(&"cut"));
    let joint = sandbox.json("out/model_parts.json");
    let [on_cpu, on_npu] = items(&joint["parts"]) else { panic!("{joint}") };
    assert_eq!((&on_cpu["device"], &on_cpu["outputs"]), (&"cpu".into(), &on_npu["inputs"]));
    assert_eq!(on_npu["padding"][0]["size"], 64);
    assert!(is_whole_as_it_is(&sandbox, &format!("out/{}", on_npu["file"].as_str().unwrap())));
}

#[test]
fn without_a_remedy_the_best_is_saved_and_what_is_left_is_said() {
    let mut net = Builder::new("determinant");
    let x = net.input("x", ElementType::F32, dims![4, 3, 3]);
    let x = net.node("Tanh", "squash", &[&x]);
    let y = net.node("Det", "det", &[&x]);
    net.output(&y, ElementType::F32, dims![4]);
    let sandbox = sandbox!();
    net.save(sandbox.path("model.onnx")).unwrap();
    let report = fix(&sandbox, "out.onnx", 1);
    assert!(report["fix"]["reached"] == false && sandbox.path("out.onnx").is_file());
    assert!(report["fix"]["left"][0].as_str().unwrap().contains("Det"), "{}", report["fix"]);
}

#[test]
fn a_copy_over_the_limit_keeps_its_weights_beside_it_and_needs_nothing_of_its_source() {
    let sandbox = sandbox!();
    let source = sandbox.write("source/model.onnx", "");
    conv_net().save_with_external_data(&source, "weights.bin").unwrap();
    conv_net().save(sandbox.path("inline.onnx")).unwrap();
    for (from, to, most_bytes) in
        [(&source, "a.onnx", 1000), (&source, "b.onnx", u64::MAX), (&sandbox.path("inline.onnx"), "c.onnx", 1000)]
    {
        wmk_onnx::save(from, &Edit::default(), &sandbox.path(to), most_bytes).unwrap();
        assert_eq!(sandbox.path(format!("{to}.data")).exists(), most_bytes == 1000);
    }
    std::fs::remove_dir_all(sandbox.path("source")).unwrap();
    for copy in ["a.onnx", "b.onnx", "c.onnx"] {
        sandbox.run(&format!("diff inline.onnx {copy} --ep cpu --iterations 1 --rounds 2 --min-sqnr 150")).exits(0);
    }
}
