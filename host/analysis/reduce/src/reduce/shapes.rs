//! The pivot by type and input shapes.

use std::cmp::Ordering;

use wmk_plugin_api::Operator;

use super::costs::Costs;
use super::numbering::compare_shapes;
use super::operators::metrics;
use super::view::{MEASURES, View};
use crate::rank::{busiest_pipe, shape_name};
use crate::report::Group;
use crate::stats;

/// One group for each type and set of input shapes, not yet ranked. Empty if no operator has shapes.
pub fn pivot(view: &View, costs: &Costs) -> Vec<Group> {
    let operators = &view.profile.operators;
    if operators.iter().all(|operator| operator.inputs.is_empty() && operator.matmul.is_none()) {
        return Vec::new();
    }
    let has = |index: usize| MEASURES.map(|measure| costs.cost_of(view, &[index], measure).is_some());
    let has: Vec<_> = (0..operators.len()).map(has).collect();
    let compare = |&a: &usize, &b: &usize| compare_calls(&operators[a], &operators[b]).then(has[a].cmp(&has[b]));
    let mut members: Vec<_> = view.numbering.rows.iter().flatten().copied().collect();
    members.sort_by(compare);
    members.chunk_by(|a, b| compare(a, b) == Ordering::Equal).map(|members| group(view, costs, members)).collect()
}

/// The same inputs are a different product when one of them is transposed.
fn compare_calls(a: &Operator, b: &Operator) -> Ordering {
    let product = |operator: &Operator| operator.matmul.as_ref().map(|it| (it.batch, it.m, it.n, it.k));
    a.op_type.cmp(&b.op_type).then_with(|| compare_shapes(&a.inputs, &b.inputs)).then(product(a).cmp(&product(b)))
}

fn group(view: &View, costs: &Costs, members: &[usize]) -> Group {
    let first = &view.profile.operators[members[0]];
    let [time_ns, cycles] = MEASURES.map(|measure| costs.cost_of(view, members, measure));
    let metrics = metrics(view, costs, members);
    let rate = first.matmul.as_ref().zip(time_ns.as_ref()).and_then(|(product, time)| {
        let macs: f64 = [product.batch, product.m, product.n, product.k].iter().map(|&size| size as f64).product();
        stats::ratio(2.0 * macs, time.mean)
    });
    let mut rows: Vec<_> = members.iter().map(|&member| view.numbering.row_of[member]).collect();
    rows.dedup();
    Group {
        name: shape_name(&first.op_type, &first.inputs),
        op_type: first.op_type.clone(),
        class: first.class,
        operators: rows.len() as u64,
        members: rows,
        calls: stats::sum(members.iter().map(|&member| costs.calls_of(view, member))),
        time_ns,
        cycles,
        inputs: first.inputs.clone(),
        busiest_pipe: busiest_pipe(&view.profile.metrics, &metrics),
        metrics,
        memory_bytes: members.iter().filter_map(|&member| view.profile.operators[member].memory_bytes).max(),
        allocated_bytes: members.iter().filter_map(|&member| view.profile.operators[member].allocated_bytes).max(),
        matmul: first.matmul.clone(),
        gflops: rate.filter(|_| !view.profile.device.emulated),
        ..Group::default()
    }
}
