//! Rules about time spent moving or converting data.

use wmk_plugin_api::{Class, Finding, MetricRole, Role};

use super::scale::{NOTABLE, Scale};
use crate::report::{Advice, Operator};
use crate::units::{bytes, percent, plural};

pub fn layout_changes(scale: &Scale) -> Option<Advice> {
    let advice = "Export the model in the layout that the device works in (channels last, on most NPUs), fold \
                  transposes into weights, and remove those that undo each other.";
    overhead(scale, ["layout_changes", "Layout changes take", advice], |row| has_role(row, &[Role::Layout]))
}

pub fn quantize_pairs(scale: &Scale) -> Option<Advice> {
    let advice = "Quantise the operators between each pair too, with static scales, so that data stays in integers; \
                  or leave the whole stretch in floating point and remove its pairs.";
    let words = ["quantize_pairs", "Quantising and dequantising inside the model take", advice];
    overhead(scale, words, |row| has_role(row, &[Role::Quantize, Role::Dequantize]))
}

pub fn casts(scale: &Scale) -> Option<Advice> {
    let advice = "Keep neighbouring operators in one element type, and convert weights once, before running.";
    overhead(scale, ["casts", "Changes of element type take", advice], |row| has_role(row, &[Role::Cast]))
}

pub fn io_transfer(scale: &Scale) -> Option<Advice> {
    let advice = "Pass smaller or already quantised tensors, keep buffers on the device between runs (I/O binding, \
                  shared or pinned memory), and drop outputs that nothing reads.";
    let words = ["io_transfer", "Moving inputs and outputs takes", advice];
    overhead(scale, words, |row| row.class == Class::Transfer && row.role != Some(Role::Copy))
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
    let finding = Finding::new(suspects.severity(), "dram_spill", message, advice);
    (suspects.share >= NOTABLE).then(|| scale.advice(finding, &suspects.rows, Some(suspects.cost)))
}

fn has_role(row: &Operator, roles: &[Role]) -> bool {
    row.class != Class::Transfer && row.role.is_some_and(|role| roles.contains(&role))
}

/// Fires when operators that compute nothing take a notable part of the cost, all of which could go.
fn overhead(scale: &Scale, [code, lead, advice]: [&str; 3], is_suspect: fn(&Operator) -> bool) -> Option<Advice> {
    let suspects = scale.suspects(is_suspect);
    let message = format!("{lead} {} of the operators' cost: {}.", percent(suspects.share), suspects.names());
    let finding = Finding::new(suspects.severity(), code, message, advice);
    (suspects.share >= NOTABLE).then(|| scale.advice(finding, &suspects.rows, Some(suspects.cost)))
}
