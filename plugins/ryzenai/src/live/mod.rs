//! Live runs on the NPU, through the ONNX Runtime and the VitisAI provider of AMD's SDK.

mod hardware;
mod plan;
#[cfg(test)]
mod tests;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use wmk_ort_session::{OrtSession, Runtime, Setup, find_library};
use wmk_plugin_api::{
    Device, DeviceKind, Devices, DevicesFound, Error, Open, Opened, Placement, Result, Runtimes, Session,
};

use self::hardware::Npu;
use self::plan::{Plan, REPORT_FILE};
use crate::PROVIDER;
use crate::capture::Report;

const SDK: &str = "ryzen-ai";
/// The provider as a library of its own, as Windows ML ships it, and as the SDK does.
const PROVIDER_LIBRARIES: [&str; 2] = ["onnxruntime_vitisai_ep", "onnxruntime_providers_vitisai"];

pub(crate) fn devices(request: &Devices) -> DevicesFound {
    let ready = || {
        let npu = npu(&request.hardware)?;
        provider(sdk(&request.runtimes)?, &[]).map(|_| device(npu))
    };
    let mut found = DevicesFound::default();
    match ready() {
        Ok(device) => found.devices.push(device),
        Err(error) => drop(found.missing.insert(DeviceKind::Npu, error.message)),
    }
    found
}

pub(crate) fn open(request: &Open) -> Result<(Box<dyn Session>, Opened)> {
    if request.device != DeviceKind::Npu {
        return Err(Error::unavailable(format!("Ryzen AI has no {} device; use `--ep ryzenai:npu`", request.device)));
    }
    let (npu, sdk) = (npu(&request.hardware)?, sdk(&request.runtimes)?);
    let plan = Plan::new(request, npu, sdk)?;
    if let Some((path, content)) = &plan.xrt_ini {
        // XRT writes its timer files into the current folder, at the latest when the process ends.
        std::fs::write(path, content)
            .and_then(|()| std::env::set_current_dir(&request.raw_dir))
            .map_err(|error| Error::failed(format!("cannot prepare {}: {error}", request.raw_dir.display())))?;
    }
    let (runtime, setup) = provider(sdk, &plan.variables)?;
    let mut planned = request.clone();
    planned.options.clone_from(&plan.options);
    let (session, mut opened) = OrtSession::open(runtime, &planned, setup.checking_own_placement())?;

    let report = plan.own_cache.as_deref().and_then(find_report);
    let reported = report.as_deref().map(|report| collect_report(report, request)).transpose()?;
    opened.placement = Some(confirm_npu(reported, opened.placement.take(), runtime.version())?);
    opened.device = device(npu);
    // The provider has no such option, and the driver's is one setting for the whole machine.
    opened.options.insert("performance_mode".to_owned(), "as set with xrt-smi".to_owned());
    Ok((Box::new(session), opened))
}

fn device(npu: Npu) -> Device {
    Device::new(DeviceKind::Npu, Some(npu.name().to_owned()))
}

fn npu(hardware: &[String]) -> Result<Npu> {
    Npu::find(hardware).ok_or_else(|| {
        Error::unavailable("this machine has no AMD Ryzen AI NPU; if it should, enable it in the firmware's settings")
    })
}

fn sdk(runtimes: &Runtimes) -> Result<&Path> {
    runtimes.get(SDK).map(PathBuf::as_path).ok_or_else(|| {
        Error::unavailable("the Ryzen AI SDK was not found; install it, and set RYZEN_AI_INSTALLATION_PATH")
    })
}

/// Loads the SDK's ONNX Runtime, and finds the provider in it or beside it.
fn provider(sdk: &Path, variables: &[(&str, OsString)]) -> Result<(&'static Runtime, Setup)> {
    let variables: Vec<(&str, &OsStr)> = variables.iter().map(|(name, value)| (*name, &**value)).collect();
    // Windows ML's package has the provider alone.
    let separate = std::env::var_os("WMK_ONNXRUNTIME").filter(|_| find_library(sdk, "onnxruntime").is_none());
    let runtime = Runtime::load_with(separate.as_ref().map_or(sdk, Path::new), &variables)?;
    if runtime.has_built_in(PROVIDER) {
        return Ok((runtime, Setup::built_in(PROVIDER)));
    }
    let library = PROVIDER_LIBRARIES.iter().find_map(|stem| find_library(sdk, stem)).ok_or_else(|| {
        Error::unavailable(format!(
            "the ONNX Runtime {} in {} has no VitisAI provider; set RYZEN_AI_INSTALLATION_PATH to AMD's Ryzen AI SDK",
            runtime.version(),
            sdk.display()
        ))
    })?;
    runtime.register(PROVIDER, &library)?;
    if runtime.devices(PROVIDER).iter().all(|device| device.kind != DeviceKind::Npu) {
        let message = "the VitisAI provider finds no NPU; install AMD's NPU driver".to_owned();
        return Err(Error::unavailable(runtime.with_logged_errors(message)));
    }
    Ok((runtime, Setup::registered(PROVIDER, DeviceKind::Npu)))
}

/// The report lies in a folder of the cache that is named after the model.
fn find_report(cache: &Path) -> Option<PathBuf> {
    let folders = cache.read_dir().ok()?.filter_map(|entry| Some(entry.ok()?.path()));
    std::iter::once(cache.to_owned()).chain(folders).map(|folder| folder.join(REPORT_FILE)).find(|path| path.is_file())
}

/// Reads the report, and keeps it with the profile's other files.
fn collect_report(report: &Path, request: &Open) -> Result<Placement> {
    if request.profile {
        let kept = request.raw_dir.join(REPORT_FILE);
        std::fs::copy(report, &kept)
            .map_err(|error| Error::failed(format!("cannot write {}: {error}", kept.display())))?;
    }
    Ok(Report::read(report)?.placement)
}

/// The provider can take nodes and still run them on the CPU, so its own report outranks the runtime's assignment.
fn confirm_npu(reported: Option<Placement>, assigned: Option<Placement>, version: &str) -> Result<Placement> {
    let placement = reported.or(assigned).ok_or_else(|| {
        Error::failed(format!(
            "nothing shows that the model is on the NPU: the provider left no placement report, and ONNX Runtime \
             {version} doesn't list what it assigned; leave `cache_dir` unset, or use a later SDK"
        ))
    })?;
    if placement.accelerator_nodes == Some(0) || placement.partitions == Some(0) {
        return Err(Error::failed(
            "the VitisAI provider put no node on the NPU, so all of the model would run on the CPU; quantise it with \
             AMD Quark, or give a BF16 configuration with `--ep-options config_file=PATH`",
        ));
    }
    Ok(placement)
}
