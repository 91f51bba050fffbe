//! Live runs on the CPU provider.

use std::path::Path;

use wmk_onnx::{ElementType, Node};
use wmk_ort_session::{OrtSession, Runtime, Setup};
use wmk_plugin_api::{Device, DeviceKind, Devices, DevicesFound, Error, Open, Opened, Result, Runtimes, Session};

/// Makes Arm processors multiply matrices in bfloat16.
const FAST_MATH: &str = "mlas.enable_gemm_fastmath_arm64_bfloat16";
/// Parts of the types of nodes that only a quantised model has.
const QUANTISED_MARKS: [&str; 5] = ["uantize", "QLinear", "Integer", "NBits", "QGemm"];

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
            "the `cpu` provider has no {device} device\nChoose another with `--ep`."
        )));
    }
    let (session, mut opened) = OrtSession::open(runtime(&request.runtimes)?, request, Setup::cpu())?;
    opened.device = Device::new(DeviceKind::Cpu, None);
    let is_lowered = cfg!(target_arch = "aarch64") && opened.options.get(FAST_MATH).is_some_and(|value| value == "1");
    let precision = float_precision(&request.model).map(|precision| if is_lowered { "bf16" } else { precision });
    opened.precision = precision.map(str::to_owned);
    Ok((Box::new(session), opened))
}

/// What a model that isn't quantised computes in. Which nodes of a quantised one run in integers, only a profile says.
fn float_precision(model: &Path) -> Option<&'static str> {
    let model = wmk_onnx::read(model).ok()?;
    let graphs = model.graph.with_subgraphs();
    let is_quantised = |node: &Node| QUANTISED_MARKS.iter().any(|mark| node.op_type.contains(mark));
    if graphs.iter().flat_map(|graph| &graph.nodes).any(is_quantised) {
        return None;
    }
    let weights = graphs.iter().flat_map(|graph| &graph.initializers).map(|tensor| tensor.element);
    let types: Vec<_> = weights.chain(model.graph.inputs.iter().map(|input| input.element)).collect();
    match [ElementType::F16, ElementType::F32, ElementType::F64].map(|float| types.contains(&float)) {
        // On x86 the provider has no fp16 kernels for convolutions or matrix products, and casts around them.
        [true, _, false] if cfg!(target_arch = "x86_64") => Some("fp32"),
        [false, true, false] => Some("fp32"),
        [false, false, true] => Some("fp64"),
        _ => None,
    }
}

pub(crate) fn runtime(runtimes: &Runtimes) -> Result<&'static Runtime> {
    let missing = || Error::unavailable("ONNX Runtime was not found\nSet WMK_ONNXRUNTIME to its folder.");
    Runtime::load(runtimes.get("onnxruntime").ok_or_else(missing)?)
}
