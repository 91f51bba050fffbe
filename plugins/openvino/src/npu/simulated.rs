//! From the compiler's simulated schedule to a profile.
//!
//! A layer's span starts when its weights are prefetched, so it can cover nearly the whole run and says nothing about
//! its cost. The cost is its [share of the timeline](super::shares).

use wmk_plugin_api::{Profile, Scope, ScopeKind, Sink, Span, Subject, TimeBasis, Totals};

use super::shares::{self, Share};
use super::trace::{Engine, Task, Trace};
use super::{Inference, LayerSpan, cost_model};
use crate::metrics;

const BASIS: &str = "the NPU compiler's simulated schedule, in which a layer's time is its share of the timeline";

/// What the schedule says about one layer.
#[derive(Default)]
pub struct Estimate {
    pub share: Share,
    /// The cost model gives one cycle to a task that it has no cost for, which the trace rounds to nothing.
    pub tasks_without_cost: u64,
    pub spill_bytes: u64,
    is_lookup: bool,
    /// From the start of its first task to the end of its last: for computing tasks, then for transfers.
    extents: [Option<(i64, i64)>; 2],
    /// When its last computing task ends, even one without a cost.
    computes_until: Option<i64>,
}

impl Estimate {
    fn add(&mut self, task: &Task) {
        let is_transfer = task.engine == Engine::Dma;
        if task.end > task.start {
            let (start, end) = self.extents[usize::from(is_transfer)].get_or_insert((task.start, task.end));
            (*start, *end) = (task.start.min(*start), task.end.max(*end));
        } else if !is_transfer && !task.is_prefetch() {
            self.tasks_without_cost += 1;
        }
        if !is_transfer && !task.is_prefetch() {
            self.computes_until = self.computes_until.max(Some(task.end));
        }
        // A look-up's work is its transfer, which has a cost. Its Shave task only converts the indices.
        self.is_lookup |= task.is_lookup;
        if self.is_lookup {
            self.tasks_without_cost = 0;
        }
        if task.is_spill() {
            self.spill_bytes = self.spill_bytes.saturating_add(task.bytes.unwrap_or(0));
        }
    }
}

/// Adds an operator for each layer, and returns where each is drawn.
pub fn add_layers(trace: &Trace, run: &Inference, profile: &mut Profile, sink: &mut Sink) -> Vec<Option<LayerSpan>> {
    profile.device.simulated = true;
    profile.estimate_basis = Some(BASIS.to_owned());
    let mut estimates: Vec<_> =
        shares::divide(trace).into_iter().map(|share| Estimate { share, ..Estimate::default() }).collect();
    for task in &trace.tasks {
        trace.layer_of(task).into_iter().for_each(|layer| estimates[layer].add(task));
    }

    // The host finds the node of a layer with a generated name, such as `MVN_59`, by the order of execution. The trace
    // lists a layer where its prefetch starts, and a fused one may start before its last input is made. So go by ends.
    let mut in_order: Vec<_> = trace.layers.iter().zip(&estimates).enumerate().collect();
    in_order.sort_by_key(|(_, (_, estimate))| estimate.computes_until.or(estimate.extents[1].map(|(_, end)| end)));
    let (mut spans, mut housekeeping_ns) = (vec![None; trace.layers.len()], 0.0);
    for (id, (layer, estimate)) in in_order {
        if layer.is_housekeeping() {
            housekeeping_ns += estimate.share.total_ns();
            continue;
        }
        let subject = profile.add_operator(layer.operator());
        add_cost(subject, estimate, run.scope, profile);
        spans[id] = estimate.extents[0].or(estimate.extents[1]).map(|(start, end)| {
            // The totals hold the cost, so the span is only drawn.
            let mut span = Span::new(subject, run.track, start, end - start).in_run(0).under(run.span);
            span.flags = Span::ECHO;
            LayerSpan { id: sink.span(span), start, end }
        });
    }
    if housekeeping_ns > 0.0 {
        let mut scope = Scope::new("housekeeping: fetching tasks and setting barriers", ScopeKind::Dispatch);
        scope.totals = Some(Totals::time(1, housekeeping_ns as u64));
        scope.parent = Some(run.scope);
        profile.add_scope(scope);
    }
    for name in [metrics::TRANSFER_ONLY_TIME, metrics::SPILL_BYTES] {
        let sum = profile.operators.iter().filter_map(|operator| operator.metrics.get(name)).sum();
        profile.figures.insert(name.to_owned(), sum);
    }
    profile.findings.extend(cost_model::findings(trace, &estimates));
    spans
}

fn add_cost(subject: Subject, estimate: &Estimate, run: Subject, profile: &mut Profile) {
    let Some(operator) = profile.operator_mut(subject) else { return };
    operator.time_basis = TimeBasis::Estimated;
    operator.parent = Some(run);
    // Rounding down keeps the sum within the latency.
    let time_ns = estimate.share.total_ns() as u64;
    // With no time and a task without a cost, the layer is unknown, not free.
    let is_known = time_ns > 0 || (estimate.tasks_without_cost == 0 && estimate.extents != [None; 2]);
    operator.totals = is_known.then(|| Totals::time(1, time_ns));
    let figures = [
        (metrics::TRANSFER_ONLY_TIME, estimate.share.transfer_only_ns.floor()),
        (metrics::SPILL_BYTES, estimate.spill_bytes as f64),
        (metrics::TASKS_NOT_ESTIMATED, estimate.tasks_without_cost as f64),
    ];
    operator.metrics.extend(figures.map(|(name, value)| (name.to_owned(), value)));
}
