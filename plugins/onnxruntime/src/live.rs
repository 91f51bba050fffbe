//! Live runs on the CPU provider.

use wmk_ort_session::{OrtSession, Runtime, Setup};
use wmk_plugin_api::{Device, DeviceKind, Devices, DevicesFound, Error, Open, Opened, Result, Runtimes, Session};

/// Makes Arm processors multiply matrices in bfloat16.
const FAST_MATH: &str = "mlas.enable_gemm_fastmath_arm64_bfloat16";

pub(crate) fn devices(request: &Devices) -> Result<DevicesFound> {
    runtime(&request.runtimes)?;
    let mut found = DevicesFound::default();
    found.devices.push(Device::new(DeviceKind::Cpu, None));
    Ok(found)
}

pub(crate) fn open(request: &Open) -> Result<(Box<dyn Session>, Opened)> {
    if request.device != DeviceKind::Cpu {
        let device = request.device;
        return Err(Error::unavailable(format!(
            "the `cpu` provider has no {device} device; choose another with `--ep`"
        )));
    }
    let (session, mut opened) = OrtSession::open(runtime(&request.runtimes)?, request, Setup::cpu())?;
    opened.device = Device::new(DeviceKind::Cpu, None);
    let is_lowered = cfg!(target_arch = "aarch64") && opened.options.get(FAST_MATH).is_some_and(|value| value == "1");
    // Otherwise this provider computes in the model's own types.
    opened.precision = Some(if is_lowered { "bf16" } else { "as in the model" }.to_owned());
    Ok((Box::new(session), opened))
}

fn runtime(runtimes: &Runtimes) -> Result<&'static Runtime> {
    let missing = || Error::unavailable("ONNX Runtime was not found; set WMK_ONNXRUNTIME to its folder");
    Runtime::load(runtimes.get("onnxruntime").ok_or_else(missing)?)
}
