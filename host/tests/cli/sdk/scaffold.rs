use std::path::Path;
use std::process::Command;

use wmk_testkit::{Outcome, Sandbox, sandbox};

use super::{checkout, checks};

/// Follows the new project's README, from inside the project.
fn works(sandbox: &Sandbox, project: &Path, target: &Path) {
    let wmk = |line: &str| {
        Outcome::of(sandbox.command(line.split(' ')).current_dir(project).env("CARGO_TARGET_DIR", target)).exits(0)
    };
    let report = wmk("conformance . --format json").json();
    let skipped = checks(&report, "skipped");
    assert!(skipped.iter().all(|id| id.starts_with("live-") || *id == "layout"), "{skipped:?}");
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
