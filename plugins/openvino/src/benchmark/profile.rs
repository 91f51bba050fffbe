//! From one run of benchmark_app to a profile of one run.

use wmk_plugin_api::{
    Class, DeviceKind, Finding, LatencySummary, Metric, MetricRole, Operator, Profile, Scope, ScopeKind, Subject,
    TimeBasis, Totals, Unit,
};

use super::counters::{Form, LayerTimes};
use super::summary::Summary;
use super::{Benchmark, FORMAT};
use crate::layer::Layer;
use crate::queueing::Queue;
use crate::{codes, gpu, layer, metrics, npu};

pub fn build(benchmark: &Benchmark) -> Profile {
    let Benchmark { counters, summary, graph, sources } = benchmark;
    let mut profile = Profile::new(FORMAT, sources.clone());
    profile.runs.count = Some(1);
    profile.device.kind = summary.device.or_else(|| device_of(&counters.rows));
    profile.versions.extend(summary.version.clone().map(|version| ("openvino".to_owned(), version)));
    for losses in [&counters.losses].into_iter().chain(&summary.losses) {
        losses.report(&mut profile.health, &mut profile.findings);
    }

    let mut layers: Vec<_> = counters.rows.iter().map(|row| row.layer.clone()).collect();
    if profile.device.kind == Some(DeviceKind::Gpu) {
        gpu::correct_rows(&mut layers);
        gpu::add_host_layers(&layers, &mut profile);
    }
    let is_on_gpu = profile.device.kind == Some(DeviceKind::Gpu);
    let is_timed = |row: &LayerTimes| is_timed(row) && !(is_on_gpu && gpu::runs_on_host(&row.layer));
    let layers_ns =
        counters.rows.iter().filter(|row| is_timed(row)).fold(0u64, |sum, row| sum.saturating_add(row.real_ns));
    let run = add_summary(summary, layers_ns, &mut profile);
    let shows_fusion = counters.form != Form::Console && layer::are_in_execution_order(&layers);
    let mut cut_names = 0;
    for (position, row) in counters.rows.iter().enumerate().filter(|(_, row)| is_timed(row)) {
        let mut operator = operator(layers[position].clone(), row, profile.device.kind);
        operator.parent = run;
        if shows_fusion {
            layer::add_fused(&mut operator, &layers[position + 1..]);
        }
        if counters.form == Form::Console && operator.name.ends_with("...") {
            // Many layers share what is left of a name, and must not become one row.
            operator.name = format!("{} #{}", operator.name, position + 1);
            (operator.origin.names, operator.origin.tensors) = Default::default();
            cut_names += 1;
        }
        graph.iter().for_each(|graph| graph.annotate(&mut operator));
        profile.add_operator(operator);
    }
    let untimed = counters.rows.iter().filter(|row| row.real_ns == 0).count();
    profile.figures.insert(metrics::UNTIMED_LAYERS.to_owned(), untimed as f64);
    add_findings(benchmark, cut_names, &mut profile);
    metrics::declare(&mut profile);
    profile
}

/// The accelerator that the kernels' names show, for counters without a summary.
fn device_of(rows: &[LayerTimes]) -> Option<DeviceKind> {
    let layers = || rows.iter().map(|row| &row.layer);
    if layers().any(|layer| matches!(&*layer.exec_type, "DPU" | "Shave")) {
        return Some(DeviceKind::Npu);
    }
    // HETERO numbers its subgraphs, which may be on several devices.
    let is_split = layers().any(|layer| without_subgraph(&layer.name).is_some());
    (!is_split && gpu::wrote(layers())).then_some(DeviceKind::Gpu)
}

fn without_subgraph(name: &str) -> Option<&str> {
    let (prefix, name) = name.split_once(": ")?;
    prefix.strip_prefix("subgraph")?.parse::<u32>().is_ok().then_some(name)
}

/// With `NPU_PROFILING_TYPE=INFER` the rows are whole inferences: `AVG` stands for the graph, and the others repeat it.
fn is_timed(row: &LayerTimes) -> bool {
    let is_repeat = matches!(&*row.layer.node_type, "MIN" | "MAX" | "INFER_REQ");
    row.real_ns > 0 && !is_repeat
}

