//! Rules about getting the model onto the accelerator, and calling it there.

use std::collections::BTreeSet;

use wmk_plugin_api::{DeviceKind, Fallback, FallbackCause};

use super::scale::{NOTABLE, Scale, Suspects};
use crate::codes;
use crate::prose::list;
use crate::report::{Advice, BudgetKind, Measure};
use crate::units::{percent, plural, time};

/// The part of a run in dispatch and waiting that is worth a word.
const MOSTLY: f64 = 0.5;

pub fn dynamic_shapes(scale: &Scale) -> Option<Advice> {
    let (nodes, suspects) = fallbacks(scale, Reason::Shapes)?;
    let message = format!("Shapes that are not fixed keep {} off the accelerator.", plural(nodes.len() as u64, "node"));
    let finding = codes::DYNAMIC_SHAPES.raise(message, step_for(scale, &nodes));
    Some(scale.advice(finding, &suspects.rows, bound(scale, &suspects)))
}

pub fn split_graph(scale: &Scale) -> Option<Advice> {
    let pieces = partitions(scale).filter(|&pieces| pieces > 1)?;
    let (nodes, suspects) = fallbacks(scale, Reason::Other)?;
    let message = format!(
        "Nodes on the CPU split the graph into {pieces} partitions, each with its own call and copies: {}.",
        list(&Vec::from_iter(nodes.iter().map(|node| &node.name)))
    );
    Some(scale.advice(
        codes::SPLIT_GRAPH.raise(message, step_for(scale, &nodes)),
        &suspects.rows,
        bound(scale, &suspects),
    ))
}

/// A fallback that splits nothing can still be slow.
pub fn fallback_time(scale: &Scale) -> Option<Advice> {
    let (_, suspects) =
        fallbacks(scale, Reason::Other).filter(|_| partitions(scale).is_none_or(|pieces| pieces <= 1))?;
    let message =
        format!("Nodes on the CPU take {} of the operators' time: {}.", percent(suspects.share), suspects.names());
    let advice = "Replace them with nodes that the accelerator supports, or run them while it works on the next input.";
    let finding = codes::FALLBACK_TIME.raise_as(suspects.severity(), message, advice);
    suspects.take_at_least(NOTABLE).then(|| scale.advice(finding, &suspects.rows, Some(suspects.typical_cost)))
}

/// A live run's budget has the cost of profiling taken out. A capture's can't, so there it gives no gain.
pub fn call_overhead(scale: &Scale) -> Option<Advice> {
    // A simulator has no host to dispatch from, and the plugin has explained a wait in a queue.
    let is_explained = scale.profile.device.simulated || scale.profile.findings.has_measured("queued_requests");
    let profiled = scale.per_run(scale.profile.budget.as_ref().filter(|_| !is_explained)?.total_ns.as_f64());
    let run = profiled - scale.budgeted(BudgetKind::Profiling);
    let [dispatch, waiting] = [BudgetKind::DispatchOverhead, BudgetKind::Waiting].map(|kind| scale.budgeted(kind));
    let parts = [(dispatch, "dispatch overhead"), (waiting, "waiting on the device")];
    let parts = parts.iter().filter(|(ns, _)| *ns > 0.0).map(|(ns, what)| format!("{} is {what}", time(*ns)));
    let message = format!("Of a {} run, {}.", time(run), parts.collect::<Vec<_>>().join(" and "));
    let (advice, bound) = match scale.profile.live {
        Some(_) => (
            "Do more in each call, with a larger batch, and choose the provider's fastest performance mode.",
            Some(dispatch + waiting),
        ),
        None => (
            "Much of that may be the cost of profiling itself. Measure the latency without profiling before acting on it: \
             `wmk perf --profile` does both.",
            None,
        ),
    };
    (dispatch + waiting > MOSTLY * run).then(|| scale.advice(codes::CALL_OVERHEAD.raise(message, advice), &[], bound))
}

/// The step for the largest root cause behind any of `nodes`.
fn step_for(scale: &Scale, nodes: &[&Fallback]) -> String {
    let names: BTreeSet<&String> = nodes.iter().map(|node| &node.name).collect();
    let cause = scale.profile.causes().iter().find(|cause| cause.members.iter().any(|name| names.contains(name)));
    cause.map(|cause| cause.remedy.to_string()).unwrap_or_default()
}

fn partitions(scale: &Scale) -> Option<u32> {
    scale.profile.placement.as_ref()?.partitions
}

#[derive(PartialEq)]
enum Reason {
    Shapes,
    Other,
}

/// The nodes that are on the CPU for this reason, with their operators.
fn fallbacks<'a>(scale: &Scale<'a>, reason: Reason) -> Option<(Vec<&'a Fallback>, Suspects<'a>)> {
    let mut nodes = scale.profile.unplanned_fallbacks();
    nodes.retain(|node| (node.cause == FallbackCause::DynamicShape) == (reason == Reason::Shapes));
    let names: BTreeSet<&str> = nodes.iter().map(|node| &*node.name).collect();
    let suspects = scale.suspects(|row| {
        let mut own_names = [&row.name].into_iter().chain(&row.source_nodes);
        row.device == Some(DeviceKind::Cpu) && own_names.any(|name| names.contains(&**name))
    });
    (!nodes.is_empty()).then_some((nodes, suspects))
}

fn bound(scale: &Scale, suspects: &Suspects) -> Option<f64> {
    (scale.measure == Measure::TimeNs).then_some(suspects.typical_cost)
}
