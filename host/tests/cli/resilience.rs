//! Crashes, hangs, kills, full disks, closed pipes and rival runs: the last good report stays whole.
#![cfg(target_os = "linux")]

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use wmk_testkit::{Outcome, Sandbox, items};

use crate::perf::{REPORT, with_models};

const QUICK: &str = "perf --profile -m conv.onnx --ep cpu --iterations 2";
const ENDLESS: &str = "perf --profile -m conv.onnx --ep cpu --ep-options intra_op_num_threads=1 --iterations 9000000";

fn with_a_report() -> (Sandbox, serde_json::Value) {
    let sandbox = with_models();
    sandbox.run(QUICK).exits(0);
    let report = sandbox.json(REPORT);
    (sandbox, report)
}

fn start(sandbox: &Sandbox, line: &str) -> Child {
    sandbox.command(line.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// The process ids of the sandbox's workers that have loaded ONNX Runtime.
fn workers(sandbox: &Sandbox) -> Vec<String> {
    let command = format!("{}\0__worker", sandbox.executable().display());
    let holds = |id: &str, file: &str, text: &str| {
        std::fs::read_to_string(format!("/proc/{id}/{file}")).is_ok_and(|it| it.contains(text))
    };
    let ids =
        std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    ids.filter(|id| holds(id, "cmdline", &command) && holds(id, "maps", "libonnxruntime")).collect()
}

pub fn wait_for<T>(mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(started.elapsed() < Duration::from_secs(300), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn signal(name: &str, id: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -s {name} {id}")]).status().unwrap().success());
}

fn outcome(child: Child) -> Outcome {
    child.wait_with_output().unwrap().into()
}

#[test]
fn a_crash_in_vendor_code_is_an_ordinary_error() {
    let (sandbox, before) = with_a_report();
    let run = start(&sandbox, ENDLESS);
    signal("KILL", &wait_for(|| workers(&sandbox).pop()));
    outcome(run).exits(4).says("the plugin crashed").says("SIGKILL");
    assert_eq!(sandbox.json(REPORT), before);
}

#[test]
fn a_hang_in_vendor_code_ends_at_the_timeout() {
    let (sandbox, before) = with_a_report();
    let mut run = start(&sandbox, &format!("{ENDLESS} --timeout 3"));
    // On a very busy machine the timeout may come first, which shows the same thing.
    if let Some(worker) = wait_for(|| workers(&sandbox).pop().map(Some).or(run.try_wait().unwrap().map(|_| None))) {
        signal("STOP", &worker);
    }
    outcome(run).exits(4).says("timed out after 3 s");
    assert_eq!(workers(&sandbox), [""; 0]);
    assert_eq!(sandbox.json(REPORT), before);
}

#[test]
fn ctrl_c_leaves_no_worker_and_no_temporary_file() {
    let (sandbox, before) = with_a_report();
    let run = start(&sandbox, ENDLESS);
    wait_for(|| workers(&sandbox).pop());
    signal("INT", &run.id().to_string());
    outcome(run).exits(130).says("interrupted");
    assert_eq!(workers(&sandbox), [""; 0]);
    assert_eq!(sandbox.temp().read_dir().unwrap().count(), 0);
    assert_eq!(sandbox.path("artifacts/raw").read_dir().unwrap().count(), 1);
    assert_eq!(sandbox.json(REPORT), before);
}

#[test]
fn a_worker_ends_itself_when_wmk_is_killed_and_the_next_run_tidies_up() {
    let (sandbox, before) = with_a_report();
    let mut run = start(&sandbox, ENDLESS);
    wait_for(|| workers(&sandbox).pop());
    run.kill().unwrap();
    run.wait().unwrap();
    wait_for(|| workers(&sandbox).is_empty().then_some(()));
    assert_eq!(sandbox.json(REPORT), before);
    let markers = sandbox.path("artifacts/raw").read_dir().unwrap().map(|run| run.unwrap().path().join(".unfinished"));
    let yesterday = std::time::SystemTime::now() - std::time::Duration::from_secs(86_400);
    markers.flat_map(std::fs::File::open).for_each(|marker| marker.set_modified(yesterday).unwrap());
    sandbox.run(QUICK).exits(0);
    assert_eq!(sandbox.path("artifacts/raw").read_dir().unwrap().count(), 2);
}

#[test]
fn killing_wmk_at_any_moment_leaves_a_whole_report_with_its_raw_folder() {
    let (sandbox, _) = with_a_report();
    let started = Instant::now();
    sandbox.run(QUICK).exits(0);
    let whole = started.elapsed();
    // Denser towards the end, where the files are replaced.
    for part in [0.1, 0.3, 0.5, 0.7, 0.8, 0.85, 0.9, 0.93, 0.96, 0.99] {
        let mut run = start(&sandbox, QUICK);
        std::thread::sleep(whole.mul_f64(part));
        run.kill().unwrap();
        run.wait().unwrap();
        sandbox.run(&format!("analyze {REPORT} --trace trace.json")).exits(0);
        sandbox.run("analyze artifacts/profiling_report.prev.json").exits(0);
    }
}

/// A limit on the size of files stands in for a full disk: writes fail part-way in the same manner.
#[test]
fn a_full_disk_leaves_the_last_report() {
    let (sandbox, before) = with_a_report();
    let limited = |line: &str| sandbox.run_after("trap '' XFSZ; ulimit -f 32", line);
    limited("perf -m tokens.onnx --dim sequence_length=1 --ep cpu --iterations 9000").exits(4).says("cannot write");
    assert_eq!(sandbox.json(REPORT), before);
    let names: Vec<_> = sandbox.path("artifacts").read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert!(!names.iter().any(|name| name.to_string_lossy().contains("partial")), "{names:?}");

    let mut command = sandbox.command(["analyze", REPORT]);
    Outcome::of(command.stdout(std::fs::File::create("/dev/full").unwrap())).exits(2).says("standard output");
}

#[test]
fn a_closed_pipe_is_no_error_and_the_report_is_still_written() {
    let sandbox = with_models();
    let lines =
        ["text", "json", "jsonl", "csv", "markdown"].map(|format| format!("analyze {REPORT} --format {format}"));
    for line in [QUICK].into_iter().chain(lines.iter().map(String::as_str)).chain(["schema", "completions bash"]) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = sandbox.command(line.split(' '));
        Outcome::of(command.stdout(writer.try_clone().unwrap()).stderr(writer)).exits(0);
    }
    assert_eq!(sandbox.json(REPORT)["profiles"][0]["runs"]["measured"], 2);
}

#[test]
fn runs_in_one_folder_leave_two_whole_reports_with_their_raw_folders() {
    let sandbox = with_models();
    let runs = [(); 4].map(|()| start(&sandbox, QUICK));
    runs.into_iter().for_each(|run| drop(outcome(run).exits(0)));
    for report in [REPORT, "artifacts/profiling_report.prev.json"] {
        sandbox.run(&format!("analyze {report} --trace trace.json")).exits(0);
        assert_eq!(items(&sandbox.json(report)["profiles"]).len(), 1);
    }
    assert_eq!(sandbox.path("artifacts/raw").read_dir().unwrap().count(), 2);
}

#[test]
fn no_output_replaces_a_file_behind_a_folder_or_a_model() {
    let sandbox = wmk_testkit::sandbox!();
    let capture = sandbox.write("capture/profile.json", crate::analyze::ort_profile(3, &crate::analyze::NODES));
    let weights = sandbox.write("export/weights", "");
    wmk_onnx::samples::conv_net().save_with_external_data(sandbox.path("export/model.onnx"), "weights").unwrap();
    let contents = || [&capture, &weights].map(|path| std::fs::read(path).unwrap());
    let before = contents();
    for command in [
        "analyze capture --trace capture/profile.json",
        "analyze capture --model export --output export/weights",
        "diff capture capture --html capture/profile.json",
        "diff export/model.onnx export/model.onnx --output export/weights",
        "perf -m export --ep cpu --html export/model.onnx",
        "perf -m export/model.onnx --ep cpu --output export/weights",
    ] {
        sandbox.run(command).exits(2).says("would replace an input");
    }
    assert!(contents() == before);
}

#[test]
fn no_output_replaces_a_sample_or_a_model_that_the_command_does_not_read() {
    let sandbox = crate::faults::with_case("accuracy/small-part-erased");
    let contents = || ["samples/1.npz", "int8.onnx"].map(|name| std::fs::read(sandbox.path(name)).unwrap());
    let before = contents();
    for command in [
        "perf -m float.onnx --ep cpu --input-data samples --html samples/1.npz",
        "diff float.onnx float.onnx --ep cpu --input-data samples --html samples/1.npz",
        "sweep -m float.onnx --vary threads=1 --input-data samples --html samples/1.npz",
        "perf -m float.onnx --ep cpu -o int8.onnx",
        "doctor --self-test -o int8.onnx",
    ] {
        sandbox.run(command).exits(2).says("would replace");
    }
    assert!(contents() == before);
}

#[test]
fn scratch_folders_are_private() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = with_models();
    let mut running = start(&sandbox, ENDLESS);
    wait_for(|| workers(&sandbox).pop());
    let folders = sandbox.temp().read_dir().unwrap().flatten().flat_map(|entry| entry.metadata());
    let modes: Vec<u32> = folders.filter(|it| it.is_dir()).map(|it| it.permissions().mode() & 0o777).collect();
    running.kill().unwrap();
    running.wait().unwrap();
    assert!(!modes.is_empty() && modes.iter().all(|&mode| mode == 0o700), "{modes:?}");
}
