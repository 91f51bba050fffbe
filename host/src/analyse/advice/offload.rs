//! Rules about getting the model onto the accelerator, and calling it there.

use std::collections::BTreeSet;

use wmk_plugin_api::{DeviceKind, Fallback, FallbackCause, Finding};

use super::scale::{NOTABLE, Scale, Suspects};
use crate::analyse::{describe_fallbacks, unplanned_fallbacks};
use crate::report::{Advice, BudgetKind, Measure};
use crate::units::{percent, plural, time};

const CROSSING: [BudgetKind; 3] = [BudgetKind::Transfers, BudgetKind::DispatchOverhead, BudgetKind::Waiting];
/// The part of a run in dispatch and waiting that is worth a word.
const MOSTLY: f64 = 0.5;

pub fn dynamic_shapes(scale: &Scale) -> Option<Advice> {
    let (nodes, suspects) = fallbacks(scale, true)?;
    let message = format!(
        "Shapes that are not fixed keep {} off the accelerator: {}.",
        plural(nodes.len() as u64, "node"),
        describe_fallbacks(&nodes)
    );
    let advice = "Fix every dimension before compiling: export with static shapes, or run `wmk perf` with \
                  --dim NAME=N. Replace operators whose output size depends on the data with a mask of fixed size.";
    Some(scale.advice(Finding::warning("dynamic_shapes", message, advice), &suspects.rows, bound(scale, &suspects)))
}

pub fn split_graph(scale: &Scale) -> Option<Advice> {
    let pieces = partitions(scale).filter(|&pieces| pieces > 1)?;
    let (nodes, suspects) = fallbacks(scale, false)?;
    let message = format!(
        "Nodes on the CPU split the graph into {pieces} partitions, each with its own call and copies: {}.",
        describe_fallbacks(&nodes)
    );
    let advice = "Replace those nodes with ones that the accelerator supports, or move them to the start or end of \
                  the model, so that it runs as one partition.";
    Some(scale.advice(Finding::warning("split_graph", message, advice), &suspects.rows, bound(scale, &suspects)))
}

/// A fallback that splits nothing can still be slow.
pub fn fallback_time(scale: &Scale) -> Option<Advice> {
    let (_, suspects) = fallbacks(scale, false).filter(|_| partitions(scale).is_none_or(|pieces| pieces <= 1))?;
    let message =
        format!("Nodes on the CPU take {} of the operators' time: {}.", percent(suspects.share), suspects.names());
    let advice = "Replace them with nodes that the accelerator supports, or run them while it works on the next input.";
    let finding = Finding::new(suspects.severity(), "fallback_time", message, advice);
    (suspects.share >= NOTABLE).then(|| scale.advice(finding, &suspects.rows, Some(suspects.cost)))
}

pub fn call_overhead(scale: &Scale) -> Option<Advice> {
    let run = scale.per_run(scale.profile.budget.as_ref()?.total_ns as f64);
    let [dispatch, waiting] = [BudgetKind::DispatchOverhead, BudgetKind::Waiting].map(|kind| scale.budgeted(&[kind]));
    let message = format!(
        "Of a {} run, {} is dispatch overhead and {} is waiting on the device.",
        time(run),
        time(dispatch),
        time(waiting)
    );
    let advice = "Do more in each call, with a larger batch, and choose the provider's fastest performance mode. \
                  Profiling can itself add much of this: compare with the latency of an unprofiled run.";
    let finding = Finding::info("call_overhead", message, advice);
    (dispatch + waiting > MOSTLY * run).then(|| scale.advice(finding, &[], Some(dispatch + waiting)))
}

fn partitions(scale: &Scale) -> Option<u32> {
    scale.profile.placement.as_ref()?.partitions
}

/// The nodes on the CPU for their shapes, or those there for another reason, with their operators.
fn fallbacks<'a>(scale: &Scale<'a>, for_shapes: bool) -> Option<(Vec<&'a Fallback>, Suspects<'a>)> {
    let mut nodes = unplanned_fallbacks(scale.profile);
    nodes.retain(|node| (node.cause == FallbackCause::DynamicShape) == for_shapes);
    let names: BTreeSet<&str> = nodes.iter().map(|node| &*node.name).collect();
    let suspects = scale.suspects(|row| {
        let mut own_names = [&row.name].into_iter().chain(&row.source_nodes);
        row.device == Some(DeviceKind::Cpu) && own_names.any(|name| names.contains(&**name))
    });
    (!nodes.is_empty()).then_some((nodes, suspects))
}

/// The nodes' own time, and the crossings of every partition but one.
fn bound(scale: &Scale, suspects: &Suspects) -> Option<f64> {
    let pieces = f64::from(partitions(scale).unwrap_or(1).max(1));
    (scale.measure == Measure::TimeNs).then(|| suspects.cost + scale.budgeted(&CROSSING) * (pieces - 1.0) / pieces)
}
