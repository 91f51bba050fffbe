//! The checks that need the vendor's runtime, which run only with `--live`.

mod cache;
mod compile;
mod inspect;
mod live;
mod session;
mod tensors;
mod timing;

use std::io;

use wmk_plugin_api::{Capability, Devices, Manifest, Request, WorkerEnvironment};

use super::captures::same;
use crate::Options;
use crate::bench::{Bench, Verdict, encode, require};
use crate::check::Check;

pub fn check(bench: &mut Bench, manifest: &Manifest, options: &Options) -> io::Result<()> {
    let groups = [
        (Capability::Live, "live", Check::LiveDevices..=Check::LiveOtherProviders),
        (Capability::Environment, "environment", Check::Environment..=Check::Environment),
        (Capability::Inspect, "inspect", Check::Inspect..=Check::Inspect),
        (Capability::Compile, "compile", Check::CompileTargets..=Check::CompileKeeps),
        (Capability::KeepCompiled, "keep_compiled", Check::CompileKeeps..=Check::CompileKeeps),
        (Capability::VaryingShapes, "varying_shapes", Check::LiveVaryingShapes..=Check::LiveVaryingShapes),
        (Capability::Unoptimized, "unoptimized", Check::LiveUnoptimized..=Check::LiveUnoptimized),
        (Capability::CompileCache, "compile_cache", Check::LiveCompileCache..=Check::LiveCompileCache),
        (Capability::RunTensors, "run_tensors", Check::LiveRunTensors..=Check::LiveRunTensors),
        (Capability::SharedBuffers, "shared_buffers", Check::LiveSharedBuffers..=Check::LiveSharedBuffers),
        (Capability::DeviceTensors, "device_tensors", Check::LiveDeviceTensors..=Check::LiveDeviceTensors),
        (Capability::OtherProviders, "other_providers", Check::LiveOtherProviders..=Check::LiveOtherProviders),
    ];
    let (declared, undeclared): (Vec<_>, Vec<_>) = groups.into_iter().partition(|group| manifest.can(group.0));
    for (_, name, checks) in undeclared {
        bench.skip(checks, &format!("the plugin doesn't declare `{name}`"));
    }
    if declared.is_empty() || !options.live {
        bench.skip(Check::Environment.., "needs --live");
        return Ok(());
    }
    let machine = match bench.harness.machine(manifest) {
        Ok(machine) => machine,
        Err(reason) => {
            bench.skip(Check::Environment.., &reason);
            return Ok(());
        }
    };
    if manifest.can(Capability::Environment) {
        let verdict = environment(bench, &machine);
        let Some(environment) = bench.record(Check::Environment, verdict) else { return Ok(()) };
        bench.environment = environment;
    }
    let telemetry_off = manifest.telemetry_off.iter().map(|(name, value)| (name.clone(), Some(value.clone())));
    bench.environment.variables.extend(telemetry_off);

    if manifest.can(Capability::Inspect) {
        inspect::check(bench, manifest, &machine, &options.models)?;
    }
    if manifest.can(Capability::Compile) {
        compile::check(bench, manifest, &machine)?;
    }
    if manifest.can(Capability::Live) {
        live::check(bench, manifest, &machine)?;
    }
    Ok(())
}

fn environment(bench: &mut Bench, machine: &Devices) -> Verdict<WorkerEnvironment> {
    let request = encode(Request::Environment(machine.clone().into()));
    let environment: WorkerEnvironment = bench.call(request.clone(), &[])?.reply()?;
    same(&environment, &bench.call(request, &[])?.reply()?)?;
    for (name, value) in &environment.variables {
        let is_valid = !name.is_empty() && !name.contains(['=', '\0']) && !value.iter().any(|it| it.contains('\0'));
        require(is_valid, || format!("the variable {name:?} can't be set to {value:?}"))?;
    }
    for folder in &environment.library_paths {
        // A relative one would be looked up in the worker's scratch folder.
        require(folder.is_absolute(), || format!("the library path {} is not absolute", folder.display()))?;
    }
    Ok(environment)
}
