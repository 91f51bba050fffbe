//! Whether the plugin compiles a generated model for a chip that need not be here.

use std::io;

use wmk_plugin_api::{
    Capability, Compile, Compiled, DeviceKind, Devices, ErrorKind, Manifest, Request, Target, Targets, TargetsFound,
};

use super::session::{read_back, write_model};
use crate::bench::{Bench, Verdict, describe, require};
use crate::check::Check;

pub fn check(bench: &mut Bench, manifest: &Manifest, machine: &Devices) -> io::Result<()> {
    let found = targets(bench, manifest, machine);
    let Some(found) = bench.record(Check::CompileTargets, found) else { return Ok(()) };
    // One target stands for all, since each takes seconds.
    let available = manifest.targets.iter().filter(|target| found.available.contains(&target.name));
    let Some(Target { name, .. }) = available.min_by_key(|target| !target.default) else {
        let reason = found.missing.values().next().map_or("", String::as_str);
        bench.skip(Check::Compile..=Check::CompileKeeps, &format!("no target has a compiler here ({reason})"));
        return Ok(());
    };
    let open = write_model(bench, machine)?;
    let mut request = Compile::new(open.model, name, open.runtimes, open.work_dir);
    request.inputs = open.inputs;
    // Nothing runs, so the host need not have written them.
    request.inputs.iter().try_for_each(|input| std::fs::remove_file(&input.path))?;

    request.raw_dir = bench.folder("raw")?;
    let verdict = compiles(bench, manifest, &request);
    bench.record(Check::Compile, verdict.map_err(|detail| format!("for {name}: {detail}")));
    if manifest.can(Capability::KeepCompiled) {
        request.raw_dir = bench.folder("raw")?;
        let verdict = keeps(bench, request.clone());
        bench.record(Check::CompileKeeps, verdict.map_err(|detail| format!("for {name}: {detail}")));
    }
    request.target = "no-such-chip".to_owned();
    request.raw_dir = bench.folder("raw")?;
    let verdict = is_refused(bench, &request);
    bench.record(Check::Compile, verdict.map_err(|detail| format!("for an unknown target: {detail}")));
    Ok(())
}

fn targets(bench: &mut Bench, manifest: &Manifest, machine: &Devices) -> Verdict<TargetsFound> {
    let mut request = Targets::default();
    request.runtimes = machine.runtimes.clone();
    let found: TargetsFound = bench.call_with_runtime(Request::Targets(request), &[])?.reply()?;
    for name in found.available.iter().chain(found.missing.keys()) {
        require(manifest.targets.iter().any(|target| target.name == *name), || format!("`{name}` is not declared"))?;
    }
    for Target { name, .. } in &manifest.targets {
        let is_explained = found.missing.get(name).is_some_and(|reason| !reason.is_empty());
        require(found.available.contains(name) != is_explained, || {
            format!("`{name}` must be in either `available` or `missing`")
        })?;
    }
    Ok(found)
}

fn compiles(bench: &mut Bench, manifest: &Manifest, request: &Compile) -> Verdict {
    let compiled: Compiled =
        bench.call_with_runtime(Request::Compile(request.clone()), &[&request.raw_dir])?.reply()?;
    let device = &compiled.device;
    require(device.kind.is_some_and(|kind| kind != DeviceKind::Cpu), || format!("it answered with {device:?}"))?;
    // The model is in floating point.
    let placement = compiled.placement.as_ref();
    if placement.and_then(|placement| placement.limits.as_ref()).is_some_and(|limits| limits.quantized_only) {
        return Ok(());
    }
    if let Some(refusal) = &compiled.refusal {
        return Err(format!("a small convolutional network was refused: {}", refusal.reason));
    }
    let placement = placement.ok_or("the answer has neither a `placement` nor a `refusal`")?;
    require(placement.partitions != Some(0) && placement.accelerator_nodes != Some(0), || {
        format!("no node of a small convolutional network is on the chip: {placement:?}")
    })?;
    if compiled.has_schedule {
        let device = read_back(bench, manifest, &request.raw_dir, 0)?.profile.device;
        require(device.simulated, || {
            format!("nothing ran, and the schedule is not marked as `simulated`: {device:?}")
        })?;
    }
    Ok(())
}

fn keeps(bench: &mut Bench, mut request: Compile) -> Verdict {
    request.keep_as = Some("kept".to_owned());
    let compiled: Compiled =
        bench.call_with_runtime(Request::Compile(request.clone()), &[&request.raw_dir])?.reply()?;
    require(!compiled.kept_files.is_empty(), || "`kept_files` is empty".to_owned())?;
    compiled.kept_files.iter().try_for_each(|name| {
        let has_content = request.raw_dir.join(name).metadata().is_ok_and(|file| file.len() > 0);
        require(name.starts_with("kept") && has_content, || {
            format!("`{name}` is not a file of the raw folder, named as asked")
        })
    })
}

fn is_refused(bench: &mut Bench, request: &Compile) -> Verdict {
    let answer = bench.call_with_runtime(Request::Compile(request.clone()), &[&request.raw_dir])?;
    let error = answer.error()?.ok_or("`compile` succeeded")?;
    require(matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Unsupported | ErrorKind::Invalid), || {
        describe(error)
    })
}
