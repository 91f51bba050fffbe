//! The cases in `tests/faults`.

use std::path::Path;

use serde_json::Value;
use wmk_testkit::{Sandbox, items, sandbox};

/// A sandbox whose working directory has the files of one case.
pub fn with_case(name: &str) -> Sandbox {
    let sandbox = sandbox!();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/faults").join(name);
    let entries = walkdir::WalkDir::new(&folder).into_iter().map(Result::unwrap);
    for file in entries.filter(|entry| entry.file_type().is_file()) {
        sandbox.write(file.path().strip_prefix(&folder).unwrap(), std::fs::read(file.path()).unwrap());
    }
    sandbox
}

/// The first profile of a command that succeeds.
#[track_caller]
pub fn profile(sandbox: &Sandbox, line: &str) -> Value {
    sandbox.run(&format!("{line} --format json")).exits(0).json()["profiles"][0].take()
}

/// The codes of a profile's or a comparison's warnings.
pub fn warnings(part: &Value) -> Vec<&str> {
    let warnings = items(&part["findings"]).iter().filter(|finding| finding["severity"] == "warning");
    warnings.map(|finding| finding["code"].as_str().unwrap()).collect()
}

/// Changes every `old` in a model's file to `new`, which is as long.
#[track_caller]
pub fn patch(path: &Path, old: &[u8], new: &[u8]) {
    let mut bytes = std::fs::read(path).unwrap();
    let places: Vec<usize> = (0..bytes.len()).filter(|&place| bytes[place..].starts_with(old)).collect();
    assert!(!places.is_empty(), "{} lacks {old:?}", path.display());
    for place in places {
        bytes[place..place + old.len()].copy_from_slice(new);
    }
    std::fs::write(path, bytes).unwrap();
}
