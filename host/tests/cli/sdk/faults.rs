//! The faulty plugin: each check can fail, and the host outlives every fault.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use wmk_testkit::{Outcome, Sandbox, finding, items, sandbox};

use super::{checkout, checks, compile, entry, frozen, library_name};

const LOG: &str = "faulty log\nconv=100 relu=100\nend\n";
const LIVE: &str = "--live --model net.faulty";

/// Each fault, the check that must catch it, and part of what that must say.
const FAULTS: &[(&str, &str, &str)] = &[
    ("wrong-abi", "abi", "ABI 2"),
    ("null-table", "abi", "null"),
    ("null-call", "abi", "no `call`"),
    ("abort-on-load", "abi", "crashed"),
    ("wrong-layout", "layout", "layout differs"),
    ("later-major", "handshake", "2.0.0"),
    ("no-capabilities", "manifest", "/capabilities/0"),
    ("no-capabilities", "profile", "no profile"),
    ("bad-name", "declarations", "../Faulty"),
    ("sensor-outside-tree", "sensors", "leaves its folder"),
    ("sensor-without-unit", "sensors", "`quantity`"),
    ("no-sensors", "sensors", "declared together"),
    ("malformed-message", "messages", "malformed"),
    ("malformed-batch", "messages", "records of 3"),
    ("no-reply", "messages", "no reply"),
    ("two-replies", "messages", "after the reply"),
    ("no-samples", "samples", "none was written"),
    ("claims-nothing", "probe", "no file was claimed"),
    ("claims-twice", "probe", "twice"),
    ("panic", "import", "panicked"),
    ("segfault", "import", "crashed"),
    ("exit", "import", "crashed"),
    ("undeclared-format", "import", "`other`"),
    ("no-profile", "profile", "no profile"),
    ("empty-profile", "profile", "no operators"),
    ("dangling-id", "ids-resolve", "999"),
    ("negative-time", "values-in-range", "-5"),
    ("undeclared-metric", "units-declared", "watts"),
    ("child-outside-parent", "children-within-parents", "not within"),
    ("parts-exceed-whole", "totals-add-up", "500"),
    ("needs-attributes", "import", "`attributes` false"),
    ("times-zero", "costs-not-zero", "cost is 0"),
    ("calls-twice", "calls-sent-once", "12 of 12 spans"),
    ("calls-twice+samples-only", "calls-sent-once", "equal pairs"),
    ("span-and-sample", "calls-sent-once", "both as spans and as samples"),
    ("spans-and-totals", "calls-sent-once", "both as spans and as totals"),
    ("no-parents", "nesting-declared", "`conv` at 0 lies inside `run`"),
    ("times-too-large", "sample-answers", "should be 30000, and the plugin read 30000000"),
    ("times-too-small", "sample-answers", "should be 30000, and the plugin read 30"),
    ("drops-half", "sample-answers", "`calls` should be 6, and the plugin read 3"),
    ("unrepeatable", "deterministic", "in two calls"),
    ("claims-all", "other-formats", "notes.txt"),
    ("accepts-empty", "empty-input", "succeeded"),
    ("hides-cut", "cut-off-input", "calls were lost"),
    ("keeps-whole-lines", "cut-off-input", "calls were lost"),
    ("untyped-error", "cut-off-input", "something went wrong"),
    ("panics-on-garbage", "garbage-input", "panicked"),
    ("accepts-any-verb", "unknown-verbs", "calibrate"),
    ("strict-fields", "unknown-fields", "added"),
    ("writes-beside-input", "work-folder", "sample.cache"),
    ("writes-above-work-dir", "work-folder", "changed cache"),
    ("writes-in-current-dir", "work-folder", "cwd"),
    ("writes-in-temp", "work-folder", "temp"),
    ("writes-in-home", "work-folder", "home"),
];

/// The same, for the checks that need `--live`.
const LIVE_FAULTS: &[(&str, &str, &str)] = &[
    ("relative-library-path", "environment", "not absolute"),
    ("inspects-garbage", "inspect", "succeeded"),
    ("nameless-input", "inspect", "a name of its own"),
    ("unexplained-target", "compile-targets", "faulty-2"),
    ("no-placement", "compile", "neither"),
    ("compiles-any-target", "compile", "unknown target"),
    ("measured-schedule", "compile", "`simulated`"),
    ("reads-null-outputs-dir", "live-session", "null `outputs_dir`"),
    ("elapsed-too-large", "live-clock", "`elapsed_ns` says"),
    ("elapsed-too-small", "live-clock", "`elapsed_ns` says"),
    ("times-too-large", "live-totals", "operators of one run"),
    ("times-too-small", "live-totals", "operators of one run"),
    ("never-reads-cache", "live-compile-cache", "is false"),
    ("cache-loses-operator", "live-compile-cache", "profiling with a filled cache"),
    ("ignores-new-inputs", "live-run-tensors", "old ones"),
    ("keeps-first-shape", "live-varying-shapes", "[[1, 10]]"),
    ("keeps-nothing", "compile-keeps", "kept.bin"),
    ("copies-shared-buffer", "live-shared-buffers", "gave 3 and not 7"),
    ("times-only-the-launch", "live-device-tensors", "`elapsed_ns` says"),
    ("ignores-other-provider", "live-other-providers", "succeeded"),
    ("unexplained-device", "live-devices", "npu"),
    ("falls-back", "live-no-fallback", "succeeded"),
    ("wrong-device", "live-session", "Cpu"),
    ("loses-run", "live-runs", "Some(4)"),
    ("loses-operator", "live-operators", "0 calls"),
    ("always-optimizes", "live-unoptimized", "Relu"),
];

