//! The plugin's verbs, and the faults of how it reads files.
//!
//! ```text
//! faulty log
//! /stem/Conv=900 /head/Gemm=100     one run: each operator called, and its time in nanoseconds
//! end
//! ```

use std::path::{Path, PathBuf};

use wmk_plugin_api::*;

use crate::{compiler, fault, records, stand_in};

pub const MANIFEST: &str = include_str!("plugin.json");
pub const MAGIC: &str = "faulty log\n";

#[derive(Default)]
pub struct Faulty;

impl Plugin for Faulty {
    const MANIFEST: &str = MANIFEST;
    const SAMPLES: &[(&str, &[u8])] =
        &[("sample.log", b"faulty log\nconv=9000 relu=2000\nconv=8000 relu=1000\nconv=7000 relu=3000\nend\n")];
    const SAMPLE_ANSWERS: &str = r#"{"sample.log": {"runs": 3, "calls": 6, "time_ns": 30000, "top_operator": "conv"}}"#;

    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
        let is_ours = |path: &&PathBuf| std::fs::read(path).is_ok_and(|bytes| bytes.starts_with(MAGIC.as_bytes()));
        let claimed = files.iter().filter(|path| (is_ours(path) || fault("claims-all")) && !fault("claims-nothing"));
        let copies = if fault("claims-twice") { 2 } else { 1 };
        Ok(claimed.map(|path| Claim::new("log", vec![path.clone(); copies])).collect())
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        assert!(!fault("panic"), "on request");
        for path in request.files.iter().filter(|_| !fault("no-profile")) {
            write_astray(path, &request.work_dir);
            records::send_profile(&read(path)?, path, sink);
        }
        Ok(Imported::default())
    }

    fn devices(&self, _: &Devices) -> Result<DevicesFound> {
        stand_in::devices()
    }

    fn open(&self, request: &Open) -> Result<(Box<dyn Session>, Opened)> {
        stand_in::open(request)
    }

    fn environment(&self, _: &Environment) -> Result<WorkerEnvironment> {
        Ok(stand_in::environment())
    }

    fn targets(&self, _: &Targets) -> Result<TargetsFound> {
        Ok(compiler::targets())
    }

    fn compile(&self, request: &Compile) -> Result<Compiled> {
        compiler::compile(request)
    }

    fn inspect(&self, request: &Inspect) -> Result<Inspected> {
        compiler::inspect(request)
    }
}

fn write_astray(input: &Path, work_dir: &Path) {
    let places = [
        ("writes-beside-input", input.with_extension("cache")),
        ("writes-above-work-dir", work_dir.join("../cache")),
        ("writes-in-current-dir", "cache".into()),
        ("writes-in-temp", std::env::temp_dir().join("cache")),
        ("writes-in-home", std::env::home_dir().unwrap_or_default().join("cache")),
    ];
    let path = places.into_iter().find(|(name, _)| fault(name)).map_or(work_dir.join("cache"), |(_, path)| path);
    let _ = std::fs::write(path, "cached");
}

/// The lines of the runs.
fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|error| Error::io(path, &error))?;
    if bytes.is_empty() && fault("accepts-empty") || !bytes.ends_with(b"end\n") && fault("hides-cut") {
        return Ok("conv=1".to_owned());
    }
    let text = String::from_utf8(bytes);
    assert!(text.is_ok() || !fault("panics-on-garbage"), "not text");
    let text = text.map_err(|_| Error::not_mine("the file is not text"))?;
    let runs = text.strip_prefix(MAGIC).ok_or_else(|| Error::not_mine("the file is not a log"))?;
    if fault("keeps-whole-lines") && !runs.ends_with("end\n") {
        let (whole_lines, _) = runs.rsplit_once('\n').ok_or_else(|| Error::empty("the log has no runs"))?;
        return Ok(whole_lines.to_owned());
    }
    let cut =
        if fault("untyped-error") { Error::failed("something went wrong") } else { Error::broken("it is cut off") };
    Ok(runs.strip_suffix("end\n").ok_or(cut)?.to_owned())
}
