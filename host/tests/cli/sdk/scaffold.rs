use std::path::Path;
use std::process::Command;

use wmk_testkit::{Outcome, Sandbox, sandbox};

use super::{checkout, checks, entry, library_name};

/// Follows the new project's README, from inside the project.
fn works(sandbox: &Sandbox, project: &Path, target: &Path) {
    let wmk = |line: &str| {
        Outcome::of(sandbox.command(line.split(' ')).current_dir(project).env("CARGO_TARGET_DIR", target)).exits(0)
    };
    let report = wmk("conformance . --format json").json();
    let skipped = checks(&report, "skipped");
    assert_eq!(skipped.iter().find(|id| **id != "layout"), Some(&"environment"), "{skipped:?}");
    wmk("plugin install .").prints("Installed my-npu 0.1.0");
    let report = wmk("analyze samples/sample.log --format json").json();
    let (profile, slowest) = (&report["profiles"][0], &report["profiles"][0]["operators"][0]);
    assert_eq!((&profile["plugin"], &slowest["name"]), (&"my-npu".into(), &"stem".into()));
    assert_eq!(slowest["time_ns"]["total"].as_f64(), Some(179_000.0));
}

/// Makes the project away from the checkout, where no workspace or setting of ours applies.
fn new(sandbox: &Sandbox, language: &str) -> tempfile::TempDir {
    let folder = tempfile::Builder::new().prefix("new plugin ").tempdir().unwrap();
    Outcome::of(sandbox.command(["plugin", "new", "my-npu", "--lang", language]).current_dir(&folder)).exits(0);
    folder
}

#[test]
fn a_new_c_plugin_builds_reads_its_sample_and_passes_conformance() {
    let sandbox = sandbox!();
    let folder = new(&sandbox, "c");
    let project = folder.path().join("my-npu");
    Outcome::of(Command::new("make").arg("CFLAGS=-O2 -Wall -Wextra -Wpedantic -Werror").current_dir(&project)).exits(0);
    works(&sandbox, &project, Path::new("unused"));
}

#[cfg(unix)]
#[test]
fn a_new_plugins_wheel_is_found_by_a_wmk_that_pip_installed() {
    let sandbox = sandbox!();
    let folder = new(&sandbox, "c");
    let (project, prefix) = (folder.path().join("my-npu"), sandbox.path("environment"));
    let run = |program: &Path, line: &str| {
        let mut command = Command::new(program);
        command.args(line.split_whitespace()).current_dir(&project);
        Outcome::of(command.env("WMK_HOME", sandbox.home()).env_remove("WMK_PLUGIN_PATH"))
    };
    let [pip, wmk] = ["bin/pip", "bin/wmk"].map(|program| prefix.join(program));
    run("make".as_ref(), "").exits(0);
    run("python3".as_ref(), "build_wheel.py plugin.c").exits(1).says("wmk_plugin_my_npu");
    run("python3".as_ref(), &format!("build_wheel.py {}", library_name("my_npu"))).exits(0);
    Outcome::of(Command::new("python3").args(["-m", "venv"]).arg(&prefix)).exits(0);
    run(&pip, "install --no-index --find-links dist wmk-plugin-my-npu").exits(0);

    // These two files stand in for the wmk-profiler wheel, which tools/release/test installs.
    let marker = "share/wmk/installed-by-pip.txt";
    std::fs::hard_link(sandbox.executable(), &wmk).unwrap();
    std::fs::copy(checkout("python/wmk_profiler.data/data").join(marker), prefix.join(marker)).unwrap();
    assert_eq!(entry(&run(&wmk, "plugin list --format json").json(), "my-npu")["origin"], "pip");
    run(&wmk, "analyze samples/sample.log").exits(0).prints("stem");
    run(&wmk, "analyze samples/sample.log --plugin rocm").exits(3).says("wmk-profiler[rocm]");
    run(&wmk, "plugin remove my-npu").exits(2).says("pip uninstall wmk-plugin-my-npu");
    run(&pip, "uninstall --yes wmk-plugin-my-npu").exits(0);
    assert!(entry(&run(&wmk, "plugin list --format json").json(), "my-npu").is_null());
}

#[test]
fn the_c_scaffolds_reader_takes_null_for_no_string_and_no_array() {
    let sandbox = sandbox!();
    let source = r#"#include "json.h"
        int main(void) {
            const char *request = "{\"files\":null,\"outputs_dir\":null,\"verb\":\"finish\"}";
            char text[64] = "stale";
            bool is_string = json_string(json_get(request, "outputs_dir", "null"), text, sizeof text);
            printf("%d [%s] %c", is_string, text, *json_first(json_get(request, "files", "[]")));
        }"#;
    let (source, program) = (sandbox.write("null.c", source), sandbox.path("null"));
    let mut compiler = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    Outcome::of(compiler.arg("-I").arg(checkout("conformance/c-example")).arg("-o").arg(&program).arg(source)).exits(0);
    assert_eq!(Outcome::of(&mut Command::new(program)).exits(0).stdout, "0 [] ]");
}

#[test]
fn a_new_rust_plugin_builds_reads_its_sample_and_passes_conformance() {
    let sandbox = sandbox!();
    let folder = new(&sandbox, "rust");
    let (project, target) = (folder.path().join("my-npu"), sandbox.shared().join("scaffold"));
    // With our lock file and a lasting target folder, dependencies are fetched and compiled once.
    std::fs::copy(checkout("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    for action in ["build", "test"] {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args([action, "--offline"]).current_dir(&project).env("CARGO_TARGET_DIR", &target);
        let built = Outcome::of(cargo.env("CARGO_PROFILE_DEV_DEBUG", "0").env("CARGO_INCREMENTAL", "0")).exits(0);
        assert!(!built.stderr.contains("warning"), "{}", built.stderr);
    }
    works(&sandbox, &project, &target);
}

#[test]
fn bad_names_and_occupied_folders_are_refused() {
    let sandbox = sandbox!();
    for name in ["../up", "Acme", "9lives", "onnxruntime"] {
        sandbox.run(&format!("plugin new {name}")).exits(2).says(name);
    }
    let notes = sandbox.write("acme/README.md", "mine");
    sandbox.run("plugin new acme").exits(2).says("already exists");
    assert_eq!(std::fs::read_to_string(notes).unwrap(), "mine");
}