/// An example target, so that `cargo build` leaves it out. The whole workspace is named to reuse its dependencies.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--example", "wmk_plugin_faulty", "--message-format=json"]);
    let messages = Outcome::of(cargo.current_dir(checkout(""))).exits(0).stdout;
    let messages = messages.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let built = messages.into_iter().find(|message| message["target"]["name"] == "wmk_plugin_faulty").unwrap();
    let mut files = items(&built["filenames"]).iter().map(|file| PathBuf::from(file.as_str().unwrap()));
    files.find(|file| file.ends_with(library_name("faulty"))).unwrap()
});

/// A sandbox with the faulty plugin, and its manifest, in `plugins/faulty`.
fn with_faulty() -> Sandbox {
    let sandbox = sandbox!();
    sandbox.write("plugins/faulty/plugin.json", std::fs::read(checkout("conformance/faulty/plugin.json")).unwrap());
    std::fs::copy(&*LIBRARY, sandbox.path("plugins/faulty").join(library_name("faulty"))).unwrap();
    sandbox.write("run.log", LOG);
    sandbox.write("net.faulty", "faulty model\nimage\n");
    sandbox
}

fn run(sandbox: &Sandbox, fault: &str, line: &str) -> Outcome {
    let mut command = sandbox.command(line.split_whitespace());
    Outcome::of(command.args(["--plugin-dir", "plugins"]).env("WMK_FAULT", fault))
}

#[test]
fn with_no_fault_every_check_passes_and_every_check_has_a_fault() {
    let report = run(&with_faulty(), "", &format!("conformance plugins/faulty --format json {LIVE}")).exits(0).json();
    let passed: BTreeSet<_> = checks(&report, "passed").into_iter().collect();
    assert_eq!(passed.len(), items(&report["checks"]).len());
    assert_eq!(passed, FAULTS.iter().chain(LIVE_FAULTS).map(|(_, check, _)| *check).collect());
}

#[test]
fn each_fault_fails_its_check() {
    assert_caught(FAULTS, "");
}

#[test]
fn each_fault_of_a_runtime_fails_its_check() {
    assert_caught(LIVE_FAULTS, LIVE);
}

#[test]
fn sending_samples_and_no_spans_is_no_fault() {
    run(&with_faulty(), "samples-only", "conformance plugins/faulty").exits(0).prints("pass  sample-answers");
}

#[test]
fn a_slowdown_is_throttled_only_with_heat_and_the_plugins_own_sensor_shows_its_idle_npu() {
    let sandbox = with_faulty();
    wmk_onnx::samples::conv_net().save(sandbox.path("conv.onnx")).unwrap();
    sandbox.write("sys/class/faulty/npu0/busy_ms", "500\n");
    for (heats, code) in [(true, "throttled"), (false, "unexplained_slowdown")] {
        let zone = sandbox.write("sys/class/thermal/thermal_zone0/temp", "45000");
        let perf = "perf -m conv.onnx --ep faulty:npu --iterations 2 --duration 3 --format json --plugin-dir plugins";
        let mut command = sandbox.command(perf.split(' '));
        command.env("WMK_FAULT", "claims-npu+slows-down").env("WMK_DEVICE_TREE", "sys");
        let report = Outcome::of(command.envs(heats.then_some(("FAULTY_HEAT", zone)))).exits(0).json();
        let profile = &report["profiles"][0];
        assert!(finding(profile, code).is_some() && finding(profile, "idle_npu").is_some(), "{profile:#}");
        assert_eq!(finding(profile, "throttled").is_some(), heats);
    }
}

fn assert_caught(faults: &[(&str, &str, &str)], flags: &str) {
    let sandbox = with_faulty();
    for (fault, id, words) in faults {
        let report = run(&sandbox, fault, &format!("conformance plugins/faulty --format json {flags}")).json();
        let check = items(&report["checks"]).iter().find(|check| check["id"] == *id).unwrap();
        let is_caught = check["status"] == "failed" && check["detail"].as_str().unwrap().contains(words);
        assert!(is_caught && report["passed"] == false, "{fault}: {check:#}");
    }
}

