//! `--on HOST`.

mod board;

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use wmk_onnx::samples::{HEAVY_NODE, conv_net, token_net};
use wmk_testkit::{Outcome, Sandbox, finding, items, sandbox};

use self::board::{Board, wait_until};

const QUICK: &str = "--ep cpu --iterations 4 --warmup 1";

fn with_models() -> Sandbox {
    let sandbox = sandbox!();
    conv_net().save_with_external_data(sandbox.path("conv.onnx"), "it's $(weights).bin").unwrap();
    token_net().save(sandbox.path("tokens.onnx")).unwrap();
    sandbox
}

fn install_program(sandbox: &Sandbox, name: &str, script: &str) {
    let path = sandbox.write(format!("board/bin/{name}"), format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_providers_wheel_goes_to_the_board() {
    let Some(sandbox) = crate::webgpu::with_vulkan() else { return };
    let Some(board) = Board::start(&sandbox, "true") else { return };
    let wheel = crate::webgpu::plugin_wheel(&sandbox).display();
    let perf = format!("perf -m conv.onnx --iterations 1 --on board --ep-library {wheel} --device emulator");
    board.run(&perf).exits(0).prints("webgpu:emulator");
}

#[test]
fn an_empty_board_gets_what_it_needs_once_and_every_command_works_there() {
    let sandbox = with_models();
    // The board has a chatty login, and an NPU that this machine lacks.
    sandbox.write("board/sys/bus/acpi/devices/npu/hid", "QCOM0D0A\n");
    let login = format!("echo Welcome; export WMK_DEVICE_TREE={}", sandbox.path("board/sys").display());
    let Some(board) = Board::start(&sandbox, &login) else { return };
    let user = String::from_utf8(Command::new("id").arg("-un").output().unwrap().stdout).unwrap();
    let perf = format!("perf --profile -m conv.onnx {QUICK} --on {}@board --format json", user.trim());

    let first = board.run(&perf).exits(0).says("Copying wmk").says("Copying onnxruntime").says("Copying conv.onnx");
    assert!(first.stderr.contains(&format!("to board:{}", board.home().display())), "{}", first.stderr);
    let report = first.json();
    let profile = &report["profiles"][0];
    assert_eq!(profile["machine"]["host"], "board");
    assert!(items(&profile["operators"]).iter().any(|operator| operator["source_nodes"][0] == HEAVY_NODE));
    assert!(!first.stdout.contains('@'), "no user name is kept");
    let raw_dir = profile["live"]["raw_dir"].as_str().unwrap();
    sandbox.run(&format!("analyze {raw_dir}")).exits(0).prints("heavy");
    assert_eq!(board.home().join("cache/entries").metadata().unwrap().permissions().mode() & 0o077, 0);

    std::fs::rename(sandbox.path("conv.onnx"), sandbox.path("renamed.onnx")).unwrap();
    let again = board.run(&perf.replace("conv.onnx", "renamed.onnx")).exits(0);
    assert!(!again.stderr.contains("Copying"), "{}", again.stderr);

    let doctor = board.run("doctor --on board --format json").exits(0).json();
    let qnn = items(&doctor["plugins"]).iter().find(|plugin| plugin["name"] == "qnn").unwrap();
    assert!(items(&qnn["hardware"]).iter().any(|family| family["present"] == true), "{qnn}");

    let both = board.run(&format!("perf --profile -m tokens.onnx {QUICK} --on board --on other --format json"));
    let both = both.exits(0).json();
    let providers = items(&both["side_by_side"]["providers"]);
    assert_eq!([&providers[0]["label"], &providers[1]["label"]], ["cpu on board", "cpu on other"]);
    assert_eq!(providers[1]["outputs"][0]["relative_error"], 0.0);

    let saved = "analyze artifacts/profiling_report.json";
    sandbox.run(saved).exits(0).prints("Machine    board · ").prints("Machine    other · ");
    sandbox.run(&format!("{saved} --format jsonl")).exits(0).prints(r#""host":"other""#);

    for (report, on) in [("here", ""), ("there", "--on board")] {
        board.run(&format!("perf -m tokens.onnx {QUICK} {on} --output {report}.json")).exits(0);
    }
    let moved = sandbox.run("diff here.json there.json --format json").exits(0).json();
    let setup = items(&moved["comparisons"][0]["setup"]);
    assert!(setup.iter().any(|it| it["name"] == "host" && it["after"] == "board"), "{setup:?}");

    let diff = format!("diff tokens.onnx tokens.onnx {QUICK} --rounds 2 --accuracy --min-sqnr 90 --on board");
    board.run(&diff).exits(0);
    let sweep = board.run(&format!("sweep -m tokens.onnx {QUICK} --rounds 2 --vary on=board,other --format json"));
    let sweep = sweep.exits(0).json();
    assert_eq!(sweep["settings"][1]["machine"]["host"], "other");
    assert!(sweep["settings"][1]["command"].as_str().unwrap().ends_with("--on other"));
    board.run("conformance taichi --on board").exits(0).prints("0 failed");

    board.run("cache list --on board").exits(0).prints("tokens.onnx");
    board.run("cache clear --on board").exits(0);
    board.run(&format!("perf -m tokens.onnx {QUICK} --on board")).exits(0).says("Copying tokens.onnx");
    wait_until("nothing is left", || board.processes("").is_empty() && board.leftovers().is_empty());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_installed_wmk_serves_with_its_own_plugins_even_without_a_shell() {
    let sandbox = with_models();
    let home = sandbox.home();
    install_program(
        &sandbox,
        "wmk",
        &format!("WMK_HOME={} exec {} \"$@\"", home.display(), sandbox.executable().display()),
    );
    // As Windows answers.
    let login = "if [ \"$SSH_ORIGINAL_COMMAND\" = sh ]; then echo \"'sh' is not recognized\" >&2; exit 1; fi";
    let Some(board) = Board::start(&sandbox, login) else { return };
    let check = board.run("check -m conv.onnx --target snapdragon-x-elite --on board --format json").exits(0);
    assert!(!check.stderr.contains("Copying wmk") && !check.stderr.contains("plugin"), "{}", check.stderr);
    let profile = &check.json()["profiles"][0];
    assert_eq!([&profile["compiled"]["fit"], &profile["machine"]["host"]], ["whole", "board"]);
}

#[test]
fn nothing_is_left_running_when_wmk_is_stopped_or_the_link_drops() {
    let sandbox = with_models();
    let Some(board) = Board::start(&sandbox, "") else { return };
    for (signal, victim) in [("-INT", "wmk"), ("-KILL", "wmk"), ("-KILL", "ssh")] {
        let mut command = board.command("perf -m conv.onnx --ep cpu --iterations 9000000 --on board");
        let wmk = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let is_measuring = || board.leftovers().len() >= 2 && !board.processes("__worker").is_empty();
        wait_until("a worker runs there", is_measuring);
        let children = std::fs::read_dir(format!("/proc/{}/task", wmk.id())).unwrap().flatten();
        let ssh: String = children.flat_map(|task| std::fs::read_to_string(task.path().join("children"))).collect();
        let id = if victim == "ssh" { ssh.trim().to_owned() } else { wmk.id().to_string() };
        assert!(Command::new("kill").args([signal, &id]).status().unwrap().success());
        let outcome = Outcome::from(wmk.wait_with_output().unwrap());
        if victim == "ssh" {
            outcome.exits(4).says("board: the link to it dropped");
        }
        wait_until("nothing is left", || board.processes("").is_empty() && board.leftovers().is_empty());
        assert!(!sandbox.path("artifacts/profiling_report.json").exists());
    }
}

#[test]
fn a_copy_that_fails_or_is_cut_off_leaves_nothing_and_is_made_again() {
    let sandbox = with_models();
    let Some(board) = Board::start(&sandbox, ". \"$WMK_HOME/../limits\"") else { return };
    std::fs::create_dir_all(board.home()).unwrap();
    sandbox.write("board/limits", "");
    board.run(&format!("perf -m tokens.onnx {QUICK} --on board")).exits(0);
    let perf = format!("perf -m conv.onnx {QUICK} --on board");

    sandbox.write("board/limits", "ulimit -f 100");
    board.run(&perf).exits(4).says("board: copying").says("Free some room");
    wait_until("nothing is left", || board.processes("").is_empty() && board.leftovers().is_empty());
    sandbox.write("board/limits", "");

    // The link ends within the weights. `dd` counts single bytes, so that it holds none back.
    let mut cut_off = board.command(&perf);
    let ssh = format!("dd bs=1 count=100000 status=none | {} \"$@\"", board.ssh());
    let script = sandbox.write("short-link", ssh);
    cut_off.env("WMK_SSH", format!("sh '{}'", script.display()));
    Outcome::of(&mut cut_off).exits(4).says("Copying it's $(weights).bin").says("the link to it dropped");
    wait_until("nothing is left", || board.processes("").is_empty() && board.leftovers().is_empty());

    board.run(&perf).exits(0).says("Copying it's $(weights).bin");
}

#[test]
fn a_host_that_cannot_be_reached_fails_alone() {
    let sandbox = with_models();
    let Some(board) = Board::start(&sandbox, "") else { return };
    let line = format!("perf -m conv.onnx {QUICK} --on nowhere --on board --format json");
    let report = board.run(&line).exits(3).says("nowhere: ssh could not log in").says("refused").json();
    assert_eq!(report["profiles"][0]["label"], "cpu on board");
    assert!(finding(&report["overall"], "provider_failed").is_some());
    board.run("perf -m conv.onnx --on=-oProxyCommand=false").exits(2).says("is not a host");
    board.run("perf -m conv.onnx --on a;touch${IFS}made");
    assert!(!sandbox.path("made").exists());
}

#[test]
fn what_keeps_wmk_off_a_board_is_named() {
    let sandbox = with_models();
    let Some(board) = Board::start(&sandbox, ". \"$WMK_HOME/../limits\"") else { return };
    std::fs::create_dir_all(board.home()).unwrap();
    let perf = format!("perf -m conv.onnx {QUICK} --on board");

    sandbox.write("board/limits", "ulimit -f 100; trap '' XFSZ");
    board.run(&perf).exits(4).says("board").says("ran out of room");
    assert!(board.leftovers().is_empty());
    sandbox.write("board/limits", "");

    // Stands in for the loader of an old system, which is the first to look at the copy.
    install_program(&sandbox, "chmod", "echo \"wmk: version \\`GLIBC_2.34' not found\" >&2; exit 1");
    install_program(&sandbox, "getconf", "echo glibc 2.17");
    board.run(&perf).exits(3).says("its glibc 2.17 is too old");

    install_program(&sandbox, "uname", "[ $1 = -s ] && echo Linux || echo riscv64");
    board.run(&perf).exits(3).says("linux-riscv64.tar.gz").says("WMK_RELEASES");
    install_program(&sandbox, "wmk", "[ $1 = --version ] && echo wmk 0.9.0");
    board.run(&perf).exits(3).says("wmk 0.9.0 that is installed there can't serve");
}

#[test]
fn a_board_that_refuses_this_build_gets_the_releases_once() {
    let sandbox = sandbox!();
    let Some(board) = Board::start(&sandbox, "") else { return };
    // A word at its end makes this build the release's, and `chmod` stands in for a loader that takes no other.
    let refusal = "echo \"wmk: version \\`GLIBC_2.34' not found\" >&2; exit 1";
    let loader = format!("tail -c 7 \"$2\" | grep -q release && exec /bin/chmod \"$@\"; {refusal}");
    install_program(&sandbox, "chmod", &loader);
    sandbox.write("releases/wmk/wmk", [&std::fs::read(sandbox.executable()).unwrap()[..], b"release"].concat());
    let archive = format!("wmk-{}-{}.tar.gz", env!("CARGO_PKG_VERSION"), wmk_plugin_api::platform());
    let mut tar = Command::new("tar");
    assert!(
        tar.args(["-I", "gzip -1", "-cf", &archive, "wmk"])
            .current_dir(sandbox.path("releases"))
            .status()
            .unwrap()
            .success()
    );

    let copies = || board.run("cache list --on board").exits(0).stderr.matches("Copying wmk").count();
    assert_eq!(copies(), 2);
    assert_eq!(copies(), 0);
}

#[test]
fn the_sensors_are_the_boards() {
    let sandbox = with_models();
    let login = format!("export WMK_DEVICE_TREE={}", sandbox.path("sys").display());
    let Some(board) = Board::start(&sandbox, &login) else { return };
    sandbox.write("sys/bus/pci/drivers/intel_vpu/npu/npu_memory_utilization", "4096\n");
    let perf = format!("perf -m conv.onnx {QUICK} --duration 2 --on board --format json");
    let report = crate::sustained::while_counting(&sandbox, || board.run(&perf)).exits(0).json();
    crate::sustained::assert_draws(&report["profiles"][0]["energy"][0]);
    assert_eq!(report["profiles"][0]["accelerator_use"][0]["memory_bytes"], 4096);
}
