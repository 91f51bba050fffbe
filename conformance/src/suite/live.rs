//! Whether a generated model runs, and its profile tells what happened.

use std::io;
use std::path::Path;

use wmk_onnx::samples::{HEAVY_NODE, conv_net};
use wmk_plugin_api::{
    Capability, DeviceKind, Devices, DevicesFound, ElementType, ErrorKind, Finish, Finished, Manifest, Open, Opened,
    Operator, Ran, Request, Run, Tensor, TimeBasis,
};

use super::captures;
use crate::bench::{Bench, Verdict, describe, encode, files_under, require};
use crate::check::Check;
use crate::harness::Seen;

const WARMUP: u32 = 2;
const MEASURED: u32 = 3;
const INPUT_SHAPE: [u64; 4] = [1, 3, 32, 32];
const OUTPUT_SHAPE: [u64; 2] = [1, 10];

pub fn check(bench: &mut Bench, manifest: &Manifest) -> io::Result<()> {
    if !manifest.can(Capability::Unoptimized) {
        bench.skip(Check::LiveUnoptimized..=Check::LiveUnoptimized, "the plugin doesn't declare `unoptimized`");
    }
    let machine = match bench.harness.machine(manifest) {
        Ok(machine) => machine,
        Err(reason) => {
            bench.skip(Check::LiveDevices.., &reason);
            return Ok(());
        }
    };
    let found = devices(bench, manifest, &machine);
    let Some(found) = bench.record(Check::LiveDevices, found) else { return Ok(()) };
    let present: Vec<_> = found.devices.iter().filter_map(|device| device.kind).collect();
    let mut open = write_model(bench, machine)?;

    for kind in [DeviceKind::Npu, DeviceKind::Gpu, DeviceKind::Cpu].into_iter().filter(|kind| !present.contains(kind)) {
        (open.device, open.raw_dir) = (kind, bench.folder("raw")?);
        let verdict = is_refused(bench, &open);
        bench.record(Check::LiveNoFallback, verdict.map_err(on(kind)));
    }
    bench.skip(Check::LiveNoFallback..=Check::LiveNoFallback, "every kind of device is here");
    if present.is_empty() {
        let reasons: Vec<_> = found.missing.iter().map(|(kind, reason)| format!("{kind}: {reason}")).collect();
        bench.skip(Check::LiveSession.., &format!("no device is here ({})", reasons.join("; ")));
    }
    for kind in present.into_iter().collect::<std::collections::BTreeSet<_>>() {
        (open.device, open.profile, open.unoptimized) = (kind, false, false);
        if run(bench, &mut open)?.is_none() {
            continue;
        }
        open.profile = true;
        if let Some(seen) = profile(bench, manifest, &mut open)? {
            bench.record(Check::LiveRuns, run_count(&seen).map_err(on(kind)));
            bench.record(Check::LiveOperators, operators(&seen, kind).map_err(on(kind)));
        }
        open.unoptimized = true;
        if manifest.can(Capability::Unoptimized)
            && let Some(seen) = profile(bench, manifest, &mut open)?
        {
            bench.record(Check::LiveUnoptimized, every_node(&seen).map_err(on(kind)));
        }
    }
    Ok(())
}

fn on(kind: DeviceKind) -> impl Fn(String) -> String {
    move |detail| format!("on {kind}: {detail}")
}

fn devices(bench: &mut Bench, manifest: &Manifest, machine: &Devices) -> Verdict<DevicesFound> {
    let answers = bench.session(vec![Request::Devices(machine.clone())], &[])?;
    let found: DevicesFound = answers.first().ok_or("the call was not made")?.reply()?;
    let declared = manifest.provider.as_ref().map_or(&[][..], |provider| &provider.devices);
    for device in &found.devices {
        require(device.kind.is_some_and(|kind| declared.contains(&kind)), || format!("{device:?} is not declared"))?;
    }
    for kind in declared {
        let is_found = found.devices.iter().any(|device| device.kind == Some(*kind));
        let is_explained = found.missing.get(kind).is_some_and(|reason| !reason.is_empty());
        require(is_found != is_explained, || format!("{kind} must be in either `devices` or `missing`"))?;
    }
    Ok(found)
}

fn write_model(bench: &mut Bench, machine: Devices) -> io::Result<Open> {
    let folder = bench.folder("model")?;
    let mut open = Open::default();
    (open.model, open.work_dir) = (folder.join("model.onnx"), bench.work_dir());
    (open.runtimes, open.hardware) = (machine.runtimes, machine.hardware);
    conv_net().save(&open.model)?;
    let image = Tensor::new("image", ElementType::F32, INPUT_SHAPE.to_vec(), folder.join("image.bin"));
    let pixels = (0..INPUT_SHAPE.iter().product()).flat_map(|index: u64| ((index % 17) as f32 / 17.0).to_le_bytes());
    std::fs::write(&image.path, pixels.collect::<Vec<_>>())?;
    open.inputs.push(image);
    Ok(open)
}

fn is_refused(bench: &mut Bench, open: &Open) -> Verdict {
    let answers = bench.session(vec![Request::Open(open.clone())], &[&open.raw_dir])?;
    let error = answers.first().ok_or("the call was not made")?.error()?.ok_or("`open` succeeded")?;
    let is_refusal = matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Unsupported | ErrorKind::Invalid);
    require(is_refusal, || describe(error))
}

