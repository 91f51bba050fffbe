//! Rows that sum several operators.

use std::collections::BTreeMap;

use wmk_plugin_api::{Metric, MetricRole, Shape};

use crate::report::{Cost, Group, Measure, Operator, Profile};
use crate::stats;

/// What to call the operators of a type.
pub fn type_name(op_type: &str) -> &str {
    if op_type.is_empty() { "[untyped]" } else { op_type }
}

/// One group for each type, not yet ranked.
pub fn by_type(profile: &Profile) -> Vec<Group> {
    let named = |group: Group| Group { name: type_name(&group.name).to_owned(), op_type: group.name.clone(), ..group };
    by_name(profile, &profile.operators, |row| row.op_type.clone()).into_iter().map(named).collect()
}

/// Groups by type and input shapes, for operators that got their shapes from the model and not from the capture.
pub fn by_shape(profile: &Profile) -> Vec<Group> {
    let by_id: BTreeMap<u32, &Operator> = profile.operators.iter().map(|row| (row.id, row)).collect();
    let described = |group: Group| {
        let first = by_id[&group.members[0]];
        Group { op_type: first.op_type.clone(), inputs: first.inputs.clone(), ..group }
    };
    by_name(profile, &profile.operators, |row| shape_name(&row.op_type, &row.inputs))
        .into_iter()
        .map(described)
        .collect()
}

/// Such as `MatMul [32x784] [784x?]`.
pub fn shape_name(op_type: &str, shapes: &[Shape]) -> String {
    let size = |&size: &i64| if size < 0 { "?".to_owned() } else { size.to_string() };
    let shape = |shape: &Shape| format!(" [{}]", shape.dims.iter().map(size).collect::<Vec<_>>().join("x"));
    let given = shapes.iter().rposition(|shape| !shape.dims.is_empty()).map_or(0, |last| last + 1);
    format!("{}{}", type_name(op_type), shapes[..given].iter().map(shape).collect::<String>())
}

/// One group for each name and measure of the ranked operators, not yet ranked.
pub fn by_name<'a>(
    profile: &Profile,
    rows: impl IntoIterator<Item = &'a Operator>,
    name_of: impl Fn(&Operator) -> String,
) -> Vec<Group> {
    let mut by_name = BTreeMap::<String, Vec<&Operator>>::new();
    for row in rows {
        by_name.entry(name_of(row)).or_default().push(row);
    }
    let mut groups = Vec::new();
    for (name, rows) in by_name {
        // Operators without a cost go with the first that have one.
        let first = rows.iter().find_map(|row| row.measure);
        let (leading, other): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.measure.or(first) == first);
        groups.extend([leading, other].iter().filter_map(|rows| group(profile, &name, rows)));
    }
    groups
}

pub(super) fn group(profile: &Profile, name: &str, rows: &[&Operator]) -> Option<Group> {
    let costed = || rows.iter().filter(|row| row.measure.is_some());
    // A sum over only some of the operators would pass for the group's.
    let cost = |measure: Measure| {
        let costs: Vec<_> = costed().map(|row| row.cost_in(measure)).collect::<Option<_>>()?;
        let total = stats::sum_known(costs.iter().map(|cost| Some(cost.total)))?;
        let mean = total as f64 / stats::sum(costed().map(|row| row.calls)).max(1) as f64;
        Some(Cost { total, mean, per_run: costs.iter().map(|cost| cost.per_run).sum(), ..Cost::default() })
    };
    let time_ns = cost(Measure::TimeNs);
    let mut metrics = mean_metrics(rows.iter().map(|row| (&row.metrics, row.calls)));
    spread_over_all_calls(&mut metrics, &profile.metrics, rows);
    let macs = stats::sum_known(rows.iter().map(|row| row.macs)).filter(|&macs| macs > 0 && !profile.device.emulated);
    // An operator's parts in several modules come one after another.
    let mut members = Vec::from_iter(rows.iter().map(|row| row.id));
    members.dedup();
    Some(Group {
        name: name.to_owned(),
        class: rows.first()?.class,
        operators: rows.len() as u64,
        members,
        calls: stats::sum(rows.iter().map(|row| row.calls)),
        gflops: macs.zip(time_ns.as_ref()).and_then(|(macs, time)| stats::ratio(2.0 * macs as f64, time.per_run)),
        time_ns,
        cycles: cost(Measure::Cycles),
        busiest_pipe: busiest_pipe(&profile.metrics, &metrics),
        metrics,
        memory_bytes: rows.iter().filter_map(|row| row.memory_bytes).max(),
        allocated_bytes: rows.iter().filter_map(|row| row.allocated_bytes).max(),
        ..Group::default()
    })
}

/// Makes the mean of an additive metric, times the group's calls, its sum, although some operators lack it.
fn spread_over_all_calls(means: &mut BTreeMap<String, f64>, declared: &[Metric], rows: &[&Operator]) {
    let weight = |row: &&Operator| row.calls.max(1) as f64;
    let calls = stats::sum(rows.iter().map(|row| row.calls)).max(1) as f64;
    for metric in declared.iter().filter(|metric| metric.unit.is_additive()) {
        if let Some(mean) = means.get_mut(&metric.name) {
            *mean *= rows.iter().filter(|row| row.metrics.contains_key(&metric.name)).map(weight).sum::<f64>() / calls;
        }
    }
}

/// The mean of a call for each metric, from rows' means and calls.
pub fn mean_metrics<'a>(rows: impl Iterator<Item = (&'a BTreeMap<String, f64>, u64)>) -> BTreeMap<String, f64> {
    let mut means = BTreeMap::<&str, (f64, f64)>::new();
    for (metrics, calls) in rows {
        for (name, value) in metrics {
            let (mean, weight) = means.entry(name).or_default();
            *weight += calls.max(1) as f64;
            let part = calls.max(1) as f64 / *weight;
            *mean = *mean * (1.0 - part) + stats::saturated(*value) * part;
        }
    }
    means.into_iter().map(|(name, (mean, _))| (name.to_owned(), mean)).collect()
}

/// The pipe with the highest ratio, unless all were idle.
pub fn busiest_pipe(declared: &[Metric], values: &BTreeMap<String, f64>) -> Option<String> {
    let is_pipe = |name: &str| declared.iter().any(|metric| metric.role == MetricRole::Pipe && metric.name == name);
    let pipes = values.iter().filter(|(name, value)| **value > 0.0 && is_pipe(name));
    pipes.max_by(|a, b| a.1.total_cmp(b.1)).map(|(name, _)| name.clone())
}
