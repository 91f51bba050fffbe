//! Runs a generated model as the host does, for the live checks to look at.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use wmk_onnx::samples::conv_net;
use wmk_plugin_api::{
    DeviceKind, Devices, ElementType, Finish, Finished, Manifest, Open, Opened, Ran, Request, Run, Tensor,
};

use crate::bench::{Bench, Verdict, encode, files_under, require};
use crate::seen::Seen;
use crate::suite::captures;

pub const WARMUP: u32 = 2;
pub const MEASURED: u32 = 3;
const INPUT_SHAPE: [u64; 4] = [1, 3, 32, 32];
const OUTPUT_SHAPE: [u64; 2] = [1, 10];

/// What the plugin answered in one session.
pub struct Session {
    pub opened: Opened,
    /// Each run's answer, and how long the call took by the host's clock.
    pub runs: Vec<(Ran, Duration)>,
    pub outputs: Vec<Tensor>,
    pub raw_dir: PathBuf,
}

pub fn on(kind: DeviceKind) -> impl Fn(String) -> String {
    move |detail| format!("on {kind}: {detail}")
}

/// Writes [`conv_net`] and its input, and returns the request that opens it.
pub fn write_model(bench: &mut Bench, machine: &Devices) -> io::Result<Open> {
    let folder = bench.folder("model")?;
    let mut open = Open::new(folder.join("model.onnx"), machine.clone(), bench.work_dir());
    conv_net().save(&open.model)?;
    open.inputs.push(write_image(&folder, |index| (index % 17) as f32 / 17.0)?);
    Ok(open)
}

pub fn write_image(folder: &Path, pixel: impl Fn(u64) -> f32) -> io::Result<Tensor> {
    write_tensor(folder, "image", &INPUT_SHAPE, pixel)
}

pub fn write_tensor(folder: &Path, name: &str, shape: &[u64], element: impl Fn(u64) -> f32) -> io::Result<Tensor> {
    let tensor = Tensor::new(name, ElementType::F32, shape.to_vec(), folder.join(format!("{name}.bin")));
    let bytes = (0..shape.iter().product()).flat_map(|index| element(index).to_le_bytes());
    std::fs::write(&tensor.path, bytes.collect::<Vec<_>>()).map(|()| tensor)
}

/// The warm-up runs, then the measured ones.
pub fn usual_runs() -> Vec<Run> {
    let run = |index| {
        let mut run = Run::default();
        run.warmup = index < WARMUP;
        run
    };
    (0..WARMUP + MEASURED).map(run).collect()
}

/// Opens, runs and finishes in one process, with a new raw folder. A profiled session gets a null `outputs_dir`, as
/// it does from `wmk perf`.
pub fn run(bench: &mut Bench, open: &Open, runs: Vec<Run>) -> io::Result<Verdict<Session>> {
    let (mut open, mut finish) = (open.clone(), Finish::default());
    open.raw_dir = bench.folder("raw")?;
    finish.outputs_dir = (!open.profile).then(|| bench.folder("outputs")).transpose()?;
    Ok(send(bench, open, runs, finish))
}

fn send(bench: &mut Bench, open: Open, runs: Vec<Run>, finish: Finish) -> Verdict<Session> {
    let folders = runs.iter().map(|run| &run.outputs_dir).chain([&finish.outputs_dir, &open.cache_dir]).flatten();
    let writable: Vec<&Path> = folders.chain([&open.raw_dir]).map(PathBuf::as_path).collect();
    let mut requests = vec![Request::Open(open.clone())];
    requests.extend(runs.iter().cloned().map(Request::Run).chain([Request::Finish(finish.clone())]));

    let null = if finish.outputs_dir.is_none() { "with `profile`, and a null `outputs_dir`: " } else { "" };
    let answers = bench.session(requests, &writable).and_then(|answers| {
        answers.iter().try_for_each(|answer| answer.reply::<serde_json::Value>().map(drop)).map(|()| answers)
    });
    let answers = answers.map_err(|detail| format!("{null}{detail}"))?;
    let [opened, runs @ .., finished] = &answers[..] else { return Err("the calls were not made".to_owned()) };
    let opened: Opened = opened.reply()?;
    let device = &opened.device;
    let is_asked_for = device.kind == Some(open.device) && (device.emulated || open.device != DeviceKind::Emulator);
    require(is_asked_for, || format!("`open` answered with {device:?}"))?;
    let runs = runs.iter().map(|run| Ok((run.reply()?, run.run_time.unwrap_or_default()))).collect::<Verdict<_>>()?;
    Ok(Session { opened, runs, outputs: finished.reply::<Finished>()?.outputs, raw_dir: open.raw_dir })
}

/// The bytes of [`conv_net`]'s one output.
pub fn logits(outputs: &[Tensor]) -> Verdict<Vec<u8>> {
    let wrong = || format!("the model's output is `logits`, of shape {OUTPUT_SHAPE:?}; the plugin wrote {outputs:?}");
    let [tensor] = outputs else { return Err(wrong()) };
    let bytes = std::fs::read(&tensor.path).map_err(|_| wrong())?;
    let size = tensor.element_type.size().unwrap_or(0) as u64 * OUTPUT_SHAPE.iter().product::<u64>();
    require(tensor.name == "logits" && tensor.shape == OUTPUT_SHAPE && bytes.len() as u64 == size, wrong)?;
    Ok(bytes)
}

/// Whether two outputs are the same but for rounding, which on a GPU varies from run to run. Rounding changes only
/// the lowest byte of an element, and at most that of each.
pub fn are_alike(first: &[u8], second: &[u8]) -> bool {
    let differing = first.iter().zip(second).filter(|(a, b)| a != b).count();
    first.len() == second.len() && differing as u64 <= OUTPUT_SHAPE.iter().product()
}

/// Reads a raw folder back as the host does.
pub fn read_back(bench: &mut Bench, manifest: &Manifest, raw_dir: &Path, warmup: u32) -> Verdict<Seen> {
    let mut read = || {
        let mut profiles = Vec::new();
        for claim in captures::claims(bench, manifest, &files_under(raw_dir))? {
            let mut import = bench.import_request(&claim.files, Some(&claim.format));
            import.warmup = Some(warmup);
            let answer = bench.call(encode(Request::Import(import)), &[])?;
            profiles.extend(captures::profiles(bench, manifest, answer, "a raw folder".as_ref())?.profiles);
        }
        let [seen] = <[Seen; 1]>::try_from(profiles).map_err(|all| format!("it gave {} profiles", all.len()))?;
        Ok(seen)
    };
    read().map_err(|detail: String| format!("reading the raw folder: {detail}"))
}
