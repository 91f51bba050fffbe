//! Whether a generated model runs, and its profile tells what happened.

use std::collections::BTreeSet;
use std::io;

use wmk_onnx::samples::{HEAVY_NODE, conv_net};
use wmk_plugin_api::{
    Capability, DeviceKind, Devices, DevicesFound, ErrorKind, Manifest, Open, Operator, OtherProvider, Request,
    TimeBasis,
};

use super::session::{self, MEASURED, Session, WARMUP, logits, on, read_back, usual_runs, write_model};
use super::{cache, tensors, timing};
use crate::bench::{Bench, Verdict, describe, require};
use crate::check::Check;
use crate::seen::Seen;

pub fn check(bench: &mut Bench, manifest: &Manifest, machine: &Devices) -> io::Result<()> {
    let found = devices(bench, manifest, machine);
    let Some(found) = bench.record(Check::LiveDevices, found) else { return Ok(()) };
    let present: BTreeSet<_> = found.devices.iter().filter_map(|device| device.kind).collect();
    let mut open = write_model(bench, machine)?;

    for kind in [DeviceKind::Npu, DeviceKind::Gpu, DeviceKind::Cpu].into_iter().filter(|kind| !present.contains(kind)) {
        open.device = kind;
        open.raw_dir = bench.folder("raw")?;
        let verdict = is_refused(bench, &open);
        bench.record(Check::LiveNoFallback, verdict.map_err(on(kind)));
    }
    bench.skip_one(Check::LiveNoFallback, "every kind of device is here");
    if present.is_empty() {
        let reasons: Vec<_> = found.missing.iter().map(|(kind, reason)| format!("{kind}: {reason}")).collect();
        bench.skip(Check::LiveSession.., &format!("no device is here ({})", reasons.join("; ")));
    }
    present.into_iter().try_for_each(|kind| {
        open.device = kind;
        on_device(bench, manifest, &open)
    })
}

fn on_device(bench: &mut Bench, manifest: &Manifest, open: &Open) -> io::Result<()> {
    let kind = open.device;
    let plain = session::run(bench, open, usual_runs())?.and_then(|plain| logits(&plain.outputs).map(|_| plain));
    let Some(plain) = bench.record(Check::LiveSession, plain.map_err(on(kind))) else { return Ok(()) };
    bench.record(Check::LiveClock, timing::clock(&plain).map_err(on(kind)));

    if let Some((profiled, seen)) = profile(bench, manifest, open.clone())? {
        bench.record(Check::LiveClock, timing::clock(&profiled).map_err(on(kind)));
        bench.record(Check::LiveRuns, run_count(&seen).map_err(on(kind)));
        bench.record(Check::LiveOperators, operators(&seen, kind).map_err(on(kind)));
        if seen.costs.iter().any(|cost| cost.cycles > 0) && seen.quickest_run_ns == 0 {
            bench.skip_one(Check::LiveTotals, &on(kind)("operators have cycles, and no times".to_owned()));
        } else {
            bench.record(Check::LiveTotals, timing::totals(&profiled, &seen).map_err(on(kind)));
        }
    }
    if manifest.can(Capability::Unoptimized) {
        let mut open = open.clone();
        open.unoptimized = true;
        if let Some((_, seen)) = profile(bench, manifest, open)? {
            bench.record(Check::LiveUnoptimized, every_node(&seen).map_err(on(kind)));
        }
    }
    if manifest.can(Capability::CompileCache) {
        cache::check(bench, manifest, open)?;
    }
    if manifest.can(Capability::RunTensors) {
        let verdict = tensors::per_run(bench, open)?;
        bench.record(Check::LiveRunTensors, verdict.map_err(on(kind)));
    }
    if manifest.can(Capability::VaryingShapes) {
        let verdict = tensors::varying_shapes(bench, open)?;
        bench.record(Check::LiveVaryingShapes, verdict.map_err(on(kind)));
    }
    if manifest.can(Capability::SharedBuffers) {
        let verdict = tensors::shared_buffers(bench, open)?;
        bench.record(Check::LiveSharedBuffers, verdict.map_err(on(kind)));
    }
    if manifest.can(Capability::DeviceTensors) {
        let verdict = tensors::on_device(bench, open, &plain)?;
        bench.record(Check::LiveDeviceTensors, verdict.map_err(on(kind)));
    }
    if manifest.can(Capability::OtherProviders) {
        refuses_absent_providers(bench, open)?;
    }
    Ok(())
}

/// A plugin that ignored the field would run on its own provider, under another's name.
fn refuses_absent_providers(bench: &mut Bench, open: &Open) -> io::Result<()> {
    let empty = bench.folder("provider")?;
    for provider in [OtherProvider::BuiltIn("no-such-provider".to_owned()), OtherProvider::Library(empty)] {
        let mut open = open.clone();
        open.raw_dir = bench.folder("raw")?;
        open.other_provider = Some(provider.clone());
        let verdict = is_refused(bench, &open);
        bench.record(Check::LiveOtherProviders, verdict.map_err(|detail| format!("for {provider:?}: {detail}")));
    }
    Ok(())
}

fn devices(bench: &mut Bench, manifest: &Manifest, machine: &Devices) -> Verdict<DevicesFound> {
    let found: DevicesFound = bench.call_with_runtime(Request::Devices(machine.clone()), &[])?.reply()?;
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

fn is_refused(bench: &mut Bench, open: &Open) -> Verdict {
    let answer = bench.call_with_runtime(Request::Open(open.clone()), &[&open.raw_dir])?;
    let error = answer.error()?.ok_or("`open` succeeded")?;
    let is_refusal = matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Unsupported | ErrorKind::Invalid);
    require(is_refusal, || describe(error))
}

/// Runs the model with profiling, and reads the profile. Returns nothing if either failed.
fn profile(bench: &mut Bench, manifest: &Manifest, mut open: Open) -> io::Result<Option<(Session, Seen)>> {
    open.profile = true;
    let verdict = session::run(bench, &open, usual_runs())?
        .and_then(|session| read_back(bench, manifest, &session.raw_dir, WARMUP).map(|seen| (session, seen)));
    Ok(bench.record(Check::LiveSession, verdict.map_err(on(open.device))))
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

pub fn operators(seen: &Seen, kind: DeviceKind) -> Verdict {
    let profile = &seen.profile;
    require(profile.device.kind == Some(kind), || format!("the profile is of {:?}", profile.device))?;
    let runs = u64::from(profile.runs.count.unwrap_or(1));
    // A provider that times only whole partitions says so with `graph_level`.
    let heavy =
        profile.operators.iter().zip(&seen.costs).filter(|(op, _)| op.graph_level || stands_for(op, HEAVY_NODE));
    let calls = heavy.fold(0_u64, |sum, (_, cost)| sum.saturating_add(cost.calls));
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
