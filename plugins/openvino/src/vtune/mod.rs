//! VTune's reports. Their computing tasks are the operators: kernels on a GPU, and whole graphs on an NPU.

mod csv;
mod report;
mod text;

use std::path::Path;

use wmk_input::{Head, SkippedFiles};
use wmk_plugin_api::{
    Class, DeviceKind, Finding, Metric, MetricRole, Operator, Profile, Role, Scope, ScopeKind, Sink, Totals, Unit,
};

use self::report::{Report, Task};
use crate::files::{nothing_in, profile_name};
use crate::{codes, metrics};

pub const FORMAT: &str = "vtune";

pub fn recognises(head: &Head) -> bool {
    text::recognises(head) || csv::recognises(head)
}

/// Returns how many profiles were sent.
pub fn import(files: &[&Path], skipped: &mut SkippedFiles, sink: &mut Sink) -> usize {
    let read = |path: &Path| {
        let report = if text::recognises(&Head::read(path)?) { text::read(path) } else { csv::read(path) }?;
        let is_empty = report.computing.is_empty() && report.host.is_empty();
        if is_empty { Err(nothing_in(path, "tasks", &report.losses)) } else { Ok(report) }
    };
    let mut reports: Vec<_> = files.iter().filter_map(|path| skipped.ok_or_skip(read(path))).collect();
    // A CSV has every task and more digits than a summary.
    reports.sort_by_key(|report| (report.is_text, std::cmp::Reverse(report.computing.len())));
    let mut distinct = Vec::<Report>::new();
    for report in reports {
        match distinct.iter_mut().find(|known| report.repeats(known)) {
            Some(known) => known.absorb(report),
            None => distinct.push(report),
        }
    }
    let count = distinct.len();
    for report in distinct {
        let mut profile = profile(&report);
        profile.name = report.sources.first().and_then(|path| profile_name(path, count));
        sink.profile(profile);
    }
    count
}

fn profile(report: &Report) -> Profile {
    let mut profile = Profile::new(FORMAT, report.sources.clone());
    let has_graphs = report.computing.iter().any(|task| is_graph(&task.name));
    profile.device.kind = report.device.or(has_graphs.then_some(DeviceKind::Npu));
    profile.device.name = report.device_name.clone();
    profile.figures.extend(report.ddr_bytes.map(|bytes| (metrics::DDR_BYTES.to_owned(), bytes)));
    report.losses.report(&mut profile.health, &mut profile.findings);

    // `[Others]` sums the tasks below a summary's top five; `[Outside any task]` is time with no task at all.
    let (remainders, tasks): (Vec<_>, Vec<_>) = report.computing.iter().partition(|task| task.name.starts_with('['));
    for task in &tasks {
        profile.add_operator(operator(task, task.device.or(profile.device.kind)));
    }
    let (others, outside): (Vec<_>, Vec<_>) =
        remainders.into_iter().partition(|task| task.name.starts_with("[Others]"));
    if others.iter().any(|task| task.time_ns > 0) {
        let add = |sum: Totals, task: &&Task| {
            Totals::time(sum.calls.saturating_add(task.calls), sum.time_ns.unwrap_or(0).saturating_add(task.time_ns))
        };
        profile.whole = Some(tasks.iter().chain(&others).fold(Totals::default(), add));
    }
    let scopes = report.host.iter().map(|task| (task, ScopeKind::HostCall));
    for (task, kind) in scopes.chain(outside.into_iter().map(|task| (task, ScopeKind::Other))) {
        let mut scope = Scope::new(&task.name, kind);
        scope.totals = Some(Totals::time(task.calls, task.time_ns));
        profile.add_scope(scope);
    }
    if has_graphs {
        profile.findings.push(Finding::warning(
            codes::GRAPH_LEVEL_ONLY,
            "VTune times each NPU graph as a whole, so these rows are not layers",
            "For layers, run `wmk perf --profile --ep openvino:npu`, or benchmark_app with `-report_type detailed_counters`.",
        ));
    }
    metrics::declare(&mut profile);
    let percentages = report.percentages.iter();
    profile.metrics.extend(percentages.map(|(name, title)| Metric::new(name, Unit::Percent, MetricRole::Other, title)));
    profile
}

fn is_graph(name: &str) -> bool {
    name.starts_with("zeAppendGraph")
}

fn operator(task: &Task, device: Option<DeviceKind>) -> Operator {
    let name = &task.name;
    let is_command = name.starts_with("zeCommandList") || name.starts_with("clEnqueue");
    let moves_data =
        ["Copy", "Fill", "Read", "Write", "Memcpy", "Map", "Migrate"].iter().any(|verb| name.contains(verb));
    let (op_type, class) = match (is_graph(name), is_command) {
        (true, _) if name.ends_with("Execute") => ("Graph", Class::Compute),
        (true, _) => ("Graph", Class::Other),
        (_, true) if moves_data && !name.contains("Timestamp") => ("Copy", Class::Transfer),
        (_, true) => ("Command", Class::Other),
        _ => ("Kernel", Class::Compute),
    };
    let mut operator = Operator::new(name, op_type);
    operator.class = class;
    operator.role = (class == Class::Transfer).then_some(Role::Copy);
    operator.device = device;
    operator.graph_level = is_graph(name);
    operator.totals = Some(Totals::time(task.calls, task.time_ns));
    operator.metrics = task.percentages.clone();
    let offload_ns = task.offload_ns.map(|total| total as f64 / task.calls.max(1) as f64);
    operator.metrics.extend(offload_ns.map(|mean| (metrics::OFFLOAD_TIME.to_owned(), mean)));
    operator
}
