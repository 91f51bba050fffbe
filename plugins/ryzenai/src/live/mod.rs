//! Live runs on the NPU, through the VitisAI provider of AMD's SDK or of Windows ML.

mod hardware;
mod junction;
mod placement;
mod plan;
mod sdk;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use wmk_ort_session::OrtSession;
use wmk_plugin_api::{
    Device, DeviceKind, Devices, DevicesFound, Environment, Error, Open, Opened, Placement, Result, Session,
    WorkerEnvironment,
};

use self::hardware::Npu;
use self::plan::{Circumstances, KNOWN_OPTIONS, Plan, REPORT_FILE, XRT_INI, XRT_INI_FILE};
use self::sdk::Sdk;
use crate::capture::Report;

const NO_KNOWN_NPU: &str = "this machine has no AMD Ryzen AI NPU that wmk knows";

pub(crate) fn environment(request: &Environment) -> WorkerEnvironment {
    let sdk = Sdk::find(&request.runtimes);
    sdk.map(|sdk| sdk.environment(|name| std::env::var_os(name).map(PathBuf::from))).unwrap_or_default()
}

pub(crate) fn devices(request: &Devices) -> DevicesFound {
    let npu = Npu::find(&request.hardware);
    let ready = || {
        let sdk = Sdk::find(&request.runtimes)?;
        let (runtime, _) = sdk.load()?;
        sdk.check_back_end()?;
        // A built-in provider may list no device until it has a model, so there the ids must do.
        if npu.is_none() && !Npu::is_likely(&request.hardware) && !sdk::lists_npu(runtime) {
            return Err(Error::unavailable("the provider lists none\nEnable it in the firmware's settings."));
        }
        Ok(device(npu))
    };
    let mut found = DevicesFound::default();
    match ready().map_err(|error| with_hardware(error, npu)) {
        Ok(device) => found.devices.push(device),
        Err(error) => drop(found.missing.insert(DeviceKind::Npu, error.message.replace('\n', ". "))),
    }
    found
}

pub(crate) fn open(request: &Open) -> Result<(Box<dyn Session>, Opened)> {
    if request.device != DeviceKind::Npu {
        return Err(Error::unavailable(format!("Ryzen AI has no {} device\nUse `--ep ryzenai:npu`.", request.device)));
    }
    let npu = Npu::find(&request.hardware);
    let sdk = Sdk::find(&request.runtimes).map_err(|error| with_hardware(error, npu))?;
    if request.profile {
        switch_timer_on(&request.raw_dir)?;
    }
    let (runtime, setup) = sdk.load().map_err(|error| with_hardware(error, npu))?;
    let setup = setup.knowing(KNOWN_OPTIONS).checking_own_placement();
    let nodes = wmk_onnx::read(&request.model).map(|model| model.graph.nodes).unwrap_or_default();
    let has_node = |op_type: &str| nodes.iter().any(|node| node.op_type == op_type);
    let (is_quantised, runtime_version) = (has_node("DequantizeLinear"), runtime.version());
    let circumstances = Circumstances { npu: npu.unwrap_or(Npu::Other), sdk: &sdk.root, runtime_version, is_quantised };
    let plan = Plan::new(request, circumstances)?;
    let mut planned = request.clone();
    planned.options.clone_from(&plan.options);

    let (started, is_cached) = (SystemTime::now(), plan.is_own_cache && !plan.reports().is_empty());
    let (session, mut opened) = OrtSession::open(runtime, &planned, setup.clone())?;
    let placement = match placement::find_report(&plan, started) {
        Some(report) => collect_report(&report, request)?,
        None => match opened.placement.take().and_then(|it| placement::from_assignment(it, session.partitions())) {
            Some(assigned) => assigned,
            None => placement::from_trial_run(runtime, &planned, setup)?,
        },
    };
    opened.placement = Some(placement::require_npu(placement, is_quantised)?);
    opened.device = device(npu);
    opened.compile_cached = is_cached && !plan.is_instrumented;
    opened.precision = (!is_quantised && !has_node("EPContext")).then(|| "bf16".to_owned());
    opened.options.retain(|key, _| !key.starts_with("encryption") && (key != "cache_dir" || !plan.is_own_cache));
    // The provider has no such option, and the driver's is one setting for the whole machine.
    opened.options.insert("performance_mode".to_owned(), "as set with xrt-smi".to_owned());
    Ok((Box::new(session), opened))
}

fn device(npu: Option<Npu>) -> Device {
    Device::new(DeviceKind::Npu, Some(npu.unwrap_or(Npu::Other).name().to_owned()))
}

/// An unknown id stops nothing, but it is the likelier cause of a failure.
fn with_hardware(error: Error, npu: Option<Npu>) -> Error {
    if npu.is_some() { error } else { Error::new(error.kind, format!("{NO_KNOWN_NPU}, and {}", error.message)) }
}

/// XRT reads its settings from the working directory, and writes its timer files there when the process ends.
fn switch_timer_on(raw_dir: &Path) -> Result<()> {
    std::fs::write(raw_dir.join(XRT_INI_FILE), XRT_INI)
        .and_then(|()| std::env::set_current_dir(raw_dir))
        .map_err(|error| Error::failed(format!("cannot prepare {}: {error}", raw_dir.display())))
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