/// Runs the model with a new raw folder. Returns nothing if that failed.
fn run(bench: &mut Bench, open: &mut Open) -> io::Result<Option<()>> {
    open.raw_dir = bench.folder("raw")?;
    let outputs = bench.folder("outputs")?;
    let verdict = session(bench, open, &outputs);
    Ok(bench.record(Check::LiveSession, verdict.map_err(on(open.device))))
}

fn session(bench: &mut Bench, open: &Open, outputs: &Path) -> Verdict {
    let mut requests = vec![Request::Open(open.clone())];
    for index in 0..WARMUP + MEASURED {
        let mut run = Run::default();
        run.warmup = index < WARMUP;
        requests.push(Request::Run(run));
    }
    let mut finish = Finish::default();
    finish.outputs_dir = Some(outputs.to_owned());
    requests.push(Request::Finish(finish));

    let answers = bench.session(requests, &[&open.raw_dir, outputs])?;
    answers.iter().try_for_each(|answer| answer.reply::<serde_json::Value>().map(drop))?;
    let [opened, runs @ .., finished] = &answers[..] else { return Err("the calls were not made".to_owned()) };
    let device = opened.reply::<Opened>()?.device;
    let is_asked_for = device.kind == Some(open.device) && (device.emulated || open.device != DeviceKind::Emulator);
    require(is_asked_for, || format!("`open` answered with {device:?}"))?;
    for run in runs {
        require(run.reply::<Ran>()?.elapsed_ns > 0, || "a run took no time".to_owned())?;
    }
    let outputs = finished.reply::<Finished>()?.outputs;
    let is_whole = |tensor: &Tensor| {
        let bytes = tensor.element_type.size().unwrap_or(0) as u64 * OUTPUT_SHAPE.iter().product::<u64>();
        tensor.shape == OUTPUT_SHAPE && tensor.path.metadata().is_ok_and(|file| file.len() == bytes)
    };
    require(matches!(&outputs[..], [logits] if logits.name == "logits" && is_whole(logits)), || {
        format!("the model's output is `logits`, of shape {OUTPUT_SHAPE:?}; `finish` wrote {outputs:?}")
    })
}

/// Runs the model, and reads the raw folder back as the host does.
fn profile(bench: &mut Bench, manifest: &Manifest, open: &mut Open) -> io::Result<Option<Seen>> {
    if run(bench, open)?.is_none() {
        return Ok(None);
    }
    let verdict = read_back(bench, manifest, &open.raw_dir);
    let verdict = verdict.map_err(|detail| on(open.device)(format!("reading the raw folder: {detail}")));
    Ok(bench.record(Check::LiveSession, verdict))
}

fn read_back(bench: &mut Bench, manifest: &Manifest, raw_dir: &Path) -> Verdict<Seen> {
    let mut profiles = Vec::new();
    for claim in captures::claims(bench, manifest, &files_under(raw_dir))? {
        let mut import = bench.import_request(&claim.files, Some(&claim.format));
        import.warmup = Some(WARMUP);
        let answer = bench.call(encode(Request::Import(import)), &[])?;
        profiles.extend(captures::profiles(bench, manifest, answer, "a live run".as_ref())?.profiles);
    }
    let [seen] = <[Seen; 1]>::try_from(profiles).map_err(|all| format!("one session gave {} profiles", all.len()))?;
    Ok(seen)
}

fn run_count(seen: &Seen) -> Verdict {
    let (runs, operators) = (&seen.profile.runs, &seen.profile.operators);
    let are_averages = runs.count == Some(1) && operators.iter().any(|op| op.time_basis == TimeBasis::Averaged);
    let is_right = runs.excluded <= WARMUP && runs.count == Some(WARMUP + MEASURED - runs.excluded);
    require(is_right || are_averages, || format!("{WARMUP} warm-up and {MEASURED} measured runs gave {runs:?}"))
}

fn stands_for(operator: &Operator, node: &str) -> bool {
    let clues = [&operator.origin.nodes, &operator.origin.names];
    operator.name.contains(node) || clues.into_iter().flatten().any(|name| name == node)
}

fn operators(seen: &Seen, kind: DeviceKind) -> Verdict {
    let profile = &seen.profile;
    require(profile.device.kind == Some(kind), || format!("the profile is of {:?}", profile.device))?;
    let runs = u64::from(profile.runs.count.unwrap_or(1));
    // A provider that times only whole partitions says so with `graph_level`.
    let heavy =
        profile.operators.iter().zip(&seen.calls).filter(|(op, _)| op.graph_level || stands_for(op, HEAVY_NODE));
    let calls = heavy.fold(0_u64, |sum, (_, calls)| sum.saturating_add(*calls));
    require(calls > 0 && calls.is_multiple_of(runs), || {
        let names: Vec<_> = profile.operators.iter().map(|operator| &operator.name).collect();
        format!("the node {HEAVY_NODE} has {calls} calls in {runs} runs; the operators are {names:?}")
    })
}

fn every_node(seen: &Seen) -> Verdict {
    conv_net().graph_mut().nodes.iter().try_for_each(|node| {
        let is_shown = seen.profile.operators.iter().any(|op| op.name == node.name && !op.outputs.is_empty());
        require(is_shown, || format!("no operator with an output shape is called {}", node.name))
    })
}
