//! The faults of what a plugin reads and runs.
//!
//! ```text
//! faulty log
//! /stem/Conv /head/Gemm     one run: the operators called, 100 ns each
//! end
//! ```

use std::path::{Path, PathBuf};
use std::time::Duration;

use wmk_plugin_api::*;

use crate::fault;

pub const MANIFEST: &str = include_str!("plugin.json");
const MAGIC: &str = "faulty log\n";

#[derive(Default)]
pub struct Faulty;

impl Plugin for Faulty {
    const MANIFEST: &str = MANIFEST;
    const SAMPLES: &[(&str, &[u8])] = &[("sample.log", b"faulty log\nconv relu\nconv relu\nconv relu\nend\n")];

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
            send_profile(&read(path)?, path, sink);
        }
        Ok(Imported::default())
    }

    fn devices(&self, _: &Devices) -> Result<DevicesFound> {
        let mut found = DevicesFound::default();
        found.devices.push(Device::new(DeviceKind::Emulator, None));
        if !fault("unexplained-device") {
            found.missing.insert(DeviceKind::Npu, "there is only a stand-in".to_owned());
        }
        Ok(found)
    }

    fn open(&self, request: &Open) -> Result<(Box<dyn Session>, Opened)> {
        if request.device != DeviceKind::Emulator && !fault("falls-back") {
            return Err(Error::unavailable("there is only a stand-in"));
        }
        let mut model = wmk_onnx::read(&request.model).map_err(|error| Error::invalid(error.to_string()))?;
        if fault("always-optimizes") {
            model.graph.nodes.retain(|node| node.op_type != "Relu");
        } else if fault("loses-operator") {
            model.graph.nodes.retain(|node| node.op_type != "Conv");
        }
        let nodes: Vec<_> = model.graph.nodes.into_iter().map(|node| node.name).collect();
        let mut opened = Opened::default();
        opened.device = Device::new(if fault("wrong-device") { DeviceKind::Cpu } else { DeviceKind::Emulator }, None);
        let session = StandIn { log: request.raw_dir.join("run.log"), line: nodes.join(" ") + "\n", runs: 0 };
        Ok((Box::new(session), opened))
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
        return Ok("conv".to_owned());
    }
    let text = String::from_utf8(bytes);
    assert!(text.is_ok() || !fault("panics-on-garbage"), "not text");
    let text = text.map_err(|_| Error::not_mine("the file is not text"))?;
    let runs = text.strip_prefix(MAGIC).ok_or_else(|| Error::not_mine("the file is not a log"))?;
    let cut =
        if fault("untyped-error") { Error::failed("something went wrong") } else { Error::broken("it is cut off") };
    Ok(runs.strip_suffix("end\n").ok_or(cut)?.to_owned())
}

fn send_profile(runs: &str, path: &Path, sink: &mut Sink) {
    let mut profile = Profile::new("log", vec![path.to_owned()]);
    if fault("empty-profile") {
        return sink.profile(profile);
    }
    profile.device = Device::new(DeviceKind::Emulator, None);
    profile.runs.count = Some(runs.lines().count() as u32);
    let track = profile.add_track(Track::new("queue", TrackKind::Queue, Timebase::Device));
    let whole = profile.add_scope(Scope::new("run", ScopeKind::Run));
    for name in runs.lines().next().unwrap_or_default().split(' ') {
        let mut operator = Operator::new(name, "Kernel");
        operator.outputs.push(Shape::new(vec![1], None));
        profile.add_operator(operator);
    }
    let operators = profile.operators.len() as u32;
    for run in 0..profile.runs.count.unwrap_or(0) {
        let start = i64::from(run * operators) * 200;
        let length = if fault("child-outside-parent") { 10 } else { i64::from(operators) * 100 };
        let parent = sink.span(Span::new(whole, track, start, length).in_run(run));
        for index in 0..operators {
            let span = Span::new(Subject::operator(index), track, start + i64::from(index) * 100, 100);
            sink.span(span.under(parent).in_run(run));
        }
    }
    spoil(&mut profile, sink);
    sink.profile(profile);
}

fn spoil(profile: &mut Profile, sink: &mut Sink) {
    let first = Subject::operator(0);
    match &*std::env::var("WMK_FAULT").unwrap_or_default() {
        "dangling-id" => sink.sample(Sample::time(Subject::operator(999), 1)),
        "negative-time" => sink.sample(Sample::time(first, -5)),
        "unrepeatable" => sink.sample(Sample::time(first, std::process::id().into())),
        "undeclared-metric" => profile.figures.extend([("watts".to_owned(), 3.0)]),
        "undeclared-format" => profile.format = "other".to_owned(),
        "parts-exceed-whole" => {
            sink.sample(Sample::time(first, 500));
            profile.whole = Some(Totals::time(1, 100));
        }
        _ => {}
    }
}

struct StandIn {
    log: PathBuf,
    line: String,
    runs: usize,
}

impl Session for StandIn {
    fn run(&mut self, _: &Run) -> Result<Duration> {
        self.runs += 1;
        Ok(Duration::from_micros(1))
    }

    fn finish(self: Box<Self>, request: &Finish) -> Result<Finished> {
        let write = |path: &Path, bytes: &[u8]| std::fs::write(path, bytes).map_err(|error| Error::io(path, &error));
        let runs = self.line.repeat(self.runs - usize::from(fault("loses-run")));
        write(&self.log, format!("{MAGIC}{runs}end\n").as_bytes())?;
        let mut finished = Finished::default();
        if let Some(folder) = &request.outputs_dir {
            write(&folder.join("logits"), &[0; 40])?;
            finished.outputs.push(Tensor::new("logits", ElementType::F32, vec![1, 10], folder.join("logits")));
        }
        Ok(finished)
    }
}
