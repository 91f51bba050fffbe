//! The report's row for each operator.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wmk_plugin_api::{Profile, TimeBasis};

use super::costs::Costs;
use super::view::{MEASURES, View};
use crate::rank::{common_module, mean_metrics};
use crate::report::{Cost, Measure, ModuleCost, Operator};
use crate::stats;

/// The rows in order of id, not yet ranked.
pub fn rows(view: &View, costs: &Costs) -> Vec<Operator> {
    let mut rows: Vec<_> = (0..view.numbering.rows.len()).map(|id| row(view, costs, id)).collect();
    // For a table of totals, the order of its rows is the best guess at the order of execution.
    let is_table = view.profile.operators.iter().any(|operator| operator.totals.is_some());
    let place_in_table = |id: usize| view.numbering.rows[id].iter().min().filter(|_| is_table);
    let mut by_first_call: Vec<_> = (0..rows.len()).collect();
    by_first_call.sort_by_cached_key(|&id| (costs.first_calls[id], place_in_table(id)));
    for (order, id) in (0..).zip(by_first_call) {
        rows[id].order = order;
    }
    rows
}

fn row(view: &View, costs: &Costs, id: usize) -> Operator {
    let members = &view.numbering.rows[id];
    let cost_of =
        |member: usize| MEASURES.map(|measure| costs.cost_of(view, &[member], measure).map(|cost| cost.total));
    let costliest = members.iter().copied().min_by_key(|&member| Reverse(cost_of(member))).unwrap_or_default();
    let source = &view.profile.operators[costliest];
    let time_basis = members.iter().filter_map(|&member| costs.basis_of(view, member)).max();
    let [time_ns, cycles] = MEASURES.map(|measure| {
        let cost = costs.cost_of(view, members, measure)?;
        let is_derived = matches!(time_basis, Some(TimeBasis::Averaged | TimeBasis::Estimated));
        Some(if measure == Measure::TimeNs && is_derived { cost } else { with_spread(cost, view, costs, id, measure) })
    });
    Operator {
        id: id as u32,
        name: source.name.clone(),
        op_type: source.op_type.clone(),
        class: source.class,
        device: source.device,
        calls: stats::sum(members.iter().map(|&member| costs.calls_of(view, member))),
        time_ns,
        cycles,
        time_basis,
        role: source.role,
        inserted: source.origin.inserted,
        graph_level: source.graph_level,
        implementation: source.implementation.clone(),
        inputs: source.inputs.clone(),
        outputs: source.outputs.clone(),
        metrics: metrics(view, costs, members),
        memory_bytes: members.iter().filter_map(|&member| view.profile.operators[member].memory_bytes).max(),
        allocated_bytes: members.iter().filter_map(|&member| view.profile.operators[member].allocated_bytes).max(),
        origin: source.origin.clone(),
        precision: source.precision.clone().map(Into::into),
        module: common_module(members.iter().map(|&member| module_of(view, member))),
        module_costs: module_costs(view, costs, members),
        ..Operator::default()
    }
}

fn module_of<'a>(view: &View<'a>, member: usize) -> &'a str {
    view.profile.operators[member].module.as_deref().unwrap_or_default()
}

/// Empty for a row that runs in one module.
fn module_costs(view: &View, costs: &Costs, members: &[usize]) -> Vec<ModuleCost> {
    let mut by_module = BTreeMap::<&str, Vec<usize>>::new();
    members.iter().for_each(|&member| by_module.entry(module_of(view, member)).or_default().push(member));
    let cost = |(module, members): (&&str, &Vec<usize>)| {
        let [time_ns, cycles] = MEASURES.map(|measure| costs.cost_of(view, members, measure));
        let calls = stats::sum(members.iter().map(|&member| costs.calls_of(view, member)));
        ModuleCost { module: (*module).to_owned(), calls, time_ns, cycles, ..ModuleCost::default() }
    };
    by_module.iter().filter(|_| by_module.len() > 1).map(cost).collect()
}

/// Percentiles where every call is a sample; the vendor's own bounds where none is.
fn with_spread(cost: Cost, view: &View, costs: &Costs, id: usize, measure: Measure) -> Cost {
    let members = &view.numbering.rows[id];
    let totals = || members.iter().filter_map(|&member| view.profile.operators[member].totals.as_ref());
    match costs.spreads[id][measure as usize] {
        Some(spread) if totals().next().is_none() => {
            let [p50, p90, p99] = [spread.p50, spread.p90, spread.p99].map(Some);
            Cost { min: Some(spread.min), p50, p90, p99, max: Some(spread.max), std: spread.std, ..cost }
        }
        None if measure == Measure::TimeNs && !members.iter().any(|&member| costs.has_events(member)) => {
            // A member without a bound leaves the row without one.
            let min = totals().map(|totals| totals.min_ns).min().flatten();
            let max = totals().try_fold(0, |max, totals| Some(totals.max_ns?.max(max)));
            Cost { min, max, ..cost }
        }
        _ => cost,
    }
}

/// The mean of a call, over some of the plugin's operators.
pub fn metrics(view: &View, costs: &Costs, members: &[usize]) -> BTreeMap<String, f64> {
    mean_metrics(members.iter().map(|&member| (&view.profile.operators[member].metrics, costs.calls_of(view, member))))
}

/// The part of the vendor's stated whole that the rows leave out.
pub fn unlisted_share(profile: &Profile, rows: &[Operator]) -> Option<f64> {
    let whole = profile.whole.as_ref()?;
    let (measure, whole) = match whole.cycles {
        Some(cycles) if rows.iter().any(|row| row.cycles.is_some()) => (Measure::Cycles, cycles),
        _ => (Measure::TimeNs, whole.time_ns?),
    };
    let listed = stats::sum_known(rows.iter().map(|row| row.cost_in(measure).map(|cost| cost.total)))?;
    stats::ratio(whole.saturating_sub(listed) as f64, whole as f64).filter(|&share| share > 0.0)
}