fn operator(mut layer: Layer, row: &LayerTimes, device: Option<DeviceKind>) -> Operator {
    if let Some(name) = without_subgraph(&layer.name) {
        layer.name = name.to_owned();
    }
    let mut operator = layer.operator(device);
    operator.totals = Some(Totals::time(1, row.real_ns));
    operator.graph_level = layer.node_type == "AVG";
    if layer.node_type == "<Extra>" {
        operator.class = Class::Other;
    }
    let (time_basis, second_time) = match device {
        Some(DeviceKind::Npu) if !operator.graph_level => (TimeBasis::Measured, Some(metrics::ENGINE_TIME)),
        Some(DeviceKind::Gpu) => (TimeBasis::Averaged, Some(metrics::HOST_TIME)),
        _ => (TimeBasis::Averaged, None),
    };
    operator.time_basis = time_basis;
    operator.metrics.extend(second_time.zip(row.cpu_ns).map(|(name, nanos)| (name.to_owned(), nanos as f64)));
    operator
}

/// Returns the scope of the mean inference, if its latency is known.
fn add_summary(summary: &Summary, layers_ns: u64, profile: &mut Profile) -> Option<Subject> {
    for (name, time_ns) in [("read model", summary.read_ns), ("compile model", summary.compile_ns)] {
        if let Some(time_ns) = time_ns {
            let mut scope = Scope::new(name, ScopeKind::Load);
            scope.totals = Some(Totals::time(1, time_ns));
            profile.add_scope(scope);
        }
    }
    let median_ns = match summary.percentile() {
        Some((50, median_ns)) => Some(median_ns),
        Some((percentile, time_ns)) => {
            let name = format!("latency_p{percentile}_ns");
            profile.figures.insert(name.clone(), time_ns as f64);
            let description = "The percentile of latency that benchmark_app gave in place of the median";
            profile.metrics.push(Metric::new(name, Unit::Ns, MetricRole::Other, description));
            None
        }
        None => None,
    };
    let typical_ns = summary.mean_ns.or(median_ns)?;
    let mut latency = LatencySummary::default();
    [latency.mean, latency.p50, latency.min, latency.max] =
        [summary.mean_ns, median_ns, summary.min_ns, summary.max_ns].map(|time| time.map(|nanos| nanos as f64));
    latency.count = summary.iterations;
    profile.latency = Some(latency);

    let mut run = Scope::new("inference", ScopeKind::Run);
    run.totals = Some(Totals::time(1, typical_ns));
    // The layers' means include the slow first inference, and the latency doesn't.
    run.overlapping = layers_ns > typical_ns;
    let run = profile.add_scope(run);
    let in_flight = summary.requests.filter(|_| !summary.is_sync).unwrap_or(1);
    if let Some(queue) = Queue::find(in_flight, summary.streams, typical_ns, layers_ns) {
        queue.report(run, typical_ns, layers_ns, profile);
    }
    Some(run)
}

fn add_findings(benchmark: &Benchmark, cut_names: usize, profile: &mut Profile) {
    if profile.device.kind != Some(DeviceKind::Npu) {
        profile.findings.push(Finding::info(
            codes::WARMUP_INCLUDED,
            "on a CPU or GPU, benchmark_app's layer times are means that include the slow first inference",
            "Give it a high -niter, or use `wmk perf --profile --ep openvino`, which takes warm-up out.",
        ));
    } else if !profile.operators.iter().all(|operator| operator.graph_level) {
        profile.findings.push(npu::ranked_by_span());
    }
    if cut_names > 0 {
        profile.findings.push(Finding::info(
            codes::NAMES_CUT,
            format!("the console cut the names of {cut_names} layers, so each is shown with its row's number"),
            "Run benchmark_app with `-report_type detailed_counters` for whole names.",
        ));
    }
    if let Some(graph) = benchmark.graph.filter(|graph| graph.is_cut() && graph.path != benchmark.counters.path) {
        let message =
            format!("{}: the file is cut off, so some layers lack shapes and source nodes", graph.path.display());
        profile.findings.push(Finding::warning(wmk_input::codes::TRUNCATED, message, "Copy the file again."));
    }
}