#[test]
fn a_plugin_that_never_stops_is_stopped() {
    let sandbox = with_faulty();
    std::thread::scope(|scope| {
        for fault in ["hang", "endless-log", "endless-records", "endless-profiles", "endless-console"] {
            let sandbox = &sandbox;
            scope.spawn(move || {
                let outcome = run(sandbox, fault, "conformance plugins/faulty --format json --timeout 3").exits(1);
                assert!(checks(&outcome.prints("timed out").json(), "failed").contains(&"import"), "{fault}");
                run(sandbox, fault, "analyze run.log --plugin faulty --timeout 3").exits(4).says("timed out");
            });
        }
    });
    assert_eq!(sandbox.temp().read_dir().unwrap().count(), 0);
}

#[test]
fn analyze_turns_each_fault_into_an_ordinary_error() {
    let sandbox = with_faulty();
    for (fault, status, words) in [
        ("panic", 4, "panicked"),
        ("segfault", 4, "crashed"),
        ("exit", 4, "crashed"),
        ("malformed-message", 4, "broke the protocol"),
        ("malformed-batch", 4, "broke the protocol"),
        ("dangling-id", 4, "999"),
        ("third-profile-invalid", 4, "number 2"),
        ("fourth-profile-invalid", 4, "number 3"),
        ("wrong-abi", 3, "ABI 2"),
        ("wrong-layout", 3, "layout"),
    ] {
        run(&sandbox, fault, "analyze run.log --plugin faulty").exits(status).says(words);
    }
}

#[test]
fn a_capture_that_contradicts_itself_is_shown_with_a_warning() {
    let sandbox = with_faulty();
    let is_flagged = |fault| {
        let report = run(&sandbox, fault, "analyze run.log --plugin faulty --format json").exits(0).json();
        finding(&report["profiles"][0], "inconsistent_capture").is_some()
    };
    assert!(is_flagged("child-outside-parent") && !is_flagged(""));
}

#[test]
fn a_later_minor_version_loads_and_a_later_major_one_gets_one_line() {
    let bare = || {
        let sandbox = with_faulty();
        let library = Path::new("plugins").join(library_name("faulty"));
        std::fs::remove_dir_all(sandbox.path("plugins/faulty")).unwrap();
        std::fs::copy(&*LIBRARY, sandbox.path(library)).unwrap();
        sandbox
    };
    let sandbox = bare();
    run(&sandbox, "later-minor", "conformance faulty").exits(0);
    let report = run(&sandbox, "later-minor", "analyze run.log --format json").exits(0).json();
    assert_eq!(report["profiles"][0]["operators"][0]["time_ns"]["total"].as_f64(), Some(100.0));

    let refusal = run(&bare(), "later-major", "analyze run.log --plugin faulty").exits(3).says("protocol 2.0.0");
    assert_eq!(refusal.says("update wmk").stderr.lines().count(), 1);
}

#[test]
fn broken_files_in_the_plugin_folder_stop_no_other_plugin() {
    let sandbox = sandbox!();
    frozen(&sandbox, "plugins");
    let no_symbol = compile(&sandbox, &sandbox.write("other.c", "int other;"), "plugins", "other");
    let garbage = sandbox.write(Path::new("plugins").join(library_name("garbage")), "not a library");
    sandbox.write("plugins/torn/plugin.json", "{\"name\":");
    sandbox.write("plugins/lost/plugin.json", r#"{"name": "lost", "version": "1.0.0", "protocol": "1.0.0"}"#);
    sandbox.write("times.txt", "frozen v1\n9000\nend\n");

    run(&sandbox, "", "analyze times.txt").exits(0).prints("kernel");
    let list = run(&sandbox, "", "plugin list --format json").exits(0).json();
    assert_eq!((items(&list["broken"]).len(), &entry(&list, "frozen")["installed"]), (4, &true.into()));
    for (library, words) in [(no_symbol, "does not export `wmk_plugin_v1`"), (garbage, "not a usable plugin")] {
        let outcome = Outcome::of(sandbox.command(["conformance", "--format", "json"]).arg(library));
        let report = outcome.exits(1).prints(words).json();
        assert_eq!((checks(&report, "failed"), checks(&report, "passed")), (vec!["abi", "profile"], vec![]));
    }
}

/// wmk's own plugins are asked in one worker, which this library ends.
#[test]
fn a_damaged_plugin_of_wmks_own_stops_none_of_the_others() {
    let sandbox = sandbox!();
    sandbox.write("plugins/iree/plugin.json", std::fs::read(checkout("plugins/iree/plugin.json")).unwrap());
    sandbox.write(Path::new("plugins/iree").join(library_name("iree")), "not a library");
    sandbox.write("qhas.json", std::fs::read(checkout("plugins/qnn/samples/qhas.json")).unwrap());

    let report = run(&sandbox, "", "analyze qhas.json --format json").exits(0).json();
    assert_eq!(report["profiles"][0]["plugin"], "qnn");
    let skipped: Vec<_> =
        items(&report["overall"]["findings"]).iter().filter(|it| it["code"] == "skipped_file").collect();
    assert!(matches!(skipped[..], [only] if only["message"].as_str().unwrap().contains("`iree`")), "{skipped:?}");
}
