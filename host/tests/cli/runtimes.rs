//! Fetching a runtime with the real pip, from a folder that holds a generated wheel.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;
use sha2::{Digest, Sha256};
use wmk_testkit::{Outcome, Sandbox};

use crate::perf::with_models;

/// Installs the CPU plugin with a manifest that pins a generated wheel. The plugin then finds no library in it.
fn with_generated_wheel() -> Sandbox {
    let (sandbox, file) = (with_models(), "wmk_test_runtime-1.0-py3-none-any.whl");
    let mut wheel = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in [
        ("wmk_test_runtime-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: wmk-test-runtime\nVersion: 1.0\n"),
        ("wmk_test_runtime-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        ("payload", &"x".repeat(1 << 20)),
    ] {
        wheel.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        wheel.write_all(text.as_bytes()).unwrap();
    }
    let wheel = wheel.finish().unwrap().into_inner();
    let sha256: String = Sha256::digest(&wheel).iter().map(|byte| format!("{byte:02x}")).collect();
    let manifest = json!({"name": "onnxruntime", "version": "1.0.0", "protocol": "1.0.0", "capabilities": ["live"],
        "provider": {"name": "cpu", "devices": ["cpu"]},
        "runtimes": [{"name": "wmk-test-runtime", "version": "1.0", "license": "Test Licence", "env": ["WMK_TEST_RUNTIME"],
            "wheels": {wmk_plugin_api::platform(): {"file": file, "sha256": sha256, "size": 2000}}}]});
    sandbox.write(format!("index/{file}"), wheel);
    let (installed, library) = (
        sandbox.write("own-home/plugins/onnxruntime/plugin.json", manifest.to_string()),
        sandbox.library("onnxruntime"),
    );
    std::fs::rename(&library, installed.with_file_name(library.file_name().unwrap())).unwrap();
    sandbox
}

fn perf(sandbox: &Sandbox, command: &mut std::process::Command) -> Outcome {
    command.args(["perf", "-m", "conv.onnx", "--ep", "cpu"]).env("WMK_HOME", sandbox.path("own-home"));
    command.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", sandbox.path("index")).stdin(Stdio::null());
    Outcome::of(command)
}

fn unpacked(sandbox: &Sandbox) -> usize {
    let entries = sandbox.path("own-home/runtimes").read_dir().unwrap().flatten();
    entries.filter(|entry| entry.path().join("payload").exists()).count()
}

#[test]
fn pip_fetches_the_pinned_wheel_once_and_its_size_and_licence_are_shown() {
    let sandbox = with_generated_wheel();
    perf(&sandbox, &mut sandbox.command([""; 0])).says("wmk-test-runtime 1.0").says("2.00 kB").says("Test Licence");
    assert_eq!(unpacked(&sandbox), 1);
    assert!(!perf(&sandbox, &mut sandbox.command([""; 0])).stderr.contains("Fetching"));
}

#[test]
fn without_pip_the_wheel_can_be_given_instead() {
    let sandbox = with_generated_wheel();
    let without_pip = || {
        let mut command = sandbox.command([""; 0]);
        command.env("PATH", sandbox.path("index"));
        command
    };
    perf(&sandbox, &mut without_pip()).exits(3).says("neither pip nor uv").says("set WMK_TEST_RUNTIME");
    assert_eq!(unpacked(&sandbox), 0);
    perf(&sandbox, without_pip().env("WMK_TEST_RUNTIME", "index/wmk_test_runtime-1.0-py3-none-any.whl"));
    assert_eq!(unpacked(&sandbox), 1);
}

/// A limit on the size of files stands in for a full disk: the write fails, whether or not its signal is ignored.
#[cfg(unix)]
#[test]
fn a_full_disk_while_unpacking_leaves_no_half_runtime() {
    let sandbox = with_generated_wheel();
    let run = |setup: &str| {
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-c", &format!("{setup}; exec \"$0\" \"$@\"")])
            .arg(sandbox.executable())
            .current_dir(sandbox.path(""));
        perf(&sandbox, shell.env("WMK_TEST_RUNTIME", "index/wmk_test_runtime-1.0-py3-none-any.whl"))
    };
    run("trap '' XFSZ; ulimit -f 200").exits(3).says("cannot write in");
    assert_eq!((run("ulimit -c 0; ulimit -f 200").status, unpacked(&sandbox)), (Some(3), 0));
    run("true");
    assert_eq!(unpacked(&sandbox), 1);
    let mut leftovers = walkdir::WalkDir::new(sandbox.path("own-home/runtimes/.partial")).into_iter().flatten();
    assert!(!leftovers.any(|entry| entry.file_name() == "payload"));
}

#[test]
fn a_damaged_runtime_is_noticed_and_fetched_again() {
    let sandbox = with_generated_wheel();
    perf(&sandbox, &mut sandbox.command([""; 0]));
    let entries = sandbox.path("own-home/runtimes").read_dir().unwrap().flatten();
    let payload = entries.map(|entry| entry.path().join("payload")).find(|path| path.exists()).unwrap();
    let whole = std::fs::read(&payload).unwrap();
    // A shorter file shows at once. One of the same size shows after a failure, and to `doctor --fetch`.
    for damaged in [&whole[..100], &vec![b'y'; whole.len()]] {
        std::fs::write(&payload, damaged).unwrap();
        perf(&sandbox, &mut sandbox.command([""; 0])).says("is damaged (payload has changed)");
        assert!(std::fs::read(&payload).unwrap() == whole);
    }
    std::fs::write(&payload, vec![b'y'; whole.len()]).unwrap();
    let mut doctor = sandbox.command(["doctor", "--fetch"]);
    doctor
        .env("WMK_HOME", sandbox.path("own-home"))
        .env("PIP_NO_INDEX", "1")
        .env("PIP_FIND_LINKS", sandbox.path("index"));
    Outcome::of(&mut doctor).says("is damaged");
    assert!(std::fs::read(&payload).unwrap() == whole);
}

#[test]
fn a_download_that_stalls_ends_at_the_timeout() {
    let sandbox = with_generated_wheel();
    let silent_index = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = sandbox.command(["perf", "-m", "conv.onnx", "--ep", "cpu", "--timeout", "3"]);
    command.env("WMK_HOME", sandbox.path("own-home")).env("no_proxy", "127.0.0.1");
    command.env("PIP_INDEX_URL", format!("http://{}/", silent_index.local_addr().unwrap()));
    Outcome::of(&mut command).exits(3).says("silent for longer than --timeout");
}

#[test]
#[cfg(target_os = "linux")]
fn pip_does_not_outlive_wmk() {
    let sandbox = with_generated_wheel();
    // pip waits for ever on an index that accepts its connection and says nothing.
    let index = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = sandbox.command(["perf", "-m", "conv.onnx", "--ep", "cpu"]);
    command
        .env("WMK_HOME", sandbox.path("own-home"))
        .env("PIP_INDEX_URL", format!("http://{}/", index.local_addr().unwrap()));
    let mut wmk =
        command.env("PIP_DEFAULT_TIMEOUT", "3000").env("no_proxy", "127.0.0.1").stderr(Stdio::null()).spawn().unwrap();
    let (mut pip, _) = index.accept().unwrap();
    std::process::Command::new("sh").args(["-c", &format!("kill -s TERM {}", wmk.id())]).status().unwrap();
    assert_eq!(wmk.wait().unwrap().code(), Some(130));
    pip.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    std::io::copy(&mut pip, &mut std::io::sink()).expect("pip's end of the connection should close");
}
