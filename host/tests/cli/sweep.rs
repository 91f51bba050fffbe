//! `wmk sweep`. What its rounds decide is tested on generated times, beside the code.

use serde_json::json;
use wmk_testkit::{Outcome, items};

use crate::perf::with_models;

const QUICK: &str = "--ep cpu --rounds 2 --iterations 3 --warmup 1";

#[test]
fn each_combination_is_a_row_with_a_command_that_reproduces_it() {
    let sandbox = with_models();
    let line = format!(
        "sweep -m tokens.onnx --vary batch=1,2 --vary sequence_length=8 --vary threads=1,many {QUICK} --tag by=me"
    );
    let sweep = sandbox.run(&format!("{line} --format json --html page.html")).exits(0).json();
    jsonschema::validate(&sandbox.run("schema sweep").json(), &sweep).unwrap();
    let settings = items(&sweep["settings"]);
    assert_eq!(settings[2]["values"], json!({"batch": "2", "sequence_length": "8", "threads": "1"}));
    assert_eq!(Vec::from_iter(settings.iter().map(|it| it["failure"].is_string())), [false, true, false, true]);
    let (latency, rate) =
        (settings[2]["latency_ns"]["p50"].as_f64().unwrap(), settings[2]["samples_per_s"].as_f64().unwrap());
    assert!((rate * latency / 2e9 - 1.0).abs() < 0.01, "{rate} samples/s at {latency} ns");
    assert!(!items(&sweep["best"]).is_empty() && items(&sweep["best"]).iter().all(|index| index == 0 || index == 2));

    let command = settings[2]["command"].as_str().unwrap().strip_prefix("wmk ").unwrap();
    let report = sandbox.run(&format!("{command} --format json")).exits(0).json();
    assert_eq!(
        (&report["model"]["inputs"][0]["shape"], &report["profiles"][0]["live"]["options"]["threads"]),
        (&json!([2, 8]), &json!("1"))
    );
    sandbox.run(&format!("{line} --format csv")).prints("batch,sequence_length,threads,latency_ns_p50");
    sandbox.run(&format!("{line} --format md")).prints("| failed |").prints("    wmk perf -m tokens.onnx");
    sandbox.run("analyze artifacts/sweep.json").exits(2).says("result of `wmk sweep`");
}

#[test]
fn an_absurd_or_contradictory_grid_is_refused_before_anything_runs() {
    let sandbox = with_models();
    let values = "1,2,3,4,5,6,7,8,9,10,11";
    sandbox.run(&format!("sweep -m absent.onnx --vary a={values} --vary b={values}")).exits(2).says("121 combinations");
    sandbox.run("sweep -m conv.onnx --vary batch=1,2 --batch-size 4").exits(2).says("also set by --batch-size");
    sandbox.run("sweep -m conv.onnx --vary batch=1 --vary batch=2").exits(2).says("varied twice");
    sandbox.run("sweep -m conv.onnx --vary batch=").exits(2).says("such as batch=1,2,4");
    sandbox.run("sweep -m conv.onnx --vary batch=2,3 --ep cpu").exits(4).prints("no dynamic batch dimension");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_misspelt_dimension_that_the_provider_ignores_is_refused() {
    let sandbox = with_models();
    for place in ["--ep qnn:emulator", "--target snapdragon-x-elite"] {
        let line = format!("sweep -m tokens.onnx {place} --vary sequence_len=4,8");
        sandbox.run(&line).exits(2).says("sequence_len").says("sequence_length");
    }
}

#[test]
fn a_sweep_in_which_everything_fails_leaves_the_last_good_one() {
    let sandbox = with_models();
    sandbox.run(&format!("sweep -m conv.onnx --vary threads=1 {QUICK}")).exits(0);
    let good = sandbox.json("artifacts/sweep.json");
    sandbox.run("sweep -m conv.onnx --vary batch=2,3 --ep cpu").exits(4);
    assert_eq!(sandbox.json("artifacts/sweep.json"), good);
    assert!(sandbox.json("artifacts/sweep.unfinished.json")["settings"][0]["failure"].is_string());
}

#[test]
#[cfg(unix)]
fn a_command_with_the_home_folder_in_it_can_be_pasted() {
    let sandbox = with_models();
    std::fs::rename(sandbox.path("conv.onnx"), sandbox.path("my net.onnx")).unwrap();
    let (home, model) = (dunce::canonicalize(sandbox.path("")).unwrap(), "my net.onnx");
    let mut sweep = sandbox.command(["sweep", "--vary", "threads=1", "--format", "json", "-m"]);
    let sweep = Outcome::of(sweep.arg(home.join(model)).args(QUICK.split(' ')).env("HOME", &home)).exits(0).json();
    let command = sweep["settings"][0]["command"].as_str().unwrap();
    assert!(command.contains('~'), "{command}");
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &format!("printf '%s\\n' {command}")]).env("HOME", &home);
    Outcome::of(&mut shell).prints(&format!("\n{}\n", home.join(model).display()));
}

#[test]
fn a_name_with_a_quote_stays_text_in_the_command() {
    let sandbox = with_models();
    std::fs::rename(sandbox.path("conv.onnx"), sandbox.path("it's $(x).onnx")).unwrap();
    let mut command = sandbox.command(["sweep", "-m", "it's $(x).onnx", "--vary", "threads=1"]);
    let quoted = if cfg!(windows) { "-m 'it''s $(x).onnx'" } else { r"-m 'it'\''s $(x).onnx'" };
    Outcome::of(command.args(QUICK.split(' '))).exits(0).prints(quoted);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn emulated_time_ranks_nothing() {
    let sweep = with_models()
        .run("sweep -m conv.onnx --vary ep=qnn:emulator,cpu --rounds 2 --iterations 2 --format json")
        .exits(0)
        .json();
    assert_eq!((&sweep["best"], &sweep["settings"][0]["fallbacks"]), (&json!([1]), &json!(0)));
    assert!(sweep["settings"][0]["latency_ns"].is_null());
}

#[test]
#[cfg(unix)]
fn ctrl_c_keeps_what_was_measured() {
    use std::io::BufRead;
    use std::process::{Command, Stdio};

    let sandbox = with_models();
    let earlier = sandbox.write("artifacts/sweep.json", "{}");
    let mut command =
        sandbox.command("sweep -m conv.onnx --vary threads=1,2 --ep cpu --rounds 10000 --iterations 3 -v".split(' '));
    let mut sweep = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = std::io::BufReader::new(sweep.stderr.take().unwrap()).lines();
    assert!(log.by_ref().map(Result::unwrap).filter(|line| line.contains("3 runs, median")).nth(3).is_some());
    assert!(Command::new("sh").args(["-c", &format!("kill -s INT {}", sweep.id())]).status().unwrap().success());
    log.for_each(drop);
    assert_eq!(sweep.wait().unwrap().code(), Some(130));
    assert_eq!(std::fs::read(earlier).unwrap(), b"{}");
    let kept = sandbox.json("artifacts/sweep.unfinished.json");
    assert!(
        kept["interrupted"] == true && items(&kept["settings"]).iter().all(|it| it["latency_ns"]["p50"].is_number()),
        "{kept}"
    );
}
