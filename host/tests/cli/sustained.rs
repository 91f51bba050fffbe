//! `--duration`. The runs are real, and every sensor is a stand-in: a file under `WMK_DEVICE_TREE`.

use std::io::{Seek, Write};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use serde_json::Value;
use wmk_testkit::{Outcome, Sandbox, finding, items};

use crate::perf::with_models;

pub const WATTS: f64 = 10.0;
const QUICK: &str = "--iterations 3 --warmup 1 --duration 2";

/// Does `step` while the tree `sys` has a package that draws [`WATTS`] and wraps at 8 J, and cores that have stalled.
pub fn while_counting<T>(sandbox: &Sandbox, step: impl FnOnce() -> T) -> T {
    sandbox.write("sys/class/powercap/intel-rapl:0/name", "package-0\n");
    sandbox.write("sys/class/powercap/intel-rapl:0:0/name", "core\n");
    sandbox.write("sys/class/powercap/intel-rapl:0:0/energy_uj", "12345\n");
    let counter = sandbox.write("sys/class/powercap/intel-rapl:0/energy_uj", "0000000\n");
    let mut counter = std::fs::File::options().write(true).open(counter).unwrap();
    let started = Instant::now();
    std::thread::scope(|scope| {
        let (_is_running, stop) = channel::<()>();
        scope.spawn(move || {
            while stop.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
                let microjoules = (started.elapsed().as_secs_f64() * WATTS * 1e6) as u64 % 8_000_000;
                counter.rewind().unwrap();
                counter.write_all(format!("{microjoules:07}").as_bytes()).unwrap();
            }
        });
        step()
    })
}

pub fn run_in_tree(sandbox: &Sandbox, line: &str) -> Outcome {
    Outcome::of(sandbox.command(line.split_whitespace()).env("WMK_DEVICE_TREE", "sys"))
}

#[track_caller]
pub fn assert_draws(energy: &Value) {
    assert_eq!((&energy["channel"], &energy["stand_in"]), (&"rapl:package-0".into(), &true.into()));
    assert!(energy["watts"].as_f64().is_some_and(|watts| (watts / WATTS - 1.0).abs() < 0.25), "{energy}");
}

#[test]
fn a_pass_gives_windows_and_each_channels_joules_in_every_format() {
    let sandbox = with_models();
    let perf = format!("perf -m conv.onnx --ep cpu --ep openvino:cpu {QUICK} -o r.json");
    let text = while_counting(&sandbox, || run_in_tree(&sandbox, &perf)).exits(0).prints("Stand-in sensors");
    text.prints("sustained").prints("No figure: its counter").prints("cpu → openvino:cpu");
    let report = sandbox.json("r.json");
    let Value::Object(profile) = &report["profiles"][0] else { panic!() };
    let (sustained, [package, cores]) = (&profile["sustained"], items(&profile["energy"])) else { panic!() };
    assert_draws(package);
    let sum = |key: &str| items(&sustained["windows"]).iter().map(|it| it[key].as_f64().unwrap()).sum::<f64>();
    assert_eq!(
        [sustained["runs"].as_f64(), sustained["duration_ns"].as_f64()],
        [sum("runs"), sum("duration_ns")].map(Some)
    );
    assert!(sum("duration_ns") >= 2e9 && items(&profile["latency_ns"]["samples"]).len() == 3);
    let joules = package["watts"].as_f64().unwrap() * sum("duration_ns") / 1e9;
    assert!((package["joules_per_run"].as_f64().unwrap() * sum("runs") / joules - 1.0).abs() < 1e-9);
    assert!(package["idle_watts"].is_f64() && cores["watts"].is_null());

    assert_eq!(sandbox.run("analyze r.json --format json").exits(0).json()["profiles"], report["profiles"]);
    let lines = sandbox.run("analyze r.json --format jsonl").exits(0).stdout;
    let rows: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let count = |kind: &str| rows.iter().filter(|row| row["type"] == kind && row["profile"] == "cpu").count();
    assert_eq!(["sustained", "window", "sensor", "energy"].map(count), [1, items(&sustained["windows"]).len(), 1, 2]);
}

#[test]
fn without_a_sensor_nothing_is_estimated_and_without_the_flag_nothing_is_read() {
    let sandbox = with_models();
    let perf = "perf -m conv.onnx --ep cpu --iterations 3 --format json";
    let profile = &run_in_tree(&sandbox, &format!("{perf} --duration 0.1")).exits(0).json()["profiles"][0];
    assert!(items(&profile["energy"]).is_empty() && profile["sustained"]["pace"].is_null());
    assert!(finding(profile, "energy_unmeasured").unwrap()["message"].as_str().unwrap().contains("has no energy"));
    let profile = &run_in_tree(&sandbox, perf).exits(0).json()["profiles"][0];
    assert!(profile["sustained"].is_null() && finding(profile, "energy_unmeasured").is_none());
    sandbox.run("perf -m conv.onnx --duration 0").exits(2).says("above 0");
    sandbox.run("sweep -m conv.onnx --vary threads=1,2 --rank-by energy").exits(2).says("add --duration");
}

#[test]
fn diff_and_sweep_compare_energy() {
    let sandbox = with_models();
    let [diff, sweep] = while_counting(&sandbox, || {
        ["diff conv.onnx conv.onnx", "sweep -m tokens.onnx --vary sequence_length=20000,8 --rank-by energy"]
            .map(|line| run_in_tree(&sandbox, &format!("{line} --ep cpu {QUICK} --rounds 2 --format json")))
    });
    let diff = diff.exits(0).json();
    let [change] = items(&diff["comparisons"][0]["energy"]) else { panic!("{diff}") };
    assert!(change["channel"] == "rapl:package-0" && change["low_percent"].as_f64() < change["percent"].as_f64());
    let sweep = sweep.exits(0).json();
    assert!(!sweep["settings"][0]["command"].as_str().unwrap().contains("--rank-by"));
    assert_draws(&sweep["settings"][0]["energy"][0]);
    assert_eq!(
        serde_json::json!([sweep["ranking"], sweep["best_energy"], sweep["frontier"]]).to_string(),
        "[[1,0],[1],[1]]"
    );
}

#[test]
fn a_language_models_phases_have_joules_for_a_token() {
    let sandbox = crate::llm::with_decoders();
    sandbox.write("sys/class/hwmon/hwmon0/power1_input", "4000000\n");
    let perf = "perf -m plain --llm --prompt-tokens 8 --ep cpu --iterations 2 --duration 1.5 --format json";
    let report = run_in_tree(&sandbox, perf).exits(0).json();
    let tokens = |profile: &Value| {
        let [run, token] = ["joules_per_run", "joules_per_token"].map(|key| profile["energy"][0][key].as_f64());
        (run.unwrap() / token.unwrap()).round()
    };
    assert_eq!(Vec::from_iter(items(&report["profiles"]).iter().map(tokens)), [8.0, 1.0]);
}
