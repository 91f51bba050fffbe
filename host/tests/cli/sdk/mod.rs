//! Plugins from the outside: checking, writing and installing them.

mod conformance;
mod doctor;
mod faults;
mod install;
mod scaffold;
mod schemas;

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use wmk_testkit::{Outcome, Sandbox, items};

pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn library_name(name: &str) -> String {
    format!("{DLL_PREFIX}wmk_plugin_{name}{DLL_SUFFIX}")
}

/// Compiles one C file into the library of the plugin `name`, in a folder of the working directory.
fn compile(sandbox: &Sandbox, source: &Path, folder: &str, name: &str) -> PathBuf {
    let library = sandbox.write(Path::new(folder).join(library_name(name)), "");
    let mut compiler = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    Outcome::of(compiler.args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source)).exits(0);
    library
}

fn frozen(sandbox: &Sandbox, folder: &str) -> PathBuf {
    compile(sandbox, &checkout("conformance/frozen-v1/plugin.c"), folder, "frozen")
}

/// The ids of a conformance report's checks that ended with `status`.
fn checks<'a>(report: &'a Value, status: &str) -> Vec<&'a str> {
    let ended = items(&report["checks"]).iter().filter(|check| check["status"] == status);
    ended.map(|check| check["id"].as_str().unwrap()).collect()
}

/// The entry of `name` in the JSON of `plugin list` or `doctor`.
fn entry<'a>(survey: &'a Value, name: &str) -> &'a Value {
    items(&survey["plugins"]).iter().find(|entry| entry["name"] == name).unwrap_or(&Value::Null)
}

/// Leaves no plugin beside the executable.
fn remove_plugins(sandbox: &Sandbox) {
    for entry in items(&sandbox.run("plugin list --format json").json()["plugins"]) {
        if let Some(library) = entry["library"].as_str().filter(|_| entry["origin"] == "beside_executable") {
            std::fs::remove_file(library).unwrap();
        }
    }
}
