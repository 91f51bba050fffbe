//! Runs a model through ONNX Runtime's QNN provider, and leaves the provider's files in the raw folder.

mod libraries;
mod options;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use wmk_ort_session::{OrtSession, Setup};
use wmk_plugin_api::{DeviceKind, Devices, DevicesFound, Error, Finding, Open, Opened, Result, Session};

use self::libraries::Libraries;
use crate::op_trace::{self, OpTrace};
use crate::{PROVIDER, placement};

pub fn devices(request: &Devices) -> Result<DevicesFound> {
    let libraries = Libraries::load(&request.runtimes, &request.hardware)?;
    let mut found = DevicesFound::default();
    for kind in [DeviceKind::Npu, DeviceKind::Gpu, DeviceKind::Emulator] {
        match libraries.target(kind) {
            Ok(target) => found.devices.push(target.device),
            Err(why) => _ = found.missing.insert(kind, why),
        }
    }
    Ok(found)
}

pub fn open(request: &Open) -> Result<(Box<dyn Session>, Opened)> {
    let started = Instant::now();
    let libraries = Libraries::load(&request.runtimes, &request.hardware)?;
    let load_time = started.elapsed();
    let target = libraries.target(request.device).map_err(Error::unavailable)?;
    let mut request = request.clone();
    request.options = options::for_run(&request, &target.backend)?;

    let compiled = OrtSession::open(libraries.runtime, &request, Setup::registered(PROVIDER, target.listed_as));
    let written = Path::new(&request.options[options::TRACE_FOLDER]).join(op_trace::FILE_NAME);
    let trace = OpTrace::read(&written).ok();
    let (session, mut opened) = compiled.map_err(|error| with_refusals(error, trace.as_ref()))?;
    // Loading a precompiled model writes no trace, but the one from its compilation may lie beside it.
    let trace = trace.or_else(|| OpTrace::read(&request.model.with_file_name(op_trace::FILE_NAME)).ok());

    opened.device = target.device;
    opened.load_ns = opened.load_ns.max(load_time.as_nanos().try_into().ok());
    opened.versions.extend(libraries.versions());
    opened.precision = options::precision(request.device, &request.options);
    options::forget_paths(&mut opened.options);
    if let (Some(placement), Some(trace)) = (&mut opened.placement, &trace) {
        placement::explain(placement.fallbacks.iter_mut().map(|fallback| (fallback, &[][..])), trace);
        // To ONNX Runtime, a precompiled partition is a single node.
        placement.accelerator_nodes = trace.supported_nodes.or(placement.accelerator_nodes);
    }
    if request.profile {
        if let Some(trace) = &trace {
            keep(&trace.path, &request.raw_dir)?;
        }
        if request.options[options::LEVEL] == "optrace" {
            opened.findings.push(keep_schematics(&request.raw_dir)?);
        }
    }
    Ok((Box::new(session), opened))
}

/// Says why the provider took no node, which ONNX Runtime doesn't.
fn with_refusals(error: Error, trace: Option<&OpTrace>) -> Error {
    let Some(trace) = trace.filter(|trace| trace.supported_nodes == Some(0)) else { return error };
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    for fallback in placement::refused(trace) {
        reasons.entry(fallback.reason.unwrap_or_else(|| "no reason given".to_owned())).or_default().push(fallback.name);
    }
    let mut reasons: Vec<_> = reasons.into_iter().collect();
    reasons.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
    let describe = |(reason, nodes): &(String, Vec<String>)| match nodes.len() {
        1 => format!("\n  {}: {reason}", nodes[0]),
        count => format!("\n  {} and {} more: {reason}", nodes[0], count - 1),
    };
    Error::new(error.kind, error.message + &reasons.iter().take(5).map(describe).collect::<String>())
}

/// The backend writes each graph's schematic into the working directory as it compiles, whatever the options say.
fn keep_schematics(raw_dir: &Path) -> Result<Finding> {
    let here = std::env::current_dir().and_then(std::fs::read_dir);
    let files = here.map_err(|error| Error::failed(format!("cannot look for QNN's schematics: {error}")))?;
    let is_schematic = |path: &PathBuf| path.to_string_lossy().ends_with("_schematic.bin");
    let schematics: Vec<_> = files.flatten().map(|entry| entry.path()).filter(is_schematic).collect();
    schematics.iter().try_for_each(|path| keep(path, raw_dir))?;
    Ok(if schematics.is_empty() {
        Finding::warning(
            "optrace",
            "The raw folder has QNN's binary log but no schematic, which QNN writes only while compiling.",
            "Give qnn-profile-viewer the schematic from compiling this model with `profiling_level=optrace`.",
        )
    } else {
        Finding::info(
            "optrace",
            "The raw folder has QNN's binary log and the schematic of each partition.",
            format!("For critical-path cycles and memory traffic, {}.", crate::import::MAKE_SUMMARY),
        )
    })
}

fn keep(file: &Path, raw_dir: &Path) -> Result<()> {
    let kept = raw_dir.join(file.file_name().unwrap_or_default());
    let failed = |error| Error::failed(format!("cannot write {}: {error}", kept.display()));
    std::fs::copy(file, &kept).map(drop).map_err(failed)
}
