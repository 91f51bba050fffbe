//! Opening a model on a device, through OpenVINO's C API.

mod cache;
mod counters;
pub mod devices;
mod placement;
mod session;

use std::collections::BTreeMap;
use std::time::Instant;

use wmk_plugin_api::{DeviceKind, Devices, DevicesFound, Error, Finding, Open, Opened, Result, Session};

use self::counters::CounterLog;
use self::session::LiveSession;
use crate::codes;
use crate::runtime::options::{self, Options};
use crate::runtime::{self, Compiled, Counter, ModelFile, Request, nanos};

pub fn list_devices(request: &Devices) -> Result<DevicesFound> {
    devices::list(&runtime::load(&request.runtimes)?)
}

pub fn open(request: &Open) -> Result<(Box<dyn Session>, Opened)> {
    let options = if request.profile { Options::profiled(&request.options)? } else { Options::new(&request.options) };
    let file = ModelFile::new(&request.model);
    let mut opened = Opened::default();

    let started = Instant::now();
    let core = runtime::load(&request.runtimes)?;
    let device = devices::choose(&core, request.device, options.device_id.as_deref())?;
    // Asking about the device loads its plugin, which then checks each option as it is set.
    opened.device = devices::describe(&core, &device, request.device);
    let cache = cache::folder(request).filter(|_| !options.properties.contains_key("CACHE_DIR"));
    if let Some(folder) = &cache {
        options::set(&core, &device, "CACHE_DIR", &folder.to_string_lossy())?;
    }
    options.apply(&core, &device)?;
    let mut model = file.read(&core, &request.work_dir)?;
    opened.load_ns = Some(nanos(started.elapsed()));

    let started = Instant::now();
    let input_names = runtime::fix_shapes(&mut model, &request.inputs)?;
    let cannot_compile = |cause| Error::failed(format!("OpenVINO cannot compile the model for {device}: {cause}"));
    let compiled = core.compile(&model, &device).map_err(cannot_compile)?;
    let count = if options.wants_throughput() { number(&compiled, "OPTIMAL_NUMBER_OF_INFER_REQUESTS") } else { 1 };
    let requests: Vec<_> = (0..count).map(|_| compiled.request()).collect::<Result<_, _>>().map_err(cannot_compile)?;
    opened.compile_ns = Some(nanos(started.elapsed()));

    opened.compile_cached = compiled.property("LOADED_FROM_CACHE").is_ok_and(|answer| answer == "YES");
    opened.requests_in_flight = Some(count).filter(|&count| count > 1);
    opened.options = options.effective(|key| compiled.property(key).ok());
    if let Some(folder) = &cache {
        cache::keep_or_restore_options(folder, &mut opened);
    }
    require_device(&opened.options, request.device)?;
    opened.precision = kernel_precision(&requests[0], request.device).or_else(|| options::precision(&opened.options));
    opened.versions = runtime::versions(&core, &device, request.device);
    opened.findings = options.overridden(&opened.options);
    opened.findings.extend(keeps_state(&file));
    if request.device == DeviceKind::Npu {
        opened.findings.extend(options.unused_qdq_optimization(&file));
    }
    opened.placement = placement::find(request, &file, &core, &model, &device, &input_names);
    drop(model);

    // Under the throughput hint OpenVINO may batch a GPU's requests by itself, and only then has this property.
    let is_batched = compiled.property("AUTO_BATCH_TIMEOUT").is_ok();
    let streams = if is_batched { 0 } else { number(&compiled, "NUM_STREAMS") };
    let counters = request.profile.then(|| CounterLog::create(request, &opened, streams)).transpose()?;
    let outputs = session::outputs(&compiled, &file)?;
    let mut session = LiveSession::new(core, requests, input_names, outputs, counters);
    session.set_inputs(&request.inputs)?;
    Ok((Box::new(session), opened))
}

/// A property that counts something of which there is at least one.
fn number(compiled: &Compiled, key: &str) -> u32 {
    compiled.property(key).ok().and_then(|count| count.parse().ok()).unwrap_or(1).max(1)
}

fn require_device(effective: &BTreeMap<String, String>, wanted: DeviceKind) -> Result<()> {
    let names = effective.get("EXECUTION_DEVICES").map_or("", String::as_str);
    match names.split([' ', ',']).filter_map(devices::kind_of).find(|&kind| kind != wanted) {
        Some(other) => Err(Error::failed(format!(
            "OpenVINO compiled the model for the {other}, not the {wanted} that was asked for"
        ))),
        None => Ok(()),
    }
}

/// The precision of most convolutions and matrix products. The hint says `f32` for a quantised model too, but the CPU
/// device names its kernels even with counters off.
fn kernel_precision(request: &Request, device: DeviceKind) -> Option<String> {
    let counters = (device == DeviceKind::Cpu).then(|| request.counters().ok())??;
    let mut counts = BTreeMap::<_, u32>::new();
    for Counter { layer, .. } in counters.iter().filter(|counter| counter.layer.is_conv_or_matmul()) {
        *counts.entry(layer.kernel_precision()).or_default() += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count)?.0.map(str::to_owned)
}

pub fn keeps_state(file: &ModelFile) -> Option<Finding> {
    file.has_operator(&["ReadValue"]).then(|| {
        Finding::warning(
            codes::STATEFUL_MODEL,
            "the model keeps state from run to run, which OpenVINO's C API can't reset; a KV cache in it grows with \
             every run",
            "For runs that all do the same work, export it without state: `--disable-stateful` in Optimum Intel.",
        )
    })
}
