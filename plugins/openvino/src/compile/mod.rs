//! Compiling a model for an NPU that need not be in the machine, with the compiler's simulated schedule.

mod log;
mod refusal;

use std::collections::BTreeMap;
use std::fs;
use std::time::Instant;

use wmk_plugin_api::{
    Compile, Compiled, Device, DeviceKind, DeviceLimits, Error, ErrorKind, Finding, Manifest, Placement, Plugin,
    Result, Runtimes, Target, Targets, TargetsFound,
};

use self::log::Log;
use crate::npu::SCHEDULE_FILE;
use crate::runtime::options::{self, Options};
use crate::runtime::{self, Core, ModelFile, nanos};
use crate::{OpenVino, codes};

const NPU: &str = "NPU";
const MODE_PARAMETERS: &str = "NPU_COMPILATION_MODE_PARAMS";

/// Options that `check` can't pass on, each with the reason.
const NOT_PASSED_ON: &[(&str, &str)] = &[
    ("CACHE_DIR", "a model from OpenVINO's cache has no schedule"),
    ("NPU_COMPILER_TYPE", "only OpenVINO's own compiler works without the chip"),
    ("NPU_PLATFORM", "--target names the chip"),
    ("PERF_COUNT", "counters add transfers to the schedule"),
    ("DEVICE_ID", "no device is used"),
];

fn declared_targets() -> Vec<Target> {
    serde_json::from_str::<Manifest>(OpenVino::MANIFEST).map(|manifest| manifest.targets).unwrap_or_default()
}

/// The `NPU_PLATFORM` of a target, which is its one alias made of digits.
pub fn platform(target: &Target) -> Option<&str> {
    target.aliases.iter().map(String::as_str).find(|alias| alias.parse::<u32>().is_ok())
}

/// Why the runtime can't compile for a target, and what to do about it.
fn missing_compiler(runtimes: &Runtimes, target: &Target) -> Option<String> {
    let is_there = runtime::folder(runtimes).is_ok_and(runtime::has_npu_compiler);
    let install = target.install.as_deref().unwrap_or_default();
    (!is_there).then(|| format!("this OpenVINO has no NPU compiler (openvino_intel_npu_compiler)\n{install}"))
}

pub fn targets(request: &Targets) -> Result<TargetsFound> {
    let mut found = TargetsFound::default();
    for target in declared_targets() {
        match missing_compiler(&request.runtimes, &target) {
            Some(why) => _ = found.missing.insert(target.name, why),
            None => found.available.push(target.name),
        }
    }
    Ok(found)
}

pub fn compile(request: &Compile) -> Result<Compiled> {
    let target = declared_targets().into_iter().find(|target| target.name == request.target).ok_or_else(|| {
        Error::invalid(format!("OpenVINO has no target `{}`\nSee `wmk check --list-targets`.", request.target))
    })?;
    if let Some(why) = missing_compiler(&request.runtimes, &target) {
        return Err(Error::unavailable(why));
    }
    let mut answer = Compiled::default();
    answer.device = Device::new(DeviceKind::Npu, Some(target.title.clone()));
    answer.device.simulated = true;
    let mut placement = Placement::default();
    // The compiler converts every element type by itself, and limits the rank of inputs and outputs only.
    placement.limits = Some(DeviceLimits::default());

    let core = runtime::load(&request.runtimes)?;
    let options = configure(&core, &target, &request.options, &mut answer.findings)?;
    answer.versions = runtime::versions(&core, NPU, DeviceKind::Npu);
    answer.options = options.effective(|_| None);
    let file = ModelFile::new(&request.model);
    let started = Instant::now();
    let outcome = match file.read(&core, &request.work_dir) {
        Ok(mut model) => {
            runtime::fix_shapes(&mut model, &request.inputs)?;
            core.compile(&model, NPU)
        }
        Err(error) if error.kind == ErrorKind::Failed && refusal::is_unconverted(&error.message) => Err(error.message),
        Err(error) => return Err(error),
    };
    answer.compile_ns = Some(nanos(started.elapsed()));

    let log = Log::read(request.output_log.as_deref());
    answer.findings.extend(log.ignored_options());
    match outcome {
        Ok(compiled) => {
            placement.partitions = Some(1);
            placement.accelerator_nodes = file.onnx.as_ref().map(|onnx| onnx.graph.nodes.len() as u64);
            describe(&compiled, &options, request, &mut answer)?;
            answer.findings.extend(options.unused_qdq_optimization(&file));
        }
        // A late failure leaves a whole schedule behind, which stays out of the raw folder.
        Err(error) => answer.refusal = Some(refusal::explain(&error, &log, request, &file)?),
    }
    answer.placement = Some(placement);
    Ok(answer)
}

