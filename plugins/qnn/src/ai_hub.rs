//! The result of a profile job on Qualcomm AI Hub, as `ProfileJob.download_profile` gives it.
//!
//! ```text
//! {"execution_summary": {"estimated_inference_time": 900,            microseconds, like every time here
//!                        "all_inference_times": [1500, 910, 900],    missing from early jobs
//!                        "first_load_time": 250000, "estimated_inference_peak_memory": 1048576},
//!  "execution_detail": [{"name": "/conv1/Conv", "type": "Conv2d", "compute_unit": "NPU",
//!                        "execution_time": 500, "execution_cycles": 700000}]}        either may be missing
//! ```
//!
//! Each layer has one figure, and nothing ties it to one of the timed inferences. So the layers are one run, with no
//! budget.

use std::path::Path;

use serde::Deserialize;
use wmk_input::{Head, Lenient, Source, Unit, json};
use wmk_plugin_api::{
    Class, Device, DeviceKind, Error, LatencySummary, MAX_DURATION, MemoryUse, Operator, Placement, Profile, Result,
    Role, Scope, ScopeKind, Totals,
};

use crate::log::Node;
use crate::naming;

pub const FORMAT: &str = "ai-hub";

#[derive(Deserialize)]
struct Layer {
    name: String,
    #[serde(default, rename = "type")]
    op_type: String,
    #[serde(default)]
    compute_unit: String,
    #[serde(default)]
    execution_time: Lenient,
    #[serde(default)]
    execution_cycles: Lenient,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Summary {
    estimated_inference_time: Lenient,
    all_inference_times: Option<Vec<Lenient>>,
    estimated_inference_peak_memory: Lenient,
    compile_time: Lenient,
    first_load_time: Lenient,
    warm_load_time: Lenient,
}

pub fn is_one(head: &Head) -> bool {
    let has = |keys: [&str; 2]| keys.iter().all(|key| head.contains(key));
    let has_summary = has(["\"execution_summary\"", "\"estimated_inference_time\""]);
    (has_summary || has(["\"execution_detail\"", "\"compute_unit\""])) && head.is_json()
}

pub fn read(path: &Path) -> Result<Profile> {
    let (mut profile, mut summary) = (Profile::new(FORMAT, vec![path.to_owned()]), Summary::default());
    let losses = json::walk(Source::open(path)?, &["execution_detail/*", "execution_summary"], |item| {
        if item.pattern() == 1 {
            summary = item.parse_or_skip().unwrap_or_default();
        } else if let Some(layer) = item.parse_or_skip::<Layer>() {
            match layer.operator() {
                Some(operator) => _ = profile.add_operator(operator),
                None => item.skip("its time or its cycles are negative or too large"),
            }
        }
        Ok(())
    })?;
    if profile.operators.iter().all(|operator| operator.totals.is_none()) {
        let path = path.display();
        return Err(match losses.cause() {
            Some(cause) => Error::broken(format!("{path}: no layer can be read, since {cause}\nDownload it again.")),
            None => Error::empty(format!(
                "{path}: the job timed no layer\nIts page on AI Hub says why. Save the whole of `download_profile()`."
            )),
        });
    }
    losses.report(&mut profile.health, &mut profile.findings);
    profile.health.unknown = profile.operators.iter().filter(|layer| layer.device.is_none()).count() as u64;
    profile.runs.count = Some(1);
    summary.describe(&mut profile);
    place(&mut profile);
    Ok(profile)
}

fn nanos(time: Lenient) -> Option<u64> {
    time.0?.nanos(Unit::Micros).filter(|&time| time <= MAX_DURATION.unsigned_abs())
}

impl Layer {
    /// `None` if a figure is there but impossible.
    fn operator(self) -> Option<Operator> {
        let mut totals = Totals::default();
        totals.calls = 1;
        totals.time_ns = nanos(self.execution_time);
        totals.cycles = self.execution_cycles.0.and_then(|cycles| cycles.to_u64());
        totals.cycles = totals.cycles.filter(|&cycles| cycles <= MAX_DURATION.unsigned_abs());
        if totals.time_ns.is_some() != self.execution_time.0.is_some()
            || totals.cycles.is_some() != self.execution_cycles.0.is_some()
        {
            return None;
        }
        let is_boundary = matches!(&*self.name, "Input" | "Output");
        let node = Node { name: self.name, sources: Vec::new(), is_boundary };
        let (mut operator, _) = naming::operator(&node, Some(&self.op_type), None);
        // A job may have run on TensorFlow Lite or ONNX Runtime, which spell these types otherwise than QNN.
        operator.role = operator.role.or(match self.op_type.to_ascii_lowercase().trim_end_matches("linear") {
            "quantize" => Some(Role::Quantize),
            "dequantize" => Some(Role::Dequantize),
            "transpose" => Some(Role::Layout),
            "cast" => Some(Role::Cast),
            _ => None,
        });
        operator.device = match &*self.compute_unit.trim().to_ascii_uppercase() {
            "NPU" => Some(DeviceKind::Npu),
            "GPU" => Some(DeviceKind::Gpu),
            "CPU" => Some(DeviceKind::Cpu),
            _ => None,
        };
        operator.totals = (totals.time_ns.is_some() || totals.cycles.is_some()).then_some(totals);
        Some(operator)
    }
}

impl Summary {
    fn describe(self, profile: &mut Profile) {
        let times = self.all_inference_times.into_iter().flatten().filter_map(nanos);
        let mut times: Vec<f64> = times.map(|time| time as f64).collect();
        times.sort_by(f64::total_cmp);
        let mut latency = LatencySummary::default();
        // AI Hub's own estimate is the quickest inference.
        latency.min = times.first().copied().or(nanos(self.estimated_inference_time).map(|time| time as f64));
        if let (Some(&max), count) = (times.last(), times.len()) {
            latency.max = Some(max);
            latency.count = Some(count as u64);
            latency.mean = Some(times.iter().sum::<f64>() / count as f64);
            latency.p50 = Some(f64::midpoint(times[(count - 1) / 2], times[count / 2]));
        }
        profile.latency = latency.min.is_some().then_some(latency);

        let loads =
            [("compile", self.compile_time), ("first load", self.first_load_time), ("warm load", self.warm_load_time)];
        for (name, time) in loads {
            let mut scope = Scope::new(name, ScopeKind::Load);
            scope.totals = nanos(time).filter(|&time| time > 0).map(|time| Totals::time(1, time));
            profile.scopes.extend(scope.totals.is_some().then_some(scope));
        }
        if let Some(peak) = self.estimated_inference_peak_memory.0.and_then(|bytes| bytes.to_u64()) {
            profile.memory.push(MemoryUse::new("device", [("inference".to_owned(), peak)].into()));
        }
    }
}

/// Names the device, and lists the layers that the CPU ran beside an accelerator.
fn place(profile: &mut Profile) {
    let layers_on = |kind| profile.operators.iter().filter(|layer| layer.device == Some(kind)).count();
    let Some(kind) = [DeviceKind::Npu, DeviceKind::Gpu, DeviceKind::Cpu].into_iter().find(|&kind| layers_on(kind) > 0)
    else {
        return;
    };
    let mut placement = Placement::default();
    placement.accelerator_nodes = Some(layers_on(kind) as u64);
    profile.device = Device::new(kind, None);
    if kind == DeviceKind::Cpu {
        return;
    }
    let opening = profile.operators.iter_mut().take_while(|it| matches!(it.role, Some(Role::Input | Role::Quantize)));
    opening.for_each(|layer| layer.class = Class::Transfer);
    let backwards = profile.operators.iter_mut().rev();
    let closing = backwards.take_while(|it| matches!(it.role, Some(Role::Output | Role::Dequantize)));
    closing.for_each(|layer| layer.class = Class::Transfer);
    let on_cpu = profile.operators.iter().filter(|layer| layer.device == Some(DeviceKind::Cpu));
    placement.fallbacks = on_cpu.map(crate::placement::of_operator).collect();
    profile.placement = Some(placement);
}
