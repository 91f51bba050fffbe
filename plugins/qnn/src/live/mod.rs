//! Runs and compiles models through ONNX Runtime's QNN provider, and leaves the provider's files in the raw folder.

mod cache;
mod check;
mod failure;
mod known_options;
mod libraries;
mod options;
mod side_files;
mod startup;
mod steps;
mod targets;
mod unasked;
mod warnings;

use std::path::Path;
use std::time::Instant;

use wmk_ort_session::OrtSession;
use wmk_plugin_api::{
    DeviceKind, Devices, DevicesFound, Error, FallbackCause, Open, Opened, Placement, Result, Session,
};

use self::cache::Cache;
pub use self::check::{available_targets, compile};
pub use self::libraries::environment;
use self::libraries::{Backend, Libraries};
use self::startup::Fault;
use crate::op_trace::OpTrace;
use crate::placement;

pub fn devices(request: &Devices) -> Result<DevicesFound> {
    let libraries = Libraries::load(&request.runtimes, &request.hardware)?;
    let mut found = DevicesFound::default();
    for kind in [DeviceKind::Npu, DeviceKind::Gpu, DeviceKind::Emulator] {
        let loadable = |backend| match Fault::of_libraries(&libraries.folder, kind) {
            Some(fault) => Err(fault.on_one_line()),
            None => Ok(backend),
        };
        match libraries.backend(kind).and_then(loadable) {
            Ok(backend) => found.devices.push(backend.device),
            Err(why) => _ = found.missing.insert(kind, why),
        }
    }
    Ok(found)
}

pub fn open(request: &Open) -> Result<(Box<dyn Session>, Opened)> {
    let started = Instant::now();
    let libraries = Libraries::load(&request.runtimes, &request.hardware)?;
    let load_time = started.elapsed();
    let backend = libraries.backend(request.device).map_err(Error::unavailable)?;
    let cache = Cache::of(request);
    let mut request = request.clone();
    request.options = options::for_run(&request, &backend.library)?;

    let folder = cache.as_ref().map_or(&*request.work_dir, |cache| cache.folder);
    let cached = cache.as_ref().and_then(|cache| load_cached(&request, cache, &libraries, &backend));
    let outcome = cached.map_or_else(|| compile_afresh(&request, cache.as_ref(), folder, &libraries, &backend), Ok);
    let trace = side_files::read(&request, folder);
    let explain = |error| {
        let logged = libraries.runtime.logged();
        match Fault::of_session(&logged, &libraries.folder, request.device) {
            Some(fault) => fault.into(),
            None => failure::explain(error, &request, &logged, trace.as_ref()),
        }
    };
    let (session, mut opened) = outcome.map_err(explain)?;

    opened.load_ns = opened.load_ns.max(load_time.as_nanos().try_into().ok());
    describe(&mut opened, &request, &libraries, &backend, trace.as_ref());
    if let Some((cache, placement)) = cache.zip(opened.placement.as_ref()).filter(|_| !opened.compile_cached) {
        cache.complete(placement);
    }
    if request.profile {
        trace.iter().try_for_each(|trace| side_files::keep(trace, &request.raw_dir))?;
        if request.options[options::LEVEL] == "optrace" {
            opened.findings.push(side_files::keep_schematics(&request.raw_dir)?);
        }
    }
    Ok((Box::new(session), opened))
}

/// `None` if the cache is empty, or if what it holds doesn't load, as after an update of the driver.
fn load_cached(
    request: &Open,
    cache: &Cache,
    libraries: &Libraries,
    backend: &Backend,
) -> Option<(OrtSession, Opened)> {
    let placement = cache.placement()?;
    let mut request = request.clone();
    request.model = cache.model();
    let setup = options::setup(&request, backend, &request.work_dir);
    // A session that fails has already begun its profile.
    let outcome = OrtSession::open(libraries.runtime, &request, setup).inspect_err(|_| cache::empty(&request.raw_dir));
    let (session, mut opened) = outcome.ok()?;
    opened.placement = Some(placement);
    opened.compile_cached = true;
    Some((session, opened))
}

fn compile_afresh(
    request: &Open,
    cache: Option<&Cache>,
    folder: &Path,
    libraries: &Libraries,
    backend: &Backend,
) -> Result<(OrtSession, Opened)> {
    let mut setup = options::setup(request, backend, folder);
    if let Some(cache) = cache {
        // The runtime refuses to overwrite a compiled model.
        cache::empty(cache.folder);
        setup = options::writing_context(setup, &request.model, &cache.model());
    }
    OrtSession::open(libraries.runtime, request, setup)
}

/// Adds what the plugin alone knows about a compiled model.
fn describe(opened: &mut Opened, request: &Open, libraries: &Libraries, backend: &Backend, trace: Option<&OpTrace>) {
    opened.device = backend.device.clone();
    opened.versions.extend(libraries.versions());
    opened.precision = trace.and_then(OpTrace::main_precision).map(str::to_owned);
    options::forget_own_files(&mut opened.options, request);
    let library = request.options.get("backend_path").map_or(&*backend.library, Path::new);
    opened.findings.extend(warnings::findings(&libraries.runtime.logged(), library));
    let Some(placement) = &mut opened.placement else { return };
    if request.device != DeviceKind::Gpu {
        let limits = placement.limits.insert(targets::limits(request.options.get(options::SOC_MODEL)));
        // Such a chip still takes nodes that only move floats, and computes nothing in them.
        opened.precision.take_if(|precision| limits.quantized_only && precision == "fp16");
    }
    if let Some(trace) = trace {
        placement::explain(placement.fallbacks.iter_mut().map(|fallback| (fallback, &[][..])), trace);
        placement::explain_bodies(&mut placement.fallbacks, trace);
        // To ONNX Runtime, a precompiled partition is a single node.
        placement.accelerator_nodes = trace.supported_nodes.filter(|&count| count > 0).or(placement.accelerator_nodes);
    }
    add_steps(placement, &request.model);
}

/// The steps are the NPU's, so a placement without its limits gets none.
fn add_steps(placement: &mut Placement, model: &Path) {
    let has_faults = placement.fallbacks.iter().any(|fallback| fallback.cause != FallbackCause::Boundary);
    if let Some(limits) = placement.limits.as_ref().filter(|_| has_faults)
        && let Ok(model) = wmk_onnx::read(model)
    {
        steps::add(&mut placement.fallbacks, &model, limits);
    }
}

fn is_precompiled(model: &Path) -> bool {
    wmk_onnx::read(model).is_ok_and(|model| model.graph.nodes.iter().any(|node| node.op_type == "EPContext"))
}