fn configure(
    core: &Core,
    target: &Target,
    user: &BTreeMap<String, String>,
    findings: &mut Vec<Finding>,
) -> Result<Options> {
    let mut passed_on = BTreeMap::new();
    for (key, value) in user.iter().map(|(key, value)| (key.to_ascii_uppercase(), value)) {
        match NOT_PASSED_ON.iter().find(|(name, _)| *name == key) {
            Some((_, why)) => {
                let message = format!("{key}={value} has no effect in `wmk check`: {why}");
                findings.push(Finding::warning(codes::UNKNOWN_OPTION, message, "Leave the option out."));
            }
            None => _ = passed_on.insert(key, value.clone()),
        }
    }
    let parameters = passed_on.entry(MODE_PARAMETERS.to_owned()).or_default();
    *parameters = format!("{parameters} enable-schedule-trace=true").trim_start().to_owned();
    let mut options = Options::new(&passed_on);
    let platform = ("NPU_PLATFORM", platform(target).unwrap_or_default());
    options.properties.insert(platform.0.to_owned(), platform.1.to_owned());

    // These come first, since which other options exist depends on the compiler.
    for (key, value) in [("NPU_COMPILER_TYPE", "PLUGIN"), platform] {
        options::set(core, NPU, key, value)?;
    }
    // Asking loads the plugin, which then checks each option as it is set.
    core.property(NPU, "NPU_COMPILER_TYPE").map_err(|cause| refusal::cannot_load(&cause))?;
    // The first makes the compiler log what it ignores. The others keep the blob off any NPU that the machine has,
    // which may be another chip. An older OpenVINO that lacks one still compiles.
    for (key, value) in
        [("NPU_COMPILE_LOG_LEVEL", "LOG_WARNING"), ("NPU_DEFER_WEIGHTS_LOAD", "YES"), ("NPU_CREATE_EXECUTOR", "0")]
    {
        _ = core.set_property(NPU, key, value);
    }
    options.apply(core, NPU)?;
    Ok(options)
}

/// Adds what a successful compile gave.
fn describe(compiled: &runtime::Compiled, options: &Options, request: &Compile, answer: &mut Compiled) -> Result<()> {
    answer.options = options.effective(|key| compiled.property(key).ok());
    // Only this text has the number of tiles that the compiler chose: `desc=[compiler=8.4;npu=4000;t=4;..]`.
    let requirements = compiled.property("RUNTIME_REQUIREMENTS").unwrap_or_default();
    if let Some(tiles) = requirements.split([';', ']']).find_map(|field| field.strip_prefix("t=")) {
        answer.options.insert("NPU_TILES".to_owned(), tiles.to_owned());
    }
    answer.findings.extend(options.overridden(&answer.options));
    answer.precision = options::precision(&answer.options);

    let blob = request.work_dir.join("model.blob");
    answer.binary_bytes =
        compiled.export(&blob).ok().and_then(|()| Some(blob.metadata().ok()?.len())).filter(|&size| size > 0);
    let (written, kept) = (request.work_dir.join(SCHEDULE_FILE), request.raw_dir.join(SCHEDULE_FILE));
    answer.has_schedule = written.exists();
    if answer.has_schedule {
        fs::copy(&written, &kept)
            .map_err(|error| Error::failed(format!("cannot write {}: {error}", kept.display())))?;
    }
    Ok(())
}
