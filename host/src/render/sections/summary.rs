//! The lines above and below a profile's main table.

use wmk_plugin_api::{DeviceKind, TimeBasis};

use super::ranking::metric_value;
use super::time;
use crate::analyse::type_name;
use crate::render::View;
use crate::render::document::Document;
use crate::report::{Budget, BudgetKind, DeviceUse, Grouping, Latency, Live, Measure, Profile, Settings};
use crate::units;

const MOST_TYPES: usize = 6;

pub fn head(document: &mut Document, profile: &Profile, view: &View) {
    let device = profile.device.name.clone().or(profile.device.kind.map(|kind| kind.to_string()));
    let details = match &profile.live {
        Some(live) => [device, live.precision.clone()],
        None => [Some(profile.plugin.clone()), device],
    };
    document.title(&profile.label, details.into_iter().flatten().collect::<Vec<_>>().join(" · "));
    if profile.device.emulated {
        document.banner("Emulated: placement and names are real, but times and cycles say nothing about the hardware.");
    }
    document
        .fact("Latency", profile.latency_ns.iter().flat_map(|latency| latency_phrases(latency, profile.live.as_ref())));
    document.fact("Runs", run_phrases(profile));
    document.fact("Start-up", profile.live.iter().flat_map(start_up_phrases));
    if view.explain {
        document.fact("Versions", profile.versions.iter().map(|(name, version)| format!("{name} {version}")));
        document.fact(
            "Options",
            profile.live.iter().flat_map(|live| &live.options).map(|(key, value)| format!("{key}={value}")),
        );
    }
    let has = |basis| profile.operators.iter().any(|operator| operator.time_basis == Some(basis));
    let estimated = profile.estimate_basis.as_deref().unwrap_or("from cycles");
    let bases = [
        has(TimeBasis::Estimated).then(|| format!("those marked ~ are estimated: {estimated}")),
        has(TimeBasis::Averaged).then(|| "the runtime's own averages".to_owned()),
        has(TimeBasis::Host).then(|| "taken by the host around work on a device".to_owned()),
    ];
    document.fact("Times", bases.into_iter().flatten());
}

fn latency_phrases(latency: &Latency, live: Option<&Live>) -> Vec<String> {
    let middle = latency.p50.map(|p50| (p50, "median")).or(latency.mean.map(|mean| (mean, "mean")));
    let spread = [("min", latency.min), ("p90", latency.p90), ("p99", latency.p99), ("max", latency.max)];
    let spread = spread.into_iter().filter(|_| latency.samples.len() != 1);
    let throughput =
        live.and_then(|live| live.throughput_per_s).map(|rate| format!("{} runs/s", units::significant(rate)));
    (middle.map(|(ns, name)| format!("{} {name}", units::time(ns))).into_iter())
        .chain(spread.filter_map(|(name, ns)| Some(format!("{name} {}", units::time(ns?)))))
        .chain(throughput)
        .collect()
}

fn run_phrases(profile: &Profile) -> Vec<String> {
    let Some(measured) = profile.runs.measured else { return Vec::new() };
    let warmup = profile.runs.warmup.filter(|&runs| runs > 0).map(|runs| format!("{runs} left out as warm-up"));
    let overhead = profile.live.as_ref().and_then(|live| live.profiling_overhead);
    let overhead = overhead.map(|share| format!("{:+.1}% with profiling on", share * 100.0));
    [format!("{} measured", units::exact(measured.into()))].into_iter().chain(warmup).chain(overhead).collect()
}

fn start_up_phrases(live: &Live) -> Vec<String> {
    let times = [("load", live.load_ns), ("compile", live.compile_ns), ("first run", Some(live.first_run_ns))];
    let memory = live.peak_memory_bytes.map(|bytes| format!("peak memory {}", units::bytes(bytes as f64)));
    times.into_iter().filter_map(|(name, ns)| Some(format!("{name} {}", time(ns?)))).chain(memory).collect()
}

pub fn totals(document: &mut Document, profile: &Profile, settings: &Settings) {
    let is_typed =
        profile.op_types.len() < profile.operators.len() && profile.op_types.iter().any(|it| !it.op_type.is_empty());
    if settings.by == Grouping::Operator && is_typed {
        document.fact("Types", type_phrases(profile));
    }
    if let Some(placement) = &profile.placement {
        let partitions = placement.partitions.filter(|&count| count > 1).map(|count| format!("{count} partitions"));
        let is_plain = profile.device.kind == Some(DeviceKind::Cpu) && profile.live.is_none();
        let runs = f64::from(profile.runs.measured.unwrap_or(1).max(1));
        let devices = placement.devices.iter().filter(|_| !is_plain).map(|used| device_phrase(used, runs));
        document.fact("Placement", devices.chain(partitions));
    }
    document.fact("Budget", profile.budget.iter().flat_map(|budget| budget_phrases(budget, profile)));
    let figures = profile
        .metrics
        .iter()
        .filter_map(|it| Some(format!("{} {}", it.name, metric_value(*profile.figures.get(&it.name)?, it.unit))));
    document.fact("Figures", figures);
}

fn type_phrases(profile: &Profile) -> Vec<String> {
    let lead = profile.op_types.first().and_then(|group| group.measure);
    let types: Vec<_> = profile.op_types.iter().filter(|group| group.measure == lead).collect();
    let (named, others) = types.split_at(if types.len() > MOST_TYPES + 1 { MOST_TYPES } else { types.len() });
    let rest: f64 = others.iter().map(|group| group.share).sum();
    let named = named
        .iter()
        .map(|group| format!("{} {}", crate::analyse::clipped(type_name(&group.op_type)), units::percent(group.share)));
    named.chain((!others.is_empty()).then(|| format!("{} more {}", others.len(), units::percent(rest)))).collect()
}

fn device_phrase(used: &DeviceUse, runs: f64) -> String {
    let nodes = used.nodes.map(|nodes| units::plural(nodes, "node"));
    let operators = (used.operators > 0).then(|| units::plural(used.operators, "operator"));
    let costs = [(used.cycles, Measure::Cycles), (used.time_ns, Measure::TimeNs)];
    let costs = costs.map(|(total, measure)| Some(units::cost(total? as f64 / runs, measure)));
    format!("{}: {}", used.device, [nodes, operators].into_iter().chain(costs).flatten().collect::<Vec<_>>().join(", "))
}

fn budget_phrases(budget: &Budget, profile: &Profile) -> Vec<String> {
    let a_run = |ns: u64| units::time(ns as f64 / f64::from(profile.runs.measured.unwrap_or(1).max(1)));
    let parts = budget.parts.iter().map(|part| {
        let name = match part.kind {
            BudgetKind::AcceleratorOperators => "accelerator operators",
            BudgetKind::Operators => "operators",
            BudgetKind::CpuFallback => "CPU fallback",
            BudgetKind::Transfers => "transfers",
            BudgetKind::Communication => "communication",
            BudgetKind::DispatchOverhead => "dispatch overhead",
            BudgetKind::Waiting => "waiting on the device",
            BudgetKind::Unaccounted => "[unaccounted]",
        };
        format!("{name} {}", units::percent(part.share))
    });
    let overlap = budget.overlap_ns as f64 / budget.total_ns.max(1) as f64;
    let overlap = (overlap >= 0.0005).then(|| format!("less overlap {}", units::percent(overlap)));
    [format!("{} a profiled run", a_run(budget.total_ns))].into_iter().chain(parts).chain(overlap).collect()
}
