//! Rules about time spent moving or converting data.

use wmk_plugin_api::{Class, DeviceKind, MetricRole, Role};

use super::scale::{NOTABLE, Scale};
use crate::codes;
use crate::codes::Code;
use crate::onnx_ops::computes_scales;
use crate::reduce::is_accelerator;
use crate::report::{Advice, Operator};
use crate::units::{bytes, percent, plural};

pub fn layout_changes(scale: &Scale) -> Option<Advice> {
    // A CPU runtime reorders into its blocked layout by its own choice, and gains more by that than it costs.
    let is_layout =
        |row: &Operator| has_role(row, &[Role::Layout]) && !(row.inserted && row.device == Some(DeviceKind::Cpu));
    let costliest = *scale.suspects(is_layout).rows.first()?;
    let convolves =
        scale.profile.operators.iter().any(|row| row.op_type.to_lowercase().contains("conv") && row.role.is_none());
    let is_accelerated = costliest.device.or(scale.profile.device.kind).is_some_and(is_accelerator);
    let advice = match (convolves, is_accelerated) {
        (true, true) => {
            "The device convolves with channels last. Export the model with channels-last inputs and outputs, and keep \
             Reshape and Transpose out from between its convolutions."
        }
        _ => {
            "Fold transposes into the weights beside them, and remove pairs that undo each other. Around attention, \
             export a fused attention operator, which needs none."
        }
    };
    overhead(scale, codes::LAYOUT_CHANGES, ["Layout changes take", advice], is_layout)
}

pub fn quantize_pairs(scale: &Scale) -> Option<Advice> {
    let is_dynamic = scale.profile.operators.iter().any(|row| computes_scales(&row.op_type));
    let advice = match is_dynamic {
        true => {
            "The model works out its scales on every run. Quantise the float model statically, with `--precision int8`."
        }
        false => {
            "Quantise the operators between each pair too, so that data stays in integers; or leave the whole stretch in \
             floating point and remove its pairs."
        }
    };
    let words = ["Quantising and dequantising inside the model take", advice];
    overhead(scale, codes::QUANTIZE_PAIRS, words, |row| has_role(row, &[Role::Quantize, Role::Dequantize]))
}

pub fn casts(scale: &Scale) -> Option<Advice> {
    let advice = "Keep neighbouring operators in one element type, and convert weights once, before running.";
    // Where fp16 ran as fp32, the casts are only its symptom.
    overhead(scale, codes::CASTS, ["Changes of element type take", advice], |row| has_role(row, &[Role::Cast]))
        .filter(|_| super::number_formats::fp16_ran_as_fp32(scale).is_none())
}

pub fn io_transfer(scale: &Scale) -> Option<Advice> {
    let advice = "Pass smaller or already quantised tensors, keep buffers on the device between runs (I/O binding, \
                  shared or pinned memory), and drop outputs that nothing reads.";
    let suspects = scale.suspects(|row| row.class == Class::Transfer && row.role != Some(Role::Copy));
    // A copy that runs beside other work costs the run nothing.
    let exposed =
        scale.profile.copying_ns.map(|ns| scale.per_run(ns.as_f64())).filter(|&ns| ns < suspects.typical_cost);
    let hidden = exposed.map(|ns| 1.0 - ns / suspects.typical_cost).filter(|&share| share >= NOTABLE);
    let message = format!(
        "Moving inputs and outputs takes {} of the operators' cost: {}.{}",
        percent(suspects.share),
        suspects.names(),
        hidden.map(|share| format!(" Other work hides {} of that.", percent(share))).unwrap_or_default()
    );
    let finding = codes::IO_TRANSFER.raise_as(suspects.severity(), message, advice);
    let is_notable = suspects.take_at_least(NOTABLE) && exposed.is_none_or(|ns| scale.share(ns) >= NOTABLE);
    is_notable.then(|| scale.advice(finding, &suspects.rows, exposed.or(Some(suspects.typical_cost))))
}

/// A device with a local memory writes a result to main memory only if it doesn't fit, or is the model's output.
pub fn dram_spill(scale: &Scale) -> Option<Advice> {
    let metric = scale.profile.metrics.iter().find(|metric| metric.role == MetricRole::DramWrite)?;
    let written = |row: &Operator| row.metrics.get(&metric.name).map_or(0.0, |mean| mean * row.calls.max(1) as f64);
    let suspects = scale.suspects(|row| row.class == Class::Compute && written(row) > 0.0);
    let message = format!(
        "{} of results spill to DRAM, from {} with {} of the operators' cost: {}.",
        bytes(scale.per_run(suspects.rows.iter().map(|row| written(row)).sum())),
        plural(suspects.rows.len() as u64, "operator"),
        percent(suspects.share),
        suspects.names()
    );
    let advice = "Make their tensors fit in the device's local memory: narrower element types, a smaller batch or \
                  resolution, or a larger local memory budget in the provider's options.";
    let finding = codes::DRAM_SPILL.raise_as(suspects.severity(), message, advice);
    suspects.take_at_least(NOTABLE).then(|| scale.advice(finding, &suspects.rows, Some(suspects.typical_cost)))
}

fn has_role(row: &Operator, roles: &[Role]) -> bool {
    row.class != Class::Transfer && row.role.is_some_and(|role| roles.contains(&role))
}

/// Fires when operators that compute nothing take a notable part of the cost, all of which could go.
fn overhead(scale: &Scale, code: Code, [lead, advice]: [&str; 2], is_suspect: fn(&Operator) -> bool) -> Option<Advice> {
    let suspects = scale.suspects(is_suspect);
    let message = format!("{lead} {} of the operators' cost: {}.", percent(suspects.share), suspects.names());
    let finding = code.raise_as(suspects.severity(), message, advice);
    suspects.take_at_least(NOTABLE).then(|| scale.advice(finding, &suspects.rows, Some(suspects.typical_cost)))
}
